"""`mode: table`: readers query a real table, in which a commit replaces the partition's rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.postgres.changes import columns_in, oid
from airflow_readiness_provider.backends.postgres.database import CONFLICT, Database
from airflow_readiness_provider.backends.postgres.reactions import parts, reaction
from airflow_readiness_provider.backends.postgres.types import to_duckdb, to_postgres
from airflow_readiness_provider.backends.postgres.view_columns import view_type
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import ContractError, StoreError
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.partitioning.column import PartitionColumn
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.quoting import literal
from airflow_readiness_provider.schema.types import Columns, find
from airflow_readiness_provider.sql.names import TableName
from airflow_readiness_provider.sql.store.targets import Target, shown_columns
from airflow_readiness_provider.sql.store.versions import Versions
from airflow_readiness_provider.sql.store.warehouse import reraise_as

_ADVICE = (
    "Set asset.partition_column to a column that holds the partition's key as text, or a time with a zone. If the rows "
    "lack that column, it is added to them."
)

_ACTIONS = {"c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}

# The sum of this over rows is their fingerprint: every write gives a row another xmin, and no setting changes it.
ROW_STAMP = "hashtextextended(xmin::text, 0)::numeric"


@dataclass(frozen=True)
class RealTable:
    """A real table for readers. It may be the user's own, with its indexes, constraints, defaults and triggers."""

    copies_rows: ClassVar[bool] = True
    asset: AssetRef
    name: TableName
    versions: Versions

    def check_publish(self, database: Database, partition: Partition) -> None:
        with reraise_as(StoreError, f"Cannot read {self.name.plain}"):
            if columns := self._columns(database):
                self._check_replaceable(database, columns, partition)
            elif declared := self.asset.declared_types.get(self.asset.partition_column.lower()):
                self._key({self.asset.partition_column: to_postgres(declared)})

    def is_ready(self, database: Database, entry: Entry) -> bool:
        return not self._lacking(self._columns(database), entry)

    def is_intact(self, database: Database, entry: Entry) -> bool:
        return bool(self._columns(database))

    def filtered_columns(self, entry: Entry) -> list[str]:
        return []

    def make_ready(self, database: Database, entry: Entry) -> None:
        columns = self._columns(database)
        lacking = self._lacking(columns, entry)
        if columns:
            for each in lacking:
                database.execute(f"alter table {self.name} add column {each}")
            return
        # A new table shows no version. Without their pointers, the live partitions are put back as they are visited.
        database.execute(f"create table {self.name} ({', '.join(lacking)}); delete from {self.name.beside('current')}")
        if key := find(self.asset.partition_column, shown_columns(self.asset, entry)):
            database.execute(f"create index on {self.name} ({quoting.name(key)})")

    def swap(self, database: Database, entry: Entry) -> list[str]:
        columns, partition = self._columns(database), self.asset.partitioning.every_day.parse(entry.partition)
        self._check_replaceable(database, columns, partition)
        computed = database.execute(
            f"select attname from pg_attribute where attrelid = {oid(self.name)} and attgenerated <> ''"
        ).rows
        target = Target(self.name, {n: kind for n, kind in columns.items() if (n,) not in computed}, to_duckdb)
        target.check_takes(self.versions, entry)
        values, rows, content = target.values(entry), self.versions.of(entry).named(), entry.stored_content(False)
        steps: list[str] = []
        checks: list[str] = []
        key = self._key(columns)
        if entry.rows and content.own_types:
            steps = list(self._numbering_inserts(database, values, rows))
            if cause := reaction(database, self.name, "insert", "delete"):
                checks = list(_check_values(values, rows, f"{self.name} where {_holds(key, partition)}", cause))
        elif entry.rows:
            steps = [self._insert(values, rows)]
        # A rollback is meant to discard what has come since.
        replaces = content.replaces if entry.kind in ("published", "promoted") else None
        return [Replacement(self.name, key, partition, steps, entry.rows, checks, replaces).statement()]

    def _insert(self, values: Mapping[str, str], rows: str) -> str:
        return (
            f"insert into {self.name} ({', '.join(values)}) overriding system value "
            f"select {', '.join(values.values())} from {rows}"
        )

    def _numbering_inserts(self, database: Database, values: Mapping[str, str], rows: str) -> Iterator[str]:
        """Inserts that leave out an identity column where it is NULL, so that the table numbers those rows."""
        found = database.execute(
            f"select attname from pg_attribute where attrelid = {oid(self.name)} and attidentity <> ''"
        )
        names = [name for (own,) in found.rows if (name := quoting.name(own)) in values]
        if not names:
            yield self._insert(values, rows)
            return
        tests = ", ".join(f"{values[name]} is null" for name in names)
        for nulls in sorted(database.execute(f"select distinct {tests} from {rows}").rows, key=tuple):
            unfilled = {name for name, is_null in zip(names, nulls, strict=True) if is_null}
            filled = {name: value for name, value in values.items() if name not in unfilled}
            yield self._insert(filled, f"{rows} where ({tests}) = ({', '.join(map(str, nulls))})")

    def _check_replaceable(self, database: Database, columns: Columns, partition: Partition) -> None:
        """Raise ContractError if deleting the partition's rows could leave some of them, or take others along."""
        key = self._key(columns)
        check_references(database, self.name)
        if key is None or (unclear := key.unclear(partition)) is None:
            return
        if database.execute(f"select from {self.name} where {unclear.sql('postgres')} limit 1").count:
            raise ContractError(
                f"The column '{key.column.name}' of {self.name.plain} {key.doubt}, so the rows of {partition} cannot "
                f"be told from the others. {_ADVICE}"
            )

    def _key(self, columns: Columns) -> PartitionColumn | None:
        """The table's partition column, if the asset has partitions. Raises ContractError if it can tell none apart."""
        partitioning = self.asset.partitioning
        if not partitioning.partitioned:
            return None
        name = find(self.asset.partition_column, columns) or ""
        key = PartitionColumn.of(exp.column(name, quoted=True), to_duckdb(columns[name]), partitioning)
        if not key.separates:
            raise ContractError(
                f"The column '{name}' of {self.name.plain} {key.doubt}, so each partition of the grain "
                f"'{partitioning.grain}' would replace the others of its day. {_ADVICE}"
            )
        return key

    def _columns(self, database: Database) -> Columns:
        kinds = database.execute(f"select relkind from pg_class where oid = {oid(self.name)}").rows
        if kinds and kinds[0][0] not in "rp":
            raise ContractError(f"{self.name.plain} is no table, as 'mode: table' needs. Remove 'mode', or drop it.")
        columns, key = columns_in(database, self.name), self.asset.partition_column
        if columns and self.asset.partitioning.partitioned and not find(key, columns):
            raise ContractError(
                f"{self.name.plain} has no column '{key}', so a partition's rows cannot be told from the others. "
                "Set asset.partition_column to the column that holds the key."
            )
        return columns

    def _lacking(self, columns: Columns, entry: Entry) -> list[str]:
        own = (entry.content and entry.content.own_types) or {}
        return [
            f"{quoting.name(name)} {own.get(name) or view_type(kind)}"
            for name, kind in shown_columns(self.asset, entry).items()
            if not find(name, columns)
        ]


