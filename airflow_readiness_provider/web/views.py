"""From contracts and ledger entries to the API's answers."""

from itertools import islice
from typing import Any

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.details import with_details
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.gates.results import score
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.messages import without_quotes
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.web import schemas

MAX_VERSIONS = 20
MAX_ENTRIES = 50
"""Quality events are looked for among this many of a partition's latest entries."""


def summary(contract: Contract) -> dict[str, Any]:
    asset = contract.asset
    named = {name: getattr(asset, name) for name in ("id", "owner", "description", "partitioning", "consumers")}
    return named | {"sla": asset.sla and str(asset.sla), "store": asset.store.kind}


def detail(context: AssetContext) -> schemas.AssetDetail:
    ends = dict(zip(("first_partition", "last_partition"), map(str, context.recorded_ends()), strict=False))
    return schemas.AssetDetail(**summary(context.contract) | ends, open_alerts=len(context.asset_log.state().alerts))


def events(context: AssetContext, partition: Partition) -> list[schemas.QualityEvent]:
    entries = islice(context.log(partition).backwards(), MAX_ENTRIES)
    built = [each for each in entries if each.content and not each.origin]
    return [schemas.QualityEvent(**_event(_shown(context, each, samples=False))) for each in reversed(built)]


def versions(context: AssetContext, partition: Partition, *, samples: bool) -> schemas.Versions:
    log = context.log(partition)
    alerts = [each for each in context.asset_log.state().alerts if each.partition == partition.key]
    if (head := log.head()) is None:
        return schemas.Versions(versions=[], total=0, alerts=alerts)
    kept = sorted((each.entry, str(each.role)) for each in head.kept if each.role not in ("staged", "failed"))
    live = [(head.live.entry, "live")] if head.live else []
    places = sorted([*kept[len(live) - MAX_VERSIONS :], *live], reverse=True)
    entries = [(_shown(context, log.at(head, number), samples=samples), role) for number, role in places]
    found = [schemas.StoredVersion(**_event(entry), role=role, inputs=entry.pins) for entry, role in entries]
    return schemas.Versions(versions=found, total=len(kept) + len(live), alerts=alerts)


def history(
    context: AssetContext, partition: Partition, last: int | None, limit: int, *, samples: bool
) -> schemas.History:
    log = context.log(partition)
    head = log.head()
    newest = min(last or head.number, head.number) if head else 0
    entries = [_shown(context, each, samples=samples) for each in log.between(newest, newest - limit + 1)]
    return schemas.History(entries=entries, earlier=newest - limit if newest > limit else None)


def _shown(context: AssetContext, entry: Entry, *, samples: bool) -> Entry:
    """Without `samples`, the caller gets what the gates measured, and no row or error text that could quote one."""
    whole = with_details(context, entry)
    if samples:
        return whole
    results = [each.model_copy(update={"samples": (), "actual": without_quotes(each.actual)}) for each in whole.results]
    return entry.model_copy(update={"results": tuple(results), "metrics": whole.metrics})


def _event(entry: Entry) -> dict[str, Any]:
    return {
        **{name: getattr(entry, name) for name in ("partition", "version", "at", "author", "degraded", "rule_version")},
        "outcome": entry.kind,
        "rows": entry.content.rows if entry.content else 0,
        "quarantined": entry.content.quarantined if entry.content else 0,
        "score": score(entry.results),
        "checks": entry.results,
    }
