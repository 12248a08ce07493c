"""What keeps the event loop free: few waits wake in one turn, and sleeping ones hold few objects."""

import asyncio
import gc
from collections import Counter
from contextlib import ExitStack

import pytest

from airflow_readiness_provider.triggers import pacing
from airflow_readiness_provider.triggers.pacing import A_TURN, CROWD
from airflow_readiness_provider.triggers.watch import Watch
from tests.support.project import DAY
from tests.triggers.waits import in_hub, inspect, stored, watch_of


@pytest.fixture
def folder(tmp_path):
    return {"path": f"{tmp_path}/{{partition}}", "marker": "_SUCCESS"}


@pytest.mark.parametrize("seconds", [100, 0.3], ids=["an answer", "the deadline"])
def test_what_concerns_many_waits_at_once_wakes_a_few_in_each_turn(folder, seconds):
    needs, woken, turn = stored(folder), Counter(), [0]

    async def wait(watch):
        try:
            await watch.next_round()
        except TimeoutError:
            assert seconds < 100
        woken[turn[0]] += 1

    async def test(shared):
        interval = 0.01 if seconds == 100 else 1e9
        waits = asyncio.gather(*(wait(Watch(shared, needs, [DAY], interval, seconds)) for _ in range(200)))
        while not waits.done():
            turn[0] += 1
            await asyncio.sleep(0)
        await waits

    in_hub(test)
    assert woken.total() == 200
    assert max(woken.values()) <= A_TURN


def test_a_crowded_lane_holds_its_own_waits_back_until_there_is_room_or_their_time_is_up(folder, monkeypatch):
    monkeypatch.setattr(pacing, "_SWEEP_SECONDS", 0.01)

    async def test(shared):
        with ExitStack() as batches:
            for _ in range(CROWD):
                batches.enter_context(shared.pacer.busy("files None"))
            patient = asyncio.ensure_future(inspect(watch_of(shared, folder)))
            with pytest.raises(TimeoutError):
                await inspect(watch_of(shared, folder, seconds=0.2))
            await shared.pacer.alarm(0, "another lane", 1e12)
            assert not patient.done()
        assert await patient == "BLOCK missing"

    in_hub(test)


def test_a_wait_for_which_nothing_has_landed_keeps_only_itself_between_rounds(lake, no_pauses):
    inputs = [stored(lake.input(path=f"s3://{lake.bucket}/t{number}/{{partition}}")) for number in range(100)]

    def ours():
        gc.collect()
        return Counter(type(each).__name__ for each in gc.get_objects() if "readiness" in str(type(each).__module__))

    async def test(shared):
        before = ours()
        watches = [Watch(shared, needs, [DAY], 60, 100) for needs in inputs]
        assert set(await asyncio.gather(*map(inspect, watches))) == {"BLOCK missing"}
        # The hub remembers a bounded number of settings.
        shared._validated.cache_clear()
        await asyncio.sleep(0)
        assert {name for name, count in (ours() - before).items() if count > 20} == {"Watch"}

    in_hub(test)
