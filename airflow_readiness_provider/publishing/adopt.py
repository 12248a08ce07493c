"""Take a partition that was written without this package in as its first version."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.contract.gates import Gate
from airflow_readiness_provider.errors import InputChangedError
from airflow_readiness_provider.expressions.parse import parse_rule
from airflow_readiness_provider.expressions.terms import STAGED
from airflow_readiness_provider.gates.outside import OutsideResults
from airflow_readiness_provider.gates.results import GateResult, GateStatus, describe_all
from airflow_readiness_provider.ledger.details import without_values
from airflow_readiness_provider.ledger.entries import Change
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.publishing.build import build, remember_types
from airflow_readiness_provider.publishing.commit import abandon_version, begin, commit, finish_swap
from airflow_readiness_provider.readiness.check import InputRequirements
from airflow_readiness_provider.readiness.pins import Pins
from airflow_readiness_provider.schema.rows import Rows


@dataclass(frozen=True)
class Existing:
    """One partition of the old table or folder. `count` is its number of rows, if they were counted."""

    rows: Callable[[], Rows]
    count: int | None = None


class Adopted(Record):
    """What `adopt` did. `skipped`: the partition has a live version. `absent`: the source holds nothing for it."""

    partition: str
    status: Literal["adopted", "blocked", "skipped", "absent"]
    version: str | None = None
    rows: int | None = None
    message: str
    checks: tuple[GateResult, ...] = ()


def adopt(context: AssetContext, partition: Partition, existing: Existing | None, *, strict: bool = False) -> Adopted:
    """Copy existing rows in as the first version. Readers have them already, so gates only warn unless `strict`."""
    if live := context.log(partition).live():
        context.store.sync_readers(partition.key)
        return Adopted(partition=partition.key, status="skipped", version=live.version, message="it has a live version")
    if existing is None:
        return Adopted(partition=partition.key, status="absent", message="the source holds nothing for it")
    rows, contract, pins = existing.rows(), context.contract, Pins(partition=partition.key)
    version, _ = begin(context, partition, pins)
    try:
        alone = replace(context, contract=_without_inputs(contract))
        built = build(alone, InputRequirements.of(alone.contract), partition, pins, version, rows, OutsideResults())
        if existing.count not in (None, built.report.content.rows):
            raise InputChangedError(
                f"The source had {existing.count:,} rows for {partition}, and {built.report.content.rows:,} were "
                "copied. Stop the job that writes to it, then adopt again."
            )
    except Exception as error:
        abandon_version(context, partition, version, error)
        raise
    ran = {each.name: each if strict else _lenient(each) for each in built.report.results}
    results = (*ran.values(), *(_skipped(gate) for gate in contract.quality_gates.all if gate.name not in ran))
    blocked = any(each.blocks for each in results)
    doubted = [each for each in results if each.blocks or each.warns]
    doubts = describe_all(doubted)
    change = Change(
        kind="rejected" if blocked else "adopted",
        version=version,
        reason=describe_all(map(without_values, doubted)),
        content=built.report.content,
        rule_version=contract.rule_version,
        results=results,
        metrics=built.report.metrics,
        seconds=built.seconds,
    )
    entry = commit(context, partition, change, built.details(doubts))
    if not blocked:
        finish_swap(context, partition, entry)
        remember_types(context, partition, built.types)
    return Adopted(
        partition=partition.key,
        status="blocked" if blocked else "adopted",
        version=version,
        rows=built.report.content.rows,
        message=doubts or "no gate failed",
        checks=results,
    )


def _without_inputs(contract: Contract) -> Contract:
    """The contract with only the gates that need nothing but the rows. None of them may set a row aside."""
    gates = tuple(
        gate.model_copy(update={"on_failure": "block_publish"}) if gate.on_failure == "quarantine" else gate
        for gate in contract.quality_gates.all
        if _stands_alone(gate, contract)
    )
    quality = contract.quality_gates.model_copy(update={"hard": gates, "soft": ()})
    return contract.model_copy(update={"dependencies": (), "quality_gates": quality})


def _stands_alone(gate: Gate, contract: Contract) -> bool:
    scope = contract.scope
    if gate.expression:
        return all(term.table == STAGED and not term.other for term in parse_rule(gate.expression, scope).terms)
    if gate.sql:
        return not scope.inputs_in(gate.sql)
    return False


def _lenient(result: GateResult) -> GateResult:
    """Rows of other partitions always block, since readers would get them twice."""
    if not result.blocks or result.name == "asset.partition_column":
        return result
    status = GateStatus.WARN if result.status is GateStatus.BLOCK else result.status
    return result.model_copy(update={"status": status, "action": "publish_with_warning"})


def _skipped(gate: Gate) -> GateResult:
    return GateResult(
        name=gate.name,
        dimension=gate.dimension,
        status=GateStatus.SKIPPED,
        expected=gate.expression or "a pass",
        actual="adopted rows have no pinned inputs and no outside results",
    )
