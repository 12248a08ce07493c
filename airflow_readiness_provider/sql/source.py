"""Evidence on partitions of a table, from a control query, a condition or the rows alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property
from typing import Any

from sqlglot import exp

from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.errors import ContractError, InputChangedError, SourceError
from airflow_readiness_provider.expressions.conditions import parse_condition
from airflow_readiness_provider.expressions.terms import Measured, Term, Unmeasured
from airflow_readiness_provider.gates.judge import Judge
from airflow_readiness_provider.gates.measure import Meter
from airflow_readiness_provider.models import digest
from airflow_readiness_provider.partitioning.clocks import utc
from airflow_readiness_provider.partitioning.partitions import ALL, Partitioning
from airflow_readiness_provider.readiness.evidence import (
    Absent,
    CompletionSignal,
    Condition,
    Data,
    Evidence,
    Fault,
    Manifest,
)
from airflow_readiness_provider.readiness.manifests import manifest_of
from airflow_readiness_provider.readiness.pins import Snapshot
from airflow_readiness_provider.readiness.verdicts import judge, signals_done
from airflow_readiness_provider.schema.rows import TableRows
from airflow_readiness_provider.sql.checksums import checksum
from airflow_readiness_provider.sql.column_types import arrow_type, declared_types
from airflow_readiness_provider.sql.database import Database
from airflow_readiness_provider.sql.names import table_named
from airflow_readiness_provider.sql.partitions import TablePartitions
from airflow_readiness_provider.sql.reading import NAIVE_DIALECTS, column_in, rows_in, to_dialect
from airflow_readiness_provider.sql.settings import TableSettings

# Some of a manifest's names are reserved words, so a control query may use these.
_SYNONYMS = {"partition_key": "partition", "status": "state", "row_count": "rows"}
_ROWS = Term("row_count")


class SqlSource:
    """Evidence on a table's partitions, and their rows."""

    def __init__(self, dependency: TableSettings, database: Database) -> None:
        self._dependency = dependency
        self._database = database
        self._table = table_named(dependency.table)
        self._seconds = dependency.query_seconds
        self._partitioned: dict[Partitioning, TablePartitions] = {}

    def inspect(self, wanted: Sequence[InputPartition]) -> list[Evidence]:
        return [self._inspect(each, sparing=False) for each in wanted]

    def poll(self, wanted: Sequence[InputPartition]) -> list[Evidence]:
        """Passes exactly when `inspect` does, but takes no checksum, and no count until the control says "done"."""
        return [self._inspect(each, sparing=True) for each in wanted]

    def fingerprints(self, wanted: Sequence[InputPartition]) -> list[str | None]:
        found = self.inspect(wanted)
        if fault := next(filter(None, (each.fault for each in found)), None):
            raise SourceError(f"Cannot look at input '{self._dependency.name}': {fault.message}")
        return [each.fingerprint for each in found]

    def rows(self, pinned: Sequence[tuple[InputPartition, Snapshot]]) -> TableRows:
        wanted = [each for each, _ in pinned]
        if self._dependency.on_change == "keep":
            return self.present_rows(wanted, self.poll(wanted))
        for (_, snapshot), fingerprint in zip(pinned, self.fingerprints(wanted), strict=True):
            if fingerprint != snapshot.fingerprint:
                raise InputChangedError.of(snapshot.input, snapshot.key)
        return rows_in(self._database, self.selecting(wanted))

    def present_rows(self, wanted: Sequence[InputPartition], found: Sequence[Evidence]) -> TableRows:
        """The rows as they are now, unless `found` shows a table that has been emptied or is being loaded again."""
        name = self._dependency.name
        for each, evidence in zip(wanted, found, strict=True):
            for reason in judge(name, each, evidence).reasons:
                raise SourceError(
                    f"Input '{name}' was ready at {each.key}, and is not now: {reason.message}. Run again once it is "
                    "loaded."
                )
        return replace(rows_in(self._database, self.selecting(wanted)), changing=True)

    def selecting(self, wanted: Sequence[InputPartition]) -> exp.Select:
        """The query for all rows of these partitions."""
        return exp.select("*").from_(self._table).where(self._selects(*wanted))

    @cached_property
    def _columns(self) -> dict[str, str]:
        return declared_types(self._database, self._table, self._seconds)

    def _column(self, name: str) -> exp.Column:
        return column_in(self._columns, name, self._table.sql())

    def _values(self, wanted: InputPartition) -> dict[str, Any]:
        """PostgreSQL heeds the offset for a column that has a zone, and drops it for one that has none."""
        length = 19 if self._database.dialect in NAIVE_DIALECTS else None
        start, end = (each.astimezone(wanted.zone) for each in (wanted.partition.start, wanted.partition.end))
        if self._database.dialect == "oracle":
            return {"partition": wanted.key, "start": start.replace(tzinfo=None), "end": end.replace(tzinfo=None)}
        return {"partition": wanted.key, "start": start.isoformat(" ")[:length], "end": end.isoformat(" ")[:length]}

    def _partitions(self, wanted: InputPartition) -> TablePartitions:
        dependency, partitioning = self._dependency, wanted.partitioning
        if partitioning not in self._partitioned:
            name, times = dependency.selecting_column or "", not dependency.partition_column
            self._partitioned[partitioning] = TablePartitions(
                self._database, self._table, self._columns, name, partitioning, self._seconds, times=times
            )
        return self._partitioned[partitioning]

    def _selects(self, *wanted: InputPartition) -> exp.Expr:
        """The condition for the partitions' rows."""
        if wanted[0].partition == ALL:
            return exp.condition("1 = 1")
        return self._partitions(wanted[0]).holds(*(each.partition for each in wanted))

    def _check_clear(self, wanted: InputPartition) -> None:
        if wanted.partition != ALL:
            advice = (
                f"Give input '{self._dependency.name}' the 'partitioning' in which the column is written, or select "
                "its rows by a 'time_column' with a zone."
            )
            self._partitions(wanted).check_clear(wanted.partition, advice)

    def ask(self, query: exp.Select, wanted: InputPartition) -> list[dict[str, Any]]:
        """Run the query over the partition's rows. Some databases change the case of an alias."""
        whole = query.from_(self._table).where(self._selects(wanted))
        answer = self._database.query(to_dialect(whole, self._database.dialect), {}, self._seconds)
        return [{name.lower(): value for name, value in row.items()} for row in answer.records]

    def _inspect(self, wanted: InputPartition, *, sparing: bool) -> Evidence:
        summed = self._dependency.is_checksummed and not sparing
        try:
            if self._dependency.control:
                seen = self._by_control(wanted, sparing=sparing)
            elif self._dependency.condition:
                seen = self._by_condition(self._dependency.condition, wanted)
            else:
                return self._by_rows(wanted, summed=summed)
        except SourceError as error:
            return Evidence(Condition(True, "not measured"), Fault(str(error)))
        is_emptied = wanted.partition == ALL and seen.data == Data(0)
        if not summed or (seen.fingerprint is None and not is_emptied):
            return seen
        try:
            return replace(seen, fingerprint=digest(seen.fingerprint, *self._checksum(wanted)))
        except SourceError as error:
            return Evidence(seen.signal, Fault(str(error)))

    def _checksum(self, wanted: InputPartition) -> tuple[int, int]:
        return checksum(self._database, self.selecting([wanted]), self._columns, self._seconds)

    def _by_rows(self, wanted: InputPartition, *, summed: bool) -> Evidence:
        """A dimension, or a partition that the watermark has passed."""
        if summed:
            self._check_clear(wanted)
            count, total = self._checksum(wanted)
            data, fingerprint = Data(count), digest(count, total)
        else:
            data = self._count(wanted)
            fingerprint = digest(data.rows)
        if data.rows:
            return Evidence(Condition(True, "there are rows"), data, fingerprint)
        if wanted.partition == ALL:
            # Old partitions are cleaned up, and have no fingerprint then. A whole table that is emptied has changed.
            return Evidence(Absent(f"a row of {self._table.sql()}"), Data(0), fingerprint)
        return Evidence(Condition(True, "the watermark has passed"), Data(0))

    def _by_control(self, wanted: InputPartition, *, sparing: bool) -> Evidence:
        signal = self._control(wanted)
        if sparing and not signals_done(signal, wanted):
            return Evidence(signal, Data(None))
        try:
            data = self._count(wanted)
        except SourceError as error:
            return Evidence(signal, Fault(str(error)))
        if not isinstance(signal, Manifest):
            return Evidence(signal, data)
        facts = (signal.partition, signal.complete, signal.version, signal.rows)
        return Evidence(signal, data, digest(facts, data.rows, data.versions))

    def _control(self, wanted: InputPartition) -> CompletionSignal:
        try:
            answer = self._database.query(self._dependency.control or "", self._values(wanted), self._seconds)
            found = [_manifest(record, wanted) for record in answer.records]
        except SourceError as error:
            return Fault(str(error))
        except ValueError as error:
            return Fault(f"in the control query's row, {error}")
        own = [each for each in found if each.partition in wanted.keys]
        if own[1:]:
            return Fault(f"the control query returned {len(own)} rows for {wanted.key}; select only the latest load")
        return next(iter(own or found), Absent(f"a control row for {wanted.key}"))

    def _count(self, wanted: InputPartition) -> Data:
        self._check_clear(wanted)
        query = exp.select("count(*) as n")
        if name := self._dependency.version_column:
            query = query.select(self._column(name).as_("v")).group_by(self._column(name))
        groups = self.ask(query, wanted)
        versions = sorted("NULL" if each["v"] is None else str(each["v"]).strip() for each in groups if name)
        return Data(sum(int(each["n"]) for each in groups), versions=tuple(versions))

    def _by_condition(self, condition: str, wanted: InputPartition) -> Evidence:
        self._check_clear(wanted)
        rule, floats = parse_condition(condition), {k: str(arrow_type(v)) == "double" for k, v in self._columns.items()}
        rows = _PartitionRows(self, wanted, {name: "DOUBLE" if each else "VARCHAR" for name, each in floats.items()})
        meter = Meter(rows, wanted.partition, Partitioning(grain="day", timezone=str(wanted.zone)))
        measured = meter.measure([_ROWS, *rule.terms])
        if problem := next((each for each in measured.values() if isinstance(each, Unmeasured)), None):
            raise ContractError(f"The condition does not fit {self._table.sql()}: {problem.reason}")
        values = {term: each.value for term, each in measured.items() if isinstance(each, Measured)}
        found, count = Judge(wanted.partition, wanted.zone).compare(rule, measured), int(values[_ROWS])
        if not count and found.outcome == "unknown":
            return Evidence(Absent(f"a row of {self._table.sql()} for {wanted.key}"), Data(0))
        held = found.outcome == "held"
        signal = Condition(held, f"expected {found.expected}, and found {found.actual}")
        if found.revealing:
            signal = Condition(held, f"expected {rule.text}", measured=signal.detail)
        # A database adds floats in no fixed order, so their last digits say nothing.
        stable = [f"{each:.9g}" if isinstance(each, float) else each for each in values.values()]
        return Evidence(signal, Data(count), digest(stable) if count else None)


@dataclass(frozen=True)
class _PartitionRows:
    """One partition, as an engine that can measure a gate's terms."""

    source: SqlSource
    wanted: InputPartition
    types: Mapping[str, str]

    def columns(self, table: str) -> Mapping[str, str]:
        return self.types

    def fetch(self, query: exp.Query) -> list[dict[str, Any]]:
        return self.source.ask(exp.select(*query.selects), self.wanted)


def _manifest(record: Mapping[str, Any], wanted: InputPartition) -> Manifest:
    fields = {_SYNONYMS.get(name.lower(), name.lower()): value for name, value in record.items()}
    named = fields.get("partition")
    if isinstance(named, date) and _instant(named, wanted) == wanted.partition.start:
        fields["partition"] = wanted.key
    written = fields.get("published_at")
    return manifest_of(fields, None if written is None else _instant(written, wanted))


def _instant(value: object, wanted: InputPartition) -> datetime:
    time = datetime.fromisoformat(str(value))
    return utc(time if time.tzinfo else time.replace(tzinfo=wanted.zone))
