"""The commands that look after a store: `rollback`, `gc`, `repair-ledger` and `upgrade`."""

from typing import Annotated

from typer import Option

from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.cli.options import AsJson, ContractPath, DryRun, Keys, Reason
from airflow_readiness_provider.cli.output import Output
from airflow_readiness_provider.cli.shell import Exit, check_one_partition, command, for_each, open_partitions
from airflow_readiness_provider.ledger.ports import Upgrades
from airflow_readiness_provider.messages import format_keys
from airflow_readiness_provider.models import validated
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.recovery.gc import Retention, expire_old_snapshots, gc
from airflow_readiness_provider.recovery.repair import repair
from airflow_readiness_provider.recovery.rollback import rollback


@command
def rollback_command(
    contract: ContractPath,
    keys: Keys = None,
    to: Annotated[
        str | None, Option(metavar="VERSION", help="Default: the version that the live one replaced.")
    ] = None,
    reason: Reason = None,
    as_json: AsJson = False,
) -> Exit:
    """Make a replaced version live again."""
    context, partitions = open_partitions(contract, keys)
    check_one_partition(partitions, to, "--to")
    output = Output(as_json, "Partition", "Status", "Rows", "Live version", "In place of")

    def one(partition: Partition) -> None:
        done = rollback(context, partition, to, reason)
        output.add(done, (partition, done.status, done.rows, done.version, done.replaced))

    return for_each(partitions, output, one, status="error")


@command
def gc_command(
    contract: ContractPath,
    keys: Keys = None,
    retention: Annotated[
        str, Option(metavar="DURATION", help="Keep a version this long after it was replaced or rejected.")
    ] = "7d",
    abandoned_after: Annotated[
        str, Option(metavar="DURATION", help="A publish that began this long ago counts as dead.")
    ] = "1d",
    shadows: Annotated[bool, Option("--shadows", help="Also delete shadows past the retention.")] = False,
    expire_snapshots: Annotated[
        bool, Option("--expire-snapshots", help="On Iceberg, also give up snapshots older than the retention.")
    ] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> Exit:
    """Delete old versions and abandoned staging data, of all partitions unless some are named. Never the live one."""
    policy = validated(Retention, {"retention": retention, "abandoned_after": abandoned_after, "shadows": shadows}, "")
    context, partitions = open_partitions(contract, keys, default="empty")
    partitions = partitions or context.recorded_partitions(any_day=True)
    output = Output(as_json, "Partition", "Would delete" if dry_run else "Deleted", "Was", "Since (UTC)")
    counts: list[int] = []

    def one(partition: Partition) -> None:
        done = gc(context, partition, policy, dry_run=dry_run)
        rows = [(partition, each.version, each.role, f"{each.since:%Y-%m-%d %H:%M:%S}") for each in done.collected]
        output.add(done, *rows)
        counts.append(len(rows))
        for version in done.unknown:
            output.note(f"{partition}: the ledger does not know the stored version {version}, so it is left alone.")
        if partition == partitions[-1]:
            output.note(f"Versions {'to delete' if dry_run else 'deleted'}: {sum(counts):,}")

    code = for_each(partitions, output, one)
    if expire_snapshots and code is Exit.OK and not dry_run:
        expire_old_snapshots(context, policy)
    return code


@command
def repair_ledger_command(
    contract: ContractPath, reason: Reason = None, dry_run: DryRun = False, as_json: AsJson = False
) -> Exit:
    """Check every entry of the ledger, and let logs that have lost some be used again. Nothing is deleted."""
    damaged = False
    with Output(as_json, "Log", "Lost entries", "Live version", "What follows") as output:
        for each in repair(open_asset(contract), reason=reason, dry_run=dry_run):
            damaged = True
            lost = format_keys([str(number) for number in each.lost])
            output.add(each, (each.log, lost, each.live, each.message))
        if not damaged:
            output.note("The ledger is whole.")
    return Exit.HELD if damaged and dry_run else Exit.OK


@command
def upgrade_command(contract: ContractPath, as_json: AsJson = False) -> None:
    """Merge the tables that release 0.1 made for each partition of a PostgreSQL store. Other stores need nothing."""
    context = open_asset(contract)
    # This raises if the store is another asset's, or of a later format.
    context.asset_log.head()
    merged = context.store.upgrade() if isinstance(context.store, Upgrades) else 0
    with Output(as_json, "Asset", "Tables merged") as output:
        output.add({"asset_id": context.asset.id, "merged": merged}, (context.asset.id, f"{merged:,}"))
