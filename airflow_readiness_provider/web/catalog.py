"""The contracts that the API server shows, and the DAGs that build their assets."""

import math
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field

from fastapi import HTTPException

from airflow_readiness_provider.compat.sdk import conf
from airflow_readiness_provider.compat.serialized_dags import StoredDag, current_dags, task_fields
from airflow_readiness_provider.contract.catalog import Catalog
from airflow_readiness_provider.contract.descriptions import Description
from airflow_readiness_provider.contract.merging import Merger
from airflow_readiness_provider.contract.reloading import FolderLoader
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.runtime.described import FIELD, TaskContracts

RELOAD_SECONDS: float = 2


def catalog() -> Catalog:
    """The contracts in the folder, and those that DAGs hold. What has not changed stays the same object.

    The keys of its errors are a file's path, `DAG DAG_ID: ASSET_ID`, or `DAG DAG_ID` if not even the asset is known.
    """
    known = _loader.current()
    if not (known.has_folder or known.catalog.contracts or known.catalog.errors):
        raise HTTPException(
            503, "The API server has no folder of contracts, and no DAG holds one. Set [readiness] contracts_folder."
        )
    return known.catalog


def builders(asset_id: str) -> list[str]:
    """The ids of the DAGs that have a publish task for the asset."""
    return list(_loader.current().builders.get(asset_id, ()))


@dataclass(frozen=True)
class _Known:
    catalog: Catalog
    builders: dict[str, list[str]]
    has_folder: bool


@dataclass
class _DagContracts:
    """What the tasks of one DAG say."""

    descriptions: list[Description] = field(default_factory=list)
    builds: set[str] = field(default_factory=set)
    is_readable: bool = True

    @classmethod
    def decode(cls, texts: list[object]) -> "_DagContracts":
        found = cls()
        tasks = []
        for text in dict.fromkeys(map(str, texts)):
            try:
                tasks.append(TaskContracts.decode(text))
            except ValueError:
                found.is_readable = False
        for task in sorted(tasks, key=lambda each: each.builds is None):
            found.descriptions += task.contracts
            if task.builds:
                found.builds.add(task.builds)
        return found


class _Loader:
    """Looks for changes at most once in `RELOAD_SECONDS`. Callers that come meanwhile wait, and share the result."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._folder = FolderLoader("")
        self._dags: dict[StoredDag, _DagContracts] = {}
        self._merger = Merger()
        self._known = _Known(Catalog({}), {}, has_folder=False)
        self._loaded_at = -math.inf

    def current(self) -> _Known:
        folder = conf.get("readiness", "contracts_folder", fallback=None) or conf.get("core", "dags_folder")
        with self._lock:
            if folder != self._folder.folder:
                self._folder, self._loaded_at = FolderLoader(folder), -math.inf
            if time.monotonic() - self._loaded_at >= RELOAD_SECONDS:
                self._known = self._load()
                self._loaded_at = time.monotonic()
            return self._known

    def _load(self) -> _Known:
        self._read_dags()
        try:
            files, has_folder = self._folder.load(), True
        except ContractError:
            files, has_folder = Catalog({}), False
        builders = defaultdict(list)
        # The contract by which an asset is built comes before that of a DAG that only waits for it or sweeps it.
        built, others = [], []
        for dag, held in self._dags.items():
            origin = f"DAG {dag.dag_id}"
            for asset_id in held.builds:
                builders[asset_id].append(dag.dag_id)
            built += [(origin, each) for each in held.descriptions if each.asset_id in held.builds]
            others += [(origin, each) for each in held.descriptions if each.asset_id not in held.builds]
            if not held.is_readable:
                files.errors[origin] = (
                    f"The contracts of {origin} cannot be read. Install the same release of airflow-readiness-provider "
                    "for the API server and the DAG processor."
                )
        return _Known(self._merger.merge(files, built + others), dict(builders), has_folder)

    def _read_dags(self) -> None:
        current = current_dags()
        new = [each for each in current if each not in self._dags]
        read = self._dags | {dag: _DagContracts.decode(texts) for dag, texts in task_fields(new, FIELD)}
        self._dags = {each: read[each] for each in current if each in read}


_loader = _Loader()