@dataclass(frozen=True)
class Replacement:
    """One statement that deletes and inserts, and fails unless the partition then holds just the new rows.

    :param key: None for an asset without partitions
    :param inserts: the statements that add the version's `rows` rows
    :param checks: further statements that fail if the partition is not as it should be
    :param replaces: the fingerprint that the old rows must have, if the version was built from them
    """

    table: TableName
    key: PartitionColumn | None
    partition: Partition
    inserts: Sequence[str]
    rows: int
    checks: Sequence[str] = ()
    replaces: str | None = None

    def statement(self) -> str:
        holds = _holds(self.key, self.partition)
        count = f"(select count(*) from {self.table} where {holds})"
        steps = [
            f"select * into _before from ({self._writes()}) as writes",
            f"_old := {count}",
            *self._delete(holds),
            _refuse(
                f"{count} > 0",
                f"the old rows of {self.partition} were not all deleted. Give the role a DELETE policy for them, or "
                "change the trigger or rule that keeps them",
            ),
            *self.inserts,
            # A deferred trigger would otherwise run after the checks.
            "set constraints all immediate",
            _refuse(f"{count} <> {self.rows}", self._miscount()),
            *self._check_clear(),
            f"select * into _after from ({self._writes()}) as writes",
            *self._check_others(holds),
            *self.checks,
        ]
        variables = "#variable_conflict use_column\ndeclare _old bigint; _before record; _after record; "
        variables += "_stamp numeric; _stamps numeric := 0;"
        return "do " + literal(f"{variables} begin {'; '.join(steps)}; end")

    def _delete(self, holds: str) -> list[str]:
        """The DELETE itself gives the fingerprint, so no commit can come between the two."""
        delete = f"delete from {self.table} where {holds}"
        if self.replaces is None:
            return [delete]
        message = (
            f"The rows of {self.partition} in {self.table.plain} have changed since the sql read them, and this "
            "version would undo that. They stay as they are; publish again to start from them."
        )
        return [
            f"for _stamp in {delete} returning {ROW_STAMP} loop _stamps := _stamps + _stamp; end loop",
            _refuse(f"_stamps <> {literal(self.replaces)}::numeric", message, f"sqlstate '{CONFLICT}'"),
        ]

    def _miscount(self) -> str:
        column = f", or the type of the column '{self.key.column.name}'," if self.key else ""
        return (
            f"{self.partition} would not hold exactly the version's {self.rows:,} rows. Change the trigger, rule or "
            f"policy{column} that drops, adds, hides or moves rows"
        )

    def _check_clear(self) -> list[str]:
        if self.key is None or (unclear := self.key.unclear(self.partition)) is None:
            return []
        return [
            _refuse(
                f"exists (select from {self.table} where {unclear.sql('postgres')})",
                f"the column '{self.key.column.name}' {self.key.doubt}, so the rows of {self.partition} could not be "
                "told from the others. Give the column a type that holds the key as text, or a time with a zone",
            )
        ]

    def _check_others(self, holds: str) -> list[str]:
        """The server's count of this session's writes shows, without a scan, that a trigger or a rule did more."""
        if self.key is None:
            return []
        message = f"a trigger or a rule would change rows outside {self.partition}. Change it, or use the store's view"
        ours = "xmin::text = (txid_current() % 4294967296)::text"
        updated = _refuse(f"exists (select from {self.table} where {ours} and ({holds}) is not true)", message)
        return [
            _refuse(f"_after.deleted - _before.deleted > _old or _after.added - _before.added > {self.rows}", message),
            f"if _after.updated > _before.updated then {updated}; end if",
        ]

    def _writes(self) -> str:
        counts = {"added": "inserted", "deleted": "deleted", "updated": "updated"}
        sums = (f"sum(pg_stat_get_xact_tuples_{counted}(part)) as {name}" for name, counted in counts.items())
        return f"{parts(self.table)} select {', '.join(sums)} from parts"


