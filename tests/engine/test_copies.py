"""Of remote files, the gates fetch the columns that they read, once, and find what they find in local ones."""

import random
from collections import Counter
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from unittest.mock import Mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_readiness_provider import publish, read, stage
from airflow_readiness_provider.backends.folder import checksums
from airflow_readiness_provider.backends.folder.blobs import Folder
from airflow_readiness_provider.backends.s3.reading import filesystem_of
from airflow_readiness_provider.engine import shortcuts
from airflow_readiness_provider.engine.session import Session
from airflow_readiness_provider.errors import InputError, StoreError
from airflow_readiness_provider.expressions.syntax import parse_sql
from airflow_readiness_provider.files.remote import arrow_filesystem
from airflow_readiness_provider.formats import parquet_copies, parquet_files
from airflow_readiness_provider.schema.rows import FileRows, RowFile
from tests.engine.test_footers import SPARK, WRITERS
from tests.support.project import DAY
from tests.support.s3_proxy import proxy_to

# Most of these read columns that they do not name.
QUERIES = [
    "select count(*) from staged",
    "select max(ID) from staged where kind = 'a'",
    'select max("a.b") from staged',
    "select max(place.x) from staged",
    "select * from staged order by id limit 3",
    "select max(columns('^no')) from staged",
    "select max(#2) from staged",
    "select max(t::varchar) from staged as t",
    "select max(b) from staged as t(a, b)",
    "select count(*) from staged natural join staged as other",
]


def orders(rows, first=0):
    dice, ids = random.Random(first), range(first, first + rows)
    columns = {"id": ids, "note": [dice.randbytes(30).hex() for _ in ids], "kind": [dice.choice("ab") for _ in ids]}
    return pa.table(columns | {"a.b": [dice.random() for _ in ids], "place": [{"x": id, "y": -id} for id in ids]})


def as_remote(paths):
    """The files, and a count of how often each byte has been fetched."""
    fetched = Counter()

    def read_range(path, start, stop):
        fetched.update((path, place) for place in range(start, stop))
        return Path(path).read_bytes()[start:stop]

    files = tuple(RowFile(str(path), size=path.stat().st_size) for path in paths)
    return FileRows(files, filesystem=arrow_filesystem(files, read_range)), fetched


def upload(minio, staged, tables):
    """Write the tables as a job would, and give their bytes."""
    bucket, prefix = staged.location.removeprefix("s3://").split("/", 1)
    size = 0
    for index, table in enumerate(tables):
        pq.write_table(table, stream := pa.BufferOutputStream())
        size += stream.tell()
        minio.client.put_object(Bucket=bucket, Key=f"{prefix}/{index}.parquet", Body=stream.getvalue().to_pybytes())
    return size


def answers(rows, queries):
    with Session("UTC") as session:
        session.define_lazily("staged", session.open_lazily(rows))
        return [session.fetch(parse_sql(query)) for query in queries]


@pytest.fixture
def small_requests(monkeypatch):
    monkeypatch.setattr(parquet_copies, "TAIL_BYTES", 100)
    monkeypatch.setattr(parquet_copies, "GAP_BYTES", 0)


@pytest.mark.parametrize("writer", WRITERS)
def test_any_query_gives_what_it_gives_locally_and_no_byte_comes_twice(writer, tmp_path, small_requests):
    paths = [tmp_path / f"{index}.parquet" for index in range(2)]
    for index, path in enumerate(paths):
        writer(orders(100, 100 * index), path)
    expected = dict(zip(QUERIES, answers(replace(as_remote(paths)[0], filesystem=None), QUERIES), strict=True))
    for last in QUERIES[4:]:
        rows, fetched = as_remote(paths)
        queries = [*random.Random(last).sample(QUERIES[:4], 2), last]
        assert answers(rows, queries) == [expected[query] for query in queries]
        assert set(fetched.values()) == {1}
    rows, fetched = as_remote(paths)
    assert answers(rows, QUERIES[:4]) == [expected[query] for query in QUERIES[:4]]
    notes = [(str(path), pq.read_metadata(path).row_group(0).column(1)) for path in paths]
    assert not any(fetched[path, chunk.data_page_offset + 1] for path, chunk in notes)


def test_columns_whose_values_decide_how_to_read_them(tmp_path, small_requests):
    times = pa.array([1_000_000_001, 5], pa.timestamp("ns"))
    pq.write_table(pa.table({"id": [1, 2], "at": times}), path := tmp_path / "a", use_deprecated_int96_timestamps=True)
    found = answers(
        as_remote([path])[0], ['select max("at")::varchar as t from staged', "select sum(id) n from staged"]
    )
    assert found == [[{"t": f"{datetime(1970, 1, 1, 0, 0, 1)}.000000001"}], [{"n": 3}]]
    rows, every = as_remote(SPARK)[0], ["from staged order by all"]
    assert answers(rows, every) == answers(replace(rows, filesystem=None), every)


