"""`overview`."""

import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.cli.options import AsJson
from airflow_readiness_provider.cli.output import Output
from airflow_readiness_provider.cli.python_contracts import contracts_in
from airflow_readiness_provider.cli.shell import Exit, command
from airflow_readiness_provider.contract.catalog import Catalog, contracts_of
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.errors import UsageError
from airflow_readiness_provider.messages import suggest
from airflow_readiness_provider.oncall.overview import LIMIT, check_states, overview
from airflow_readiness_provider.oncall.report import AssetHealth, Overview
from airflow_readiness_provider.oncall.sight import Sight
from airflow_readiness_provider.oncall.watch import Watch
from airflow_readiness_provider.partitioning.clocks import utc_now
from airflow_readiness_provider.plugins import Wiring


@command
def overview_command(
    target: Annotated[Path, Argument(metavar="FOLDER", help="A folder of contracts, or one contract.")],
    owner: Annotated[list[str] | None, Option(help="Only this owner's assets; may be repeated.")] = None,
    state: Annotated[list[str] | None, Option(help="Only assets with this state or cause; may be repeated.")] = None,
    depth: Annotated[int | None, Option(min=1, help="How many live partitions have their inputs inspected.")] = None,
    limit: Annotated[int, Option(min=0, help="How many partitions --json lists for an asset.")] = LIMIT,
    timeout: Annotated[float, Option(min=0.1, help="The seconds after which a store or an input has hung.")] = 30,
    as_json: AsJson = False,
) -> Exit:
    """List what needs attention in each asset, worst and oldest first."""
    check_states(state or ())
    catalog = _catalog_of(target)
    needed = _needed_by(owner, catalog) if owner else list(catalog.contracts.values())
    clients = Wiring()
    watch = Watch(lambda each: replace(open_asset(each), adapters=Wiring(clients)), depth, timeout)
    with closing(watch):
        conditions = watch.whole_conditions(needed)
    found = overview(Sight(catalog), conditions, utc_now(), owners=owner or (), states=state or (), limit=limit)
    with Output(as_json, "Asset", "Owner", "State", "Cause", "Partitions", "Why") as output:
        for asset in found.assets:
            output.add(asset, *_rows(asset))
        for note in _notes(found):
            output.note(note)
    for each in found.broken:
        print(f"error: {each.error}", file=sys.stderr)
    if found.broken or any(each.state == "unknown" for asset in found.assets for each in asset.problems):
        return Exit.UNKNOWN
    return Exit.HELD if any(each.problems for each in found.assets) else Exit.OK


def _catalog_of(target: Path) -> Catalog:
    if not target.is_dir():
        if target.suffix == ".py":
            raise UsageError(f"{target} is a Python file. Name its folder, to see the contracts that it builds.")
        return Catalog.of(contracts_of(target))
    catalog = contracts_in(target)
    return catalog if catalog.errors else catalog.whole()


def _needed_by(owners: list[str], catalog: Catalog) -> list[Contract]:
    """These owners' contracts, and those upstream, which may explain their problems."""
    known = sorted({each.asset.owner for each in catalog.contracts.values()})
    for owner in owners:
        # A misspelt owner would look healthy. One whose contract is broken is told so anyway.
        if owner not in known and not catalog.errors:
            raise UsageError(f"No asset here has the owner '{owner:.80}'. {suggest(owner[:80], known)}")
    ids = [asset_id for asset_id, each in catalog.contracts.items() if each.asset.owner in owners]
    for asset_id in ids:
        ids += [each for each in catalog.upstream(asset_id) if each in catalog.contracts and each not in ids]
    return [catalog.contracts[each] for each in ids]


def _rows(asset: AssetHealth) -> Iterator[tuple[object, ...]]:
    named: tuple[str, ...] = (asset.asset_id, asset.owner, asset.state)
    if not asset.problems:
        yield (*named, "", "", "")
    for each in asset.problems:
        keys = f"{each.first}..{each.last} ({each.count:,})" if each.count > 1 else each.first
        yield (*named, each.cause, keys, each.message)
        named = ("", "", "")


def _notes(found: Overview) -> Iterator[str]:
    for cause in found.causes:
        if cause.kind == "asset" or len(cause.explains) > 1:
            yield f"{cause.source} explains {', '.join(cause.explains)}."
    troubled = sum(bool(each.problems) for each in found.assets)
    yield f"Needing attention: {troubled:,} of {len(found.assets):,} assets, as of {found.as_of:%Y-%m-%d %H:%M:%S %Z}."
