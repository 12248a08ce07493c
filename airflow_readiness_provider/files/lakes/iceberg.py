"""An Iceberg table as an input: its metadata through PyIceberg, from a catalog or from the table's own folder."""

import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from functools import cached_property, lru_cache

import pyarrow as pa
from pyiceberg import exceptions
from pyiceberg.manifest import DataFileContent, ManifestEntry, ManifestFile
from pyiceberg.schema import Schema
from pyiceberg.table import FileScanTask, StaticTable, Table
from pyiceberg.table.delete_file_index import DeleteFileIndex
from pyiceberg.table.snapshots import Operation, Snapshot, ancestors_of

from airflow_readiness_provider.files.lakes.filters import Filter
from airflow_readiness_provider.files.lakes.iceberg_bounds import ColumnBounds, sets_apart
from airflow_readiness_provider.files.lakes.iceberg_rows import FileReader, arrow_schema
from airflow_readiness_provider.files.lakes.ports import Commit, FileList, NoTableError
from airflow_readiness_provider.files.ports import Files
from airflow_readiness_provider.files.tables.catalogs import NamedCatalog, check_release, io_options
from airflow_readiness_provider.files.tables.errors import GoneError, input_errors
from airflow_readiness_provider.files.tables.ports import Access, S3Access

_KEPT_MANIFESTS = 2_000
_MAX_HINT = 1_000


class IcebergInput:
    """What the two ways to find a table share. Manifests never change, so each is read once."""

    def __init__(self, name: str, secrets: list[str]) -> None:
        self._name, self._secrets = name, secrets
        self._table: Table
        self._latest: _Version | None = None
        self._lock = threading.Lock()
        self.entries: Callable[[ManifestFile], list[ManifestEntry]] = lru_cache(_KEPT_MANIFESTS)(self._read_entries)

    def __str__(self) -> str:
        return f"the Iceberg table {self._name}"

    def errors(self) -> AbstractContextManager[None]:
        return input_errors(self, self._secrets)

    def latest(self) -> "_Version | None":
        with self._lock, self.errors():
            table = self._table = self._load()
            if (snapshot := table.current_snapshot()) is None:
                return None
            if self._latest is None or self._latest.table.metadata_location != table.metadata_location:
                self._latest = _Version(self, table, snapshot)
            # The keys to its files may be newer.
            self._latest.table = table
            return self._latest

    def at(self, version: int) -> "_Version":
        return _Version(self, self._table, self._snapshot(version))

    def commit(self, version: int) -> Commit:
        snapshot = self._snapshot(version)
        compacts = snapshot.summary is not None and snapshot.summary.operation == Operation.REPLACE
        return Commit(datetime.fromtimestamp(snapshot.timestamp_ms / 1000, UTC), compacts)

    def past_column_ids(self, version: int) -> list[Mapping[str, str]]:
        """A table keeps its schemas when their snapshots expire."""
        return [_column_ids(each) for each in self._table.schemas().values()]

    def _load(self) -> Table:
        raise NotImplementedError

    def _snapshot(self, version: int) -> Snapshot:
        if (snapshot := self._table.snapshot_by_id(version)) is None:
            raise GoneError(f"Snapshot {version} of {self} has expired.")
        return snapshot

    def _read_entries(self, manifest: ManifestFile) -> list[ManifestEntry]:
        return manifest.fetch_manifest_entry(self._table.io)


