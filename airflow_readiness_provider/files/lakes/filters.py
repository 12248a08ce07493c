"""A condition on rows, applied to rows themselves and to the bounds that a table keeps for its files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

Columns = Mapping[str, pa.Array]


@dataclass(frozen=True)
class Bounds:
    """One column's least and greatest value in each of some files. NULL stands for what the table does not know.

    :param filled: true if every row has a value, and false if none has
    """

    low: pa.Array
    high: pa.Array
    filled: pa.Array

    @classmethod
    def of_values(cls, values: pa.Array) -> "Bounds":
        return cls(values, values, values.is_valid())


@dataclass(frozen=True)
class Filter:
    """A condition of the kind that `PartitionColumn` makes, which compares columns with constants.

    :param condition: None for all rows
    :param columns: those that it names
    """

    condition: exp.Expr | None = None
    columns: Sequence[str] = ()

    def may_hold(self, bounds: Mapping[str, Bounds], count: int) -> pa.Array:
        """For each of `count` files, false if it has no such row."""
        low, high = _ends(bounds)
        return self._of_files(bounds, low, high, count).fill_null(True)

    def holds_all(self, bounds: Mapping[str, Bounds], count: int) -> pa.Array:
        """For each of `count` files, true if it has no other row."""
        low, high = _ends(bounds)
        return self._of_files(bounds, high, low, count).fill_null(False)

    def holds(self, values: Columns, count: int) -> pa.Array:
        """For each of `count` rows, whether the condition is true."""
        return self._of_files({}, values, values, count).fill_null(False)

    def sql(self) -> str | None:
        """With bare texts for dates and times, which an engine reads in the column's own type."""
        if self.condition is None:
            return None
        return self.condition.transform(_uncast).sql()

    def _of_files(self, bounds: Mapping[str, Bounds], below: Columns, above: Columns, count: int) -> pa.Array:
        if self.condition is None:
            return pa.repeat(True, count)
        filled = (each.filled for each in bounds.values())
        return reduce(pc.and_kleene, filled, _evaluate(self.condition, below, above))


def _ends(bounds: Mapping[str, Bounds]) -> tuple[Columns, Columns]:
    return {name: each.low for name, each in bounds.items()}, {name: each.high for name, each in bounds.items()}


def _uncast(node: exp.Expr) -> exp.Expr:
    inner: exp.Expr = node.this if isinstance(node, exp.Cast) else node
    return inner


def _evaluate(node: exp.Expr, below: Columns, above: Columns) -> pa.Array:
    """An upper limit is tested on a column's values in `below`, and a lower limit on those in `above`.

    NOT and LIKE mean something only where the two are the same.
    """
    if isinstance(node, exp.Paren):
        return _evaluate(node.this, below, above)
    if isinstance(node, exp.Not):
        return pc.invert(_evaluate(node.this, below, above))
    if isinstance(node, exp.And | exp.Or):
        join = pc.and_kleene if isinstance(node, exp.And) else pc.or_kleene
        return join(_evaluate(node.this, below, above), _evaluate(node.expression, below, above))
    name = _uncast(node.this).name
    low, high = below[name], above[name]
    if isinstance(node, exp.Like):
        return pc.match_like(low, node.expression.name)
    if isinstance(node, exp.GTE):
        return pc.greater_equal(high, _constant(node.expression, high.type))
    if isinstance(node, exp.LT):
        return pc.less(low, _constant(node.expression, low.type))
    assert isinstance(node, exp.In), node
    values = [_constant(each, low.type) for each in node.expressions]
    if low is high and all(each.type == low.type for each in values):
        return pc.if_else(low.is_valid(), pc.is_in(low, pa.array(values, low.type)), None)
    among = (pc.and_kleene(pc.less_equal(low, each), pc.greater_equal(high, each)) for each in values)
    return reduce(pc.or_kleene, among, pa.repeat(False, len(low)))


def _constant(node: exp.Expr, kind: pa.DataType) -> pa.Scalar:
    """A number may be too large for the column, so it keeps a type of its own."""
    value = _uncast(node).to_py()
    return pa.scalar(value).cast(kind) if isinstance(value, str) else pa.scalar(value)
