"""A contract: an asset, the inputs that it needs and the gates that it must pass."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    SerializeAsAny,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from airflow_readiness_provider.contract.asset import Asset, AssetRef
from airflow_readiness_provider.contract.dependency import Dependency
from airflow_readiness_provider.contract.documents import Document, calling_folder, locate
from airflow_readiness_provider.contract.folders import also_in, given_folders
from airflow_readiness_provider.contract.gates import QualityGates
from airflow_readiness_provider.contract.native import unpinned_tables
from airflow_readiness_provider.contract.notifications import Notifications
from airflow_readiness_provider.contract.validate import check_sql
from airflow_readiness_provider.contract.windows import check_windows
from airflow_readiness_provider.expressions.parse import Scope
from airflow_readiness_provider.expressions.terms import STAGED
from airflow_readiness_provider.models import Place, Spec, digest, mistake
from airflow_readiness_provider.partitioning.durations import Duration


class Fallback(Spec):
    """What readers get while a partition that is due has no version."""

    strategy: Literal["keep_previous_partition", "none"] = "keep_previous_partition"
    max_age: Duration | None = Field(None, description="How much older it may be. Default: one partition.")


@dataclass
class Peers:
    """The contracts that are loaded together, by asset id. They take no part in comparing two contracts."""

    contracts: Mapping[str, Contract] = field(default_factory=dict, compare=False)

    def behind(self, asset: AssetRef | None) -> Contract | None:
        """The contract of this asset, unless the one of its id has another store."""
        if asset is None or (found := self.contracts.get(asset.id)) is None:
            return None
        return found if found.asset.store == asset.store else None


def _anchored(settings: Asset | Dependency, info: ValidationInfo) -> Asset | Dependency:
    return settings.anchored((info.context or {}).get("folder") or os.getcwd())


def _anchored_input(dependency: Dependency, info: ValidationInfo) -> Asset | Dependency:
    asset_id = getattr(dependency, "asset_id", None)
    if dependency.kind != "published" or asset_id is None:
        return _anchored(dependency, info)
    own = info.data.get("asset")
    if own and own.id == asset_id:
        return dependency.model_copy(update={"asset": own.ref})
    if (info.context or {}).get("folder"):
        return _anchored(dependency, info)
    # A DAG's parse and its tasks share its file, but not their working directory.
    with also_in(os.getcwd()):
        return dependency.anchored(str(calling_folder()))


WrittenAsset = Annotated[Asset, BeforeValidator(lambda data: Asset.expanded(data))]
_WrittenDependency = Annotated[SerializeAsAny[Dependency], BeforeValidator(lambda data: Dependency.expanded(data))]


class Contract(Spec):
    """An asset, the inputs that it needs and the gates that it must pass.

    Relative paths start at the contract's file or, for one built in Python, at the working directory.
    `${NAME}` and `${NAME:-default}` in locations, connections and table names come from environment variables.

    >>> contract = Contract.load("orders.yaml")
    """

    asset: Annotated[WrittenAsset, AfterValidator(_anchored)] = Field(description="What is published, and where.")
    fallback: Fallback = Field(default_factory=lambda: Fallback(strategy="none"), description="For a missed partition.")
    dependencies: tuple[Annotated[_WrittenDependency, AfterValidator(_anchored_input)], ...] = Field(
        (), description="The inputs that must be proven complete first."
    )
    quality_gates: QualityGates = Field(description="What the rows must pass.")
    notifications: Notifications = Field(default_factory=Notifications, description="Where alerts go.")
    _file: str | None = PrivateAttr(None)
    _given_folders: tuple[Path, ...] = PrivateAttr(())
    _peers: Peers = PrivateAttr(default_factory=Peers)
    _is_restored: bool = PrivateAttr(False)

    if TYPE_CHECKING:

        def __init__(
            self, *, asset: Asset | Mapping[str, object], quality_gates: QualityGates | Mapping[str, object],
            dependencies: Sequence[Dependency | Mapping[str, object]] = (),
            fallback: Fallback | Mapping[str, object] = ..., notifications: Notifications | Mapping[str, object] = ...,
        ) -> None: ...  # fmt: skip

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
        if any(each.published_contract for each in contract.dependencies):
            contract._given_folders = given_folders()
        return contract

    @classmethod
    def of(cls, contract: ContractLike) -> Contract:
        """The contract itself, or the one at a path."""
        return contract if isinstance(contract, Contract) else cls.load(contract)

    @field_validator("dependencies")
    @classmethod
    def _inherit_max_age(cls, given: tuple[Dependency, ...], info: ValidationInfo) -> tuple[Dependency, ...]:
        fallback = info.data.get("fallback")
        resolved = []
        for dependency in given:
            if dependency.falls_back and dependency.max_age is None and fallback:
                dependency = dependency.model_copy(update={"max_age": fallback.max_age})
            resolved.append(dependency)
        return tuple(resolved)

    @model_validator(mode="after")
    def _check_whole(self, info: ValidationInfo) -> Contract:
        if found := list(self._mistakes()):
            raise mistake(found[0][1], *found[0][0], others=found[1:])
        return self

    def _mistakes(self) -> Iterator[tuple[Place, str]]:
        taken = {STAGED, "tolerances"}
        for index, dependency in enumerate(self.dependencies):
            if dependency.name.lower() in taken:
                yield ("dependencies", index, "name"), f"the name '{dependency.name}' is taken. Choose another."
            taken.add(dependency.name.lower())
            if self.is_own(dependency) and dependency.offset >= 0:
                yield ("dependencies", index), "an asset can read only its own earlier partitions. Add 'offset: -1'."
        for index, message in check_windows(self.dependencies, self.asset.partitioning):
            yield ("dependencies", index), message
        yield from check_sql(self.asset, self.dependencies, self.quality_gates, self.scope)

    def is_own(self, dependency: Dependency) -> bool:
        return dependency.published_asset is not None and dependency.published_asset.id == self.asset.id

    def upstream(self, dependency: Dependency) -> Contract | None:
        """The whole contract behind a published input, if it is at hand."""
        if self.is_own(dependency):
            return self
        given: Contract | str | None = dependency.published_contract
        if given is None or isinstance(given, Contract):
            return given
        if peer := self._peers.behind(dependency.published_asset):
            return peer
        # A restored contract names the files of the machine that described it.
        if self._is_restored and not os.path.isfile(given):
            return None
        with also_in(*self._given_folders):
            return Contract.load(given)

    def join(self, peers: Peers) -> None:
        """From now on, look for upstream contracts among these before reading their files."""
        self._peers = peers

    @property
    def scope(self) -> Scope:
        """The names that its gates may use."""
        inputs = tuple(each.name for each in self.dependencies if each.has_rows)
        return Scope(inputs, self.quality_gates.tolerances, self.asset.native_engine)

    @property
    def unpinned_tables(self) -> tuple[str, ...]:
        """The tables, or on DuckDB the files, that its native SQL names besides the inputs."""
        return tuple(dict.fromkeys(unpinned_tables(self.asset, self.quality_gates, self.scope.inputs)))

    @property
    def file(self) -> str | None:
        return self._file

    @property
    def rules(self) -> dict[str, Any]:
        """All that decides whether given rows pass, as JSON."""
        deciding = {"expression", "sql", "source", "on_failure", "max_share"}
        gates = {gate.name: gate.model_dump(include=deciding, exclude_none=True) for gate in self.quality_gates.all}
        sensitivity = self.quality_gates.sensitivity
        settings = {
            "tolerances": {name: str(value) for name, value in self.quality_gates.tolerances.items()},
            "columns": {name: column.type for name, column in self.asset.columns.items()},
            "sensitivity": None if sensitivity == "normal" else sensitivity,
            "dialect": "native" if self.asset.native_engine else None,
            **self.asset.model_dump(mode="json", include={"calendar", "allow_empty"}),
        }
        return {"gates": gates} | {name: value for name, value in settings.items() if value}

    @property
    def rule_version(self) -> str:
        return digest(self.rules)[:12]

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Contract:
        # Airflow deep-copies operators often, and nothing in a contract changes.
        return self


ContractLike = Contract | str | os.PathLike[str]
