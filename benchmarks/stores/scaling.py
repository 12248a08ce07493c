"""What does not get slower with size: python -m benchmarks.stores.scaling [STORE ...]

The commit is timed for a small and a large partition, and `status` and `publish` for an asset with few and with many
partitions. The two sides take turns, so that a busy machine slows both.
"""

import argparse
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import date, timedelta
from statistics import median
from unittest.mock import patch

import pyarrow as pa

from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.assets.status import status
from airflow_readiness_provider.publishing import commit
from airflow_readiness_provider.publishing import publish as publishing
from airflow_readiness_provider.schema.rows import FrameRows
from benchmarks.stores.places import KINDS, place
from tests.support.postgres_stores import clone

FIRST = date(2015, 1, 1)


def day(context, number):
    return context.asset.partitioning.parse(str(FIRST + timedelta(number)))


def publish(context, number, rows=100):
    frame = pa.table({"id": pa.arange(0, rows), "amount": pa.arange(rows, 2 * rows)})
    outcome = publishing.publish(context, day(context, number), publishing.Request(FrameRows(frame)))
    assert outcome.status == "published", outcome.message


def fill(context, partitions, backend):
    """The store is filled with copies of its first partition, which is quicker than publishing each."""
    publish(context, 0)
    keys = [day(context, number).key for number in range(1, partitions)]
    if context.asset.store.path:
        copy_files(context, keys)
    else:
        clone(backend.database, context.asset.store.table.split('"')[1], str(FIRST), keys)


def copy_files(context, keys):
    blobs, key = context.store.blobs, str(FIRST)
    names = [f"current/{key}.json", *(f"ledger/{key}/{name}.json" for name in ("hint", f"{1:010d}", f"{2:010d}"))]
    texts = {name: blobs.read(name) for name in names}
    # Nothing here reads the rows of the copies, but their files must be listed with the right size.
    rows = context.log(day(context, 0)).live().content.files[0]
    texts[rows.path] = " " * rows.size

    def copy(other):
        for name, text in texts.items():
            blobs.replace(name.replace(key, other), text.replace(key, other))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(copy, keys))


def timed(function, into):
    def run(*arguments):
        started = time.perf_counter()
        result = function(*arguments)
        into.append(1000 * (time.perf_counter() - started))
        return result

    return run


def by_size(context, sizes):
    """The ledger's append and the move of the outside readers, together."""
    times = defaultdict(list)
    for rows in sizes * 5:
        steps = []
        with patch.multiple(commit, commit=timed(commit.commit, steps), finish_swap=timed(commit.finish_swap, steps)):
            publish(context, sizes.index(rows), rows)
        times[rows].append(sum(steps))
    return {"commit, by rows": times}


def by_count(contexts):
    times = defaultdict(lambda: defaultdict(list))
    for turn in range(21):
        for count, context in contexts.items():
            timed(status, times["status, by partitions"][count])(context, day(context, count - 1))
            timed(publish, times["publish again, by partitions"][count])(context, count - 2)
            timed(publish, times["publish a new one, by partitions"][count])(context, count + turn)
    return times


def prepare(project, backend, partitions):
    def asset(name):
        gates = ("duplicate_count(id) = 0",)
        return open_asset(project.contract(*gates, name=name, asset={"store": backend.store(name)}))

    contexts = {count: asset(f"with_{count}") for count in (10, partitions)}
    for count, context in contexts.items():
        fill(context, count, backend)
        assert len(context.recorded_partitions()) == count
        assert status(context, day(context, count - 1)).state == "normal"
    return asset("sized"), contexts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stores", nargs="*", default=KINDS, metavar="STORE", help=", ".join(KINDS))
    parser.add_argument("--partitions", type=int, default=3650)
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        ready = {kind: prepare(*stack.enter_context(place(kind)), arguments.partitions) for kind in arguments.stores}
        print("The stores are filled. Medians:", flush=True)
        for kind, (sized, contexts) in ready.items():
            for what, times in (by_count(contexts) | by_size(sized, [1000, arguments.rows])).items():
                figures = "".join(f"{size:>12,}: {median(each):6.1f} ms" for size, each in times.items())
                print(f"{kind:<10}{what:<34}{figures}", flush=True)


if __name__ == "__main__":
    main()
