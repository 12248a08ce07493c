"""Every release must open the stores under `samples/`. Add a sample for a new format, and never change an old one."""

import json
import shutil
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import pytest
import yaml

from airflow_readiness_provider import Contract, publish, read
from airflow_readiness_provider.errors import LostRowsError
from airflow_readiness_provider.ledger.entries import FORMAT
from airflow_readiness_provider.publishing.past import Archive
from airflow_readiness_provider.testing.project import Published
from tests.support import learning
from tests.support.backends import mysql
from tests.support.project import DAY, cli, orders

SAMPLES = Path(__file__).with_name("samples")
FORMATS = sorted(each.name for each in SAMPLES.glob("format_*"))


@dataclass
class Restored:
    """`stored` gives a log's entries as they lie in the sample, read without this package."""

    store: object
    backend: str
    stored: Callable
    made: object = None


def in_files(store):
    return lambda log: [json.loads(each.read_text()) for each in sorted((store / "ledger" / log).glob("0*.json"))]


def restore_folder(source, request):
    shutil.copytree(source / "store", request.getfixturevalue("project").root / "store")
    return Restored("store", "folder", in_files(source / "store"))


def upload(folder, client, bucket):
    for path in folder.rglob("*"):
        if path.is_file():
            client.put_object(Bucket=bucket, Key=f"store/{path.relative_to(folder)}", Body=path.read_bytes())


def restore_s3(source, request):
    lake = request.getfixturevalue("lake")
    upload(source / "store", request.getfixturevalue("minio").client, lake.bucket)
    return Restored({"path": f"s3://{lake.bucket}/store", "conn_id": "lake"}, "s3", in_files(source / "store"))


def restore_postgres(source, request, dump="postgres.sql", **settings):
    database = request.getfixturevalue("database")
    database.run((source / dump).read_text())
    entries = database.run("select log, entry from daily__ledger order by number")
    return Restored(
        {"conn_id": "warehouse", "table": "public.daily", **settings},
        "postgres",
        lambda log: [json.loads(text) for name, text in entries if name == log],
    )


def restore_postgres_table(source, request):
    return restore_postgres(source, request, "postgres_table.sql", mode="table")


def restore_mysql(source, request):
    backend = mysql.make(request)
    for statement in (source / "mysql.sql").read_text().split(";\n")[:-1]:
        backend.database.run(statement)
    entries = backend.database.run("select folder, content from daily__ledger where name like '0%' order by name")
    return Restored(
        backend.store("daily"),
        "mysql",
        lambda log: [json.loads(text) for folder, text in entries if folder == f"ledger/{log}"],
        backend,
    )


def restore_iceberg(source, request):
    trino, client = request.getfixturevalue("lakehouse"), request.getfixturevalue("minio").client
    tables = yaml.safe_load((source / "iceberg/tables.yaml").read_text())
    bucket = tables["daily"].split("/")[2]
    if all(each["Name"] != bucket for each in client.list_buckets()["Buckets"]):
        client.create_bucket(Bucket=bucket)
    with tarfile.open(source / "iceberg/bucket.tar.xz") as archive:
        for member in archive:
            client.put_object(Bucket=bucket, Key=member.name, Body=archive.extractfile(member).read())
    with trino.pyiceberg() as catalog:
        for name, metadata in tables.items():
            catalog.register_table((trino.schema, name), metadata)
    shutil.copytree(source / "iceberg/store", request.getfixturevalue("project").root / "store")
    store = {"conn_id": "lakehouse", "table": f"lake.{trino.schema}.daily", "ledger": "store"}
    return Restored(store, "iceberg", in_files(source / "iceberg/store"))


@pytest.fixture(params=FORMATS)
def source(request):
    return SAMPLES / request.param


RESTORERS = (restore_folder, restore_s3, restore_postgres, restore_postgres_table, restore_iceberg, restore_mysql)
# The store on MySQL began with format 2.
CASES = [
    pytest.param(name, each, marks=[pytest.mark.xdist_group("trino")] if each is restore_iceberg else [])
    for name in FORMATS
    for each in RESTORERS
    if (name, each) != ("format_1", restore_mysql)
]
on_every_sample = pytest.mark.parametrize(
    ("source", "restored"), CASES, indirect=True, ids=lambda each: getattr(each, "__name__", each)
)


