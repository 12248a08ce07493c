"""Gates that a sample passes and that a broken delivery would fail.

One sample is thin evidence, so only the key blocks. The other gates warn until their owner makes them hard.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot.dialects.duckdb import DuckDB

from airflow_readiness_provider import quoting
from airflow_readiness_provider.contract.gates import Dimension
from airflow_readiness_provider.expressions.terms import CONSTANTS
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.scaffold.profile import ColumnProfile, Profile
from airflow_readiness_provider.schema.types import family, is_numeric

MAX_OF_A_KIND = 5
MAX_IN_A_GATE = 20
ROWS_FOR_A_CHOICE = 10
_KEY = re.compile(r"(^|[\W_])(id|key|uuid|guid|sku|number|no)$|(?-i:[a-z]I[dD])$", re.IGNORECASE)
_PERSONAL = re.compile(
    r"e-?mail|phone|passw|secret|token|ssn|iban|birth|address|(first|last|full).?name", re.IGNORECASE
)
# DuckDB reserves these, and sqlglot does not know them as keywords.
_RESERVED = {"check", "group", "order", "primary", "foreign", "to", "do", "only", "both", "cast", "leading", "trailing"}


@dataclass(frozen=True)
class Suggestion:
    name: str
    dimension: Dimension
    expression: str
    why: str
    hard: bool = False


def identifier(name: str) -> str:
    """In quotes only where SQL or the gates' own words need them."""
    taken = name.upper() in DuckDB.Tokenizer.KEYWORDS or name.lower() in (*_RESERVED, *CONSTANTS, "row_count")
    return name if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) and not taken else quoting.name(name)


def looks_personal(column: ColumnProfile) -> bool:
    return bool(_PERSONAL.search(column.name))


def suggest_gates(sample: Profile, partition: Partition | None, season: str) -> list[Suggestion]:
    """`partition` is the sample's own, if that is known."""
    whole = [each for each in sample.columns if each.filled == sample.rows]
    key = next((each for each in whole if each.distinct == sample.rows and _KEY.search(each.name)), None)
    gates = []
    if key:
        name, why = identifier(key.name), f"{key.name} looks like the key: every row has its own."
        gates.append(Suggestion("unique_key", "uniqueness", f"duplicate_count({name}) = 0", why, hard=True))
        gates.append(Suggestion("has_key", "completeness", f"null_count({name}) = 0", "No row lacks it.", hard=True))
    if others := [identifier(each.name) for each in whole if each is not key][:MAX_IN_A_GATE]:
        expression = f"null_count({', '.join(others)}) = 0"
        gates.append(Suggestion("complete", "completeness", expression, "No row lacks these.", hard=not key))
    for kind in (_mostly_filled(sample), _not_negative(sample), _known_values(sample), _on_time(sample, partition)):
        gates += list(kind)[:MAX_OF_A_KIND]
    why = f"The sample has {sample.rows:,} rows. This is skipped until three like partitions are published."
    return [*gates, Suggestion("usual_volume", "completeness", f"within_band(row_count, '{season}', 0.5)", why)]


def _mostly_filled(sample: Profile) -> Iterator[Suggestion]:
    for column in sample.columns:
        rate = 1 - column.filled / sample.rows
        if 0 < rate < 0.4:
            expression = f"null_rate({identifier(column.name)}) <= {math.ceil(rate * 40 + 0.5) / 20}"
            yield Suggestion(_name(column, "mostly_filled"), "completeness", expression, f"{rate:.1%} are NULL.")


def _not_negative(sample: Profile) -> Iterator[Suggestion]:
    for column in sample.columns:
        measure = is_numeric(column.type) and not _KEY.search(column.name) and not looks_personal(column)
        if measure and column.distinct > 1 and column.lowest is not None and column.lowest >= 0:
            expression = f"violation_count({identifier(column.name)} >= 0) = 0"
            why = f"From {column.lowest} to {column.highest}."
            yield Suggestion(_name(column, "not_negative"), "accuracy", expression, why)


def _known_values(sample: Profile) -> Iterator[Suggestion]:
    for column in sample.columns:
        repeated = 1 < len(column.choices) <= column.filled / ROWS_FOR_A_CHOICE
        short = all(len(each) <= 40 and each.isprintable() for each in column.choices)
        if family(column.type) == "text" and repeated and short and not looks_personal(column):
            values = ", ".join(map(quoting.literal, column.choices))
            expression = f"violation_count({identifier(column.name)} in ({values})) = 0"
            yield Suggestion(_name(column, "known"), "validity", expression, "No other value occurs.")


def _on_time(sample: Profile, partition: Partition | None) -> Iterator[Suggestion]:
    for column in sample.columns:
        timed = family(column.type).startswith("timestamp") and column.lowest is not None
        if (
            partition
            and timed
            and partition.start.timestamp() <= column.lowest <= column.highest < partition.end.timestamp()
        ):
            name = identifier(column.name)
            expression = f"violation_count({name} >= partition_start and {name} < partition_end) = 0"
            yield Suggestion(_name(column, "in_partition"), "timeliness", expression, f"All lie in {partition}.")


def _name(column: ColumnProfile, ending: str) -> str:
    return f"{column.name[:150]}_{ending}"
