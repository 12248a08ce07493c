"""The local file system, as a store and as a place of input files."""

from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from airflow_readiness_provider.backends.folder.blobs import Folder
from airflow_readiness_provider.backends.folder.home import home_of, root_of
from airflow_readiness_provider.compat.settings import setting
from airflow_readiness_provider.contract.store import StoreSettings
from airflow_readiness_provider.contract.types import Address
from airflow_readiness_provider.contract.variables import is_standing_in
from airflow_readiness_provider.files.ports import Blobs
from airflow_readiness_provider.files.tables.ports import Access
from airflow_readiness_provider.files.tables.settings import LakeSettings
from airflow_readiness_provider.models import mistake
from airflow_readiness_provider.partitioning import paths


class FolderSettings(LakeSettings):
    """A store of Parquet files in a folder."""

    kind = "folder"

    @model_validator(mode="after")
    def _check_place(self) -> Self:
        if paths.is_url(self.path) and not self.path.startswith("file://"):
            raise mistake(f"'{self.path}' is no kind of store. Give a folder, an s3:// prefix, or {{conn_id, table}}.")
        if self.conn_id and not (root_of(self.path) or "").startswith("s3://"):
            raise mistake("'conn_id' has no meaning for the type 'folder'. Remove it.", "conn_id")
        return self

    def blobs(self) -> Folder:
        return Folder(Path(self.path))

    def blobs_and_access(self, *folders: str) -> tuple[list[Blobs], Access]:
        return [Folder(Path(each)) for each in folders], lambda: None

    @property
    def address(self) -> Address:
        return Address(path=self.path)

    def anchored(self, folder: str) -> Any:
        """Under a `store_root` on S3, these become the settings of an S3 store."""
        try:
            place = paths.anchored(self.path, folder) if is_standing_in() else home_of(self.path, folder)
        except ValueError as error:
            raise mistake(str(error), "store") from None
        if not paths.is_url(place):
            return self.model_copy(update={"path": place})
        conn_id = self.conn_id or setting("readiness", "store_conn_id")
        table = {"delta": self.delta, "iceberg": self.iceberg}
        return StoreSettings.model_validate({"path": place, "conn_id": conn_id, **table})
