"""Evidence on a table behind Trino. An Iceberg table is inspected, pinned and read at one snapshot."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from sqlglot import exp

from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.errors import AccessError, InputChangedError, SourceError
from airflow_readiness_provider.files.lakes.history import steps_back
from airflow_readiness_provider.models import digest
from airflow_readiness_provider.readiness.evidence import Evidence, Fault
from airflow_readiness_provider.readiness.pins import Snapshot
from airflow_readiness_provider.schema.rows import TableRows
from airflow_readiness_provider.sql.database import Database
from airflow_readiness_provider.sql.reading import rows_in
from airflow_readiness_provider.sql.settings import TableSettings
from airflow_readiness_provider.sql.source import SqlSource


class IcebergSource(SqlSource):
    """A table input on Trino. A fingerprint covers one partition's files, so commits to others leave it as it is."""

    def inspect(self, wanted: Sequence[InputPartition]) -> list[Evidence]:
        return self._at_latest(wanted, sparing=False)

    def poll(self, wanted: Sequence[InputPartition]) -> list[Evidence]:
        return self._at_latest(wanted, sparing=True)

    def fingerprints_since(self, pinned: Sequence[tuple[InputPartition, Snapshot]]) -> list[str | None]:
        """A partition whose files only compactions have changed keeps its fingerprint, while its snapshot is there."""
        found = self.fingerprints([wanted for wanted, _ in pinned])
        history = cache(self._history)
        for index, (wanted, snapshot) in enumerate(pinned):
            has_other_files = snapshot.snapshot_id and found[index] not in (None, snapshot.fingerprint)
            if has_other_files and self._was_compacted(wanted, snapshot, history()):
                found[index] = snapshot.fingerprint
        return found

    def rows(self, pinned: Sequence[tuple[InputPartition, Snapshot]]) -> TableRows:
        groups: dict[str | None, list[tuple[InputPartition, Snapshot]]] = {}
        for wanted, snapshot in pinned:
            groups.setdefault(snapshot.snapshot_id, []).append((wanted, snapshot))
        if None in groups:
            return super().rows(pinned)
        queries = []
        for number, group in ((int(name or 0), group) for name, group in groups.items()):
            if not self._ask_metadata("snapshots", f"snapshot_id = {number}"):
                if self._dependency.on_change == "keep":
                    return super().rows(pinned)
                if self.fingerprints([each for each, _ in pinned]) == [each.fingerprint for _, each in pinned]:
                    return super().rows(pinned)
                raise InputChangedError(
                    f"Snapshot {number} of input '{group[0][1].input}' has expired since it was pinned, and its "
                    "files have changed. Clear the sensor to pin the present one."
                )
            queries.append(_AtSnapshot(self._dependency, self._database, number).selecting([each for each, _ in group]))
        return rows_in(self._database, exp.union(*queries, distinct=False) if queries[1:] else queries[0])

    def _at_latest(self, wanted: Sequence[InputPartition], *, sparing: bool) -> list[Evidence]:
        try:
            latest = self._ask_metadata("refs", "name = 'main'")
        except SourceError as error:
            return [Evidence.of_fault(error)] * len(wanted)
        except AccessError as error:
            if "PERMISSION_DENIED" in str(error):
                raise
            latest = []  # Other connectors have no such metadata.
        source = _AtSnapshot(self._dependency, self._database, latest[0]) if latest else self
        return [source._inspect(each, sparing=sparing) for each in wanted]

    def _was_compacted(self, wanted: InputPartition, snapshot: Snapshot, operations: dict[int, str]) -> bool:
        lineage, pinned = list(operations), int(snapshot.snapshot_id or 0)
        since = lineage[lineage.index(pinned) :] if pinned in operations else []
        if all(operations[each] != "replace" for each in since[1:]):
            return False

        @cache
        def state(number: int) -> str | None:
            seen = _AtSnapshot(self._dependency, self._database, number)._inspect(wanted, sparing=False)
            if seen.fault:
                raise SourceError(f"Cannot look at input '{snapshot.input}': {seen.fault.message}")
            return seen.fingerprint

        steps = steps_back(since, state, lambda number: operations[number] == "replace")
        return any(each.compacts and state(each.parent) == snapshot.fingerprint for each in steps)

    def _history(self) -> dict[int, str]:
        """The operation of each snapshot that led to the present one, oldest first."""
        (number,) = self._ask_metadata("refs", "name = 'main'")
        query = f"select snapshot_id, parent_id, operation from {self._metadata('snapshots')}"
        snapshots = {row[0]: row for row in self._database.query(query, {}, self._seconds).rows}
        operations = {}
        while number in snapshots:
            _, parent, operations[number] = snapshots[number]
            number = parent
        return dict(reversed(operations.items()))

    def _ask_metadata(self, kind: str, condition: str) -> list[int]:
        query = f"select snapshot_id from {self._metadata(kind)} where {condition}"
        return [int(number) for (number,) in self._database.query(query, {}, self._seconds).rows]

    def _metadata(self, kind: str) -> str:
        table = self._table.copy()
        table.set("this", exp.to_identifier(f"{table.name}${kind}", quoted=True))
        return table.sql("trino")


class _AtSnapshot(SqlSource):
    """The table as of one snapshot."""

    def __init__(self, dependency: TableSettings, database: Database, number: int) -> None:
        super().__init__(dependency, database)
        self._number = number
        self._table.set("version", exp.Version(this="VERSION", kind="AS OF", expression=exp.Literal.number(number)))

    def _inspect(self, wanted: InputPartition, *, sparing: bool) -> Evidence:
        seen = super()._inspect(wanted, sparing=sparing)
        if seen.fingerprint is None:
            return seen
        if self._dependency.is_checksummed or self._dependency.on_change == "keep":
            # The fingerprint covers the values already, or no change counts.
            return replace(seen, snapshot_id=str(self._number))
        try:
            # The sum changes with every row that is added, deleted or rewritten, and reads no column.
            (files,) = self.ask(exp.select(exp.var('to_hex(checksum("$path")) as files')), wanted)
        except SourceError as error:
            return Evidence(seen.signal, Fault(str(error)))
        return replace(seen, fingerprint=digest(seen.fingerprint, files["files"]), snapshot_id=str(self._number))
