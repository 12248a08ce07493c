"""What a source saw of one input partition: the producer's claim, and our own look at the data."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self


@dataclass(frozen=True)
class DataFile:
    """`path` is relative to the partition's folder. `tag` changes whenever the content does."""

    path: str
    size: int
    modified: datetime
    tag: str


@dataclass(frozen=True)
class Manifest:
    """The producer says which partition, version and row count it finished."""

    partition: str | None
    state: str | None
    version: str | None
    rows: int | None
    files: tuple[tuple[str, int | None], ...] | None = None
    written: datetime | None = None
    degraded: bool = False

    @property
    def complete(self) -> bool:
        return (self.state or "").strip().upper() == "COMPLETE"


@dataclass(frozen=True)
class Marker:
    """The producer says only that it is done. S3A's marker also names some of the files, and may admit a failure.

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
    """No producer speaks, and the user's condition on the rows stands in.

    `detail` says what was expected, and holds no value of a row. `measured` says what was found, and may hold one.
    """

    held: bool
    detail: str
    measured: str = ""


RunOutcome = Literal["allowed", "pending", "failed", "skipped"]


@dataclass(frozen=True)
class UpstreamRun:
    """How another DAG's run stands. With `final`, the user asked that this outcome end the wait."""

    what: str
    outcome: RunOutcome
    final: bool = False


@dataclass(frozen=True)
class Absent:
    """The look-up worked and found no claim. `what` names what it looked for."""

    what: str


@dataclass(frozen=True)
class Fault:
    """The look-up itself failed."""

    message: str


@dataclass(frozen=True)
class Data:
    """Our own look. `rows` is None until the claim makes counting worthwhile, and a Fault if counting failed."""

    rows: int | Fault | None
    files: tuple[DataFile, ...] | None = None
    versions: tuple[str, ...] = ()


CompletionSignal = Manifest | Marker | Condition | UpstreamRun | Absent | Fault


@dataclass(frozen=True)
class Evidence:
    """`fingerprint` is equal for two looks exactly when they saw the same claim and the same data."""

    signal: CompletionSignal
    data: Data | Fault
    fingerprint: str | None = None
    snapshot_id: str | None = None

    @classmethod
    def of_fault(cls, cause: Exception | str) -> Self:
        """The evidence of an inspection that failed before it saw anything."""
        return cls(Fault(str(cause)), Data(None))

    @property
    def fault(self) -> Fault | None:
        """The first look-up that failed."""
        parts = (self.signal, self.data, self.data.rows if isinstance(self.data, Data) else None)
        return next((each for each in parts if isinstance(each, Fault)), None)
