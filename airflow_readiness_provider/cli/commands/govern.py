"""`waive`, `hold`, `release`, `mark`, `feedback`, `alerts` and `ack`."""

import shlex
from datetime import datetime
from enum import Enum
from typing import Annotated

from typer import Option

from airflow_readiness_provider.alerts import acknowledge
from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.cli.options import AsJson, ContractPath, Keys
from airflow_readiness_provider.cli.output import Output
from airflow_readiness_provider.cli.shell import command, open_partitions
from airflow_readiness_provider.errors import UsageError
from airflow_readiness_provider.governance import marks
from airflow_readiness_provider.governance.decisions import all_feedback, give_feedback, hold, release, rule_on, waive
from airflow_readiness_provider.ledger.asset_state import OpenAlert
from airflow_readiness_provider.messages import format_keys
from airflow_readiness_provider.partitioning.durations import parse_end
from airflow_readiness_provider.publishing.past import rules_with_history

NeededReason = Annotated[str, Option(help="Why, for the ledger.")]
_TIME = "A time, a date (to its end) or a duration such as 3d. Without a zone, in the asset's."


class Ruling(Enum):
    """The choices of `--ruling`. The Typer of Airflow 3.0 takes no `Literal`."""

    CONFIRMED = "confirmed"
    DISMISSED = "dismissed"


class MarkAs(Enum):
    """The choices of `--as`."""

    INCIDENT = "incident"
    NEW_NORMAL = "new-normal"
    UNMARKED = "unmarked"


@command
def waive_command(
    contract: ContractPath,
    gate: Annotated[str, Option(metavar="NAME")],
    reason: NeededReason,
    until: Annotated[str, Option(metavar="TIME", help=_TIME)],
    keys: Keys = None,
    as_json: AsJson = False,
) -> None:
    """Let one gate's failures pass with a warning until a time, for some partitions or all."""
    context, partitions = open_partitions(contract, keys, default="empty")
    waiver = waive(context, gate, reason, _parse_until(context, until), partitions)
    with Output(as_json, "Gate", "Partitions", "Until", "Why") as output:
        scope = format_keys(waiver.partitions) or "all"
        output.add(waiver, (gate, scope, f"{waiver.until:%Y-%m-%d %H:%M %Z}", waiver.reason))
    if waiver.until <= waiver.at:
        print("warning: that time has passed, so this waiver allows nothing. It ends any earlier one like it.")


@command
def hold_command(contract: ContractPath, reason: NeededReason, keys: Keys = None, as_json: AsJson = False) -> None:
    """Withdraw partitions from readers or, without -p, freeze the asset. Downstream sensors wait."""
    context, partitions = open_partitions(contract, keys, default="empty")
    placed = hold(context, reason, partitions)
    with Output(as_json) as output:
        output.add(placed)
        output.note(f"{context.asset.id} {' '.join(keys or ())}".rstrip() + f" is {placed.describe()}")


@command
def release_command(contract: ContractPath, reason: NeededReason, keys: Keys = None, as_json: AsJson = False) -> None:
    """Give withdrawn partitions back to readers or, without -p, end the asset's freeze."""
    context, partitions = open_partitions(contract, keys, default="empty")
    release(context, reason, partitions)
    with Output(as_json) as output:
        output.add({"status": "released", "partitions": [each.key for each in partitions]})
        output.note(f"{context.asset.id} {' '.join(keys or ())}".rstrip() + " is released.")


@command
def mark_command(
    contract: ContractPath,
    kind: Annotated[MarkAs, Option("--as", help="It replaces any earlier mark. new-normal takes one partition.")],
    reason: NeededReason,
    keys: Keys = None,
    as_json: AsJson = False,
) -> None:
    """Keep an incident out of what gates learn, or accept a lasting change as the new normal."""
    context, partitions = open_partitions(contract, keys)
    if not partitions:
        raise UsageError(f"{context.asset.id} has no partition in that range. Name one that it has.")
    if kind is MarkAs.NEW_NORMAL and len(partitions) > 1:
        raise UsageError("A new normal begins at one partition. Give the first that shows the change.")
    subject = f"{context.asset.id} {format_keys([each.key for each in partitions])}"
    with Output(as_json) as output:
        if kind is MarkAs.INCIDENT:
            for mark in marks.mark_incident(context, reason, partitions):
                output.add(mark)
            output.note(f"{subject}: marked as an incident, and left out of every baseline. Readers see no change.")
        elif kind is MarkAs.UNMARKED:
            unmarked = marks.unmark(context, reason, partitions)
            for key in unmarked:
                output.add({"partition": key, "kind": "unmarked"})
            output.note(f"{context.asset.id} {format_keys(unmarked)}: no longer marked.")
        else:
            mark, entry = marks.accept_new_normal(context, reason, partitions[0])
            again = None
            if entry.kind == "rejected" and context.asset.sql:
                again = shlex.join(["readiness", "publish", str(contract), "-p", mark.partition])
            output.add(mark.model_dump(mode="json") | {"version": entry.version, "next_command": again})
            output.note(f"{subject}: version {entry.version} is the new normal.")
            output.note(marks.after_accepting(context.contract, entry) + (f"\n\n  {again}" if again else ""))
        if kind is not MarkAs.UNMARKED and not rules_with_history(context.contract):
            output.note("warning: no gate of this contract uses history, so the mark has no effect until one does.")


