"""Publishing the files that a job wrote, beside their gates alone and beside a rewrite by `source=`."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import threading
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pyarrow.parquet as pq

from airflow_readiness_provider import publish, stage
from benchmarks.gates import ours, workload
from benchmarks.gates.files import job_output
from benchmarks.stores.places import place

STORES = ("folder", "s3")
ROUNDS = 3
FILES = 10


@contextmanager
def staged_job(backend, files):
    """A new store that has the day before, and a staged version into which the files have just been written."""
    store = backend.store(uuid.uuid4().hex)
    if not isinstance(store, dict):
        store = {"path": store}
    publish(ours.contract(store, ["row_count > 0"]), "2025-09-12", frame=pq.ParquetFile(files[0]).read_row_group(0)[:9])
    staged = stage(ours.contract(store), ours.DAY)

    def write(file):
        if staged.location.startswith("s3://"):
            bucket, prefix = staged.location.removeprefix("s3://").split("/", 1)
            backend.minio.client.put_object(Bucket=bucket, Key=f"{prefix}/{file.name}", Body=file.read_bytes())
        else:
            shutil.copy(file, staged.location)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, files))
    yield {"store": store, "version": staged.version, "location": staged.location}
    ours.contract(store).asset.store.blobs().delete_folder("data")


def run_step(step, *jobs):
    command = [sys.executable, "-m", "benchmarks.gates.job_step", step, json.dumps(jobs)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"The step '{step}' failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def run_steps(backend, folder, key, files, steps, *, synced=False):
    """Each step's figures, all on one job's files."""
    with staged_job(backend, job_output(folder, 1000, key, 1)) as small, staged_job(backend, files) as job:
        if synced:
            os.sync()
        return {step: run_step(step, small, job) for step in steps}


def speed(folder, rows, keys, stores):
    print("| Store | Key | Gates alone, s | Publish, s | Times the gates | In CPU time | Rewrite, s |")
    print("|---|---|---|---|---|---|---|")
    _in_each_store(partial(_compare, folder, rows), stores, keys)


def _in_each_store(measure, stores, keys):
    for kind in stores:
        with place(kind) as (_, backend):
            for key in keys:
                measure(backend, kind, key)


def _compare(folder, rows, backend, kind, key):
    files = job_output(folder, rows, key, FILES)
    cases = (
        {"MinIO": True} if kind == "s3" else {"Folder, files on the disk": True, "Folder, files just written": False}
    )
    rewrite = None
    for name, synced in cases.items():
        rounds = []
        for _ in range(ROUNDS):
            steps = ["publish", "gates"] if rewrite else ["publish", "gates", "rewrite"]
            rounds.append(run_steps(backend, folder, key, files, steps, synced=synced))
            rewrite = rewrite or rounds[0]["rewrite"]
        gates, whole, gates_cpu, whole_cpu = (
            statistics.median(each[step][figure] for each in rounds)
            for figure in ("seconds", "cpu")
            for step in ("gates", "publish")
        )
        ratios = f"{whole / gates:.2f} | {whole_cpu / gates_cpu:.2f}"
        print(f"| {name} | {key} | {gates:.2f} | {whole:.2f} | {ratios} | {rewrite['seconds']:.1f} |", flush=True)


def memory(folder, rows, keys, stores):
    print("| Store | Key | Rows | Files | Gates alone, s | Publish, s | Peak MB: gates alone | Publish |")
    print("|---|---|---|---|---|---|---|---|")
    _in_each_store(partial(_grow, folder, rows), stores, keys)


def _grow(folder, rows, backend, kind, key):
    for count, number in ((rows, FILES), (rows * 10, FILES * 10), (rows, 10_000)):
        files = job_output(folder, count, key, number)
        whole, gates = run_steps(backend, folder, key, files, ["publish", "gates"], synced=True).values()
        seconds = f"{gates['seconds']:.1f} | {whole['seconds']:.1f}"
        peaks = f"{gates['peak_mb']:.0f} | {whole['peak_mb']:.0f}"
        print(f"| {kind} | {key} | {count:,} | {number:,} | {seconds} | {peaks} |", flush=True)


def traffic(folder, rows, keys):
    """The bodies that pass a proxy in front of MinIO during one publish."""
    # The footers answer all that is asked of customer_id.
    read = {*workload.NOT_NULL, *workload.RANGES} - {"customer_id"}
    cases = {"All 20": (ours.EXPRESSIONS, read), "The unique key": ([f"duplicate_count({workload.KEY}) = 0"], {"id"})}
    print("| Key | Gates | Files, MB | Gated columns, MB | Fetched, MB | Uploaded, MB | Requests |")
    print("|---|---|---|---|---|---|---|")
    with place("s3") as (_, backend):
        for key in keys:
            files = job_output(folder, rows, key, FILES)
            for name, (expressions, columns) in cases.items():
                with staged_job(backend, files) as job, _counting(backend.minio) as counts:
                    outcome = publish(ours.contract(job["store"], expressions), ours.DAY, staged=job["version"])
                assert outcome.status == "published", outcome.message
                sizes = sum(file.stat().st_size for file in files), _bytes_of(files, columns), counts["down"]
                shown = " | ".join(f"{size / 1e6:.1f}" for size in sizes)
                print(f"| {key} | {name} | {shown} | {counts['up'] / 1e6:.3f} | {counts['requests']} |", flush=True)


def _bytes_of(files, columns):
    groups = (group for file in files for group in pq.read_metadata(file).to_dict()["row_groups"])
    chunks = (chunk for group in groups for chunk in group["columns"])
    return sum(chunk["total_compressed_size"] for chunk in chunks if chunk["path_in_schema"] in columns)


@contextmanager
def _counting(minio):
    from tests.support.s3_proxy import proxy_to

    counts, lock = Counter(), threading.Lock()

    def count(request):
        answer = request.forward()
        with lock:
            counts.update(up=len(request.body), down=len(answer.body), requests=1)
        return answer

    with proxy_to(minio) as proxy:
        proxy.answer = count
        through = minio.connection(extra={"endpoint_url": proxy.endpoint, "region_name": "us-east-1"})
        with patch.dict(os.environ, AIRFLOW_CONN_LAKE=through):
            yield counts
