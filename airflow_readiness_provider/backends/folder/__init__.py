"""The local file system, as a store and as a place of input files."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from airflow_readiness_provider.backends.folder.blobs import Folder
from airflow_readiness_provider.contract.store import FixedName
from airflow_readiness_provider.contract.types import Address
from airflow_readiness_provider.files.settings import FileStorePlugin
from airflow_readiness_provider.models import mistake
from airflow_readiness_provider.partitioning import paths


class FolderSettings(FileStorePlugin):
    """A store of Parquet files in a folder."""

    kind = "folder"

    path: FixedName = Field(description="A folder, relative to the contract, or s3://bucket/prefix.")

    @model_validator(mode="after")
    def _check_place(self) -> Self:
        if paths.is_url(self.path) and not self.path.startswith("file://"):
            raise mistake(f"'{self.path}' is no kind of store. Give a folder, an s3:// prefix, or {{conn_id, table}}.")
        if self.conn_id:
            raise mistake("'conn_id' has no meaning for the type 'folder'. Remove it.", "conn_id")
        return self

    def blobs(self) -> Folder:
        return Folder(Path(self.path))

    @property
    def address(self) -> Address:
        return Address(path=self.path)

    def anchored(self, folder: str) -> Self:
        return self.model_copy(update={"path": paths.anchored(self.path, folder)})
