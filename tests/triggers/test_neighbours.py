"""Waits on neighbouring partitions share their requests, and learn exactly what each would have learnt alone."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from functools import partial

from airflow_readiness_provider.backends.s3 import neighbours
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.files.source import FileSource
from airflow_readiness_provider.partitioning import paths
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.triggers.watch import Watch
from tests.support.s3_proxy import Answer, proxy_to, refusal
from tests.support.waiting import needs_of, outcome, report_on
from tests.triggers.waits import in_hub, inspect, stored, watch_of

SEED = 1
ROWS = b"id\n1\n"
# The grain, the path, where a partition's data lies from there, and the proof.
LAYOUTS = [
    ("day", "dt={partition}", "/part-0.csv", {"marker": "_SUCCESS"}),
    ("day", "y={start:%Y}/d={start:%-j}", "/part-0.csv", {"marker": "_SUCCESS"}),
    ("day", "{start:%d-%m-%Y}", "/a b+c.csv", {"manifest": "_manifest.json"}),
    ("day", "{start:%b %-d}/金", "/part-0.csv", {"marker": "../../done/{partition}"}),
    ("day", "orders_{start:%Y%m%d}.csv", "", {"marker": "orders_{start:%Y%m%d}.ok"}),
    ("hour", "{start:%Y/%m/%d/%H}", "/part-0.csv", {"marker": "zz_done"}),
    ("hour", "{start:%Y/%m/%d/%-H}", "/part-0.csv", {"quiet_for": "1h"}),
    ("day", "orders_{start:%Y%m%d}*.csv", "", {"file_count": 1}),
]


def days(count):
    return [str(date(2023, 1, 25) + timedelta(days=number)) for number in range(count)]


def put_all(lake, objects):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lake.put, objects, objects.values()))


def listings(requests):
    return [url for _, url in requests if "list-type" in url and "max-keys=1&" not in url]


def draw_table(chance, root, grain, path, data, proof):
    """An input, the keys that are awaited, and the data and the signals that have landed in and between them."""
    fields = {"path": f"{root}/{path}", "conn_id": "lake"} | proof
    needs = needs_of(fields, partitioning=grain)
    first = needs.partitioning.parse({"day": "2023-01-25", "hour": "2023-01-31T15"}[grain])
    files, signals, keys = {}, {}, []
    for step in range(16):
        partition = needs.partitioning.shift(first, step)
        (wanted,) = needs.windows(partition)[0].wanted
        location, stage = wanted.location, chance.choice(["none"] * 4 + ["near", "data", "data", "signal", "whole"])
        folder = location if data else location.rpartition("/")[0]
        signal = paths.joined(folder, paths.render(proof.get("marker", "_manifest.json"), partition, wanted.zone))
        if chance.random() < 0.8:
            keys.append(partition.key)
        if stage == "near":
            files |= {f"{signal}.crc": b"", f"{location.replace('*', '')}.old": ROWS}
        if stage in ("data", "whole"):
            files[location.replace("*", "_a") + data] = ROWS
        if stage in ("signal", "whole") and "marker" in proof:
            signals[signal] = b""
        if stage in ("signal", "whole") and "manifest" in proof:
            state = chance.choice(["COMPLETE", "COMPLETE", "LOADING"])
            signals[signal] = {"partition": partition.key, "state": state, "version": "v1", "rows": 1}
    if "=" in path and chance.random() < 0.5:
        signals[f"{root}/_SUCCESS"] = b""
    return fields, keys, files, signals


def test_shared_listings_give_each_wait_the_report_that_it_gets_alone(lake, requests, no_pauses, monkeypatch):
    monkeypatch.setattr(neighbours, "_WORTH_A_PAGE", 2)
    chance, bucket, wiring = random.Random(SEED), f"s3://{lake.bucket}/", Wiring()
    verdicts, counts = set(), [0, 0]

    async def test(shared):
        for number, (grain, *layout) in enumerate(LAYOUTS):
            monkeypatch.setattr(neighbours, "_PAGE_KEYS", chance.choice([2, 5, 1000]))
            fields, keys, *landed = draw_table(chance, f"{bucket}t{number}", grain, *layout)
            for objects in landed:
                put_all(lake, {name.removeprefix(bucket): content for name, content in objects.items()})
            watch = partial(Watch, shared, stored(fields, partitioning=grain), interval=0, seconds=100)
            requests.clear()
            alone, singly = [await watch([key]).next_round() for key in keys], len(requests)
            requests.clear()
            together = await asyncio.gather(*(watch([key]).next_round() for key in keys))
            assert together == alone, layout
            assert len(requests) <= singly * 1.25, layout
            on_worker = [report_on(fields, key=key, partitioning=grain, wiring=wiring).verdict for key in keys]
            assert [report.verdict for (report,) in together] == on_worker, layout
            verdicts.update(outcome(report) for (report,) in together)
            counts[:] = counts[0] + len(requests), counts[1] + singly

    in_hub(test)
    assert verdicts >= {"PASS", "BLOCK missing", "UNKNOWN unproven_empty"}
    assert counts[0] < counts[1] * 0.6


def test_the_first_key_of_any_start_is_found_whatever_the_letters_and_the_pages(lake, requests, monkeypatch):
    monkeypatch.setattr(neighbours, "_WORTH_A_PAGE", 2)
    chance = random.Random(SEED)

    def word():
        return "".join(chance.choices("01a~ +%&=-_é金😀", k=chance.randint(1, 2)))

    keys = sorted({f"k/{word()}/{word()}x" if chance.random() < 0.7 else f"k/{word()}x" for _ in range(80)})
    put_all(lake, dict.fromkeys(keys, b""))

    async def ask(start, files):
        found = await files.stat(f"s3://{lake.bucket}/{start}")
        return await files.has_keys(f"s3://{lake.bucket}/{start}"), found is not None

    async def test(shared):
        together = await shared.probes._s3("lake")
        for _ in range(25):
            monkeypatch.setattr(neighbours, "_PAGE_KEYS", chance.choice([1, 3, 10, 1000]))
            starts = {chance.choice(keys)[: chance.randint(3, 10)] + chance.choice(["", "", word()]) for _ in range(12)}
            requests.clear()
            found = await together.run([partial(ask, start) for start in starts])
            assert found == [(any(key.startswith(start) for key in keys), start in keys) for start in starts]
            assert len(requests) <= len(starts) + 2

    in_hub(test)


def test_a_backfill_of_1000_days_wakes_together_and_makes_a_few_requests(lake, requests):
    keys = days(1000)
    put_all(lake, {f"events/dt={key}/part-0.csv": ROWS for key in keys[::40]})
    needs = stored(lake.input(marker="_SUCCESS"))

    async def test(shared):
        # The client is made first.
        await asyncio.gather(*(Watch(shared, needs, [key], 0, 100).next_round() for key in keys[:4]))
        requests.clear()
        watches = [Watch(shared, needs, [key], 0.5, 100) for key in keys]
        assert set(await asyncio.gather(*map(inspect, watches))) == {"BLOCK missing"}

    in_hub(test)
    # The folders, their markers and the root's. A wait that begins just too late for a round is in the next one.
    assert 3 <= len(requests) <= 12


def test_waits_whose_paths_jinja_has_filled_in_are_neighbours_too(lake, requests, no_pauses):
    async def test(shared):
        inputs = {key: lake.input(path=f"s3://{lake.bucket}/events/{key}", marker="done") for key in days(30)}
        watches = [watch_of(shared, each, key=key) for key, each in inputs.items()]
        assert set(await asyncio.gather(*map(inspect, watches))) == {"BLOCK missing"}

    in_hub(test)
    assert len(requests) == 1


def test_few_pages_are_wasted_where_each_partition_fills_one(lake, requests, no_pauses, monkeypatch):
    monkeypatch.setattr(neighbours, "_PAGE_KEYS", 2)
    keys = days(200)
    put_all(lake, {f"events/dt={key}/part-{part}.csv": b"" for key in keys[:40] for part in range(2)})

    async def test(shared):
        watches = [watch_of(shared, lake.input(), key=key) for key in keys]
        assert set(await asyncio.gather(*map(inspect, watches))) == {"BLOCK missing"}

    in_hub(test)
    # Three pages among the full partitions, each with a longer stretch of single requests, and one for all the rest.
    assert (len(listings(requests)), len(requests)) == (4, 74)


UNSORTED = b"""<ListBucketResult><IsTruncated>false</IsTruncated>
<Contents><Key>events/z</Key><Size>0</Size><LastModified>2025-01-01T00:00:00Z</LastModified></Contents>
<Contents><Key>events/a</Key><Size>0</Size><LastModified>2025-01-01T00:00:00Z</LastModified></Contents>
</ListBucketResult>"""


def test_each_partition_is_asked_alone_when_the_table_cannot_be_listed(lake, minio, requests, no_pauses, monkeypatch):
    keys = days(6)
    lake.land(keys[2], count=1)
    expected = ["PASS" if key == keys[2] else "BLOCK missing" for key in keys]

    async def test(shared):
        for answer in (refusal(501, "NotImplemented"), Answer(200, UNSORTED), *[refusal(403, "AccessDenied")] * 2):
            proxy.answer = lambda request, answer=answer: answer if "start-after" in request.query else None
            requests.clear()
            assert await asyncio.gather(*(inspect(watch_of(shared, lake.input(), key=key)) for key in keys)) == expected
            tried.append(bool(listings(requests)))

    tried = []
    with proxy_to(minio) as proxy:
        extra = {"endpoint_url": proxy.endpoint, "region_name": "us-east-1"}
        monkeypatch.setenv("AIRFLOW_CONN_LAKE", minio.connection(extra=extra))
        in_hub(test)
    # A refusal is remembered.
    assert tried == [True, True, True, False]


def test_waits_on_a_folder_reach_it_in_one_batch_and_one_partitions_error_is_its_own(tmp_path, no_pauses, monkeypatch):
    batches, real = [], FileSource.inspect
    monkeypatch.setattr(FileSource, "inspect", lambda self, wanted: batches.append(wanted) or real(self, wanted))
    keys, folder = days(100), {"path": f"{tmp_path}/{{partition}}", "marker": "_SUCCESS"}

    async def test(shared):
        watches = [watch_of(shared, folder, key=key) for key in reversed(keys)]
        assert set(await asyncio.gather(*map(inspect, watches))) == {"BLOCK missing"}
        assert [[each.key for each in batch] for batch in batches] == [keys]
        for name in ("_delta_log/00000000000000000000.json", "part-0.csv", "_SUCCESS"):
            (file := tmp_path / keys[-1] / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(ROWS)
        refused, *others = await asyncio.gather(*map(inspect, watches[:5]), return_exceptions=True)
        assert (isinstance(refused, InputError), others) == (True, ["BLOCK missing"] * 4)

    in_hub(test)