def test_many_files_are_gated_in_place_and_then_set_aside_in_order(project, minio, bucket, monkeypatch):
    monkeypatch.setattr(parquet_files, "_MANY_FILES", 2)
    monkeypatch.setattr(parquet_copies, "TAIL_BYTES", 100)
    gate = {"name": "late", "expression": "violation_count(id < 45) = 0", "on_failure": "quarantine", "max_share": 0.5}
    store = {"path": f"s3://{bucket}/mart", "conn_id": "lake"}
    contract = project.contract(asset={"store": store}, quality_gates={"hard": [gate], "samples": 0})
    staged, tables = stage(contract, DAY), [orders(10, 10 * index) for index in range(5)]
    upload(minio, staged, tables)
    assert publish(contract, DAY, staged=staged.version).quarantined == 5
    assert read(contract, DAY).table.drop_columns("dt").to_pylist() == pa.concat_tables(tables)[:45].to_pylist()


def test_files_that_the_disk_has_no_room_for_are_read_in_place(tmp_path, monkeypatch):
    pq.write_table(orders(10), path := tmp_path / "a.parquet")
    monkeypatch.setattr("shutil.disk_usage", lambda path: Mock(free=100))
    monkeypatch.setattr(parquet_copies.SparseCopies, "__init__", None)
    assert answers(as_remote([path])[0], ["select sum(id) as n from staged"]) == [[{"n": 45}]]


@pytest.mark.parametrize("content", [b"", b"PAR1", b"id\n1\n2\n3\n4\n5\n6\n", b"PAR1....\xff\xff\0\0PAR1"])
def test_what_is_not_parquet_is_refused_by_its_own_name(tmp_path, content):
    (path := tmp_path / "orders.parquet").write_bytes(content)
    with pytest.raises(InputError, match=r"orders\.parquet is not a whole Parquet file"):
        answers(as_remote([path])[0], [])


def test_a_jobs_files_on_s3_are_neither_uploaded_nor_fetched_whole(project, minio, bucket, monkeypatch):
    monkeypatch.setattr(shortcuts, "MIN_ROWS", 0)
    gates = ["duplicate_count(id) = 0", "violation_count(kind in ('a', 'b')) = 0", "null_count(note) = 0"]
    contract = project.contract(
        asset={"store": {"path": f"s3://{bucket}/mart", "conn_id": "lake"}},
        quality_gates={"hard": [{"name": f"g{n}", "expression": each} for n, each in enumerate(gates)]},
    )
    staged, traffic = stage(contract, DAY), Counter()
    size = upload(minio, staged, [orders(20_000, first) for first in (0, 20_000)])

    def count(request):
        answer = request.forward()
        traffic.update(up=len(request.body), down=len(answer.body))
        return answer

    with proxy_to(minio) as proxy, monkeypatch.context() as patch:
        proxy.answer = count
        extra = {"endpoint_url": proxy.endpoint, "region_name": "us-east-1"}
        patch.setenv("AIRFLOW_CONN_LAKE", minio.connection(extra=extra))
        assert publish(contract, DAY, staged=staged.version).status == "published"
    assert traffic["up"] < size / 100
    assert size / 20 < traffic["down"] < size / 5
    assert read(contract, DAY).table.num_rows == 40_000


def test_the_first_read_refuses_an_object_with_another_tag(minio, bucket):
    tag = minio.client.put_object(Bucket=bucket, Key="a", Body=b"old")["ETag"]
    remote = filesystem_of(minio.client, [RowFile(f"{bucket}/a", size=3, tag=tag)], StoreError)
    minio.client.put_object(Bucket=bucket, Key="a", Body=b"new")
    with pytest.raises(StoreError, match="changed while it was read"):
        remote.open_input_file(f"{bucket}/a").read(3)


def test_nothing_goes_live_before_the_jobs_files_are_on_the_disk(project, monkeypatch):
    contract = project.contract()
    staged = stage(contract, DAY)
    pq.write_table(orders(3), f"{staged.location}/a.parquet")
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="no disk"):
        patch.setattr(Folder, "sync", Mock(side_effect=StoreError("no disk")))
        publish(contract, DAY, staged=staged.version)
    assert publish(contract, DAY, staged=staged.version).notes == ()


def test_a_checksum_changes_with_any_byte_and_with_words_that_trade_places(tmp_path, monkeypatch):
    monkeypatch.setattr(checksums, "_PIECE_BYTES", 512 * 1024)
    dice, path = random.Random(0), tmp_path / "file"
    content = dice.randbytes(1_100_003)

    def checksum(content):
        path.write_bytes(content)
        return checksums.checksums([(path, len(content))])[0]

    found = [checksum(content)]
    for place in (len(content) - 1, *dice.sample(range(len(content)), 10)):
        found.append(checksum(content[:place] + bytes([content[place] ^ 128]) + content[place + 1 :]))
    for other in (8, 4096, 4104, 256 * 1024, 512 * 1024):
        found.append(checksum(content[other : other + 8] + content[8:other] + content[:8] + content[other + 8 :]))
    assert len(set(found)) == len(found)
    assert checksum(content) == found[0]
