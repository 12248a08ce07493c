"""The dbt guide's own DAG, model and contract, with real dbt, on a real scheduler."""

import threading

import psutil

from tests.support.dbt import DbtProject
from tests.support.jobs import guide_blocks
from tests.support.processes import until

BEFORE, GOOD, BAD = "2025-09-12", "2025-09-13", "2025-09-14"
BY_DAY = "select dt::text, count(*), count(distinct id) from {} group by 1 order by 1"


def poll(database, seen, done):
    with database.connect() as reader:
        while not done.wait(0.02):
            seen.add(tuple(reader.execute(BY_DAY.format("analytics_marts.orders")).fetchall()))


def kill_half_way(cluster, shop):
    """Kill the task and its dbt once the model is built, and before its tests have run."""

    def testing():
        for each in psutil.Process(cluster.processes["scheduler"].pid).children(recursive=True):
            try:
                if {shop.executable, "test"} <= set(each.cmdline()):
                    return each
            except psutil.NoSuchProcess:
                continue
        return None

    dbt = until(testing, lambda: f"dbt's tests:\n{cluster.log('dbt_orders', 'orders')[-3000:]}", 180)
    dbt.parent().kill()
    dbt.kill()


def test_a_bad_day_is_never_seen_and_a_killed_task_publishes_each_row_once(cluster, project, database):
    shop = DbtProject.make(project.root / "shop", database)
    tests, contract = guide_blocks("dbt.md", "yaml")
    (model,), (dag,) = guide_blocks("dbt.md", "sql"), guide_blocks("dbt.md", "python")
    report = "{{ config(materialized='table') }} select * from {{ ref('orders') }}"
    shop.write({"models/orders.sql": model, "models/orders.yml": tests, "models/report.sql": report})
    database.run(
        "create schema raw; create table raw.orders (id int, customer text, amount numeric, ordered_at timestamp)"
    )
    land = "insert into raw.orders select id, 'ada', 1.5, %s from generate_series(%s::int, %s::int) as id"
    database.run(land, [f"{BEFORE} 12:00", 1, 100])
    shop.run("run")
    for day, first, last in ((GOOD, 101, 600), (BAD, 601, 700), (BAD, 700, 700)):
        database.run(land, [f"{day} 12:00", first, last])

    paths = {"dbt_orders.yaml": project.write("dbt_orders.yaml", contract), "/opt/shop": shop.root}
    for name, path in (paths | {"/opt/dbt/bin/dbt": shop.executable}).items():
        dag = dag.replace(f'"{name}"', repr(str(path)))
    cluster.add_connection("warehouse", database.connection())
    cluster.add_dags(dag.replace('"0 6 * * *"', "None"), "dbt_orders")

    seen, done = set(), threading.Event()
    reader = threading.Thread(target=poll, args=(database, seen, done))
    reader.start()
    try:
        good = cluster.trigger("dbt_orders", conf={"partition": GOOD})
        kill_half_way(cluster, shop)
        assert len(shop.scratch_schemas()) == 1
        bad = cluster.trigger("dbt_orders", conf={"partition": BAD})
        cluster.wait_for("dbt_orders", bad, "downstream", "upstream_failed")
        cluster.wait_for("dbt_orders", good, "downstream", "success")
    finally:
        done.set()
        reader.join()

    before, after = ((BEFORE, 100, 100),), ((BEFORE, 100, 100), (GOOD, 500, 500))
    assert seen == {before, after}
    assert tuple(database.run(BY_DAY.format("analytics.report"))) == after
    tries = [cluster.tasks("dbt_orders", run, "orders")[0]["try_number"] for run in (good, bad)]
    assert tries == [2, 1]
    assert "unique_orders_id found 1 failing" in cluster.xcom("dbt_orders", bad, "orders", "outcomes")[0]["message"]
    assert shop.scratch_schemas() == []
    assert database.password not in cluster.log("dbt_orders", "orders") + str(
        cluster.tasks("dbt_orders", good, "orders")
    )
