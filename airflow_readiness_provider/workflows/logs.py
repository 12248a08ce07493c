"""Reading and appending ledger entries, with the retries that every store needs."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, Generic, TypeVar

from pydantic import JsonValue

from airflow_readiness_provider.errors import ContractError, FormatError, OutcomeUnknownError, StoreError
from airflow_readiness_provider.model.asset_log import ASSET_LOG, AssetEntry, AssetState
from airflow_readiness_provider.model.ledger import Author, Change, Entry, Logged, advance, decode
from airflow_readiness_provider.ports import Ledger

E = TypeVar("E", bound=Logged)
MAX_RACES = 200
MAX_FAULTS = 3


@dataclass(frozen=True)
class _Log(Generic[E]):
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
            raise FormatError(
                f"Entry {number} of {self.asset} {self.name} is gone from the ledger. Restore it from a backup."
            )
        return self._decode(text)

    def backwards(self) -> Iterator[E]:
        """The entries, latest first, read as they are asked for."""
        if head := self.head():
            yield head
            yield from map(self.entry, range(head.number - 1, 0, -1))

    def entries(self) -> list[E]:
        return list(self.backwards())[::-1]

    def _decode(self, text: str) -> E:
        entry = decode(self.model, text, f"{self.asset} {self.name}")
        if entry.asset != self.asset:
            raise ContractError(
                f"This store belongs to {entry.asset}, not {self.asset}. Give each asset its own store."
            )
        return entry  # type: ignore[return-value]

    def _append(self, following: Callable[[E | None], E | None]) -> E | None:
        """Append what `following` makes of the head, asking it again whenever another writer was first."""
        for race in range(MAX_RACES):
            entry = following(self.head())
            if entry is None or self._write(entry):
                return entry
            time.sleep(random.uniform(0, min(0.002 * race, 0.1)))
        raise StoreError(f"Other writers were first {MAX_RACES} times in {self.asset} {self.name}. Run fewer at once.")

    def _write(self, entry: E) -> bool:
        """Whether the entry is in the log. A refusal or an error can hide our own write, so the entry is read back."""
        text, failure = entry.model_dump_json(), None
        for attempt in range(MAX_FAULTS):
            time.sleep(0.05 * attempt)
            try:
                if self.ledger.append(self.name, entry.number, text):
                    return True
            except StoreError as error:
                failure = error
            try:
                stored = self.ledger.entry(self.name, entry.number)
            except StoreError as error:
                stored, failure = None, error
            if stored is not None:
                return self._decode(stored).id == entry.id
        # Even an entry that is absent now may be on its way, in a request that timed out.
        raise OutcomeUnknownError(
            f"{failure or 'The store refused the write.'} Entry {entry.number} of {self.asset} {self.name} "
            "may or may not be recorded; `readiness history` tells."
        )


class PartitionLog(_Log[Entry]):
    """`name` is the partition's key."""

    model = Entry

    def append(self, change: Change, author: Author, at: datetime) -> Entry:
        """Raises ConflictError if the change no longer applies."""
        entry = self.append_decided(lambda head: change, author, at)
        assert entry is not None
        return entry

    def append_decided(
        self, decide: Callable[[Entry | None], Change | None], author: Author, at: datetime
    ) -> Entry | None:
        """Record what `decide` makes of exactly the entry before it. If it gives None, nothing is recorded."""

        def following(head: Entry | None) -> Entry | None:
            change = decide(head)
            if change is None:
                return None
            return advance(head, change, asset=self.asset, partition=self.name, author=author, at=at)

        return self._append(following)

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


class AssetLog(_Log[AssetEntry]):
    model = AssetEntry

    def __init__(self, ledger: Ledger, asset: str) -> None:
        super().__init__(ledger, asset, ASSET_LOG)

    def state(self) -> AssetState:
        head = self.head()
        return head.state if head else AssetState()

    def append(
        self,
        kind: str,
        update: Callable[[AssetState], AssetState | None],
        author: Author,
        at: datetime,
        *,
        partition: str | None = None,
        reason: str | None = None,
        details: dict[str, JsonValue] | None = None,
    ) -> AssetEntry | None:
        """Record the state that `update` makes of the latest one. If it gives None, nothing is recorded."""

        def following(head: AssetEntry | None) -> AssetEntry | None:
            state = update(head.state if head else AssetState())
            if state is None:
                return None
            return AssetEntry(
                asset=self.asset,
                number=head.number + 1 if head else 1,
                at=at,
                author=author,
                kind=kind,
                partition=partition,
                reason=reason,
                details=details or {},
                state=state,
            )

        return self._append(following)
