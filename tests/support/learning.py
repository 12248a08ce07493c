"""Seeded orders with the usual kinds of column, and gates that learn from them without a store."""

from datetime import date, timedelta

import duckdb

from airflow_readiness_provider import Contract
from airflow_readiness_provider.engine.session import Session
from airflow_readiness_provider.gates.learning.moments import Earlier
from airflow_readiness_provider.gates.run import GateRun
from airflow_readiness_provider.schema.rows import Content, QueryRows

FIRST = date(2024, 12, 20)
COLUMNS = {
    "id": "{n} * 10000 + i",
    "token": "md5(i || '-{n}')::uuid::varchar",
    "seen_at": "timestamp '{day}' + to_seconds((#1 % 86400)::int)",
    "loaded": "'{day}'",
    "year": "year(date '{day}')",
    "month_name": "monthname(date '{day}')",
    "country": "['US', 'US', 'DE', 'FR', 'JP'][1 + (#2 % 5)::int]",
    "amount": "round(exp(2 + #3 % 1000 / 400), 2)",
    "quantity": "(1 + #4 % 4)::int",
    "sku": "'AB-' || (1000 + #5 % 9000)",
    "title": "['Café', 'Tea', 'Größe'][1 + (#6 % 3)::int] || ' ' || "
    "translate((#7 % 99999)::varchar, '0123456789', 'abcdefghij')",
    "note": "case when #8 % 10 < 3 then 'gift' end",
    "paid": "#9 % 10 > 0",
}


def day(number):
    return str(FIRST + timedelta(days=number))


def orders_sql(number, rows=600, seed=0, **changed):
    """A changed column is SQL of the row number `i` and of `{}`, its usual value. None leaves it out."""
    columns = []
    for name, usual in COLUMNS.items():
        if (change := changed.get(name, "{}")) is not None:
            value = usual.format(n=number, day=day(number))
            for salt in range(1, 10):
                value = value.replace(f"#{salt}", f"hash(i || '/{number}/{seed}/{salt}')")
            columns.append(f"{change.replace('{}', f'({value})')} as {name}")
    return f"select {', '.join(columns)} from range({rows}) numbers(i)"


def orders(number, rows=600, **changed):
    return duckdb.sql(orders_sql(number, rows, **changed)).to_arrow_table()


class Pupil:
    """One gate, and the partitions that it was taught."""

    def __init__(self, expression="anomaly_count() = 0", asset=None, **settings):
        asset = {"id": "orders", "owner": "data", "partitioning": "day", "store": "unused"} | (asset or {})
        self.contract = Contract(asset=asset, quality_gates={"soft": [expression], **settings})
        self.taught = []

    def judge(self, key, sql, *, teach=False, accepted=False):
        partition = self.contract.asset.partitioning.parse(key)
        with Session("UTC") as session:
            session.connection.execute(f"create table given as {sql}")
            session.define("staged", QueryRows("from given"))
            rows = session.connection.sql("select count(*) from staged").fetchall()[0][0]
            content = Content(rows=rows, columns=dict(session.columns("staged")))
            run = GateRun(self.contract, partition, session, content, lambda *_: (), past=lambda _: self.taught[-63:])
            report = run.run(lambda _: content)
        if teach:
            self.taught.append(Earlier(partition, report.metrics | report.private_metrics, accepted))
        return report.results[-1]
