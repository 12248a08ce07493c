"""The Spark guide's own DAG and job, with real PySpark, on a real scheduler."""

import json
import threading
import time
from contextlib import suppress
from glob import glob
from pathlib import Path

import psutil
import pyarrow.parquet as pq

from tests.support.jobs import guide_blocks
from tests.support.processes import SERVERS, program, until

GOOD, BAD = "2025-09-13", "2025-09-14"


def spark_environment(scratch):
    submit = Path(program("spark-submit", SERVERS / "spark/bin", package="PySpark"))
    python = str(submit.with_name("python"))
    return {
        "JAVA_HOME": str(SERVERS / "lib/jvm"),
        "PYSPARK_PYTHON": python,
        "PYSPARK_DRIVER_PYTHON": python,
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(scratch),
        "SPARK_SUBMIT_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Dspark.ui.enabled=false",
        "PATH": f"{submit.parent}:/usr/bin:/bin",
    }


def poll(store, seen, done):
    """A reader without this package."""
    while not done.wait(0.02):
        for pointer in store.glob("current/*.json"):
            files = [store / name for name in json.loads(pointer.read_text())["files"]]
            seen.add((pointer.stem, tuple(sorted(pq.read_table(files, partitioning=None)["id"].to_pylist()))))


def kill_half_way(cluster, store):
    """Kill Spark once it has written a file that it has not committed."""
    deadline = time.monotonic() + 180
    while not glob("data/*/*/job/_temporary/**/*.parquet", root_dir=store, recursive=True):
        assert time.monotonic() < deadline, cluster.log("spark_orders", "job")[-3000:]
        time.sleep(0.01)
    for each in psutil.Process(cluster.processes["scheduler"].pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if each.name() == "java":
                each.kill()


def test_a_bad_day_is_never_seen_and_a_killed_job_publishes_each_row_once(cluster, project):
    environment = spark_environment(project.root)
    project.write("spark_orders.yaml", *guide_blocks("spark.md", "yaml"))
    project.write("orders_job.py", *guide_blocks("spark.md", "py"))
    (dags,) = guide_blocks("spark.md", "python")
    for name in ("spark_orders.yaml", "orders_job.py"):
        dags = dags.replace(f'"{name}"', repr(str(project.root / name)))
    dags = dags.replace('"0 6 * * *"', "None").replace("retries=2,", f"retries=2, env_vars={environment!r},")
    cluster.add_connection("spark_default", json.dumps({"conn_type": "spark", "host": "local[1]"}))
    cluster.add_dags(dags, "spark_orders", "spark_report")
    for day, amount in ((GOOD, 5), (BAD, -5)):
        project.land([{"id": each, "amount": amount, "customer": "ada"} for each in range(500)], day, marker=True)

    store, seen, done = project.root / "warehouse/spark_orders", set(), threading.Event()
    reader = threading.Thread(target=poll, args=(store, seen, done))
    reader.start()
    try:
        good = cluster.trigger("spark_orders", conf={"partition": GOOD})
        kill_half_way(cluster, store)
        bad = cluster.trigger("spark_orders", conf={"partition": BAD})
        cluster.wait_for("spark_orders", good, "publish", "success")
        cluster.wait_for("spark_orders", bad, "publish", "failed")
        (report,) = until(lambda: cluster.runs("spark_report"), "the downstream run")
        cluster.wait_for("spark_report", report["dag_run_id"], "report", "success")
    finally:
        done.set()
        reader.join()

    assert cluster.tasks("spark_orders", good, "job")[0]["try_number"] == 2
    assert "no_refunds" in cluster.xcom("spark_orders", bad, "publish", "outcomes")[0]["message"]
    assert seen == {(GOOD, tuple(range(500)))}
    assert cluster.xcom("spark_report", report["dag_run_id"], "report") == {GOOD: 500}
    (served,) = json.loads((store / f"current/{GOOD}.json").read_text())["files"]
    assert str((store / served).parent) == cluster.xcom("spark_orders", good, "stage", "location")
