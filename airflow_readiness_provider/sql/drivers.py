"""Where database drivers differ: which hook serves a connection, how it connects, and how it takes values."""

import copy
import re
from collections.abc import Mapping
from contextlib import closing
from importlib import import_module
from typing import Any

from airflow_readiness_provider.errors import AccessError

_DIALECTS = {"gcpbigquery": "bigquery", "mssql": "tsql"} | {
    name: name
    for name in ("postgres", "mysql", "sqlite", "trino", "presto", "redshift", "snowflake", "oracle", "databricks")
}
WITHOUT_TRANSACTIONS = ("trino", "presto", "bigquery", "databricks")
# Keys and times are compared as ISO text, which these databases would read by the login's language.
_ISO_TEXT = {
    "oracle": (
        "alter session set nls_date_format = 'YYYY-MM-DD HH24:MI:SS' nls_timestamp_format = 'YYYY-MM-DD HH24:MI:SS.FF' "
        "nls_timestamp_tz_format = 'YYYY-MM-DD HH24:MI:SS.FF TZH:TZM'"
    ),
    "tsql": "set dateformat ymd",
}
_BACKSLASH_ESCAPES = ("mysql", "bigquery", "databricks", "snowflake")
# In these, `payload:start` is a field of a JSON column.
_COLON_PATHS = ("databricks", "snowflake")


def hook_of(conn_id: str) -> Any:
    """The connection's SQL hook. It keeps that connection, where some hooks would look it up whenever they connect."""
    from airflow_readiness_provider.connections import connection, sql_hook

    found = connection(conn_id)
    hook: Any = _databricks_hook(conn_id) if found.conn_type == "databricks" else sql_hook(conn_id)
    hook.get_connection = lambda conn_id: found if conn_id == found.conn_id else connection(conn_id)
    return hook


def _databricks_hook(conn_id: str) -> Any:
    """The hook that Airflow has for this type of connection runs jobs, and no SQL."""
    try:
        module = import_module("airflow.providers.databricks.hooks.databricks_sql")
    except ImportError:
        raise AccessError(f"The connection '{conn_id}' needs Airflow's databricks provider. Install it.") from None
    return module.DatabricksSqlHook(conn_id)


def dialect_of(hook: Any) -> str:
    """SQLGlot's name for it. Empty for a database that is not known."""
    return _DIALECTS.get(getattr(hook, "conn_type", ""), "")


def connect(hook: Any) -> Any:
    """A DB-API connection."""
    # A hook keeps its latest connection in itself, so two threads must not use one.
    hook, dialect = copy.copy(hook), dialect_of(hook)
    if dialect == "bigquery":
        return _connect_to_bigquery(hook)
    connection = hook.get_conn()
    if dialect in _ISO_TEXT:
        with closing(connection.cursor()) as cursor:
            cursor.execute(_ISO_TEXT[dialect])
    return connection


def _connect_to_bigquery(hook: Any) -> Any:
    """By Google's own driver. The hook's speaks legacy SQL, pastes values in, and gives a time as a float."""
    location = hook.location if isinstance(hook.location, str) else None
    client = hook.get_client(project_id=hook.project_id, location=location)
    return import_module("google.cloud.bigquery.dbapi").connect(client, prefer_bqstorage_client=False)


def bound(sql: str, values: Mapping[str, Any], dialect: str, placeholder: str, driver: str) -> tuple[Any, ...]:
    """The arguments of `execute`. A colon or a % inside a text, a quoted name or a comment stays what it is.

    :param sql: with `:name` for each of `values`
    :param placeholder: what the hook says that its driver takes
    :param driver: the module of the connection's class
    """
    connector = driver.startswith("mysql.connector")
    marker = {"oracle": ":{}", "tsql": "%(value{})s", "databricks": "?"}.get(dialect, placeholder)
    used = []

    def bind(piece: re.Match[str]) -> str:
        if piece["name"] not in values:
            # This driver has no escape for %s, but MySQL joins adjacent texts.
            return piece[0].replace("%s", "%' 's") if connector else piece[0]
        used.append(values[piece["name"]])
        return marker.format(len(used))

    escaped = sql.replace("%", "%%") if marker == "%s" and not connector else sql
    text = re.sub(_pieces(dialect), bind, escaped, flags=re.DOTALL)
    if not used:
        # Google's driver alone halves %% also where there are no values.
        return (text if dialect == "bigquery" else sql,)
    if dialect == "tsql":
        # By position, pymssql would also fill the %s and %d in texts, and it has no escape for them.
        return text, {f"value{number}": value for number, value in enumerate(used, 1)}
    return text, tuple(used)


def _pieces(dialect: str) -> str:
    """A pattern for a `:name`, and for all in which one means nothing."""
    character = r"[^'\\]|\\." if dialect in _BACKSLASH_ESCAPES else "[^']"
    before = r"""(?<![\w\])"`])""" if dialect in _COLON_PATHS else ""
    return rf"""'(?:{character})*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*.*?\*/|::\w+|{before}:(?P<name>\w+)"""
