"""The type `lake`: a Delta or an Iceberg table, on a local disk or on S3, that is read without an engine."""

from functools import partial
from typing import Self

from pydantic import model_validator

from airflow_readiness_provider.backends.s3.client import Aws
from airflow_readiness_provider.backends.s3.locations import bucket_problem
from airflow_readiness_provider.errors import AccessError
from airflow_readiness_provider.files.lakes.ports import LakeTable
from airflow_readiness_provider.files.lakes.settings import LakeInputSettings, Layout
from airflow_readiness_provider.files.tables.errors import needing_extra
from airflow_readiness_provider.files.tables.ports import Access
from airflow_readiness_provider.models import mistake
from airflow_readiness_provider.plugins import SourcePlugin, Wiring
from airflow_readiness_provider.readiness.ports import Source
from airflow_readiness_provider.sources.files import is_s3, open_files


class LakeDependency(LakeInputSettings, SourcePlugin):
    """A dependency on a Delta or an Iceberg table. A commit is the proof, and the pin names its version."""

    kind = "lake"

    @model_validator(mode="after")
    def _check_bucket(self) -> Self:
        if self.path and is_s3(self.path) and (problem := bucket_problem(self.path)):
            raise mistake(problem, "path")
        return self

    def open(self, wiring: Wiring) -> Source:
        from airflow_readiness_provider.files.lakes.source import LakeSource

        def shared_table(layout: Layout) -> LakeTable:
            key = ("lake", self.format_name, layout.root, self.catalog, self.table, self.conn_id)
            return wiring.shared(key, partial(self._open_table, wiring, layout.root))

        return LakeSource(self, shared_table)

    def _open_table(self, wiring: Wiring, root: str) -> LakeTable:
        # Without a connection, a catalog's own settings give the keys to the files.
        access: Access = Aws(self.conn_id).s3_access if self.conn_id or is_s3(root) else lambda: None
        with needing_extra(f"Input '{self.name}'", AccessError):
            if self.format_name == "delta":
                from airflow_readiness_provider.files.lakes.delta import DeltaInput

                return DeltaInput(root, open_files(wiring, root, self.conn_id), access)
            from airflow_readiness_provider.files.lakes.iceberg import CatalogInput, FolderInput

            if self.catalog and self.table:
                return CatalogInput(self.catalog, self.table, access)
            return FolderInput(root, open_files(wiring, root, self.conn_id), access)
