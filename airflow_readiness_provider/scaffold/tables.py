"""A Delta or an Iceberg table as a sample: what selects its partitions, and the rows of one."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from pathlib import Path
from typing import TYPE_CHECKING

from airflow_readiness_provider.backends.folder.files import LocalFiles
from airflow_readiness_provider.errors import InputError, UsageError
from airflow_readiness_provider.files.lakes.ports import LakeTable, NoTableError, Version
from airflow_readiness_provider.files.tables.errors import needing_extra
from airflow_readiness_provider.models import validated
from airflow_readiness_provider.partitioning.partitions import ALL, Partition, Partitioning
from airflow_readiness_provider.scaffold.landing import Dated, Landing, Proof, literal, word
from airflow_readiness_provider.schema.rows import FrameRows
from airflow_readiness_provider.sources.lake import LakeDependency

if TYPE_CHECKING:
    import pyarrow

_COMMIT = "A commit is the proof. It cannot catch a partition that takes several commits: for that, add quiet_for."
_WHOLE = "The table has no date or time, so each run reads all of it. It cannot catch a load that has not happened."
_PARTS = {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H", "hr": "%H"}
_KEYS = {"%Y-%m-%d": "day", "%Y%m%d": "day", "%Y-%m-%dT%H": "hour", "%Y-%m": "month"}


@dataclass(frozen=True)
class Table:
    """A table's newest version. `keys` are those by which a dependency finds it, but for its path."""

    root: Path
    keys: dict[str, object]
    version: Version

    @classmethod
    def around(cls, sample: Path, catalog: str | None, name: str | None) -> Table | None:
        """The table that the sample is, or is a part of."""
        if bool(catalog) != bool(name):
            raise UsageError("--catalog and --table name an Iceberg table together. Give both, or neither.")
        root, kind = next(_tables_around(sample), (sample, None))
        keys: dict[str, object] = {"table_format": kind}
        if catalog:
            keys = {"catalog": catalog, "table": name}
        elif kind is None:
            return None
        with needing_extra("This table", InputError):
            table = _open(str(root), kind, catalog, name)
        try:
            version = table.latest()
        except NoTableError:
            if catalog or kind == "delta":
                raise
            raise InputError(
                f"{root} is an Iceberg table with no metadata/version-hint.text, so only its catalog knows what is "
                "committed. Add --catalog NAME --table NAMESPACE.TABLE, as PyIceberg's settings name them."
            ) from None
        if version is None:
            raise InputError(f"{root} has no rows to learn from. Give a table with a typical partition.")
        return cls(root, keys, version)

    def landing(self, sample: Path, partitioning: Partitioning) -> Landing:
        """The partition that is profiled is the one in the sample's path, or else the newest."""
        name = word(str(self.keys.get("table") or self.root.name).rpartition(".")[2])
        path = None if "catalog" in self.keys else literal(str(self.root))
        own = self._dated(sample)
        if path and (folders := self._time_folders()):
            formats = "/".join(folders.values())
            start = own or max(self._starts_in(folders), default=None)
            path += "".join(f"/{literal(column)}={{start:{each}}}" for column, each in folders.items())
            grain = "hour" if "%H" in formats else "day" if "%d" in formats else "month"
            return Landing(name, path, Proof(self.keys, _COMMIT), str(self.root), start, grain)
        for column in self._candidates():
            if times := [found for each in self._values([column]) if (found := _time_of(each[0], partitioning))]:
                start, grain = max(times)
                proof = Proof(self.keys | {"partition_column": column}, _COMMIT)
                return Landing(name, path, proof, str(self.root), own or start, grain)
        return Landing(name, path, Proof(self.keys | {"partitioning": {"grain": "none"}}, _WHOLE), str(self.root))

    def rows(self, landing: Landing, partitioning: Partitioning, partition: Partition | None) -> FrameRows:
        from airflow_readiness_provider.files.lakes.partitions import Partitions
        from airflow_readiness_provider.files.lakes.selection import Selection

        dependency = validated(LakeDependency, {"name": "sample", "path": landing.path, **landing.proof.keys}, "init")
        selection = Selection(dependency, dependency.layouts[0], dependency.partitioned_by(partitioning), self.version)
        partitions = Partitions(self.version, selection)
        return FrameRows(partitions.read([partition or ALL], partitions.columns).read_all())

    def _dated(self, sample: Path) -> datetime | None:
        inside = (each for each in (sample, *sample.parents) if self.root in each.parents)
        return next((dated.start for each in inside if (dated := Dated.folder(each))), None)

    def _time_folders(self) -> dict[str, str]:
        """The format of each column, if it takes several of the table's partition columns to tell a time."""
        columns = self.version.partitioned_by
        parts = {each: _PARTS[each.lower()] for each in columns if each.lower() in _PARTS}
        if {"%Y", "%m"} <= set(parts.values()):
            return parts
        hours = {column: each for column, each in parts.items() if each == "%H"}
        for column in columns:
            folders = {column: "%Y-%m-%d", **hours}
            if hours and column not in hours and any(self._starts_in(folders)):
                return folders
        return {}

    def _starts_in(self, folders: dict[str, str]) -> Iterator[datetime]:
        for values in self._values(list(folders)):
            with suppress(ValueError):
                yield datetime.strptime("/".join(map(str, values)), "/".join(folders.values()))

    def _candidates(self) -> list[str]:
        """The partition columns, and then the dates and the times."""
        import pyarrow as pa

        fields: list[pyarrow.Field] = list(self.version.schema)
        dates = [each.name for each in fields if pa.types.is_date(each.type)]
        times = [each.name for each in fields if pa.types.is_timestamp(each.type)]
        return list(dict.fromkeys([*self.version.partitioned_by, *dates, *times]))

    def _values(self, columns: list[str]) -> set[tuple[object, ...]]:
        """The least values of each file, from the table's metadata."""
        from airflow_readiness_provider.files.lakes.filters import Filter

        bounds = self.version.files(Filter(columns=columns)).bounds
        return set(zip(*(bounds[each].low.to_pylist() for each in columns), strict=True))


def _tables_around(sample: Path) -> Iterator[tuple[Path, str]]:
    folder = sample if os.path.isdir(sample) else sample.parent
    for each in (folder, *folder.parents):
        if os.path.isdir(each / "_delta_log"):
            yield each, "delta"
        if any(glob.iglob("metadata/*.metadata.json", root_dir=each)):
            yield each, "iceberg"
        if "=" not in each.name and each.name not in ("data", "metadata", "_delta_log"):
            return


def _open(root: str, kind: str | None, catalog: str | None, name: str | None) -> LakeTable:
    if kind == "delta" and not catalog:
        from airflow_readiness_provider.files.lakes.delta import DeltaInput

        return DeltaInput(root, LocalFiles(), lambda: None)
    from airflow_readiness_provider.files.lakes.iceberg import CatalogInput, FolderInput

    if catalog and name:
        return CatalogInput(catalog, name, lambda: None)
    return FolderInput(root, LocalFiles(), lambda: None)


def _time_of(value: object, partitioning: Partitioning) -> tuple[datetime, str] | None:
    """The local start and the grain of the partition that a column's value suggests."""
    if isinstance(value, datetime):
        local = value.astimezone(partitioning.zone) if value.tzinfo else value
        return local.replace(tzinfo=None), "day"
    if isinstance(value, date):
        return datetime.combine(value, time()), "day"
    for pattern, grain in _KEYS.items():
        with suppress(ValueError):
            if (start := datetime.strptime(str(value), pattern)).strftime(pattern) == str(value):
                return start, grain
    return None
