"""Exact answers to terms over Parquet files, from their footers or by other ways that are faster than a scan."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pyarrow.parquet as pq
from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.engine import uniqueness
from airflow_readiness_provider.expressions.arithmetic import COMPARISONS, comparisons_in
from airflow_readiness_provider.expressions.terms import Measured, Term
from airflow_readiness_provider.schema.types import family

# Below this, one plain scan is quicker than thinking about it.
MIN_ROWS = 200_000


@dataclass(frozen=True)
class ColumnFacts:
    """What the footers say of one column. Every value lies within `bounds`, which need not be values themselves.

    Only integer columns have bounds: those of floats say nothing of NaN, and those of texts may be cut short.
    """

    nulls: int
    bounds: tuple[int, int] | None
    few_values: bool


@dataclass(frozen=True)
class Footers:
    """What the files' footers say. `columns` lacks each column for which any row group has no count of NULLs."""

    rows: int
    columns: Mapping[str, ColumnFacts]

    @classmethod
    def read(cls, paths: Sequence[str], types: Mapping[str, str]) -> Footers:
        files = [pq.read_metadata(path) for path in paths]
        groups = [file.row_group(index) for file in files for index in range(file.num_row_groups)]
        chunks = [_flat_chunks(group) for group in groups if group.num_rows]
        facts = {name: _facts([each.get(name) for each in chunks], kind) for name, kind in types.items()}
        return cls(sum(file.num_rows for file in files), {name: each for name, each in facts.items() if each})


def _flat_chunks(group: Any) -> dict[str, Any]:
    """A dot in a path could also mean a field of a nested column, so such columns get no facts."""
    chunks = (group.column(index) for index in range(group.num_columns))
    return {chunk.path_in_schema: chunk for chunk in chunks if "." not in chunk.path_in_schema}


def _facts(chunks: Sequence[Any], kind: str) -> ColumnFacts | None:
    statistics = [chunk and chunk.statistics for chunk in chunks]
    if not all(each is not None and each.has_null_count for each in statistics):
        return None
    filled = [each for each, chunk in zip(statistics, chunks, strict=True) if each.null_count < chunk.num_values]
    # Old writers ordered unsigned integers as signed ones.
    signed = family(kind) == "integer" and not kind.startswith("U")
    bounded = signed and filled and all(each.has_min_max and type(each.min) is int for each in filled)
    bounds = (min(each.min for each in filled), max(each.max for each in filled)) if bounded else None
    # A dictionary and its indexes take under four bytes a row only when values repeat a lot.
    few = all(each.has_dictionary_page and each.total_uncompressed_size < 4 * each.num_values for each in chunks)
    return ColumnFacts(sum(each.null_count for each in statistics), bounds, few and kind == "VARCHAR")


@dataclass(frozen=True)
class ParquetShortcuts:
    """Answers terms over a table of Parquet files. Whatever gets no answer here is left to the plain scan."""

    connection: duckdb.DuckDBPyConnection
    table: str
    footers: Footers
    scratch: Path

    def answer(self, terms: Sequence[Term]) -> Mapping[Term, Measured]:
        if self.footers.rows < MIN_ROWS:
            return {}
        answers = {}
        for term in terms:
            # The plain scan meets the same fault, and reports it for the gate.
            with suppress(duckdb.Error, OSError):
                if found := self._answer(term):
                    answers[term] = found
        return answers

    def _answer(self, term: Term) -> Measured | None:
        rows = self.footers.rows
        if term.kind == "row_count":
            return Measured(rows, rows)
        if term.kind.startswith("null_"):
            return self._nulls(term)
        if term.kind.startswith("violation_"):
            return self._violations(term.args[0])
        if term.kind == "duplicate_count":
            return self._duplicates(term)
        if isinstance(term.aggregate, exp.Count) and (facts := self._facts(term.aggregate.this)):
            return Measured(rows - facts.nulls, rows)
        return None

    def _facts(self, node: exp.Expr) -> ColumnFacts | None:
        return self.footers.columns.get(node.name) if isinstance(node, exp.Column) else None

    def _nulls(self, term: Term) -> Measured | None:
        """Footers cannot tell whether the NULLs of two columns lie in the same rows."""
        facts = [each for each in map(self._facts, term.args) if each]
        if len(facts) < len(term.args) or sum(each.nulls > 0 for each in facts) > 1:
            return None
        return Measured(sum(each.nulls for each in facts), self.footers.rows)

    def _violations(self, condition: exp.Expr) -> Measured | None:
        names = {column.name for column in condition.find_all(exp.Column)}
        facts = self.footers.columns.get(name := names.pop()) if len(names) == 1 else None
        # A range that holds at both bounds holds for all values between them.
        if facts and facts.bounds and all(_in_range(condition, value) for value in facts.bounds):
            return Measured(0, self.footers.rows - facts.nulls)
        if not (facts and facts.few_values):
            return None
        # A pattern or a list is tested once for each value, and not for each row.
        values = f"select {quoting.name(name)}, count(*) as _readiness_n from {quoting.name(self.table)} group by 1"
        verdicts = f"select ({condition.sql('duckdb')})::boolean, sum(_readiness_n) from ({values}) group by 1"
        rows = dict(self.connection.execute(verdicts).fetchall())
        return Measured(rows.get(False, 0), rows.get(False, 0) + rows.get(True, 0))

    def _duplicates(self, term: Term) -> Measured | None:
        table, keys = quoting.name(self.table), [f"({arg.sql('duckdb')})" for arg in term.args]
        facts = self._facts(term.args[0]) if len(keys) == 1 else None
        if facts and facts.bounds and uniqueness.fits_byte_map(facts.bounds, self.footers.rows):
            return uniqueness.by_byte_map(self.connection, table, keys[0], facts.bounds)
        if facts and facts.bounds and uniqueness.fits_bitmap(facts.bounds, self.footers.rows):
            return uniqueness.by_bitmap(self.connection, table, keys[0], facts.bounds)
        return uniqueness.by_hashes(self.connection, table, keys, self.scratch)


def _in_range(condition: exp.Expr, value: int) -> bool:
    """Whether the condition is a range with whole numbers as its ends, and holds `value`."""
    condition = condition.unnest()
    if isinstance(condition, exp.And):
        return all(_in_range(part, value) for part in condition.flatten())
    if not isinstance(condition, exp.Between | exp.GT | exp.GTE | exp.LT | exp.LTE) or condition.args.get("symmetric"):
        return False
    if not isinstance(condition.this, exp.Column):
        return False
    return all(end.is_int and COMPARISONS[kind](value, end.to_py()) for kind, _, end in comparisons_in(condition))
