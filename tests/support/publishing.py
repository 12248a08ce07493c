"""One asset on one store, with short ways to publish to it and to read it back."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

import pytest

from airflow_readiness_provider.api import open_asset
from tests.support.project import DAY, cli


@dataclass
class Published:
    """Every use opens the store anew, as separate runs would."""

    contract: object
    backend: object

    def open(self, key=DAY, shift=None):
        """The context and the partition. `shift` moves the clock."""
        context = open_asset(self.contract)
        if shift:
            context = replace(context, now=lambda: datetime.now(UTC) + shift)
        return context, context.asset.partitioning.parse(key)

    def publish(self, rows, key=DAY, shift=None, **options):
        """`rows` are dicts, or an Arrow table."""
        import pyarrow as pa

        from airflow_readiness_provider.publishing.publish import Request, publish
        from airflow_readiness_provider.schema.rows import FrameRows

        frame = pa.Table.from_pylist(rows) if isinstance(rows, list) else rows
        return publish(*self.open(key, shift), Request(FrameRows(frame), **options))

    def ids(self, key=DAY):
        """The ids that are served, which must be the same for this package's readers and for outside ones."""
        context, partition = self.open(key)
        live = context.log(partition).live()
        ours = sorted(context.store.read(live).read_all()["id"].to_pylist()) if live else []
        assert sorted(row["id"] for row in self.backend.outside(self.contract, key)) == ours
        return ours

    def stored(self, key=DAY):
        return set(self.open(key)[0].store.versions(key))

    def kinds(self, key=DAY):
        context, partition = self.open(key)
        return [each.kind for each in context.log(partition).entries()]

    def cli(self, name, *arguments):
        return cli(name, self.contract.file, *arguments)


@pytest.fixture
def stored_asset(project, backend):
    """Takes the arguments of `project.contract`, and puts the asset on the backend's store."""

    def make(*gates, name="daily", asset=None, **options):
        settings = {"store": backend.store(name)} | (asset or {})
        return Published(project.contract(*gates, name=name, asset=settings, **options), backend)

    return make


@pytest.fixture
def after_gates(monkeypatch):
    """Runs an action once, when the next publish has run its gates and has not yet committed."""
    from airflow_readiness_provider.publishing import publish

    actions, build = [], publish.build

    def build_then_act(*arguments, **options):
        built = build(*arguments, **options)
        if actions:
            actions.pop()()
        return built

    monkeypatch.setattr(publish, "build", build_then_act)
    return actions.append
