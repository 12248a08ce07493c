"""An asset's gates as its ledger knows them: their versions, and an audit of their results."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.contract.gates import Gate, Revision
from airflow_readiness_provider.gates.results import GateStatus
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.partitioning.partitions import Partition


class RuleVersion(Record):
    """One version of the gates, which judged from `first_used` until the next. `changes` are against the one before."""

    version: str
    first_used: datetime
    replaced_at: datetime | None
    by: str
    revision: Revision
    rules: dict[str, Any]
    changes: tuple[str, ...]


def rule_history(context: AssetContext) -> list[RuleVersion]:
    entries = [each for each in context.asset_log.backwards() if each.kind == "rules"][::-1]
    details: list[Any] = [each.details for each in entries]
    return [
        RuleVersion(
            **details[index],
            first_used=entry.at,
            replaced_at=entries[index + 1].at if entries[index + 1 :] else None,
            by=entry.author.actor,
            changes=tuple(_changes(details[index - 1]["rules"], details[index]["rules"])) if index else (),
        )
        for index, entry in enumerate(entries)
    ]


def _changes(before: dict[str, Any], after: dict[str, Any]) -> Iterator[str]:
    def flat(rules: dict[str, Any]) -> dict[str, str]:
        gates = {f"gate {name}": ", ".join(map(str, gate.values())) for name, gate in rules["gates"].items()}
        return gates | {name: str(value) for name, value in rules.items() if name != "gates"}

    old, new = flat(before), flat(after)
    for name in {**old, **new}:
        if old.get(name) != new.get(name):
            yield f"{name}: {old.get(name, 'absent')} -> {new.get(name, 'absent')}"


class GateAudit(Record):
    """One gate's record: of its `runs`, it `compared` in those that it passed or failed, and `fired` in the failed."""

    name: str
    owner: str | None
    runs: int
    compared: int
    fired: int


class Audit(Record):
    """The record of all gates. `gates_share` is their share of all publish time, or null if nothing was published."""

    asset_id: str
    runs: int
    gates: tuple[GateAudit, ...]
    always_fire: tuple[str, ...]
    never_compare: tuple[str, ...]
    no_owner: tuple[str, ...]
    gates_share: float | None


def audit(context: AssetContext, partitions: Iterable[Partition]) -> Audit:
    """Find the gates that always fire, never compare anything or have no owner."""
    # A promotion or a rollback repeats the results of the run that built its version.
    runs = [
        entry
        for partition in partitions
        for entry in context.log(partition).backwards()
        if entry.kind in ("published", "rejected", "shadow")
    ]
    gates = [_of_gate(gate, runs) for gate in context.contract.quality_gates.all]
    total = sum(entry.seconds.get("total", 0) for entry in runs)
    return Audit(
        asset_id=context.asset.id,
        runs=len(runs),
        gates=tuple(gates),
        always_fire=tuple(each.name for each in gates if each.fired == each.compared > 1),
        never_compare=tuple(each.name for each in gates if each.runs and not each.compared),
        no_owner=tuple(each.name for each in gates if not each.owner),
        gates_share=sum(entry.seconds.get("gates", 0) for entry in runs) / total if total else None,
    )


def _of_gate(gate: Gate, runs: Sequence[Entry]) -> GateAudit:
    statuses = [result.status for entry in runs for result in entry.results if result.name == gate.name]
    fired = statuses.count(GateStatus.BLOCK) + statuses.count(GateStatus.WARN)
    compared = fired + statuses.count(GateStatus.PASS)
    return GateAudit(name=gate.name, owner=gate.owner, runs=len(statuses), compared=compared, fired=fired)
