"""An input's partitions in one version of a table: their files, and their rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from airflow_readiness_provider.errors import InputError, SourceError
from airflow_readiness_provider.files.lakes.filters import Filter
from airflow_readiness_provider.files.lakes.ports import FileList, Version
from airflow_readiness_provider.files.lakes.selection import Selection
from airflow_readiness_provider.files.tables.errors import GoneError
from airflow_readiness_provider.files.tables.ports import KEY_COLUMN
from airflow_readiness_provider.formats.conversions import marked
from airflow_readiness_provider.models import digest
from airflow_readiness_provider.partitioning.partitions import Partition


@dataclass(frozen=True)
class Holding:
    """The files that may have rows of one partition.

    :param state: a digest of their names
    :param rows: None where only reading tells, as for a file that may have other partitions' rows too
    """

    state: str
    size: int
    rows: int | None
    names: pa.Array = field(compare=False)

    def includes(self, other: "Holding") -> bool:
        return not pc.is_in(other.names, self.names).false_count


@dataclass(frozen=True)
class Partitions:
    """Methods raise SourceError, or AccessError if a partition's rows cannot be told from the others."""

    version: Version
    selection: Selection

    @property
    def columns(self) -> pa.Schema:
        """The table's, without the one that this package's own stores add for outside readers."""
        return pa.schema(each for each in self.version.schema if each.name != KEY_COLUMN)

    def holdings(self, partitions: Sequence[Partition]) -> list[Holding]:
        """From the table's metadata alone."""
        files = self.version.files(self.selection.of(partitions))
        single = {
            name: pc.if_else(pc.equal(each.low, each.high), each.low, None) for name, each in files.bounds.items()
        }
        distinct = pa.table(single).group_by(list(single)).aggregate([]) if single else pa.table({})
        values = {name: distinct[name].combine_chunks() for name in single}
        found = []
        for partition in partitions:
            self.selection.check_clear(partition, values, distinct.num_rows)
            found.append(_holding(files, self.selection.of([partition])))
        return found

    def count(self, partition: Partition) -> int:
        """By reading the columns that select the rows."""
        own, total = self.selection.of([partition]), 0
        for batch in self._narrow(self.selection.of([partition], or_unclear=True)):
            self.selection.check_clear(partition, _by_name(batch), batch.num_rows)
            total += own.holds(_by_name(batch), batch.num_rows).true_count
        return total

    def have_rows(self, partitions: Sequence[Partition]) -> bool:
        wanted = self.selection.of(partitions)
        files = self.version.files(wanted)
        if pc.sum(files.rows.filter(wanted.holds_all(files.bounds, len(files.names)))).as_py():
            return True
        if _holding(files, wanted).rows == 0:
            return False
        return any(wanted.holds(_by_name(each), each.num_rows).true_count for each in self._narrow(wanted))

    def read(self, partitions: Sequence[Partition], columns: pa.Schema) -> pa.RecordBatchReader:
        wanted = self.selection.of(partitions)

        def batches() -> Iterator[pa.RecordBatch]:
            try:
                for batch in self.version.read(wanted, list(dict.fromkeys([*columns.names, *wanted.columns]))):
                    own = wanted.holds(_by_name(batch), batch.num_rows)
                    yield (batch.filter(own) if own.false_count else batch).select(columns.names)
            # The engine gets only an error's text, in which it finds these two again.
            except InputError as error:
                raise InputError(marked(str(error))) from None
            except GoneError as error:
                raise SourceError(str(error)) from None

        return pa.RecordBatchReader.from_batches(columns, batches())

    def open_files(self, partitions: Sequence[Partition]) -> None:
        """Read one column, so that a file that is gone raises GoneError. A partition column would open none."""
        names = self.version.schema.names
        stored = [each for each in names if each not in self.version.partitioned_by] or names
        for _ in self.version.read(self.selection.of(partitions), stored[:1]):
            pass

    def _narrow(self, wanted: Filter) -> Iterator[pa.RecordBatch]:
        return self.version.read(wanted, wanted.columns or self.version.schema.names[:1])


def _holding(files: FileList, wanted: Filter) -> Holding:
    count = len(files.names)
    chosen = pc.and_(wanted.may_hold(files.bounds, count), pc.not_equal(files.rows, 0).fill_null(True))
    names, rows = files.names.filter(chosen), files.rows.filter(chosen)
    is_counted = not rows.null_count and not wanted.holds_all(files.bounds, count).filter(chosen).false_count
    return Holding(
        state=digest(sorted(names.to_pylist())),
        size=pc.sum(files.sizes.filter(chosen), min_count=0).as_py(),
        rows=pc.sum(rows, min_count=0).as_py() if is_counted else None,
        names=names,
    )


def _by_name(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    return dict(zip(batch.schema.names, batch.columns, strict=True))
