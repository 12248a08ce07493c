"""How long the overview of 500 assets takes, on a real Airflow and in Chromium: python -m benchmarks.overview

Half of the assets read files, and half read one of those. Each has a DAG and 90 days in a folder store, and one in ten
has its last day blocked. They are copies of four that were really published.
"""

import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import psutil

import tests.conftest  # noqa: F401  The environment in which the tests start Airflow.
from airflow_readiness_provider import publish
from tests.support.browser import logged_in
from tests.support.cluster import airflow_cluster
from tests.support.project import Project, orders
from tests.support.shop_team import day, land, on_asset, on_feed

PAIRS, DAYS = 250, 90
API = "/readiness/api/v1"
DAGS = """
from pathlib import Path
from airflow_readiness_provider import build_dag

for path in sorted(Path({folder!r}).glob("*.yaml")):
    globals()[path.stem] = build_dag(path, schedule=None)
"""
DRAWN = f"() => document.querySelectorAll('article .recent a:last-child').length >= {2 * PAIRS} && performance.now()"


def lay_out(project):
    for name, last_rows in (("sound", 5), ("blocked", 50)):
        source = on_feed(project, f"x{name}_raw", name, range(DAYS, 1, -1), "row_count < 10")
        land(project, name, day(1), orders(last_rows))
        publish(source, day(1))
        on_asset(project, f"x{name}_mart", f"x{name}_raw", range(DAYS, 0, -1))
    for index in range(PAIRS):
        for layer in ("raw", "mart"):
            copy(project.root, "xblocked" if index % 10 == 5 else "xsound", f"a{index:03}", layer)
    for template in project.root.glob("x*.yaml"):
        template.unlink()


def copy(root, old, new, layer):
    def copy_file(source, target):
        if source.endswith(".parquet"):
            os.link(source, target)
        else:
            Path(target).write_text(Path(source).read_text().replace(old, new))

    copy_file(f"{root}/{old}_{layer}.yaml", f"{root}/{new}_{layer}.yaml")
    shutil.copytree(root / f"warehouse/{old}_{layer}", root / f"warehouse/{new}_{layer}", copy_function=copy_file)


def timed(cluster, route, **query):
    started = time.perf_counter()
    found = cluster.client.get(API + route, params=query).raise_for_status().json()
    return time.perf_counter() - started, found


def from_cold(cluster):
    """Ask as the page does, until nothing is left to check."""
    started, marks = time.perf_counter(), {}
    while "all is checked" not in marks:
        _, found = timed(cluster, "/overview", wait=0.4, limit=0)
        reached = {
            "the first answer": True,
            "every ledger is in it": all(each["recent"] for each in found["assets"]),
            "all is checked": found["complete"],
        }
        for name in filter(reached.get, reached):
            marks.setdefault(name, time.perf_counter() - started)
        time.sleep(1)
    states = [each["state"] for each in found["assets"]]
    assert (states.count("normal"), len(states)) == (PAIRS * 2 * 9 // 10, PAIRS * 2), found["assets"][0]
    for name, seconds in marks.items():
        print(f"After a start of the API server, until {name}: {seconds:.2f} s")


def repeated(cluster, what):
    """Ten requests, five seconds apart."""
    server, times = psutil.Process(cluster.processes["api-server"].pid), []
    began, used = time.perf_counter(), cpu_seconds(server)
    for _ in range(10):
        seconds, found = timed(cluster, "/overview", wait=0.4, limit=0)
        times.append(seconds)
        time.sleep(5)
    share = (cpu_seconds(server) - used) / (time.perf_counter() - began)
    print(f"{what}: median {statistics.median(times):.2f} s, worst {max(times):.2f} s, {share:.0%} of a core")
    return found


def cpu_seconds(process):
    return sum(sum(each.cpu_times()[:2]) for each in (process, *process.children(recursive=True)))


def main(home):
    project = Project(home / "contracts")
    project.root.mkdir()
    lay_out(project)
    with airflow_cluster(home) as cluster:
        cluster.add_dags(DAGS.format(folder=str(project.root)), f"mart.a{PAIRS - 1}_raw")
        for component in ("scheduler", "dag-processor", "triggerer"):
            cluster.kill(component)
        from_cold(cluster)
        found = repeated(cluster, "The overview")
        with logged_in(cluster.url) as page:
            loads = []
            for _ in range(5):
                page.goto(f"{cluster.url}/readiness/")
                loads.append(page.wait_for_function(DRAWN).json_value() / 1000)
        print(f"The page, until all are drawn: first {loads[0]:.2f} s, median {statistics.median(loads):.2f} s")
        ids = [each["asset_id"] for each in found["assets"]]
        one_by_one = sum(timed(cluster, f"/assets/{each}/partitions", limit=14)[0] for each in ids)
        print(f"The strips alone, with a request for each asset: {one_by_one:.2f} s")

        # A read of a named pipe hangs as one of a lost mount does.
        hint = project.root / "warehouse/a000_mart/ledger/_asset/hint.json"
        hint.unlink()
        os.mkfifo(hint)
        found = repeated(cluster, "The overview, while one store hangs")
        assert [each["asset_id"] for each in found["assets"] if each["state"] == "unknown"] == ["mart.a000_mart"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="readiness-benchmark-") as folder:
        main(Path(folder))
