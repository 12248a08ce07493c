"""`init` and `schema`."""

import json
import os
import re
from dataclasses import replace
from datetime import UTC, date, datetime, time
from pathlib import Path
from shlex import quote
from typing import Annotated

from typer import Argument, Option

from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.cli.options import AsJson, FormatOptions
from airflow_readiness_provider.cli.output import Output, stdout
from airflow_readiness_provider.cli.shell import command, format_fields
from airflow_readiness_provider.errors import UsageError
from airflow_readiness_provider.models import validated
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning
from airflow_readiness_provider.partitioning.paths import render
from airflow_readiness_provider.scaffold.draft import Draft, suggest_gates
from airflow_readiness_provider.scaffold.feeds import landing_of
from airflow_readiness_provider.scaffold.landing import Landing, usual_path
from airflow_readiness_provider.scaffold.sample import Profile, files_of, profile, with_kind
from airflow_readiness_provider.scaffold.schema import contract_schema
from airflow_readiness_provider.scaffold.tables import Table
from airflow_readiness_provider.schema.formats import FileFormat
from airflow_readiness_provider.schema.rows import FileRows, RowFile


@command
def init_command(
    file: Annotated[Path, Argument(metavar="FILE", help="One file, one partition's folder, or the feed's root.")],
    name: Annotated[str | None, Option(help="Of the asset and its files. Default: from FILE's path.")] = None,
    owner: Annotated[str, Option(help="Who answers for the asset.")] = "data-team",
    grain: Annotated[str | None, Option(help="Such as hour or month. Default: from the path, or day.")] = None,
    timezone: Annotated[str, Option(help="The zone in which partitions start.")] = "UTC",
    into: Annotated[Path, Option(metavar="FOLDER", help="Where to write, such as the DAGs folder.")] = Path(),
    catalog: Annotated[str | None, Option(help="The catalog of an Iceberg table, as PyIceberg names it.")] = None,
    table: Annotated[str | None, Option(metavar="NAMESPACE.TABLE", help="The table's name in that catalog.")] = None,
    options: FormatOptions = None,
    as_json: AsJson = False,
) -> None:
    """Profile a sample, and write a contract with its proof and gates, and a DAG. No file is overwritten."""
    if name is not None and not re.fullmatch(r"[A-Za-z_]\w{0,99}", name, re.ASCII):
        raise UsageError(
            f"--name {name!r:.60} cannot name a table. Use up to 100 letters, digits and '_', a letter first."
        )
    sample = Path(os.path.abspath(file))
    partitioning = validated(Partitioning, {"grain": grain or "day", "timezone": timezone}, "init")
    if not partitioning.partitioned:
        raise UsageError("init drafts partitioned assets. Leave out --grain, then set 'grain: none' in the contract.")
    reading = validated(FileFormat, format_fields(options), "--format")
    lake = Table.around(sample, catalog, table)
    if lake and options:
        raise UsageError(f"{lake.root} is a table, which has its own types. Leave out --format.")
    landing = lake.landing(sample, partitioning) if lake else landing_of(sample)
    landing = _named(landing, name)
    partitioning = validated(Partitioning, {"grain": grain or landing.grain, "timezone": timezone}, "init")
    latest, own = partitioning.last_ended(datetime.now(UTC)), _containing(landing.start, partitioning)
    is_dated = "{start:" in str(landing.path)
    if is_dated and own and landing.start and own.start != landing.start.replace(tzinfo=partitioning.zone):
        raise UsageError(f"{file} is dated in the middle of a {partitioning.grain}. Leave out --grain.")
    if lake:
        found = profile(landing.sample, lake.rows(landing, partitioning, own), timezone)
    else:
        files = files_of(landing, partitioning, own or latest)
        if not sample.is_dir():
            files = tuple(each for each in files if each.path == str(sample)) or (RowFile(str(sample)),)
        reading = with_kind(reading, files)
        found = profile(landing.sample, FileRows(files, reading), partitioning.timezone)
    own = own or _containing(_only_day(found), partitioning)
    gates = suggest_gates(found, own)
    draft = Draft(owner, partitioning, landing, reading, found, gates)
    contract, dag = draft.write(into)
    partition = own or latest
    copying = _copying(draft, file, contract, partition)
    waits = [] if copying else _waits_for(contract, partition)
    steps = [*copying, f"readiness publish {quote(str(contract))} -p {partition}"]
    listed = [(each.gate, each.hard) for each in gates]
    record = {
        "asset_id": landing.name,
        "contract": str(contract),
        "dag": str(dag),
        "path": landing.path,
        "grain": partitioning.grain,
        "proof": dict(landing.proof.keys),
        "partition": partition.key,
        "waits_for": waits,
        "rows": found.rows,
        "columns": {each.name: each.type for each in found.columns},
        "gates": [{"name": gate.name, "hard": hard, "expression": gate.expression} for gate, hard in listed],
        "next_commands": steps,
    }
    with Output(as_json, "Gate", "On failure", "Expression") as output:
        output.add(record, *((gate.name, "block" if hard else "warn", gate.expression) for gate, hard in listed))
        output.note(f"Wrote {contract} and {dag} from {found.rows:,} rows.")
        output.note(f"Proof: {', '.join(landing.proof.keys)}. {landing.proof.why}")
        if waits:
            output.note(f"{partition} does not pass yet: {'; '.join(waits)}")
        output.note("To publish the sample:\n")
        output.note("\n".join(f"  {step}" for step in steps))


def _named(landing: Landing, name: str | None) -> Landing:
    """A place that init chose takes the name too."""
    if name is None:
        return landing
    if landing.path == usual_path(landing.name):
        return replace(landing, name=name, path=usual_path(name))
    return replace(landing, name=name)


def _containing(start: datetime | None, partitioning: Partitioning) -> Partition | None:
    return partitioning.containing(start.replace(tzinfo=partitioning.zone)) if start else None


def _only_day(found: Profile) -> datetime | None:
    for column in found.columns:
        if (column.name.lower(), column.type, column.distinct) == ("dt", "DATE", 1):
            return datetime.combine(date.fromisoformat(column.choices[0]), time())
    return None


def _copying(draft: Draft, sample: Path, contract: Path, partition: Partition) -> list[str]:
    """The commands that put a sample in its place. They keep the files' times, which proofs compare."""
    path = usual_path(draft.landing.name)
    if draft.landing.path != path:
        return []
    place = quote(str(contract.parent / render(path, partition, draft.partitioning.zone)))
    return [f"mkdir -p {place}", f"cp -Rp {quote(str(sample))}{'/.' if sample.is_dir() else ''} {place}"]


def _waits_for(contract: Path, partition: Partition) -> list[str]:
    """Why the sample does not pass yet, as when it was written a moment ago."""
    (report,) = open_asset(contract).check_inputs(partition).inputs
    return [reason.message for finding in report.pending for reason in finding.reasons]


@command
def schema_command() -> None:
    """Print the contract's JSON Schema, for completion and checks in an editor."""
    print(json.dumps(contract_schema(), indent=2), file=stdout())
