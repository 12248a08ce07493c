"""A partition's log. Each entry carries the whole state, so the head alone answers what is live."""

import json
import uuid
from datetime import datetime
from typing import Literal, TypeVar

from pydantic import Field, JsonValue, ValidationError

from airflow_readiness_provider.errors import RECOVER, ConflictError, DamagedLedgerError, FormatError, UnavailableError
from airflow_readiness_provider.gates.results import GateResult
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.readiness.pins import Pin, Pins
from airflow_readiness_provider.schema.rows import Content

E = TypeVar("E", bound="Logged")
FORMAT = 2
Kind = Literal[
    "staged",
    "published",
    "rejected",
    "shadow",
    "failed",
    "not_ready",
    "promoted",
    "rolled_back",
    "adopted",
    "collected",
    "repaired",
]
Role = Literal["staged", "rejected", "shadow", "replaced", "failed", "orphaned"]
MAKES_LIVE: tuple[Kind, ...] = ("published", "promoted", "rolled_back", "adopted")
_ROLE_AFTER: dict[Kind, Role] = {"staged": "staged", "rejected": "rejected", "shadow": "shadow", "failed": "failed"}
# The roles that a version may have when an entry of this kind is appended for it.
_ROLES_BEFORE: dict[Kind, tuple[Role, ...]] = {
    "published": ("staged",),
    "adopted": ("staged",),
    "rejected": ("staged",),
    "shadow": ("staged",),
    "promoted": ("shadow", "rejected"),
    "rolled_back": ("replaced",),
}


class Author(Record):
    """Who acts, and in which run. The run's own times are kept apart from the partition's and the entry's."""

    actor: str
    run_id: str
    dag_id: str | None = None
    task_id: str | None = None
    logical_date: datetime | None = None
    run_after: datetime | None = None
    log_url: str | None = None


class Change(Record):
    """What a writer wants to record. `base` is the version that was live when it started.

    `origin` is the number of the entry whose description of the version a rollback or a promotion repeats. A
    `retryable` failure lay in neither the rows nor the contract, so the same run can work when tried again.
    `details` names the text, kept with the version, that holds what this entry may not: values of rows.

    A version `by_job` was written by a user's own job, which is costly to repeat. So it stays staged when its publish
    fails, and once rejected it can be staged again, with the rejection as its `origin`.
    """

    kind: Kind
    version: str | None = None
    base: str | None = None
    origin: int | None = None
    reason: str | None = None
    retryable: bool = Field(False, alias="passing")
    content: Content | None = None
    pins: tuple[Pin, ...] = ()
    rule_version: str | None = None
    results: tuple[GateResult, ...] = ()
    metrics: dict[str, JsonValue] = Field(default_factory=dict)
    seconds: dict[str, float] = Field(default_factory=dict)
    collected: tuple[str, ...] = ()
    details: str | None = None
    by_job: bool = False

    @property
    def degraded(self) -> bool:
        return any(pin.degraded for pin in self.pins)

    @property
    def rows(self) -> int:
        return self.content.rows if self.content else 0


class Live(Record):
    """A partition's live version. `entry` is the number of the entry that made it live, which also describes it."""

    version: str
    entry: int
    since: datetime


class Kept(Record):
    """A version that is stored and not live. `entry` describes it, and `since` is when it took this role."""

    version: str
    role: Role
    entry: int
    since: datetime


class FailedAttempt(Record):
    """The most recent failed attempt after the last publish."""

    kind: Kind
    entry: int
    reason: str | None = None
    retryable: bool = Field(False, alias="passing")


class Logged(Record):
    """What every entry of every log has. A repair lists the numbers of the entries that are gone in `lost`."""

    format: int = FORMAT
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    asset: str
    number: int
    at: datetime
    author: Author
    lost: tuple[int, ...] = ()


class Entry(Change, Logged):
    """A change as recorded, with the partition's state after it."""

    partition: str
    live: Live | None = None
    kept: tuple[Kept, ...] = ()
    last_failure: FailedAttempt | None = Field(None, alias="setback")
    first_live_at: datetime | None = None

    @property
    def inputs(self) -> Pins:
        return Pins(partition=self.partition, inputs=self.pins)

    @property
    def started_from(self) -> str | None:
        """For a `staged` entry, the version that was live when its own was first staged."""
        if self.origin:
            return self.base
        return self.live.version if self.live else None

    def stored_content(self, quarantined: bool) -> Content:
        """The version's content. Raises UnavailableError unless it has such rows."""
        if self.content is None or (quarantined and not self.content.quarantined):
            raise UnavailableError(
                f"Version {self.version} of {self.partition} has no {'quarantined ' * quarantined}rows."
            )
        return self.content

    def find_kept(self, version: str | None) -> Kept | None:
        return next((each for each in self.kept if each.version == version), None)

    def latest_kept(self, *roles: Role, since_live: bool = False) -> str | None:
        """The latest kept version in one of these roles. With `since_live`, only one that is newer than the live."""
        since = self.live.entry if self.live and since_live else 0
        found = [each for each in self.kept if each.role in roles and each.entry > since]
        return max(found, key=lambda each: each.entry).version if found else None


