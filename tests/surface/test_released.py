"""A program written against a release keeps working in every later one. `record.py` says how a release is recorded."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from airflow.sdk import task
from airflow.sdk.module_loading import import_string

import airflow_readiness_provider as package
from airflow_readiness_provider import errors, read
from airflow_readiness_provider.operators import PublishOperator, VerifyPinsOperator
from airflow_readiness_provider.triggers import readiness
from tests.surface import facts
from tests.surface.waits import SENSORS, STATES, Waits

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())
# Release 0.1 left out each key of a pin's origin that had no value, except this one, which belongs to another type.
STRAY_NULLS = [f"XCom of {each}.pins[].inputs[].origin.dependency.external_schedule" for each in ("files", "table")]
# The default is now None, which defers as before unless `mode` or Airflow's setting says otherwise.
STILL_DEFERS = ": deferrable defaults to True"
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def recorded_facts(release, part):
    return [each for each in (release / f"{part}.txt").read_text().splitlines() if not each.endswith(STILL_DEFERS)]


def recorded_json(release, name, folder):
    return json.loads((release / f"{name}.json").read_text().replace("$PROJECT", str(folder)))


@each_release
@pytest.mark.parametrize("part", facts.PARTS)
def test_all_that_was_released_still_holds(release, part, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert facts.breaks(recorded_facts(release, part), facts.PARTS[part](tmp_path)) == []


@each_release
def test_a_task_that_was_deferred_resumes_and_its_xcom_has_the_same_keys(release, airflow, tmp_path, monkeypatch):
    monkeypatch.setattr(readiness, "seconds_to_leave", lambda: 0)
    deferrals = recorded_json(release, "deferrals", tmp_path)

    def as_released(sensor):
        stored, ends_at = deferrals[sensor], datetime.now(UTC) + timedelta(seconds=30)
        return import_string(stored["classpath"])(**stored["kwargs"] | {"ends_at": ends_at.isoformat()}), stored[
            "method"
        ]

    waits = Waits(airflow, tmp_path, release / "prices")
    run = waits.run(as_released)
    assert run.states == STATES
    for name in SENSORS:
        assert waits.deferrals[name]["event"]["ready"] == deferrals[name]["event"]["ready"], name
    assert facts.breaks(recorded_facts(release, "tasks"), [*waits.facts(run), *STRAY_NULLS]) == []


@each_release
def test_a_released_xcom_is_verified_and_published(release, airflow, tmp_path):
    xcoms, report = recorded_json(release, "xcoms", tmp_path), tmp_path / "report.yaml"
    waits = Waits(airflow, tmp_path, release / "prices")
    for sensor in SENSORS:
        waits.land(sensor)

    @task
    def sensor():
        return xcoms["contract"]

    @task
    def change():
        (tmp_path / f"events/{facts.DAY}/part-0.csv").write_text("id\n1\n2\n3\n")

    with airflow.dag() as dag:
        pins = sensor()
        verify = VerifyPinsOperator(task_id="verify", contract=report, inputs=[xcoms[each] for each in SENSORS])
        publish = PublishOperator(task_id="publish", contract=report, inputs=pins)
        verify >> publish >> change() >> VerifyPinsOperator(task_id="verify_changed", inputs=xcoms["files"])
    with waits.connected():
        states = airflow.run(dag).states
        assert states == dict.fromkeys(states, "success") | {"verify_changed": "failed"}
        assert read(report, facts.DAY).table.num_rows == xcoms["publish"]["rows"] == 2


def test_a_break_is_noticed_and_an_addition_is_not(monkeypatch, tmp_path):
    def read(partition="latest", contract=None, *, token, verbose=False): ...

    monkeypatch.setattr(package.api, "read", read)
    monkeypatch.delattr(errors, "QueryError")
    monkeypatch.setattr(errors, "FrozenError", type("FrozenError", (errors.ReadinessError,), {}))
    assert facts.breaks(recorded_facts(RELEASES[0], "python"), facts.python(tmp_path)) == [
        "lost: errors.FrozenError extends ConflictError",
        "lost: errors.QueryError",
        "lost: errors.QueryError extends Exception",
        "lost: errors.QueryError extends ReadinessError",
        "lost: read takes allow_degraded",
        "lost: read takes contract at position 0",
        "lost: read takes partition at position 1",
        "lost: read: allow_degraded defaults to True",
        "lost: read: partition defaults to 'all'",
        "new: read requires token",
    ]
