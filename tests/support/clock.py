"""An asset whose clock the test sets, and whose alerts it collects."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

import pytest

from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.assets.status import status
from airflow_readiness_provider.contract.catalog import Catalog
from airflow_readiness_provider.partitioning.durations import Duration
from airflow_readiness_provider.publishing.publish import Request, publish
from airflow_readiness_provider.recovery.sweep import sweep
from tests.support.project import DAY


@dataclass
class World:
    """It starts on the morning after `DAY`. While `pager_works` is false, no alert is delivered."""

    now: datetime = datetime(2025, 9, 14, 6, tzinfo=UTC)
    pager_works: bool = True
    alerts: list = field(default_factory=list)

    def open(self, contract):
        return replace(open_asset(contract), now=lambda: self.now, notify=self._notify)

    def _notify(self, alert):
        if self.pager_works:
            self.alerts.append(alert)
        return self.pager_works

    def wait(self, **length):
        self.now += timedelta(**length)

    def publish(self, contract, key=DAY, **options):
        return publish(self.open(contract), contract.asset.partitioning.parse(key), Request(**options))

    def status(self, contract, key=DAY):
        return status(self.open(contract), contract.asset.partitioning.parse(key))

    def sweep(self, *contracts, heal=False):
        catalog = Catalog({each.asset.id: each for each in contracts})
        found = sweep(catalog, self.open, Duration(days=7), heal=heal)
        return [(each.asset_id, each.partition, each.finding) for each in found]

    def told(self):
        """The stage, cause and channels of each alert since the last call."""
        told, self.alerts = [(each.stage, each.cause, *each.channels) for each in self.alerts], []
        return told


@pytest.fixture
def world():
    return World()
