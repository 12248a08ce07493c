"""The task that deletes old versions, as `readiness gc` does."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.compat.sdk import BaseOperator, Context
from airflow_readiness_provider.contract.catalog import Target, contracts_of
from airflow_readiness_provider.errors import ContractError, ReadinessError, StoreError
from airflow_readiness_provider.models import validated
from airflow_readiness_provider.recovery.gc import Collected, Retention, expire_old_snapshots, gc
from airflow_readiness_provider.runtime.assets import asset_context

MAX_LISTED = 100
_MAX_PROBLEMS = 5


class CleanupOperator(BaseOperator):
    """An operator that deletes old versions and abandoned staging data, and never a live version.

    It goes on past a partition or an asset that fails, and fails at the end. It emits no asset event. Its XCom has
    the numbers of `partitions`, `versions` and `unknown` versions, and lists the first 100 versions as `collected`.

    >>> cleanup = CleanupOperator(task_id="cleanup", contracts="orders.yaml", retention="30d")

    :param contracts: a folder, a contract, or a list of these
    :param retention: how long a version is kept after it was replaced or rejected
    :param abandoned_after: a publish that began this long ago counts as dead
    :param shadows: also delete shadows past the retention
    :param expire_snapshots: on Iceberg, also give up snapshots older than the retention
    :param dry_run: list what would be deleted, and change nothing
    :param kwargs: Airflow's own, such as `task_id`, `retries` and `trigger_rule`
    """

    def __init__(
        self,
        *,
        contracts: Target | Sequence[Target],
        retention: str | timedelta = "7d",
        abandoned_after: str | timedelta = "1d",
        shadows: bool = False,
        expire_snapshots: bool = False,
        dry_run: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.contracts = contracts_of(contracts)
        if not self.contracts:
            raise ContractError(f"{self.task_id}: contracts= is an empty list. Name a contract, or a folder of them.")
        limits = {"retention": retention, "abandoned_after": abandoned_after, "shadows": shadows}
        self.policy = validated(Retention, limits, self.task_id)
        self.expire_snapshots = expire_snapshots
        # Airflow's operators have a method of the argument's name.
        self.plan_only = dry_run

    def execute(self, context: Context) -> dict[str, Any]:
        problems: list[str] = []
        done: list[tuple[str, Collected]] = []
        for contract in self.contracts:
            with self._noting(problems, contract.asset.id):
                for each in self._clean(asset_context(contract, context), problems):
                    done.append((contract.asset.id, each))
        collected = [
            {"asset_id": asset_id, "partition": each.partition, **version.model_dump(mode="json")}
            for asset_id, each in done
            for version in each.collected
        ]
        self.log.info("Versions %s: %s", "to delete" if self.plan_only else "deleted", len(collected))
        if problems:
            shown = " ".join(problems[:_MAX_PROBLEMS])
            raise StoreError(f"The clean-up went on past {len(problems):,} failure(s), all in this log. {shown}")
        return {
            "dry_run": self.plan_only,
            "partitions": len(done),
            "versions": len(collected),
            "unknown": sum(len(each.unknown) for _, each in done),
            "collected": collected[:MAX_LISTED],
        }

    def _clean(self, asset: AssetContext, problems: list[str]) -> Iterator[Collected]:
        earlier = len(problems)
        for partition in asset.recorded_partitions(any_day=True):
            place = f"{asset.asset.id} {partition}"
            with self._noting(problems, place):
                done = gc(asset, partition, self.policy, dry_run=self.plan_only)
                for each in done.collected:
                    verb = "would delete" if self.plan_only else "deleted"
                    self.log.info("%s: %s %s, %s since %s", place, verb, each.version, each.role, each.since)
                for version in done.unknown:
                    self.log.warning("%s: the ledger does not know version %s, so it is left alone.", place, version)
                yield done
        if self.expire_snapshots and not self.plan_only and len(problems) == earlier:
            expire_old_snapshots(asset, self.policy)

    @contextmanager
    def _noting(self, problems: list[str], place: str) -> Iterator[None]:
        """Log an error and go on. A task's timeout or termination is no `Exception`, so it still ends the task."""
        try:
            yield
        except Exception as error:
            problems.append(f"{place}: {error}")
            self.log.error("%s", problems[-1], exc_info=not isinstance(error, ReadinessError))
