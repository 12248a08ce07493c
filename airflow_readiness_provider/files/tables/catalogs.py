"""PyIceberg's catalogs, and the keys with which it reads and writes a table's files."""

import re
import weakref
from typing import Any

import pyiceberg
from pyiceberg import exceptions
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.utils.config import Config

from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.files.tables.ports import Access, S3Access

_SECRET = re.compile(r"secret|password|token$|credential|key|authorization", re.IGNORECASE)


def check_release() -> None:
    """A platform can bring an older PyIceberg along, whatever the extra asks for."""
    if tuple(map(int, pyiceberg.__version__.split(".")[:2])) < (0, 11):
        raise ImportError(name="pyiceberg")


class NamedCatalog:
    """The catalog that PyIceberg's configuration calls `name`. No message may show its `secrets`."""

    def __init__(self, name: str, access: Access) -> None:
        check_release()
        self._name, self._access = name, access
        self._opened: tuple[S3Access | None, Catalog] | None = None
        self.secrets: list[str] = []

    def open(self) -> Catalog:
        """It is opened anew when temporary keys have changed."""
        access = self._access()
        if self._opened and self._opened[0] == access:
            return self._opened[1]
        settings = Config().get_catalog_config(self._name)
        if not settings:
            raise ContractError(
                f"PyIceberg has no catalog '{self._name}'. Add it to .pyiceberg.yaml, or set "
                f"PYICEBERG_CATALOG__{self._name.upper().replace('-', '_')}__URI, on every worker."
            )
        self.secrets += [*_secrets_in(settings), *(access.secrets if access else ())]
        try:
            catalog = load_catalog(self._name, **{**settings, **io_options(access)})  # type: ignore[arg-type]
        except exceptions.NotInstalledError as error:
            raise ContractError(f"The catalog '{self._name}' needs another package. {error}") from None
        weakref.finalize(self, catalog.close)
        self._opened = access, catalog
        return catalog


def _secrets_in(settings: Any, name: str = "") -> list[str]:
    if isinstance(settings, dict):
        return [secret for key, value in settings.items() for secret in _secrets_in(value, key)]
    return [str(settings)] if settings and _SECRET.search(name) else []


def io_options(access: S3Access | None) -> dict[str, str]:
    """With no region, Arrow would ask Amazon for the bucket's, wherever the store is."""
    if access is None:
        return {}
    if access.arguments:
        raise ContractError(
            f"PyIceberg cannot send {', '.join(access.arguments)}. Make it the bucket's default, and remove it from "
            "the connection's service_config.s3."
        )
    options = {"s3.access-key-id": access.key, "s3.secret-access-key": access.secret, "s3.region": access.region}
    if access.token:
        options["s3.session-token"] = access.token
    if access.endpoint:
        options["s3.endpoint"] = access.endpoint
    return options
