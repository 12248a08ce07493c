"""The ledger as files, `ledger/LOG/0000000001.json`, with the versions' details and the pointers `current/KEY.json`."""

import json
import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass

from airflow_readiness_provider.errors import AccessError, ContractError, DamagedLedgerError, StoreError
from airflow_readiness_provider.files.ports import Pointer, Texts
from airflow_readiness_provider.ledger.asset_state import ASSET_LOG
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.ledger.ports import Guard

_ENTRY = re.compile(r"(\d{10})\.json")

# Below `data/`, since that is the one place in which a store's IAM policy allows deleting.
_FOLDER = "data/_details"

HIDDEN = "_readiness"
"""The folder in which a store that began as a Delta table keeps everything. VACUUM passes over such a name."""

# The pointer has a format of its own, since other people's programs read it.
FORMAT = 1


@dataclass(frozen=True)
class FileLedger:
    """A ledger in named texts, such as the files of a folder.

    `ledger/LOG/hint.json` and the pointer `current/LOG.json` are written after the entry that they name. So they may
    lag or be lost, and one that names an entry that does not exist proves that entry lost.
    """

    blobs: Texts

    def head(self, log: str) -> str | None:
        pointed, hint = self.pointed(log), self._hint(log)
        number = max(pointed, hint)
        head = self.entry(log, number) if number else None
        if number and head is None:
            raise DamagedLedgerError.of(log, number, f"its {'pointer' if number == pointed else 'hint'} names it")
        if hint and hint == number and self.entry(log, number + 1) is None:
            return head
        # The hint is behind or lost, so the first absent entry may be a gap and not the end.
        last = number if hint else 0
        for later in self.numbers(log, after=last):
            # A listing can pass over an entry that is written while it runs.
            if lost := next((each for each in range(last + 1, later) if self.entry(log, each) is None), None):
                raise DamagedLedgerError.of(log, lost, f"entry {later} exists")
            last = later
        if log == ASSET_LOG and not last:
            self._refuse_second_ledger()
        return self.entry(log, last) if last > number else head

    def _refuse_second_ledger(self) -> None:
        if self.blobs.read(f"{HIDDEN}/ledger/{ASSET_LOG}/{_name(1)}") is not None:
            raise ContractError(
                f"This store is a Delta table, with its ledger in the folder {HIDDEN}. Write the store as "
                "{path: …, delta: true}."
            )

    def commit(self, entry: Entry, guard: Guard) -> bool:
        """Append an entry that makes a version live. Its pointer follows later."""
        guard()
        return self.append(entry.partition, entry.number, entry.model_dump_json())

    def entry(self, log: str, number: int) -> str | None:
        return self.blobs.read(f"ledger/{log}/{_name(number)}")

    def append(self, log: str, number: int, text: str) -> bool:
        if not self.blobs.create(f"ledger/{log}/{_name(number)}", text):
            return False
        # The entry is committed, whatever becomes of the hint.
        with suppress(StoreError, AccessError):
            self.blobs.replace(f"ledger/{log}/hint.json", str(number))
        return True

    def logs(self) -> list[str]:
        return sorted({*self.blobs.folders("ledger"), *self._pointers()})

    def marks(self) -> dict[str, Hashable]:
        folder_marks = getattr(self.blobs, "folder_marks", None)
        if folder_marks is None:
            return dict.fromkeys(self.logs())
        return {**dict.fromkeys(self._pointers()), **folder_marks("ledger")}

    def _pointers(self) -> list[str]:
        return [name.removesuffix(".json") for name in self.blobs.files("current") if name.endswith(".json")]

    def numbers(self, log: str, after: int = 0) -> list[int]:
        names = self.blobs.files(f"ledger/{log}", _name(after))
        return [int(found[1]) for name in names if (found := _ENTRY.fullmatch(name))]

    def highest_known(self, log: str) -> int:
        return max(self.pointed(log), self._hint(log), *self.numbers(log)[-1:])

    def pointed(self, log: str) -> int:
        """The number of the entry that the partition's pointer names, or 0."""
        if log == ASSET_LOG:
            return 0
        with suppress(ValueError, TypeError, KeyError, OverflowError):
            return max(0, int(json.loads(self.blobs.read(f"current/{log}.json") or "{}")["entry"]))
        return 0

    def _hint(self, log: str) -> int:
        with suppress(ValueError):
            return max(0, int(self.blobs.read(f"ledger/{log}/hint.json") or "0"))
        return 0


def _name(number: int) -> str:
    return f"{number:010d}.json"


@dataclass(frozen=True)
class FileDetails:
    """The details of a folder or S3 store, or of Iceberg's ledger: `data/_details/KEY/VERSION/NAME.json`."""

    blobs: Texts

    def write(self, key: str, version: str, name: str, text: str) -> None:
        self.blobs.create(f"{_FOLDER}/{key}/{version}/{name}.json", text)

    def read(self, key: str, version: str, name: str) -> str | None:
        return self.blobs.read(f"{_FOLDER}/{key}/{version}/{name}.json")

    def versions(self, key: str) -> list[str]:
        return self.blobs.folders(f"{_FOLDER}/{key}")

    def delete(self, key: str, version: str) -> None:
        self.blobs.delete_folder(f"{_FOLDER}/{key}/{version}")


def pointer_to(live: Entry | None) -> Pointer | None:
    if live is None or live.content is None:
        return None
    pointer = {
        "format": FORMAT,
        "asset": live.asset,
        "partition": live.partition,
        "version": live.version,
        "entry": live.number,
        "published_at": live.at.isoformat(),
        "degraded": live.degraded,
        "rows": live.content.rows,
        "files": [file.path for file in live.content.files],
    }
    if live.content.key_column:
        pointer["key_column"] = live.content.key_column
    return live.number, json.dumps(pointer, indent=2) + "\n"
