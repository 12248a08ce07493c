"""Amazon S3 and servers like it, as a store and as a place of input files."""

import re
from typing import Self

from pydantic import Field, model_validator

from airflow_readiness_provider.backends.s3.client import Aws
from airflow_readiness_provider.backends.s3.locations import bucket_problem
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.contract.store import FixedName
from airflow_readiness_provider.contract.types import Address
from airflow_readiness_provider.files.ports import Blobs
from airflow_readiness_provider.files.store import FileStore
from airflow_readiness_provider.files.tables.ports import Access
from airflow_readiness_provider.files.tables.settings import LakeSettings
from airflow_readiness_provider.models import Spec, mistake

_PREFIX = re.compile(r"s3://[\w.-]+(/(?!\.\.?(/|$))[^/]+)*/?")


class Glue(Spec):
    """The Glue table whose partitions point at the live versions."""

    database: FixedName = Field(description="It must exist.")
    table: FixedName = Field(description="It is created if it does not exist.")


class S3Settings(LakeSettings):
    """A store of Parquet files under an S3 prefix."""

    kind = "s3"

    glue: Glue | None = None

    @model_validator(mode="after")
    def _check_prefix(self) -> Self:
        if not _PREFIX.fullmatch(self.path):
            raise mistake(f"'{self.path:.200}' is no S3 prefix. Write s3://bucket/prefix, with no empty or '..' part.")
        if problem := bucket_problem(self.path):
            raise mistake(problem)
        return self

    def blobs(self) -> Blobs:
        from airflow_readiness_provider.backends.s3.blobs import S3Prefix

        return S3Prefix(self.path, Aws.of(self.conn_id))

    def blobs_and_access(self, *folders: str) -> tuple[list[Blobs], Access]:
        from airflow_readiness_provider.backends.s3.blobs import S3Prefix

        aws = Aws.of(self.conn_id)
        return [S3Prefix(each, aws) for each in folders], aws.s3_access

    def open(self, asset: AssetRef) -> FileStore:
        if self.glue is None:
            return super().open(asset)
        from airflow_readiness_provider.backends.s3.blobs import S3Prefix
        from airflow_readiness_provider.backends.s3.glue import GlueCatalog

        aws = Aws.of(self.conn_id)
        blobs = S3Prefix(self.path, aws)
        return FileStore(asset, blobs, GlueCatalog(asset, self.glue.database, self.glue.table, blobs.url, aws))

    @property
    def address(self) -> Address:
        return Address(path=self.path, conn_id=self.conn_id)
