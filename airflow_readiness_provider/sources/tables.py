"""Rows of a database table, through a common-sql hook."""

from __future__ import annotations

from contextlib import closing
from typing import TYPE_CHECKING

import pyarrow as pa
from sqlglot import exp
from sqlglot.errors import SqlglotError

from airflow_readiness_provider.errors import ContractError, InputError
from airflow_readiness_provider.model.rows import TableRows

if TYPE_CHECKING:
    from airflow.providers.common.sql.hooks.sql import DbApiHook

_DIALECTS = {"postgres": "postgres", "mysql": "mysql", "sqlite": "sqlite", "trino": "trino"}


def partition_query(table: str, column: str | None, key: str) -> exp.Query:
    """All rows of `table` or, with a `column`, those of one partition."""
    try:
        query = exp.select("*").from_(exp.to_table(table, dialect="duckdb"))
    except (SqlglotError, ValueError):
        raise ContractError(
            f"'{table}' is no table name. Write schema.table, with double quotes around odd parts."
        ) from None
    return query.where(exp.column(column).eq(exp.Literal.string(key))) if column else query


def table_rows(conn_id: str, hook: DbApiHook, query: exp.Query) -> TableRows:
    def fetch() -> pa.RecordBatchReader:
        with closing(hook.get_conn()) as connection, closing(connection.cursor()) as cursor:
            try:
                cursor.execute(query.sql(_DIALECTS.get(getattr(hook, "conn_type", ""))))
            except Exception as error:
                raise InputError(
                    f"Cannot read the source table: {error}. Check its name and partition column."
                ) from None
            names, rows = [column[0] for column in cursor.description], cursor.fetchall()
        return pa.table({name: [row[index] for row in rows] for index, name in enumerate(names)}).to_reader()

    return TableRows(conn_id, query, fetch)