class CatalogInput(IcebergInput):
    """The table `name` in one of PyIceberg's catalogs."""

    def __init__(self, catalog: str, name: str, access: Access) -> None:
        self._catalog_name, self._catalog = catalog, NamedCatalog(catalog, access)
        super().__init__(name, self._catalog.secrets)

    def _load(self) -> Table:
        try:
            return self._catalog.open().load_table(self._name)
        except (exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
            raise NoTableError(
                f"The catalog '{self._catalog_name}' has no table {self._name}. Correct the name, or create the table."
            ) from None


class FolderInput(IcebergInput):
    """A table whose `version-hint.text` says which metadata is committed. Without one, only its catalog knows."""

    def __init__(self, root: str, files: Files, access: Access) -> None:
        check_release()
        super().__init__(root, [])
        self._files, self._access = files, access
        self._loaded: tuple[object, S3Access | None, Table] | None = None

    def _load(self) -> Table:
        path, access = self._committed(), self._access()
        file = (path, self._files.stat(path))
        if self._loaded is None or self._loaded[:2] != (file, access):
            self._secrets += access.secrets if access else ()
            self._loaded = file, access, StaticTable.from_metadata(path, io_options(access))
        return self._loaded[2]

    def _committed(self) -> str:
        # The partitions' folders lie in the table's folder `data`.
        folders = dict.fromkeys(f"{root}/metadata" for root in (self._name, self._name.removesuffix("/data")))
        folder = next((each for each in folders if self._files.stat(f"{each}/version-hint.text")), None)
        if folder is None:
            raise NoTableError(
                f"There is no Iceberg table at {self._name} that has a metadata/version-hint.text. Correct the path. "
                "If a catalog keeps the table, only that knows what is committed: give 'catalog' and 'table'."
            )
        hint = self._files.read(f"{folder}/version-hint.text", _MAX_HINT).decode().strip()
        if not re.fullmatch(r"[0-9]+", hint):
            return f"{folder}/{hint.removesuffix('.metadata.json')}.metadata.json"
        # In such a table the numbered file is the commit, and the hint may lag behind.
        number = int(hint)
        while self._numbered(folder, number + 1):
            number += 1
        return self._numbered(folder, number) or f"{folder}/v{number}.metadata.json"

    def _numbered(self, folder: str, number: int) -> str | None:
        names = {f"v{number}.metadata.json", f"v{number}.gz.metadata.json"}
        return next(
            (f"{folder}/{each.path}" for each in self._files.list(folder, f"v{number}.") if each.path in names), None
        )


class _Version:
    """A snapshot, with the columns that the table had then."""

    def __init__(self, owner: IcebergInput, table: Table, snapshot: Snapshot) -> None:
        self._owner, self.table, self._snapshot = owner, table, snapshot
        self.id = snapshot.snapshot_id
        self._columns = table.schemas().get(snapshot.schema_id, table.schema())  # type: ignore[arg-type]
        self.column_ids = _column_ids(self._columns)
        sources = (each.source_id for each in table.spec().fields if sets_apart(each))
        names = {each.field_id: each.name for each in self._columns.fields}
        self.partitioned_by = list(dict.fromkeys(names[each] for each in sources if each in names))

    @cached_property
    def schema(self) -> pa.Schema:
        with self._owner.errors():
            return arrow_schema(self._columns)

    @cached_property
    def lineage(self) -> list[int]:
        return [each.snapshot_id for each in ancestors_of(self._snapshot, self.table.metadata)][::-1]

    def files(self, wanted: Filter) -> FileList:
        with self._owner.errors():
            tasks, bounds = self._tasks(wanted), self._bounds(wanted)
            return FileList(
                names=pa.array([_name(each) for each in tasks], pa.string()),
                rows=pa.array([None if each.delete_files else each.file.record_count for each in tasks], pa.int64()),
                sizes=pa.array([each.file.file_size_in_bytes for each in tasks], pa.int64()),
                bounds={name: each.of_files([task.file for task in tasks]) for name, each in bounds.items()},
            )

    def sample(self, column: str) -> pa.Array:
        with self._owner.errors():
            listing = [each for each in self._manifests if each.has_added_files() or each.has_existing_files()]
            files = [entry.data_file for manifest in listing[:1] for entry in self._owner.entries(manifest)]
            return self._bounds(Filter(columns=[column]))[column].of_files(files).low

    def read(self, wanted: Filter, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        with self._owner.errors():
            tasks, reader = self._tasks(wanted), FileReader(self.table, self._columns, columns)
            files = [each.file for each in tasks]
            bounds = {name: each.of_files(files) for name, each in self._bounds(wanted).items()}
            for task, may_hold in zip(tasks, wanted.may_hold(bounds, len(tasks)).to_pylist(), strict=True):
                if may_hold:
                    yield from reader.read(task)

    @cached_property
    def _manifests(self) -> list[ManifestFile]:
        return self._snapshot.manifests(self.table.io)

    def _bounds(self, wanted: Filter) -> dict[str, ColumnBounds]:
        fields = {each.name: each for each in self._columns.fields}
        specs = self.table.specs()
        return {name: ColumnBounds(fields[name], self.schema.field(name).type, specs) for name in wanted.columns}

    def _tasks(self, wanted: Filter) -> list[FileScanTask]:
        """The data files of the manifests that may have wanted rows, each with the files that delete from it."""
        bounds = {name: each.of_manifests(self._manifests) for name, each in self._bounds(wanted).items()}
        chosen = zip(self._manifests, wanted.may_hold(bounds, len(self._manifests)).to_pylist(), strict=True)
        entries = [entry for manifest, may_hold in chosen if may_hold for entry in self._owner.entries(manifest)]
        positions, equalities, tasks = DeleteFileIndex(), [], []
        for entry in entries:
            if entry.data_file.content == DataFileContent.POSITION_DELETES:
                positions.add_delete_file(entry, entry.data_file.partition)
            elif entry.data_file.content == DataFileContent.EQUALITY_DELETES:
                equalities.append(entry)
        for entry in entries:
            file = entry.data_file
            if file.content == DataFileContent.DATA:
                deletes = positions.for_data_file(entry.sequence_number or 0, file, file.partition)
                deletes |= {each.data_file for each in equalities if _deletes_from(each, entry)}
                tasks.append(FileScanTask(file, deletes))
        return tasks


def _column_ids(schema: Schema) -> dict[str, str]:
    return {each.name: str(each.field_id) for each in schema.fields}


def _deletes_from(delete: ManifestEntry, data: ManifestEntry) -> bool:
    """An equality delete applies to older files of its partition, or of all partitions if it has none."""
    own, other = delete.data_file, data.data_file
    reaches = not len(own.partition) or (own.spec_id, own.partition) == (other.spec_id, other.partition)
    return reaches and (data.sequence_number or 0) < (delete.sequence_number or 0)


def _name(task: FileScanTask) -> str:
    return "#".join([task.file.file_path, *sorted(each.file_path for each in task.delete_files)])
