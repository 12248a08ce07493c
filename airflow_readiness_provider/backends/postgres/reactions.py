"""What is built on a table in PostgreSQL: the tables below it, its triggers and rules, and the views over it."""

from airflow_readiness_provider.backends.postgres.changes import oid
from airflow_readiness_provider.backends.postgres.database import Database
from airflow_readiness_provider.sql.names import TableName

# For each event, its bit in pg_trigger.tgtype and its code in pg_rewrite.ev_type.
_EVENTS = {"insert": (4, "3"), "delete": (8, "4"), "update": (16, "2")}


def parts(table: TableName) -> str:
    """A WITH clause for the table and all that inherit from it, as its partitions do."""
    children = "select inhrelid from pg_inherits join parts on inhparent = part"
    return f"with recursive parts(part) as (select {oid(table)}::oid union {children})"


def reaction(database: Database, table: TableName, *events: str) -> str | None:
    """Names a trigger or a rule of the user's that one of these kinds of write sets off."""
    bits = sum(_EVENTS[each][0] for each in events)
    codes = ", ".join(f"'{_EVENTS[each][1]}'" for each in events)
    found = database.execute(
        f"{parts(table)} select 'trigger', tgname from pg_trigger join parts on tgrelid = part "
        f"where not tgisinternal and tgenabled in ('O', 'A') and tgtype & {bits} <> 0 union all "
        "select 'rule', rulename from pg_rewrite join parts on ev_class = part "
        f"where ev_enabled in ('O', 'A') and ev_type in ({codes}) order by 2 limit 1"
    )
    return next((f"{kind} '{name}'" for kind, name in found.rows), None)


def windows(database: Database, table: TableName, names: str) -> dict[str, bool]:
    """Those of `names`, an SQL array, that show the table's rows. Each comes with whether it is temporary."""
    views = (
        "select ev_class from seen join pg_depend on (refclassid, refobjid) = ('pg_class'::regclass, part) "
        "join pg_rewrite as r on (classid, objid) = ('pg_rewrite'::regclass, r.oid) "
        "join pg_class as c on c.oid = ev_class and relkind = 'v' and ev_type = '1'"
    )
    found = database.execute(
        f"{parts(table)}, seen(part) as (table parts union {views}) select name, relpersistence = 't' "
        f"from unnest({names}::text[]) as name join seen on part = to_regclass(name) join pg_class as c on c.oid = part"
    )
    return {row[0]: row[1] for row in found.rows}


def scans(database: Database, table: TableName) -> int:
    """A number that grows whenever this transaction reads the table, by whatever way."""
    found = database.execute(
        f"{parts(table)} select coalesce(sum(pg_stat_get_xact_numscans(part)), 0) from "
        "(table parts union select indexrelid from pg_index join parts on indrelid = part) as scanned"
    )
    return int(found.rows[0][0])
