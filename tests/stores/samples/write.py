"""Writes the stored samples of a release: one asset's history, with every kind of entry, on every kind of store.

    PYTHONPATH=CHECKOUT python tests/stores/samples/write.py

The checkout's own code does the writing, into `format_N` for its format. A sample that exists is left alone.
`jobs` has a second, short history, of versions that a job wrote, and `learned` one of gates that learn, with marks.
"""

import io
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from glob import glob
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from airflow_readiness_provider import publish, stage
from airflow_readiness_provider.alerts import escalate_overdue, send_unsent
from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.ledger.entries import FORMAT
from airflow_readiness_provider.partitioning.durations import Duration
from airflow_readiness_provider.publishing.asset_events import mark_announced, pending_events
from tests.support import learning
from tests.support.mariadb import mariadb_server
from tests.support.minio import minio_server
from tests.support.postgres import postgres_server
from tests.support.processes import program
from tests.support.project import DAY, Project, cli, orders
from tests.support.trino import trino_server

CONTRACT = Path(__file__).with_name("format_1") / "daily.yaml"
SAMPLE = Path(__file__).with_name(f"format_{FORMAT}")


def write_history(project, store, lose_first_entry=None):
    """It ends with ids 0 to 2 live, id 3 in quarantine, and one rejected version. Its first entry is lost."""
    path = project.root / "daily.yaml"

    def write_contract(soft=True, **asset):
        document = yaml.safe_load(CONTRACT.read_text())
        document["asset"] |= {"store": store, **asset}
        if not soft:
            del document["quality_gates"]["soft"]
        path.write_text(yaml.safe_dump(document))

    def run(command, *arguments, code=0):
        result = cli(command, path, *arguments)
        assert result.code == code, (command, result)
        return result

    write_contract(soft=False)
    project.write(f"old/{DAY}.csv", orders(1))
    run("adopt", "--from", project.root / "old/{partition}.csv")
    write_contract()
    run("publish", "-p", DAY, "--past-deadline", code=1)
    project.land(orders(2))
    run("publish", "-p", DAY)
    if lose_first_entry:
        lose_first_entry()
    else:
        (project.root / f"store/ledger/{DAY}/0000000001.json").unlink()
    run("repair-ledger", "--reason", "an entry expired")
    run("gc", "--retention", "0s")
    run("publish", "-p", DAY, "--from", project.write("bad.csv", "id,amount\n1,2\n3,4,5\n"), code=2)
    project.land(orders(4), version="v2")
    run("publish", "-p", DAY, "--shadow")
    run("promote", "-p", DAY, "--reason", "checked")
    write_contract(on_publish=["builtins:int"])
    project.land(orders(2), version="v3")
    run("publish", "-p", DAY)
    write_contract(on_publish=["builtins:repr"])
    run("rollback", "-p", DAY, "--reason", "v3 lost a row")
    write_contract()
    run("gc", "--retention", "0s")
    project.land(orders(2) * 2, version="v3.1")
    run("publish", "-p", DAY, code=1)

    send_unsent(replace(open_asset(path), notify=lambda alert: False))
    delivering = replace(open_asset(path), notify=lambda alert: True)
    send_unsent(delivering)
    assert escalate_overdue(replace(delivering, now=lambda: datetime.now(UTC) + timedelta(minutes=31)))
    run("ack", "--reason", "looking", "--until", "1h")
    run(
        "waive",
        "--gate",
        "s0",
        "--reason",
        "A sale, told at such length that the state is written as changes. " * 25,
        "--until",
        "1h",
    )
    run("hold", "-p", DAY, "--reason", "audit")
    run("release", "-p", DAY, "--reason", "done")
    doubt = run("feedback", "-p", DAY, "--column", "amount", "--reason", "too low", "--json").json
    run("feedback", "--id", doubt["id"], "--ruling", "dismissed", "--reason", "in dollars")
    mark_announced(open_asset(path), pending_events(open_asset(path), Duration(days=1)))


