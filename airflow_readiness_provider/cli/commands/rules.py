"""The commands that examine gates: `rules`, `replay`, `audit`, `drill` and `incident`."""

from typing import Annotated

from typer import Option

from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.backends.folder import FolderSettings
from airflow_readiness_provider.cli.options import AsJson, ContractPath, Keys
from airflow_readiness_provider.cli.output import Output, progress, stdout
from airflow_readiness_provider.cli.shell import Exit, command, for_each, open_partitions
from airflow_readiness_provider.contract.catalog import Catalog
from airflow_readiness_provider.engine.scratch import scratch_folder
from airflow_readiness_provider.governance.drill import DrillReport, drill
from airflow_readiness_provider.governance.incident import incident, incident_markdown
from airflow_readiness_provider.governance.replay import GateChange, Replayer
from airflow_readiness_provider.governance.rules import audit, rule_history
from airflow_readiness_provider.partitioning.partitions import Partition


@command
def rules_command(contract: ContractPath, as_json: AsJson = False) -> None:
    """List the rule versions that have judged this asset, and what each changed."""
    with Output(as_json, "Version", "First used (UTC)", "Approver", "Reason", "Changes") as output:
        for each in rule_history(open_asset(contract)):
            why = (each.revision.approver, each.revision.reason, "\n".join(each.changes))
            output.add(each, (each.version, f"{each.first_used:%Y-%m-%d %H:%M}", *why))


@command
def replay_command(contract: ContractPath, keys: Keys = None, as_json: AsJson = False) -> Exit:
    """Run the contract's gates over stored versions, of all partitions unless some are named. Nothing is published."""
    context, partitions = open_partitions(contract, keys, default="recorded")
    output = Output(as_json, "Partition", "Version", "Role", "Was", "Would be", "Gates")
    flips: list[bool] = []
    replayer = Replayer(context)

    def one(partition: Partition) -> None:
        versions = list(replayer.replay(partition))
        flips.extend(each.flipped for each in versions)
        rows = []
        for each in versions:
            lines = list(map(_describe_change, each.changes))
            if lines := lines + [f"{name}: not replayed" for name in each.not_replayed]:
                rows.append((partition, each.version, each.role, each.before, each.after, "\n".join(lines)))
        flipped, listed = any(each.flipped for each in versions), [each.model_dump(mode="json") for each in versions]
        output.add({"partition": partition.key, "flipped": flipped, "versions": listed}, *rows)
        if partition == partitions[-1]:
            output.note(f"{sum(flips):,} of {len(flips):,} stored versions would get another outcome.")

    return for_each(partitions, output, one)


def _describe_change(change: GateChange) -> str:
    found = f" ({change.actual})" if change.after in ("WARN", "BLOCK", "UNKNOWN") else ""
    return f"{change.name}: {change.before or 'absent'} -> {change.after or 'absent'}{found}"


@command
def incident_command(contract: ContractPath, keys: Keys = None, as_json: AsJson = False) -> Exit:
    """Print a report on a partition, in Markdown or JSON. Assets downstream are looked for beside the contract."""
    context, partitions = open_partitions(contract, keys)
    output, catalog = Output(as_json), Catalog.load(contract.absolute().parent)

    def one(partition: Partition) -> None:
        report = incident(context, partition, catalog)
        output.add(report)
        if not as_json:
            print(incident_markdown(report), end="\n\n", file=stdout())

    return for_each(partitions, output, one)


@command
def drill_command(
    contract: ContractPath,
    keys: Keys = None,
    fault: Annotated[list[str] | None, Option(help="Inject only this kind of fault.")] = None,
    column: Annotated[list[str] | None, Option(help="Change values only in this column.")] = None,
    expect: Annotated[list[str] | None, Option(metavar="GATE", help="A gate that should fire.")] = None,
    as_json: AsJson = False,
) -> Exit:
    """Inject faults into a copy of a live partition, and report which of them the gates catch."""
    context, partitions = open_partitions(contract, keys)
    output = Output(as_json, "Partition", "Fault", "Result", "Caught by", "Unnoticed in")

    def one(partition: Partition) -> Exit:
        with scratch_folder() as folder:
            scratch = context.asset.model_copy(update={"store": FolderSettings(path=str(folder))})
            sandbox = context.adapters.store(scratch)
            choices = {"kinds": fault or (), "columns": column or (), "expected": expect or ()}
            report = drill(context, partition, sandbox, track=iter if partitions[1:] else progress, **choices)
        _show_drill(output, report)
        return Exit.HELD if report.missed else Exit.OK

    return for_each(partitions, output, one)


def _show_drill(output: Output, report: DrillReport) -> None:
    results = {True: "caught", False: "missed", None: "no such column"}
    rows = [
        (report.partition, each.fault, results[each.caught], ", ".join(each.caught_by), ", ".join(each.missed_columns))
        for each in report.faults
    ]
    output.add(report, *rows)
    output.note(f"Gates that nothing tripped: {', '.join(report.never_tripped) or 'none'}")
    if report.untestable:
        output.note(f"Gates that fail without a fault, or need another engine: {', '.join(report.untestable)}")
    if report.recall is not None:
        precision = "undefined" if report.precision is None else f"{report.precision:.2f}"
        output.note(f"Precision {precision}, recall {report.recall:.2f}, F1 {report.f1:.2f}")


@command
def audit_command(contract: ContractPath, keys: Keys = None, as_json: AsJson = False) -> None:
    """Name the gates that always fire, never compare or have no owner. Without -p, over the whole ledger."""
    context, partitions = open_partitions(contract, keys, default="recorded")
    report = audit(context, progress(partitions))
    findings = {"always fires": report.always_fire, "never compares": report.never_compare, "no owner": report.no_owner}
    rows = []
    for gate in report.gates:
        found = ", ".join(what for what, names in findings.items() if gate.name in names)
        rows.append((gate.name, gate.owner, gate.runs, gate.compared, gate.fired, found))
    with Output(as_json, "Gate", "Owner", "Runs", "Compared", "Fired", "Findings") as output:
        output.add(report, *rows)
        if report.gates_share is not None:
            output.note(f"Gates took {report.gates_share:.0%} of the time of {report.runs:,} publishes.")
