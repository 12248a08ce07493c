"""A first contract and its DAG, as commented text."""

import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.errors import UsageError
from airflow_readiness_provider.models import validated
from airflow_readiness_provider.partitioning.partitions import Partitioning
from airflow_readiness_provider.scaffold.landing import MANIFEST, Landing
from airflow_readiness_provider.scaffold.profile import Profile
from airflow_readiness_provider.scaffold.suggest import Suggestion, identifier, looks_personal
from airflow_readiness_provider.schema.formats import FileFormat

_SCHEDULES = {"day": "0 6 * * *", "week": "0 6 * * 1", "month": "0 6 1 * *"}
_DAG = '''"""An Airflow DAG that waits for each partition of {name}, gates it and publishes it."""

from pathlib import Path

from airflow_readiness_provider import build_dag

# A run looks for its input once a minute, and fails if it is still not complete after six hours.
dag = build_dag(Path(__file__).with_name("{name}.yaml"), poke_interval=60, timeout=6 * 3600)
'''


@dataclass(frozen=True)
class Draft:
    owner: str
    partitioning: Partitioning
    landing: Landing
    options: FileFormat
    sample: Profile
    gates: list[Suggestion]

    def write(self, folder: Path) -> tuple[Path, Path]:
        """Write the contract and the DAG: both or neither, and never over a file."""
        name, text = self.landing.name, "\n".join([*self._asset(), "", *self._input(folder), "", *self._gates(), ""])
        validated(Contract, yaml.safe_load(text), "the contract")
        contract, dag = folder / f"{name}.yaml", folder / f"{name}_dag.py"
        made: list[Path] = []
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for path, content in ((contract, text), (dag, _DAG.format(name=name))):
                with path.open("x", encoding="utf-8") as file:
                    made.append(path)
                    file.write(content)
        except OSError as error:
            for path in made:
                path.unlink()
            raise UsageError(
                f"Cannot create {error.filename or folder}: {error.strerror}. Nothing was written. "
                "Choose another --name, or another folder with --into."
            ) from None
        return contract, dag

    def _asset(self) -> Iterator[str]:
        name, grain = self.landing.name, self.partitioning.grain
        yield f"# Drafted by `readiness init` from {self.sample.rows:,} rows. Keep what must hold for every partition."
        yield "asset:"
        yield f"  id: {_yaml(name)}"
        yield f"  owner: {_yaml(self.owner)}  # named in alerts"
        yield f"  partitioning: {_yaml({'grain': grain, 'timezone': self.partitioning.timezone})}"
        yield f'  schedule: "{self._schedule}"  # each run takes the partitions that ended since the run before'
        yield f"  store: warehouse/{name}  # a folder beside this file, s3://bucket/prefix, or {{conn_id, table}}"
        yield "  # sla: 8h  # a partition is due this long after it ends"
        if not self._can_use_dt:
            yield "  partition_column: partition_dt  # added to the rows, as their own dt is not the partition's key"
        yield f"  sql: {_yaml(f'select * from {identifier(name)}')}"
        yield "  columns:  # a missing column, or one whose values no longer fit its type, blocks; a new one warns"
        for column in self.sample.columns:
            fields = {"type": column.type, "sensitive": True} if looks_personal(column) else column.type
            doubt = "" if column.filled else "  # empty in the sample, so check this type"
            yield f"    {_yaml(column.name)}: {_yaml(fields)}{doubt}"

    @property
    def _schedule(self) -> str:
        return _SCHEDULES.get(self.partitioning.grain, "15 * * * *")

    @property
    def _can_use_dt(self) -> bool:
        own = next((each for each in self.sample.columns if each.name.lower() == "dt"), None)
        if own is None:
            return True
        start = self.landing.start
        keyed = own.filled == self.sample.rows and own.type == "DATE" and len(own.choices) == 1
        return keyed and self.partitioning.grain == "day" and (not start or own.choices[0] == str(start.date()))

    def _input(self, folder: Path) -> Iterator[str]:
        path = Path(self.landing.path)
        with suppress(ValueError):
            path = path.relative_to(folder.absolute())
        yield "dependencies:"
        yield f"  - name: {_yaml(self.landing.name)}  # its table name in sql and in gates"
        yield f"    path: {_yaml(str(path))}  # where one partition lands"
        if self.landing.proof == MANIFEST:
            yield f"    manifest: {MANIFEST}  # the producer's word on the state, the version and the row count"
        else:
            yield f"    marker: {_yaml(self.landing.proof)}  # the producer writes this file last"
            yield f"    # With `manifest: {MANIFEST}` in its place, the producer's row count is checked too."
        if options := self.options.model_dump(mode="json", exclude_defaults=True):
            yield f"    format: {_yaml(options)}"

    def _gates(self) -> Iterator[str]:
        yield "quality_gates:"
        for heading, hard in (
            ("hard:  # a failure keeps the previous version", True),
            ("soft:  # a failure publishes with a warning; move a gate up once you trust it", False),
        ):
            yield f"  {heading}"
            for gate in (each for each in self.gates if each.hard == hard):
                yield f"    # {gate.why if gate.why.isprintable() else json.dumps(gate.why)}"
                yield f"    - name: {_yaml(gate.name)}"
                yield f"      dimension: {gate.dimension}"
                yield f"      expression: {_yaml(gate.expression)}"


def _yaml(value: Any) -> str:
    """One line, with quotes only where YAML needs them."""
    style = '"' if isinstance(value, str) and not value.isprintable() else None
    text: str = yaml.safe_dump(
        value, default_style=style, default_flow_style=True, allow_unicode=True, sort_keys=False, width=sys.maxsize
    )
    return text.removesuffix("\n...\n").removesuffix("\n")
