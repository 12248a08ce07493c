"""Results from other engines: dbt's `run_results.json`, Deequ's check results, our own form, or a Python check."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from pydantic import Field

from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.files.finding import NoFilesError, find_files
from airflow_readiness_provider.files.ports import Files
from airflow_readiness_provider.gates.outside import OutsideResults, Reported, StagedVersion, ToolResult
from airflow_readiness_provider.messages import may_quote_rows, mentions
from airflow_readiness_provider.models import Spec, validated
from airflow_readiness_provider.partitioning import paths
from airflow_readiness_provider.partitioning.clocks import utc
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.sources.files import is_s3, open_files
from airflow_readiness_provider.sql.names import TableName

Parsed = Reported | Mapping[str, object]
ResultsLike = str | os.PathLike[str] | Parsed | Sequence[Parsed] | Callable[[StagedVersion], Iterable[Parsed]]
"""A path, `{path, conn_id}`, a file's parsed content, a `Reported`, or a check that is called on the staged rows."""
MAX_BYTES = 64_000_000
# After `compile`, `show` or `docs generate`, every test has the status `success`, and none has been judged.
_DBT_PASSED = {"pass": True, "fail": False, "warn": False}
_DBT_TESTING = ("test", "build", "retry")
_VERSION_TIME = re.compile(r"\d{8}T\d{6}(?=-)")
_CLOCK_SKEW = timedelta(seconds=2)
_WITH_TABLE_PLACES = ("postgres", "mysql", "iceberg")
_DEEQU_PASSED = {"success": True, "failure": False}


class _DbtResult(ToolResult):
    """A dbt test's result, with the query that it ran and when, as far as the file tells."""

    code: str | None = None
    ran_at: datetime | None = None


class _ResultFiles(Spec):
    """A file, a folder or a pattern with *, which may hold placeholders."""

    path: str = Field(min_length=1)
    conn_id: str | None = None


def outside_results(
    given: Any, partition: Partition, asset: AssetRef, wiring: Wiring, *, staged: str | None = None
) -> OutsideResults:
    """Read the results that `given` names: a `ResultsLike`, or a list of them.

    :param staged: the version that a job wrote. A dbt test passes only if nothing shows that it judged other rows.
    """
    reported: list[Reported] = []
    checks, absent = [], []
    for each in given if isinstance(given, Sequence) and not isinstance(given, str) else [given]:
        if callable(each):
            checks.append(each)
        elif named := _named_files(each):
            location = _location(named.path, partition, asset)
            try:
                reported += _read(
                    open_files(wiring, location, named.conn_id or _usual_conn_id(location, asset)), location
                )
            except NoFilesError:
                absent.append(location)
        else:
            reported += _parse(each, "results")
    if staged is not None:
        reported = [_for_version(each, asset, partition, staged) for each in reported]
    return OutsideResults(reported, checks, absent)


def _for_version(result: Reported, asset: AssetRef, partition: Partition, version: str) -> Reported:
    """The result, or one that proves nothing if it is a pass from before the version, or on another table."""
    if not (isinstance(result, _DbtResult) and result.passed):
        return result
    staged_at = _VERSION_TIME.match(version)
    if result.ran_at and staged_at and result.ran_at < datetime.fromisoformat(f"{staged_at[0]}Z") - _CLOCK_SKEW:
        why = "a pass from a run of dbt before this version was staged"
        return result.model_copy(update={"passed": None, "actual": why})
    table = asset.store.address.table
    if result.code and table and asset.store.kind in _WITH_TABLE_PLACES:
        from airflow_readiness_provider.sql.store.places import PlaceTables

        place = PlaceTables.of(TableName.parse(table), partition.key, version).open.name
        if not mentions(result.code, [place]):
            return result.model_copy(update={"passed": None, "actual": f"a pass on another relation than {place}"})
    return result


def _named_files(given: Any) -> _ResultFiles | None:
    if isinstance(given, str | os.PathLike):
        return validated(_ResultFiles, {"path": os.fspath(given)}, "results")
    if isinstance(given, Mapping) and "path" in given and "unique_id" not in given:
        return validated(_ResultFiles, {**given, "path": str(given["path"])}, "results")
    return None


def _location(template: str, partition: Partition, asset: AssetRef) -> str:
    try:
        paths.placeholders(template)
    except ValueError as error:
        raise InputError(f"results: {error}") from None
    return paths.anchored(paths.render(template, partition, asset.partitioning.zone), os.getcwd())


