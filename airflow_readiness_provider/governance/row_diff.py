"""Compares the rows of the tables `before` and `after` inside an engine. Only counts and samples come back.

Rows are grouped and not joined, so NULL and NaN equal themselves, and a repeated key multiplies nothing.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

import sqlglot
from pydantic import Field, JsonValue
from sqlglot import exp

from airflow_readiness_provider.expressions.values import to_json
from airflow_readiness_provider.gates import plan
from airflow_readiness_provider.gates.measure import Engine
from airflow_readiness_provider.gates.samples import MAX_COLUMNS
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.schema.types import family, is_numeric

BEFORE, AFTER = "before", "after"
Row = dict[str, Any]


@dataclass(frozen=True)
class Shared:
    """A column of both versions: its name and type in each, and the name that the queries give it."""

    alias: str
    names: tuple[str, str]
    types: tuple[str, str]

    @property
    def name(self) -> str:
        return self.names[1]

    def select(self, side: int) -> str:
        kinds, value = set(map(family, self.types)), plan.column(self.names[side])
        comparable = (len(kinds) == 1 and kinds != {"json"}) or all(map(is_numeric, self.types))
        return f"{(value if comparable else exp.cast(value, 'text')).sql('duckdb')} as {self.alias}"


def shared_columns(before: Mapping[str, str], after: Mapping[str, str]) -> list[Shared]:
    earlier = {name.lower(): name for name in before}
    pairs = [(earlier[name.lower()], name) for name in after if name.lower() in earlier]
    return [Shared(f"c{index}", (old, new), (before[old], after[new])) for index, (old, new) in enumerate(pairs)]


@dataclass(frozen=True)
class RowDiff:
    """Without a `key`, a row is its own key, so it can be added or removed but not changed."""

    columns: Sequence[Shared]
    key: Sequence[Shared]
    hidden: frozenset[str]

    def run(self, engine: Engine, rows_after: int, samples: int) -> RowDifference:
        (totals,) = engine.fetch(self._totals())
        gone, come, changed = (int(totals[name] or 0) for name in ("gone", "come", "changed"))
        rows = engine.fetch(self._samples(samples)) if samples and (gone or come) else []
        return RowDifference(
            key=tuple(each.name for each in self.key),
            rows=RowCounts(added=come - changed, removed=gone - changed, changed=changed, unchanged=rows_after - come),
            changed_columns={each.name: int(totals[each.alias]) for each in self._values if totals[each.alias]},
            samples=tuple(self._describe(rows)),
        )

    @property
    def _values(self) -> list[Shared]:
        return [each for each in self.columns if each not in self.key] if self.key else []

    @property
    def _identity(self) -> str:
        return ", ".join(each.alias for each in self.key or self.columns)

    def _surplus(self) -> str:
        """Each distinct row that the versions hold unequally often. `n` is positive if `after` has more of it."""
        names = ", ".join(each.alias for each in self.columns)
        both = " union all ".join(
            f'select {", ".join(each.select(side) for each in self.columns)}, {sign} as n from "{table}"'
            for side, (table, sign) in enumerate(((BEFORE, -1), (AFTER, 1)))
        )
        return f"(select {names}, sum(n) as n from ({both}) as sides group by {names} having sum(n) <> 0) as surplus"

    def _totals(self) -> exp.Query:
        aliases = [each.alias for each in self._values]
        varies = "".join(
            f", count(distinct {c}) + case when count({c}) < count(*) then 1 else 0 end > 1 as {c}" for c in aliases
        )
        counted = "".join(f", count(*) filter (where gone > 0 and come > 0 and {c}) as {c}" for c in aliases)
        return _query(
            "select sum(gone) as gone, sum(come) as come, "
            f"sum(case when gone < come then gone else come end) as changed{counted} from ("
            "select sum(case when n < 0 then -n else 0 end) as gone, "
            f"sum(case when n > 0 then n else 0 end) as come{varies} from {self._surplus()} group by {self._identity}"
            ") as keyed"
        )

    def _samples(self, limit: int) -> exp.Query:
        """For each of the first keys, one row of each version. Sensitive values do not leave the engine."""
        shown = "".join(f", {each.alias}" for each in self._visible(self.columns))
        return _query(
            f"select place, n{shown} from (select n{shown}, dense_rank() over (order by {self._identity}) as place, "
            f"row_number() over (partition by {self._identity}, n > 0 order by n) as nth from {self._surplus()}"
            f") as ranked where place <= {limit} and nth = 1 order by place, n"
        )

    def _visible(self, columns: Sequence[Shared]) -> list[Shared]:
        return [each for each in columns if each.name.lower() not in self.hidden]

    def _describe(self, rows: Sequence[Row]) -> Iterator[RowSample]:
        values = self._visible(self._values if self.key else self.columns)
        for _, group in groupby(rows, lambda row: row["place"]):
            first, *second = group
            key = _spell(first, self._visible(self.key))
            if second:
                differing = [each for each in values if _differs(first[each.alias], second[0][each.alias])]
                yield RowSample(
                    change="changed", key=key, before=_spell(first, differing), after=_spell(second[0], differing)
                )
            elif first["n"] > 0:
                yield RowSample(change="added", key=key, after=_spell(first, values))
            else:
                yield RowSample(change="removed", key=key, before=_spell(first, values))


def _differs(one: object, other: object) -> bool:
    return one != other and repr(one) != repr(other)  # NaN is unequal to itself.


def _spell(row: Row, columns: Sequence[Shared]) -> dict[str, JsonValue]:
    return {each.name: to_json(row[each.alias]) for each in columns[:MAX_COLUMNS]}


def _query(sql: str) -> exp.Query:
    return sqlglot.parse_one(sql, dialect="duckdb", into=exp.Select)


class RowCounts(Record):
    added: int = 0
    removed: int = 0
    changed: int = 0
    unchanged: int = 0


class RowSample(Record):
    """For a changed row, `before` and `after` hold only the columns that differ."""

    change: Literal["added", "removed", "changed"]
    key: dict[str, JsonValue]
    before: dict[str, JsonValue] | None = None
    after: dict[str, JsonValue] | None = None


class RowDifference(Record):
    """Over the columns that both versions have. `changed_columns` counts the keys in which each one changed."""

    key: tuple[str, ...] = ()
    rows: RowCounts
    changed_columns: dict[str, int] = Field(default_factory=dict)
    samples: tuple[RowSample, ...] = ()
