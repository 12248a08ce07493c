"""A contract as JSON, for a process that has neither its file nor its author's code.

A description holds the loaded contract. Its variables are filled in and its paths are absolute, so restoring it does
neither again, and gives the same contract under any environment.
"""

import json
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from pydantic import Field, ValidationError

from airflow_readiness_provider.contract.asset import Asset, Swap
from airflow_readiness_provider.contract.contract import Contract, Fallback
from airflow_readiness_provider.contract.dependency import Dependency
from airflow_readiness_provider.contract.gates import QualityGates
from airflow_readiness_provider.contract.notifications import Notifications
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.models import Record, format_place, mistakes

_NO_FILE = "<python>"


class Description(Record):
    """One contract, or else the `error` that kept it from being described."""

    asset_id: str
    settings: dict[str, Any] = Field(default_factory=dict)
    callbacks: tuple[str, ...] = ()
    upstream_files: dict[str, str] = Field(default_factory=dict, description="By the name of the dependency.")
    file: str | None = None
    error: str | None = None

    def agrees_with(self, other: "Description") -> bool:
        """Whether both mean one contract, wherever their files lie."""
        return (self.settings, self.callbacks) == (other.settings, other.callbacks)

    def restore(self) -> Contract:
        """Raises ContractError, as when the package of its type of store is not installed here."""
        if self.error:
            raise ContractError(self.error)
        try:
            contract = _Sections.model_validate(self.settings).contract(self)
        except ValidationError as error:
            found = (f"{format_place(place) or 'contract'}: {message}" for place, message in mistakes(error))
            raise ContractError(" ".join(found)) from None
        contract._file = self.file
        contract._is_restored = True
        return contract


class _Sections(Record):
    """A contract's fields, without its validators, which would fill in variables and look for files."""

    asset: Asset
    quality_gates: QualityGates
    dependencies: tuple[Dependency, ...] = ()
    fallback: Fallback = Field(default_factory=lambda: Fallback(strategy="none"))
    notifications: Notifications = Field(default_factory=Notifications)

    def contract(self, description: Description) -> Contract:
        asset = self.asset.model_copy(update={"on_publish": tuple(map(_AbsentCallback, description.callbacks))})
        dependencies = []
        for dependency in self.dependencies:
            if file := description.upstream_files.get(dependency.name):
                dependency = dependency.model_copy(update={"contract": file})
            dependencies.append(dependency)
        fields: dict[str, Any] = dict(self) | {"asset": asset, "dependencies": tuple(dependencies)}
        return Contract.model_construct(**fields)


class _AbsentCallback:
    """Keeps a callback's name for the ledger. An import path in its place could be imported and called."""

    def __init__(self, name: str) -> None:
        self.__qualname__ = name

    def __call__(self, swap: Swap) -> NoReturn:
        raise ContractError(f"The callback {self.__qualname__} runs only where its contract is loaded. Run a sweep.")


def describe(contracts: Iterable[Contract], encode_timetable: Callable[[Any], Any]) -> list[Description]:
    """These contracts, and those that they hold as objects. An upstream file is named, and not read."""
    found: dict[int, Description] = {}
    todo = list(contracts)
    for contract in todo:
        if id(contract) not in found:
            found[id(contract)] = _describe_one(contract, encode_timetable)
            upstream = (each.published_contract for each in contract.dependencies)
            todo += [each for each in upstream if isinstance(each, Contract)]
    return list(found.values())


def _describe_one(contract: Contract, encode_timetable: Callable[[Any], Any]) -> Description:
    asset_id = contract.asset.id
    try:
        text = contract.model_dump_json(exclude_defaults=True, context={"encode_timetable": encode_timetable})
    except ValueError as error:
        return Description(asset_id=asset_id, error=f"it has a setting that JSON cannot hold ({error}).")
    upstream_files = {}
    for dependency in contract.dependencies:
        given = dependency.published_contract
        if isinstance(given, Contract):
            upstream_files[dependency.name] = given.file or _NO_FILE
        elif given is not None:
            upstream_files[dependency.name] = given
    return Description(
        asset_id=asset_id,
        settings=json.loads(text),
        callbacks=tuple(contract.asset.callbacks),
        upstream_files=upstream_files,
        file=contract.file,
    )
