"""Runs a contract's native SQL on PostgreSQL, into a temporary table.

A script's writes to the target are sent to that table, and its reads of the target get the other partitions' live
rows together with it. Before the transaction commits, its locks show whether anything else was written, as a
function of the user's could have.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager

from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.postgres.changes import columns_in, oid
from airflow_readiness_provider.backends.postgres.database import Database
from airflow_readiness_provider.backends.postgres.types import to_duckdb
from airflow_readiness_provider.backends.postgres.warehouse import IN_PLACE, TEMPORARY
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import ContractError, InputError
from airflow_readiness_provider.expressions.scripts import Script, Step, as_select
from airflow_readiness_provider.expressions.statements import Reference, Statement, is_one_query, statements_of
from airflow_readiness_provider.expressions.tokens import Edit, edited
from airflow_readiness_provider.partitioning.column import PartitionColumn
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.schema.types import find
from airflow_readiness_provider.sql.names import TableName
from airflow_readiness_provider.sql.store.warehouse import with_tables

CreateLikeTarget = Callable[[TableName, bool], bool]
"""Makes a table with the target's columns, and with its indexes if told so. False if there are no columns."""


class NativeBuild:
    """One run of `asset.sql`. `inputs` has a query for each input, by its name."""

    def __init__(
        self, database: Database, asset: AssetRef, target: TableName, partition: Partition, inputs: Mapping[str, str]
    ) -> None:
        self._database, self._asset, self._target = database, asset, target
        self._partition, self._inputs = partition, inputs
        self._columns = columns_in(database, target)
        self._live = self._find_live()
        self._work = TableName(TEMPORARY, quoting.new_name())

    def run(self, sql: str, create: CreateLikeTarget) -> TableName:
        """Gives the table of the partition's new rows, which lasts as long as the session."""
        statements = statements_of(sql, "postgres")
        with self._writing_nothing_else():
            if is_one_query(statements):
                query = with_tables(self._inputs, statements[0].text, IN_PLACE)
                self._database.execute(f"create table {self._work} as {query}")
            else:
                self._run_script(Script(sql, (*self._target.place, self._target.name)), create)
        return self._work

    def _run_script(self, script: Script, create: CreateLikeTarget) -> None:
        database = self._database
        if not create(self._work, script.upserts):
            raise ContractError(
                f"The sql writes to {self._target.plain}, which does not exist yet. Declare asset.columns, or create "
                "the table and set 'mode: table'."
            )
        if self._live and script.starts_from_live_rows:
            self._copy_live_rows(*self._live)
        # Each query is bound to its tables before any of the inputs' names can hide one of those.
        views = {name: quoting.new_name() for name in self._inputs}
        for name, view in views.items():
            database.execute(f"create temporary view {view} as {self._inputs[name]}")
        for name, view in views.items():
            database.execute(f"alter view pg_temp.{view} rename to {quoting.name(name)}")
        for step in script.steps:
            self._run_step(script, step)
        self._drop_temporary([*views, *script.temporary])

    def _find_live(self) -> tuple[str, str] | None:
        """The target's whole name, and the condition for its rows of this partition. None if it does not exist."""
        database, asset, columns = self._database, self._asset, self._columns
        if not columns:
            return None
        ((schema,),) = database.execute(
            f"select relnamespace::regnamespace::text from pg_class where oid = {oid(self._target)}"
        ).rows
        name, holds = find(asset.partition_column, columns), "true"
        if name and asset.partitioning.partitioned:
            key = PartitionColumn.of(exp.column(name, quoted=True), to_duckdb(columns[name]), asset.partitioning)
            holds = key.holds(self._partition).sql("postgres")
        return f"{schema}.{quoting.name(self._target.name)}", holds

    def _copy_live_rows(self, target: str, holds: str) -> None:
        found = self._database.execute(
            f"select attname from pg_attribute where attrelid = {oid(self._target)} and attnum > 0 "
            "and not attisdropped and attgenerated = ''"
        )
        names = ", ".join(quoting.name(name) for (name,) in found.rows)
        self._database.execute(f"insert into {self._work} ({names}) select {names} from {target} where {holds}")

    def _others(self) -> str:
        """A query for the live rows of the other partitions, with the columns of the new ones."""
        if self._live is None:
            return f"select * from {self._work} where false"
        target, holds = self._live
        items = (
            quoting.name(name) if name in self._columns else f"cast(null as {kind}) as {quoting.name(name)}"
            for name, kind in columns_in(self._database, self._work).items()
        )
        return f"select {', '.join(items)} from {target} where ({holds}) is not true"

    def _run_step(self, script: Script, step: Step) -> None:
        statement = step.statement
        reads = [each for each in statement.references if each.verb == "read" and self._is_target(script, each)]
        edits = [self._reading(statement, each) for each in reads]
        if reads or any(map(script.may_be_target, step.changes)):
            edits += _without_schema(script, statement)
        for table in step.changes:
            if script.is_temporary(table):
                edits.append(_replaced(statement, table, f"pg_temp.{quoting.name(table.parts[-1])}"))
                continue
            if not self._is_target(script, table):
                raise ContractError(
                    f"The sql writes to {table}, which is not {self._target.plain} in this database. Write the "
                    "same name, with its schema, in the sql and in asset.store."
                )
            self._check_own_partition(statement, table, edits)
            alias = "" if table.verb == "truncate" else _alias(table)
            edits.append(_replaced(statement, table, f"{self._work}{alias}"))
        if statement.key(0) == "set":
            edits.append((0, statement.tokens[statement.past(1, "local", "session")].start, "set local "))
        self._database.execute(edited(statement.text, edits))

    def _is_target(self, script: Script, table: Reference) -> bool:
        """A name that means no table at all counts, since the target may not exist yet."""
        if not script.may_be_target(table) or (table.verb == "read" and str(table) in self._inputs):
            return False
        schemas = f"array[{quoting.literal(table.parts[-2])}]" if table.parts[1:] else "current_schemas(false)"
        found = self._database.execute(
            f"select c.oid = to_regclass({quoting.literal(self._live[0]) if self._live else 'null'}) "
            f"from unnest({schemas}) with ordinality as path(name, place) join pg_namespace as n on nspname = name "
            f"join pg_class as c on relnamespace = n.oid and relname = {quoting.literal(table.parts[-1])} "
            "where relpersistence <> 't' order by place limit 1"
        )
        return not found.rows or bool(found.rows[0][0])

    def _reading(self, statement: Statement, table: Reference) -> Edit:
        rows = f"({self._others()} union all select * from {self._work}){_alias(table)}"
        if statement.key(table.first - 1) == "table":
            return (
                statement.tokens[table.first - 1].start,
                statement.tokens[table.after - 1].end,
                f"select * from {rows}",
            )
        return _replaced(statement, table, rows)

    def _check_own_partition(self, statement: Statement, table: Reference, edits: list[Edit]) -> None:
        """Refuse a statement that, on the live table, would have changed rows of other partitions too."""
        if table.verb == "truncate":
            query = self._others()
        elif probe := as_select(statement, table, f"({self._others()}){_alias(table)}"):
            query = edited(statement.text, [*edits, *probe])
        else:
            return
        if self._database.execute(f"select exists ({query}\n)").rows[0][0]:
            raise InputError(
                f"The sql's {table.verb.upper()} would change rows of {self._target.plain} outside {self._partition}, "
                f"and a publish replaces one partition. Keep it to that one, as with WHERE "
                f"{self._asset.partition_column} = :partition."
            )

    def _drop_temporary(self, names: list[str]) -> None:
        """They would hide tables of the same names from the gates."""
        found = self._database.execute(
            "select relname, case relkind when 'v' then 'view' else 'table' end from pg_class where relnamespace = "
            f"pg_my_temp_schema() and relname = any(array{quoting.literals(names)}::name[])"
        )
        for name, kind in found.rows:
            self._database.execute(f"drop {kind} if exists pg_temp.{quoting.name(name)} cascade")

    @contextmanager
    def _writing_nothing_else(self) -> Iterator[None]:
        with self._database.transaction():
            yield
            locked = self._database.execute(
                "select relation from pg_locks where pid = pg_backend_pid() and locktype = 'relation' "
                "and mode not in ('AccessShareLock', 'RowShareLock')"
            )
            lasting = (
                "select oid::regclass::text from pg_class where relpersistence <> 't' and relkind in "
                f"('r', 'p', 'm', 'f', 'v') and oid = any(array{[each for (each,) in locked.rows]}::oid[]) "
                "and relnamespace <> 'pg_catalog'::regnamespace"
            )
            # Only another session still sees a table that was dropped.
            with closing(self._database.another()) as other:
                written = self._database.execute(lasting).rows or other.execute(lasting).rows
            if written:
                raise ContractError(
                    f"The sql wrote to {written[0][0]}, through a function that it calls, and all that it did is "
                    "undone. It may only build the partition; move that write to a task of its own."
                )


def _replaced(statement: Statement, table: Reference, text: str) -> Edit:
    return statement.tokens[table.first].start, statement.tokens[table.after - 1].end, text


def _alias(table: Reference) -> str:
    """What takes a table's place must answer to its name."""
    return "" if table.aliased else f" as {quoting.name(table.parts[-1])}"


def _without_schema(script: Script, statement: Statement) -> Iterator[Edit]:
    """Edits that turn `schema.target.column` into `target.column`."""
    for index, token in enumerate(statement.tokens):
        name = statement.name_at(index, "read") if statement.token(index - 1).key != "." else None
        if name and len(name.parts) == 3 and script.may_be_target(Reference(name.parts[:2], "read", 0, 0)):
            yield token.start, statement.tokens[index + 2].start, ""
