"""What a back end subclasses to add a type of store or of dependency, and the wiring that opens them.

docs/back-ends.md is the guide.
"""

from __future__ import annotations

import threading
from abc import abstractmethod
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.contract.dependency import Dependency
from airflow_readiness_provider.contract.store import StoreSettings
from airflow_readiness_provider.ledger.ports import Store
from airflow_readiness_provider.readiness.ports import Source

T = TypeVar("T")
_CLIENTS: ContextVar[Wiring | None] = ContextVar("clients", default=None)


class StorePlugin(StoreSettings):
    """The settings of one type of store. Register the subclass under `readiness.stores`, by its `kind`."""

    @abstractmethod
    def open(self, asset: AssetRef) -> Store:
        """The store. Nothing should connect until it is used."""


class SourcePlugin(Dependency):
    """The settings of one type of dependency. Register the subclass under `readiness.sources`, by its `kind`."""

    @abstractmethod
    def open(self, wiring: Wiring) -> Source:
        """The source. Use `wiring.shared` for a client that several inputs can share."""


class Wiring:
    """Opens each source, store and client once, so that what it has counted or connected to is used again.

    :param clients: keeps what `lasting_client` makes, for a process that opens hundreds of assets one after another
    """

    def __init__(self, clients: Wiring | None = None) -> None:
        self._clients = clients
        self._made: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def source(self, dependency: Dependency) -> Source:
        return self.shared(("source", dependency.model_dump_json()), lambda: cast(SourcePlugin, dependency).open(self))

    def store(self, asset: AssetRef) -> Store:
        return self.shared(("store", asset.model_dump_json()), lambda: cast(StorePlugin, asset.store).open(asset))

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gave for this key, whichever thread asked first."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._made:
                token = _CLIENTS.set(self._clients)
                try:
                    self._made[key] = make()
                finally:
                    _CLIENTS.reset(token)
        return cast(T, self._made[key])


def lasting_client(key: Hashable, make: Callable[[], T]) -> T:
    """While a store or a source is opened: a client that is slow to make, and that other assets' threads may share."""
    clients = _CLIENTS.get()
    return clients.shared(key, make) if clients else make()
