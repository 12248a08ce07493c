"""Exact answers to terms over Parquet files, from their footers or by other ways that are faster than a scan."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb
from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.engine import uniqueness
from airflow_readiness_provider.engine.footers import ColumnFacts, Footers
from airflow_readiness_provider.expressions.arithmetic import COMPARISONS, comparisons_in
from airflow_readiness_provider.expressions.terms import Measured, Term

# Below this, one plain scan is quicker than thinking about it.
MIN_ROWS = 200_000


@dataclass(frozen=True)
class ParquetShortcuts:
    """Answers terms over a table of Parquet files. Whatever gets no answer here is left to the plain scan.

    :param load: makes columns readable, given their names
    """

    connection: duckdb.DuckDBPyConnection
    table: str
    footers: Footers
    scratch: Path
    load: Callable[[set[str]], None]

    def answer(self, terms: Sequence[Term]) -> Mapping[Term, Measured]:
        if self.footers.rows < MIN_ROWS:
            return {}
        answers = {term: found for term in terms if (found := self._from_footers(term))}
        remaining = [term for term in terms if term not in answers]
        # Together, since neighbouring columns share a request.
        self.load(columns_in(remaining))
        for term in remaining:
            # The plain scan meets the same fault, and reports it for the gate.
            with suppress(duckdb.Error, OSError):
                if found := self._from_rows(term):
                    answers[term] = found
        return answers

    def _from_footers(self, term: Term) -> Measured | None:
        rows = self.footers.rows
        if term.kind == "row_count":
            return Measured(rows, rows)
        if term.kind.startswith("null_"):
            return self._nulls(term)
        if term.kind.startswith("violation_"):
            return self._within_bounds(term)
        if isinstance(term.aggregate, exp.Count) and (facts := self._facts(term.aggregate.this)):
            return Measured(rows - facts.nulls, rows)
        return None

    def _from_rows(self, term: Term) -> Measured | None:
        if term.kind.startswith("violation_"):
            return self._by_value(term)
        if term.kind == "duplicate_count":
            return self._duplicates(term)
        return None

    def _facts(self, node: exp.Expr) -> ColumnFacts | None:
        return self.footers.columns.get(node.name) if isinstance(node, exp.Column) else None

    def _nulls(self, term: Term) -> Measured | None:
        """Footers cannot tell whether the NULLs of two columns lie in the same rows."""
        facts = [each for each in map(self._facts, term.args) if each]
        if len(facts) < len(term.args) or sum(each.nulls > 0 for each in facts) > 1:
            return None
        return Measured(sum(each.nulls for each in facts), self.footers.rows)

    def _only_column(self, term: Term) -> ColumnFacts | None:
        names = columns_in([term])
        return self.footers.columns.get(names.pop()) if len(names) == 1 else None

    def _within_bounds(self, term: Term) -> Measured | None:
        """A range that holds at both bounds holds for all values between them."""
        facts = self._only_column(term)
        if facts and facts.bounds and all(_in_range(term.args[0], value) for value in facts.bounds):
            return Measured(0, self.footers.rows - facts.nulls)
        return None

    def _by_value(self, term: Term) -> Measured | None:
        """A pattern or a list is tested once for each value, and not for each row."""
        facts = self._only_column(term)
        # It takes a pass of its own, which opens every file again.
        if not facts or not facts.few_values or self.footers.rows < self.footers.files * MIN_ROWS // 10:
            return None
        table, condition = quoting.name(self.table), term.args[0].sql("duckdb")
        if _is_list_of_texts(term.args[0]):
            # DuckDB tries such a filter on a row group's dictionary, and passes over the group if nothing is left.
            ((count,),) = self.connection.execute(f"select count(*) from {table} where not ({condition})").fetchall()
            return Measured(count, self.footers.rows - facts.nulls)
        (name,) = columns_in([term])
        values = f"select {quoting.name(name)}, count(*) as _readiness_n from {table} group by 1"
        verdicts = f"select ({condition})::boolean, sum(_readiness_n) from ({values}) group by 1"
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


def columns_in(terms: Iterable[Term]) -> set[str]:
    """The columns that bound terms read of their own table."""
    own = (arg for term in terms for arg in (term.args[:1] if term.other else term.args))
    return {column.name for arg in own for column in arg.find_all(exp.Column)}


def _is_list_of_texts(condition: exp.Expr) -> bool:
    condition = condition.unnest()
    if not isinstance(condition, exp.In) or not isinstance(condition.this, exp.Column):
        return False
    return bool(condition.expressions) and all(each.is_string for each in condition.expressions)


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
