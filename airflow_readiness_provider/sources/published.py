"""The type `published`: another contract's output, whose ledger is the manifest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator

from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.contract.contract import Contract, WrittenAsset
from airflow_readiness_provider.contract.dependency import no_connection
from airflow_readiness_provider.contract.documents import Document
from airflow_readiness_provider.contract.lookup import find_contract
from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.errors import ContractError, FormatError, InputChangedError, SourceError, StoreError
from airflow_readiness_provider.ledger.asset_log import AssetLog
from airflow_readiness_provider.ledger.asset_state import AssetState
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.ledger.logs import PartitionLog
from airflow_readiness_provider.ledger.ports import Store
from airflow_readiness_provider.models import ACCEPTS_PATHS, Spec, mistake
from airflow_readiness_provider.partitioning import paths
from airflow_readiness_provider.partitioning.partitions import Partitioning
from airflow_readiness_provider.plugins import SourcePlugin, Wiring
from airflow_readiness_provider.readiness.evidence import Absent, Data, Evidence, Fault, Manifest
from airflow_readiness_provider.readiness.pins import Snapshot
from airflow_readiness_provider.readiness.ports import Source
from airflow_readiness_provider.schema.rows import StoredRows


class _AssetSection(Spec):
    """A contract's `asset` alone."""

    asset: WrittenAsset


class PublishedDependency(SourcePlugin):
    """An asset that this package publishes."""

    kind = "published"

    contract: Annotated[Any, ACCEPTS_PATHS] = Field(
        None, exclude=True, description="The path of the contract that publishes this input."
    )
    asset_id: str | None = Field(
        None, exclude=True, max_length=200, description="The id of the asset, in place of its contract's path."
    )
    asset: AssetRef | None = Field(None, description="A published asset whose contract is not at hand.")

    @model_validator(mode="before")
    @classmethod
    def _check_named_once(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and data.get("asset_id") is not None:
            for key in ("contract", "asset"):
                if data.get(key) is not None:
                    raise mistake(f"'asset_id' and '{key}' both name the input. Remove one.", "asset_id")
        return data

    @model_validator(mode="after")
    def _check_choices(self) -> Self:
        if not (self.contract or self.asset_id or self.asset):
            raise mistake("give the path of the 'contract' that publishes this input, or its 'asset_id'.")
        no_connection(self)
        return self

    def open(self, wiring: Wiring) -> Source:
        if self.asset is None:
            raise ContractError(f"Input '{self.name}' names a contract, so it works only within a Contract.")
        return PublishedSource(self.asset, wiring.store(self.asset))

    @property
    def published_asset(self) -> AssetRef | None:
        return self.asset

    @property
    def published_contract(self) -> Any:
        return self.contract

    @property
    def subject(self) -> str:
        return self.asset.id if self.asset else self.name

    def anchored(self, folder: str) -> Self:
        """This also reads the other contract's `asset`, and nothing else, so that an asset can name its own file."""
        if self.contract is None and self.asset_id is None:
            return self.model_copy(update={"asset": self.asset and self.asset.anchored(folder)})
        if isinstance(self.contract, Contract):
            return self.model_copy(update={"asset": self.contract.asset.ref})
        if not isinstance(self.contract, str | None):
            raise mistake("give the path of a contract file.", "contract")
        key = "asset_id" if self.asset_id else "contract"
        try:
            if self.contract is None:
                document = find_contract(str(self.asset_id), folder)
            else:
                document = Document.read(Path(paths.anchored(self.contract, folder)))
            asset = _AssetSection.model_validate({"asset": document.data.get("asset")}).asset
        except ValidationError as error:
            raise mistake(str(document.error(error)), key) from None
        except ContractError as error:
            raise mistake(str(error), key) from None
        return self.model_copy(update={"contract": str(document.path), "asset": asset.anchored(document.folder).ref})

    def partitioned_by(self, default: Partitioning) -> Partitioning:
        return self.asset.partitioning if self.asset else super().partitioned_by(default)

    def check_fits(self, output: Partitioning, *, by_run: bool = False) -> None:
        if self.partitioning not in (None, self.partitioned_by(output)):
            raise ValueError("a published input has its own contract's partitioning. Remove 'partitioning'.")
        super().check_fits(output, by_run=by_run)


@dataclass(frozen=True)
class PublishedSource:
    """Evidence on a published asset. A version never changes, so its id is its fingerprint."""

    asset: AssetRef
    store: Store

    def inspect(self, wanted: Sequence[InputPartition]) -> list[Evidence]:
        try:
            state = self._asset_log.state()
        except FormatError:
            raise
        except StoreError as error:
            return [Evidence.of_fault(error)] * len(wanted)
        return [self._inspect(each.key, state) for each in wanted]

    def fingerprints(self, wanted: Sequence[InputPartition]) -> list[str | None]:
        try:
            state = self._asset_log.state()
            heads = [None if state.withdrawal(each.key) else self._log(each.key).head() for each in wanted]
        except StoreError as error:
            raise SourceError(str(error)) from None
        return [head.live.version if head and head.live else None for head in heads]

    def rows(self, pinned: Sequence[tuple[InputPartition, Snapshot]]) -> StoredRows:
        return self.store.rows([self._pinned(snapshot) for _, snapshot in pinned])

    @cached_property
    def _asset_log(self) -> AssetLog:
        return AssetLog(self.store.ledger, self.asset)

    def _log(self, key: str) -> PartitionLog:
        return PartitionLog(self.store.ledger, self.asset.id, key)

    def _pinned(self, snapshot: Snapshot) -> Entry:
        entry = self._log(snapshot.key).describing(snapshot.fingerprint)
        if entry is None:
            raise InputChangedError.of(snapshot.input, snapshot.key)
        return entry

    def _inspect(self, key: str, state: AssetState) -> Evidence:
        if hold := state.hold_on(key):
            return Evidence(Manifest(key, "ON HOLD", None, None, remark=hold.describe()), Data(None))
        log = self._log(key)
        try:
            head = log.head()
            live = log.live(head)
        except FormatError:
            raise
        except StoreError as error:
            return Evidence.of_fault(error)
        if live is None or live.content is None:
            attempt = f" (last attempt: {head.last_failure.kind})" if head and head.last_failure else ""
            return Evidence(Absent(f"a published version of {self.asset.id}{attempt}"), Data(None))
        signal = Manifest(key, "COMPLETE", live.version, live.rows, written=live.at, degraded=live.degraded)
        try:
            self.store.check_whole(live)
        except StoreError as error:
            return Evidence(signal, Fault(str(error)))
        return Evidence(signal, Data(live.rows), live.version)
