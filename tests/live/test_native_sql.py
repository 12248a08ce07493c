"""The warehouse guide's own two DAGs, on a real scheduler and PostgreSQL."""

import threading

import psutil

from tests.support.jobs import guide_blocks
from tests.support.processes import until

GOOD, BAD = "2025-09-13", "2025-09-14"
WORKING = {"sales": "publish", "revenue": "load"}
SHOP = f"""create schema shop; create schema mart;
    create table shop.orders as select id, '{{"city": "new york"}}'::jsonb as details, amount, dt::date
        from generate_series(1, 300) as id, (values (5, '{GOOD}'), (-5, '{BAD}')) as days(amount, dt);
    create table shop.web_orders as select id + 300 as id, amount, dt from shop.orders where id <= 200"""
TARGET = """create table mart.{0} (id int, city varchar(20), amount numeric(8, 2), dt date, primary key (id, dt));
    create view mart.{0}_report as select dt::text, count(*) as n, sum(amount) as total from mart.{0} group by dt"""
WAITING = """select client_port from pg_stat_activity join pg_locks using (pid)
    where not granted and relation = 'shop.web_orders'::regclass"""


def poll(database, seen, done):
    with database.connect() as reader:
        while not done.wait(0.05):
            for name in WORKING:
                seen.update((name, *row) for row in reader.execute(f"select * from mart.{name}_report"))


def kill_waiting_tasks(cluster, database):
    """Each task has run its first INSERT, and waits in its second."""
    until(
        lambda: len(database.run(WAITING)) == 2, lambda: [cluster.log(*each)[-2000:] for each in WORKING.items()], 180
    )
    ports = {port for (port,) in database.run(WAITING)}
    for process in psutil.Process(cluster.processes["scheduler"].pid).children(recursive=True):
        try:
            own = {each.laddr.port for each in process.net_connections("tcp")} & ports
        except psutil.NoSuchProcess:
            continue
        if own:
            process.kill()
            ports -= own
    assert not ports


def test_a_bad_day_is_never_seen_and_a_killed_job_publishes_each_row_once(cluster, project, database):
    database.run("; ".join([SHOP, *map(TARGET.format, WORKING)]))
    cluster.add_connection("warehouse", database.connection())
    dags = "\n".join(guide_blocks("warehouse-sql.md", "python")).replace('"0 6 * * *"', "None")
    for name, contract in zip(WORKING, guide_blocks("warehouse-sql.md", "yaml"), strict=True):
        dags = dags.replace(f'"{name}.yaml"', repr(str(project.write(f"{name}.yaml", contract))))
    cluster.add_dags(dags, *WORKING)

    seen, done = set(), threading.Event()
    reader = threading.Thread(target=poll, args=(database, seen, done))
    reader.start()
    try:
        with database.connect(autocommit=False) as holder:
            holder.execute("lock table shop.web_orders")
            good = {name: cluster.trigger(name, conf={"partition": GOOD}) for name in WORKING}
            kill_waiting_tasks(cluster, database)
            place = cluster.xcom("revenue", good["revenue"], "stage", "table")
            assert holder.execute(f"select count(*) from {place}").fetchone() == (300,)
        bad = {name: cluster.trigger(name, conf={"partition": BAD}) for name in WORKING}
        for name in WORKING:
            cluster.wait_for(name, good[name], "publish", "success")
            cluster.wait_for(name, bad[name], "publish", "failed")
        until(lambda: len(seen) >= 2, "the reader to see both tables")
    finally:
        done.set()
        reader.join()

    assert seen == {(name, GOOD, 500, 2500) for name in WORKING}
    for name, task in WORKING.items():
        assert cluster.tasks(name, good[name], task)[0]["try_number"] == 2
        assert "no_refunds" in cluster.xcom(name, bad[name], "publish", "outcomes")[0]["message"]
        assert database.run(f"select distinct city from mart.{name} order by 1") == [("New York",), ("Online",)]
