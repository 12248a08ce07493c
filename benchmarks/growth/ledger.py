"""How the ledger's cost grows: with an asset's open alerts, and with the length of a past that it reads itself."""

import json
import math
import tempfile
import time
import tracemalloc
from datetime import date, timedelta
from pathlib import Path

import pyarrow as pa

from airflow_readiness_provider import publish, status
from airflow_readiness_provider.alerts import raise_alert
from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.contract.catalog import Catalog
from airflow_readiness_provider.governance.incident import incident
from airflow_readiness_provider.ledger import asset_log
from tests.support.project import Project

FIRST = date(1990, 1, 1)


def day(number):
    return str(FIRST + timedelta(number))


def cpu(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def open_alerts(root, count):
    contract = Project(root).contract()
    context = open_asset(contract)
    for number in range(count):
        raise_alert(context, context.partition(day(number)), "late", "orders lacks its manifest; " * 5)
    size = sum(each.stat().st_size for each in (root / "warehouse/daily/ledger/_asset").iterdir())
    seconds = cpu(lambda: status(contract, day(0)))
    tracemalloc.start()
    incident(open_asset(contract), context.partition(day(0)), Catalog.of([contract]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{size / 1e6:.2f} | {seconds:.3f} | {peak / 1e6:.1f}"


def own_past(root, count):
    """Two partitions are published. The others repeat the second one's ledger, each pinned to the one before."""
    project = Project(root)
    project.contract()
    own = {"name": "before", "contract": "daily.yaml", "offset": -1}
    contract = project.contract(dependencies=[own], asset={"sql": "select id + 1 as id from before"})
    versions = [publish(contract, day(0), frame=pa.table({"id": [0]})).version, publish(contract, day(1)).version]
    ledger = root / "warehouse/daily/ledger"
    model = {each.name: each.read_text() for each in (ledger / day(1)).iterdir()}
    content = json.loads(model["0000000002.json"])["content"]
    for number in range(2, count):
        versions.append(f"version-{number}")
        (ledger / day(number)).mkdir()
        for name, text in model.items():
            for old in (1, 0):
                new = number - 1 + old
                text = text.replace(versions[old], f"<v{old}>").replace(day(old), f"<d{old}>")
                text = text.replace(f"<v{old}>", versions[new]).replace(f"<d{old}>", day(new))
            if name == "0000000002.json":
                text = json.dumps(json.loads(text) | {"content": content})
            (ledger / day(number) / name).write_text(text)

    def timed(stale):
        started = time.process_time()
        assert status(contract, day(count - 1)).stale is stale
        return time.process_time() - started

    sound = timed(stale=False)
    publish(contract, day(0), frame=pa.table({"id": [7]}))
    return f"{sound:.2f} | {timed(stale=True):.2f}"


def main():
    print("| Open alerts | Entries hold | Log, MB | `status`, s | `incident`, peak MB |\n|---|---|---|---|---|")
    for holds, small in (("changes", asset_log.SMALL_STATE), ("the whole state", math.inf)):
        asset_log.SMALL_STATE = small
        for count in (100, 1000):
            with tempfile.TemporaryDirectory() as folder:
                print(f"| {count:,} | {holds} | {open_alerts(Path(folder), count)} |", flush=True)
    print("\n| Partitions | `status`, s | After the first is restated, s |\n|---|---|---|")
    for count in (100, 1000, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            print(f"| {count:,} | {own_past(Path(folder), count)} |", flush=True)


if __name__ == "__main__":
    main()
