"""An incident as Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from airflow_readiness_provider.governance.incident import Event, Incident


def _text(value: object) -> str:
    """Users' text stays text: no markup, and no line break that would end a table's row."""
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    plain = " ".join(("" if value is None else str(value)).split())
    return re.sub(r"([\\`*\[\]<>|&~]|(?<!\w)_|_(?!\w))", r"\\\1", plain)


def _table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    lines = [f"| {' | '.join(map(_text, row))} |" for row in rows]
    yield from ("", title, "")
    yield from [f"| {' | '.join(columns)} |", "|" + "---|" * len(columns), *lines] if lines else ["None."]


def _events(title: str, events: Iterable[Event]) -> Iterator[str]:
    rows = ((each.at, each.kind, each.by, each.version, each.detail) for each in events)
    return _table(f"## {title}", ("At (UTC)", "What", "By", "Version", "Detail"), rows)


def _lines(report: Incident) -> Iterator[str]:
    status = report.status
    yield from (
        f"# {_text(report.asset_id)} {report.partition}",
        "",
        f"**{status.state}.** {_text(status.message)}",
        "",
    )
    yield f"- Owner: {_text(status.owner)}"
    yield f"- Consumers affected: {_text(', '.join(report.consumers) or 'none named')}"
    yield f"- Assets downstream: {_text(', '.join(report.downstream_assets) or 'none in the folder')}"
    yield from _events("Timeline", report.timeline)
    runs = ((each.dag_id, each.run_id, each.task_id, each.actor, each.log_url) for each in report.runs)
    yield from _table("## Runs", ("DAG", "Run", "Task", "By", "Log"), runs)
    for each in report.versions:
        yield from (
            "",
            f"## Version {each.version}",
            "",
            f"{each.outcome}, {each.rows:,} rows, rules {each.rule_version}",
        )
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


def incident_markdown(report: Incident) -> str:
    return "\n".join(_lines(report))
