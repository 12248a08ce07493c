"""`stage`, `publish` and `adopt`."""

import json
from typing import Annotated

from typer import Option

from airflow_readiness_provider.cli.options import AsJson, ContractPath, Force, FormatOptions, Keys, Reason
from airflow_readiness_provider.cli.output import Output
from airflow_readiness_provider.cli.shell import Exit, command, for_each, format_fields, open_partitions
from airflow_readiness_provider.errors import InputError, UsageError
from airflow_readiness_provider.gates.results import GateResult
from airflow_readiness_provider.models import validated
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.publishing.adopt import adopt
from airflow_readiness_provider.publishing.outcome import Outcome
from airflow_readiness_provider.publishing.publish import Request, publish, stage
from airflow_readiness_provider.sources.files import is_s3
from airflow_readiness_provider.sources.results import outside_results
from airflow_readiness_provider.sources.rows import RowSource, source_rows

PastDeadline = Annotated[bool, Option("--past-deadline", help="Apply each late input's on_late.")]


@command
def stage_command(
    contract: ContractPath, keys: Keys = None, past_deadline: PastDeadline = False, as_json: AsJson = False
) -> Exit:
    """Pin the inputs, and make an empty place for a job of your own. `publish --staged` then gates what it wrote."""
    context, partitions = open_partitions(contract, keys)
    output = Output(as_json, "Partition", "Status", "Version", "Place")

    def one(partition: Partition) -> Exit:
        staged = stage(context, partition, Request(past_deadline=past_deadline))
        if isinstance(staged, Outcome):
            output.add(staged, (partition, staged.status, None, staged.message))
            return Exit.UNKNOWN if staged.unknown else Exit.HELD
        output.add(staged, (partition, staged.status, staged.version, staged.location or staged.table))
        return Exit.OK

    return for_each(partitions, output, one, asset_id=context.asset.id, status="error")


@command
def publish_command(
    contract: ContractPath,
    keys: Keys = None,
    source: Annotated[
        str | None, Option("--from", metavar="FILE", help="Files to publish in place of the sql.")
    ] = None,
    staged: Annotated[
        str | None, Option(metavar="VERSION", help="Publish what a job wrote to the place that `stage` gave.")
    ] = None,
    options: FormatOptions = None,
    whole: Annotated[bool, Option("--whole", help="In a range, take FILE for every partition.")] = False,
    results: Annotated[list[str] | None, Option(metavar="FILE", help="Results of dbt, Deequ or others.")] = None,
    conn_id: Annotated[str | None, Option(help="The connection for --from and --results on S3.")] = None,
    past_deadline: PastDeadline = False,
    shadow: Annotated[bool, Option("--shadow", help="Gate and keep the version, without making it live.")] = False,
    force: Force = False,
    reason: Reason = None,
    as_json: AsJson = False,
) -> Exit:
    """Check the inputs, stage the partition, run its gates, and make it live if they pass."""
    context, partitions = open_partitions(contract, keys)
    if (whole or options) and not source:
        raise UsageError("--whole and --format apply to --from FILE. An input's format is set in the contract.")
    if staged is not None and (source or len(partitions) > 1):
        raise UsageError("--staged is the version of one partition. Name its key alone, and leave out --from.")
    # Naming one file and one key ties them together.
    whole = whole or len(partitions) == 1
    fields = {"path": source, "conn_id": conn_id, "whole": whole, "format": format_fields(options)}
    files = source and validated(RowSource, fields, "--from")
    reports, wiring = [{"path": each, "conn_id": conn_id} for each in results or ()], Wiring()
    output = Output(as_json, "Partition", "Status", "Rows", "Version", "Why")

    def one(partition: Partition) -> Exit:
        request = Request(
            rows=source_rows(files, context.asset, partition) if files else None,
            past_deadline=past_deadline,
            shadow="always" if shadow else "never",
            force=force,
            reason=reason,
            results=outside_results(reports, partition, context.asset, wiring, staged=staged),
            staged=staged,
        )
        outcome = publish(context, partition, request)
        return _show(output, outcome, all_checks=len(partitions) == 1)

    return for_each(partitions, output, one, asset_id=context.asset.id, status="error")


def _show(output: Output, outcome: Outcome, *, all_checks: bool) -> Exit:
    output.add(outcome, (outcome.partition, outcome.status, outcome.rows, outcome.version, outcome.message))
    if all_checks:
        for check in outcome.checks:
            _show_check(output, check)
    for note in outcome.notes:
        output.note(note)
    if outcome.unknown:
        return Exit.UNKNOWN
    return Exit.OK if outcome.status in ("published", "shadow") else Exit.HELD


def _show_check(output: Output, check: GateResult) -> None:
    compared = "" if check.compared is None else f" ({check.compared:,} rows compared)"
    output.note(f"{check.status:<8}{check.describe()}{compared}")
    if check.failed and check.impact:
        output.note(f"{'':<8}{check.impact}")
    for row in check.samples:
        output.note(f"{'':<8}{json.dumps(row, ensure_ascii=False)}")


@command
def adopt_command(
    contract: ContractPath,
    keys: Keys = None,
    path: Annotated[
        str | None, Option("--from", metavar="PATH", help="A folder or s3:// prefix, which may hold {partition}.")
    ] = None,
    table: Annotated[str | None, Option(help="A table with the partition column.")] = None,
    conn_id: Annotated[str | None, Option(help="The source's connection. Default: the store's.")] = None,
    strict: Annotated[bool, Option("--strict", help="Let a failed hard gate block its partition.")] = False,
    as_json: AsJson = False,
) -> Exit:
    """Copy an existing folder's or table's partitions in as first versions: all of them, unless some are named."""
    from airflow_readiness_provider.sources.existing import existing_partitions

    context, partitions = open_partitions(contract, keys, default="empty")
    store = context.asset.store.address
    if bool(path) == bool(table):
        raise UsageError("Name the rows to adopt with either --from PATH or --table NAME.")
    like_store = bool(store.table) if table else is_s3(store.path or "") and is_s3(path or "")
    given = {"path": path, "table": table, "conn_id": conn_id or (store.conn_id if like_store else None)}
    source = validated(RowSource, given, "--table" if table else "--from")
    output = Output(as_json, "Partition", "Status", "Rows", "Version", "Why")

    def one(partition: Partition) -> Exit:
        done = adopt(context, partition, found.get(partition), strict=strict)
        output.add(done, (partition, done.status, done.rows, done.version, done.message))
        return Exit.HELD if done.status == "blocked" else Exit.OK

    with existing_partitions(source, context.asset, partitions) as found:
        if not (found.keys() & set(partitions) if partitions else found):
            raise InputError(f"{path or table} holds none of these partitions. Check its name, and the keys.")
        # Oldest first, so that each partition's gates find the baselines of those before it.
        return for_each(partitions or sorted(found), output, one, status="error")
