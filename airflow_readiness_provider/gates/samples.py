"""A few offending rows for a failed gate, without the sensitive columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import JsonValue
from sqlglot import exp

from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.errors import QueryError
from airflow_readiness_provider.expressions.parse import parse_rule
from airflow_readiness_provider.expressions.terms import STAGED, Term
from airflow_readiness_provider.expressions.values import to_json
from airflow_readiness_provider.gates import plan
from airflow_readiness_provider.gates.measure import Meter
from airflow_readiness_provider.gates.sensitive import hidden_among, made_from, without_hidden
from airflow_readiness_provider.messages import without_quotes

Sample = dict[str, JsonValue]
Rows = list[dict[str, Any]]
MAX_COLUMNS = 30


def unique_keys(contract: Contract) -> list[list[str]]:
    """The columns of each `duplicate_count` gate, which identify a row."""
    scope = contract.scope
    rules = [parse_rule(gate.expression, scope) for gate in contract.quality_gates.all if gate.expression]
    terms = [term for rule in rules for term in rule.terms if term.kind == "duplicate_count" and term.table == STAGED]
    return [[arg.name for arg in term.args] for term in terms if all(isinstance(arg, exp.Column) for arg in term.args)]


@dataclass(frozen=True)
class Sampler:
    """Fetches up to `limit` offending rows, without the `hidden` columns, whose names are in lower case.

    :param keys: gives the sets of columns that identify a row
    """

    meter: Meter
    limit: int
    hidden: frozenset[str]
    keys: Callable[[], list[list[str]]] = list

    def of_terms(self, terms: Sequence[Term]) -> tuple[Sample, ...]:
        """Rows that the first term with any counts. The columns that it names come first, and then the key."""
        if not self.limit:
            return ()
        identifying = {name.lower() for key in self.keys()[:1] for name in key}
        for term in map(self.meter.bind, terms):
            columns = self.meter.engine.columns(term.table)
            hidden = hidden_among(columns, self.hidden)
            named = [each.name for arg in term.args for each in arg.find_all(exp.Column, bfs=False)]
            named = [name for name in named if name in columns]
            key = [name for name in columns if name.lower() in identifying]
            first = dict.fromkeys([*named[: MAX_COLUMNS - len(key)], *key, *named])
            shown = [name for name in dict.fromkeys([*first, *columns]) if name.lower() not in hidden]
            query = plan.offenders(term, columns, shown[:MAX_COLUMNS], self.limit) if shown else None
            if query is not None and (rows := self._fetch(query)):
                return rows
        return ()

    def reads_hidden(self, term: Term) -> bool:
        if not self.hidden:
            return False
        named = {column.name.lower() for arg in term.args for column in arg.find_all(exp.Column)}
        return not named.isdisjoint(self.hidden | hidden_among(self.meter.engine.columns(term.table), self.hidden))

    def of_query(self, failing: exp.Query) -> tuple[Sample, ...]:
        if not self.limit or (self.hidden and self._could_disguise(failing)):
            return ()
        return self._fetch(exp.select("*").from_(failing.subquery("failing")).limit(self.limit))

    def of_native(self, fetch: Callable[[str], Rows], failing: str) -> tuple[Sample, ...]:
        """Nothing tells under which names native SQL gives a sensitive value, so beside one it has no samples."""
        if not self.limit or self.hidden:
            return ()
        return self._shown(lambda: fetch(f"select * from {failing} limit {self.limit}"))

    def _could_disguise(self, query: exp.Query) -> bool:
        """Whether a sensitive value could come out under another name."""
        tables = {table.alias_or_name.lower() for table in query.find_all(exp.Table, exp.Subquery)}
        renames = any(alias.columns for alias in query.find_all(exp.TableAlias))
        stars = list(query.find_all(exp.Star))
        if renames or query.find(exp.Columns, exp.SetOperation, exp.Pivot, exp.PositionalColumn):
            return True
        if any(star.args.get("rename") for star in stars) or (stars and query.find(exp.Join)):
            return True
        hidden = self.hidden | hidden_among(self.meter.engine.columns(STAGED), self.hidden)
        if made_from(query, hidden) != hidden:
            return True
        projected = (each for select in query.find_all(exp.Select) for each in select.expressions)
        return any(
            column.name.lower() in tables or (column.name.lower() in self.hidden and column is not each)
            for each in projected
            for column in each.find_all(exp.Column)
        )

    def _fetch(self, query: exp.Query) -> tuple[Sample, ...]:
        return self._shown(lambda: self.meter.engine.fetch(query))

    def _shown(self, fetch: Callable[[], Rows]) -> tuple[Sample, ...]:
        try:
            rows = fetch()
        except QueryError:
            # The gate's own result stands without its illustration.
            return ()
        shown = (without_hidden(row, self.hidden) for row in rows)
        return tuple({name: to_json(value) for name, value in row.items()} for row in shown)

    def redact(self, message: str) -> str:
        """The message without any value that an engine's error quotes, unless rows may be shown."""
        if self.limit and not self.hidden:
            return message
        return without_quotes(message)
