"""Iceberg tables through Trino, as a store and as inputs."""

from typing import ClassVar, Self, cast

from pydantic import Field, field_validator

from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.contract.store import AnyStore, StoreSettings
from airflow_readiness_provider.contract.types import Address
from airflow_readiness_provider.files.settings import FileStorePlugin
from airflow_readiness_provider.ledger.ports import Store
from airflow_readiness_provider.sql.settings import TableStorePlugin

_ADVICE = "A store with a 'ledger' is Iceberg on Trino. For PostgreSQL, remove 'ledger'."


class IcebergSettings(TableStorePlugin):
    """A store whose rows are in Iceberg, whose gates run on Trino, and whose ledger is in files."""

    kind = "iceberg"
    native_engine: ClassVar[str] = "trino"

    ledger: AnyStore = Field(description="For Iceberg: the folder or S3 prefix of the ledger.")

    @field_validator("ledger")
    @classmethod
    def _check_ledger(cls, ledger: StoreSettings) -> StoreSettings:
        has_table = any(getattr(ledger, key, None) for key in ("glue", "delta", "iceberg"))
        if not isinstance(ledger, FileStorePlugin) or has_table:
            raise ValueError("give a folder, an s3:// prefix, or {path, conn_id}.")
        return ledger

    def open(self, asset: AssetRef) -> Store:
        connect = self.connector("trino", "trino", _ADVICE)
        from airflow_readiness_provider.backends.trino.session import Trino
        from airflow_readiness_provider.backends.trino.store import IcebergStore

        trino = Trino(self.conn_id or "", connect, asset.partitioning.timezone)
        return IcebergStore(asset, self.table, trino, cast(FileStorePlugin, self.ledger).blobs())

    @property
    def ledger_address(self) -> Address:
        return self.ledger.address

    def anchored(self, folder: str) -> Self:
        return self.model_copy(update={"ledger": self.ledger.anchored(folder)})
