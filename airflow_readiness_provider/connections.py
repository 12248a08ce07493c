"""Airflow connections. Importing this module loads Airflow."""

from airflow.providers.common.sql.hooks.sql import DbApiHook

from airflow_readiness_provider.compat.process import ask_the_database_for_connections, database_is_forbidden
from airflow_readiness_provider.compat.sdk import AirflowNotFoundException, BaseHook, Connection
from airflow_readiness_provider.compat.supervisor import share_with_threads, task_runner
from airflow_readiness_provider.errors import AccessError, MissingConnectionError


def connection(conn_id: str) -> Connection:
    if task_runner():
        share_with_threads()
    else:
        ask_the_database_for_connections()
    try:
        return BaseHook.get_connection(conn_id)
    except AirflowNotFoundException:
        raise _not_found(conn_id) from None


def _not_found(conn_id: str) -> AccessError:
    variable = f"AIRFLOW_CONN_{conn_id.upper()}"
    if database_is_forbidden() and not task_runner():
        return AccessError(
            f"A command that a task starts cannot read the connection '{conn_id}' from Airflow's database. Use an "
            f"operator, such as CleanupOperator for `readiness gc`, or pass {variable} in the task's `env`."
        )
    return MissingConnectionError(
        f"There is no Airflow connection '{conn_id}'. Add it with `airflow connections add`, or set {variable}. "
        "Airflow says the same while its secrets back end is down."
    )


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
