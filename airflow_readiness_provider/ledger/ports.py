"""What publishing needs from a store. A new kind of store implements `Store`."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.gates.ports import Engine
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.readiness.ports import Sources
from airflow_readiness_provider.schema.rows import Content, Input, Rows, StoredRows

if TYPE_CHECKING:
    import pyarrow
    from sqlglot import exp

KnownTypes = dict[str, dict[str, str]]
"""The column types of each text input, by the input's name."""

Guard = Callable[[], None]
"""Raises one of this package's errors if a commit must no longer happen."""


def unguarded() -> None:
    """The guard of an entry that depends on nothing but its own log."""


class Workspace(Engine, Protocol):
    """Where one version of one partition is built and gated."""

    def stage(self, version: str, rows: Rows) -> Content:
        """Store `rows` as an immutable version, with the partition column, and make it the table `staged`.

        With `SealedRows` it may be called again for the same version, and then starts over from the job's rows.
        """

    def attach(self, entry: Entry) -> None:
        """Make a stored version the table `staged`."""

    def quarantine(self, conditions: Mapping[str, exp.Expr]) -> Content:
        """Move the staged rows for which any condition is true to the side table, naming it in `_failed_gates`."""


class Ledger(Protocol):
    """Append-only logs of JSON texts, numbered from 1. Methods raise StoreError or AccessError."""

    def head(self, log: str) -> str | None:
        """The latest entry, at a cost that does not grow with the log. Raises DamagedLedgerError if that is lost."""

    def entry(self, log: str, number: int) -> str | None: ...

    def append(self, log: str, number: int, text: str) -> bool:
        """Write entry `number`. Of all writers that try, one alone gets True."""

    def logs(self) -> list[str]:
        """The names of all logs, also of those that have lost their entries."""

    def numbers(self, log: str) -> list[int]:
        """The numbers of the entries that exist, in order, whatever is lost."""

    def highest_known(self, log: str) -> int:
        """The highest number that an entry has, or that a hint or a pointer names."""


@runtime_checkable
class MarksLogs(Protocol):
    """A ledger that can tell in a few requests which of its logs have changed."""

    def marks(self) -> Mapping[str, Hashable]:
        """For each of `logs()`, a value that changes whenever the log does, or None if there is none to rely on."""


class Details(Protocol):
    """Texts that may hold values of a version's rows. Unlike the ledger's entries, they go when the version goes."""

    def write(self, key: str, version: str, name: str, text: str) -> None: ...

    def read(self, key: str, version: str, name: str) -> str | None: ...

    def versions(self, key: str) -> list[str]: ...

    def delete(self, key: str, version: str) -> None: ...


class Store(Protocol):
    """One asset's versions, its ledger, and what readers without this package open."""

    @property
    def ledger(self) -> Ledger: ...

    @property
    def details(self) -> Details: ...

    def shown(self, key: str) -> int:
        """The number of the entry whose version outside readers see, or 0."""

    def workspace(
        self, partition: Partition, inputs: Sequence[Input], known_types: KnownTypes
    ) -> AbstractContextManager[Workspace]:
        """`known_types` gives each text input's earlier column types, and is updated with those that were read."""

    def commit(self, entry: Entry, guard: Guard) -> bool:
        """Append an entry that makes a version live, with the result of `Ledger.append`.

        A store that can moves its outside readers in the same transaction. Raises InputError, with nothing written, if
        they could not be given this version.

        :param guard: call it after any slow step or wait for a lock. If it raises, write nothing.
        """

    def sync_readers(self, key: str) -> None:
        """Make what outside readers open follow the partition's head. It never moves back, and is safe to repeat."""

    def check_whole(self, entry: Entry) -> None:
        """Raise LostRowsError unless the store still has all rows of the version that this entry describes."""

    def rows(self, entries: Sequence[Entry]) -> StoredRows:
        """The rows of the versions that these entries describe. Raises LostRowsError if one is not whole."""

    def read(self, entry: Entry, *, quarantined: bool = False) -> pyarrow.RecordBatchReader:
        """A version's rows, or those that it set aside: all of them, or an error."""

    def versions(self, key: str) -> list[str]:
        """Every version of the partition that has rows in the store, whatever the ledger says of it."""

    def delete(self, key: str, version: str) -> None:
        """Remove a version's rows. The ledger must already have given it up."""


@dataclass(frozen=True)
class Place:
    """Where a job writes one version: a folder or an S3 prefix, or a table's name as SQL spells it."""

    location: str | None = None
    table: str | None = None


class Places(Protocol):
    """The places that a store hands to jobs. `Store.versions` lists their versions, and `Store.delete` removes them."""

    def open(self, partition: Partition, version: str) -> Place:
        """Make an empty place that readers cannot see."""

    def empty(self, partition: Partition, version: str) -> None:
        """Make a place that is not sealed as `open` left it."""

    def count(self, partition: Partition, version: str) -> int:
        """How many data files, or rows, an open place holds."""

    def seal(self, partition: Partition, version: str) -> None:
        """Fix what the job wrote, so that no later write counts. A second call changes nothing.

        Raises InputError, and leaves the place open, if it shows that the job did not finish.
        """

    def is_sealed(self, partition: Partition, version: str) -> bool:
        """Whether the place of a version that the ledger has as `staged` is sealed."""

    def release(self, partition: Partition, version: str) -> None:
        """The version has passed its gates and is recorded. Remove whatever of the place it does not need."""


@runtime_checkable
class TakesJobs(Protocol):
    """A store to which a user's own job can write."""

    @property
    def places(self) -> Places: ...


@runtime_checkable
class Compacts(Protocol):
    """A store with upkeep of its own, which `gc` runs last."""

    def compact(self, key: str) -> None: ...

    def expire_snapshots(self, older_than: timedelta) -> None:
        """Give up the tables' past, in which deleted rows live on."""


@runtime_checkable
class ChecksPublish(Protocol):
    """A store that can tell, before anything is staged, that it could not take a partition."""

    def check_publish(self, partition: Partition) -> None: ...


@runtime_checkable
class ChecksVersion(Protocol):
    """A store whose `commit` may refuse a version's columns, which `promote` has to know before its first swap."""

    def check_version(self, entry: Entry) -> object: ...


@runtime_checkable
class Cancels(Protocol):
    """A store whose queries would outlive a killed task."""

    def cancel(self) -> None:
        """Stop the running query. It is called from a signal handler, so it must not wait for that query."""


@runtime_checkable
class Upgrades(Protocol):
    """A store with an older layout, which `readiness upgrade` brings up to date."""

    def upgrade(self) -> int:
        """Returns the number of tables that were merged."""


class Adapters(Sources, Protocol):
    """Opens the sources and stores that a contract names."""

    def store(self, asset: AssetRef) -> Store: ...
