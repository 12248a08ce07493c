"""`diff`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_readiness_provider.cli.output import Output
from airflow_readiness_provider.cli.shell import (
    AsJson,
    ContractPath,
    Exit,
    Keys,
    check_one_partition,
    command,
    for_each,
    open_partitions,
)

if TYPE_CHECKING:
    from airflow_readiness_provider.model.differences import Difference, Side
    from airflow_readiness_provider.model.partitions import Partition


@command
def diff(
    contract: ContractPath,
    keys: Keys = None,
    before: Annotated[str | None, typer.Option("--from", metavar="VERSION", help="The earlier version.")] = None,
    after: Annotated[str | None, typer.Option("--to", metavar="VERSION", help="The later version.")] = None,
    key: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Identifies a row; may be repeated. Default: a duplicate_count gate's."),
    ] = None,
    as_json: AsJson = False,
) -> Exit:
    """Compare the live version with a newer shadow or rejected one, or else with the one that it replaced."""
    from airflow_readiness_provider.workflows.diff import diff

    context, partitions = open_partitions(contract, keys)
    check_one_partition(partitions, before or after, "--from and --to")
    output = Output(as_json, "Partition", "From", "To", "Added", "Removed", "Changed", "Unchanged")

    def one(partition: Partition) -> Exit:
        found = diff(context, partition, before, after, key or ())
        counts = (found.rows.added, found.rows.removed, found.rows.changed, found.rows.unchanged)
        output.add(found.model_dump(mode="json"), (partition, _side(found.before), _side(found.after), *counts))
        for line in _details(found, samples=len(partitions) == 1):
            output.note(f"{partition}  {line}")
        return Exit.OK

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
    for each in found.samples if samples else ():
        sides = " -> ".join(_json(side) for side in (each.before, each.after) if side is not None)
        yield " ".join(filter(None, (each.change, _json(each.key) if each.key else "", sides)))


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
