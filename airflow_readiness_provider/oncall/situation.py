"""What a person sees of some partitions when they decide, and the token by which their action is bound to that."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.errors import PartitionError
from airflow_readiness_provider.ledger.asset_log import partition_named
from airflow_readiness_provider.ledger.asset_state import AssetState, Mark, OpenAlert, RequestedRun
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.models import digest
from airflow_readiness_provider.oncall.ports import ACTIVE, Runs
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.publishing.past import rules_with_history

ActionName = Literal[
    "acknowledge", "waive", "hold", "release", "promote", "rollback", "start_run", "clear_run",
    "mark_incident", "accept_new_normal", "unmark",
]  # fmt: skip
MAX_RANGE = 400


@dataclass(frozen=True)
class Situation:
    """The asset's state and the latest entries of the chosen partitions. With none, it is about the whole asset.

    :param last_event: the number of the latest entry in the asset's log
    """

    context: AssetContext
    partitions: list[Partition]
    heads: list[Entry | None]
    state: AssetState
    last_event: int

    @classmethod
    def read(cls, context: AssetContext, keys: str | None, state: AssetState | None = None) -> Self:
        """`keys` is a key, or a range `FIRST..LAST`."""
        partitions = [] if keys is None else context.asset.partitioning.parse_range(keys)
        if len(partitions) > MAX_RANGE:
            raise PartitionError(f"That is more than the limit of {MAX_RANGE} partitions. Name a shorter range.")
        heads = [context.log(each).head() for each in partitions]
        latest = context.asset_log.head()
        return cls(context, partitions, heads, state or context.asset_log.state(), latest.number if latest else 0)

    @property
    def keys(self) -> list[str]:
        return [each.key for each in self.partitions]

    @property
    def name(self) -> str | None:
        """The key or the range."""
        if len(self.partitions) > 1:
            return f"{self.partitions[0]}..{self.partitions[-1]}"
        return self.partitions[0].key if self.partitions else None

    @property
    def only_head(self) -> Entry | None:
        return self.heads[0] if len(self.heads) == 1 else None

    @property
    def alerts(self) -> list[OpenAlert]:
        keys = set(self.keys)
        return [each for each in self.state.alerts if not keys or each.partition in keys]

    @property
    def marks(self) -> list[Mark]:
        keys = set(self.keys)
        return [each for each in self.state.marks if each.partition in keys]

    @cached_property
    def gates_with_history(self) -> frozenset[str]:
        return frozenset(rules_with_history(self.context.contract))

    @cached_property
    def runs(self) -> list[RequestedRun]:
        """Those that people asked for, and that cover any of the partitions."""
        return list(filter(self._overlaps, self.state.runs)) if self.partitions else []

    def active_run(self, runs: Runs) -> RequestedRun | None:
        """The first of those that is still queued or running."""
        return next((each for each in self.runs if runs.state(each.dag_id, each.run_id) in ACTIVE), None)

    def _overlaps(self, run: RequestedRun) -> bool:
        """By time, since the keys of an hour that comes twice may sort the other way."""
        first, last = (partition_named(self.context.asset, key) for key in (run.first, run.last))
        if first is None or last is None:
            return False
        return first.start <= self.partitions[-1].start and self.partitions[0].start <= last.start

    def token(self, action: ActionName, *choice: object) -> str:
        """A digest of what the action depends on. It changes with any version, and once the action is done."""
        versions = [_versions(each) for each in self.heads]
        decided = {
            "acknowledge": [(each.id, each.acknowledged_by) for each in self.alerts],
            "waive": [each for each in self.state.waivers if any(map(each.covers, self.keys))],
            "start_run": self.runs,
            "clear_run": self.runs,
            **dict.fromkeys(("mark_incident", "accept_new_normal", "unmark"), self.marks),
        }
        holds = [self.state.freeze, *map(self.state.withdrawal, self.keys)]
        return digest(self.context.asset.id, self.name, action, choice, versions, holds, decided.get(action))


def _versions(head: Entry | None) -> tuple[int | None, str | None]:
    if head is None:
        return None, None
    return head.live.entry if head.live else None, head.latest_kept("shadow", "rejected")
