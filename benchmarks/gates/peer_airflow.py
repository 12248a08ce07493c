"""Airflow's SQL check operators on DuckDB."""

import duckdb
from airflow.providers.common.sql.hooks.sql import DbApiHook
from airflow.providers.common.sql.operators.sql import SQLColumnCheckOperator, SQLTableCheckOperator

from benchmarks.gates import workload as w


class ParquetHook(DbApiHook):
    conn_name_attr = "conn_id"
    default_conn_name = "files"
    path = ""

    def get_conn(self):
        connection = duckdb.connect()
        connection.read_parquet(self.path).create_view("orders")
        return connection

    def get_records(self, sql, parameters=None):
        with self.get_conn() as connection:
            return connection.execute(sql).fetchall()


CONDITIONS = [
    *(f"{name} between {low} and {high}" for name, (low, high) in w.RANGES.items()),
    *(f"{name} in ({w.listed(values)})" for name, values in w.SETS.items()),
    "regexp_matches({}, '{}')".format(*w.PATTERN),
    "{} >= {}".format(*w.PAIR),
]
TOTALS = ["count(*) > 0", f"sum({w.SUM}) > 0", "avg({}) between {} and {}".format(*w.MEAN)]


def run(path):
    mapping = {name: {"null_check": {"equal_to": 0}} for name in w.NOT_NULL}
    mapping[w.KEY]["unique_check"] = {"equal_to": 0}
    statements = [*(f"bool_and({each})" for each in CONDITIONS), *TOTALS]
    checks = {f"c{index}": {"check_statement": each} for index, each in enumerate(statements)}
    operators = [
        SQLColumnCheckOperator(task_id="columns", table="orders", column_mapping=mapping),
        SQLTableCheckOperator(task_id="table", table="orders", checks=checks),
    ]
    hook = ParquetHook()
    hook.path = path
    for operator in operators:
        operator.get_db_hook = lambda: hook
        try:
            operator.execute({})
        except Exception as error:
            if not str(error).startswith("Test failed"):
                raise
    by_column = [check for column in operators[0].column_mapping.values() for check in column.values()]
    return [check["success"] for check in (*by_column, *operators[1].checks.values())]


w.report(run)
