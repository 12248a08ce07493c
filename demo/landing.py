"""Plays the producers: writes the flight data into a landing folder, with manifests and markers."""

import csv
import gzip
import json
import shutil
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

DATA = Path(__file__).parent / "data"
CONTRACTS = Path(__file__).parent.parent / "dags" / "flights"
Row = dict[str, str]


def _grouped(name: str, key: Callable[[Row], str]) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    with gzip.open(DATA / f"{name}.csv.gz", "rt", newline="") as file:
        for row in csv.DictReader(file):
            groups[key(row)].append(row)
    return groups


def _write(folder: Path, rows: list[Row]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "part-0.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return folder / "part-0.csv"


def _write_with_manifest(folder: Path, key: str, rows: list[Row]) -> None:
    part = _write(folder, rows)
    files = [{"path": part.name, "size": part.stat().st_size}]
    manifest = {"partition": key, "state": "COMPLETE", "version": "v1", "rows": len(rows), "files": files}
    (folder / "_manifest.json").write_text(json.dumps(manifest))


def lay_out(folder: Path) -> Path:
    """Copy the contracts into `folder` and land all data beside them. Returns the flights contract's path."""
    folder.mkdir(parents=True, exist_ok=True)
    for contract in CONTRACTS.glob("*.yaml"):
        shutil.copy(contract, folder)
    landing = folder / "landing"
    _write_with_manifest(landing / "airports", "all", _grouped("airports", lambda row: "all")["all"])
    for day, rows in _grouped("flights", lambda row: "{year}-{month:0>2}-{day:0>2}".format(**row)).items():
        _write_with_manifest(landing / "flights" / f"dt={day}", day, rows)
    for hour, rows in _grouped("weather", lambda row: row["time_hour"]).items():
        part = _write(landing / "weather" / f"dt={hour[:10]}" / f"hr={hour[11:13]}", rows)
        part.with_name("_SUCCESS").touch()
    return folder / "flights_daily.yaml"