def write_jobs(project, store, fill):
    """It ends with id 0 replaced, ids 1 to 3 live at the second attempt, and ids 4 and 5 in a place that is open."""

    def contract(gate="duplicate_count(id) = 0"):
        return project.contract(gate, asset={"store": store})

    assert publish(contract(), DAY, frame=pa.table({"id": [0]})).status == "published"
    fill(place := stage(contract(), DAY), [[1, 2], [3]])
    assert publish(contract("row_count > 5"), DAY, staged=place).status == "blocked"
    assert publish(contract(), DAY, staged=place).status == "published"
    fill(stage(contract(), DAY), [[4, 5]])


def job_files(place, parts):
    """As Spark lays them out, without the partition column."""
    for index, ids in enumerate(parts):
        pq.write_table(pa.table({"id": ids}), content := io.BytesIO())
        yield f"{place.location}/dt={DAY}/part-{index}.parquet", content.getvalue()


def objects(client, bucket):
    for page in client.get_paginator("list_objects_v2").paginate(Bucket=bucket):
        for each in page["Contents"]:
            yield each["Key"], client.get_object(Bucket=bucket, Key=each["Key"])["Body"].read()


@contextmanager
def new_project():
    """Its path enters the ledger, so it is the same plain one each time."""
    root = Path(tempfile.gettempdir(), "readiness-sample")
    root.mkdir()
    try:
        yield Project(root)
    finally:
        shutil.rmtree(root)


def write_folder(target):
    with new_project() as project:
        write_history(project, "store")
        shutil.copytree(project.root / "store", target)


def write_folder_jobs(target, **settings):
    def fill(place, parts):
        for path, content in job_files(place, parts):
            project.write(path, content)

    with new_project() as project:
        write_jobs(project, {"path": "store", **settings}, fill)
        shutil.copytree(project.root / "store", target)


def write_learned(target):
    """Day 3 is an incident. Day 8 is blocked and accepted, with amounts in cents and a new country."""
    with new_project() as project:
        gates = ("anomaly_count() = 0", "within_band(max(amount), 'auto')")
        contract = project.contract(*gates, asset={"store": "store"})
        changed = {"amount": "{} * 100", "country": "if(i % 2 = 0, 'BR', {})"}
        for number in range(9):
            rows = learning.orders(number, 100, **changed if number == 8 else {})
            publish(contract, learning.day(number), frame=rows.select(["amount", "country", "sku"]))
        for number, kind in ((3, "incident"), (8, "new-normal")):
            assert cli("mark", contract.file, "-p", learning.day(number), "--as", kind, "--reason", "seen").code == 0
        shutil.copytree(project.root, target)


def write_s3_jobs(target, minio, bucket, **settings):
    def fill(place, parts):
        for url, content in job_files(place, parts):
            minio.client.put_object(Bucket=bucket, Key=url.removeprefix(f"s3://{bucket}/"), Body=content)

    minio.client.create_bucket(Bucket=bucket)
    os.environ["AIRFLOW_CONN_LAKE"] = minio.connection()
    with new_project() as project:
        os.environ["PYICEBERG_CATALOG__LAKE__URI"] = f"sqlite:///{project.root}/catalog.db"
        write_jobs(project, {"path": f"s3://{bucket}/store", "conn_id": "lake", **settings}, fill)
    for key, content in objects(minio.client, bucket):
        Project(target).write(key.removeprefix("store/"), content)


def write_postgres_jobs(target, postgres):
    def fill(place, parts):
        for ids in parts:
            database.run(f"insert into {place.table} (id, dt) select unnest(array{ids}), date '{DAY}'")

    database = postgres.new_database()
    os.environ["AIRFLOW_CONN_WAREHOUSE"] = database.connection()
    with new_project() as project:
        write_jobs(project, {"conn_id": "warehouse", "table": "public.daily", "mode": "table"}, fill)
    dump_postgres(target, database)


def write_postgres(target, postgres, **settings):
    database = postgres.new_database()
    os.environ["AIRFLOW_CONN_WAREHOUSE"] = database.connection()
    lose = partial(database.run, f"delete from daily__ledger where log = '{DAY}' and number = 1")
    with new_project() as project:
        write_history(project, {"conn_id": "warehouse", "table": "public.daily", **settings}, lose)
    dump_postgres(target, database)


