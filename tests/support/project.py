"""A folder with contracts and landed files, as a user would have it."""

import csv
import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from airflow_readiness_provider import Contract
from airflow_readiness_provider.cli import load_app
from demo.landing import lay_out

DAY = "2025-09-13"
ORDERS = {"name": "orders", "path": "landing/orders/dt={partition}", "manifest": "_manifest.json"}


def orders(count, start=0):
    return [{"id": start + index, "amount": 10 + index} for index in range(count)]


def gates(*expressions):
    """Gates named g0, g1, … A dict gives a gate's fields."""
    listed = [each if isinstance(each, dict) else {"expression": each} for each in expressions]
    return [{"name": f"g{index}", **each} for index, each in enumerate(listed)]


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def json(self):
        (only,) = self.lines
        return only


def cli(*arguments):
    """The `readiness` command, in this process."""
    result = CliRunner().invoke(load_app(), list(map(str, arguments)), catch_exceptions=False)
    assert "Traceback" not in result.stderr, result.stderr
    return Result(result.exit_code, result.stdout, result.stderr)


@dataclass
class Project:
    root: Path

    def contract(self, *hard, name="daily", soft=(), dependencies=(), asset=None, settings=None, **sections):
        """Write and load `NAME.yaml`, a daily asset. With dependencies, it selects all of the first one."""
        base = {"id": f"mart.{name}", "owner": "data", "partitioning": {"grain": "day"}, "store": f"warehouse/{name}"}
        if dependencies:
            base["sql"] = f"select * from {dependencies[0]['name']}"
        soft = [
            {**each, "name": each["name"].replace("g", "s", 1)} if each["name"][1:].isdigit() else each
            for each in gates(*soft)
        ]
        quality = {"hard": gates(*hard or ([] if soft else ["null_count(id) = 0"])), "soft": soft, **(settings or {})}
        document = {
            "asset": base | (asset or {}),
            "dependencies": list(dependencies),
            "quality_gates": quality,
            **sections,
        }
        path = self.root / f"{name}.yaml"
        path.write_text(yaml.safe_dump(document, allow_unicode=True, sort_keys=False))
        return Contract.load(path)

    def write(self, name, rows):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(rows, bytes | str):
            path.write_bytes(rows if isinstance(rows, bytes) else rows.encode())
            return path
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]) if rows else ["id", "amount"])
            writer.writeheader()
            writer.writerows(rows)
        return path

    def land(self, rows, key=DAY, folder=None, marker=False, **manifest):
        """Write one partition of `ORDERS`, then its manifest or marker. Returns the folder."""
        folder = folder or f"landing/orders/dt={key}"
        part = self.write(f"{folder}/part-0.csv", rows)
        if marker:
            self.write(f"{folder}/_SUCCESS", "")
        else:
            fields = {"partition": key, "state": "COMPLETE", "version": "v1", "rows": len(rows)} | manifest
            self.write(f"{folder}/_manifest.json", json.dumps({k: v for k, v in fields.items() if v is not ...}))
        return part.parent


def set_time(path, instant):
    os.utime(path, (instant.timestamp(), instant.timestamp()))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def flights(tmp_path):
    """The example contract with the demo's data landed, and its airports published."""
    from airflow_readiness_provider import publish

    path = lay_out(tmp_path / "flights")
    publish(path.with_name("airports.yaml"))
    return Contract.load(path)