def _usual_conn_id(location: str, asset: AssetRef) -> str | None:
    """The default connection for results on S3: that of a store or a ledger on S3."""
    ledger = asset.store.ledger_address
    return ledger.conn_id if is_s3(ledger.path or "") and is_s3(location) else None


def _read(files: Files, location: str) -> list[Reported]:
    folder, found = find_files(files, location)
    if sum(file.size for file in found) > MAX_BYTES:
        raise InputError(f"{location} is larger than the limit of {MAX_BYTES:,} bytes for results.")
    reported: list[Reported] = []
    for file in found:
        path = f"{folder}/{file.path}"
        try:
            reported += _parse(_documents(files.read(path, MAX_BYTES).decode("utf-8-sig")), path)
        except (ValueError, RecursionError) as error:
            raise InputError(f"Cannot read the results in {path}: {error}. It must be whole JSON.") from None
    return reported


def _documents(text: str) -> Any:
    """Parse JSON, or the JSON Lines in which Spark writes Deequ's results."""
    lines = [line for line in text.split("\n") if line.strip()]
    if all(line.startswith("{") and line.rstrip().endswith("}") for line in lines):
        return [json.loads(line) for line in lines]
    return json.loads(text)


def _parse(found: Any, where: str, dbt_args: Any = None) -> Iterator[Reported]:
    if isinstance(found, Reported):
        yield found
    elif isinstance(found, list):
        for each in found:
            yield from _parse(each, where, dbt_args)
    elif isinstance(found, Mapping) and isinstance(found.get("results"), list):
        yield from _parse(found["results"], where, found.get("args"))
    elif isinstance(found, Mapping) and "unique_id" in found:
        yield from _dbt(found, dbt_args if isinstance(dbt_args, Mapping) else {})
    elif isinstance(found, Mapping) and "constraint_status" in found:
        yield from _deequ(found)
    elif found is not None:
        yield validated(Reported, found, where)


def _dbt(result: Mapping[str, Any], args: Mapping[str, Any]) -> Iterator[Reported]:
    """The result of one dbt test. Its id is `test.PROJECT.NAME`, with a hash after it for a generic test."""
    match = re.fullmatch(r"(unit_)?test\.[^.]+\.(.+?)(?:\.[0-9a-f]{10})?", str(result["unique_id"]))
    if match is None:
        return
    status, failures = str(result.get("status")).lower(), result.get("failures")
    passed, actual = _DBT_PASSED.get(status), status
    command = args.get("which") or "test"
    if passed is not False and command not in _DBT_TESTING:
        passed, actual = None, f"the results of dbt's command '{command}', which runs no test"
    elif status == "success":
        actual = "the status 'success', which dbt gives to a test that it has only compiled"
    elif passed and args.get("empty") and not match[1]:
        passed, actual = None, "a pass on no rows, as dbt ran with --empty"
    elif isinstance(failures, int):
        actual = f"{status}, with {failures} failing rows"
    # A unit test reads its own fixtures, and no relation.
    code = None if match[1] else result.get("compiled_code")
    yield _DbtResult(
        source="dbt",
        name=match[2],
        passed=passed,
        actual=actual,
        value=failures,
        errored=status == "error",
        code=code if isinstance(code, str) else None,
        ran_at=_ran_at(result),
    )


def _ran_at(result: Mapping[str, Any]) -> datetime | None:
    try:
        return max(utc(datetime.fromisoformat(step["started_at"])) for step in result["timing"])
    except (KeyError, TypeError, ValueError):
        return None


def _deequ(result: Mapping[str, Any]) -> Iterator[Reported]:
    """The results in one row from Deequ. A gate may name a whole check, or one constraint."""
    check, constraint = result.get("check"), result.get("constraint")
    status, message = str(result["constraint_status"]), result.get("constraint_message")
    passed = _DEEQU_PASSED.get(status.lower())
    actual = f"{constraint}: {may_quote_rows(str(message)) if message else status}"
    if name := constraint or check:
        yield ToolResult(source="deequ", name=str(name), check=check, passed=passed, actual=actual[:500])
    # Each row repeats the whole check's status, so a failure shows even if its own row is lost.
    whole = str(result.get("check_status", "success"))
    if check and passed and whole.lower() != "success":
        yield Reported(source="deequ", name=str(check), actual=f"the status {whole}, but no failed constraint")
