"""Exact answers to terms over a large version, by queries that suit PostgreSQL better than the one plain scan.

That scan updates two counts for each gate and row, and its `count(distinct …)` keeps it to one process.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import dataclass

from sqlglot import exp

from airflow_readiness_provider.backends.postgres.database import Database
from airflow_readiness_provider.errors import QueryError, ReadinessError
from airflow_readiness_provider.expressions.terms import STAGED, Measured, Term
from airflow_readiness_provider.gates import plan
from airflow_readiness_provider.gates.measure import scan
from airflow_readiness_provider.gates.ports import Engine
from airflow_readiness_provider.partitioning.column import any_of
from airflow_readiness_provider.schema.types import family
from airflow_readiness_provider.sql.store.warehouse import Relation

# Below this, one plain scan is quicker than thinking about it.
MIN_ROWS = 200_000
# A column has few values if each comes about three times among this many rows.
SAMPLE_ROWS = 30_000
_PATTERNS = (exp.RegexpLike, exp.RegexpFullMatch, exp.SimilarTo, exp.ILike)
# For the one sort of all keys, unless the server allows more.
_SORT_MEMORY = (
    "select set_config('work_mem', greatest(setting::int, 65536)::text, true) from pg_settings where name = 'work_mem'"
)
_COUNT = "_readiness_n"


@dataclass(frozen=True)
class PostgresShortcuts:
    """Answers terms over the `count` staged rows. Whatever gets no answer here is left to the plain scan.

    :param beside: a connection of its own, on which keys are counted while `engine` measures the rest
    """

    engine: Engine
    rows: Relation
    count: int
    beside: Database

    def answer(self, terms: Sequence[Term]) -> Mapping[Term, Measured]:
        if self.count < MIN_ROWS:
            return {}
        keys = [term for term in terms if term.kind == "duplicate_count"]
        with closing(self.beside), ThreadPoolExecutor(1, "readiness-keys") as thread:
            counting = thread.submit(self._unique, keys)
            try:
                return self._others([term for term in terms if term not in keys]) | counting.result()
            finally:
                while not counting.done():
                    self.beside.cancel()
                    wait([counting], 0.1)

    def _others(self, terms: Sequence[Term]) -> dict[Term, Measured]:
        answers: dict[Term, Measured] = {}
        # The plain scan meets the same fault, and reports it for the gate.
        with suppress(QueryError):
            for term in filter(self._is_pattern_on_few_values, terms):
                answers[term] = self._by_value(term)
            answers |= self._screened([term for term in terms if term not in answers])
        return answers

    def _screened(self, terms: Sequence[Term]) -> dict[Term, Measured]:
        """Most rows meet all conditions, so one count tells how many do not. Only those are counted gate by gate."""
        by_row = [term for term in terms if term.kind.startswith(("null_", "violation_"))]
        if len(by_row) < 2:
            return {}
        is_sound = exp.not_(any_of([plan.bad_row(term, self.rows.columns) for term in by_row]))
        mark = exp.case().when(is_sound, exp.null()).else_(exp.Literal.number(1))
        suspects = Term("aggregate", args=(exp.Count(this=mark),))
        found = dict(scan(self.engine, STAGED, [suspects, *(term for term in terms if term not in by_row)]))
        unsound = found.pop(suspects)
        sound = unsound.compared - unsound.value
        among: Mapping[Term, Measured] = dict.fromkeys(by_row, Measured(0, 0))
        if unsound.value:
            among = scan(self.engine, STAGED, by_row, where=exp.not_(plan.is_null(mark)))
        return found | {term: Measured(each.value, each.compared + sound) for term, each in among.items()}

    def _is_pattern_on_few_values(self, term: Term) -> bool:
        if not term.kind.startswith("violation_") or not term.args[0].find(*_PATTERNS):
            return False
        names = {column.name for column in term.args[0].find_all(exp.Column)}
        if len(names) != 1 or self.rows.columns[name := names.pop()] != "VARCHAR":
            return False
        some = exp.select(plan.column(name)).from_(plan.table(STAGED)).limit(SAMPLE_ROWS).subquery("sample")
        values = exp.Count(this=exp.Distinct(expressions=[plan.column(name)]))
        (row,) = self.engine.fetch(exp.select(values.as_("n")).from_(some))
        return bool(row["n"] <= SAMPLE_ROWS // 3)

    def _by_value(self, term: Term) -> Measured:
        """A pattern is tested once for each value, and not for each row."""
        column = plan.column(next(term.args[0].find_all(exp.Column)).name)
        values = exp.select(column, plan.count_rows().as_(_COUNT)).from_(plan.table(STAGED)).group_by(column)
        conditions = {"bad": plan.bad_row(term, self.rows.columns), "compared": exp.not_(plan.is_null(term.args[0]))}
        sums = (exp.Sum(this=exp.case().when(each, _COUNT)).as_(name) for name, each in conditions.items())
        (row,) = self.engine.fetch(exp.select(*sums).from_(values.subquery("counted")))
        return Measured(row["bad"] or 0, row["compared"] or 0)

    def _unique(self, terms: Sequence[Term]) -> dict[Term, Measured]:
        if not terms:
            return {}
        try:
            self.beside.execute("select")
        except ReadinessError:
            # The server has no connection to spare.
            return {}
        with suppress(QueryError):
            return {term: found for term in terms if (found := self._duplicates(term))}
        return {}

    def _duplicates(self, term: Term) -> Measured | None:
        """Numbers sort faster than texts. Equal keys have equal hashes, so if no hash repeats, no key does."""
        columns = self.rows.columns
        names = [arg.name for arg in term.args if isinstance(arg, exp.Column)]
        kinds = [family(columns[name]) for name in names]
        # In these types, equal values have equal texts.
        if len(names) < len(term.args) or not set(kinds) <= {"integer", "text", "uuid", "date"}:
            return None
        values, is_exact = [f"c{list(columns).index(name)}" for name in names], kinds == ["integer"]
        key = values[0] if is_exact else hash_of(values)
        counts = f"count(case when {' and '.join(f'{each} is not null' for each in values)} then 1 end)"
        query = f"{_SORT_MEMORY}; select {counts}, count(distinct {key}) from {self.rows.named()}"
        ((keyed, distinct),) = self.beside.execute(query).rows
        return Measured(keyed - distinct, keyed) if is_exact or keyed == distinct else None


def hash_of(values: Sequence[str]) -> str:
    """It is NULL if any of the values is."""
    return " # ".join(f'hashtextextended({value}::text collate "C", {seed})' for seed, value in enumerate(values))