def advance(head: Entry | None, change: Change, *, asset: str, partition: str, author: Author, at: datetime) -> Entry:
    """The entry that follows `head`. Raises ConflictError if the change no longer applies."""
    number = head.number + 1 if head else 1
    live, last_failure = (head.live, head.last_failure) if head else (None, None)
    kept = {each.version: each for each in head.kept} if head else {}
    version = change.version or ""
    _check_applies(change, partition, live, kept.get(version))
    if change.kind in MAKES_LIVE:
        del kept[version]
        if live:
            kept[live.version] = Kept(version=live.version, role="replaced", entry=live.entry, since=at)
        live, last_failure = Live(version=version, entry=number, since=at), None
    elif change.kind == "collected":
        if taken := [each for each in change.collected if each not in kept]:
            raise ConflictError(f"Version {taken[0]} of {partition} is live or already collected. Run gc again.")
        kept = {name: each for name, each in kept.items() if name not in change.collected}
    elif change.kind == "staged" or (version in kept and kept[version].role == "staged" and _ends_staging(change)):
        kept[version] = Kept(version=version, role=_ROLE_AFTER[change.kind], entry=number, since=at)
    # A rejection stays the news until something goes live: a rerun that is merely late or broken does not undo it.
    was_rejected = last_failure is not None and last_failure.kind == "rejected"
    if change.kind == "rejected" or (change.kind in ("failed", "not_ready") and not was_rejected):
        last_failure = FailedAttempt(kind=change.kind, entry=number, reason=change.reason, retryable=change.retryable)
    return Entry(
        **{name: getattr(change, name) for name in Change.model_fields},
        asset=asset,
        partition=partition,
        number=number,
        at=at,
        author=author,
        live=live,
        kept=tuple(kept.values()),
        last_failure=last_failure,
        first_live_at=(head and head.first_live_at) or (at if live else None),
    )


def _ends_staging(change: Change) -> bool:
    return change.kind in _ROLE_AFTER and not (change.kind == "failed" and change.by_job)


def _check_applies(change: Change, partition: str, live: Live | None, kept: Kept | None) -> None:
    serving, version = live.version if live else None, change.version
    if change.kind in MAKES_LIVE and serving != change.base:
        raise ConflictError(
            f"Another writer made {serving or 'nothing'} live for {partition} after this one started from "
            f"{change.base or 'nothing'}. That version stays; run again to replace it."
        )
    role = "live" if live and version == serving else kept.role if kept else None
    if change.kind == "staged" and change.origin:
        if kept is None or (kept.role, kept.entry) != ("rejected", change.origin):
            raise ConflictError(f"Another writer took version {version} of {partition} first. Run again.")
    elif change.kind == "staged" and role:
        raise ConflictError(f"{partition} already has a version {version}. Run again to get a new one.")
    if change.kind in _ROLES_BEFORE and role not in _ROLES_BEFORE[change.kind]:
        if role is None:
            raise ConflictError(
                f"Version {version} of {partition} is gone: gc collected it. Publish the partition again."
            )
        raise ConflictError(
            f"Version {version} of {partition} is {role}, and '{change.kind}' needs one that is "
            f"{' or '.join(_ROLES_BEFORE[change.kind])}. `readiness history` lists the versions."
        )


def decode(model: type[E], text: str, where: str) -> E:
    """An entry from its stored JSON. A later format is refused by name."""
    try:
        found = json.loads(text)
        if isinstance(found, dict) and isinstance(found.get("format"), int) and found["format"] > FORMAT:
            raise FormatError(
                f"The ledger of {where} has format {found['format']}, and this release reads up to format {FORMAT}. "
                "Upgrade airflow-readiness-provider."
            )
        return model.model_validate(found)
    except (json.JSONDecodeError, ValidationError) as error:
        problem = str(error).splitlines()[0]
        raise DamagedLedgerError(f"A ledger entry of {where} is damaged ({problem}). {RECOVER}") from None
