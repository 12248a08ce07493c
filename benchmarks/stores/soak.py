"""8 writers and 4 readers as processes, killed and paused at random: python -m benchmarks.stores.soak [STORE ...]

Writers publish (one batch in ten fails its gate), roll back and collect garbage. Two readers use this package and two
do not. Each process notes what it was told or saw, and at the end the notes are held against the ledger.
"""

import argparse
import json
import logging
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from itertools import pairwise

import pyarrow as pa

from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.assets.status import read
from airflow_readiness_provider.errors import ConflictError, UnavailableError
from airflow_readiness_provider.ledger.entries import MAKES_LIVE
from airflow_readiness_provider.publishing.publish import Request, publish
from airflow_readiness_provider.recovery.gc import Retention, gc
from airflow_readiness_provider.recovery.rollback import rollback
from airflow_readiness_provider.schema.rows import FrameRows
from benchmarks.stores.places import KINDS, place

KEYS = [f"2025-09-{day:02d}" for day in range(1, 9)]
ROLES = ["writer"] * 8 + ["reader", "outside reader"] * 2
FAILURES = ("torn reads", "reads out of order", "lost commits", "forks", "errors", "crashes", "partitions not settled")


def write(context, partition, backend):
    choice = random.random()
    if choice < 0.05:
        gc(context, partition, Retention(retention="30s", abandoned_after="30s"))
        return {"event": "gc runs"}
    if choice < 0.15:
        return {"event": "commits", "kind": "rolled_back", "version": rollback(context, partition).version}
    batch, rows = random.getrandbits(60) * (-1 if choice < 0.25 else 1), random.randint(100, 300)
    frame = pa.table({"id": range(rows), "batch": [batch] * rows, "total": [rows] * rows})
    outcome = publish(context, partition, Request(FrameRows(frame), reason=str(batch)))
    if outcome.status != "published":
        return {"event": "rejections"}
    return {"event": "commits", "kind": "published", "version": outcome.version}


def inspect(rows):
    if not rows:
        return {"event": "reads", "batch": None}
    batch, total = rows[0]["batch"], rows[0]["total"]
    whole = sorted((row["batch"], row["id"]) for row in rows) == [(batch, each) for each in range(total)]
    return {"event": "reads", "batch": batch} if whole and batch >= 0 else {"event": "torn reads"}


def read_inside(context, partition, backend):
    try:
        return inspect(read(context, partition).table.to_pylist())
    except UnavailableError:
        return inspect([])


def read_outside(context, partition, backend):
    return inspect(backend.outside(context.contract, partition.key))


def work(role, contract, backend, notes, environment):
    os.environ.update(environment)
    logging.disable(logging.CRITICAL)
    random.seed()
    tempfile.tempdir = str(notes.parent)
    context, file = open_asset(contract), os.open(notes, os.O_WRONLY | os.O_APPEND)
    step = {"writer": write, "reader": read_inside, "outside reader": read_outside}[role]
    while True:
        key = random.choice(KEYS)
        try:
            note = step(context, context.asset.partitioning.parse(key), backend)
        except (ConflictError, UnavailableError):
            note = {"event": "conflicts and refusals"}
        except Exception as error:
            note = {"event": "errors", "error": f"{role}: {error!r}"}
        os.write(file, json.dumps(note | {"key": key, "process": os.getpid()}).encode() + b"\n")
        time.sleep(0 if role == "writer" else 0.1)


def torment(start, notes, commits, counts):
    """Kill or pause a process about once a second, until enough commits are acknowledged."""
    processes, paused = [start(role) for role in ROLES], {}
    try:
        while notes.read_text().count('"commits"') < commits:
            time.sleep(random.uniform(0.1, 1.9))
            for index in [index for index, until in paused.items() if until < time.monotonic()]:
                os.kill(processes[index].pid, signal.SIGCONT)
                del paused[index]
            index = random.choice([each for each in range(len(ROLES)) if each not in paused])
            alive = processes[index].is_alive()
            if alive and random.random() < 0.5:
                os.kill(processes[index].pid, signal.SIGSTOP)
                paused[index] = time.monotonic() + random.uniform(0.1, 2)
                counts["pauses"] += 1
            else:
                counts["kills" if alive else "crashes"] += 1
                processes[index].kill()
                processes[index].join()
                processes[index] = start(ROLES[index])
    finally:
        for process in processes:
            process.kill()
            process.join()


def audit(context, backend, key, notes, counts):
    partition = context.asset.partitioning.parse(key)
    swaps = [each for each in context.log(partition).entries() if each.kind in MAKES_LIVE]
    batches = {each.version: int(each.reason) for each in swaps if each.kind == "published"}
    served = [None, *(batches[each.version] for each in swaps)]
    told = Counter((note["kind"], note["version"]) for note in notes if note["event"] == "commits")
    counts["lost commits"] += (told - Counter((each.kind, each.version) for each in swaps)).total()
    counts["forks"] += sum(later.base != earlier.version for earlier, later in pairwise(swaps))
    reached = defaultdict(int)
    for note in (note for note in notes if note["event"] == "reads"):
        if note["batch"] in served[reached[note["process"]] :]:
            reached[note["process"]] = served.index(note["batch"], reached[note["process"]])
        else:
            counts["reads out of order"] += 1
    gc(context, partition, Retention(retention="0s", abandoned_after="0s"))
    seen = {step(context, partition, backend).get("batch", "torn") for step in (read_inside, read_outside)}
    stored = context.store.versions(key)
    counts["partitions not settled"] += seen != {served[-1]} or stored != [each.version for each in swaps[-1:]]


def soak(kind, commits):
    with place(kind) as (project, backend):
        from tests.stores.taps import forks

        contract = project.contract("violation_count(batch >= 0) = 0", asset={"store": backend.store("soak")})
        file, counts, started = project.write("notes.jsonl", ""), Counter(), time.monotonic()

        def start(role):
            process = forks.Process(target=work, args=(role, contract.file, backend, file, dict(os.environ)))
            process.start()
            return process

        torment(start, file, commits, counts)
        notes = [json.loads(line) for line in file.read_text().splitlines()]
        counts.update(note["event"] for note in notes)
        for key in KEYS:
            audit(open_asset(contract), backend, key, [note for note in notes if note["key"] == key], counts)
    print(f"{kind}, {time.monotonic() - started:.0f} s")
    for name in [*sorted(counts.keys() - set(FAILURES)), *FAILURES]:
        print(f"  {name:<24}{counts[name]:>8,}", flush=True)
    for error, times in Counter(note["error"] for note in notes if "error" in note).most_common(5):
        print(f"  {times} x {error}", flush=True)
    return not any(counts[name] for name in FAILURES)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stores", nargs="*", default=KINDS, metavar="STORE", help=", ".join(KINDS))
    parser.add_argument("--commits", type=int, default=1000)
    arguments = parser.parse_args()
    passed = [soak(kind, arguments.commits) for kind in arguments.stores]
    sys.exit(not all(passed))
