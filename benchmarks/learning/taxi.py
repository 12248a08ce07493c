"""The passengers of New York's taxis, under a learned band and under one that was picked for them."""

import json
from datetime import datetime, timedelta

import duckdb

from benchmarks.learning.assets import contract, judged

GATES = ("within_band(sum(value), 'auto')", "within_band(sum(value), 'weekday', 0.2)")
GRAINS = {"day": ("%Y-%m-%d", timedelta(days=1)), "hour": ("%Y-%m-%dT%H", timedelta(hours=1))}


def run(folder, options):
    windows = [
        [*map(datetime.fromisoformat, each)] for each in json.loads((options.data / "incidents.json").read_text())
    ]
    rows = duckdb.read_csv(str(options.data / "passengers.csv.gz")).to_arrow_table()
    print("| Grain | Gate | Incidents caught | False alarms |\n|---|---|---|---|")
    for grain, (form, length) in GRAINS.items():
        indexes = {}
        for index, at in enumerate(rows["timestamp"].to_pylist()):
            indexes.setdefault(f"{at:{form}}", []).append(index)
        frames = {key: rows.take(each) for key, each in indexes.items()}
        for number, gate in enumerate(GATES):
            # The file has local times without offsets, and 24 hours on every day.
            results = judged(contract(folder / f"{grain}{number}", gate, options, grain, "UTC"), frames)
            starts = {key: datetime.strptime(key, form) for key in results}
            within = [{k for k, at in starts.items() if first - length < at <= last} for first, last in windows]
            others = [key for key in results if not any(key in each for each in within)]
            caught = sum(any(results[key].failed for key in each) for each in within)
            false = [key for key in others if results[key].failed]
            print(f"| {grain} | `{gate}` | {caught} of {len(windows)} | {len(false)} of {len(others):,} |", flush=True)
            if options.verbose:
                print(
                    *(f"{k} {'false' * (k in false)} {r.describe()}" for k, r in results.items() if r.failed), sep="\n"
                )
