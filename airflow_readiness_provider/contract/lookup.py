"""Finding the contract that publishes an asset. Every file's text is searched, and only the likely ones are parsed."""

import os
import re
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from airflow_readiness_provider.contract.documents import Document
from airflow_readiness_provider.contract.folders import contract_files, is_shared, may_hold_contracts, search_path
from airflow_readiness_provider.errors import ContractError

MAX_DEPTH = 8
MAX_FOLDERS = 5000
# A scan of more files and folders than this is kept for a moment, or loading all contracts would scan once for each.
KEPT_FROM = 50
KEPT_SECONDS = 5.0
# The value is empty where only YAML can tell it: after an anchor or a tag, in a block, or with an escape.
_ID = re.compile(r"""id(?<!\wid)["']?\s*:(?:\s|#.*)*+(?:["']?(\w[\w.-]*+)(?!\\)|[&*!|>"'])""")


@dataclass
class _Index:
    """The contracts' files below a folder, by the values of their `id` keys. Under '' are those that must be parsed."""

    files: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))
    folders: int = 0
    size: int = 0
    scanned_at: float = 0

    @classmethod
    def scan(cls, folder: Path) -> "_Index":
        index = cls()
        for path, text in contract_files(folder, 0 if is_shared(folder) else MAX_DEPTH, index._enters):
            index.size += 1
            for value in set(_ID.findall(text.decode(errors="replace")) or [""]):
                index.files[value].append(path)
        if index.is_too_large:
            index.files.clear()
        index.size += index.folders
        index.scanned_at = time.monotonic()
        return index

    @property
    def is_too_large(self) -> bool:
        return self.folders > MAX_FOLDERS

    def _enters(self, folder: Path) -> bool:
        if self.is_too_large or not may_hold_contracts(folder):
            return False
        self.folders += 1
        return not os.path.exists(folder / "pyvenv.cfg")

    def find(self, asset_id: str) -> Document | None:
        """Raises ContractError if two files have the id, or if the only one that may have it cannot be read."""
        named = self.files.get(asset_id, [])
        found: dict[str, Document] = {}
        broken = []
        for path in dict.fromkeys([*named, *self.files.get("", [])]):
            try:
                document = Document.read(path)
            except ContractError as error:
                if path in named:
                    broken.append(error)
                continue
            asset = document.data.get("asset")
            if isinstance(asset, dict) and asset.get("id") == asset_id:
                found.setdefault(os.path.realpath(path), document)
        if len(found) > 1:
            first, second, *_ = found.values()
            raise ContractError(
                f"{first.path} and {second.path} both publish {asset_id}. Rename one asset, or name the file that you "
                "mean with 'contract'."
            )
        if broken and not found:
            raise broken[0]
        return next(iter(found.values()), None)


_KEPT: dict[Path, _Index] = {}


def find_contract(asset_id: str, start: str) -> Document:
    """The contract of this asset, for one that lies in `start`. Raises ContractError with the fix."""
    folders = search_path(start)
    # Only an answer is taken from a kept scan. A refusal rests on the files as they are now.
    if any(each in _KEPT for each in folders):
        with suppress(ContractError):
            for folder in folders:
                if document := _recent_index(folder).find(asset_id):
                    return document
    indexes = {}
    for folder in folders:
        indexes[folder] = _new_index(folder)
        if document := indexes[folder].find(asset_id):
            return document
    raise ContractError(_unknown(asset_id, indexes))


def forget_scans() -> None:
    """Have the next search see the files as they are now."""
    _KEPT.clear()


def _recent_index(folder: Path) -> _Index:
    index = _KEPT.get(folder)
    if index and time.monotonic() - index.scanned_at < KEPT_SECONDS:
        return index
    return _new_index(folder)


def _new_index(folder: Path) -> _Index:
    index = _Index.scan(folder)
    if index.size > KEPT_FROM:
        _KEPT[folder] = index
    else:
        _KEPT.pop(folder, None)
    return index


def _unknown(asset_id: str, indexes: dict[Path, _Index]) -> str:
    searched = [folder for folder, index in indexes.items() if not index.is_too_large]
    outermost = [str(each) for each in searched if not any(above in searched for above in each.parents)]
    sentences = [f"no contract in {' or '.join(outermost) or 'reach'} publishes '{asset_id}'."]
    if near := _near_misses(asset_id, list(indexes.values())):
        sentences.append(f"Did you mean {' or '.join(map(repr, near))}?")
    for folder in indexes:
        if folder not in searched:
            sentences.append(f"{folder} was passed over, as it has more than {MAX_FOLDERS:,} folders.")
    sentences.append(
        "If it lies elsewhere, set [readiness] contracts_folder to a folder that holds it, or give 'contract' its "
        "path or its Contract."
    )
    return " ".join(sentences)


def _near_misses(asset_id: str, indexes: list[_Index]) -> list[str]:
    """Up to three ids that are spelled alike or have the same last part. A column named `id` gives none."""
    values = {value.lower(): (value, index) for index in indexes for value in index.files if value}
    last = asset_id.lower().rpartition(".")[2]
    alike = get_close_matches(asset_id.lower(), values, n=3)
    alike += [each for each in values if each.rpartition(".")[2] == last][:3]
    near = []
    for value, index in (values[each] for each in dict.fromkeys(alike)):
        try:
            if index.find(value):
                near.append(value)
        except ContractError:
            near.append(value)
    return near[:3]
