"""A folder's contracts, with those that its Python files build."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from airflow_readiness_provider.cli.ignored import is_ignored
from airflow_readiness_provider.cli.python_runner import FileResult, result_path
from airflow_readiness_provider.contract.catalog import MAX_DEPTH, Catalog
from airflow_readiness_provider.contract.folders import files_in, may_hold_contracts
from airflow_readiness_provider.contract.merging import Merger

_BUILDS_CONTRACT = re.compile(rb"\bContract(\s*\(|\.model_validate|\s+as\s+\w)")
_TESTS = re.compile(r"test_.*|.*_test|conftest")


def contracts_in(folder: str | PathLike[str]) -> Catalog:
    """The YAML contracts, and those of the Python files that call `Contract`. Each such file is run, in a process.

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

    for path in files_in(root, (".py",), MAX_DEPTH, enters):
        if not _TESTS.fullmatch(path.stem) and _builds_contract(path) and not is_ignored(path, root):
            yield path


def _builds_contract(path: Path) -> bool:
    try:
        text = path.read_bytes()
    except OSError:
        return False
    return b"airflow_readiness_provider" in text and _BUILDS_CONTRACT.search(text) is not None


def _run(root: Path, files: list[Path]) -> dict[Path, FileResult]:
    if not files:
        return {}
    with tempfile.TemporaryDirectory(prefix="readiness-") as results:
        command = [sys.executable, "-P", "-m", FileResult.__module__, results, str(root), *map(str, files)]
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        return {path: FileResult.read(result_path(results, number)) for number, path in enumerate(files)}
