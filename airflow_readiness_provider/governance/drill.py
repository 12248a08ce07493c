"""Proves that gates detect: injects faults into a copy of a good partition, and sees which gates fire."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, cast, get_args

from sqlglot import exp, parse_one

from airflow_readiness_provider import quoting
from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.details import redacting
from airflow_readiness_provider.assets.status import stored_version
from airflow_readiness_provider.contract.gates import BUILT_IN
from airflow_readiness_provider.errors import UsageError
from airflow_readiness_provider.gates.ports import Engine
from airflow_readiness_provider.gates.results import GateResult
from airflow_readiness_provider.gates.run import GateRun
from airflow_readiness_provider.ledger.ports import Store
from airflow_readiness_provider.messages import suggest
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.partitioning.partitions import ALL, Partition
from airflow_readiness_provider.publishing.history import history_of
from airflow_readiness_provider.publishing.past import Archive
from airflow_readiness_provider.readiness.check import InputRequirements
from airflow_readiness_provider.readiness.pinned import open_inputs
from airflow_readiness_provider.schema.rows import Input, QueryRows
from airflow_readiness_provider.schema.types import family, is_numeric

GOOD = "_readiness_good"
FaultKind = Literal[
    "duplicates",
    "nulls",
    "lost_rows",
    "join_inflation",
    "unit_change",
    "unknown_category",
    "shifted_date",
    "empty_load",
]
_ROW = "_readiness_row"
_NUMBERED = f"(select *, row_number() over () - 1 as {_ROW} from {GOOD})"


@dataclass(frozen=True)
class Fault:
    """A query that gives the good rows with one fault in them. `column` is None for a fault of whole rows.

    One in a column is no fault unless some row meets the condition `changes`.
    """

    kind: FaultKind
    column: str | None
    sql: str
    changes: str | None = None

    def __str__(self) -> str:
        return self.kind


class FaultReport(Record):
    """How one kind of fault fared. `caught` is true if any try was, and null if the fault fits no column."""

    fault: FaultKind
    caught: bool | None
    tries: int
    caught_by: tuple[str, ...]
    missed_columns: tuple[str, ...]


class DrillReport(Record):
    """What a drill found. `untestable` gates fail on the good copy already, or get their result from another engine."""

    partition: str
    version: str | None
    faults: tuple[FaultReport, ...]
    missed: tuple[FaultKind, ...]
    fired: tuple[str, ...]
    never_tripped: tuple[str, ...]
    untestable: tuple[str, ...]
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None


def drill(
    context: AssetContext,
    partition: Partition,
    sandbox: Store,
    *,
    kinds: Collection[str] = (),
    columns: Collection[str] = (),
    expected: Collection[str] = (),
    track: Callable[[Sequence[Fault]], Iterable[Fault]] = iter,
) -> DrillReport:
    """Run the gates on faulty copies of the live version, with its pinned inputs. Only `sandbox` is written to."""
    contract, live = context.contract, stored_version(context, partition, None)
    names = [gate.name for gate in contract.quality_gates.all]
    if not (live.content and live.content.rows):
        raise UsageError(f"{partition} has no rows to inject faults into. Drill another partition.")
    _check_known("fault", kinds, get_args(FaultKind))
    _check_known("gate", expected, [*names, *BUILT_IN])
    _check_known("column", columns, live.content.columns)
    inputs = open_inputs(InputRequirements.of(contract), live.inputs, context.adapters)
    inputs.append(Input(GOOD, context.store.rows([live])))
    archive = Archive(context)
    history, past = history_of(archive, partition), archive.past(partition, live.number)
    types = context.asset_log.state().known_types()
    with redacting(contract), sandbox.workspace(partition, inputs, types) as workspace:

        def failing(sql: str) -> dict[str, GateResult]:
            content = workspace.stage("drill", QueryRows(sql))
            gates = GateRun(contract, partition, workspace, content, history, past=past)
            results = gates.run(workspace.quarantine).results
            sandbox.delete(partition.key, "drill")
            return {each.name: each for each in results if each.failed}

        untestable = failing(f"select * from {GOOD}")
        chosen = [
            each
            for each in faults(workspace.columns(GOOD), context.asset.partition_column, partition)
            if (not kinds or each.kind in kinds)
            and (not columns or each.column in (None, *columns))
            and _applies(each, workspace)
        ]
        # A gate that could not compare has stopped the publish, but has not shown that it detects anything.
        tripped = {
            fault: [
                each for name, each in failing(fault.sql).items() if name not in untestable and each.status != "UNKNOWN"
            ]
            for fault in track(chosen)
        }
    reports = [_report(kind, tripped) for kind in get_args(FaultKind) if not kinds or kind in kinds]
    fired = {each.name for results in tripped.values() for each in results}
    return DrillReport(
        partition=partition.key,
        version=live.version,
        faults=tuple(reports),
        missed=tuple(each.fault for each in reports if each.caught is False),
        fired=tuple(sorted(fired)),
        never_tripped=tuple(name for name in names if name not in fired and name not in untestable),
        untestable=tuple(untestable),
        **_scores({name for name in fired if name in names or name in expected}, set(expected)),
    )


def _check_known(what: str, given: Collection[str], known: Collection[str]) -> None:
    if unknown := next((name for name in given if name not in known), None):
        raise UsageError(f"There is no {what} '{unknown}'. {suggest(unknown, known)}")


def faults(columns: Mapping[str, str], partition_column: str, partition: Partition) -> Iterator[Fault]:
    """Every fault to try. One of values is tried in each column that fits, since a gate on one guards no other."""
    # One row in a hundred stands twice and its neighbour is gone, so that no count gives the fault away.
    yield Fault("duplicates", None, f"{_rows(f'{_ROW} % 100 <> 1')} union all {_rows(f'{_ROW} % 100 = 0')}")
    yield Fault("lost_rows", None, _rows(f"{_ROW} % 10 >= 3"))
    yield Fault("join_inflation", None, f"{_rows('true')} union all {_rows(f'{_ROW} % 2 = 0')}")
    yield Fault("empty_load", None, _rows("false"))
    data = {name: kind for name, kind in columns.items() if name.lower() != partition_column.lower()}
    days = 1 if partition == ALL else max(1, round((partition.end - partition.start).total_seconds() / 86_400))
    for name, kind in data.items():
        column = quoting.name(name)
        yield _changed("nulls", name, f"if({_ROW} % 20 = 0, null, {column})")
        if is_numeric(kind):
            yield _changed("unit_change", name, f"coalesce(try_cast({column}::double * 100 as {kind}), {column})")
        elif kind == "VARCHAR":
            yield _changed("unknown_category", name, f"if({_ROW} % 100 = 0, 'UNKNOWN-CATEGORY', {column})")
    for name, kind in _dated(data) or _dated(columns):
        yield _changed("shifted_date", name, f"({quoting.name(name)} - interval {days} day)::{kind}")


def _dated(columns: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, kind) for name, kind in columns.items() if family(kind) in ("date", "timestamp", "timestamptz")]


def _rows(condition: str) -> str:
    return f"select * exclude ({_ROW}) from {_NUMBERED} where {condition}"


def _changed(kind: FaultKind, name: str, value: str) -> Fault:
    column = quoting.name(name)
    sql = f"select * exclude ({_ROW}) replace ({value} as {column}) from {_NUMBERED}"
    return Fault(kind, name, sql, f"({value}) is distinct from {column}")


def _applies(fault: Fault, engine: Engine) -> bool:
    """NULLs cannot be made NULL, nor zeros or numbers that would overflow multiplied."""
    if fault.changes is None:
        return True
    return bool(
        engine.fetch(cast(exp.Query, parse_one(f"select 1 from {_NUMBERED} where {fault.changes} limit 1", "duckdb")))
    )


def _report(kind: FaultKind, tripped: dict[Fault, list[GateResult]]) -> FaultReport:
    """A gate that only observes has fired, but catches nothing."""
    tries = {
        f.column: [r.name for r in results if r.blocks or r.warns] for f, results in tripped.items() if f.kind == kind
    }
    return FaultReport(
        fault=kind,
        caught=any(tries.values()) if tries else None,
        tries=len(tries),
        caught_by=tuple(dict.fromkeys(name for gates in tries.values() for name in gates)),
        missed_columns=tuple(column for column, gates in tries.items() if column and not gates),
    )


def _scores(fired: set[str], expected: set[str]) -> dict[str, float | None]:
    if not expected:
        return {}
    right = len(fired & expected)
    precision = right / len(fired) if fired else None
    return {"precision": precision, "recall": right / len(expected), "f1": 2 * right / (len(fired) + len(expected))}
