"""Results from other engines: dbt's `run_results.json`, Deequ's check results, our own form, or a Python check."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.gates.outside import OutsideResults, Reported
from airflow_readiness_provider.model import paths
from airflow_readiness_provider.model.base import validated
from airflow_readiness_provider.model.partitions import Partition, Partitioning

MAX_BYTES = 64_000_000
_DBT_PASSED = {"pass": True, "success": True, "fail": False, "warn": False}


def outside_results(given: Any, partition: Partition, partitioning: Partitioning) -> OutsideResults:
    """`given` is a file's path, such a file's parsed content, a `Reported`, a callable, or a list of these."""
    reported, checks = [], []
    for each in given if isinstance(given, Sequence) and not isinstance(given, str) else [given]:
        if callable(each):
            checks.append(each)
        elif isinstance(each, str | os.PathLike):
            reported += _read(Path(_rendered(os.fspath(each), partition, partitioning)))
        else:
            reported += _parse(each, "results")
    return OutsideResults(reported, checks)


def _rendered(template: str, partition: Partition, partitioning: Partitioning) -> str:
    try:
        paths.placeholders(template)
    except ValueError as error:
        raise InputError(f"results: {error}") from None
    return paths.render(template, partition, partitioning.zone)


def _read(path: Path) -> list[Reported]:
    """A file that was never written reports nothing, which leaves its gates UNKNOWN."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes for results.")
        text = path.read_text("utf-8-sig")
        lines = [line for line in text.splitlines() if line.strip()]
        # Spark writes Deequ's results as JSON Lines.
        one_a_line = all(line.startswith("{") and line.rstrip().endswith("}") for line in lines)
        return list(_parse([json.loads(line) for line in lines] if one_a_line else json.loads(text), str(path)))
    except FileNotFoundError:
        return []
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read the results in {path}: {error}. It must be whole JSON.") from None


def _parse(found: Any, where: str) -> Iterator[Reported]:
    if isinstance(found, Reported):
        yield found
    elif isinstance(found, list):
        for each in found:
            yield from _parse(each, where)
    elif isinstance(found, Mapping) and isinstance(found.get("results"), list):
        yield from _parse(found["results"], where)
    elif isinstance(found, Mapping) and "unique_id" in found:
        yield from _dbt(found)
    elif isinstance(found, Mapping) and "constraint_status" in found:
        yield from _deequ(found)
    elif found is not None:
        yield validated(Reported, found, where)


def _dbt(result: Mapping[str, Any]) -> Iterator[Reported]:
    """A test's id is `test.PROJECT.NAME`, with a hash after it for a generic test."""
    if match := re.fullmatch(r"(?:unit_)?test\.[^.]+\.(.+?)(?:\.[0-9a-f]{10})?", str(result["unique_id"])):
        status, failures = str(result.get("status")).lower(), result.get("failures")
        actual = f"{status}, with {failures} failing rows" if isinstance(failures, int) else status
        yield Reported(source="dbt", name=match[1], passed=_DBT_PASSED.get(status), actual=actual, value=failures)


def _deequ(result: Mapping[str, Any]) -> Iterator[Reported]:
    """A gate may name a whole check, or one constraint."""
    passed = {"success": True, "failure": False}.get(str(result["constraint_status"]).lower())
    actual = f"{result.get('constraint')}: {result.get('constraint_message') or result['constraint_status']}"
    for name in filter(None, (result.get("check"), result.get("constraint"))):
        yield Reported(source="deequ", name=str(name), passed=passed, actual=actual[:500])
