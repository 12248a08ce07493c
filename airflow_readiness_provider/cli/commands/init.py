"""`init` and `schema`."""

import json
import os
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from pathlib import Path
from shlex import quote
from typing import Annotated

from typer import Argument, Option

from airflow_readiness_provider.cli.options import AsJson, FormatOptions
from airflow_readiness_provider.cli.output import Output, stdout
from airflow_readiness_provider.cli.shell import command, format_fields
from airflow_readiness_provider.errors import UsageError
from airflow_readiness_provider.models import validated
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning
from airflow_readiness_provider.partitioning.paths import render
from airflow_readiness_provider.scaffold.draft import Draft, suggest_gates
from airflow_readiness_provider.scaffold.sample import landing_of, profile
from airflow_readiness_provider.scaffold.schema import contract_schema
from airflow_readiness_provider.schema.formats import FileFormat


@command
def init_command(
    file: Annotated[Path, Argument(metavar="FILE", help="A typical partition: one file, or its folder.")],
    name: Annotated[str | None, Option(help="Of the asset and its files. Default: from FILE's path.")] = None,
    owner: Annotated[str, Option(help="Who answers for the asset.")] = "data-team",
    grain: Annotated[str | None, Option(help="Such as hour or month. Default: from the path, or day.")] = None,
    timezone: Annotated[str, Option(help="The zone in which partitions start.")] = "UTC",
    into: Annotated[Path, Option(metavar="FOLDER", help="Where to write, such as the DAGs folder.")] = Path(),
    options: FormatOptions = None,
    as_json: AsJson = False,
) -> None:
    """Profile a sample, and write a contract with suggested gates and a DAG. No file is overwritten."""
    if name is not None and not re.fullmatch(r"[A-Za-z_]\w{0,99}", name, re.ASCII):
        raise UsageError(
            f"--name {name!r:.60} cannot name a table. Use up to 100 letters, digits and '_', a letter first."
        )
    sample = Path(os.path.abspath(file))
    landing = landing_of(sample, name)
    own_grain = "hour" if landing.hourly else "day"
    partitioning = validated(Partitioning, {"grain": grain or own_grain, "timezone": timezone}, "init")
    if not partitioning.partitioned:
        raise UsageError("init drafts partitioned assets. Leave out --grain, then set 'grain: none' in the contract.")
    reading = validated(FileFormat, format_fields(options), "--format")
    found = profile(sample, reading, partitioning.timezone)
    start = landing.start
    if dt := next((each for each in found.columns if (each.name.lower(), each.type) == ("dt", "DATE")), None):
        start = start or (datetime.combine(date.fromisoformat(dt.choices[0]), time()) if dt.distinct == 1 else None)
    own = partitioning.containing(start.replace(tzinfo=partitioning.zone)) if start else None
    if own and landing.start and own.start != landing.start.replace(tzinfo=partitioning.zone):
        raise UsageError(f"{file} is dated in the middle of a {partitioning.grain}. Leave out --grain.")
    gates = suggest_gates(found, own, "weekday" if partitioning.grain == "day" else "recent")
    draft = Draft(owner, partitioning, landing, reading, found, gates)
    contract, dag = draft.write(into)
    steps = list(_next_steps(draft, file, contract, own or partitioning.last_ended(datetime.now(UTC))))
    record = {
        "asset_id": landing.name,
        "contract": str(contract),
        "dag": str(dag),
        "rows": found.rows,
        "columns": {each.name: each.type for each in found.columns},
        "gates": [{"name": each.name, "hard": each.hard, "expression": each.expression} for each in gates],
        "next_commands": steps,
    }
    with Output(as_json, "Gate", "On failure", "Expression") as output:
        output.add(record, *((each.name, "block" if each.hard else "warn", each.expression) for each in gates))
        output.note(f"Wrote {contract} and {dag} from {found.rows:,} rows. To publish the sample:\n")
        output.note("\n".join(f"  {step}" for step in steps))


def _next_steps(draft: Draft, sample: Path, contract: Path, partition: Partition) -> Iterator[str]:
    zone = draft.partitioning.zone
    place = contract.parent / render(draft.landing.path, partition, zone)
    proof = render(draft.landing.proof, partition, zone)
    if not draft.landing.start:
        yield f"mkdir -p {quote(str(place))}"
        yield f"cp -R {quote(str(sample))}{'/.' if sample.is_dir() else ''} {quote(str(place))}"
    if not (marker := (place.parent if place.is_file() else place) / proof).exists():
        yield f"touch {quote(str(marker))}"
    yield f"readiness publish {quote(str(contract))} -p {partition}"


@command
def schema_command() -> None:
    """Print the contract's JSON Schema, for completion and checks in an editor."""
    print(json.dumps(contract_schema(), indent=2), file=stdout())
