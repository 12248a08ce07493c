"""What a version is compared with: earlier partitions' metrics, and the columns that readers had last."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from statistics import median
from typing import Any

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.details import details_of
from airflow_readiness_provider.errors import FormatError
from airflow_readiness_provider.expressions.terms import Measured, Rule, Season, Term
from airflow_readiness_provider.gates import plan
from airflow_readiness_provider.gates.baselines import SEARCHED, History, comparable, recorded
from airflow_readiness_provider.gates.measure import Meter
from airflow_readiness_provider.gates.ports import Engine
from airflow_readiness_provider.gates.results import GateResult, GateStatus
from airflow_readiness_provider.gates.sensitive import sensitive_columns
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.messages import format_keys
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.publishing.past import Archive, Version, rules_with_history
from airflow_readiness_provider.schema.rows import Content
from airflow_readiness_provider.schema.trees import NO_TYPE, TypeTree, type_tree
from airflow_readiness_provider.schema.types import family

DRIFT = "asset.same_columns"


def history_of(archive: Archive, partition: Partition) -> History:
    """The metrics of earlier partitions. An asset without a grain has none, so its earlier versions stand in."""
    context, version_of = archive.context, cache(archive.version_of)

    def versions(of: Partition, season: Season, before: int | None) -> Iterator[Version]:
        if context.asset.partitioning.partitioned:
            return filter(None, map(version_of, comparable(context.asset, of, season)))
        earlier = islice(archive.earlier_versions(of), SEARCHED)
        return (each for each in earlier if before is None or each.entry.number < before)

    def values(season: Season, metric: str, accepted: Version | None = None) -> Iterator[Any]:
        """The history of the partition or, as it was before its mark, that of an accepted version."""
        of, before = (accepted.partition, accepted.entry.number) if accepted else (partition, None)
        for each in versions(of, season, before):
            value = _metric(archive, each, metric)
            for later in archive.accepted_within(each.partition, of):
                is_between = _order(each) < _order(later) and (not accepted or _order(later) < _order(accepted))
                if value is not None and is_between:
                    value = carried(value, later, season, metric)
            yield value

    def carried(value: Any, accepted: Version, season: Season, metric: str) -> Any:
        """A value from before a new normal, moved by as much as that had moved."""
        key = (_order(accepted), season, metric)
        if key not in changes:
            has_moved = not accepted.failed.isdisjoint(_rules_with(context, metric))
            new = _metric(archive, accepted, metric) if has_moved else None
            former = (
                recorded(partial(values, accepted=accepted), season, metric) if isinstance(new, int | float) else []
            )
            changes[key] = new, median(former or [0])
        new, usual = changes[key]
        return value if new is None else value * new / usual if usual else new

    changes: dict[tuple[tuple[Partition, int], Season, str], tuple[Any, float]] = {}
    return values


def _order(version: Version) -> tuple[Partition, int]:
    return version.partition, version.entry.number


def _metric(archive: Archive, version: Version, metric: str) -> Any:
    """From the ledger, else from the version's details, else from its rows, as those of a sensitive column must be."""
    context, entry = archive.context, version.entry
    if metric in entry.metrics:
        return entry.metrics[metric]
    if metric in (kept := details_of(context, entry).metrics):
        return kept[metric]
    rules = _rules_with(context, metric) if sensitive_columns(context.contract) else {}
    return next((archive.measure(version, rule).get(metric) for rule in rules.values()), None)


def _rules_with(context: AssetContext, metric: str) -> dict[str, Rule]:
    return {
        name: rule
        for name, rule in rules_with_history(context.contract).items()
        if metric in (rule.format(rule.tree), *(str(t) for t in rule.terms if t.kind == "distribution_shift"))
    }


def drift(context: AssetContext, partition: Partition, content: Content, engine: Engine) -> Iterator[GateResult]:
    """A warning if a column has vanished or holds another kind of value. A new column harms no reader."""
    last = _last_live(context, partition) if content.rows and not context.asset.columns else None
    if last is None or last.content is None:
        return
    now = {name.lower(): name for name in content.columns}
    meter, changes = Meter(engine, partition, context.asset.partitioning), []
    for name, kind in last.content.columns.items():
        own = now.get(name.lower())
        if own is None:
            changes.append(f"{name} is missing")
        elif _differs(type_tree(kind), type_tree(content.columns[own])) and _has_values(meter, own):
            changes.append(f"{name} is {content.columns[own]}, not {kind}")
    if changes:
        yield GateResult(
            name=DRIFT,
            dimension="validity",
            status=GateStatus.WARN,
            expected=f"the columns of the live version of {last.partition}",
            actual=format_keys(changes),
            value=len(changes),
            compared=content.rows,
            action="publish_with_warning",
            owner=context.asset.owner,
        )


def _differs(was: TypeTree, now: TypeTree) -> bool:
    """What held only NULLs or empty lists had no kind of value, and a struct's new field harms no reader."""
    if NO_TYPE in (was.name, now.name):
        return False
    if not was.parts or was.name != now.name:
        return family(str(was)) != family(str(now))
    if was.labels:
        fields = now.fields
        return any(name not in fields or _differs(part, fields[name]) for name, part in was.fields.items())
    return any(map(_differs, was.parts, now.parts))


def _last_live(context: AssetContext, partition: Partition) -> Entry | None:
    """The partition's own live version, or the nearest earlier one. One without rows may lack columns."""
    partitioning = context.asset.partitioning
    for _ in range(SEARCHED if partitioning.partitioned else 1):
        # Damage to another partition's log is no reason to keep this one back.
        with suppress(FormatError):
            live = context.log(partition).live()
            if live and live.rows:
                return live
        partition = partitioning.shift(partition, -1) if partitioning.partitioned else partition
    return None


def _has_values(meter: Meter, column: str) -> bool:
    """The type of a column of nothing but NULLs is a guess."""
    nulls = Term("null_count", args=(plan.column(column),))
    found = meter.measure([nulls])[nulls]
    return not isinstance(found, Measured) or bool(found.value < found.compared)
