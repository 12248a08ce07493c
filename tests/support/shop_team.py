"""A team's assets on a bad morning: each kind of trouble once, over the last days."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa

from airflow_readiness_provider import publish
from tests.support.project import cli, orders

BIG_ID = 9007199254740993
WIDE = "abcdefg"


def day(ago):
    """`day(1)` is the latest that has ended."""
    return f"{datetime.now(UTC) - timedelta(days=ago):%Y-%m-%d}"


def feed(name):
    return {"name": name, "path": f"landing/{name}/dt={{partition}}", "manifest": "_manifest.json"}


def land(project, name, key, rows=None, **manifest):
    return project.land(orders(5) if rows is None else rows, key, f"landing/{name}/dt={key}", **manifest)


def on_feed(project, name, source, days, *gates, owner="shop-data", asset=None, **sections):
    """An asset that is built from a feed, and published on these days."""
    settings = {"owner": owner} | (asset or {})
    contract = project.contract(*gates, name=name, dependencies=[feed(source)], asset=settings, **sections)
    for ago in days:
        if not (project.root / f"landing/{source}/dt={day(ago)}").exists():
            land(project, source, day(ago))
        publish(contract, day(ago))
    return contract


def on_asset(project, name, upstream, days, owner="finance", asset=None):
    dependency = {"name": upstream, "contract": f"{upstream}.yaml"}
    contract = project.contract(name=name, dependencies=[dependency], asset={"owner": owner} | (asset or {}))
    for ago in days:
        publish(contract, day(ago))
    return contract


def wide_rows(count, faulty=False):
    rows = [{**dict.fromkeys(WIDE, 1), "amount": 10 + index, "id": index} for index in range(count)]
    return [*rows, {**rows[0], "g": None, "id": BIG_ID}] if faulty else rows


def lay_out(project, stores=None, days=4):
    """Gives the contracts by name. `stores` may put some elsewhere than in a folder."""
    past, made = range(days, 1, -1), {}

    def about(name, *consumers):
        return {"consumers": list(consumers)} | ({"store": stores[name]} if name in (stores or {}) else {})

    for ago in (*past, 1):
        land(project, "orders", day(ago), wide_rows(5 + ago % 3, faulty=ago == 1))
    gates = [
        {"name": "some_rows", "expression": "row_count > 0"},
        {"name": "one_row_per_order", "expression": "duplicate_count(id) = 0"},
        {"name": "complete", "expression": f"null_count({', '.join(WIDE)}) = 0", "impact": "Revenue would be too low."},
    ]
    fallback = {"max_age": "1d"}
    made["orders"] = on_feed(project, "orders", "orders", (*past, 1), *gates, asset=about("orders"), fallback=fallback)
    made["revenue"] = on_asset(project, "revenue", "orders", (*past, 1), asset=about("revenue", "finance_dashboard"))
    made["board"] = on_asset(project, "board", "revenue", past, asset=about("board", "board_pack"))
    for name in ("prices", "margins"):
        made[name] = on_feed(project, name, "fx_rates", past, owner="pricing", asset=about(name))
    for name in ("sessions", "stock", "payroll", "customers"):
        made[name] = on_feed(project, name, name, (*past, 1), "duplicate_count(id) = 0", asset=about(name))
    land(project, "sessions", day(2), orders(6), version="v2")
    cli("hold", made["stock"].file, "-p", day(2), "--reason", "The count in Leeds is disputed.")
    land(project, "payroll", day(3), [{"id": 0, "amount": 99}, *orders(7)[1:]], version="v2")
    publish(made["payroll"], day(3), shadow=True)
    monthly = {"owner": "finance", "partitioning": "month", "sla": "2d"}
    made["closing"] = project.contract(name="closing", asset=monthly)
    publish(made["closing"], day(100)[:7], frame=pa.Table.from_pylist(orders(3)))
    made["forecast"] = on_feed(project, "forecast", "customers", (), owner="finance")
    return made


def dag_file(contracts):
    """A DAG for each, named like its asset."""
    built = (each for each in contracts.values() if each.asset.sql)
    lines = (f"dag_{index} = build_dag({each.file!r}, schedule=None)" for index, each in enumerate(built))
    return "\n".join(["from airflow_readiness_provider import build_dag", *lines])
