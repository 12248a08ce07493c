"""A program that runs Python files, each in a fork of its own, and writes down the contracts that each has built.

Its arguments are a folder for the results, the folder from which the files import, and the files.
"""

import gc
import multiprocessing
import re
import runpy
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Self

from airflow_readiness_provider.compat.settings import setting
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.contract.descriptions import Description, describe
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.runtime.schedules import encode_timetable

_USES_AIRFLOW = re.compile(rb"(from|import)\s+airflow\b|\bbuild_dag\b")


class FileResult(Record):
    """A file's contracts, or the end of a sentence on why it has none."""

    contracts: tuple[Description, ...] = ()
    error: str | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except (OSError, ValueError):
            return cls(error="ended its process before its contracts were read.")


def result_path(folder: str, number: int) -> Path:
    return Path(folder, f"{number}.json")


def main(results: str, root: str, *files: str) -> None:
    # Airflow takes seconds to load, so the forks share it. If it fails to, each file that needs it says why.
    with suppress(Exception):
        if any(_USES_AIRFLOW.search(Path(each).read_bytes()) for each in files):
            import_module("airflow_readiness_provider.preload").preload()
    timeout = _timeout()
    for number, file in enumerate(files):
        target = result_path(results, number)
        fork = multiprocessing.get_context("fork").Process(target=_write_result, args=(Path(file), root, target))
        fork.start()
        fork.join(timeout)
        if fork.is_alive():
            fork.kill()
            fork.join()
            if not target.exists():
                late = f"ran for more than {timeout:g} s, the limit in [core] dagbag_import_timeout."
                target.write_text(FileResult(error=late).model_dump_json(), "utf-8")


def _timeout() -> float:
    with suppress(ValueError):
        if (seconds := float(setting("core", "dagbag_import_timeout") or 0)) > 0:
            return seconds
    return 30


def _write_result(file: Path, root: str, target: Path) -> None:
    sys.dont_write_bytecode = True
    sys.argv = [str(file)]
    sys.path += [root, str(file.parent)]
    try:
        result = FileResult(contracts=tuple(describe(_built_by(file, root), encode_timetable)))
    except BaseException as error:
        lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == str(file)]
        place = f" on line {lines[-1]}" if lines else ""
        result = FileResult(error=f"raised {type(error).__name__}{place}: {str(error).rstrip('.')}.")
    target.write_text(result.model_dump_json(), "utf-8")


def _built_by(file: Path, root: str) -> list[Contract]:
    """A contract may have no name, and only a task holds it, so all objects that the file leaves are searched."""
    # The package in its name lets a helper module make relative imports.
    name = ".".join([*file.parent.relative_to(root).parts, f"readiness_file_{file.stem}"])
    gc.freeze()
    gc.disable()
    namespace = runpy.run_path(str(file), run_name=name)
    built = [each for each in gc.get_objects() if Contract in type(each).__mro__ and each.file is None]
    del namespace
    return built


if __name__ == "__main__":
    main(*sys.argv[1:])
