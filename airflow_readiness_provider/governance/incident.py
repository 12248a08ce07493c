"""Everything that the ledger knows of one partition, as one report, and that report as Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.details import history
from airflow_readiness_provider.assets.status import Status, status
from airflow_readiness_provider.contract.catalog import Catalog
from airflow_readiness_provider.gates.results import GateResult
from airflow_readiness_provider.governance.rules import RuleVersion, rule_history
from airflow_readiness_provider.ledger.asset_state import AssetEntry
from airflow_readiness_provider.ledger.entries import Author, Entry
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.readiness.pins import Pin

_BOOKKEEPING = ("input_types", "swap", "announced", "recomputed", "restated", "identity", "rules", "callbacks_owed")
_ACTIONS = (
    "promoted",
    "rolled_back",
    "adopted",
    "collected",
    "repaired",
    "ack",
    "waiver",
    "hold",
    "release",
    "ruling",
    "mark",
    "run",
)


class Event(Record):
    """One line of the timeline, from the partition's log or the asset's."""

    at: datetime
    kind: str
    by: str
    run_id: str
    version: str | None = None
    detail: str | None = None


class Attempted(Record):
    """One version that was built and gated."""

    version: str | None
    outcome: str
    rows: int
    rule_version: str | None
    inputs: tuple[Pin, ...]
    results: tuple[GateResult, ...]


class Incident(Record):
    """The report on a partition. `alerts`, `waivers` and `actions` are the timeline's events of those kinds."""

    asset_id: str
    partition: str
    status: Status
    timeline: tuple[Event, ...]
    runs: tuple[Author, ...]
    versions: tuple[Attempted, ...]
    rules: tuple[RuleVersion, ...]
    alerts: tuple[Event, ...]
    waivers: tuple[Event, ...]
    actions: tuple[Event, ...]
    consumers: tuple[str, ...]
    downstream_assets: tuple[str, ...]


def incident(context: AssetContext, partition: Partition, catalog: Catalog) -> Incident:
    """Gather the report on a partition. `catalog` supplies the assets downstream, whose consumers are affected too."""
    entries = history(context, partition)
    noted = [
        _of_asset(each)
        for each in context.asset_log.backwards()
        if each.concerns(partition.key) and each.kind not in _BOOKKEEPING
    ]
    timeline = sorted([*map(_of_partition, entries), *reversed(noted)], key=lambda event: event.at)
    built = [each for each in entries if each.content and not each.origin]
    downstream = _downstream(catalog, context.asset.id)
    consumers = (name for each in downstream for name in catalog.contracts[each].asset.consumers)
    return Incident(
        asset_id=context.asset.id,
        partition=partition.key,
        status=status(context, partition),
        timeline=tuple(timeline),
        runs=tuple({(each.author.run_id, each.author.task_id): each.author for each in entries}.values()),
        versions=tuple(map(_attempted, built)),
        rules=tuple(each for each in rule_history(context) if any(each.version == e.rule_version for e in built)),
        alerts=tuple(each for each in timeline if each.kind.startswith("alert") or each.kind == "ack"),
        waivers=tuple(each for each in timeline if each.kind == "waiver"),
        actions=tuple(e for e in timeline if e.kind in _ACTIONS or (e.kind in ("published", "shadow") and e.detail)),
        consumers=tuple(dict.fromkeys((*context.asset.consumers, *consumers))),
        downstream_assets=tuple(downstream),
    )


def _downstream(catalog: Catalog, asset_id: str) -> list[str]:
    reached = [asset_id]
    for each in reached:
        reached += [name for name in catalog.downstream(each) if name not in reached]
    return reached[1:]


def _of_partition(entry: Entry) -> Event:
    author = entry.author
    return Event(
        at=entry.at, kind=entry.kind, by=author.actor, run_id=author.run_id, version=entry.version, detail=entry.reason
    )


def _of_asset(entry: AssetEntry) -> Event:
    facts = (
        f"{name} {entry.details[name]}"
        for name in ("cause", "gate", "until", "dag_id", "run_id")
        if entry.details.get(name)
    )
    what, version = ", ".join(facts), None
    if entry.kind == "mark":
        what, version = str(entry.details.get("mark", "")).replace("_", " "), entry.details.get("version")
    return Event(
        at=entry.at,
        kind=entry.kind,
        by=entry.author.actor,
        run_id=entry.author.run_id,
        version=version,
        detail=": ".join(filter(None, (what, entry.reason))) or None,
    )


def _attempted(entry: Entry) -> Attempted:
    return Attempted(
        version=entry.version,
        outcome=entry.kind,
        rows=entry.rows,
        rule_version=entry.rule_version,
        inputs=entry.pins,
        results=entry.results,
    )


def incident_markdown(report: Incident) -> str:
    return "\n".join(_lines(report))


def _lines(report: Incident) -> Iterator[str]:
    status = report.status
    yield f"# {_escaped(report.asset_id)} {report.partition}\n"
    yield f"**{status.state}.** {_escaped(status.message)}\n"
    yield f"- Owner: {_escaped(status.owner)}"
    yield f"- Consumers affected: {_escaped(', '.join(report.consumers) or 'none named')}"
    yield f"- Assets downstream: {_escaped(', '.join(report.downstream_assets) or 'none in the folder')}"
    yield from _events("Timeline", report.timeline)
    runs = ((each.dag_id, each.run_id, each.task_id, each.actor, each.log_url) for each in report.runs)
    yield from _table("## Runs", ("DAG", "Run", "Task", "By", "Log"), runs)
    for each in report.versions:
        yield f"\n## Version {each.version}\n"
        yield f"{each.outcome}, {each.rows:,} rows, rules {each.rule_version}"
        inputs = [(s.input, s.key, s.version or s.fingerprint, s.rows) for pin in each.inputs for s in pin.snapshots]
        inputs += [(pin.input, key, "missing", None) for pin in each.inputs for key in pin.missing]
        yield from _table("### Inputs", ("Input", "Key", "Version", "Rows"), inputs)
        results = ((r.name, r.status, r.expected, r.actual, r.compared, r.action) for r in each.results)
        yield from _table("### Results", ("Gate", "Status", "Expected", "Actual", "Compared", "Action"), results)
    rules = (
        (r.version, r.first_used, r.revision.approver, r.revision.reason, "; ".join(r.changes)) for r in report.rules
    )
    yield from _table("## Rule versions", ("Version", "First used", "Approver", "Reason", "Changes"), rules)
    yield from _events("Alerts", report.alerts)
    yield from _events("Waivers", report.waivers)
    yield from _events("Actions taken", report.actions)


def _events(title: str, events: Iterable[Event]) -> Iterator[str]:
    rows = ((each.at, each.kind, each.by, each.version, each.detail) for each in events)
    return _table(f"## {title}", ("At (UTC)", "What", "By", "Version", "Detail"), rows)


def _table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    lines = [f"| {' | '.join(map(_escaped, row))} |" for row in rows]
    yield f"\n{title}\n"
    if not lines:
        yield "None."
        return
    yield from [f"| {' | '.join(columns)} |", "|" + "---|" * len(columns), *lines]


def _escaped(value: object) -> str:
    """Users' text stays text: no markup, and no line break that would end a table's row."""
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    plain = " ".join(("" if value is None else str(value)).split())
    return re.sub(r"([\\`*\[\]<>|&~]|(?<!\w)_|_(?!\w))", r"\\\1", plain)
