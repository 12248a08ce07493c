"""How long the page takes to draw a year of one asset on the folder store: python -m benchmarks.page

It runs the demo, copies one real day to each empty day of the year before, and starts Airflow and Chromium.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path

from tests.support.browser import logged_in
from tests.support.demo_run import demo_ui

REAL, LAST = "2013-02-07", "2013-03-10"
ASSET = "mart.flights_daily"
# Counted by the browser itself, from the start of the navigation.
DRAWN = "() => document.querySelectorAll('.cell').length >= 366 && performance.now()"
INSPECTED = "() => document.querySelectorAll('.cell.pending').length < 10 && performance.now()"
TIMED = (
    "async (url) => { const at = performance.now(); await (await fetch(url)).json(); return performance.now() - at; }"
)


def fill(store):
    ledger = store / "ledger"
    for day in (str(date(2012, 3, 1) + timedelta(days)) for days in range(375)):
        if not (ledger / day).exists():
            shutil.copytree(store / "data" / REAL, store / "data" / day)
            (ledger / day).mkdir()
            for entry in (ledger / REAL).iterdir():
                (ledger / day / entry.name).write_text(entry.read_text().replace(REAL, day))


with tempfile.TemporaryDirectory(prefix="readiness-benchmark-") as folder:
    subprocess.run([sys.executable, "-m", "demo", folder], check=True, capture_output=True)
    fill(Path(folder, "dags/flights/warehouse/flights_daily"))
    with demo_ui(Path(folder)) as url, logged_in(url) as page:
        year = f"{url}/readiness/api/v1/assets/{ASSET}/partitions?last={LAST}&limit=366"
        names = ("the page, the year drawn", "the page, its inputs read", "the API, ledger", "the API, with staleness")
        times = {name: [] for name in names}
        for _ in range(8):
            page.goto(f"{url}/readiness/?asset={ASSET}&partition={LAST}")
            found = [page.wait_for_function(each).json_value() for each in (DRAWN, INSPECTED)]
            page.wait_for_load_state("networkidle")
            found += [page.evaluate(TIMED, f"{year}&stale={stale}") for stale in ("false", "true")]
            for each, milliseconds in zip(times.values(), found, strict=True):
                each.append(milliseconds / 1000)
        statuses = page.evaluate("async (url) => (await fetch(url)).json()", year)["partitions"]
        assert sum(bool(each["serving"]) for each in statuses) > 360, "a day without its rows would skip the inputs"
    for what, (first, *later) in times.items():
        print(f"{what}: first {first:.2f} s, then a median of {statistics.median(later):.2f} s")
