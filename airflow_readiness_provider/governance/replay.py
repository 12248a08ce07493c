"""Run a changed contract's gates over stored versions, and see which outcomes would flip. Nothing is written."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from sqlglot import exp

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.details import redacting
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.contract.gates import Gate
from airflow_readiness_provider.expressions.parse import parse_rule
from airflow_readiness_provider.expressions.terms import STAGED
from airflow_readiness_provider.gates import plan
from airflow_readiness_provider.gates.learning.moments import WINDOW
from airflow_readiness_provider.gates.native import RunsNative
from airflow_readiness_provider.gates.ports import Engine
from airflow_readiness_provider.gates.results import GateResult
from airflow_readiness_provider.gates.run import GateRun
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.publishing.history import DRIFT, history_of
from airflow_readiness_provider.publishing.past import Archive
from airflow_readiness_provider.readiness.check import InputRequirements
from airflow_readiness_provider.readiness.pinned import inputs_still_pinned, proven_empty
from airflow_readiness_provider.schema.rows import Content

Standing = Literal["passed", "warning", "blocked"]


class GateChange(Record):
    """A gate's status before and after a replay. It is null where the gate did not exist, or no longer does."""

    name: str
    before: str | None
    after: str | None
    actual: str | None


class Replayed(Record):
    """How one stored version fares under today's gates.

    `not_replayed` gates keep their recorded result: they need another engine, or an input that has changed.
    """

    partition: str
    version: str
    role: str
    rule_version: str | None
    before: Standing
    after: Standing
    flipped: bool
    changes: tuple[GateChange, ...]
    not_replayed: tuple[str, ...]


class Replayer:
    """Runs the gates over stored versions, each with the partitions before it as they are today. Nothing is written."""

    def __init__(self, context: AssetContext) -> None:
        self._archive = Archive(context, enough=WINDOW)

    def replay(self, partition: Partition) -> Iterator[Replayed]:
        """The partition's stored versions, oldest first."""
        log = self._archive.context.log(partition)
        if (head := log.head()) is None:
            return
        kept = [(each.entry, str(each.role)) for each in head.kept]
        for number, role in sorted([*kept, (head.live.entry, "live")] if head.live else kept):
            if (entry := log.at(head, number)).content:
                yield _replay(self._archive, partition, entry, entry.content, role)


def _replay(archive: Archive, partition: Partition, entry: Entry, content: Content, role: str) -> Replayed:
    context = archive.context
    contract, needs = context.contract, InputRequirements.of(context.contract)
    read = {name for gate in contract.quality_gates.all for name in _tables(gate, contract)}
    named = [each for each in contract.dependencies if each.name.lower() in read]
    inputs = list(inputs_still_pinned(contract.asset.partitioning, named, entry.inputs, context.adapters))
    readable = {STAGED, *(each.name.lower() for each in inputs)}
    left_out = [gate.name for gate in contract.quality_gates.all if gate.source or _tables(gate, contract) - readable]
    parts = {
        kind: tuple(g for g in getattr(contract.quality_gates, kind) if g.name not in left_out)
        for kind in ("hard", "soft")
    }
    runnable = contract.model_copy(update={"quality_gates": contract.quality_gates.model_copy(update=parts)})
    types = context.asset_log.state().known_types()
    with redacting(contract), context.store.workspace(partition, inputs, types) as workspace:
        workspace.attach(entry)
        engine = _QuarantineView(workspace, content)
        history, empty = history_of(archive, partition), proven_empty(needs, entry.inputs)
        run = GateRun(runnable, partition, engine, content, history, empty, past=archive.past(partition, entry.number))
        results = run.run(engine.set_aside).results
    if contract.scope.native and engine.has_set_aside:
        # Native SQL reads the stored rows, among which are those that today's gates would set aside.
        left_out += [gate.name for gate in runnable.quality_gates.all if gate.sql]
        results = tuple(each for each in results if each.name not in left_out)
    old = {each.name: each for each in entry.results}
    # No rule of the contract says what the columns were before, or which other tests ran.
    gates = {gate.name for gate in contract.quality_gates.all}
    left_out += [name for name, each in old.items() if name == DRIFT or (each.source and name not in gates)]
    # The rows that a gate set aside are no longer among those that it judges.
    aside = {name for name, each in old.items() if each.action == "quarantine"}
    left_out += [each.name for each in results if each.name in aside and not each.failed]
    new = {each.name: each for each in results} | {name: old[name] for name in left_out if name in old}
    before, after = _standing(old.values()), _standing(new.values())
    changes = (_change(name, old.get(name), new.get(name)) for name in {**old, **new})
    return Replayed(
        partition=partition.key,
        version=entry.version or "",
        role=role,
        rule_version=entry.rule_version,
        before=before,
        after=after,
        flipped=before != after,
        changes=tuple(each for each in changes if each.before != each.after),
        not_replayed=tuple(left_out),
    )


def _tables(gate: Gate, contract: Contract) -> set[str]:
    scope = contract.scope
    if gate.sql:
        return scope.inputs_in(gate.sql)
    terms = parse_rule(gate.expression, scope).terms if gate.expression else ()
    return {name.lower() for term in terms for name in (term.table, term.other) if name}


def _standing(results: Iterable[GateResult]) -> Standing:
    """What the rules alone make of a version, whatever was waived."""
    listed = list(results)
    if any(each.blocks or each.action == "waived" for each in listed):
        return "blocked"
    return "warning" if any(each.warns for each in listed) else "passed"


def _change(name: str, before: GateResult | None, after: GateResult | None) -> GateChange:
    return GateChange(
        name=name, before=before and before.status, after=after and after.status, actual=after and after.actual
    )


@dataclass
class _QuarantineView:
    """An engine whose staged rows lose those that a quarantine would take, without any being moved."""

    engine: Engine
    content: Content
    kept: exp.Expr | None = None
    has_set_aside: bool = False

    def columns(self, table: str) -> Mapping[str, str]:
        return self.engine.columns(table)

    def fetch(self, query: exp.Query) -> list[dict[str, Any]]:
        query = query.copy()
        for table in [each for each in query.find_all(exp.Table) if self.kept and each.name.lower() == STAGED]:
            table.replace(exp.select("*").from_(plan.table(STAGED)).where(self.kept).subquery(table.alias_or_name))
        return self.engine.fetch(query)

    def fetch_native(self, sql: str) -> list[dict[str, Any]]:
        assert isinstance(self.engine, RunsNative)
        return self.engine.fetch_native(sql)

    def set_aside(self, conditions: Mapping[str, exp.Expr]) -> Content:
        self.kept = exp.not_(exp.or_(*(exp.func("coalesce", each, exp.false()) for each in conditions.values())))
        rows = int(self.fetch(exp.select("count(*) as n").from_(plan.table(STAGED)))[0]["n"])
        self.has_set_aside = rows < self.content.rows
        taken = self.content.quarantined + self.content.rows - rows
        return self.content.model_copy(update={"rows": rows, "quarantined": taken})
