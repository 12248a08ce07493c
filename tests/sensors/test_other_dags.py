"""Waiting for another DAG by what its runs say of themselves, against Airflow's own task API."""

import runpy
import threading
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from airflow_readiness_provider import status
from airflow_readiness_provider.compat import other_dags
from airflow_readiness_provider.compat.version import AIRFLOW
from airflow_readiness_provider.operators import PublishOperator, VerifyPinsOperator
from airflow_readiness_provider.runtime import run_cover, run_history, run_states
from airflow_readiness_provider.sensors import ExternalIntervalSensor, ReadinessSensor
from airflow_readiness_provider.triggers import readiness
from tests.support.names import EmptyOperator, task
from tests.support.project import DAY, ORDERS, orders
from tests.support.waiting import dated
from tests.test_docs import blocks

GUIDE = Path(__file__).parents[2] / "docs/guides/other-dags.md"
HOUR = timedelta(hours=1)


def at(hours):
    """So many hours into the day that is waited for."""
    return datetime(2025, 9, 13, tzinfo=UTC) + hours * HOUR


class Upstream:
    """A DAG whose runs are stored as Airflow would store them. Its task's state is `work`, or that of its run."""

    def __init__(self, airflow, schedule="@hourly", wide=False):
        with airflow.dag(schedule) as dag:
            EmptyOperator(task_id="work")
        airflow.register(dag)
        self.id, self.wide = dag.dag_id, wide

    def ticks(self, hours, state="success", **columns):
        runs = []
        for hour in hours:
            interval = (at(hour - self.wide), at(hour))
            run_id = f"scheduled__{interval[AIRFLOW >= (3,)].isoformat()}"
            runs.append((run_id, "scheduled", dated(interval[0]), interval))
        return self._store(runs, state, **columns)

    def by_hand(self, hour, interval=None, state="success", run_id=None, **columns):
        interval = tuple(map(at, interval or (hour, hour)))
        return self._store([(run_id or f"by_hand_{hour}", "manual", dated(at(hour)), interval)], state, **columns)

    def by_asset(self, hour, state="success", run_id=None, **columns):
        if AIRFLOW < (3,):
            run = (f"dataset_triggered__{hour}", "dataset_triggered", dated(at(hour)), (at(hour - 1), at(hour)))
        else:
            run_id = run_id or f"asset_triggered__{at(hour).isoformat()}_Ab3dEf9h"
            run = (run_id, "asset_triggered", {"run_after": at(hour)}, None)
        return self._store([run], state, **columns)

    def _store(self, runs, state, work=None, **columns):
        from airflow.models.dagrun import DagRun
        from airflow.models.serialized_dag import SerializedDagModel
        from airflow.utils import types
        from airflow.utils.session import create_session

        with create_session() as session:
            dag = SerializedDagModel.get_dag(self.id, session=session)
            for run_id, kind, fields, interval in runs:
                if AIRFLOW >= (3,):
                    fields = {"logical_date": None, "triggered_by": types.DagRunTriggeredByType.TEST} | fields
                run = next(
                    iter(DagRun.find(dag_id=self.id, run_id=run_id, session=session)), None
                ) or dag.create_dagrun(
                    run_id=run_id,
                    run_type=types.DagRunType(kind),
                    data_interval=interval,
                    state="running",
                    session=session,
                    **fields,
                )
                run.state, run.start_date = state, datetime.now(UTC)
                for name, value in columns.items():
                    setattr(run, name, value)
                run.get_task_instances(session=session)[0].state = work or state
        return self


class Waits:
    """Sensors that look once for the hours from 21:00 to midnight. A late upstream skips them."""

    def __init__(self, airflow):
        self.airflow, self.dag, self.expected, self.said = airflow, airflow.dag("@hourly"), {}, {}

    def add(self, name, expected, upstream, **arguments):
        def note(context):
            self.said[name] = context["alert"].reason

        defaults = {"timeout": 0, "lookback": "2h", "soft_fail": True, "on_alert": note}
        with self.dag:
            ExternalIntervalSensor(task_id=name, external_dag_id=upstream.id, **defaults | arguments)
        self.expected[name] = expected

    def run(self):
        run = self.airflow.run(self.dag, at(24))
        assert run.states == self.expected, self.said
        return run


@pytest.fixture(autouse=True)
def no_worker_to_wait_for(monkeypatch):
    monkeypatch.setattr(readiness, "seconds_to_leave", lambda: 0)


@pytest.fixture
def waits(airflow):
    return Waits(airflow)


def schedule_of(upstream):
    return {"external_schedule": "@hourly", "external_intervals": upstream.wide}