@pytest.fixture
def restored(request, source):
    return request.param(source, request)


@pytest.fixture
def sample(request, source, restored, project):
    document = yaml.safe_load((source / "daily.yaml").read_text())
    document["asset"]["store"] = restored.store
    contract = Contract.load(project.write("daily.yaml", yaml.safe_dump(document)))
    return Published(
        contract, restored.made or import_module(f"tests.support.backends.{restored.backend}").make(request)
    )


@pytest.fixture
def folder(request, source, project):
    restore_folder(source, request)
    return Path(shutil.copy(source / "daily.yaml", project.root))


def entries(folder):
    return sorted((folder.parent / "store/ledger" / DAY).glob("0*.json"))


def holds(read_back, stored):
    """Whether all that was stored is read back. A later release may add fields."""
    if isinstance(stored, dict):
        return all(name in read_back and holds(read_back[name], each) for name, each in stored.items())
    if isinstance(stored, list):
        return len(read_back) == len(stored) and all(map(holds, read_back, stored))
    return read_back == stored


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_each_format_has_a_sample_of_every_kind_of_store(number):
    found = {each.name for each in SAMPLES.glob(f"format_{number}/*")}
    expected = {"daily.yaml", "store", "postgres.sql", "postgres_table.sql", "iceberg"}
    if number > 1:
        expected |= {"mysql.sql", "jobs", "learned"}
    assert found == expected, "Run samples/write.py."


@on_every_sample
def test_every_stored_field_of_every_kind_of_entry_is_read(sample, restored):
    context, partition = sample.open()
    found = [each.model_dump(mode="json") for each in context.log(partition).entries()]
    assert len({each["kind"] for each in found}) >= 10
    assert holds(found, restored.stored(DAY))
    shown = sample.cli("history", "-p", DAY, "--json").json["entries"]
    assert [each["id"] for each in shown] == [each["id"] for each in found]
    assert any(each["samples"] for each in shown[-1]["results"])
    assert [each.gate for each in context.asset_log.state().waivers] == ["s0"]
    found = [each.model_dump(mode="json") for each in context.asset_log.entries()]
    assert len({each["kind"] for each in found}) >= 18
    assert holds(found, restored.stored("_asset"))


@on_every_sample
def test_the_sample_is_served_and_its_history_goes_on(sample, restored, project):
    head = restored.stored(DAY)[-1]
    live, (rejected,) = head["live"]["version"], [each["version"] for each in head["kept"]]
    served = read(sample.contract, DAY)
    assert (served.status.state, served.status.serving.version) == ("warning", live)
    assert sorted(served.table["id"].to_pylist()) == sample.ids() == [0, 1, 2]
    assert sample.cli("read", "-p", DAY, "--quarantined").out.splitlines()[1] == f"3,13,{DAY},g1"
    assert len(sample.cli("read", "-p", DAY, "--version", rejected).out.splitlines()) == 5

    project.land(orders(2), version="v4")
    new = publish(sample.contract, DAY)
    assert (new.status, sample.ids()) == ("published", [0, 1])
    assert sample.cli("rollback", "-p", DAY, "--json").json["version"] == live
    collected = sample.cli("gc", "--retention", "0s", "--json").json["collected"]
    assert {each["version"] for each in collected} == {rejected, new.version}
    assert (sample.ids(), sample.stored()) == ([0, 1, 2], {live})


def restore_jobs(source, backend):
    """The settings of the store, with the sample in it."""
    stored, store = source / "jobs" / backend.kind, backend.store("daily")
    if backend.kind == "postgres_table":
        backend.database.run(stored.with_suffix(".sql").read_text())
    elif backend.kind == "folder":
        shutil.copytree(stored, store)
    elif backend.kind == "folder_delta":
        shutil.copytree(stored, store["path"])
    elif backend.kind == "s3":
        upload(stored, backend.minio.client, backend.bucket)
        store["path"] = f"s3://{backend.bucket}/store"
    else:
        metadata = max(stored.glob("iceberg/metadata/*.json"))
        store["path"] = json.loads(metadata.read_text())["location"].removesuffix("/iceberg")
        backend.minio.client.create_bucket(Bucket=(bucket := store["path"].split("/")[2]))
        upload(stored, backend.minio.client, bucket)
        backend.catalog.create_namespace(backend.namespace)
        backend.catalog.register_table(store["iceberg"]["table"], f"{store['path']}/{metadata.relative_to(stored)}")
    return store


