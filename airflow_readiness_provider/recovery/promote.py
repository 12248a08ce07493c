"""Make shadows, or rejected versions whose gates are waived, live. The whole range is checked before any swap."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.errors import InputError, StoreError
from airflow_readiness_provider.ledger.asset_state import AssetState, apply_waivers
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.ledger.ports import ChecksVersion
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.publishing.commit import catch_up_readers, make_live


class Promotion(Record):
    """What `promote` did. `ready` passed its checks but was not swapped: in a dry run, or as another was `refused`."""

    partition: str
    status: Literal["promoted", "unchanged", "ready", "refused"]
    version: str | None = None
    replaced: str | None = None
    rows: int | None = None
    message: str = ""


@dataclass(frozen=True)
class _Step:
    """One partition of the range, with its live version and the one to promote."""

    partition: Partition
    live: Entry | None
    candidate: Entry | None

    def report(self, status: Literal["promoted", "unchanged", "ready", "refused"], message: str = "") -> Promotion:
        entry = self.candidate or self.live
        return Promotion(
            partition=self.partition.key,
            status=status,
            version=entry and entry.version,
            replaced=self.live.version if self.live and self.candidate else None,
            rows=entry.content.rows if entry and entry.content else None,
            message=message,
        )


def promote(
    context: AssetContext,
    partitions: Sequence[Partition],
    *,
    version: str | None = None,
    reason: str | None = None,
    allow_missing: bool = False,
    force: bool = False,
    dry_run: bool = False,
) -> Iterator[Promotion]:
    """Promote a range. Each swap is atomic, and the range is not. After a crash, the same call finishes it."""
    context.check_table()
    state = context.asset_log.state()
    steps = [_step(context, state, each, version) for each in partitions]
    refusals = [
        _refusal(context, state, step, step.candidate, force)
        if step.candidate
        else _refusal_without_shadow(step, steps, version, allow_missing)
        for step in steps
    ]
    for step, refusal in zip(steps, refusals, strict=True):
        if refusal:
            yield step.report("refused", refusal)
        elif step.candidate is None:
            if not (dry_run or any(refusals)):
                catch_up_readers(context, step.partition)
            yield step.report("unchanged", "it has no shadow to promote")
        elif dry_run or any(refusals):
            yield step.report("ready")
        else:
            make_live(context, step.partition, step.candidate, "promoted", base=step.candidate.base, reason=reason)
            yield step.report("promoted")


def _step(context: AssetContext, state: AssetState, partition: Partition, version: str | None) -> _Step:
    """The latest attempt counts. One that a promotion has since passed over does not."""
    log = context.log(partition)
    head = log.head()
    live = log.live(head)
    if head is None:
        return _Step(partition, live, None)
    waiting = [each for each in head.kept if each.role in ("shadow", "rejected")]
    if version:
        waiting = [each for each in waiting if each.version == version]
    elif live:
        overtaken_shadows = live.kind != "promoted"
        waiting = [
            each for each in waiting if each.entry > live.number or (each.role == "shadow" and overtaken_shadows)
        ]
    if not waiting:
        return _Step(partition, live, None)
    stored = log.at(head, max(each.entry for each in waiting))
    results = apply_waivers(stored.results, state.waivers_for(partition.key, context.now(), stored.version))
    return _Step(partition, live, stored.model_copy(update={"results": results}))


def _refusal(context: AssetContext, state: AssetState, step: _Step, candidate: Entry, force: bool) -> str | None:
    live = step.live
    if state.freeze:
        return f"The asset is {state.freeze.describe()}. Release it first."
    if candidate.base != (live and live.version):
        return (
            f"It was built to replace {candidate.base or 'nothing'}, and {live and live.version} has gone live since. "
            "Backfill this partition again."
        )
    # A shadow may have got past a gate by a waiver that has since ended.
    in_force = {each.gate for each in state.waivers_for(step.partition.key, context.now(), candidate.version)}
    lapsed = {each.name for each in candidate.results if each.action == "waived"} - in_force
    if blocking := [each.name for each in candidate.results if each.blocks or each.name in lapsed]:
        return f"It failed {', '.join(blocking)}, and no waiver is in force. Correct the rows, or waive that first."
    if candidate.degraded and live and not live.degraded and not force:
        return f"It is degraded ({candidate.inputs.describe_loss()}), unlike the live version. Rebuild or force it."
    try:
        context.store.check_whole(candidate)
    except StoreError as error:
        return str(error)
    if isinstance(context.store, ChecksVersion):
        try:
            context.store.check_version(candidate)
        except InputError as error:
            raise InputError(f"Nothing was promoted, because of {step.partition.key}. {error}") from None
    return None


def _refusal_without_shadow(
    step: _Step, steps: Sequence[_Step], version: str | None, allow_missing: bool
) -> str | None:
    """A partition needs no shadow if it went live after the range's first one was built, or all are promoted."""
    live = step.live
    if version:
        return None if live and live.version == version else f"{version} is no shadow or rejected version of it."
    first = min((each.candidate.at for each in steps if each.candidate), default=None)
    promoted = (each.live and each.live.kind == "promoted" for each in steps)
    if allow_missing or (live and (live.at >= first if first else any(promoted))):
        return None
    return "It has no shadow. Let the backfill finish, name a shorter range, or allow missing ones."