def test_the_guide_waits_for_runs_that_come_late_in_pieces_and_twice(airflow, meanwhile, tmp_path):
    hourly, rates = Upstream(airflow).ticks(range(-2, 20)), Upstream(airflow, None).by_asset(23)
    meanwhile.append(lambda: (hourly.ticks([20, 22, 23, 24]).ticks([21], "failed"), rates.by_asset(25, "failed")))
    meanwhile.append(lambda: hourly.by_hand(22.5))
    meanwhile.append(lambda: hourly.by_hand(21.5).by_hand(21.6, state="failed"))
    meanwhile.append(lambda: rates.by_asset(26).by_asset(27))
    ((_, source),) = blocks(GUIDE.read_text(), "python")
    changes = {"hourly_ingest": hourly.id, "load_rates": rates.id, "4 * 3600": "60", '": 60}': '": 0.1}'}
    changes |= {"1)):": "1)) as dag:", "daily_report": f"report_{uuid.uuid4().hex}"}
    if AIRFLOW < (3,):
        changes["airflow.sdk"] = "tests.support.names"
    for old, new in changes.items():
        source = source.replace(old, new)
    (tmp_path / "guide.py").write_text(source)

    dag = runpy.run_path(str(tmp_path / "guide.py"))["dag"]
    dag.get_task("hours") >> dag.get_task("rates")
    run = airflow.run(dag)

    assert (set(run.states.values()), len(run.states), meanwhile) == ({"success"}, 4, [])
    assert len(run.xcom("hours")["snapshots"]) == 24
    assert run.xcom("rates", "key") == "2025-09-13T00:00:00+00:00/2025-09-14T00:00:00+00:00"


@pytest.mark.parametrize("wide", [True, False], ids=["intervals", "instants"])
def test_gaps_and_reruns_with_and_without_a_schedule(airflow, waits, wide):
    def upstream(*absent):
        return Upstream(airflow, wide=wide).ticks(hour for hour in range(18, 27) if hour not in absent)

    def rerun(hour):
        return {"hour": hour + 0.5, "interval": (hour - 1, hour) if wide else None}

    hole = upstream(23)
    waits.add("hole", "skipped" if wide else "failed", hole)
    waits.add("hole_in_a_schedule", "skipped", hole, **schedule_of(hole))
    waits.add("last_to_come", "skipped", upstream(24, 25, 26))
    mended = upstream(22).ticks([23], "failed").by_hand(**rerun(22)).by_hand(**rerun(23))
    waits.add("mended", "success", mended, fail_fast=True)
    waits.add("mended_in_a_schedule", "success", mended, external_task_id="work", **schedule_of(mended))
    other = upstream().ticks([23], "failed").by_hand(**rerun(22)).by_hand(**rerun(23), state="failed")
    waits.add("other_hour", "skipped", other, **schedule_of(other))
    waits.add("cleared", "skipped", upstream().ticks([23], "running").by_hand(**rerun(23)))
    redone = upstream().by_hand(**rerun(23)).ticks([23], "failed")
    waits.add("failed_after_the_rerun", "skipped", redone, **schedule_of(redone) if wide else {})
    if wide:
        # The rerun of 22:00 to 23:00 took the logical date of the next hour, whose run is therefore never created.
        taken = upstream(24).ticks([23], "failed", start_date=at(23)).by_hand(23, (22, 23), start_date=at(23.2))
        waits.add("date_taken", "skipped", taken, **schedule_of(taken))
    waits.run()
    assert not wide or "has 2 of 3, and lacks 2025-09-13T23:00" in waits.said["date_taken"]
    assert "has 2 of 3" in waits.said["hole"]
    assert ("Give external_schedule, or backfill" in waits.said["hole"]) != wide
    assert "22:00 to 2025-09-13 23:00 UTC failed" in waits.said["other_hour"]


def test_a_wait_for_a_task_notices_that_the_run_which_hung_is_marked_as_failed(airflow, waits, meanwhile):
    hung = Upstream(airflow).ticks(range(19, 25)).ticks([23], "running", work="scheduled").by_hand(23.5)
    meanwhile.append(lambda: hung.ticks([23], "failed", work="skipped", start_date=at(23)))
    waits.add("wait", "success", hung, external_task_id="work", timeout=20, poke_interval=0.1, deferrable=False)
    waits.run()
    assert meanwhile == []


def test_an_old_span_takes_few_calls_and_falls_back(airflow, waits, monkeypatch):
    long = Upstream(airflow, wide=True).ticks(range(10, 70)).ticks([24], "failed")
    monkeypatch.setattr(run_cover, "RERUNS_AMONG", 8)
    calls, kind = [], other_dags.RunsOverApi if AIRFLOW >= (3,) else other_dags.RunsInDatabase
    before = kind.run_before
    monkeypatch.setattr(kind, "run_before", lambda self, date: calls.append(date) or before(self, date))
    waits.add("previous", "success", long, on_late="previous", max_age="1h")
    waits.add("earlier", "success", long, on_late="previous_partition", max_age="1h")
    waits.add("too_old", "skipped", long, on_late="previous_partition", max_age="30m")
    run = waits.run()
    assert run.xcom("previous", "key") == run.xcom("earlier", "key") == f"{at(22).isoformat()}/{at(23).isoformat()}"
    assert len(calls) < 3 * 35


