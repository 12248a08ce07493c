"""Evidence on a table behind Trino. An Iceberg table is inspected, pinned and read at one snapshot."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.errors import AccessError, InputChangedError, SourceError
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

    def rows(self, pinned: Sequence[tuple[InputPartition, Snapshot]]) -> TableRows:
        groups: dict[str | None, list[tuple[InputPartition, Snapshot]]] = {}
        for wanted, snapshot in pinned:
            groups.setdefault(snapshot.snapshot_id, []).append((wanted, snapshot))
        if None in groups:
            return super().rows(pinned)
        queries = []
        for number, group in ((int(name or 0), group) for name, group in groups.items()):
            if not self._ask_metadata("snapshots", f"snapshot_id = {number}"):
                raise InputChangedError(
                    f"Snapshot {number} of input '{group[0][1].input}' has expired since it was pinned. Clear the "
                    "sensor to pin the present one."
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

    def _ask_metadata(self, kind: str, condition: str) -> list[int]:
        table = self._table.copy()
        table.set("this", exp.to_identifier(f"{table.name}${kind}", quoted=True))
        query = f"select snapshot_id from {table.sql('trino')} where {condition}"
        return [int(number) for (number,) in self._database.query(query, {}, self._seconds).rows]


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
        try:
            # The sum changes with every row that is added, deleted or rewritten, and reads no column.
            (files,) = self.ask(exp.select(exp.var('to_hex(checksum("$path")) as files')), wanted)
        except SourceError as error:
            return Evidence(seen.signal, Fault(str(error)))
        return replace(seen, fingerprint=digest(seen.fingerprint, files["files"]), snapshot_id=str(self._number))
