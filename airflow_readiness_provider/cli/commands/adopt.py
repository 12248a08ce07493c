"""`adopt`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from airflow_readiness_provider.cli.output import Output
from airflow_readiness_provider.cli.shell import (
    AsJson,
    ContractPath,
    Exit,
    Keys,
    command,
    for_each,
    open_partitions,
)
from airflow_readiness_provider.errors import InputError, UsageError

if TYPE_CHECKING:
    from airflow_readiness_provider.model.partitions import Partition


@command
def adopt(
    contract: ContractPath,
    keys: Keys = None,
    path: Annotated[
        str | None, typer.Option("--from", metavar="PATH", help="A folder or s3:// prefix, which may hold {partition}.")
    ] = None,
    table: Annotated[str | None, typer.Option(help="A table with the partition column.")] = None,
    conn_id: Annotated[str | None, typer.Option(help="The source's connection. Default: the store's.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Let a failed hard gate block its partition.")] = False,
    as_json: AsJson = False,
) -> Exit:
    """Copy an existing folder's or table's partitions in as first versions: all of them, unless some are named."""
    from airflow_readiness_provider.model.base import validated
    from airflow_readiness_provider.model.source import RowSource
    from airflow_readiness_provider.wiring.existing import existing_partitions
    from airflow_readiness_provider.workflows.adopt import adopt

    context, partitions = open_partitions(contract, keys, default="empty")
    store = context.asset.store
    if bool(path) == bool(table):
        raise UsageError("Name the rows to adopt with either --from PATH or --table NAME.")
    like_store = bool(store.table) if table else store.kind == "s3" and (path or "").startswith("s3://")
    given = {"path": path, "table": table, "conn_id": conn_id or (store.conn_id if like_store else None)}
    source = validated(RowSource, given, "--table" if table else "--from")
    output = Output(as_json, "Partition", "Status", "Rows", "Version", "Why")

    def one(partition: Partition) -> Exit:
        done = adopt(context, partition, found.get(partition), strict=strict)
        output.add(done.model_dump(mode="json"), (partition, done.status, done.rows, done.version, done.message))
        return Exit.HELD if done.status == "blocked" else Exit.OK

    with existing_partitions(source, context.asset, partitions) as found:
        if not (found.keys() & set(partitions) if partitions else found):
            raise InputError(f"{path or table} holds none of these partitions. Check its name, and the keys.")
        # Oldest first, so that each partition's gates find the baselines of those before it.
        return for_each(partitions or sorted(found), output, one, status="error")
