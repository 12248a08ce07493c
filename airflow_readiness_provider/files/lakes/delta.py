"""A Delta table as an input, read through deltalake."""

import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable

from airflow_readiness_provider.files.lakes.filters import Bounds, Filter
from airflow_readiness_provider.files.lakes.ports import Commit, FileList, NoTableError
from airflow_readiness_provider.files.ports import Files
from airflow_readiness_provider.files.tables.delta import storage_options
from airflow_readiness_provider.files.tables.errors import GoneError, input_errors
from airflow_readiness_provider.files.tables.ports import Access, S3Access
from airflow_readiness_provider.formats.arrow_types import cast_array
from airflow_readiness_provider.readiness.evidence import DataFile

# Left alone, deltalake retries for three minutes. The next round is the retry.
_RETRIES = {"max_retries": "3", "retry_timeout": "30s"}


@dataclass(frozen=True)
class _Loaded:
    """The newest version that was seen, with the file of its commit and the handle that can be brought up to date."""

    version: "_Version"
    entry: DataFile | None
    handle: DeltaTable
    access: S3Access | None


class DeltaInput:
    """The table at `root`. While there is no new commit, a look costs two requests."""

    def __init__(self, root: str, files: Files, access: Access) -> None:
        self._root, self._files, self._access = root, files, access
        self._loaded: _Loaded | None = None
        self._scanned: tuple[_Version, S3Access | None, DeltaTable] | None = None
        self._lock = threading.Lock()

    def __str__(self) -> str:
        return f"the Delta table {self._root}"

    def latest(self) -> "_Version":
        with self._lock:
            known = self._loaded
            # The commit's file is another if the table was made anew, and gone if the log was cleaned up.
            if known and (known.entry is None or self._entry(known.version.id) != known.entry):
                known = None
            if known and self._entry(known.version.id + 1) is None:
                return known.version
            if known is None and not self._files.may_hold(f"{self._root}/_delta_log/0"):
                raise NoTableError(
                    f"There is no Delta table at {self._root}: it has no _delta_log. Correct the path, or create the "
                    "table."
                )
            with self._errors() as access:
                if known and known.access == access:
                    handle = known.handle
                    handle.update_incremental()
                else:
                    handle = self._load(None, access)
                version = _Version(self, handle)
            self._loaded = _Loaded(version, self._entry(version.id), handle, access)
            return version

    def at(self, version: int) -> "_Version":
        if (known := self._loaded) and known.version.id == version:
            return known.version
        if self._entry(version) is None:
            raise GoneError(f"The log of {self} has no version {version}.")
        with self._errors() as access:
            return _Version(self, self._load(version, access))

    def commit(self, version: int) -> Commit:
        if (entry := self._entry(version)) is None:
            raise GoneError(f"The log of {self} has no version {version}.")
        with self._errors():
            lines = self._files.read(self._path(version), entry.size).splitlines()
            actions = [pair for line in lines if line.strip() for pair in json.loads(line).items()]
        changes = any(kind in ("add", "remove") and action.get("dataChange", True) for kind, action in actions)
        # As for Delta itself, a commit's time is that of its file, unless the table keeps it in the commit.
        stated = dict(actions).get("commitInfo", {}).get("inCommitTimestamp")
        return Commit(datetime.fromtimestamp(stated / 1000, UTC) if stated else entry.modified, not changes)

    def past_column_ids(self, version: int) -> list[Mapping[str, str]]:
        try:
            return [self.at(version).column_ids]
        except GoneError:
            return []

    def scan(self, version: "_Version", wanted: Filter, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        with self._errors() as access:
            scanned = self._scanned
            if scanned is None or scanned[:2] != (version, access):
                scanned = self._scanned = version, access, self._load(version.id, access)
            yield from pa.RecordBatchReader.from_stream(scanned[2].scan(list(columns), wanted.sql()))

    def _load(self, version: int | None, access: S3Access | None) -> DeltaTable:
        options = storage_options(access)
        return DeltaTable(self._root, version, options and options | _RETRIES)

    def _path(self, version: int) -> str:
        return f"{self._root}/_delta_log/{version:020}.json"

    def _entry(self, version: int) -> DataFile | None:
        return self._files.stat(self._path(version))

    @contextmanager
    def _errors(self) -> Iterator[S3Access | None]:
        secrets: list[str] = []
        with input_errors(self, secrets):
            access = self._access()
            secrets += access.secrets if access else ()
            yield access


class _Version:
    """It keeps nothing of the handle, which moves on to later versions."""

    def __init__(self, table: DeltaInput, handle: DeltaTable) -> None:
        self._table = table
        self.id: int = handle.version()
        self.lineage = range(self.id + 1)
        self.schema = pa.schema(handle.schema().to_arrow())
        self.partitioned_by: list[str] = handle.metadata().partition_columns
        actions = pa.table(handle.get_add_actions())
        self._actions = {name: actions[name].combine_chunks() for name in actions.column_names}
        # These are the names that the files have. With column mapping, statistics are kept under them.
        self.column_ids = {
            each.name: str(each.metadata.get("delta.columnMapping.physicalName", each.name))
            for each in handle.schema().fields
        }

    def files(self, wanted: Filter) -> FileList:
        names, rows = self._actions["path"], self._actions["num_records"]
        if "deletion_vector" in self._actions:
            parts = [self._field("deletion_vector", each, pa.string()) for each in ("pathOrInlineDv", "offset")]
            names = pc.binary_join_element_wise(names, *parts, "#", null_handling="skip")
            rows = pc.subtract(rows, self._field("deletion_vector", "cardinality", pa.int64()).fill_null(0))
        return FileList(names, rows, self._actions["size_bytes"], {each: self._bounds(each) for each in wanted.columns})

    def sample(self, column: str) -> pa.Array:
        return self._bounds(column).low

    def read(self, wanted: Filter, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        schema = pa.schema(self.schema.field(each) for each in columns)
        for batch in self._table.scan(self, wanted, columns):
            yield pa.record_batch([cast_array(batch[each.name], each.type) for each in schema], schema=schema)

    def _bounds(self, column: str) -> Bounds:
        """The log cuts times to milliseconds, which moves none across a partition's edge."""
        kind = self.schema.field(column).type
        if column in self.partitioned_by:
            return Bounds.of_values(self._field("partition", column, kind))
        stored = self.column_ids[column]
        nulls, rows = self._field("null_count", stored, pa.int64()), self._actions["num_records"]
        filled = pc.if_else(pc.equal(nulls, 0), True, pc.if_else(pc.equal(nulls, rows), False, None))
        return Bounds(self._field("min", stored, kind), self._field("max", stored, kind), filled)

    def _field(self, group: str, name: str, kind: pa.DataType) -> pa.Array:
        """One value for each file, which is NULL where the log has none."""
        values = self._actions.get(group)
        if values is None or (index := values.type.get_field_index(name)) < 0:
            return pa.nulls(len(self._actions["path"]), kind)
        return pc.struct_field(values, [index]).cast(kind)
