"""From the ledger: which gates are noise, which are blind, and what they cost."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from airflow_readiness_provider.model.base import Record
from airflow_readiness_provider.model.gate import Gate
from airflow_readiness_provider.model.ledger import Entry
from airflow_readiness_provider.model.partitions import Partition
from airflow_readiness_provider.model.results import GateStatus
from airflow_readiness_provider.workflows.context import AssetContext


class GateAudit(Record):
    """Of its `runs`, a gate `compared` in those that it passed or failed, and `fired` in those that it failed."""

    name: str
    owner: str | None
    runs: int
    compared: int
    fired: int


class Audit(Record):
    """`gates_share` is the share of all publish time that went to gates. It is null if nothing was published."""

    asset_id: str
    runs: int
    gates: tuple[GateAudit, ...]
    always_fire: tuple[str, ...]
    never_compare: tuple[str, ...]
    no_owner: tuple[str, ...]
    gates_share: float | None


def audit(context: AssetContext, partitions: Iterable[Partition]) -> Audit:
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
