"""The measures of a partition's columns, which `anomaly_count` compares with those of earlier partitions.

Each column has two metrics. `counts(a)` holds counts and averages of many rows, and goes into the ledger. `values(a)`
may hold a value of a row, and is kept with the version. Counts of zero are left out.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any

from pydantic import JsonValue
from sqlglot import exp

from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.errors import QueryError
from airflow_readiness_provider.expressions.syntax import constant
from airflow_readiness_provider.expressions.terms import STAGED, Measurement, Rule, Term, Unmeasured
from airflow_readiness_provider.gates import plan
from airflow_readiness_provider.gates.learning import contents
from airflow_readiness_provider.gates.learning.contents import WHOLE_ROWS, Contents
from airflow_readiness_provider.gates.measure import Meter
from airflow_readiness_provider.gates.sensitive import hidden_among
from airflow_readiness_provider.models import digest
from airflow_readiness_provider.schema.types import NUMBERS, TIMES, Columns, family

ROWS_IN_AN_AVERAGE = 10
# More distinct whole numbers than this are a quantity, and no categories.
MAX_CODES = 12
MAX_FORMS, MAX_LABELS, MAX_KEYS = 50, 20, 2
_KINDS = dict.fromkeys(NUMBERS, "numbers") | dict.fromkeys(TIMES, "times")
_KINDS |= {"text": "texts", "uuid": "texts", "boolean": "truth values"}
_CALENDAR = {
    "year": ("%Y",),
    "month": ("%m", "%B", "%b"),
    "week": ("%V", "%G-W%V", "%G%V"),
    "day": ("%d", "%j"),
    "weekday": ("%u", "%w", "%A", "%a"),
}
_SIZE = "abs(cast(:c as double))"
_AGGREGATES = {
    "zeros": "count(case when :c = 0 then 1 end)",
    "negatives": "count(case when :c < 0 then 1 end)",
    "not_finite": f"count(case when not {_SIZE} < 1e308 then 1 end)",
    "size": "avg({logarithm})",
    "size_spread": "stddev_pop({logarithm})",
    "largest": "max({logarithm})",
    "far_off": "count(case when :c < date '1970-01-03' or :c >= date '2060-01-01' then 1 end)",
    "early": "count(case when :c < :start then 1 end)",
}

Facts = dict[str, Any]


def facts_of(metrics: Mapping[str, Any], name: str) -> Facts | None:
    """All that was measured of one column, with the partition's `rows`. None if it was not measured."""
    counts = metrics.get(f"counts({name.lower()})")
    if counts is None:
        return None
    return {"rows": metrics["row_count"], **counts, **metrics.get(f"values({name.lower()})", {})}


def measured_columns(metrics: Mapping[str, Any]) -> list[str]:
    return [key[len("counts(") : -1] for key in metrics if key.startswith("counts(")]


def watched(rule: Rule, columns: Columns, partition_column: str) -> list[str]:
    """The columns that the rule watches, as it or `columns` name them."""
    if named := rule.terms[0].args:
        return [each.name for each in named]
    names = [name for name in columns if name.lower() != partition_column.lower()]
    return [*names, WHOLE_ROWS] if contents.row_columns(columns) else names


@dataclass(frozen=True)
class Profile:
    """The metrics of the columns `names`. It is `whole` if these are all, and `labels` are the categories by hash."""

    rows: int
    names: tuple[str, ...]
    whole: bool
    counts: dict[str, JsonValue]
    values: dict[str, JsonValue]
    labels: Mapping[str, str]

    @property
    def metrics(self) -> dict[str, JsonValue]:
        return {"row_count": self.rows, **self.counts, **self.values}


