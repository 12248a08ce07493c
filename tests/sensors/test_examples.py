"""The example DAGs of the sensors, run as they are."""

import runpy
import shutil
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

from airflow_readiness_provider import read, status
from airflow_readiness_provider.runtime.notify import Notify
from demo import seed
from tests.support.project import DAY
from tests.support.waiting import set_runs

DAGS = Path(__file__).parents[2] / "dags"


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.setenv("EXAMPLES_POKE_SECONDS", "0.1")
    shutil.copytree(DAGS / "settlements", tmp_path / "settlements", ignore=shutil.ignore_patterns("warehouse"))
    return lambda name: runpy.run_path(shutil.copy(DAGS / name, tmp_path))


def test_events_on_time_late_and_too_late(airflow, example, bucket, meanwhile, monkeypatch):
    alerts, deliver = [], Notify.__call__
    monkeypatch.setattr(Notify, "__call__", lambda self, alert: (alerts.append(alert), deliver(self, alert)))
    monkeypatch.setenv("EXAMPLES_BUCKET", bucket)
    today, folder = datetime.now(UTC).date(), f"loaded s3://{bucket}/events/dt="

    def run(day, **arguments):
        ran = airflow.run(example("late_events.py")["dag"], datetime(2025, 9, day, 1, tzinfo=UTC), **arguments)
        assert set(ran.states.values()) == {"success"}
        return ran.xcom("load")

    seed.events(date(2025, 9, 13))
    assert run(14) == f"{folder}{DAY}"

    # Today's deadline is still to come.
    meanwhile.append(lambda: seed.events(today))
    assert run(20, run_conf={"partition": str(today)}) == f"{folder}{today}"
    assert (meanwhile, alerts) == ([], [])

    assert run(15) == f"{folder}{DAY} in place of the day that is late"
    assert [each.title for each in alerts] == ["[warning] late_events.events 2025-09-14: degraded"]


def test_a_new_york_day_waits_for_its_25th_hour(airflow, example, meanwhile):
    dags = example("daily_over_hourly.py")
    ticks = [datetime(2025, 11, 2, 5, tzinfo=UTC) + timedelta(hours=hour) for hour in range(25)]
    airflow.register(dags["hourly"])
    set_runs("hourly_ingest", ticks[:24])
    meanwhile.append(lambda: set_runs("hourly_ingest", ticks[24:]))
    run = airflow.run(dags["daily"], datetime(2025, 11, 3, 11, tzinfo=UTC))
    assert (meanwhile, run.xcom("roll_up")) == ([], "2025-11-02 from 25 hourly runs")


@pytest.mark.parametrize("shop", ["postgres"], indirect=True)
def test_the_naive_summary_goes_green_without_settlements_and_ours_holds(airflow, example, shop, tmp_path, monkeypatch):
    monkeypatch.setenv("EXAMPLES_WAIT_SECONDS", "0")
    contract = tmp_path / "settlements" / "summary.yaml"
    seed.load("orders", date(2025, 9, 13))

    naive = airflow.run(example("settlements_summary.py")["naive"])
    assert naive.states == {"summary": "success"}
    assert [row["__data__"] for row in naive.xcom("summary")] == [[20, 0]]

    held = airflow.run(example("settlements_summary.py")["held"])
    assert (held.states["wait"], held.events, status(contract, DAY).state) == (["failed"], [], "unavailable")

    seed.load("settlements", date(2025, 9, 13))
    assert airflow.run(example("settlements_summary.py")["held"]).states["publish"] == ["success"]
    assert read(contract, DAY).table["settled"].to_pylist() == [20]
