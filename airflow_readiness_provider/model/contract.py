"""A contract: an asset, the inputs that it needs and the gates that it must pass."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PrivateAttr, ValidationError, ValidationInfo, field_validator, model_validator

from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.model.asset import Asset, AssetRef
from airflow_readiness_provider.model.base import Place, Spec, mistake
from airflow_readiness_provider.model.dependency import Dependency
from airflow_readiness_provider.model.documents import Document, locate
from airflow_readiness_provider.model.durations import Duration
from airflow_readiness_provider.model.gate import QualityGates
from airflow_readiness_provider.model.notifications import Notifications
from airflow_readiness_provider.model.pins import digest
from airflow_readiness_provider.model.windows import check_windows

STAGED = "staged"


class Fallback(Spec):
    """What readers get while a partition that is due has no version."""

    strategy: Literal["keep_previous_partition", "none"] = "keep_previous_partition"
    max_age: Duration | None = Field(None, description="How much older it may be. Default: one partition.")


class _AssetSection(Spec):
    asset: Asset


class Contract(Spec):
    """Relative paths start at the contract's file or, for one built in Python, at the working directory."""

    asset: Asset
    fallback: Fallback = Field(default_factory=lambda: Fallback(strategy="none"))
    dependencies: tuple[Dependency, ...] = ()
    quality_gates: QualityGates
    notifications: Notifications = Field(default_factory=Notifications)
    _file: str | None = PrivateAttr(None)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Contract:
        """Read a YAML contract. Raises ContractError with the place and the fix of each mistake.

        A relative path that the working directory lacks is looked for beside the calling file, such as a DAG's.
        """
        document = Document.read(locate(Path(path)))
        try:
            contract = cls.model_validate(document.data, context={"folder": document.folder})
        except ValidationError as error:
            raise document.error(error) from None
        contract._file = str(document.path)
        return contract

    @classmethod
    def of(cls, contract: Contract | str | os.PathLike[str]) -> Contract:
        """The contract itself, or the one at a path."""
        return contract if isinstance(contract, Contract) else cls.load(contract)

    @field_validator("asset")
    @classmethod
    def _anchor_asset(cls, asset: Asset, info: ValidationInfo) -> Asset:
        return asset.anchored(_folder(info))

    @field_validator("dependencies")
    @classmethod
    def _resolve_dependencies(cls, given: tuple[Dependency, ...], info: ValidationInfo) -> tuple[Dependency, ...]:
        fallback = info.data.get("fallback")
        resolved = []
        for index, each in enumerate(given):
            dependency = each.anchored(_folder(info))
            update: dict[str, Any] = {}
            if dependency.contract is not None:
                update["asset"] = _asset_of(dependency.contract, index)
            if dependency.on_late == "previous" and dependency.max_age is None and fallback:
                update["max_age"] = fallback.max_age
            resolved.append(dependency.model_copy(update=update))
        return tuple(resolved)

    @model_validator(mode="after")
    def _check_whole(self, info: ValidationInfo) -> Contract:
        if found := list(self._mistakes()):
            raise mistake(found[0][1], *found[0][0], others=found[1:])
        return self

    def _mistakes(self) -> Iterator[tuple[Place, str]]:
        # The gates' parser builds on this module, and a sensor that has no contract does not need it.
        from airflow_readiness_provider.gates.validate import check_gates

        taken = {STAGED, "tolerances"}
        for index, dependency in enumerate(self.dependencies):
            if dependency.name.lower() in taken:
                yield ("dependencies", index, "name"), f"the name '{dependency.name}' is taken. Choose another."
            taken.add(dependency.name.lower())
            if self.is_own(dependency) and dependency.offset >= 0:
                yield ("dependencies", index), "an asset can read only its own earlier partitions. Add 'offset: -1'."
        for index, message in check_windows(self.dependencies, self.asset.partitioning):
            yield ("dependencies", index), message
        yield from check_gates(self)

    def is_own(self, dependency: Dependency) -> bool:
        return dependency.asset is not None and dependency.asset.id == self.asset.id

    def upstream(self, dependency: Dependency) -> Contract | None:
        """The whole contract behind a published input, if it is at hand."""
        if self.is_own(dependency):
            return self
        return Contract.load(dependency.contract) if isinstance(dependency.contract, str) else dependency.contract

    @property
    def file(self) -> str | None:
        return self._file

    @property
    def rules(self) -> dict[str, Any]:
        """All that decides whether given rows pass, as JSON."""
        deciding = {"expression", "sql", "source", "on_failure", "max_share"}
        gates = {gate.name: gate.model_dump(include=deciding, exclude_none=True) for gate in self.quality_gates.all}
        settings = {
            "tolerances": {name: str(value) for name, value in self.quality_gates.tolerances.items()},
            "columns": {name: column.type for name, column in self.asset.columns.items()},
            **self.asset.model_dump(mode="json", include={"calendar", "allow_empty"}),
        }
        return {"gates": gates} | {name: value for name, value in settings.items() if value}

    @property
    def rule_version(self) -> str:
        return digest(self.rules)[:12]

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Contract:
        # Airflow deep-copies operators often, and nothing in a contract changes.
        return self


def _folder(info: ValidationInfo) -> str:
    return str((info.context or {}).get("folder") or os.getcwd())


def _asset_of(contract: object, index: int) -> AssetRef:
    """Only the other contract's `asset` is read, so that an asset can name its own file."""
    if isinstance(contract, Contract):
        return contract.asset.ref
    if not isinstance(contract, str):
        raise mistake("give the path of a contract file.", index, "contract")
    try:
        document = Document.read(Path(contract))
        try:
            section = _AssetSection.model_validate({"asset": document.data.get("asset")})
        except ValidationError as error:
            raise document.error(error) from None
    except ContractError as error:
        raise mistake(str(error), index, "contract") from None
    return section.asset.anchored(document.folder).ref
