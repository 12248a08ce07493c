"""What all commands share: registration, exit codes, and the loop over a range of partitions."""

import functools
import sys
import traceback
from collections.abc import Callable, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any, Literal, ParamSpec

import typer

from airflow_readiness_provider import errors
from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.cli.output import Output, progress, reserved_stdout
from airflow_readiness_provider.partitioning.partitions import Partition

P = ParamSpec("P")
app = typer.Typer(
    help="Check a contract's inputs, publish its partitions, and see what readers get.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


class Exit(IntEnum):
    """A command's exit code."""

    OK = 0
    HELD = 1
    USAGE = 2
    UNKNOWN = 3

    @classmethod
    def of(cls, error: errors.ReadinessError) -> "Exit":
        if isinstance(error, errors.UsageError):
            return cls.USAGE
        if isinstance(error, errors.ConflictError | errors.InputChangedError | errors.UnavailableError):
            return cls.HELD
        return cls.UNKNOWN


def command(function: Callable[P, Exit | None]) -> Callable[P, None]:
    """Register `NAME_command`, which returns its exit code or None for success, as the command NAME."""

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        with reserved_stdout():
            try:
                code = function(*args, **kwargs) or Exit.OK
            except errors.ReadinessError as error:
                print(f"error: {error}", file=sys.stderr)
                code = Exit.of(error)
            except BrokenPipeError:
                raise
            except Exception:
                # Python's own exit code for a crash is 1, which would read as "blocked".
                traceback.print_exc()
                code = Exit.UNKNOWN
        raise typer.Exit(code)

    return app.command(function.__name__.removesuffix("_command").replace("_", "-"))(run)


def open_partitions(
    contract: Path, keys: Sequence[str] | None, default: Literal["only", "recorded", "empty"] = "only"
) -> tuple[AssetContext, list[Partition]]:
    """The asset, and the partitions that `-p` names. Without it: the `only` one, all that are `recorded`, or none."""
    context = open_asset(contract)
    partitioning = context.asset.partitioning
    if not keys and default != "only":
        return context, context.recorded_partitions() if default == "recorded" else []
    if not keys and partitioning.partitioned:
        raise errors.PartitionError(
            f"Name a partition, as in -p {partitioning.last_ended(context.now())}, or a range FIRST..LAST."
        )
    return context, sorted({each for key in keys or ["all"] for each in partitioning.parse_range(key)})


def check_one_partition(partitions: Sequence[Partition], version: str | None, flag: str) -> None:
    if version and len(partitions) > 1:
        raise errors.UsageError(f"A version belongs to one partition. Give one key with {flag}.")


def format_fields(options: list[str] | None) -> dict[str, Any]:
    """The fields of a `FileFormat`, from `--format` options."""
    fields: dict[str, Any] = {"types": {}}
    for option in options or ():
        name, equals, value = option.partition("=")
        if not equals:
            raise errors.UsageError(f"--format {option} has no value. Write OPTION=VALUE, as in encoding=cp1252.")
        if name.startswith("types."):
            fields["types"][name.removeprefix("types.")] = value
        else:
            fields[name] = value.split(",") if name in ("null_values", "header") else value.replace("\\t", "\t")
    return fields


def for_each(
    partitions: Sequence[Partition], output: Output, work: Callable[[Partition], Exit | None], **on_error: Any
) -> Exit:
    """Go on past a partition that fails, and give the highest exit code. `on_error` adds fields to an error's JSON."""
    worst = Exit.OK
    with output:
        for partition in progress(partitions):
            try:
                worst = max(worst, work(partition) or Exit.OK)
            except errors.ReadinessError as error:
                print(f"error: {partition.key}: {error}", file=sys.stderr)
                output.add({"partition": partition.key, **on_error, "error": str(error)})
                worst = max(worst, Exit.of(error))
    return worst
