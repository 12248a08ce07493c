"""A first contract and its DAG as commented text, with gates that the sample passes and a broken delivery would fail.

One sample is thin evidence, so only the key blocks. The other gates warn until their owner makes them hard.
"""

import json
import math
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.contract.gates import Dimension, Gate
from airflow_readiness_provider.contract.short_forms import identifier
from airflow_readiness_provider.errors import UsageError
from airflow_readiness_provider.files.settings import constant_codes
from airflow_readiness_provider.models import validated
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning
from airflow_readiness_provider.scaffold.landing import Landing, literal
from airflow_readiness_provider.scaffold.sample import ColumnProfile, Profile
from airflow_readiness_provider.schema.formats import FileFormat
from airflow_readiness_provider.schema.types import family, is_numeric

_SCHEDULES = {"day": "0 6 * * *", "week": "0 6 * * 1", "month": "0 6 1 * *"}
_DAG = '''"""An Airflow DAG that waits for each partition of {name}, gates it and publishes it."""

from pathlib import Path

from airflow_readiness_provider import build_dag

# A run looks for its input once a minute, and fails if it is still not complete after six hours.
dag = build_dag(Path(__file__).with_name("{name}.yaml"), poke_interval=60, timeout=6 * 3600)
'''
MAX_OF_A_KIND = 5
MAX_IN_A_GATE = 20
ROWS_FOR_A_CHOICE = 10
_KEY = re.compile(r"(^|[\W_])(id|key|uuid|guid|sku|number|no)$|(?-i:[a-z]I[dD])$", re.IGNORECASE)
_PERSONAL = re.compile(
    r"e-?mail|phone|passw|secret|token|ssn|iban|birth|address|(first|last|full).?name", re.IGNORECASE
)


@dataclass(frozen=True)
class Suggestion:
    """A suggested gate's `keys` as they are written, with the comment that says `why`."""

    keys: dict[str, Any]
    why: str
    hard: bool = False

    @property
    def gate(self) -> Gate:
        return validated(Gate, self.keys, "a suggested gate")


_LEARNING = (
    Suggestion(
        {"name": "usual_volume", "dimension": "completeness", "expression": "within_band(row_count, 'auto')"},
        "Learns how many rows are usual. It is skipped until 7 earlier partitions are published.",
    ),
    Suggestion(
        {"name": "nothing_unusual", "expression": "anomaly_count() = 0"},
        "Learns in the same way what is usual in every column, and names what moved.",
    ),
)


@dataclass(frozen=True)
class Draft:
    """All that goes into a first contract and its DAG."""

    owner: str
    partitioning: Partitioning
    landing: Landing
    options: FileFormat
    sample: Profile
    gates: list[Suggestion]

    def write(self, folder: Path) -> tuple[Path, Path]:
        """Write the contract and the DAG: both or neither, and never over a file."""
        self._check_grain()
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

    def _check_grain(self) -> None:
        """The path names one place for each partition, so the feed must have just that."""
        landing, own = self.landing, self.partitioning
        starts = [each.replace(tzinfo=own.zone) for each in landing.neighbours]
        too_coarse = any(own.containing(each).start != each.astimezone(UTC) for each in starts)
        too_fine = own.minutes is not None and (landing.grain == "day" or own.minutes < 60)
        if starts and own.grain != landing.grain and (too_coarse or too_fine):
            raise UsageError(
                f"The feed of {landing.sample} is dated by the {landing.grain}, which does not fit --grain "
                f"{own.grain}. Leave that out. Then change the asset's grain in the contract, and give the input "
                f"'partitioning: {landing.grain}'."
            )

    def _asset(self) -> Iterator[str]:
        name, grain = self.landing.name, self.partitioning.grain
        schedule = _SCHEDULES.get(grain, "15 * * * *")
        yield f"# Drafted by `readiness init` from {self.sample.rows:,} rows. Keep what must hold for every partition."
        yield "asset:"
        yield f"  id: {_yaml(name)}"
        yield f"  owner: {_yaml(self.owner)}  # named in alerts"
        yield f"  partitioning: {_yaml({'grain': grain, 'timezone': self.partitioning.timezone})}"
        yield f'  schedule: "{schedule}"  # each run takes the partitions that ended since the run before'
        yield f"  store: warehouse/{name}  # a folder beside this file, s3://bucket/prefix, or {{conn_id, table}}"
        yield "  # sla: 8h  # a partition is due this long after it ends"
        if not self._can_use_dt:
            yield "  partition_column: partition_dt  # added to the rows, as their own dt is not the partition's key"
        yield f"  sql: {_yaml(f'select * from {identifier(name)}')}"
        yield "  columns:  # a missing column, or one whose values no longer fit its type, blocks; a new one warns"
        for column in self.sample.columns:
            fields = {"type": column.type, "sensitive": True} if _looks_personal(column) else column.type
            doubt = "" if column.filled else "  # empty in the sample, so check this type"
            yield f"    {_yaml(column.name)}: {_yaml(fields)}{doubt}"

    @property
    def _can_use_dt(self) -> bool:
        own = next((each for each in self.sample.columns if each.name.lower() == "dt"), None)
        if own is None:
            return True
        start = self.landing.start
        keyed = own.filled == self.sample.rows and own.type == "DATE" and len(own.choices) == 1
        return keyed and self.partitioning.grain == "day" and (not start or own.choices[0] == str(start.date()))

    def _input(self, folder: Path) -> Iterator[str]:
        yield "dependencies:"
        yield f"  - name: {_yaml(self.landing.name)}  # its table name in sql and in gates"
        if self.landing.path:
            template = self.landing.path
            for code, (_, constant) in constant_codes(template, self.partitioning).items():
                template = re.sub(rf"{code}(?=[^{{}}]*}})", constant, template)
            path = Path(template)
            with suppress(ValueError):
                path = path.relative_to(literal(str(folder.absolute())))
            yield f"    path: {_yaml(str(path))}  # where its partitions land"
        yield f"    # {self.landing.proof.why}"
        for key, value in self.landing.proof.keys.items():
            yield f"    {key}: {_yaml(value)}"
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
                for index, (key, value) in enumerate(gate.keys.items()):
                    yield f"    {' ' if index else '-'} {key}: {_yaml(value)}"


