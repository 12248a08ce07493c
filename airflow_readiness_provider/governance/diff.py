"""How two stored versions of a partition differ: in schema, counts, gate values and rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

import sqlglot
from pydantic import Field, JsonValue
from sqlglot import exp

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.details import redacting, with_details
from airflow_readiness_provider.assets.status import stored_version
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.errors import UnavailableError, UsageError
from airflow_readiness_provider.expressions.values import to_json
from airflow_readiness_provider.gates import plan
from airflow_readiness_provider.gates.ports import Engine
from airflow_readiness_provider.gates.samples import MAX_COLUMNS, unique_keys
from airflow_readiness_provider.gates.sensitive import hidden_among, sensitive_columns, without_hidden
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.messages import mentions, suggest
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.schema.rows import Content, Input
from airflow_readiness_provider.schema.types import family, is_numeric

BEFORE, AFTER = "before", "after"
Row = dict[str, Any]


class RowCounts(Record):
    """How many rows were added, removed, changed and left as they were."""

    added: int = 0
    removed: int = 0
    changed: int = 0
    unchanged: int = 0


class RowSample(Record):
    """A row that differs. For a changed one, `before` and `after` hold only the columns that differ."""

    change: Literal["added", "removed", "changed"]
    key: dict[str, JsonValue]
    before: dict[str, JsonValue] | None = None
    after: dict[str, JsonValue] | None = None


class RowDifference(Record):
    """How the rows differ, over the columns of both versions. `changed_columns` counts the changed keys of each."""

    key: tuple[str, ...] = ()
    rows: RowCounts
    changed_columns: dict[str, int] = Field(default_factory=dict)
    samples: tuple[RowSample, ...] = ()


class Side(Record):
    """One of the two versions. `role` is `live`, `replaced`, `shadow` or `rejected`."""

    version: str
    role: str
    rows: int


class Pair(Record):
    """A column's type or a gate's value in both versions. It is null where a version lacks it."""

    before: JsonValue = None
    after: JsonValue = None


class Difference(RowDifference):
    """How two versions differ. `columns` holds those that were added, dropped or given another type."""

    partition: str
    before: Side | None
    after: Side
    columns: dict[str, Pair]
    metrics: dict[str, Pair]


@dataclass(frozen=True)
class SharedColumn:
    """A column of both versions: its name and type in each, and the name that the queries give it."""

    alias: str
    names: tuple[str, str]
    types: tuple[str, str]

    @property
    def name(self) -> str:
        return self.names[1]

    def select(self, side: int) -> str:
        kinds, value = set(map(family, self.types)), plan.column(self.names[side])
        comparable = (len(kinds) == 1 and kinds != {"json"}) or all(map(is_numeric, self.types))
        return f"{(value if comparable else exp.cast(value, 'text')).sql('duckdb')} as {self.alias}"


def diff(
    context: AssetContext,
    partition: Partition,
    before: str | None = None,
    after: str | None = None,
    key: Sequence[str] = (),
) -> Difference:
    """Compare two versions: by default, the live one with a newer shadow or rejected one, or else the one it replaced.

    A version that is given alone is compared with the live one. `key` defaults to that of a `duplicate_count` gate.
    """
    head = context.log(partition).head()
    if head is None:
        raise UnavailableError(f"{context.asset.id} {partition} has no versions to compare. Publish one first.")
    before, after = _choose(head, before, after)
    old = stored_version(context, partition, before) if before else None
    new = stored_version(context, partition, after)
    hidden = sensitive_columns(context.contract)
    values = [_gate_values(context, each, hidden) for each in (old, new)]
    schemas = _paired(_content(old).columns, _content(new).columns)
    return Difference(
        **dict(_compare_rows(context, partition, old, new, key)),
        partition=partition.key,
        before=old and _side(head, old),
        after=_side(head, new),
        columns={name: pair for name, pair in schemas.items() if pair.before != pair.after},
        metrics=_paired(*values),
    )


def _choose(head: Entry, before: str | None, after: str | None) -> tuple[str | None, str | None]:
    live = head.live.version if head.live else None
    if before or after:
        return before or live, after or live
    if waiting := head.latest_kept("shadow", "rejected", since_live=True):
        return live, waiting
    return head.latest_kept("replaced"), live


def _content(entry: Entry | None) -> Content:
    return entry.content if entry and entry.content else Content(rows=0, columns={})


def _side(head: Entry, entry: Entry) -> Side:
    kept = head.find_kept(entry.version)
    return Side(version=entry.version or "", role=kept.role if kept else "live", rows=entry.rows)


def _paired(before: Mapping[str, JsonValue], after: Mapping[str, JsonValue]) -> dict[str, Pair]:
    return {name: Pair(before=before.get(name), after=after.get(name)) for name in {**before, **after}}


def _gate_values(context: AssetContext, entry: Entry | None, hidden: frozenset[str]) -> dict[str, JsonValue]:
    """A gate such as max(salary) measures a value of its column, so those on sensitive columns are left out."""
    if entry is None:
        return {}
    values: dict[str, JsonValue] = {}
    metrics = with_details(context, entry, frozenset()).metrics if hidden else {}
    for result in with_details(context, entry, hidden).results:
        # A band's result does not name its term, but the metric that holds the same value does.
        terms = [name for name, value in metrics.items() if value == result.value]
        if result.value is not None and not mentions(f"{result.expected} {' '.join(terms)}", hidden):
            values[result.name] = result.value
    return values


def _compare_rows(
    context: AssetContext, partition: Partition, old: Entry | None, new: Entry, key: Sequence[str]
) -> RowDifference:
    was, now = _content(old), _content(new)
    columns = shared_columns(was.columns, now.columns)
    if old is None or not (was.rows and now.rows and columns):
        return RowDifference(rows=RowCounts(added=now.rows, removed=was.rows))
    names = sensitive_columns(context.contract)
    hidden = hidden_among(was.columns, names) | hidden_among(now.columns, names)
    if any(result.name == "asset.sensitive" for result in (*old.results, *new.results)):
        hidden = frozenset(each.name.lower() for each in columns)
    comparison = RowDiff(columns, _key(context.contract, columns, key), hidden)
    inputs = [Input(BEFORE, context.store.rows([old])), Input(AFTER, context.store.rows([new]))]
    with redacting(context.contract), context.store.workspace(partition, inputs, {}) as workspace:
        found = comparison.run(workspace, now.rows, context.contract.quality_gates.samples)
    return found.model_copy(update={"samples": tuple(_without_hidden(each, names) for each in found.samples)})


def _without_hidden(sample: RowSample, names: frozenset[str]) -> RowSample:
    """Only its values show that a column of JSON holds a sensitive field."""
    rows = {"key": sample.key, "before": sample.before, "after": sample.after}
    return sample.model_copy(update={side: row and without_hidden(row, names) for side, row in rows.items()})


def _key(contract: Contract, columns: Sequence[SharedColumn], given: Sequence[str]) -> list[SharedColumn]:
    known = {each.name.lower(): each for each in columns}
    for name in given:
        if name.lower() not in known:
            raise UsageError(f"The key '{name}' is no column of both versions. {suggest(name, known)}")
    usable = (names for names in unique_keys(contract) if all(name.lower() in known for name in names))
    return [known[name] for name in dict.fromkeys(map(str.lower, given or next(usable, [])))]


def shared_columns(before: Mapping[str, str], after: Mapping[str, str]) -> list[SharedColumn]:
    earlier = {name.lower(): name for name in before}
    pairs = [(earlier[name.lower()], name) for name in after if name.lower() in earlier]
    return [SharedColumn(f"c{index}", (old, new), (before[old], after[new])) for index, (old, new) in enumerate(pairs)]


@dataclass(frozen=True)
class RowDiff:
    """Compares the rows of the tables `before` and `after` inside an engine. Only counts and samples come back.

    Rows are grouped and not joined, so NULL and NaN equal themselves, and a repeated key multiplies nothing.
    Without a `key`, a row is its own key, so it can be added or removed but not changed.
    """

    columns: Sequence[SharedColumn]
    key: Sequence[SharedColumn]
    hidden: frozenset[str]

    def run(self, engine: Engine, rows_after: int, samples: int) -> RowDifference:
        (totals,) = engine.fetch(self._totals())
        gone, come, changed = (int(totals[name] or 0) for name in ("gone", "come", "changed"))
        rows = engine.fetch(self._samples(samples)) if samples and (gone or come) else []
        return RowDifference(
            key=tuple(each.name for each in self.key),
            rows=RowCounts(added=come - changed, removed=gone - changed, changed=changed, unchanged=rows_after - come),
            changed_columns={each.name: int(totals[each.alias]) for each in self._values if totals[each.alias]},
            samples=tuple(self._describe(rows)),
        )

    @property
    def _values(self) -> list[SharedColumn]:
        return [each for each in self.columns if each not in self.key] if self.key else []

    @property
    def _identity(self) -> str:
        return ", ".join(each.alias for each in self.key or self.columns)

    def _surplus(self) -> str:
        """Each distinct row that the versions hold unequally often. `n` is positive if `after` has more of it."""
        names = ", ".join(each.alias for each in self.columns)
        both = " union all ".join(
            f'select {", ".join(each.select(side) for each in self.columns)}, {sign} as n from "{table}"'
            for side, (table, sign) in enumerate(((BEFORE, -1), (AFTER, 1)))
        )
        return f"(select {names}, sum(n) as n from ({both}) as sides group by {names} having sum(n) <> 0) as surplus"

    def _totals(self) -> exp.Query:
        aliases = [each.alias for each in self._values]
        varies = "".join(
            f", count(distinct {c}) + case when count({c}) < count(*) then 1 else 0 end > 1 as {c}" for c in aliases
        )
        counted = "".join(f", count(*) filter (where gone > 0 and come > 0 and {c}) as {c}" for c in aliases)
        return _query(
            "select sum(gone) as gone, sum(come) as come, "
            f"sum(case when gone < come then gone else come end) as changed{counted} from ("
            "select sum(case when n < 0 then -n else 0 end) as gone, "
            f"sum(case when n > 0 then n else 0 end) as come{varies} from {self._surplus()} group by {self._identity}"
            ") as keyed"
        )

    def _samples(self, limit: int) -> exp.Query:
        """For each of the first keys, one row of each version. Sensitive values do not leave the engine."""
        shown = "".join(f", {each.alias}" for each in self._visible(self.columns))
        return _query(
            f"select place, n{shown} from (select n{shown}, dense_rank() over (order by {self._identity}) as place, "
            f"row_number() over (partition by {self._identity}, n > 0 order by n) as nth from {self._surplus()}"
            f") as ranked where place <= {limit} and nth = 1 order by place, n"
        )

    def _visible(self, columns: Sequence[SharedColumn]) -> list[SharedColumn]:
        return [each for each in columns if each.name.lower() not in self.hidden]

    def _describe(self, rows: Sequence[Row]) -> Iterator[RowSample]:
        values = self._visible(self._values if self.key else self.columns)
        for _, group in groupby(rows, lambda row: row["place"]):
            first, *second = group
            key = _format_row(first, self._visible(self.key))
            if second:
                differing = [each for each in values if _differs(first[each.alias], second[0][each.alias])]
                before, after = _format_row(first, differing), _format_row(second[0], differing)
                yield RowSample(change="changed", key=key, before=before, after=after)
            elif first["n"] > 0:
                yield RowSample(change="added", key=key, after=_format_row(first, values))
            else:
                yield RowSample(change="removed", key=key, before=_format_row(first, values))


def _differs(one: object, other: object) -> bool:
    return one != other and repr(one) != repr(other)  # NaN is unequal to itself.


def _format_row(row: Row, columns: Sequence[SharedColumn]) -> dict[str, JsonValue]:
    return {each.name: to_json(row[each.alias]) for each in columns[:MAX_COLUMNS]}


def _query(sql: str) -> exp.Query:
    return sqlglot.parse_one(sql, dialect="duckdb", into=exp.Select)
