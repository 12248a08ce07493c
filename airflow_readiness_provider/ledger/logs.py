"""Reading and appending ledger entries, with the retries that every store needs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, Generic

from airflow_readiness_provider import errors
from airflow_readiness_provider.ledger.entries import Author, Change, E, Entry, Logged, advance, decode
from airflow_readiness_provider.ledger.ports import Ledger
from airflow_readiness_provider.retries import retry

MAX_RACES = 200
MAX_FAULTS = 3

Write = Callable[[E], bool]


class _LostRaceError(errors.StoreError):
    """Another writer appended an entry with this number first."""


@dataclass(frozen=True)
class Log(Generic[E]):
    """One log of the ledger, which must be that of `asset`."""

    ledger: Ledger
    asset: str
    name: str
    model: ClassVar[type[Logged]]

    def head(self) -> E | None:
        text = self.ledger.head(self.name)
        return None if text is None else self._decode(text)

    def entry(self, number: int) -> E:
        text = self.ledger.entry(self.name, number)
        if text is None:
            raise errors.DamagedLedgerError.of(f"{self.asset} {self.name}", number, "a later one exists")
        return self._decode(text)

    def backwards(self) -> Iterator[E]:
        """The entries, latest first, read as they are asked for."""
        head = self.head()
        if head is None:
            return
        yield head
        lost = set(head.lost)
        for number in range(head.number - 1, 0, -1):
            if number not in lost:
                entry = self.entry(number)
                lost.update(entry.lost)
                yield entry

    def between(self, last: int, first: int) -> list[E]:
        """The entries from `last` back to `first`."""
        try:
            return [self.entry(number) for number in range(last, max(first - 1, 0), -1)]
        except errors.DamagedLedgerError:
            # Only the later entries can tell whether a repair has accounted for the loss.
            return [each for each in self.backwards() if first <= each.number <= last]

    def entries(self) -> list[E]:
        return list(self.backwards())[::-1]

    def _decode(self, text: str) -> E:
        entry = decode(self.model, text, f"{self.asset} {self.name}")
        # In format 1, a contract that named the wrong store could record its refused tries in a partition's log.
        stray = entry.format == 1 and isinstance(entry, Entry) and entry.live is None
        if entry.asset != self.asset and not stray:
            raise errors.ContractError(
                f"This store belongs to {entry.asset}, not {self.asset}. Give each asset its own store."
            )
        return entry  # type: ignore[return-value]

    def _append(self, following: Callable[[E | None], E | None], write: Write[E] | None = None) -> E | None:
        """Append what `following` makes of the head, asking it again whenever another writer was first."""

        def append_next() -> E | None:
            entry = following(self.head())
            if entry is None or self.write(entry, write):
                return entry
            raise _LostRaceError(
                f"Other writers were first {MAX_RACES} times in {self.asset} {self.name}. Run fewer at once."
            )

        return retry(append_next, _LostRaceError, tries=MAX_RACES, pause=0.002, longest=0.1)

    def write(self, entry: E, write: Write[E] | None = None) -> bool:
        """Whether the entry is in the log. A refusal or an error can hide our own write, so the entry is read back.

        :param write: stands in for `Ledger.append`
        """

        def write_and_confirm() -> bool:
            failure: object = "The store refused the write."
            try:
                if write(entry) if write else self.ledger.append(self.name, entry.number, entry.model_dump_json()):
                    return True
            except errors.FormatError:
                raise
            except errors.StoreError as error:
                failure = error
            try:
                stored = self.ledger.entry(self.name, entry.number)
            except errors.StoreError as error:
                stored, failure = None, error
            if stored is not None:
                return self._decode(stored).id == entry.id
            # Even an entry that is absent now may be on its way, in a request that timed out.
            raise errors.OutcomeUnknownError(
                f"{failure} Entry {entry.number} of {self.asset} {self.name} may or may not be recorded; "
                "`readiness history` tells."
            )

        return retry(write_and_confirm, errors.OutcomeUnknownError, tries=MAX_FAULTS, pause=0.1)


class PartitionLog(Log[Entry]):
    """One partition's log, whose `name` is the partition's key."""

    model = Entry

    def append(self, change: Change, author: Author, at: datetime, write: Write[Entry] | None = None) -> Entry:
        """Record a change. Raises ConflictError if it no longer applies."""
        entry = self.append_decided(lambda head: change, author, at, write)
        assert entry is not None
        return entry

    def append_decided(
        self,
        decide: Callable[[Entry | None], Change | None],
        author: Author,
        at: datetime,
        write: Write[Entry] | None = None,
    ) -> Entry | None:
        """Record what `decide` makes of exactly the entry before it. If it gives None, nothing is recorded."""

        def following(head: Entry | None) -> Entry | None:
            change = decide(head)
            if change is None:
                return None
            return advance(head, change, asset=self.asset, partition=self.name, author=author, at=at)

        return self._append(following, write)

    def live(self, head: Entry | None = None) -> Entry | None:
        """The entry that describes the live version."""
        head = head or self.head()
        return self.at(head, head.live.entry) if head and head.live else None

    def describing(self, version: str) -> Entry | None:
        """The entry that describes a version that is live or kept."""
        head = self.head()
        found = head and (head.live if head.live and head.live.version == version else head.find_kept(version))
        return self.at(head, found.entry) if head and found else None

    def before(self, live: Entry) -> str | None:
        """The version that this one replaced when it first went live. A rollback does not change that."""
        while live.kind == "rolled_back" and live.origin:
            live = self.entry(live.origin)
        return live.base

    def at(self, head: Entry, number: int) -> Entry:
        return head if number == head.number else self.entry(number)