class Profiler:
    """Measures the columns of one rule. Its `terms` go into the gates' scan, and `profile` does the rest."""

    def __init__(self, meter: Meter, contract: Contract, rule: Rule, rows: int, hidden: frozenset[str]) -> None:
        self._meter, self._rows, self._rule = meter, rows, rule
        self._shows_values = bool(contract.quality_gates.samples)
        self._columns = meter.engine.columns(STAGED)
        self._hidden = hidden_among(self._columns, hidden)
        self._fault: str | None = None
        names = watched(rule, self._columns, contract.asset.partition_column) if rows else []
        try:
            if rows and rule.terms[0].args:
                names = [each.name for each in meter.bind(rule.terms[0]).args]
        except QueryError as error:
            names, self._fault = [], str(error)
        self._terms = {name: dict(self._terms_of(name)) for name in names}

    @property
    def terms(self) -> list[Term]:
        return [term for terms in self._terms.values() for term in terms.values()]

    def _family(self, name: str) -> str:
        return family(self._columns[name]) if name != WHOLE_ROWS else "rows"

    def _terms_of(self, name: str) -> Iterator[tuple[str, Term]]:
        if name == WHOLE_ROWS:
            return
        yield "nulls", Term("null_count", args=(plan.column(name),))
        kind, wanted = self._family(name), []
        given: dict[str, exp.Expr] = {"c": plan.column(name)}
        if kind in NUMBERS:
            wanted = ["zeros", "negatives", *([] if kind == "integer" else ["not_finite"])]
            wanted += [] if name.lower() in self._hidden else ["size", "size_spread", "largest"]
        elif kind in TIMES:
            wanted = ["far_off"]
            if self._meter.partitioning.partitioned:
                wanted, given["start"] = [*wanted, "early"], self._start(kind)
        for key in wanted:
            aggregate = _parsed(key, is_finite=kind == "integer").copy()
            for each in list(aggregate.find_all(exp.Placeholder)):
                each.replace(given[each.name].copy())
            yield key, Term("bound", args=(aggregate,))

    def _start(self, kind: str) -> exp.Expr:
        partition, partitioning = self._meter.partition, self._meter.partitioning
        if kind == "timestamptz":
            return constant("partition_start", partition, partitioning)
        local = partition.start.astimezone(partitioning.zone).replace(tzinfo=None)
        return exp.cast(exp.Literal.string(str(local.date() if kind == "date" else local)), kind)

    def profile(self, found: Mapping[Term, Measurement]) -> Profile | Unmeasured:
        """`found` has the measurements of `terms`."""
        if self._fault:
            return Unmeasured(self._fault)
        counts: dict[str, Facts] = {name: {} for name in self._terms}
        values: dict[str, Facts] = {name: {} for name in self._terms}
        for name, terms in self._terms.items():
            scanned = {}
            for key, term in terms.items():
                if isinstance(measurement := found[term], Unmeasured):
                    return Unmeasured(f"`{name}` could not be measured: {measurement.reason}")
                scanned[key] = measurement.value
            self._add_scanned(name, scanned, counts[name], values[name])
        try:
            looked_at = [name for name in counts if self._family(name) in (*contents.LISTED, *NUMBERS, "rows")]
            held = contents.contents_of(self._meter.engine, looked_at, self._hidden, self._rows)
        except QueryError as error:
            return Unmeasured(str(error))
        for name, each in held.items():
            self._add_contents(name, each, counts[name], values[name])
        for name, repeats in self._repeats(held).items():
            counts[name]["repeats"] = repeats
        return Profile(
            self._rows,
            tuple(counts),
            not self._rule.terms[0].args,
            {f"counts({name.lower()})": each for name, each in counts.items()},
            {f"values({name.lower()})": each for name, each in values.items() if each},
            {_hashed(label): label for each in held.values() for label in each.values},
        )

    def _add_scanned(self, name: str, scanned: Facts, counts: Facts, values: Facts) -> None:
        size, spread, largest = (scanned.pop(key, None) for key in ("size", "size_spread", "largest"))
        counts |= {key: int(each) for key, each in scanned.items() if each}
        # The type of a column of nothing but NULLs is a guess.
        if self._family(name) in _KINDS and counts.get("nulls", 0) < self._rows:
            counts["kind"] = _KINDS[self._family(name)]
        if size is not None:
            sized = self._rows - sum(counts.get(key, 0) for key in ("nulls", "zeros", "not_finite"))
            pair = [round(float(size), 4), round(float(spread or 0), 4)]
            (counts if sized >= ROWS_IN_AN_AVERAGE and pair[1] else values)["size"] = pair
            values["largest"] = round(float(largest), 6)

    def _add_contents(self, name: str, held: Contents, counts: Facts, values: Facts) -> None:
        if not held.rows:
            return
        counts |= {"seen": held.rows, "distinct": held.distinct, **held.shapes}
        if self._family(name) in contents.TEXTS:
            mean = held.length / held.rows
            pair = [round(mean, 4), round(math.sqrt(max(held.length_squares / held.rows - mean**2, 0)), 4)]
            if held.distinct >= ROWS_IN_AN_AVERAGE:
                counts["length"] = pair
            elif name.lower() not in self._hidden:
                values["length"] = pair
        if held.forms:
            values["forms"] = dict(held.forms.most_common(MAX_FORMS))
        if parts := self._calendar_parts(held.values):
            values["calendar"] = parts
        most = min(held.rows / 2, MAX_CODES if self._family(name) == "integer" else contents.MAX_LISTED)
        if held.values and held.distinct <= most:
            values["categories"] = {_hashed(label): rows for label, rows in held.values.most_common()}
            if self._shows_values:
                values["labels"] = [label for label, _ in held.values.most_common(MAX_LABELS)]

    def _calendar_parts(self, values: Counter[str]) -> list[str]:
        """The parts of the partition's date that these values could be, or hold as a file's name may, in any zone."""
        partition, partitioning = self._meter.partition, self._meter.partitioning
        if not 0 < len(values) <= 3 or not partitioning.partitioned:
            return []
        day = timedelta(hours=23)
        ends = (partition.start - day, partition.start, partition.end + day - timedelta(minutes=1))
        times = [each.astimezone(partitioning.zone) for each in ends]
        spellings = [(part, [f"{t:{form}}" for t in times]) for part, forms in _CALENDAR.items() for form in forms]
        spellings += [("quarter", [f"{q}{(t.month + 2) // 3}" for t in times]) for q in ("", "Q")]
        spellings += [("weekday", [str(t.weekday()) for t in times])]
        found = {each.lstrip("0") for each in values}
        parts = {part for part, texts in spellings if found <= {each.lstrip("0") for each in texts}}
        digits = [re.sub(r"\D", "", each) for each in values]
        if all(any(f"{t:%Y%m}" in each for t in times) for each in digits):
            parts.add("month")
        return sorted(parts)

    def _repeats(self, held: Mapping[str, Contents]) -> dict[str, int]:
        """A sample hardly ever has both rows of one key, so the columns that look like keys are counted in full."""
        if self._rows <= contents.sample_size(self._columns):
            return {}
        keys = [name for name, each in held.items() if each.distinct >= max(0.98 * each.rows, 1)]
        keys = [name for name in keys if self._family(name) in contents.LISTED][:MAX_KEYS]
        terms = {name: Term("duplicate_count", args=(plan.column(name),)) for name in keys}
        found = self._meter.measure(terms.values())
        return {
            name: int(each.value) for name, term in terms.items() if not isinstance(each := found[term], Unmeasured)
        }


@cache
def _parsed(key: str, *, is_finite: bool) -> exp.Expr:
    """In PostgreSQL, a decimal can be NaN too."""
    logarithm = f"ln(nullif({_SIZE}, 0))"
    finite = f"case when {_SIZE} < 1e308 then {logarithm} end"
    return exp.condition(_AGGREGATES[key].format(logarithm=logarithm if is_finite else finite))


def _hashed(label: str) -> str:
    return digest(label)[:8]