@command
def feedback_command(
    contract: ContractPath,
    keys: Keys = None,
    reason: Annotated[str | None, Option(help="The doubt or, with --ruling, why it is so ruled.")] = None,
    column: Annotated[str | None, Option(help="The column in doubt.")] = None,
    reference: Annotated[str | None, Option(help="A link to the consumer's question or trace.")] = None,
    feedback_id: Annotated[str | None, Option("--id", help="The feedback to rule on.")] = None,
    ruling: Annotated[Ruling | None, Option(help="The owner's ruling.")] = None,
    as_json: AsJson = False,
) -> None:
    """Record a consumer's doubt, or its owner's ruling. Without --reason, list the feedback."""
    context, partitions = open_partitions(contract, keys, default="empty")
    if feedback_id and ruling and reason is not None:
        found = [rule_on(context, feedback_id, ruling.value, reason)]
    elif feedback_id or ruling:
        raise UsageError("A ruling needs --id, --ruling and --reason.")
    elif reason is not None and len(partitions) < 2:
        found = [give_feedback(context, reason, next(iter(partitions), None), column, reference)]
    elif reason is not None or column or reference:
        raise UsageError("A doubt needs --reason, and concerns one partition or the whole asset.")
    else:
        found = [each for each in all_feedback(context) if not keys or each.partition in list(map(str, partitions))]
    with Output(as_json, "Id", "Partition", "Column", "By", "Doubt", "Reference", "Ruling") as output:
        for each in found:
            ruled = each.ruled and f"{each.ruling} by {each.ruled.by}: {each.ruled.reason}"
            row = (each.id, each.partition, each.column, each.by, each.reason, each.reference, ruled)
            output.add(each, row)
        if not found:
            output.note("There is no feedback.")


@command
def alerts_command(contract: ContractPath, keys: Keys = None, as_json: AsJson = False) -> None:
    """List the open alerts."""
    context, partitions = open_partitions(contract, keys, default="empty")
    alerts = context.asset_log.state().alerts
    _show_alerts([each for each in alerts if not keys or each.partition in map(str, partitions)], as_json)


@command
def ack_command(
    contract: ContractPath,
    keys: Keys = None,
    alert_id: Annotated[str | None, Option("--id", help="One alert.")] = None,
    reason: Annotated[str | None, Option(help="What is being done, for the ledger.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help=f"Silence the same cause. {_TIME}")] = None,
    as_json: AsJson = False,
) -> None:
    """Take on open alerts, so that they do not escalate. Without -p or --id, all of them."""
    context, partitions = open_partitions(contract, keys, default="empty")
    end = _parse_until(context, until) if until else None
    _show_alerts(acknowledge(context, [each.key for each in partitions], alert_id, reason, end), as_json)


def _parse_until(context: AssetContext, text: str) -> datetime:
    try:
        return parse_end(text, context.now(), context.asset.partitioning.zone)
    except ValueError as error:
        raise UsageError(f"--until: {error}") from None


def _show_alerts(found: list[OpenAlert], as_json: bool) -> None:
    with Output(as_json, "Id", "Partition", "Cause", "Raised (UTC)", "State", "Reason") as output:
        for each in found:
            taken = each.acknowledged_by and f"acknowledged by {each.acknowledged_by}"
            state = taken or ("escalated" if each.escalated else "sent" if each.sent_at else "not sent")
            row = (each.id, each.partition, each.cause, f"{each.raised_at:%Y-%m-%d %H:%M}", state, each.reason)
            output.add(each, row)
        if not found:
            output.note("No alert is open.")
