"""`status`, `history`, `read` and `diff`."""

import json
import sys
from collections.abc import Iterator
from typing import Annotated

from typer import Option

from airflow_readiness_provider.assets.details import history as entries_of
from airflow_readiness_provider.assets.staleness import Staleness
from airflow_readiness_provider.assets.status import mark_on, read, resolve, stored_version
from airflow_readiness_provider.cli.options import AsJson, ContractPath, Keys
from airflow_readiness_provider.cli.output import Output, stdout
from airflow_readiness_provider.cli.shell import Exit, check_one_partition, command, for_each, open_partitions
from airflow_readiness_provider.governance.diff import Difference, Side, diff
from airflow_readiness_provider.ledger.asset_state import Mark
from airflow_readiness_provider.partitioning.partitions import Partition


@command
def status_command(contract: ContractPath, keys: Keys = None, as_json: AsJson = False) -> Exit:
    """Say what readers get for a partition, and how far to trust it."""
    context, partitions = open_partitions(contract, keys)
    output, staleness = Output(as_json, "Partition", "State", "Serving", "Rows", "Message"), Staleness()
    state = context.asset_log.state()

    def one(partition: Partition) -> Exit:
        found = resolve(context, partition, staleness, state).status
        serving = (found.serving.partition, found.serving.rows) if found.serving else (None, None)
        output.add(found, (partition, found.state, *serving, found.message))
        if found.mark:
            output.note(_describe_mark(found.mark))
        return Exit.OK if found.usable else Exit.HELD

    return for_each(partitions, output, one)


@command
def read_command(
    contract: ContractPath,
    keys: Keys = None,
    version: Annotated[str | None, Option(help="A stored version, such as a rejected one.")] = None,
    quarantined: Annotated[bool, Option("--quarantined", help="The rows that gates set aside.")] = False,
    strict: Annotated[bool, Option("--strict", help="Refuse degraded data.")] = False,
) -> Exit:
    """Print what is served as CSV. Any doubt about it goes to standard error."""
    from airflow_readiness_provider.cli.csv_rows import CsvPrinter

    context, partitions = open_partitions(contract, keys)
    check_one_partition(partitions, version, "--version")
    printer, printed = CsvPrinter(stdout()), set()

    def one(partition: Partition) -> Exit:
        if version or quarantined:
            printer.print(context.store.read(stored_version(context, partition, version), quarantined=quarantined))
            return Exit.OK
        served = read(context, partition, allow_degraded=not strict)
        if served.status.state != "normal":
            print(f"{served.status.state}: {served.status.message}", file=sys.stderr)
        # In a range, a partition that also stands in for the next must not be counted twice.
        if served.status.serving not in printed:
            printed.add(served.status.serving)
            printer.print(served.batches)
        return Exit.OK

    return for_each(partitions, Output(False), one)


@command
def history_command(contract: ContractPath, keys: Keys = None, as_json: AsJson = False) -> Exit:
    """List a partition's ledger entries, oldest first, and its mark."""
    context, partitions = open_partitions(contract, keys)
    output = Output(as_json, "Partition", "Entry", "At (UTC)", "Kind", "Version", "Rows", "By", "Why")
    state = context.asset_log.state()

    def one(partition: Partition) -> None:
        entries = entries_of(context, partition)
        rows: list[tuple[object, ...]] = []
        for each in entries:
            at, count = f"{each.at:%Y-%m-%d %H:%M:%S}", each.rows if each.content else None
            rows.append((partition, each.number, at, each.kind, each.version, count, each.author.actor, each.reason))
        mark = mark_on(state, partition.key)
        if mark:
            output.note(_describe_mark(mark))
        record = {
            "partition": partition.key,
            "entries": [each.model_dump(mode="json") for each in entries],
            "mark": mark and mark.model_dump(mode="json"),
        }
        output.add(record, *rows or [(partition, None, None, None, None, None, None, "nothing is recorded")])

    return for_each(partitions, output, one)


def _describe_mark(mark: Mark) -> str:
    what = "an incident" if mark.kind == "incident" else f"the new normal, as of entry {mark.entry},"
    return f"{mark.partition} was marked as {what} by {mark.by} on {mark.at:%Y-%m-%d}: {mark.reason}"


@command
def diff_command(
    contract: ContractPath,
    keys: Keys = None,
    before: Annotated[str | None, Option("--from", metavar="VERSION", help="The earlier version.")] = None,
    after: Annotated[str | None, Option("--to", metavar="VERSION", help="The later version.")] = None,
    key: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Identifies a row; may be repeated. Default: a duplicate_count gate's."),
    ] = None,
    as_json: AsJson = False,
) -> Exit:
    """Compare the live version with a newer shadow or rejected one, or else with the one that it replaced."""
    context, partitions = open_partitions(contract, keys)
    check_one_partition(partitions, before or after, "--from and --to")
    output = Output(as_json, "Partition", "From", "To", "Added", "Removed", "Changed", "Unchanged")

    def one(partition: Partition) -> None:
        found = diff(context, partition, before, after, key or ())
        counts = (found.rows.added, found.rows.removed, found.rows.changed, found.rows.unchanged)
        output.add(found, (partition, _side(found.before), _side(found.after), *counts))
        for line in _details(found, samples=len(partitions) == 1):
            output.note(f"{partition}  {line}")

    return for_each(partitions, output, one)


def _side(side: Side | None) -> str:
    return f"{side.version} ({side.role}, {side.rows:,} rows)" if side else "nothing"


def _details(found: Difference, *, samples: bool) -> Iterator[str]:
    if found.before is None:
        return
    for name, types in found.columns.items():
        yield f"column {name}: {types.before or 'absent'} -> {types.after or 'absent'}"
    for name, values in found.metrics.items():
        if values.before != values.after:
            yield f"gate {name}: {_json(values.before)} -> {_json(values.after)}"
    for name, count in found.changed_columns.items():
        yield f"{name} changed in {count:,} of the rows, matched by {', '.join(found.key)}"
    if not samples:
        return
    for each in found.samples:
        sides = " -> ".join(_json(side) for side in (each.before, each.after) if side is not None)
        yield " ".join(filter(None, (each.change, _json(each.key) if each.key else "", sides)))


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
