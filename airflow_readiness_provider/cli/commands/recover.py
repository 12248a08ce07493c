"""`impact`, `recompute`, `promote` and `sweep`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.cli.options import AsJson, ContractPath, DryRun, Force, Keys, Reason
from airflow_readiness_provider.cli.output import Output
from airflow_readiness_provider.cli.shell import Exit, check_one_partition, command, open_partitions
from airflow_readiness_provider.contract.catalog import Catalog, contracts_of
from airflow_readiness_provider.partitioning.durations import duration_of
from airflow_readiness_provider.recovery.impact import impact, scope_of
from airflow_readiness_provider.recovery.promote import promote
from airflow_readiness_provider.recovery.recompute import recompute
from airflow_readiness_provider.recovery.sweep import sweep

Target = Annotated[Path, Argument(metavar="CONTRACT", help="A contract, or a folder of them.")]
Parallel = Annotated[int, Option(min=1, max=64, help="How many partitions are rebuilt at once.")]


@command
def impact_command(target: Target, keys: Keys = None, as_json: AsJson = False) -> Exit:
    """List the stale partitions and their consumers. For one contract, also those downstream in its folder."""
    chosen = contracts_of(target)
    beside = () if target.is_dir() else Catalog.load(target.absolute().parent).whole().contracts.values()
    found = impact(Catalog.of([*chosen, *beside]), open_asset, scope_of(chosen, open_asset, keys or ()))
    with Output(as_json, "Asset", "Partition", "State", "Consumers", "Why") as output:
        for each in found:
            state = "stale" if each.stale else "UNKNOWN"
            output.add(each, (each.asset_id, each.partition, state, ", ".join(each.consumers), each.reason))
        if not found:
            output.note("Nothing is stale.")
    return Exit.OK if all(each.stale for each in found) else Exit.UNKNOWN


@command
def recompute_command(
    target: Target,
    keys: Keys = None,
    dry_run: DryRun = False,
    parallel: Parallel = 1,
    reason: Reason = None,
    as_json: AsJson = False,
) -> Exit:
    """Rebuild the stale partitions, upstream first. Without -p, all that are stale."""
    chosen, worst = contracts_of(target), Exit.OK
    catalog = Catalog.of(chosen)
    stale = impact(catalog, open_asset, scope_of(chosen, open_asset, keys or ()))
    with Output(as_json, "Asset", "Partition", "Status", "Why") as output:
        for each in recompute(catalog, open_asset, stale, parallel=parallel, dry_run=dry_run, reason=reason):
            output.add(each, (each.asset_id, each.partition, each.status, each.message))
            done = each.status in ("stale", "published", "unchanged")
            worst = max(worst, Exit.OK if done else Exit.UNKNOWN if each.status == "error" else Exit.HELD)
        if not stale:
            output.note("Nothing is stale.")
    return worst


@command
def promote_command(
    contract: ContractPath,
    keys: Keys = None,
    version: Annotated[str | None, Option(help="Default: the latest shadow or rejected version.")] = None,
    allow_missing: Annotated[bool, Option("--allow-missing", help="Pass over partitions with no shadow.")] = False,
    force: Force = False,
    dry_run: DryRun = False,
    reason: Reason = None,
    as_json: AsJson = False,
) -> Exit:
    """Make shadows, or rejected versions whose gates are waived, live. If one is refused, none is swapped."""
    context, partitions = open_partitions(contract, keys)
    check_one_partition(partitions, version, "--version")
    worst = Exit.OK
    with Output(as_json, "Partition", "Status", "Rows", "Version", "Why") as output:
        steps = promote(
            context,
            partitions,
            version=version,
            reason=reason,
            allow_missing=allow_missing,
            force=force,
            dry_run=dry_run,
        )
        for each in steps:
            output.add(each, (each.partition, each.status, each.rows, each.version, each.message))
            worst = Exit.HELD if each.status == "refused" else worst
    return worst


@command
def sweep_command(
    target: Target,
    lookback: Annotated[str, Option(metavar="DURATION", help="How far back partitions are looked at.")] = "7d",
    heal: Annotated[bool, Option("--heal", help="Rebuild what is stale or overdue, where that can work.")] = False,
    parallel: Parallel = 1,
    as_json: AsJson = False,
) -> Exit:
    """Find stale, degraded and overdue partitions. Alerts are recorded here, and sent by Airflow's sweep."""
    catalog, findings = Catalog({each.asset.id: each for each in contracts_of(target)}), set()
    with Output(as_json, "Asset", "Partition", "Finding", "Why") as output:
        for each in sweep(catalog, open_asset, duration_of(lookback, "--lookback"), heal=heal, parallel=parallel):
            output.add(each, (each.asset_id, each.partition, each.finding, each.message))
            findings.add(each.finding)
        if not findings:
            output.note("All is well.")
    return Exit.UNKNOWN if "error" in findings else Exit.HELD if findings - {"healed"} else Exit.OK
