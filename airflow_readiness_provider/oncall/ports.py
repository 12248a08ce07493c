"""What the actions need from the scheduler. Long work is left to DAG runs."""

from dataclasses import dataclass
from typing import Protocol

ACTIVE = ("queued", "running")


@dataclass(frozen=True)
class Dag:
    """A DAG that builds the asset, with what the acting user may do to its runs.

    :param own_partition: the template by which a task chooses its partition, whatever a run is asked to build
    """

    dag_id: str
    is_paused: bool
    may_start: bool
    may_clear: bool
    own_partition: str | None = None


class Runs(Protocol):
    """The runs of one asset's DAGs, for one user. `start` and `clear` raise this package's errors."""

    def dags(self) -> list[Dag]: ...

    def state(self, dag_id: str, run_id: str) -> str | None:
        """None if there is no such run."""

    def start(self, dag_id: str, run_id: str, partition: str, note: str) -> None: ...

    def clear(self, dag_id: str, run_id: str) -> None: ...
