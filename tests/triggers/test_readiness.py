"""Many waits in one event loop."""

import asyncio
import threading
from collections import Counter

import pytest
from aiobotocore.httpsession import AIOHTTPSession

from airflow_readiness_provider.compat.version import AIRFLOW
from airflow_readiness_provider.sql.database import Database
from airflow_readiness_provider.triggers import hub, probes
from airflow_readiness_provider.triggers.watch import seconds_to_next_round
from tests.support.names import CronDataIntervalTimetable
from tests.support.project import DAY
from tests.support.waiting import parquet
from tests.triggers.waits import event_of, in_hub, inspect, trigger, watch_of


@pytest.mark.parametrize("proof", [{}, {"marker": "_SUCCESS"}, {"marker": "done"}])
def test_a_round_costs_one_request_for_each_distinct_place_on_one_client(lake, requests, no_pauses, proof):
    async def test(shared):
        inputs = [
            lake.input(name=f"n{n}", path=f"s3://{lake.bucket}/{n % 5}/dt={{partition}}", **proof) for n in range(100)
        ]
        assert set(await asyncio.gather(*(inspect(watch_of(shared, each, 3600)) for each in inputs))) == {
            "BLOCK missing"
        }

    in_hub(test)
    assert (len(requests), len({client for client, _ in requests})) == (5, 1)


def test_passed_hours_are_left_alone_and_are_confirmed_before_the_wait_ends(lake, requests, no_pauses):
    async def test(shared):
        day = watch_of(shared, lake.input(partitioning="hour"))
        assert await inspect(day) == "BLOCK missing"
        requests.clear()
        lake.delete(f"events/dt={DAY}T05/_manifest.json")
        assert (await inspect(day), len(requests)) == ("BLOCK missing", 1)
        lake.land(f"{DAY}T23", count=1)
        (report,) = await day.next_round()
        assert [each.key for each in report.inputs[0].pending] == [f"{DAY}T05"]
        lake.land(f"{DAY}T05", count=1)
        assert await inspect(day) == "PASS"

    for hour in range(23):
        lake.land(f"{DAY}T{hour:02}", count=1)
    in_hub(test)


def test_the_trigger_reaches_the_workers_verdicts(lake, no_pauses):
    async def test(shared):
        spark, ours = watch_of(shared, lake.input(marker="_SUCCESS")), watch_of(shared, lake.input())
        lake.put("events/_SUCCESS")
        assert await inspect(spark) == "BLOCK missing"
        lake.land(state="LOADING", padding="x" * 100_000)
        assert (await inspect(spark), await inspect(ours)) == ("BLOCK stale_marker", "BLOCK incomplete")
        lake.land(rows=81)
        lake.put("events/_SUCCESS")
        assert (await inspect(spark), await inspect(ours)) == ("PASS", "BLOCK row_mismatch")

    in_hub(test)


def test_faults_lengthen_the_pause_until_a_look_works(lake, no_pauses, monkeypatch):
    async def reset(self, request):
        raise ConnectionResetError

    async def test(shared):
        watching = watch_of(shared, lake.input())
        with monkeypatch.context() as patch:
            patch.setattr(AIOHTTPSession, "send", reset)
            assert [await inspect(watching) for _ in range(2)] == ["UNKNOWN manifest_unreadable"] * 2
        assert [await inspect(watching) for _ in range(2)] == ["BLOCK missing"] * 2

    in_hub(test)
    assert no_pauses == [0, 1, 2, 0]


def test_places_are_spread_over_the_interval_and_back_off_within_a_bound():
    sixths = Counter(int(seconds_to_next_round(f"place {n}", 60, 0, 1e9) // 10) for n in range(600))
    assert all(60 < sixths[each] < 140 for each in range(6))
    wake = 1e9 + seconds_to_next_round("place", 60, 0, 1e9) + 0.001
    pauses = [seconds_to_next_round("place", 60, faults, wake) for faults in (0, 1, 2, 1000)]
    assert 60 <= pauses[0] <= 66
    assert pauses[1:3] == pytest.approx([2 * pauses[0], 4 * pauses[0]], abs=0.01)
    assert 500 < pauses[3] <= 600


def test_a_changed_password_is_read_again_before_a_refusal_is_believed(lake, minio, monkeypatch, no_pauses):
    monkeypatch.setattr(hub, "FRESH_SECONDS", 0)

    async def test(shared):
        monkeypatch.setenv("AIRFLOW_CONN_LAKE", minio.connection(password="the-old-secret"))
        await shared.probes._s3("lake")
        monkeypatch.setenv("AIRFLOW_CONN_LAKE", minio.connection())
        assert await inspect(watch_of(shared, lake.input())) == "BLOCK missing"

    in_hub(test)


def test_each_wait_has_its_own_end_and_the_last_one_closes_the_hub(lake, minio, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_WRONG", minio.connection(password="not-the-secret"))

    async def run():
        cancelled, patient = (asyncio.create_task(event_of(trigger(lake.input()))) for _ in range(2))
        late, denied = await asyncio.gather(
            event_of(trigger(lake.input(), seconds=0.5)), event_of(trigger(lake.input(conn_id="wrong")))
        )
        cancelled.cancel()
        lake.put(f"events/dt={DAY}/part-0.parquet", parquet(80))
        lake.land()
        return late, denied, await patient

    late, denied, patient = asyncio.run(run())
    assert (late["ready"], "error" in late, patient["ready"]) == (False, False, True)
    assert "is denied" in denied["error"]
    assert not hub._HUBS


@pytest.mark.parametrize("shop", ["postgres"], indirect=True)
def test_sql_waits_share_a_few_connections_off_the_loop_and_spare_the_table(shop, monkeypatch, no_pauses):
    shop.run("create table loads (id int)")
    opened, connect = [], Database.connect
    monkeypatch.setattr(Database, "connect", lambda self: opened.append(threading.current_thread()) or connect(self))
    table = {"conn_id": "shop", "table": "never_read", "partition_column": "dt"}

    async def test(shared):
        inputs = [table | {"control": f"select * from loads where id = {number}"} for number in range(40)]
        assert set(await asyncio.gather(*(inspect(watch_of(shared, each)) for each in inputs))) == {"BLOCK missing"}

    in_hub(test)
    assert 1 <= len(opened) <= probes.THREADS_A_CONNECTION
    assert threading.main_thread() not in opened


def test_a_trigger_survives_airflows_storage_of_its_arguments():
    from airflow.models.trigger import Trigger

    from airflow_readiness_provider.runtime.schedules import encode_timetable

    schedule = encode_timetable(CronDataIntervalTimetable("@hourly", "Asia/Kolkata"))
    _, arguments = trigger({"external_dag_id": "up", "external_schedule": schedule}).serialize()
    stored = Trigger("any", arguments).kwargs
    if AIRFLOW >= (3, 2):
        from airflow.serialization.decoders import smart_decode_trigger_kwargs

        stored = {name: smart_decode_trigger_kwargs(each) for name, each in stored.items()}
    assert stored == arguments
