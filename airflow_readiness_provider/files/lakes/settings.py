"""The keys of a dependency on a Delta or an Iceberg table."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from airflow_readiness_provider.contract.dependency import Dependency, no_connection
from airflow_readiness_provider.contract.types import Address
from airflow_readiness_provider.contract.variables import expand_template
from airflow_readiness_provider.files.tables.settings import CatalogName, TableName
from airflow_readiness_provider.models import ACCEPTS_PATHS, mistake
from airflow_readiness_provider.partitioning import paths
from airflow_readiness_provider.partitioning.durations import Duration
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning
from airflow_readiness_provider.partitioning.reuse import reuse_of

_ALL_FILES = re.compile(r"/(\*|\*\.parquet)?$")
_FOLDER = re.compile(r"[^={}]+=[^*]+")


@dataclass(frozen=True)
class Layout:
    """A path as a table's root and the `name=value` folders below it. The values may have placeholders."""

    root: str
    folders: tuple[tuple[str, str], ...] = ()

    @property
    def selects_partition(self) -> bool:
        return any(paths.placeholders(value) for _, value in self.folders)


class LakeInputSettings(Dependency):
    """Rows that a commit of a Delta or an Iceberg table holds."""

    variable_keys: ClassVar[Mapping[str, Callable[[str], str]]] = {**Dependency.variable_keys, "path": expand_template}

    table_format: Literal["delta", "iceberg"] | None = Field(None, description="It may be left out beside 'catalog'.")
    path: Annotated[str | None, ACCEPTS_PATHS] = Field(
        None, min_length=1, description="The table's root, which may go on into the partition's name=value folders."
    )
    catalog: CatalogName | None = Field(None, description="A catalog's name in PyIceberg's own configuration.")
    table: TableName | None = Field(None, description="The Iceberg table in that catalog, as namespace.table.")
    partition_column: str | None = Field(None, description="Holds the key. Default: time_column, or the table's own.")
    quiet_for: Duration | None = Field(None, description="No commit to the partition, nor its end, is more recent.")
    next_partition: bool = Field(False, description="A later partition has rows.")

    @field_validator("path")
    @classmethod
    def _check_path(cls, path: str) -> str:
        paths.placeholders(path)
        if paths.is_url(path) and not re.match(r"file://|s3[an]?://[^/@]+(/|$)", path):
            raise ValueError("give a local folder or s3://bucket/prefix, with no login. Others need a 'catalog'.")
        return path

    @model_validator(mode="after")
    def _check_table(self) -> Self:
        if not (self.table_format or self.catalog):
            raise mistake("give 'table_format: delta' or 'table_format: iceberg'.")
        if self.table_format == "delta" and (self.catalog or self.table or not self.path):
            raise mistake("a Delta table is found by its 'path' alone, with no 'catalog' or 'table'.")
        if bool(self.catalog) != bool(self.table) or bool(self.path) == bool(self.table):
            raise mistake("give an Iceberg table either its 'catalog' and 'table', or its 'path'.")
        if self.path and not paths.is_url(self.path):
            no_connection(self)
        if self.quiet_for == Duration():
            raise mistake("no time at all proves nothing. Give the writer's longest pause, such as 15m.", "quiet_for")
        if self.path and not self.layouts:
            raise mistake(
                "below the table's root, only name=value folders can follow, as in events/dt={partition}, and only "
                "they can have placeholders. Or give the root alone, with 'partition_column'.",
                "path",
            )
        return self

    @property
    def format_name(self) -> str:
        return self.table_format or "iceberg"

    @property
    def layouts(self) -> list[Layout]:
        """The ways to read `path`, likeliest first. There are several since a root's own name can be `name=value`."""
        if self.path is None:
            return [Layout("")]
        parts = re.sub(r"^s3[an]://", "s3://", _ALL_FILES.sub("", self.path)).split("/")
        found = []
        for length in range(1, len(parts) + 1):
            root, folders = "/".join(parts[:length]), parts[length:]
            if "*" in root or _has_placeholders(root):
                break
            if all(map(_FOLDER.fullmatch, folders)):
                pairs = (each.partition("=") for each in folders)
                found.append(Layout(root.format(), tuple((name, value) for name, _, value in pairs)))
        return found

    @property
    def identity(self) -> str:
        """A commit's time is looked for only where it is needed."""
        return f"{super().identity} {self.freshness is not None}"

    @property
    def subject(self) -> str:
        return self.table or self.layouts[0].root

    @property
    def is_dimension(self) -> bool:
        return self.partitioning is not None and not self.partitioning.partitioned

    @property
    def address(self) -> Address:
        return Address(path=self.subject) if self.path else Address()

    def anchored(self, folder: str) -> Self:
        if self.path is None:
            return self
        return self.model_copy(update={"path": paths.anchored(self.path, folder, template=True)})

    def location_of(self, partition: Partition, own: Partitioning) -> str:
        """No reader can open it, since a table's folders also hold files that are removed or not committed."""
        layout = self.layouts[0]
        parts = [f"{name}={paths.render(value, partition, own.zone)}" for name, value in layout.folders]
        if self.partition_column or not layout.selects_partition:
            parts.append(partition.key)
        return f"{self.format_name}:{self.subject}#{'/'.join(parts)}"

    def check_fits(self, output: Partitioning, *, by_run: bool = False) -> None:
        super().check_fits(output, by_run=by_run)
        own = self.partitioned_by(output)
        if not own.partitioned:
            if self.layouts[0].selects_partition or self.partition_column or self.next_partition:
                raise ValueError(
                    "an input with 'grain: none' is the whole table. Remove placeholders, 'partition_column' and "
                    "'next_partition'."
                )
            return
        # Unlike files, the rows in a folder that comes again have no times of writing by which to tell them apart.
        reuse = reuse_of(lambda each: self.location_of(each, own), own)
        if reuse.shared or reuse.cycle:
            raise ValueError(
                f"the path's folders hold more than one {own.grain}, so another's commit would pass for it. Name all "
                "of them with placeholders, from the year down, or give the input the 'partitioning' of its folders, "
                "or a 'partition_column'."
            )


def _has_placeholders(text: str) -> bool:
    """A text that is cut within a placeholder, such as `{start:%Y/%m}`, has one too."""
    try:
        return bool(paths.placeholders(text))
    except ValueError:
        return True
