"""Producers of Delta and Iceberg tables, with the commits of Spark's that neither library can make itself."""

import json
import os
import struct
import time
import uuid
import zlib
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from tests.support.project import DAY

FORMATS = ("delta", "iceberg")
NEXT_DAY = "2025-09-14"
SCHEMA = pa.schema({"id": pa.int64(), "amount": pa.int64(), "dt": pa.date32(), "ts": pa.timestamp("us", "UTC")})


def events(*ids, day=DAY, amount=1):
    """The times lie at both ends of the day."""
    start = datetime.fromisoformat(day).replace(tzinfo=UTC)
    times = (start, start + timedelta(days=1, microseconds=-1))
    rows = [{"id": each, "amount": amount, "dt": date.fromisoformat(day), "ts": times[each % 2]} for each in ids]
    return pa.Table.from_pylist(rows, SCHEMA)


class DeltaProducer:
    def __init__(self, root, schema, by, options=None, **properties):
        from deltalake import DeltaTable

        self.root, self.options = str(root), options
        properties |= {"delta.logRetentionDuration": "interval 0 seconds", "delta.enableExpiredLogCleanup": "false"}
        DeltaTable.create(self.root, schema, partition_by=by, storage_options=options, configuration=properties)
        self.keys = {"table_format": "delta", "path": self.root} | ({"conn_id": "lake"} if options else {})

    @property
    def table(self):
        from deltalake import DeltaTable

        return DeltaTable(self.root, storage_options=self.options)

    @property
    def version(self):
        return str(self.table.version())

    def append(self, rows, mode="append", **options):
        from deltalake import write_deltalake

        write_deltalake(self.table, rows, mode=mode, **options)

    def overwrite(self, rows, day=DAY):
        self.append(rows, "overwrite", predicate=f"dt = '{day}'")

    def delete(self, id):
        self.table.delete(f"id = {id}")

    def update(self, row):
        self.table.update(new_values={"amount": row["amount"][0].as_py()}, predicate=f"id = {row['id'][0]}")

    def merge(self, rows):
        merging = self.table.merge(rows, "t.id = s.id", source_alias="s", target_alias="t")
        merging.when_matched_update_all().when_not_matched_insert_all().execute()

    def add_column(self, name):
        from deltalake import Field

        self.table.alter.add_columns(Field(name, "string"))

    def compact(self):
        self.table.optimize.compact()

    def vacuum(self):
        self.table.vacuum(0, dry_run=False, enforce_retention_duration=False)

    def forget(self):
        """Only the newest version is left."""
        self.vacuum()
        self.table.create_checkpoint()
        time.sleep(0.005)
        self.table.cleanup_metadata()

    def leave_uncommitted(self, rows, day=DAY):
        (folder := Path(self.root, f"dt={day}")).mkdir(exist_ok=True)
        pq.write_table(rows, folder / f"part-{uuid.uuid4()}.parquet")

    def age(self, by):
        for path in Path(self.root, "_delta_log").iterdir():
            os.utime(path, (path.stat().st_mtime - by.total_seconds(),) * 2)

    def mask(self, id):
        """Delete a row by a deletion vector, in a file of its own."""
        from pyroaring import BitMap64

        actions = [json.loads(line) for log in self._logs() for line in log.read_text().splitlines()]
        added = {each["add"]["path"]: each["add"] for each in actions if "add" in each}
        for action in pa.table(self.table.get_add_actions()).to_pylist():
            ids = pq.ParquetFile(Path(self.root, action["path"])).read()["id"].to_pylist()
            if id in ids:
                old, position = added[action["path"]], ids.index(id)
        bitmap = struct.pack("<I", 1681511377) + BitMap64([position]).serialize()
        path = Path(self.root, f"deletion_vector_{uuid.uuid4()}.bin")
        path.write_bytes(b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap)))
        vector = {"storageType": "p", "pathOrInlineDv": path.as_uri(), "offset": 1, "sizeInBytes": len(bitmap)}
        removed = {"path": old["path"], "dataChange": True, "deletionTimestamp": int(time.time() * 1000)}
        self.commit({"remove": removed}, {"add": old | {"deletionVector": vector | {"cardinality": 1}}})

    def commit(self, *actions):
        lines = map(json.dumps, [{"commitInfo": {"operation": "BY HAND"}}, *actions])
        Path(self.root, "_delta_log", f"{self.table.version() + 1:020}.json").write_text("\n".join(lines))

    def _logs(self):
        return sorted(Path(self.root, "_delta_log").glob("*.json"))


