"""A folder's contracts, with those that its Python files build."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from airflow_readiness_provider.cli.ignored import is_ignored
from airflow_readiness_provider.cli.python_runner import FileResult, result_path
from airflow_readiness_provider.contract.catalog import MAX_DEPTH, Catalog
from airflow_readiness_provider.contract.folders import files_in, may_hold_contracts
from airflow_readiness_provider.contract.merging import Merger

_BUILDS_CONTRACT = re.compile(rb"\bContract(\s*\(|\.model_validate|\s+as\s+\w)")
_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]*(\([^)]*|.*)", re.MULTILINE)
_TESTS = re.compile(r"test_.*|.*_test|conftest")


def contracts_in(folder: str | os.PathLike[str]) -> Catalog:
    """The YAML contracts, and those of the Python files that may build some. Each such file is run, in a process.

    The keys of its errors are a file's path, or `PATH: ASSET_ID`. Raises ContractError if there is no such folder.
    """
    catalog, root = Catalog.load(folder), Path(folder).absolute()
    described = []
    for path, result in _run(root, list(_python_files(root))).items():
        if result.error:
            catalog.errors[str(path)] = f"{path} {result.error} Repair it, or name it in .airflowignore."
        described += [(str(path), each) for each in result.contracts]
    return Merger().merge(catalog, described)


def _python_files(root: Path) -> Iterator[Path]:
    def enters(folder: Path) -> bool:
        return may_hold_contracts(folder) and not (folder / "pyvenv.cfg").exists() and not is_ignored(folder, root)

    calls_contract = cache(_calls_contract)
    imported_by = cache(lambda path: _local_imports(path, root))

    def may_build(path: Path) -> bool:
        """A DAG file may get its contracts from a function in a helper module."""
        if not _may_hold_dags(path):
            return calls_contract(path)
        reached = [path]
        for each in reached:
            if calls_contract(each):
                return True
            reached += imported_by(each).difference(reached)
        return False

    for path in files_in(root, (".py",), MAX_DEPTH, enters):
        if not _TESTS.fullmatch(path.stem) and may_build(path) and not is_ignored(path, root):
            yield path


def _text_of(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _may_hold_dags(path: Path) -> bool:
    """Airflow's own rule for which files to run."""
    text = _text_of(path).lower()
    return b"airflow" in text and (b"dag" in text or b"asset" in text)


def _calls_contract(path: Path) -> bool:
    text = _text_of(path)
    return b"airflow_readiness_provider" in text and _BUILDS_CONTRACT.search(text) is not None


def _local_imports(path: Path, root: Path) -> set[Path]:
    """The files that this one imports from the root, or from beside itself. It is not parsed, as it may be broken."""
    found: set[Path] = set()
    for dots, package, names in _IMPORT.findall(_text_of(path).decode("utf-8", "replace")):
        starts = path.parents[len(dots) - 1 : len(dots)] if dots else (root, path.parent)
        for name in ("", *re.findall(r"[\w.]+", names)):
            parts = [each for each in f"{package}.{name}".split(".") if each]
            modules = [start.joinpath(*parts[:length]) for start in starts for length in range(1, len(parts) + 1)]
            files = (file for each in modules for file in (each.with_suffix(".py"), each / "__init__.py"))
            found.update(filter(os.path.isfile, files))
    return found


def _run(root: Path, files: list[Path]) -> dict[Path, FileResult]:
    if not files:
        return {}
    with tempfile.TemporaryDirectory(prefix="readiness-") as results:
        command = [sys.executable, "-P", "-m", FileResult.__module__, results, str(root), *map(str, files)]
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        return {path: FileResult.read(result_path(results, number)) for number, path in enumerate(files)}
