"""The set-up step of docker-compose.yaml: databases, a bucket, the example DAGs and their data. It can run again."""

import os
import subprocess
from datetime import timedelta
from pathlib import Path

import psycopg
from rich.console import Console

from airflow_readiness_provider.backends.s3.client import Aws
from demo import seed
from demo.flights import lay_out_dags, publish_history, run_days
from demo.ui import set_password

# Trino does not create the tables in which its Iceberg catalog lives.
CATALOG_TABLES = """
    create table if not exists iceberg_tables (
        catalog_name text, table_namespace text, table_name text, metadata_location text,
        previous_metadata_location text, iceberg_type text, primary key (catalog_name, table_namespace, table_name));
    create table if not exists iceberg_namespace_properties (
        catalog_name text, namespace text, property_key text, property_value text,
        primary key (catalog_name, namespace, property_key))
"""


def create_databases() -> None:
    url = os.environ["AIRFLOW_CONN_SHOP"]
    with psycopg.connect(url, dbname="postgres", autocommit=True) as server:
        for name in {"shop", "lake_catalog"} - {name for (name,) in server.execute("select datname from pg_database")}:
            server.execute(f"create database {name}")
    with psycopg.connect(url, dbname="lake_catalog") as catalog:
        catalog.execute(CATALOG_TABLES)


def land_recent_days() -> None:
    client = Aws("lake").s3
    if all(each["Name"] != "lake" for each in client.list_buckets()["Buckets"]):
        client.create_bucket(Bucket="lake")
    for day in (seed.yesterday() - timedelta(days=back) for back in range(3)):
        seed.events(day)
        for table in seed.TABLES:
            seed.load(table, day)


def main() -> None:
    home, console = Path(os.environ["AIRFLOW_HOME"]), Console()
    subprocess.run(["airflow", "db", "migrate"], check=True)
    if not (done := home / "examples-are-ready").exists():
        set_password(home)
        create_databases()
        land_recent_days()
        publish_history(lay_out_dags(home, every_example=True), console)
        run_days(home, dict(os.environ), console)
        done.touch()


if __name__ == "__main__":
    main()
