"""What a session takes from the machine: temporary folders, threads and requests."""

import re
import select
import signal
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal

import duckdb
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_readiness_provider import check, publish, read
from airflow_readiness_provider.engine.scratch import scratch_folder
from airflow_readiness_provider.engine.session import Session
from airflow_readiness_provider.formats import parquet_files
from tests.support.processes import until
from tests.support.project import DAY, ORDERS

BUSY = """
import signal, sys
from airflow_readiness_provider.engine.session import Session
if sys.argv[1] == "handled":
    signal.signal(signal.SIGTERM, lambda *arguments: sys.exit(7))
if sys.argv[1] == "airflow":
    from types import SimpleNamespace
    from airflow_readiness_provider.operators import PublishOperator
    signal.signal(signal.SIGTERM, lambda *arguments: PublishOperator.on_kill(SimpleNamespace(_running=None)))
with Session("UTC") as session:
    (session.scratch / "rows.csv").write_text("ann@example.com")
    print("started", flush=True)
    session.connection.execute("select max(hash(range)) from range(1000000000000)")
"""


@pytest.mark.parametrize(
    ("host", "sent"), [*((host, signal.SIGTERM) for host in ("plain", "handled", "airflow")), ("plain", signal.SIGKILL)]
)
def test_no_copy_of_rows_outlasts_a_killed_process(tmp_path, monkeypatch, host, sent):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with subprocess.Popen([sys.executable, "-c", BUSY, host], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "started\n"
            idle = sum(psutil.Process(process.pid).cpu_times()[:2])
            with scratch_folder():
                assert list(tmp_path.glob("*/rows.csv")), "the folder of a running process was removed"
            until(lambda: sum(psutil.Process(process.pid).cpu_times()[:2]) > idle + 0.2, "the query to run")
            process.send_signal(sent)
            code = process.wait(60)
        finally:
            process.kill()
    assert code == -sent if host == "plain" else code > 0
    if sent == signal.SIGKILL:
        Session("UTC").__exit__()
    assert list(tmp_path.iterdir()) == []


def test_a_session_works_off_the_main_thread_and_leaves_no_handler():
    def use():
        with Session("UTC") as session:
            return session.scratch

    before = signal.getsignal(signal.SIGTERM)
    with ThreadPoolExecutor(1) as thread:
        assert not thread.submit(use).result().exists()
    assert not use().exists()
    assert signal.getsignal(signal.SIGTERM) == before


@pytest.mark.parametrize(("limit", "threads"), [("100MB", 1), ("1GB", 4), ("64GB", 32)])
def test_threads_follow_the_memory_limit(monkeypatch, limit, threads):
    connect = duckdb.connect
    monkeypatch.setattr(duckdb, "connect", lambda config: connect(config=config | {"threads": 32}))
    monkeypatch.setenv("AIRFLOW__READINESS__MEMORY_LIMIT", limit)
    with Session("UTC") as session:
        assert session.connection.execute("select current_setting('threads')").fetchone() == (threads,)


@pytest.fixture
def requests(minio, bucket, monkeypatch):
    """Counts, by file, the requests that the connection `lake` makes with any client."""
    counts, port = Counter(), int(minio.endpoint.rpartition(":")[2])

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server:
                other = {self.request: server, server: self.request}
                while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                    if found := re.match(rb"(?:GET|HEAD) \S*/(part-\d+)\.parquet", data):
                        counts[found[1].decode()] += 1
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        extra = {"endpoint_url": f"http://127.0.0.1:{relay.server_address[1]}", "region_name": "us-east-1"}
        monkeypatch.setenv("AIRFLOW_CONN_LAKE", minio.connection(extra=extra))
        yield counts
        relay.shutdown()


def landed_on_s3(project, minio, bucket, tables):
    for index, table in enumerate(tables):
        pq.write_table(table, stream := pa.BufferOutputStream())
        key = f"orders/{DAY}/part-{index}.parquet"
        minio.client.put_object(Bucket=bucket, Key=key, Body=stream.getvalue().to_pybytes())
    minio.client.put_object(Bucket=bucket, Key=f"orders/{DAY}/_SUCCESS", Body=b"")
    orders = {"name": "orders", "path": f"s3://{bucket}/orders/{{partition}}", "conn_id": "lake", "marker": "_SUCCESS"}
    return project.contract(dependencies=[orders])


def test_a_parquet_file_on_s3_takes_three_requests_to_check_and_publish(project, minio, bucket, requests):
    contract = landed_on_s3(project, minio, bucket, [pa.table({"id": range(50_000)})] * 3)
    check(contract, DAY)
    assert publish(contract, DAY).rows == 150_000
    assert requests == {"part-0": 3, "part-1": 3, "part-2": 3}


def test_large_files_on_s3_are_read_in_place_and_as_exactly(project, minio, bucket, monkeypatch):
    monkeypatch.setattr(parquet_files, "COPY_BYTES", 0)
    monkeypatch.setattr(parquet_files, "download", None)
    wide = pa.array([Decimal("12345678901234567890.5")], pa.decimal256(50, 1))
    tables = [pa.table({"id": [id], "took": [timedelta(microseconds=-1)], "wide": wide}) for id in (1, 2.5)]
    contract = landed_on_s3(project, minio, bucket, tables)
    publish(contract, DAY)
    assert read(contract, DAY).table.drop_columns("dt").to_pylist() == [each.to_pylist()[0] for each in tables]


def test_a_pivot_takes_its_columns_from_the_values(project):
    contract = project.contract(dependencies=[ORDERS], asset={"sql": "pivot orders on kind using sum(amount)"})
    project.land([{"id": 1, "kind": "a", "amount": 2}, {"id": 1, "kind": "b", "amount": 3}])
    publish(contract, DAY)
    assert read(contract, DAY).table.drop_columns("dt").to_pylist() == [{"id": 1, "a": 2, "b": 3}]
