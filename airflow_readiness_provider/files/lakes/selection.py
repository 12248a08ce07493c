"""Which of a table's rows belong to an input's partitions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from airflow_readiness_provider.files.lakes.filters import Columns, Filter
from airflow_readiness_provider.files.lakes.ports import UnfitError, Version
from airflow_readiness_provider.files.lakes.settings import LakeInputSettings, Layout
from airflow_readiness_provider.messages import suggest
from airflow_readiness_provider.partitioning import paths
from airflow_readiness_provider.partitioning.column import (
    Dates,
    Instants,
    Keys,
    Numbers,
    PartitionColumn,
    WallTimes,
    any_of,
    partitions_at,
)
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning
from airflow_readiness_provider.schema.types import find

_SAMPLES = 100


class Selection:
    """Selects by the path's folders and by a column. It raises UnfitError if the version's columns cannot do that."""

    def __init__(
        self, dependency: LakeInputSettings, layout: Layout, partitioning: Partitioning, version: Version
    ) -> None:
        self._input, self._partitioning, self._schema = f"Input '{dependency.name}'", partitioning, version.schema
        self._folders = {self._folder_column(unquote(name), version): value for name, value in layout.folders}
        self._by_folders = layout.selects_partition
        self._templates = [value for _, value in layout.folders if paths.placeholders(value)]
        self._column: PartitionColumn | None = None
        if dependency.partition_column:
            self._column = self._by_type(self._named(dependency.partition_column), times=False)
        elif partitioning.partitioned and not self._by_folders:
            name = self._named(dependency.time_column) if dependency.time_column else self._own_column(version)
            self._column = self._by_type(name, times=bool(dependency.time_column))
        self._columns = list(self._folders)
        if self._column and self._column.column.name not in self._folders:
            self._columns.append(self._column.column.name)

    def of(self, partitions: Sequence[Partition], *, or_unclear: bool = False) -> Filter:
        """The rows of these partitions and, if asked, those that `check_clear` would refuse."""
        if not self._by_folders:
            return Filter(self._holds(partitions, or_unclear), self._columns)
        each_own = (self._holds([each], or_unclear) for each in partitions)
        return Filter(any_of([each for each in each_own if each]), self._columns)

    def check_clear(self, partition: Partition, values: Columns, count: int) -> None:
        """Refuse values by which the partition would be selected in part, or with rows of its neighbours."""
        if self._column is None or (unclear := self._column.unclear(partition)) is None:
            return
        if Filter(exp.and_(unclear, *self._in_folders(partition))).holds(values, count).true_count:
            raise UnfitError(
                f"{self._input}: the column '{self._column.column.name}' {self._column.doubt}, so the rows of "
                f"{partition} cannot be told. Give the input the 'partitioning' in which the column is written, or "
                "select its rows by a 'time_column' with a zone."
            )

    def check_possible(self, partition: Partition, version: Version) -> None:
        """For a partition without rows: refuse to wait if no commit could bring any."""
        if self._column is None:
            return
        name = self._column.column.name
        if name in self._folders:
            fixed = {name: pa.array([self._folder_value(name, partition)])}
            if not Filter(self._column.holds(partition)).holds(fixed, 1).true_count:
                raise UnfitError(
                    f"{self._input}: the path's folder {name}= is not that of {partition}. Write {{partition}} or "
                    "{start:%Y-%m-%d} there, or name a 'time_column'."
                )
        elif isinstance(self._column, Keys | Numbers):
            values = pc.unique(version.sample(name)).drop_null()[:_SAMPLES].to_pylist()
            ways = (self._partitioning, Partitioning(grain="day"))
            if values and not any(partitions_at(value, each) for value in values for each in ways):
                raise UnfitError(
                    f"{self._input}: the column '{name}' holds values that are no key, date or time. Name another "
                    "'partition_column' or a 'time_column', or spell the folders in 'path', as in dt={start:%d.%m.%Y}."
                )

    def check_whole(self, partitions: Sequence[Partition], have_rows: Callable[[Sequence[Partition]], bool]) -> None:
        """Refuse folders that hold only a partition's first day or hour, while the table has later ones."""
        for partition in partitions:
            if (parts := self._left_out(partition)) and have_rows(parts):
                raise UnfitError(
                    f"{self._input}: the path's folders hold only the start of {partition}, and the table has more "
                    "of it in others. Give the input the 'partitioning' of its folders, or the table's root with a "
                    "'partition_column' or a 'time_column'."
                )

    def _left_out(self, partition: Partition) -> list[Partition]:
        """The partition's days, hours or minutes that the path gives other folders than it gives the partition."""
        if self._column or not self._by_folders:
            return []
        minutes = self._partitioning.minutes
        if self._partitioning.grain in ("week", "month"):
            grain = "day"
        elif minutes is None or minutes > 60:
            grain = "hour"
        else:
            grain = "5m"
        finer = Partitioning(grain=grain, timezone=self._partitioning.timezone)
        found = {self._rendered(partition): partition}
        for each in finer.overlapping(partition.start, partition.end):
            if each.start > partition.start:
                # Only a day's key can stand where a longer partition's does.
                part = replace(partition, start=each.start, key=each.key if grain == "day" else partition.key)
                found.setdefault(self._rendered(part), part)
        return list(found.values())[1:]

    def _rendered(self, partition: Partition) -> tuple[str, ...]:
        return tuple(paths.render(each, partition, self._partitioning.zone) for each in self._templates)

    def _holds(self, partitions: Sequence[Partition], or_unclear: bool) -> exp.Expr | None:
        conditions = self._in_folders(partitions[0])
        if self._column:
            unclear = map(self._column.unclear, partitions if or_unclear else ())
            conditions.append(any_of([self._column.holds(*partitions), *filter(None, unclear)]))
        return exp.and_(*conditions) if conditions else None

    def _in_folders(self, partition: Partition) -> list[exp.Expr]:
        conditions: list[exp.Expr] = []
        for name in self._folders:
            value = self._folder_value(name, partition).as_py()
            conditions.append(exp.column(name, quoted=True).isin(value if isinstance(value, int) else str(value)))
        return conditions

    def _folder_value(self, name: str, partition: Partition) -> pa.Scalar:
        text, kind = unquote(self._folders[name]), self._schema.field(name).type
        if paths.placeholders(self._folders[name]):
            text = unquote(paths.render(self._folders[name], partition, self._partitioning.zone))
        try:
            return pa.scalar(text).cast(kind)
        except pa.ArrowException:
            raise UnfitError(
                f"{self._input}: the column '{name}' is {kind}, and cannot hold the folder's '{text}'. Correct the "
                f"path, or give the table's root with 'partition_column: {name}'."
            ) from None

    def _folder_column(self, name: str, version: Version) -> str:
        if not (found := find(name, version.partitioned_by)):
            raise UnfitError(
                f"{self._input}: the table is not partitioned by a column '{name}'. Correct the path, or give the "
                f"table's root with 'partition_column' or 'time_column'. {suggest(name, version.partitioned_by)}"
            )
        if pa.types.is_timestamp(self._schema.field(found).type):
            raise UnfitError(
                f"{self._input}: the column '{found}' holds times, of which a folder would select one instant. Leave "
                f"that folder out of the path, and give 'partition_column: {found}'."
            )
        return found

    def _named(self, name: str) -> str:
        if found := find(name, self._schema.names):
            return found
        raise UnfitError(f"{self._input} has no column '{name}'. {suggest(name, self._schema.names)}")

    def _own_column(self, version: Version) -> str:
        names = [each for each in version.partitioned_by if each not in self._folders] or version.partitioned_by
        if len(names) == 1:
            return names[0]
        raise UnfitError(
            f"{self._input}: the table is partitioned by {', '.join(version.partitioned_by) or 'nothing'}, so it is "
            "not clear what selects a partition's rows. Give 'partition_column' or 'time_column', a path with "
            "placeholders such as year={start:%Y}/month={start:%m}, or 'partitioning: {grain: none}' for all rows."
        )

    def _by_type(self, name: str, *, times: bool) -> PartitionColumn:
        kind, column = self._schema.field(name).type, exp.column(name, quoted=True)
        if pa.types.is_timestamp(kind):
            return (Instants if kind.tz else WallTimes)(column, self._partitioning)
        if pa.types.is_date(kind):
            return Dates(column, self._partitioning)
        if times:
            raise UnfitError(f"{self._input}: '{name}' is {kind}, not a date or time. Name another time_column.")
        if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
            return Numbers(column, self._partitioning)
        if pa.types.is_string(kind) or pa.types.is_large_string(kind):
            return Keys(column, self._partitioning)
        raise UnfitError(f"{self._input}: '{name}' is {kind}, which holds no key. Name another partition_column.")
