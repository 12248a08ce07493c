"""Airflow connections. Importing this module loads Airflow."""

from airflow.providers.common.sql.hooks.sql import DbApiHook
from airflow.sdk import BaseHook, Connection
from airflow.sdk.exceptions import AirflowNotFoundException

from airflow_readiness_provider.errors import AccessError


def connection(conn_id: str) -> Connection:
    try:
        return BaseHook.get_connection(conn_id)
    except AirflowNotFoundException:
        raise AccessError(
            f"There is no Airflow connection '{conn_id}'. Add it with `airflow connections add`, or set "
            f"AIRFLOW_CONN_{conn_id.upper()}."
        ) from None


def sql_hook(conn_id: str) -> DbApiHook:
    found = connection(conn_id)
    try:
        hook = found.get_hook()
    except Exception as error:
        raise AccessError(
            f"The connection '{conn_id}' has the type '{found.conn_type}', which no installed provider serves "
            f"({type(error).__name__}). Install that database's Airflow provider."
        ) from None
    if not isinstance(hook, DbApiHook):
        raise AccessError(f"The connection '{conn_id}' has the type '{found.conn_type}', which is no SQL database.")
    return hook
