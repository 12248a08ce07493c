"""One timed step of `benchmarks.gates.jobs`, in a process of its own. It first takes the same step on a few rows."""

import json
import sys
import time

from airflow_readiness_provider import publish
from airflow_readiness_provider.files.jobs import sealed_files
from benchmarks.gates import ours
from benchmarks.gates.workload import peak_mb


def publish_staged(job):
    return publish(ours.contract(job["store"]), ours.DAY, staged=job["version"]).status == "published"


def rewrite(job):
    source = {"path": job["location"], "whole": True}
    if "conn_id" in job["store"]:
        source["conn_id"] = job["store"]["conn_id"]
    store = job["store"] | {"path": job["store"]["path"] + "-rewritten"}
    return publish(ours.contract(store), ours.DAY, source=source).status == "published"


def gates_alone(job):
    """On the files where they lie, so on S3 this has to connect and to download."""
    blobs = ours.contract(job["store"]).asset.store.blobs()
    return all(ours.run_on(blobs.parquet(sealed_files(blobs, ours.DAY, job["version"]))))


step = {"publish": publish_staged, "rewrite": rewrite, "gates": gates_alone}[sys.argv[1]]
for job in json.loads(sys.argv[2]):
    started, cpu = time.perf_counter(), time.process_time()
    if not step(job):
        sys.exit(f"The gates failed on {job['location']}.")
    found = {"seconds": time.perf_counter() - started, "cpu": time.process_time() - cpu}
print(json.dumps(found | {"peak_mb": peak_mb()}))
