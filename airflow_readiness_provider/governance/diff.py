"""How two stored versions of a partition differ: in schema, counts, gate values and rows."""

from collections.abc import Mapping, Sequence

from pydantic import JsonValue
from sqlglot import exp

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.details import redacting, with_details
from airflow_readiness_provider.assets.status import stored_version
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.errors import UnavailableError, UsageError
from airflow_readiness_provider.expressions.parse import parse_rule
from airflow_readiness_provider.expressions.terms import STAGED
from airflow_readiness_provider.gates.sensitive import hidden_among, sensitive_columns, without_hidden
from airflow_readiness_provider.governance.row_diff import (
    AFTER,
    BEFORE,
    RowCounts,
    RowDiff,
    RowDifference,
    RowSample,
    Shared,
    shared_columns,
)
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.messages import mentions, suggest
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.schema.rows import Content, Input


class Side(Record):
    """`role` is `live`, `replaced`, `shadow` or `rejected`."""

    version: str
    role: str
    rows: int


class Pair(Record):
    """A column's type or a gate's value in both versions. It is null where a version lacks it."""

    before: JsonValue = None
    after: JsonValue = None


class Difference(RowDifference):
    """`columns` holds those that were added, dropped or given another type."""

    partition: str
    before: Side | None
    after: Side
    columns: dict[str, Pair]
    metrics: dict[str, Pair]


def diff(
    context: AssetContext,
    partition: Partition,
    before: str | None = None,
    after: str | None = None,
    key: Sequence[str] = (),
) -> Difference:
    """By default, the live version against a newer shadow or rejected one, or else against the one that it replaced.

    A version that is given alone is compared with the live one. `key` defaults to that of a `duplicate_count` gate.
    """
    head = context.log(partition).head()
    if head is None:
        raise UnavailableError(f"{context.asset.id} {partition} has no versions to compare. Publish one first.")
    before, after = _choose(head, before, after)
    old = stored_version(context, partition, before) if before else None
    new = stored_version(context, partition, after)
    hidden = sensitive_columns(context.contract)
    values = [_gate_values(each and with_details(context, each), hidden) for each in (old, new)]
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
    since = head.live.entry if head.live else 0
    waiting = [each for each in head.kept if each.role in ("shadow", "rejected") and each.entry > since]
    if waiting:
        return live, max(waiting, key=lambda each: each.entry).version
    replaced = [each for each in head.kept if each.role == "replaced"]
    return max(replaced, key=lambda each: each.entry).version if replaced else None, live


def _content(entry: Entry | None) -> Content:
    return entry.content if entry and entry.content else Content(rows=0, columns={})


def _side(head: Entry, entry: Entry) -> Side:
    kept = head.find_kept(entry.version)
    return Side(version=entry.version or "", role=kept.role if kept else "live", rows=_content(entry).rows)


def _paired(before: Mapping[str, JsonValue], after: Mapping[str, JsonValue]) -> dict[str, Pair]:
    return {name: Pair(before=before.get(name), after=after.get(name)) for name in {**before, **after}}


def _gate_values(entry: Entry | None, hidden: frozenset[str]) -> dict[str, JsonValue]:
    """A gate such as max(salary) measures a value of its column, so those on sensitive columns are left out."""
    return {
        each.name: each.value
        for each in (entry.results if entry else ())
        if each.value is not None and not mentions(f"{each.expected} {' '.join(_bands(entry, each.value))}", hidden)
    }


def _bands(entry: Entry | None, value: JsonValue) -> list[str]:
    """A band's result does not spell its term, but the metric that holds the same value does."""
    return [name for name, each in entry.metrics.items() if each == value] if entry else []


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


def _key(contract: Contract, columns: Sequence[Shared], given: Sequence[str]) -> list[Shared]:
    known = {each.name.lower(): each for each in columns}
    for name in given:
        if name.lower() not in known:
            raise UsageError(f"The key '{name}' is no column of both versions. {suggest(name, known)}")
    usable = (names for names in _unique_keys(contract) if all(name.lower() in known for name in names))
    return [known[name] for name in dict.fromkeys(map(str.lower, given or next(usable, [])))]


def _unique_keys(contract: Contract) -> list[list[str]]:
    scope = contract.scope
    rules = [parse_rule(gate.expression, scope) for gate in contract.quality_gates.all if gate.expression]
    terms = [term for rule in rules for term in rule.terms if term.kind == "duplicate_count" and term.table == STAGED]
    return [[arg.name for arg in term.args] for term in terms if all(isinstance(arg, exp.Column) for arg in term.args)]
