"""Stages one version and runs the gates on exactly that version."""

import copy
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.details import redacting
from airflow_readiness_provider.errors import InputError, QueryError, UsageError
from airflow_readiness_provider.expressions.statements import statements_of
from airflow_readiness_provider.expressions.syntax import bind_text
from airflow_readiness_provider.expressions.tokens import bound
from airflow_readiness_provider.gates.native import ELSEWHERE, RunsNative, for_duckdb
from airflow_readiness_provider.gates.outside import OutsideResults
from airflow_readiness_provider.gates.run import GateReport, GateRun
from airflow_readiness_provider.ledger.asset_state import AssetState, Rules, apply_waivers
from airflow_readiness_provider.ledger.details import VersionDetails
from airflow_readiness_provider.ledger.ports import Workspace
from airflow_readiness_provider.models import digest
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.publishing.history import drift, history_of
from airflow_readiness_provider.publishing.past import Archive
from airflow_readiness_provider.readiness.check import InputRequirements
from airflow_readiness_provider.readiness.pinned import open_inputs, proven_empty
from airflow_readiness_provider.readiness.pins import Pins
from airflow_readiness_provider.schema.rows import SOURCE, FileRows, QueryRows, Rows
from airflow_readiness_provider.schema.types import parse_type

Types = Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class BuildResult:
    """A staged and gated version. `types` are those of the text inputs, if they differ from the ledger's."""

    report: GateReport
    seconds: dict[str, float]
    types: Types
    notes: tuple[str, ...]

    def details(self, reason: str | None) -> VersionDetails:
        return VersionDetails(reason=reason, metrics=self.report.private_metrics)


def build(
    context: AssetContext,
    needs: InputRequirements,
    partition: Partition,
    pins: Pins,
    version: str,
    rows: Rows,
    outside: OutsideResults,
) -> BuildResult:
    """Stage `rows` as `version`, run the gates on it, and apply the waivers in force."""
    started = time.perf_counter()
    inputs, empty = open_inputs(needs, pins, context.adapters), proven_empty(needs, pins)
    state = context.asset_log.state()
    notes, earlier = list(record_rules(context, state)), state.known_types()
    declared = {name: parse_type(column.type).sql("duckdb") for name, column in context.asset.columns.items()}
    earlier[SOURCE] = earlier.get(SOURCE, {}) | declared
    types = copy.deepcopy(earlier)
    with redacting(context.contract), context.store.workspace(partition, inputs, types) as workspace:
        if empty and isinstance(rows, QueryRows) and not all(workspace.columns(each.name) for each in inputs):
            # The query cannot run without the inputs' columns, and it has nothing to select.
            rows = FileRows(())
        if isinstance(rows, QueryRows) and rows.native:
            rows = _native_rows(context, workspace, rows)
        content = workspace.stage(version, rows)
        staged = time.perf_counter()
        archive = Archive(context)
        history, past = history_of(archive, partition), archive.past(partition)
        reported = outside.for_version(workspace, partition)
        gates = GateRun(context.contract, partition, workspace, content, history, empty, reported, past)
        report = gates.run(workspace.quarantine)
        changes = drift(context, partition, report.content, workspace)
        unlisted = reported.unlisted(context.contract.quality_gates.all)
        report = replace(report, results=(*report.results, *changes, *unlisted))
    # A waiver that was given, or that ended, while the gates ran counts as it stands now.
    waivers = context.asset_log.state().waivers_for(partition.key, context.now(), version) if report.blocking else ()
    report = replace(report, results=apply_waivers(report.results, waivers))
    seconds = {"stage": staged - started, "gates": time.perf_counter() - staged}
    changed = {name: columns for name, columns in types.items() if columns and columns != earlier.get(name)}
    return BuildResult(report, seconds, changed, (*notes, *_widened(earlier, changed)))


def _native_rows(context: AssetContext, workspace: Workspace, rows: QueryRows) -> QueryRows:
    scope = context.contract.scope
    if scope.native != "duckdb":
        if not isinstance(workspace, RunsNative):
            raise UsageError(f"The sql of {context.asset.id} is not run: {ELSEWHERE}, or pass the rows.")
        return rows
    try:
        return QueryRows(f"from {for_duckdb(workspace, statements_of(rows.sql, 'duckdb')[0].text, scope.inputs)}")
    except QueryError as error:
        raise InputError(str(error)) from None


def _widened(earlier: Types, now: Types) -> Iterator[str]:
    for name, columns in now.items():
        for column, kind in columns.items():
            if (before := earlier.get(name, {}).get(column, kind)) != kind:
                yield f"Column '{column}' of {name} was {before} in earlier partitions, and is {kind} from now on."


def rows_of(context: AssetContext, partition: Partition) -> QueryRows:
    if context.asset.sql is None:
        raise UsageError(
            f"There are no rows to publish for {context.asset.id}. Give the contract an asset.sql, or pass source= "
            "(--from on the command line), or use @task.publish."
        )
    if engine := context.asset.native_engine:
        return QueryRows(bound(context.asset.sql, engine, partition, context.asset.partitioning), native=True)
    return QueryRows(bind_text(context.asset.sql, partition, context.asset.partitioning))


def remember_types(context: AssetContext, partition: Partition, types: Types) -> None:
    """Record the column types of a version that passed its gates, with which later partitions read their text files."""

    def update(state: AssetState) -> AssetState:
        merged = {name: state.input_types.get(name, {}) | dict(columns) for name, columns in types.items()}
        return state.replace(input_types=state.input_types | merged)

    if types:
        context.record_event("input_types", update, partition=partition.key)


def record_rules(context: AssetContext, state: AssetState) -> Iterator[str]:
    """Record the contract's rules unless `state` has them. Gives a note if they are used outside their dates."""
    contract, revision = context.contract, context.contract.quality_gates.revision
    rules = Rules(version=contract.rule_version, digest=digest(contract.rule_version, revision.model_dump(mode="json")))
    if state.rules != rules:
        context.record_event(
            "rules",
            lambda latest: None if latest.rules == rules else latest.replace(rules=rules),
            reason=revision.reason,
            version=rules.version,
            revision=revision.model_dump(mode="json"),
            rules=contract.rules,
        )
    today = context.now().astimezone(context.asset.partitioning.zone).date()
    if not (revision.effective_from or today) <= today <= (revision.effective_until or today):
        yield f"Rule version {rules.version} is in use outside its effective dates. Review quality_gates.revision."
