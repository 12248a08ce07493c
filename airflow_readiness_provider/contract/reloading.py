"""A folder's catalog for a process that lives long: each load parses only what has changed since the last."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from airflow_readiness_provider.contract.catalog import Catalog, load_in, texts_in
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.contract.lookup import forget_scans

# The cause of an error may lie outside the folder, so a broken file is also tried again when nothing has changed.
RETRY_SECONDS = 60


@dataclass
class FolderLoader:
    """Loads one folder again and again. A contract that has not changed stays the same object."""

    folder: str
    _texts: dict[Path, bytes | None] = field(default_factory=dict)
    _loaded: dict[Path, Contract | str] = field(default_factory=dict)
    _retried_at: float = 0

    def load(self) -> Catalog:
        """What `Catalog.load` would give now."""
        own = texts_in(self.folder)
        texts = self._with_upstream_texts(own)
        changed = {path for path in texts.keys() | self._texts.keys() if texts.get(path) != self._texts.get(path)}
        due = own.keys() & changed
        if changed or time.monotonic() - self._retried_at >= RETRY_SECONDS:
            forget_scans()
            self._retried_at = time.monotonic()
            due |= {path for path in own if isinstance(self._loaded.get(path), str)}
        loaded = {path: self._load_file(path) if path in due else self._loaded[path] for path in own}
        if changed:
            # An id that a changed file has now may be one by which another contract has found its input.
            ids = {each.asset.id for path in due if isinstance(each := loaded[path], Contract)}
            for path, contract in loaded.items():
                if path not in due and isinstance(contract, Contract) and _reads_any(contract, changed, ids):
                    loaded[path] = self._load_file(path)
        self._loaded = loaded
        self._texts = self._with_upstream_texts(texts) if due or changed else texts
        return Catalog.of_files(loaded)

    def _with_upstream_texts(self, known: dict[Path, bytes] | dict[Path, bytes | None]) -> dict[Path, bytes | None]:
        """These texts, and those of the other files that the contracts name."""
        texts: dict[Path, bytes | None] = dict(known)
        for contract in self._loaded.values():
            if isinstance(contract, Contract):
                texts |= {path: _text_of(path) for path in _upstream_files(contract) if path not in texts}
        return texts

    def _load_file(self, path: Path) -> Contract | str:
        before, now = self._loaded.get(path), load_in(self.folder, path)
        # Equal contracts can differ in the order of their columns, or in how a tolerance is written.
        if isinstance(before, Contract) and isinstance(now, Contract) and before == now and repr(before) == repr(now):
            return before
        return now


def _upstream_files(contract: Contract) -> list[Path]:
    return [Path(each.published_contract) for each in contract.dependencies if each.published_contract]


def _reads_any(contract: Contract, files: set[Path], ids: set[str]) -> bool:
    inputs = {each.published_asset.id for each in contract.dependencies if each.published_asset}
    return bool(ids & inputs or files.intersection(_upstream_files(contract)))


def _text_of(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None