def check_references(database: Database, table: TableName) -> None:
    """Raise ContractError if a foreign key would pass the deletion of the table's rows on to other rows."""
    found = database.execute(
        f"{parts(table)} select conname, conrelid::regclass::text, confdeltype from pg_constraint where contype = 'f' "
        "and confrelid in (select part from parts) and confdeltype in ('c', 'n', 'd') order by conparentid limit 1"
    )
    for name, child, action in found.rows:
        raise ContractError(
            f"{child} refers to {table.plain} by the foreign key '{name}' with ON DELETE {_ACTIONS[action]}, so "
            "replacing a partition's rows would change its rows too. Declare the key ON DELETE NO ACTION DEFERRABLE "
            "INITIALLY DEFERRED."
        )


def _holds(key: PartitionColumn | None, partition: Partition) -> str:
    return key.holds(partition).sql("postgres") if key else "true"


def _check_values(values: Mapping[str, str], version: str, live: str, cause: str) -> Iterator[str]:
    """Statements that fail unless each value arrived as it was gated. A NULL may be filled in.

    Rows have no key, so each column is compared by itself, and then the rows without a NULL as a whole.
    """

    def lost(names: Sequence[str]) -> str:
        # Not every type has an equality, and some have a loose one.
        gated = ", ".join(f'{values[name]}::text collate "C"' for name in names)
        found = ", ".join(f'{name}::text collate "C"' for name in names)
        return (
            f"exists (select {gated} from {version} where num_nulls({gated}) = 0 except all select {found} from {live})"
        )

    advice = (
        f"after the gates have passed. Look at its {cause} and any other: write the final value yourself, or leave "
        "the column NULL for it to fill"
    )
    for name in values:
        yield _refuse(lost([name]), f"the table would change values of the column {name} {advice}")
    yield _refuse(lost(list(values)), f"the table would change values {advice}")


def _refuse(condition: str, message: str, error: str = "integrity_constraint_violation") -> str:
    return f"if {condition} then raise {error} using message = {literal(message)}; end if"
