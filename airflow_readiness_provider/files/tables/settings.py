"""The keys `delta` and `iceberg` of a folder or S3 store."""

import re
from abc import abstractmethod
from functools import partial
from typing import Annotated, Any, Self, cast

from pydantic import AfterValidator, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.contract.store import FixedName
from airflow_readiness_provider.files.ledger import HIDDEN
from airflow_readiness_provider.files.ports import Blobs
from airflow_readiness_provider.files.settings import FileStorePlugin
from airflow_readiness_provider.files.store import FileStore
from airflow_readiness_provider.files.tables.home import DeltaHome
from airflow_readiness_provider.files.tables.ports import Access, TableFormat
from airflow_readiness_provider.files.tables.store import TableStore
from airflow_readiness_provider.models import Spec, mistake


def _catalog_name(name: str) -> str:
    if ":" in name or "/" in name:
        raise ValueError("give the name that the catalog has in .pyiceberg.yaml, which also holds its address.")
    return name


def _table_name(name: str) -> str:
    if "." not in name or "" in name.split("."):
        raise ValueError(f"'{name:.200}' lacks its namespace. Write one such as mart.orders.")
    return name


CatalogName = Annotated[FixedName, AfterValidator(_catalog_name)]
TableName = Annotated[FixedName, AfterValidator(_table_name)]


class IcebergTable(Spec):
    """The Iceberg table that lists the live versions' files."""

    catalog: CatalogName = Field(description="A catalog's name in PyIceberg's own configuration.")
    table: TableName = Field(description="As namespace.table. Both are created if they do not exist.")


class LakeSettings(FileStorePlugin):
    """A store of Parquet files that can also be a Delta or an Iceberg table."""

    path: FixedName = Field(description="A folder, relative to the contract, or s3://bucket/prefix.")
    delta: bool = Field(False, description="Whether the path is also a Delta table of the live versions.")
    iceberg: IcebergTable | None = Field(None, description="An Iceberg table to keep, through PyIceberg.")

    @model_validator(mode="after")
    def _check_table(self) -> Self:
        chosen = [key for key in ("glue", "delta", "iceberg") if getattr(self, key)]
        if len(chosen) > 1:
            raise mistake(f"a store has one table for outside readers. Keep only one of {' and '.join(chosen)}.")
        if (self.delta or self.iceberg) and re.search(r"[%?#\x00-\x1f\x7f]", self.path):
            raise mistake(
                "a table's readers take its path for a URL. Choose one without %, ?, # and control characters.", "path"
            )
        return self

    @model_serializer(mode="wrap")
    def _without_unused_keys(self, handler: SerializerFunctionWrapHandler) -> Any:
        """A triggerer of release 0.1 refuses keys that it does not know."""
        return {key: value for key, value in handler(self).items() if value or key not in ("delta", "iceberg")}

    @abstractmethod
    def blobs_and_access(self, *folders: str) -> tuple[list[Blobs], Access]:
        """The places of these paths, and the keys to them, all by one connection."""

    def open(self, asset: AssetRef) -> FileStore:
        if not (self.delta or self.iceberg):
            return super().open(asset)
        (blobs, hidden), access = self.blobs_and_access(self.path, f"{self.path.rstrip('/')}/{HIDDEN}")
        path = blobs.location("").rstrip("/")
        if self.delta:
            blobs = cast(Blobs, DeltaHome(hidden, blobs))
        setting = "delta: true"
        if self.iceberg:
            setting = f"iceberg: {{catalog: {self.iceberg.catalog}, table: {self.iceberg.table}}}"
        open_table = partial(self._open_table, asset.id, path, blobs, access)
        return TableStore(asset, blobs, open_table=open_table, setting=setting)

    def _open_table(self, owner: str, path: str, blobs: Blobs, access: Access) -> TableFormat:
        if self.iceberg:
            from airflow_readiness_provider.files.tables.iceberg import Iceberg

            return Iceberg(owner, path, self.iceberg.catalog, self.iceberg.table, access)
        from airflow_readiness_provider.files.tables.delta import Delta

        return Delta(owner, path, blobs, access)