def test_what_cannot_be_seen_fails_and_is_never_late(airflow, waits):
    by_assets = Upstream(airflow, None).by_asset(22.9)
    waits.add("really_late", "skipped", by_assets)
    waits.add("no_schedule", "failed", by_assets, external_schedule="@hourly", on_late="partial", min_share=0.1)
    waits.add("wrong_schedule", "failed", Upstream(airflow).ticks(range(19, 27)), external_schedule="30 * * * *")
    waits.add("not_yet_scheduled", "skipped" if other_dags.KNOWS_NEXT_RUN else "success", Upstream(airflow).by_hand(30))
    waits.add("no_such_task", "failed", by_assets, external_task_ids=["work", "wrok"])
    waits.add("no_run_yet", "skipped", Upstream(airflow, None), external_task_id="work")
    moved = Upstream(airflow, None).ticks(range(3), start_date=at(3)).by_asset(25)
    waits.add("lost_its_schedule", "success" if other_dags.KNOWS_NEXT_RUN else "failed", moved)
    waits.add("stopped", "skipped", Upstream(airflow).ticks(range(3), start_date=at(3)))
    waits.add("plain_id", "success", Upstream(airflow, None).by_asset(25, run_id=f"manual__{at(25).isoformat()}"))
    own_id = Upstream(airflow, None).by_asset(25, run_id="nightly")
    waits.add("own_id", "success" if other_dags.CAN_READ_A_RUN else "failed", own_id)
    if AIRFLOW >= (3, 2):
        waits.add("partitioned", "failed", Upstream(airflow, None).by_asset(25, partition_key="eu"))
    waits.run()
    assert "it has no schedule" in waits.said["no_schedule"]
    assert "has had a task 'wrok'" in waits.said["no_such_task"]
    assert other_dags.KNOWS_NEXT_RUN or "still has a schedule" in waits.said["lost_its_schedule"]
    assert "Correct external_schedule" in waits.said["wrong_schedule"]
    assert other_dags.CAN_READ_A_RUN or "'nightly' was triggered" in waits.said["own_id"]
    assert AIRFLOW < (3, 2) or "name their own partitions" in waits.said["partitioned"]


if not other_dags.CAN_READ_A_RUN:

    @pytest.mark.parametrize(("most", "undated", "dated_early"), [(200, "success", "skipped"), (2, "failed", "failed")])
    def test_an_id_that_hides_whether_its_run_has_a_date(airflow, waits, monkeypatch, most, undated, dated_early):
        monkeypatch.setattr(run_history, "_ANY_BEFORE", 1)
        monkeypatch.setattr(run_history, "MAX_OWN_IDS", most)
        first, second, run_id = Upstream(airflow, None), Upstream(airflow, None), f"manual__{at(25).isoformat()}"
        for hour in range(1, 6):
            first.by_hand(hour), second.by_hand(hour)
        waits.add("undated", undated, first.by_asset(25, run_id=run_id))
        waits.add("dated_early", dated_early, second.by_hand(0, run_id=run_id))
        waits.run()


def test_limits_are_refused_at_once_and_a_silent_api_is_no_late_upstream(airflow, waits, monkeypatch):
    monkeypatch.setattr(run_history, "MAX_WALKED", 3)
    monkeypatch.setattr(run_history, "MAX_LISTED_TASKS", 0)
    monkeypatch.setattr(run_states, "CALL_SECONDS", 1)
    silent, kind = Upstream(airflow), other_dags.RunsOverApi if AIRFLOW >= (3,) else other_dags.RunsInDatabase
    ended, next_run = threading.Event(), kind.next_run
    monkeypatch.setattr(kind, "next_run", lambda self: ended.wait() if self._dag_id == silent.id else next_run(self))
    waits.add("silent", "failed", silent)
    waits.add("many_runs", "failed", Upstream(airflow).ticks(range(15, 27)), timeout=600)
    if AIRFLOW >= (3,):
        waits.add("many_tasks", "failed", Upstream(airflow, None).by_asset(25), timeout=600)
    waits.run()
    ended.set()
    assert "did not answer in time" in waits.said["silent"]


def test_a_contract_is_woken_by_a_rerun_and_its_pins_notice_when_that_is_cleared(airflow, project, meanwhile):
    hourly = Upstream(airflow).ticks(range(25)).ticks([5], "failed")
    rates = Upstream(airflow, None).by_asset(25)
    scheduled = {"name": "ingest", "external_dag_id": hourly.id} | schedule_of(hourly)
    contract = project.contract(dependencies=[ORDERS, scheduled, {"name": "rates", "external_dag_id": rates.id}])
    meanwhile.extend([lambda: hourly.by_hand(5.5), lambda: project.land(orders(3))])

    @task
    def clear_the_rerun():
        hourly.by_hand(5.5, state="running")

    with airflow.dag() as dag:
        wait = ReadinessSensor(task_id="wait", contract=contract, poke_interval=0.1, timeout=600)
        publish = PublishOperator(task_id="publish", contract=contract, inputs=wait.output)
        publish >> clear_the_rerun() >> VerifyPinsOperator(task_id="verify", inputs=wait.output, contract=contract)
    states = airflow.run(dag).states
    assert states == {"wait": "success", "publish": "success", "clear_the_rerun": "success", "verify": "failed"}
    assert (status(contract, DAY).state, status(contract, DAY).stale, meanwhile) == ("normal", False, [])
