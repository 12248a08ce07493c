"""Asks an engine for all terms at once: one scan of each table, and more only to isolate a failure."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, runtime_checkable

from sqlglot import exp

from airflow_readiness_provider.errors import QueryError
from airflow_readiness_provider.expressions import values as floats
from airflow_readiness_provider.expressions.terms import Measured, Measurement, Term, Unmeasured
from airflow_readiness_provider.gates import plan
from airflow_readiness_provider.gates.ports import Engine
from airflow_readiness_provider.models import digest
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning

OTHER = "other"
# A term takes up to three aggregates, and PostgreSQL allows 1,664 in a query.
TERMS_IN_A_SCAN = 500


@runtime_checkable
class Shortcuts(Protocol):
    """An engine that can answer some terms faster than by the plain scan."""

    def shortcuts(self, table: str, terms: Sequence[Term]) -> Mapping[Term, Measured]:
        """Exactly what the scan would give, for any of the bound `terms`."""


class Meter:
    """Measures terms over one engine's tables for one partition."""

    def __init__(self, engine: Engine, partition: Partition, partitioning: Partitioning) -> None:
        self.engine = engine
        self.partition = partition
        self.partitioning = partitioning

    def bind(self, term: Term) -> Term:
        if term.kind == "bound":
            return term
        tables = {name: self.engine.columns(name) for name in (term.table, term.other) if name}
        return plan.bind(term, tables, self.partition, self.partitioning)

    def measure(self, terms: Iterable[Term]) -> dict[Term, Measurement]:
        found: dict[Term, Measurement] = {}
        bound: dict[Term, Term] = {}
        for term in dict.fromkeys(terms):
            try:
                if self.engine.columns(term.table):
                    bound[term] = self.bind(term)
                else:
                    found[term] = nothing(term)
            except QueryError as error:
                found[term] = Unmeasured(str(error))
        answers: dict[Term, Measurement] = {}
        for name in dict.fromkeys(term.table for term in bound.values()):
            answers |= self._measure_table(name, [term for term in dict.fromkeys(bound.values()) if term.table == name])
        return found | {term: _as_rate(term, answers[each]) for term, each in bound.items()}

    def _measure_table(self, name: str, terms: Sequence[Term]) -> dict[Term, Measurement]:
        found: dict[Term, Measurement] = {t: self._histogram(t) for t in terms if t.kind == "distribution_shift"}
        if isinstance(self.engine, Shortcuts):
            found |= self.engine.shortcuts(name, [term for term in terms if term not in found])
        left = [term for term in terms if term not in found]
        for first in range(0, len(left), TERMS_IN_A_SCAN):
            found |= self._scan(name, left[first : first + TERMS_IN_A_SCAN])
        return found

    def _scan(self, name: str, terms: Sequence[Term]) -> dict[Term, Measurement]:
        if not terms:
            return {}
        try:
            return dict(scan(self.engine, name, terms))
        except QueryError as error:
            if len(terms) == 1:
                return {terms[0]: Unmeasured(str(error))}
        half = len(terms) // 2
        return self._scan(name, terms[:half]) | self._scan(name, terms[half:])

    def _histogram(self, term: Term) -> Measurement:
        """Categories are kept as short hashes."""
        query, numeric = plan.histogram(term, self.engine.columns(term.table))
        try:
            rows = self.engine.fetch(query)
        except QueryError as error:
            return Unmeasured(str(error))
        counts = {
            str(int(row["bucket"])) if numeric else "c" + digest(row["bucket"])[:8]: int(row["n"]) for row in rows
        }
        total = int(rows[0]["total"]) if rows else 0
        if rest := total - sum(counts.values()):
            counts[OTHER] = rest
        return Measured(counts, total)


def scan(engine: Engine, name: str, terms: Sequence[Term], where: exp.Expr | None = None) -> Mapping[Term, Measured]:
    """The bound terms of table `name`, or of its rows `where` a condition holds, by one plain query."""
    columns = engine.columns(name)
    wanted = {term: (*plan.aggregates(term, columns), *floats.probes(term, columns)) for term in terms}
    distinct = dict.fromkeys(each for aggregates in wanted.values() for each in aggregates)
    names = {each: f"m{index}" for index, each in enumerate(distinct)}
    query = exp.select(*(exp.alias_(each, alias) for each, alias in names.items()), copy=False)
    (row,) = engine.fetch(query.from_(plan.table(name), copy=False).where(where and where.copy(), copy=False))
    found = {}
    for term, aggregates in wanted.items():
        value, rows, *probe = (row[names[each]] for each in aggregates)
        found[term] = Measured(floats.measured(term, value, int(rows), *probe), int(rows))
    return found


def nothing(term: Term) -> Measured:
    """A term's value over no rows."""
    call = term.aggregate and term.aggregate.find(exp.Count, exp.CountIf)
    return Measured(0 if call or term.kind.endswith("_count") else None, 0)


def _as_rate(term: Term, found: Measurement) -> Measurement:
    if term.kind.endswith("_rate") and isinstance(found, Measured):
        return Measured(found.value / found.compared if found.compared else None, found.compared)
    return found
