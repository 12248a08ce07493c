"""Runs a contract's native SQL on PostgreSQL, into a temporary table.

A script's writes to the target are sent to that table, and its reads of the target get the other partitions' live
rows together with it. Before the transaction commits, its locks show whether anything else was written, as a
function of the user's could have. What would end otherwise than on the target itself is refused.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext

from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.postgres import reactions
from airflow_readiness_provider.backends.postgres.changes import columns_in, oid
from airflow_readiness_provider.backends.postgres.database import Database
from airflow_readiness_provider.backends.postgres.table import ROW_STAMP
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

# Types that round or reorder by their nature, each with the type from which a SELECT's column is cast to it.
_CAST_FROM = {"double precision": "numeric", "real": "numeric", "jsonb": "json"}


class NativeBuild:
    """One run of `asset.sql`. `inputs` has a query for each input, by its name.

    Afterwards `replaces` is the fingerprint of the real table's rows from which a script started, if it did.
    """

    def __init__(
        self, database: Database, asset: AssetRef, target: TableName, partition: Partition, inputs: Mapping[str, str]
    ) -> None:
        self._database, self._asset, self._target = database, asset, target
        self._partition, self._inputs = partition, inputs
        self._columns = columns_in(database, target)
        # With its schema, since a script may set the search path.
        self._whole, self._is_table = self._find_target()
        self._holds = self._condition()
        self.replaces: str | None = None
        self._has_started = self._keeps_rows = False
        self._work = TableName(TEMPORARY, quoting.new_name())

    def run(self, sql: str, create: CreateLikeTarget) -> TableName:
        """Gives the table of the partition's new rows, which lasts as long as the session."""
        statements = statements_of(sql, "postgres")
        with self._restoring_settings(), self._database.transaction():
            if is_one_query(statements):
                query = with_tables(self._inputs, statements[0].text, IN_PLACE)
                self._database.execute(f"create table {self._work} as {query}")
                self._cast_for_target()
            else:
                self._run_script(Script(sql, (*self._target.place, self._target.name)), create)
            self._check_nothing_else_written()
        return self._work

    def _cast_for_target(self) -> None:
        """Cast as an INSERT would, and before the gates, so that they judge what goes live."""
        for name, written in columns_in(self._database, self._work).items():
            own = self._columns.get(find(name, self._columns) or "", "")
            if self._is_table and _CAST_FROM.get(own) == written.partition("(")[0]:
                self._database.execute(f"alter table {self._work} alter {quoting.name(name)} type {own}")

    def _run_script(self, script: Script, create: CreateLikeTarget) -> None:
        database = self._database
        if not create(self._work, script.upserts):
            raise ContractError(
                f"The sql writes to {self._target.plain}, which does not exist yet. Declare asset.columns, or create "
                "the table and set 'mode: table'."
            )
        if script.updates and (cause := self._reaction("update")):
            raise ContractError(
                f"The sql updates {self._target.plain}, whose {cause} would not run: a publish deletes the partition's "
                "rows and inserts the new ones. Let the sql DELETE the whole partition and INSERT its final rows."
            )
        if not script.only_inserts:
            self._start_from_live_rows()
        # Each query is bound to its tables before any of the inputs' names can hide one of those.
        views = {name: quoting.new_name() for name in self._inputs}
        for name, view in views.items():
            database.execute(f"create temporary view {view} as {self._inputs[name]}")
        for name, view in views.items():
            database.execute(f"alter view pg_temp.{view} rename to {quoting.name(name)}")
        for step in script.steps:
            self._run_step(script, step)
        if self._keeps_rows and (cause := self._reaction("insert", "delete")):
            raise ContractError(
                f"The sql may keep rows of {self._partition} in {self._target.plain}, and a publish deletes and "
                f"inserts those again, so its {cause} would run for them. Begin the sql with a DELETE of the whole "
                "partition, and INSERT all of its rows."
            )
        if self._keeps_rows and script.only_inserts:
            self._check_repeatable(script)
        self._drop_temporary([*views, *script.temporary])

    def _check_repeatable(self, script: Script) -> None:
        """A script that adds to the live rows must skip those that are there, or a retry would double them."""
        count = f"select count(*) from {self._work}"
        once = self._database.execute(f"savepoint again; {count}").rows
        self._drop_temporary(list(script.temporary))
        for step in script.steps:
            self._run_step(script, step)
        twice = self._database.execute(count).rows
        self._database.execute("rollback to again; release again")
        if twice != once:
            raise ContractError(
                f"The sql adds its rows to {self._partition} again each time that it runs, so this run would double "
                "them. Begin it with a DELETE of the whole partition."
            )

    def _reaction(self, *events: str) -> str | None:
        return reactions.reaction(self._database, self._whole, *events) if self._whole and self._is_table else None

    def _find_target(self) -> tuple[TableName | None, bool]:
        """The target's whole name, or None if it does not exist, and whether it is a real table."""
        found = self._database.execute(
            "select nspname, relkind <> 'v' from pg_class as c join pg_namespace as n on n.oid = relnamespace "
            f"where c.oid = {oid(self._target)}"
        )
        for schema, is_table in found.rows:
            return TableName((schema,), self._target.name), is_table
        return None, False

    def _condition(self) -> str:
        """What holds for the target's rows of this partition."""
        asset = self._asset
        name = find(asset.partition_column, self._columns)
        if not name or not asset.partitioning.partitioned:
            return "true"
        key = PartitionColumn.of(exp.column(name, quoted=True), to_duckdb(self._columns[name]), asset.partitioning)
        return key.holds(self._partition).sql("postgres")

    def _start_from_live_rows(self) -> None:
        """Copy them, once. Until a script first reads them, it makes no difference whether they are there."""
        if self._whole is None or self._has_started:
            return
        found = self._database.execute(
            f"select attname from pg_attribute where attrelid = {oid(self._whole)} and attnum > 0 "
            "and not attisdropped and attgenerated = ''"
        )
        names = ", ".join(quoting.name(name) for (name,) in found.rows)
        live = f"{self._whole} where {self._holds}"
        # Only the ledger changes what the store's view shows, and it notices a second writer itself.
        stamps = f"coalesce(sum({ROW_STAMP}), 0)::text" if self._is_table else "null"
        ((self._keeps_rows, self.replaces),) = self._database.execute(
            f"with _readiness_copy as (insert into {self._work} ({names}) select {names} from {live}) "
            f"select count(*) > 0, {stamps} from {live}"
        ).rows
        self._has_started = True

    def _others(self) -> str:
        """A query for the live rows of the other partitions, with the columns of the new ones."""
        if self._whole is None:
            return f"select * from {self._work} where false"
        items = (
            quoting.name(name) if name in self._columns else f"cast(null as {kind}) as {quoting.name(name)}"
            for name, kind in columns_in(self._database, self._work).items()
        )
        return f"select {', '.join(items)} from {self._whole} where ({self._holds}) is not true"

    def _run_step(self, script: Script, step: Step) -> None:
        statement = step.statement
        named = [each for each in statement.references if each.verb == "read"]
        reads = [each for each in named if self._is_target(script, each)]
        if reads:
            self._start_from_live_rows()
        edits = [self._reading(statement, each) for each in reads]
        edits += [_replaced(statement, each, self._name_of(each)) for each in named if self._is_input(each)]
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
            alias = "" if table.verb == "truncate" else _alias(table)
            edits.append(_replaced(statement, table, f"{self._work}{alias}"))
        if statement.key(0) == "set":
            edits.append((0, statement.tokens[statement.past(1, "local", "session")].start, "set local "))
        reads_openly = self._check_windows([each for each in named if each not in reads]) or bool(reads)
        for table in step.changes:
            if table.verb != "insert" and not script.is_temporary(table):
                self._check_own_partition(statement, table, edits)
        with nullcontext() if reads_openly else self._not_reading_target():
            self._database.execute(edited(statement.text, edits))
        if self._keeps_rows:
            self._keeps_rows = bool(self._database.execute(f"select from {self._work} limit 1").count)

    def _is_input(self, table: Reference) -> bool:
        return table.verb == "read" and len(table.parts) == 1 and table.parts[0] in self._inputs

    def _name_of(self, table: Reference) -> str:
        """An input's name means its pinned rows, whatever the search path is."""
        return "pg_temp." * self._is_input(table) + ".".join(map(quoting.name, table.parts))

    def _check_windows(self, tables: list[Reference]) -> bool:
        """Refuse a lasting view over the target, or a part of it. True if an input or a temporary view reads it."""
        if self._whole is None or not tables:
            return False
        names = {self._name_of(each): each for each in tables}
        found = reactions.windows(self._database, self._whole, f"array{quoting.literals(list(names))}")
        for name, is_temporary in found.items():
            if not is_temporary:
                raise self._read_indirectly(str(names[name]))
        return bool(found)

    @contextmanager
    def _not_reading_target(self) -> Iterator[None]:
        if self._whole is None:
            yield
            return
        before = reactions.scans(self._database, self._whole)
        yield
        if reactions.scans(self._database, self._whole) > before:
            self._check_nothing_else_written()
            raise self._read_indirectly("a function")

    def _read_indirectly(self, way: str) -> ContractError:
        return ContractError(
            f"The sql reads {self._target.plain} through {way}, which would not see what the script has changed. "
            f"Put that query into the sql, so that it names {self._target.plain} itself."
        )

    def _is_target(self, script: Script, table: Reference) -> bool:
        """A name that means no table at all counts, since the target may not exist yet."""
        if not script.may_be_target(table) or self._is_input(table):
            return False
        schemas = f"array[{quoting.literal(table.parts[-2])}]" if table.parts[1:] else "current_schemas(false)"
        found = self._database.execute(
            f"select c.oid = {oid(self._whole) if self._whole else 'null'} "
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
        query = f"{self._others()} limit 1"
        if table.verb != "truncate":
            query = edited(statement.text, [*edits, *as_select(statement, table, f"({self._others()}){_alias(table)}")])
        reached = self._database.execute(f"savepoint probe; {query}").count
        self._database.execute("rollback to probe; release probe")
        if not reached:
            return
        does, clause = "change", "WHERE "
        if table.verb == "merge":
            does, clause = "match", "ON … AND target."
        raise InputError(
            f"The sql's {table.verb.upper()} would {does} rows of {self._target.plain} outside {self._partition}, "
            f"and a publish replaces one partition. Keep it to that one, as with {clause}"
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
    def _restoring_settings(self) -> Iterator[None]:
        """What `set_config` sets can outlast the transaction, and the store's own statements follow in this session."""
        query = "select name, setting from pg_catalog.pg_settings where context = 'user'"
        before = dict(map(tuple, self._database.execute(query).rows))
        yield
        for name, value in self._database.execute(query).rows:
            if before.get(name, value) != value:
                self._database.execute(
                    f"select set_config({quoting.literal(name)}, {quoting.literal(before[name])}, false)"
                )

    def _check_nothing_else_written(self) -> None:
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
