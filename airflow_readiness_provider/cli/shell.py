"""What all commands share: arguments, exit codes, and the loop over a range of partitions."""

from __future__ import annotations

import functools
import sys
import traceback
from collections.abc import Callable, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any, Literal, ParamSpec

import typer

from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.cli.output import Output, progress, reserved_stdout
from airflow_readiness_provider.errors import (
    ConflictError,
    InputChangedError,
    PartitionError,
    ReadinessError,
    UnavailableError,
    UsageError,
)
from airflow_readiness_provider.partitioning.partitions import Partition

P = ParamSpec("P")
app = typer.Typer(
    help="Check a contract's inputs, publish its partitions, and see what readers get.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

ContractPath = Annotated[Path, typer.Argument(metavar="CONTRACT", help="The contract's YAML file.", show_default=False)]
Keys = Annotated[list[str] | None, typer.Option("--partition", "-p", metavar="KEY", help="A key, or FIRST..LAST.")]
Reason = Annotated[str | None, typer.Option(help="Why, for the ledger.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")]
Force = Annotated[bool, typer.Option("--force", help="Let a degraded version replace a sound one.")]
FormatOptions = Annotated[
    list[str] | None,
    typer.Option("--format", metavar="OPTION=VALUE", help="How to read FILE, as in delimiter=; or types.zip=VARCHAR."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object a line, and nothing else.")]


class Exit(IntEnum):
    OK = 0
    HELD = 1
    USAGE = 2
    UNKNOWN = 3

    @classmethod
    def of(cls, error: ReadinessError) -> Exit:
        if isinstance(error, UsageError):
            return cls.USAGE
        return cls.HELD if isinstance(error, ConflictError | InputChangedError | UnavailableError) else cls.UNKNOWN


def command(function: Callable[P, Exit]) -> Callable[P, None]:
    """Register `NAME_command`, which returns its exit code, as the command NAME."""

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        with reserved_stdout():
            try:
                code = function(*args, **kwargs)
            except ReadinessError as error:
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
        raise PartitionError(
            f"Name a partition, as in -p {partitioning.last_ended(context.now())}, or a range FIRST..LAST."
        )
    return context, sorted({each for key in keys or ["all"] for each in partitioning.parse_range(key)})


def check_one_partition(partitions: Sequence[Partition], version: str | None, flag: str) -> None:
    if version and len(partitions) > 1:
        raise UsageError(f"A version belongs to one partition. Give one key with {flag}.")


def format_fields(options: list[str] | None) -> dict[str, Any]:
    fields: dict[str, Any] = {"types": {}}
    for option in options or ():
        name, equals, value = option.partition("=")
        if not equals:
            raise UsageError(f"--format {option} has no value. Write OPTION=VALUE, as in encoding=cp1252.")
        if name.startswith("types."):
            fields["types"][name.removeprefix("types.")] = value
        else:
            fields[name] = value.split(",") if name in ("null_values", "header") else value.replace("\\t", "\t")
    return fields


def for_each(
    partitions: Sequence[Partition], output: Output, work: Callable[[Partition], Exit], **on_error: Any
) -> Exit:
    """Go on past a partition that fails, and give the highest exit code. `on_error` adds fields to an error's JSON."""
    worst = Exit.OK
    with output:
        for partition in progress(partitions):
            try:
                worst = max(worst, work(partition))
            except ReadinessError as error:
                output.error({"partition": partition.key, **on_error}, error)
                worst = max(worst, Exit.of(error))
    return worst
