"""A user's project in a temporary folder, and the fixtures that put its asset on the store under test."""

import csv
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
import pytest
import yaml
from typer.testing import CliRunner

from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.cli import load_app
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.publishing import publish as publishing
from airflow_readiness_provider.publishing.build import build
from airflow_readiness_provider.publishing.outcome import Outcome
from airflow_readiness_provider.publishing.publish import Request, publish
from airflow_readiness_provider.schema.rows import FrameRows

DAY = "2025-09-13"


ORDERS = {"name": "orders", "path": "landing/orders/dt={partition}", "manifest": "_manifest.json"}


def orders(count: int, start: int = 0) -> list[dict[str, Any]]:
    return [{"id": start + index, "amount": 10 + index} for index in range(count)]


def gates(*expressions: str | dict[str, Any]) -> list[dict[str, Any]]:
    """Gates named g0, g1, … A dict gives a gate's fields."""
    listed = [each if isinstance(each, dict) else {"expression": each} for each in expressions]
    return [{"name": f"g{index}", **each} for index, each in enumerate(listed)]


@dataclass
class Result:
    """A command's exit code and output."""

    code: int
    out: str
    err: str

    @property
    def lines(self) -> list[Any]:
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def json(self) -> Any:
        (only,) = self.lines
        return only


def cli(*arguments: object) -> Result:
    """The `readiness` command, in this process."""
    result = CliRunner().invoke(load_app(), list(map(str, arguments)), catch_exceptions=False)
    assert "Traceback" not in result.stderr, result.stderr
    return Result(result.exit_code, result.stdout, result.stderr)


@dataclass
class Project:
    """A folder with contracts and landed files, as a user would have it."""

    root: Path

    def contract(self, *hard: Any, name: str = "daily", soft: Any = (), asset: Any = None, **sections: Any) -> Contract:
        """Write and load `NAME.yaml`, a daily asset. With dependencies, it selects all of the first one."""
        dependencies, settings = list(sections.pop("dependencies", ())), sections.pop("settings", None)
        base = {"id": f"mart.{name}", "owner": "data", "partitioning": {"grain": "day"}, "store": f"warehouse/{name}"}
        if dependencies:
            base["sql"] = f"select * from {dependencies[0]['name']}"
        soft = [
            {**each, "name": each["name"].replace("g", "s", 1)} if each["name"][1:].isdigit() else each
            for each in gates(*soft)
        ]
        quality = {"hard": gates(*hard or ([] if soft else ["null_count(id) = 0"])), "soft": soft, **(settings or {})}
        document = {"asset": base | (asset or {}), "dependencies": dependencies, "quality_gates": quality, **sections}
        path = self.root / f"{name}.yaml"
        path.write_text(yaml.safe_dump(document, allow_unicode=True, sort_keys=False))
        return Contract.load(path)

    def write(self, name: str, rows: Any) -> Path:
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

    def land(self, rows: Any, key: str = DAY, folder: str = "", marker: bool = False, **manifest: Any) -> Path:
        """Write one partition of `ORDERS`, then its manifest or marker. Returns the folder."""
        folder = folder or f"landing/orders/dt={key}"
        part = self.write(f"{folder}/part-0.csv", rows)
        if marker:
            self.write(f"{folder}/_SUCCESS", "")
        else:
            fields = {"partition": key, "state": "COMPLETE", "version": "v1", "rows": len(rows)} | manifest
            self.write(f"{folder}/_manifest.json", json.dumps({k: v for k, v in fields.items() if v is not ...}))
        return part.parent


class Backend(Protocol):
    """What the `backend` fixture gives. It is all that the tests know of a store."""

    def store(self, name: str) -> Any:
        """The value of `asset.store` for a new, empty store."""

    def outside(self, contract: Contract, key: str) -> list[dict[str, Any]]:
        """The partition's rows, read as a program without this package would read them."""


@dataclass
class Published:
    """One asset on one store. Every use opens the store anew, as separate runs would."""

    contract: Contract
    backend: Backend

    def open(self, key: str = DAY, shift: timedelta | None = None) -> tuple[AssetContext, Partition]:
        """The context and the partition. `shift` moves the clock."""
        context = open_asset(self.contract)
        if shift:
            context = replace(context, now=lambda: datetime.now(UTC) + shift)
        return context, context.asset.partitioning.parse(key)

    def publish(self, rows: Any, key: str = DAY, shift: timedelta | None = None, **options: Any) -> Outcome:
        """`rows` are dicts, or an Arrow table."""

        frame = pa.Table.from_pylist(rows) if isinstance(rows, list) else rows
        return publish(*self.open(key, shift), Request(FrameRows(frame), **options))

    def ids(self, key: str = DAY) -> list[int]:
        """The ids that are served, which must be the same for this package's readers and for outside ones."""
        context, partition = self.open(key)
        live = context.log(partition).live()
        ours = sorted(context.store.read(live).read_all()["id"].to_pylist()) if live else []
        assert sorted(row["id"] for row in self.backend.outside(self.contract, key)) == ours
        return ours

    def stored(self, key: str = DAY) -> set[str]:
        return set(self.open(key)[0].store.versions(key))

    def kinds(self, key: str = DAY) -> list[str]:
        context, partition = self.open(key)
        return [each.kind for each in context.log(partition).entries()]

    def cli(self, name: str, *arguments: object) -> Result:
        return cli(name, self.contract.file, *arguments)


MakeAsset = Callable[..., Published]
AfterGates = Callable[[Callable[[], object]], None]


class Fixtures:
    """The fixtures of the suites, but for `backend`."""

    @pytest.fixture
    def project(self, tmp_path: Path) -> Project:
        return Project(tmp_path)

    @pytest.fixture
    def stored_asset(self, project: Project, backend: Backend) -> MakeAsset:
        """Takes the arguments of `project.contract`, and puts the asset on the backend's store."""

        def make(*gates: Any, name: str = "daily", asset: Any = None, **options: Any) -> Published:
            settings = {"store": backend.store(name)} | (asset or {})
            return Published(project.contract(*gates, name=name, asset=settings, **options), backend)

        return make

    @pytest.fixture
    def after_gates(self, monkeypatch: pytest.MonkeyPatch) -> AfterGates:
        """Runs an action once, when the next publish has run its gates and has not yet committed."""

        actions: list[Callable[[], object]] = []

        def build_then_act(*arguments: Any, **options: Any) -> object:
            built = build(*arguments, **options)
            if actions:
                actions.pop()()
            return built

        monkeypatch.setattr(publishing, "build", build_then_act)
        return actions.append