def dump_postgres(target, database):
    folders = sorted(glob("/usr/lib/postgresql/*/bin"), reverse=True)
    command = [program("pg_dump", *folders, package="Debian's postgresql"), "--inserts", "--no-owner", database.url]
    dump = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    # What is left out is for psql alone, or is unknown to other versions of the server.
    needless = re.compile(r"--.*|\\(un)?restrict .*|SET (?!check_function_bodies)\w+ = .*;|")
    target.write_text("".join(f"{line}\n" for line in dump.splitlines() if not needless.fullmatch(line)))


def write_mysql(target, mariadb):
    database = mariadb.new_database()
    os.environ["AIRFLOW_CONN_MARIA"] = database.connection()
    lose = partial(database.run, f"delete from daily__ledger where folder = 'ledger/{DAY}' and name like '%01.json'")
    with new_project() as project:
        write_history(project, {"type": "mysql", "conn_id": "maria", "table": "daily"}, lose)
    login = [
        "--host=127.0.0.1",
        f"--port={database.port}",
        f"--user={database.user}",
        f"--password={database.password}",
    ]
    command = [program("mariadb-dump", package="Debian's mariadb-client"), "--no-defaults", *login, "--compact"]
    dump = subprocess.run([*command, database.database], check=True, capture_output=True, text=True).stdout
    # The comments are for the client, or only set a session up.
    target.write_text("".join(f"{line}\n" for line in dump.splitlines() if not line.startswith("/*")))


def write_iceberg(target, minio, trino):
    """Iceberg's files name each other in full, so they can be restored only to a bucket of the same name."""
    client, bucket = minio.client, f"sample-format-{FORMAT}"
    client.create_bucket(Bucket=bucket)
    schema = f"format_{FORMAT}"
    trino.run(f"create schema {schema} with (location = 's3://{bucket}/lake')")
    os.environ["AIRFLOW_CONN_LAKEHOUSE"] = replace(trino, schema=schema).connection()
    with new_project() as project:
        write_history(project, {"conn_id": "lakehouse", "table": f"lake.{schema}.daily", "ledger": "store"})
        shutil.copytree(project.root / "store", target / "store")
    with trino.pyiceberg() as catalog:
        tables = {each[-1]: catalog.load_table(each).metadata_location for each in catalog.list_tables(schema)}
    (target / "tables.yaml").write_text(yaml.safe_dump(tables))
    with tarfile.open(target / "bucket.tar.xz", "w:xz") as archive:
        for key, content in objects(client, bucket):
            member = tarfile.TarInfo(key)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def main():
    (SAMPLE / "jobs").mkdir(parents=True, exist_ok=True)
    if not (SAMPLE / CONTRACT.name).exists():
        shutil.copy(CONTRACT, SAMPLE)
    with ExitStack() as stack:
        os.environ["AIRFLOW_HOME"] = stack.enter_context(tempfile.TemporaryDirectory())
        os.environ |= {"LOGNAME": "airflow", "AWS_EC2_METADATA_DISABLED": "true"}
        postgres, minio = stack.enter_context(postgres_server()), stack.enter_context(minio_server())
        writers = {
            "store": write_folder,
            "postgres.sql": lambda target: write_postgres(target, postgres),
            "postgres_table.sql": lambda target: write_postgres(target, postgres, mode="table"),
            "mysql.sql": lambda target: write_mysql(target, stack.enter_context(mariadb_server())),
            "iceberg": lambda target: write_iceberg(target, minio, stack.enter_context(trino_server(postgres, minio))),
            "learned": write_learned,
            "jobs/folder": write_folder_jobs,
            "jobs/folder_delta": partial(write_folder_jobs, delta=True),
            "jobs/s3": lambda target: write_s3_jobs(target, minio, f"sample-format-{FORMAT}-jobs"),
            "jobs/s3_iceberg": lambda target: write_s3_jobs(
                target, minio, f"sample-format-{FORMAT}-lake", iceberg={"catalog": "lake", "table": "mart.daily"}
            ),
            "jobs/postgres_table.sql": lambda target: write_postgres_jobs(target, postgres),
        }
        for name, write in writers.items():
            if not (SAMPLE / name).exists():
                write(SAMPLE / name)
                print(f"Wrote {SAMPLE / name}")


if __name__ == "__main__":
    main()