# Jobs, and the tables that follow a store, began with format 2.
on_samples_of_jobs = pytest.mark.parametrize("source", [each for each in FORMATS if each != "format_1"], indirect=True)


@on_samples_of_jobs
@pytest.mark.parametrize("backend", ["folder", "s3", "postgres_table", "folder_delta", "s3_iceberg"], indirect=True)
def test_a_jobs_version_is_served_and_its_open_place_is_published(source, backend, project):
    sample = Published(project.contract(asset={"store": restore_jobs(source, backend)}), backend)
    context, partition = sample.open()
    log = context.log(partition)
    first, live, place = dict.fromkeys(each.version for each in log.entries())
    assert log.live().content.attempt == (2 if backend.kind == "postgres_table" else 1)
    served = read(sample.contract, DAY).table
    assert (sample.ids(), set(map(str, served["dt"].to_pylist()))) == ([1, 2, 3], {DAY})

    assert (publish(sample.contract, DAY, staged=place).status, sample.ids()) == ("published", [4, 5])
    assert sample.cli("rollback", "-p", DAY, "--json").json["version"] == live
    collected = sample.cli("gc", "--retention", "0s", "--json").json["collected"]
    assert {each["version"] for each in collected} == {first, place}
    assert (sample.ids(), sample.stored()) == ([1, 2, 3], {live})


@on_samples_of_jobs
@pytest.mark.parametrize("backend", ["folder", "s3"], indirect=True)
def test_a_stored_tag_still_tells_a_changed_file_of_the_same_size(source, backend, project, tmp_path):
    changed = shutil.copytree(source / "jobs" / backend.kind, tmp_path / "changed/jobs" / backend.kind)
    (path,) = changed.rglob("part-1.parquet")
    path.write_bytes(path.read_bytes().replace(b"parquet-cpp", b"parquet-CPP"))
    contract = project.contract(asset={"store": restore_jobs(tmp_path / "changed", backend)})
    with pytest.raises(LostRowsError, match="part-1"):
        read(contract, DAY).table.to_pylist()


def test_the_pointer_is_as_it_was_after_a_rollback(folder, project):
    pointer = folder.parent / f"store/current/{DAY}.json"
    before = json.loads(pointer.read_text())
    project.land(orders(2), version="v4")
    assert publish(folder, DAY).status == "published"
    assert cli("rollback", folder, "-p", DAY).code == 0
    assert holds(json.loads(pointer.read_text()), {name: before[name] for name in ("version", "rows", "files")})


@pytest.mark.parametrize("command", ["status", "publish", "rollback", "gc"])
def test_a_newer_format_is_refused_by_name_and_nothing_is_changed(folder, project, command):
    entries(folder)[-1].write_text(json.dumps({"format": FORMAT + 1, "all": "else is new"}))
    project.land(orders(2))
    before = sorted(folder.parent.rglob("*"))
    result = cli(command, folder, "-p", DAY)
    assert result.code == 3
    assert f"has format {FORMAT + 1}, and this release reads up to format {FORMAT}" in result.err
    assert sorted(folder.parent.rglob("*")) == before


def test_a_field_from_a_later_release_is_passed_over_and_a_damaged_entry_is_named(folder):
    head = entries(folder)[-1]
    head.write_text(json.dumps(json.loads(head.read_text()) | {"added_later": 1}))
    assert cli("status", folder, "-p", DAY).code == 0
    head.write_text(head.read_text()[:50])
    assert "is damaged" in cli("status", folder, "-p", DAY).err


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*/learned")), ids=lambda path: path.parent.name)
def test_gates_learn_from_stored_measures_and_marks(sample, tmp_path, monkeypatch):
    contract = shutil.copytree(sample, tmp_path / "project") / "daily.yaml"
    monkeypatch.delattr(Archive, "measure")

    def checks(**changed):
        rows = learning.orders(9, 100, country="if(i % 2 = 0, 'BR', {})", **changed).select(
            ["amount", "country", "sku"]
        )
        return publish(contract, learning.day(9), frame=rows).checks

    assert checks(sku="lower({})")[0].value == 2
    anomalies, band = checks(amount="{} * 100")
    assert (anomalies.actual, band.status) == ("nothing unusual, after 8 earlier partitions", "PASS")