class IcebergProducer:
    def __init__(self, catalog, root, schema, by, remote=False, **properties):
        self.catalog, self.root, self.name = catalog, str(root), f"n{uuid.uuid4().hex[:8]}.events"
        catalog.create_namespace(self.name.partition(".")[0])
        table = catalog.create_table(self.name, schema, self.root, properties=properties)
        with table.update_spec() as spec:
            for each in by:
                spec.add_field(*((each, "identity") if isinstance(each, str) else each))
        self.keys = {"catalog": "lake", "table": self.name} | ({"conn_id": "lake"} if remote else {})

    @property
    def table(self):
        return self.catalog.load_table(self.name)

    @property
    def version(self):
        return str(self.table.current_snapshot().snapshot_id)

    def append(self, rows):
        table = self.table
        if all(str(each.transform) == "identity" for each in table.spec().fields):
            table.append(rows)
        else:
            self._append_each(table, rows.cast(table.schema().as_arrow()))

    def _append_each(self, table, rows):
        """A file for each row, with no metrics. PyIceberg needs another package to write under a transform."""
        from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
        from pyiceberg.typedef import Record

        sources = [(table.schema().find_field(each.source_id), each.transform) for each in table.spec().fields]
        with table.transaction() as transaction, transaction.update_snapshot().fast_append() as snapshot:
            for index, row in enumerate(rows.to_pylist()):
                pq.write_table(rows.slice(index, 1), path := f"{self.root}/{uuid.uuid4()}.parquet")
                partition = Record(*(by.transform(field.field_type)(row[field.name]) for field, by in sources))
                fields = {"file_path": path, "partition": partition, "record_count": 1, "file_size_in_bytes": 1}
                snapshot.append_data_file(
                    DataFile.from_args(content=DataFileContent.DATA, file_format=FileFormat.PARQUET, **fields)
                )

    def overwrite(self, rows, day=DAY):
        self.table.overwrite(rows, f"dt = '{day}'")

    def delete(self, id):
        self.table.delete(f"id = {id}")

    def update(self, row):
        self.table.overwrite(row, f"id = {row['id'][0]}")

    def merge(self, rows):
        self.table.overwrite(rows, f"id in ({', '.join(map(str, rows['id']))})")

    def add_column(self, name):
        from pyiceberg.types import StringType

        self.table.update_schema().add_column(name, StringType()).commit()

    def compact(self):
        from pyiceberg.io.pyarrow import _dataframe_to_data_files

        table = self.table
        if (rows := table.scan().to_arrow()).num_rows:
            self.commit("replace", _dataframe_to_data_files(table.metadata, rows, table.io), keep=False)

    def vacuum(self):
        self.forget()

    def forget(self):
        """Only the newest snapshot is left, with its own files."""
        table = self.table
        files = {task.file.file_path for each in table.snapshots() for task in self._tasks(each.snapshot_id)}
        table.maintenance.expire_snapshots().older_than(datetime.now(UTC) + timedelta(days=1)).commit()
        for path in files - {task.file.file_path for task in self._tasks()}:
            table.io.delete(path)

    def leave_uncommitted(self, rows, day=DAY):
        self.table.transaction().append(rows)

    def age(self, by):
        path = Path(self.table.metadata_location.removeprefix("file://"))
        metadata = json.loads(path.read_text())
        for snapshot in metadata["snapshots"]:
            snapshot["timestamp-ms"] -= int(by.total_seconds() * 1000)
        path.write_text(json.dumps(metadata))

    def mask(self, id, content=1):
        """Delete a row by a file of positions. The `content` 2 says that the file holds values instead."""
        from pyiceberg.manifest import DataFile, DataFileContent, FileFormat

        for task in self._tasks():
            position = pc.index(pq.ParquetFile(task.file.file_path).read()["id"], id).as_py()
            if position >= 0:
                path = f"{self.root}/data/{uuid.uuid4()}-deletes.parquet"
                pq.write_table(pa.table({"file_path": [task.file.file_path], "pos": [position]}), path)
                fields = {"partition": task.file.partition, "record_count": 1, "file_size_in_bytes": 1}
                file = DataFile.from_args(
                    content=DataFileContent(content), file_path=path, file_format=FileFormat.PARQUET, **fields
                )
        self.commit("delete", [file], keep=True)

    def commit(self, operation, files, keep):
        from pyiceberg import manifest
        from pyiceberg.table.snapshots import Operation, Snapshot, Summary
        from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate

        table, content = self.table, manifest.ManifestContent(operation == "delete")
        parent, id, number = table.current_snapshot(), table.metadata.new_snapshot_id(), table.last_sequence_number + 1
        own, listing = (f"{self.root}/metadata/{kind}-{id}.avro" for kind in ("manifest", "snap"))
        with manifest.write_manifest(2, table.spec(), table.schema(), table.io.new_output(own), id, "null") as writer:
            writer.content = lambda: content
            for each in files:
                writer.add(manifest.ManifestEntry.from_args(status=1, snapshot_id=id, data_file=each))
        with manifest.write_manifest_list(
            2, table.io.new_output(listing), id, parent.snapshot_id, number, "null"
        ) as out:
            out.add_manifests([writer.to_manifest_file(), *(parent.manifests(table.io) if keep else ())])
        snapshot = Snapshot(
            snapshot_id=id,
            parent_snapshot_id=parent.snapshot_id,
            sequence_number=number,
            manifest_list=listing,
            summary=Summary(Operation(operation)),
            schema_id=table.schema().schema_id,
        )
        branch = SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=id)
        self.catalog.commit_table(table, (), (AddSnapshotUpdate(snapshot=snapshot), branch))

    def _tasks(self, snapshot_id=None):
        return list(self.table.scan(snapshot_id=snapshot_id).plan_files())


@pytest.fixture
def producer(request, tmp_path):
    """Makes an empty table in a format, partitioned `by` some columns. Its `keys` are those of a dependency on it."""
    from tests.support.backends._lake import DeltaBackend, iceberg_backend

    def make(format, by=("dt",), schema=SCHEMA, s3=False, name="events", **properties):
        pytest.importorskip({"delta": "deltalake", "iceberg": "pyiceberg"}[format])
        minio = request.getfixturevalue("minio") if s3 else None
        root = f"s3://{request.getfixturevalue('bucket')}/{name}" if s3 else tmp_path / "lake" / name
        if format == "delta":
            return DeltaProducer(root, schema, list(by), DeltaBackend(None, minio).options, **properties)
        return IcebergProducer(iceberg_backend(request, None, minio).catalog, root, schema, by, s3, **properties)

    return make
