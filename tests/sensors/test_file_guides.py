"""The guides' DAGs for files without a marker, in each mode, while the feed arrives late, in pieces and twice."""

import json
import runpy
from datetime import UTC, datetime, timedelta

import pytest

from airflow_readiness_provider import Contract, read, status
from airflow_readiness_provider.files import source
from airflow_readiness_provider.readiness.check import InputRequirements
from airflow_readiness_provider.recovery import sweep
from tests.support.jobs import guide_blocks
from tests.support.project import DAY, cli, orders, set_time
from tests.support.waiting import parquet

MODES = {"poke": {"deferrable": False}, "reschedule": {"mode": "reschedule"}, "deferred": {"deferrable": True}}
pytestmark = pytest.mark.parametrize("mode", MODES)


class Feed:
    """Takes each step once a task or a trigger has given the reason that the step names."""

    def __init__(self):
        self.steps, self.ahead = [], timedelta(0)

    def now(self):
        return datetime.now(UTC) + self.ahead

    def pass_time(self):
        self.ahead += timedelta(hours=1)

    def saw(self, report):
        if self.steps and self.steps[0][0] in report.describe():
            self.steps.pop(0)[1]()
        return report


@pytest.fixture
def feed(monkeypatch):
    feed, report = Feed(), InputRequirements.report
    monkeypatch.setattr(source, "utc_now", feed.now)
    monkeypatch.setattr(InputRequirements, "report", lambda *arguments: feed.saw(report(*arguments)))
    return feed


@pytest.fixture
def guide(project, lake, mode, monkeypatch):
    """Gives what a guide's code defines. Its deadline, which for DAY is long past, makes way for short polls."""

    def load(page, deadline, contract=None):
        monkeypatch.chdir(project.root)
        text = {kind: "".join(guide_blocks(page, kind)) for kind in ("yaml", "python")}
        text = {kind: each.replace("s3://lake", f"s3://{lake.bucket}") for kind, each in text.items()}
        how = f"sensor_args={MODES[mode]}" if contract else f"**{MODES[mode]}"
        assert text["python"].count(f'deadline="{deadline}"') == 1
        code = text["python"].replace(f'deadline="{deadline}"', f"timeout=120, poke_interval=0.05, {how}")
        loaded = contract and Contract.load(project.write(contract, text["yaml"]))
        return runpy.run_path(project.write("guide.py", code)) | {"contract": loaded}

    return load


def ids(contract):
    return sorted(read(contract, DAY).table["id"].to_pylist())


def test_a_vendors_file(airflow, project, guide, feed, mode, monkeypatch):
    found = guide("vendor-file.md", "12h", "vendor_orders.yaml")

    def send(suffix, rows):
        set_time(project.write(f"inbox/orders_20250913_{suffix}.csv", rows), feed.now())

    def finish_and_send_again():
        send("8f3a", orders(2))
        feed.pass_time()
        send("11c0", orders(3))
        feed.pass_time()

    feed.steps = [("missing", lambda: send("8f3a", orders(1))), ("not_quiet", finish_and_send_again)]
    assert airflow.run(found["dag"]).run.state == "success"
    assert (feed.steps, ids(found["contract"])) == ([], [0, 1, 2])

    send("77d2", orders(4))
    assert status(found["contract"], DAY).stale
    if mode == "deferred":
        feed.pass_time()
        # DAY has long left the sweep's week.
        monkeypatch.setattr(sweep, "_recent", lambda context, lookback: [context.asset.partitioning.parse(DAY)])
        airflow.run(found["corrections"])
        assert (ids(found["contract"]), status(found["contract"], DAY).stale) == ([0, 1, 2, 3], False)


def test_a_stream(airflow, lake, guide, feed):
    found = guide("stream.md", "6h", "daily_clicks.yaml")

    def flush(day, hours, task=0, first=0):
        for hour in hours:
            name = f"topics/clicks/year=2025/month=09/day={day}/hour={hour:02}/clicks+{task}+{hour:010}.json"
            lake.put(name, f"{json.dumps({'id': first + hour})}\n".encode())

    def catch_up():
        flush(13, range(20, 24))
        flush(13, [22], task=1)
        feed.pass_time()

    flush(13, range(20))
    feed.steps = [("has 0 of 24", catch_up), ("has 23 of 24", lambda: flush(14, [2], first=100))]
    assert airflow.run(found["dag"], datetime(2025, 9, 14, 0, 5, tzinfo=UTC)).run.state == "success"
    assert (feed.steps, ids(found["contract"])) == ([], list(range(24)))

    flush(14, [3], first=100)
    assert not status(found["contract"], DAY).stale
    flush(13, [7], task=2, first=100)
    assert status(found["contract"], DAY).stale
    assert cli("recompute", "daily_clicks.yaml").code == 0
    assert ids(found["contract"]) == [*range(24), 107]


def test_sparks_dynamic_overwrite(airflow, lake, guide, feed, mode):
    dag = guide("spark-overwrite.md", "12h")["dag"]
    job = "0a1b2c3d-0000-4000-8000-123456789abc"
    parts = [f"dt={DAY}/part-0000{index}-{job}.c000.snappy.parquet" for index in range(2)]

    def move_in(part):
        lake.put(f"sessions/{part}", parquet(5))
        lake.delete(f"sessions/.spark-staging-{job}/{part}")
        feed.pass_time()

    def stall_in_the_commit():
        for part in parts:
            lake.put(f"sessions/.spark-staging-{job}/{part}", parquet(5))
        move_in(parts[0])

    feed.steps = [("missing", stall_in_the_commit), (".spark-staging", lambda: move_in(parts[1]))]
    run = airflow.run(dag)
    assert (feed.steps, run.run.state) == ([], "success")
    assert [each["rows"] for each in run.xcom("sessions")["snapshots"]] == [10]

    if mode == "deferred":
        dag.get_task("report").python_callable = lambda location: lake.put(f"sessions/{parts[0]}", parquet(6))
        assert airflow.run(dag).states == {"sessions": "success", "report": "success", "verify": "failed"}
