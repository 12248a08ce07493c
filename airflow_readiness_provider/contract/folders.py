"""Which files in a folder are contracts, and in which folders an asset's id is looked for."""

import glob
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from airflow_readiness_provider.compat.settings import bundle_around, dags_folder, setting
from airflow_readiness_provider.contract.documents import MAX_BYTES

_CONTRACT_KEY = re.compile(rb"""^(\xef\xbb\xbf)?["']?(asset|quality_gates)["']?\s*:""", re.MULTILINE)
_NO_CONTRACTS = re.compile(r"__pycache__|node_modules|site-packages|\d{4}-?\d\d-?\d\d.*")
_PROJECT_FILES = (".git", "pyproject.toml", ".airflowignore")
_GIVEN: ContextVar[tuple[Path, ...]] = ContextVar("given_folders", default=())


def contract_files(
    folder: Path, depth: int, enters: Callable[[Path], bool] = lambda _: True
) -> Iterator[tuple[Path, bytes]]:
    """Each contract's file and its text, which is empty if it cannot be read."""
    for path in files_in(folder, (".yaml", ".yml"), depth, enters):
        if (text := _contract_text(path)) is not None:
            yield path, text


def files_in(folder: Path, endings: tuple[str, ...], depth: int, enters: Callable[[Path], bool]) -> Iterator[Path]:
    """The files with these endings. Stores and `name=value` folders hold data, often much, so they are not entered."""
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda each: each.name)
    except OSError:
        return
    for entry in entries:
        if entry.name.startswith(".") or "=" in entry.name:
            continue
        if entry.name.lower().endswith(endings):
            yield folder / entry.name
        elif depth and _is_folder(entry) and enters(below := folder / entry.name) and not _is_store(below):
            yield from files_in(below, endings, depth - 1, enters)


def may_hold_contracts(folder: Path) -> bool:
    """False for a folder of installed packages, or one that is named for a date."""
    is_month = folder.name.isdigit() and folder.parent.name.isdigit()
    return not (is_month or _NO_CONTRACTS.fullmatch(folder.name))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def _is_store(folder: Path) -> bool:
    """Whether the folder has a `ledger` with entries. The name is not enough: contracts may lie under it too."""
    return any(glob.iglob(f"ledger/*/{'[0-9]' * 10}.json", root_dir=folder))


def _contract_text(path: Path) -> bytes | None:
    try:
        with open(path, "rb") as file:
            text = file.read(MAX_BYTES)
    except OSError:
        return b""
    return text if _CONTRACT_KEY.search(text) else None


@contextmanager
def also_in(*folders: str | os.PathLike[str]) -> Iterator[None]:
    """Contracts that are loaded meanwhile look for ids in these folders too, after all others."""
    added = (Path(os.path.abspath(each)) for each in folders)
    token = _GIVEN.set(tuple(dict.fromkeys((*_GIVEN.get(), *added))))
    try:
        yield
    finally:
        _GIVEN.reset(token)


def given_folders() -> tuple[Path, ...]:
    return _GIVEN.get()


def search_path(start: str) -> list[Path]:
    """The folders in which a contract in `start` looks for an id, in order.

    Those that only some processes know come last, so they can add an answer but never change one.
    """
    own = Path(os.path.abspath(start))
    configured = setting("readiness", "contracts_folder")
    projects = _projects_around(own, configured)
    folders = [*projects, own, Path(os.path.abspath(configured or dags_folder())), *_GIVEN.get()]
    if not projects and (current := Path.cwd()) in own.resolve().parents:
        folders.append(current)
    return [each for each in dict.fromkeys(folders) if os.path.isdir(each)]


def _projects_around(own: Path, configured: str | None) -> list[Path]:
    """The projects that hold this folder, innermost first, up to its DAG bundle or else its repository."""
    bundle = bundle_around(own)
    named = (bundle, configured and Path(configured).resolve())
    found = []
    for folder in (own, *own.parents):
        if is_shared(folder):
            break
        real = folder.resolve()
        if real in named or folder.name == "dags" or any(os.path.exists(folder / each) for each in _PROJECT_FILES):
            found.append(folder)
        if real == bundle or (bundle is None and os.path.isdir(folder / ".git")):
            break
    return found


def is_shared(folder: Path) -> bool:
    """Whether it is the home folder, the temporary one, or above them. What lies below those is not one project."""
    real = folder.resolve()
    return any(Path(each).resolve().is_relative_to(real) for each in (os.path.expanduser("~"), tempfile.gettempdir()))
