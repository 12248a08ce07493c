"""What a source saw of one input partition: the producer's completion signal, and the data itself."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self


@dataclass(frozen=True)
class DataFile:
    """A file of a partition. `path` is relative to its folder, and `tag` changes whenever the content does."""

    path: str
    size: int
    modified: datetime
    tag: str


@dataclass(frozen=True)
class Manifest:
    """A completion signal in which the producer says which partition, version and row count it finished.

    `remark` is shown with the state and never recorded, since not every reader of the waiting asset may see it.
    """

    partition: str | None
    state: str | None
    version: str | None
    rows: int | None
    files: tuple[tuple[str, int | None], ...] | None = None
    written: datetime | None = None
    degraded: bool = False
    remark: str = ""

    @property
    def complete(self) -> bool:
        return (self.state or "").strip().upper() == "COMPLETE"


@dataclass(frozen=True)
class Marker:
    """A completion signal that says only "done". S3A's marker also names some files, and may admit a failure.

    A `shared` marker lies above the partition's folder, so another partition's job may have written it.
    `names_partition` is what its list of files says of that, and None if it has none or the list is cut short.
    `uncommitted` are files that a job has written and not yet moved into the folder.
    """

    name: str
    written: datetime
    some_files: tuple[str, ...] = ()
    succeeded: bool = True
    shared: bool = False
    names_partition: bool | None = None
    uncommitted: tuple[str, ...] = ()

    @property
    def foreign(self) -> bool:
        """Whether it is proven to be the marker of a job that did not write this partition."""
        return self.names_partition is False

    @property
    def weakness(self) -> str | None:
        if not self.shared or self.names_partition:
            return None
        return f"{self.name} does not name this partition, so it may be the marker of another partition's job"


@dataclass(frozen=True)
class Condition:
    """The user's condition on the rows, which stands in for a producer's completion signal.

    `detail` says what was expected, and holds no value of a row. `measured` says what was found, and may hold one.
    """

    held: bool
    detail: str
    measured: str = ""


@dataclass(frozen=True)
class Delivery:
    """What has arrived, where the producer does not say when it is done. A proof that was not asked for is None.

    :param where: what messages call the place
    :param arrived: the names of the whole files, or of the commits
    :param written: the time of the newest of them
    :param expected: how many make one delivery
    :param newest_wins: whether a later delivery replaces an earlier one
    :param tied: files of which it cannot be told whether they belong to the latest delivery
    :param unfinished: files that are still being written, or that a job has not committed
    :param unmatched: files that lie there under a name that the pattern nearly matches
    :param quiet_at: when the place will have been quiet for long enough, if that is still to come
    :param moved_on: whether a later partition has data
    """

    where: str
    arrived: tuple[str, ...] = ()
    written: datetime | None = None
    expected: int | None = None
    newest_wins: bool = False
    tied: tuple[str, ...] = ()
    unfinished: tuple[str, ...] = ()
    unmatched: tuple[str, ...] = ()
    quiet_at: datetime | None = None
    moved_on: bool | None = None


RunOutcome = Literal["allowed", "pending", "failed", "skipped"]


@dataclass(frozen=True)
class UpstreamRun:
    """The state of another DAG's run. With `final`, the user asked that this outcome end the wait."""

    what: str
    outcome: RunOutcome
    final: bool = False


@dataclass(frozen=True)
class Absent:
    """A look-up that worked and found no completion signal. `what` names what it looked for."""

    what: str


@dataclass(frozen=True)
class Fault:
    """A look-up that itself failed."""

    message: str


@dataclass(frozen=True)
class Data:
    """What was seen of the data. `rows` is None until the signal makes counting worthwhile, or a Fault if it failed."""

    rows: int | Fault | None
    files: tuple[DataFile, ...] | None = None
    versions: tuple[str, ...] = ()


CompletionSignal = Manifest | Marker | Condition | Delivery | UpstreamRun | Absent | Fault


@dataclass(frozen=True)
class Evidence:
    """One inspection of an input partition. Two have the same `fingerprint` exactly when signal and data are alike.

    A `delivery` must hold besides the signal. `chosen` names the files to read, where the location does not.
    """

    signal: CompletionSignal
    data: Data | Fault
    fingerprint: str | None = None
    snapshot_id: str | None = None
    delivery: Delivery | None = None
    chosen: tuple[str, ...] | None = None

    @classmethod
    def of_fault(cls, cause: Exception | str) -> Self:
        """The evidence of an inspection that failed before it saw anything."""
        return cls(Fault(str(cause)), Data(None))

    @property
    def fault(self) -> Fault | None:
        """The first look-up that failed."""
        parts = (self.signal, self.data, self.data.rows if isinstance(self.data, Data) else None)
        return next((each for each in parts if isinstance(each, Fault)), None)
