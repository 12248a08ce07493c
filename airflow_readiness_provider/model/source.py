"""Rows that another task wrote, as `source=` names them."""

from __future__ import annotations

import os
from typing import Any

from pydantic import Field, field_validator, model_validator

from airflow_readiness_provider.model import paths
from airflow_readiness_provider.model.base import Spec, mistake
from airflow_readiness_provider.model.formats import FileFormat
from airflow_readiness_provider.model.partitions import Partition, Partitioning


class RowSource(Spec):
    """Files or a table. A plain string stands for `{path: …}`."""

    path: str | None = Field(None, description="A file, a folder or a pattern with *.")
    table: str | None = None
    conn_id: str | None = Field(None, description="The table's connection, or the one for files on S3.")
    format: FileFormat = Field(default_factory=FileFormat)
    whole: bool = Field(False, description="Take all rows as this partition, although nothing ties them to it.")

    @model_validator(mode="before")
    @classmethod
    def _accept_path_alone(cls, data: Any) -> Any:
        return {"path": data} if isinstance(data, str | os.PathLike) else data

    @field_validator("path", mode="before")
    @classmethod
    def _accept_path_objects(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @field_validator("path", "table")
    @classmethod
    def _check_placeholders(cls, template: str) -> str:
        paths.placeholders(template)
        return template

    @model_validator(mode="after")
    def _check_choices(self) -> RowSource:
        if bool(self.path) == bool(self.table):
            raise mistake("give either 'path' or 'table'.")
        if self.table and not self.conn_id:
            raise mistake("a table needs its 'conn_id'.")
        return self

    def name(self, partition: Partition, partitioning: Partitioning) -> str:
        return paths.render(self.path or self.table or "", partition, partitioning.zone)

    def is_tied(self, partition: Partition, partitioning: Partitioning) -> bool:
        """Whether the name alone says that the rows are this partition's. Jinja may have filled the key in already."""
        template = self.path or self.table or ""
        spellings = (partition.key.replace("-", mark) for mark in ("-", "", "_", "/"))
        named = bool(paths.placeholders(template)) or any(each in template for each in spellings)
        return self.whole or named or not partitioning.partitioned
