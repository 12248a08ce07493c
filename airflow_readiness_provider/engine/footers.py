"""What the footers of Parquet files promise of their columns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow.parquet as pq

from airflow_readiness_provider.schema.types import family

_SIGNED = ("NONE", "INT_8", "INT_16", "INT_32", "INT_64")


@dataclass(frozen=True)
class ColumnFacts:
    """What the footers say of one column. Every value lies within `bounds`, which need not be values themselves.

    Only signed integers have bounds. Those of floats say nothing of NaN, those of texts may be cut short, and old
    writers ordered unsigned integers as signed ones.
    """

    nulls: int
    bounds: tuple[int, int] | None
    few_values: bool


@dataclass(frozen=True)
class Footers:
    """What the files' footers say. `columns` lacks each column for which any row group has no count of NULLs."""

    rows: int
    files: int
    columns: Mapping[str, ColumnFacts]

    @classmethod
    def read(cls, paths: Iterable[str], types: Mapping[str, str]) -> Footers:
        """The facts of the columns in `types`. One footer is held at a time."""
        tallies = {name: _Tally(family(kind) == "integer", kind == "VARCHAR") for name, kind in types.items()}
        rows = files = 0
        for path in paths:
            footer = pq.read_metadata(path)
            groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
            rows, files = rows + sum(group.num_rows for group in groups), files + 1
            plain = _plain_columns(footer)
            for name, tally in list(tallies.items()):
                if name not in plain or not all(tally.add(group, *plain[name]) for group in groups if group.num_rows):
                    del tallies[name]
        return cls(rows, files, {name: tally.facts() for name, tally in tallies.items()})


def _plain_columns(footer: Any) -> dict[str, tuple[int, bool]]:
    """The place of each column that has one value a row, and whether it is signed if it is an integer.

    A dot in a path could mean a field of a nested column, and an old list is a bare column that repeats.
    """
    return {
        column.path: (place, column.converted_type in _SIGNED and column.physical_type in ("INT32", "INT64"))
        for place, column in enumerate(footer.schema)
        if "." not in column.path and not column.max_repetition_level
    }


@dataclass
class _Tally:
    """The facts of one column, over the row groups so far."""

    bounded: bool
    few_values: bool
    nulls: int = 0
    bounds: tuple[int, int] | None = None

    def add(self, group: Any, place: int, signed: bool) -> bool:
        """False if the row group does not count the column's NULLs."""
        chunk = group.column(place)
        statistics = chunk.statistics
        if statistics is None or not statistics.has_null_count or not 0 <= statistics.null_count <= group.num_rows:
            return False
        self.nulls += statistics.null_count
        if self.few_values:
            # A dictionary and its indexes take under four bytes a row only when values repeat a lot.
            self.few_values = chunk.has_dictionary_page and chunk.total_uncompressed_size < 4 * group.num_rows
        if self.bounded and statistics.null_count < group.num_rows:
            self.bounded = signed and statistics.has_min_max
            if self.bounded:
                ends = (statistics.min_raw, statistics.max_raw, *(self.bounds or ()))
                self.bounds = min(ends), max(ends)
        return True

    def facts(self) -> ColumnFacts:
        return ColumnFacts(self.nulls, self.bounds if self.bounded else None, self.few_values)