def _yaml(value: Any) -> str:
    """One line, with quotes only where YAML needs them."""
    texts = value if isinstance(value, list) else [value]
    style = '"' if any(isinstance(each, str) and not each.isprintable() for each in texts) else None
    text: str = yaml.safe_dump(
        value, default_style=style, default_flow_style=True, allow_unicode=True, sort_keys=False, width=sys.maxsize
    )
    return text.removesuffix("\n...\n").removesuffix("\n")


def suggest_gates(sample: Profile, partition: Partition | None) -> list[Suggestion]:
    """Gates that the sample passes. `partition` is the sample's own, if that is known."""
    whole = [each for each in sample.columns if each.filled == sample.rows]
    key = next((each for each in whole if each.distinct == sample.rows and _KEY.search(each.name)), None)
    gates = []
    if key:
        gates.append(
            Suggestion({"unique": key.name}, f"{key.name} looks like the key: every row has its own.", hard=True)
        )
        gates.append(Suggestion({"columns": key.name}, "No row lacks it.", hard=True))
    if others := [each.name for each in whole if each is not key][:MAX_IN_A_GATE]:
        gates.append(Suggestion({"columns": others}, "No row lacks these.", hard=not key))
    for kind in (_mostly_filled(sample), _not_negative(sample), _known_values(sample), _on_time(sample, partition)):
        gates += list(kind)[:MAX_OF_A_KIND]
    return _with_distinct_names([*gates, *_LEARNING])


def _with_distinct_names(gates: list[Suggestion]) -> list[Suggestion]:
    """The gates of `a b` and `a_b` would derive the same name."""
    named: dict[str, Suggestion] = {}
    for each in gates:
        first = name = each.gate.name
        numbers = count(2)
        while name in named:
            name = f"{first}_{next(numbers)}"
        named[name] = each if name == first else replace(each, keys=each.keys | {"name": name})
    return list(named.values())


def _written_out(name: str, dimension: Dimension, expression: str, why: str) -> Suggestion:
    return Suggestion({"name": name, "dimension": dimension, "expression": expression}, why)


def _mostly_filled(sample: Profile) -> Iterator[Suggestion]:
    for column in sample.columns:
        rate = 1 - column.filled / sample.rows
        if 0 < rate < 0.4:
            expression = f"null_rate({identifier(column.name)}) <= {math.ceil(rate * 40 + 0.5) / 20}"
            yield _written_out(_name(column, "mostly_filled"), "completeness", expression, f"{rate:.1%} are NULL.")


def _not_negative(sample: Profile) -> Iterator[Suggestion]:
    for column in sample.columns:
        measure = is_numeric(column.type) and not _KEY.search(column.name) and not _looks_personal(column)
        if measure and column.distinct > 1 and column.lowest is not None and column.lowest >= 0:
            yield Suggestion({"column": column.name, "min": 0}, f"From {column.lowest} to {column.highest}.")


def _known_values(sample: Profile) -> Iterator[Suggestion]:
    for column in sample.columns:
        repeated = 1 < len(column.choices) <= column.filled / ROWS_FOR_A_CHOICE
        short = all(len(each) <= 40 and each.isprintable() for each in column.choices)
        if family(column.type) == "text" and repeated and short and not _looks_personal(column):
            yield Suggestion({"column": column.name, "accepted_values": list(column.choices)}, "No other value occurs.")


def _on_time(sample: Profile, partition: Partition | None) -> Iterator[Suggestion]:
    if partition is None:
        return
    for column in sample.columns:
        timed = family(column.type).startswith("timestamp") and column.lowest is not None
        if timed and partition.start.timestamp() <= column.lowest <= column.highest < partition.end.timestamp():
            name = identifier(column.name)
            expression = f"violation_count({name} >= partition_start and {name} < partition_end) = 0"
            yield _written_out(_name(column, "in_partition"), "timeliness", expression, f"All lie in {partition}.")


def _name(column: ColumnProfile, ending: str) -> str:
    return f"{column.name[:150]}_{ending}"


def _looks_personal(column: ColumnProfile) -> bool:
    return bool(_PERSONAL.search(column.name))
