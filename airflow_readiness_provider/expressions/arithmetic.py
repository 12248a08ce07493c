"""The part of a gate that Python computes: arithmetic on measured terms, and the comparison."""

import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import ROUND_HALF_UP, Context, Decimal, localcontext
from typing import Any

from sqlglot import exp

from airflow_readiness_provider.expressions.terms import is_constant
from airflow_readiness_provider.expressions.values import ROUNDING, Inexact, error_of, to_single
from airflow_readiness_provider.partitioning.durations import Duration
from airflow_readiness_provider.partitioning.partitions import Partition

SqlComparison = tuple[type[exp.Expr], exp.Expr, exp.Expr]
COMPARISONS: dict[type[exp.Expr], Callable[[Any, Any], Any]] = {
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
}
_OPERATORS: dict[type[exp.Expr], Callable[[Any, Any], Any]] = {
    exp.Add: operator.add,
    exp.Sub: operator.sub,
    exp.Mul: operator.mul,
    exp.Div: operator.truediv,
}
_OTHERS = (exp.Paren, exp.Neg, exp.Abs, exp.Round, exp.Least, exp.Greatest, exp.Coalesce)
_LEAVES = (exp.Placeholder, exp.Literal, exp.Boolean, exp.Interval, exp.Cast, exp.Column)
_EXACT = Context(prec=80)


class NotComparableError(Exception):
    """An operand is NULL or not finite, or the two sides are of different kinds."""


def comparisons_in(tree: exp.Expr) -> Iterator[SqlComparison]:
    """Comparisons that must all hold for `tree` to hold. BETWEEN gives two."""
    tree = tree.unnest()
    if isinstance(tree, exp.And):
        for part in tree.flatten():
            yield from comparisons_in(part)
    elif isinstance(tree, exp.Between):
        yield exp.GTE, tree.this, tree.args["low"]
        yield exp.LTE, tree.this, tree.args["high"]
    elif type(tree) in COMPARISONS:
        yield type(tree), tree.this, tree.expression


def check_supported(side: exp.Expr) -> None:
    """Raise ValueError for anything outside the terms that `Calculator` cannot compute."""
    for node in side.walk(prune=lambda each: isinstance(each, _LEAVES)):
        if isinstance(node, exp.Interval | exp.Cast):
            _literal(node)
        elif type(node) not in _OPERATORS and not isinstance(node, _OTHERS + _LEAVES):
            clock = isinstance(node, exp.CurrentDate | exp.CurrentTimestamp)
            raise ValueError(
                "a gate does not read the clock, or a rerun would judge differently. Use partition_end."
                if clock
                else f"'{node.key}' cannot stand outside a term. Around terms, use + - * /, abs, round, least, "
                "greatest and coalesce."
            )


def _literal(node: exp.Interval | exp.Cast) -> Any:
    if not isinstance(node.this, exp.Literal):
        raise ValueError("only a literal can be cast, or be an interval, outside a term. Move it inside the aggregate.")
    if isinstance(node, exp.Interval):
        return Duration.parse(f"{node.this.name} {node.text('unit')}")
    if node.to.is_type("date"):
        return date.fromisoformat(node.this.name)
    if node.to.is_type(*exp.DataType.TEMPORAL_TYPES):
        return datetime.fromisoformat(node.this.name)
    raise ValueError("outside a term, only dates and timestamps need a cast. Write the plain number or text.")


@dataclass(frozen=True)
class Calculator:
    """Computes a rule's sides. `values[n]` is the value of term n, and times without a zone are read in `zone`."""

    values: Sequence[Any]
    partition: Partition
    zone: tzinfo

    def value(self, node: exp.Expr) -> Any:
        try:
            with localcontext(_EXACT):
                found = self._value(node)
        except ZeroDivisionError:
            raise NotComparableError("a division by zero") from None
        except (TypeError, ArithmeticError, AttributeError, ValueError):
            raise NotComparableError("its operands do not fit the arithmetic") from None
        if found is None or (isinstance(found, float | Decimal) and not math.isfinite(found)):
            raise NotComparableError(f"an operand is {'NULL' if found is None else found}")
        return found

    def holds(self, comparison: type[exp.Expr], left: Any, right: Any) -> bool:
        try:
            a, b = self._alike(left, right)
            if isinstance(a, float) and abs(a - b) <= error_of(a) + error_of(b):
                a = b
            # Ordering refuses values of different kinds, which `==` would call unequal.
            _ = a < b
            return bool(COMPARISONS[comparison](a, b))
        except (TypeError, ValueError):
            raise NotComparableError(f"{left!r:.40} and {right!r:.40} are not of the same kind") from None

    def _value(self, node: exp.Expr) -> Any:
        if isinstance(node, exp.Placeholder):
            return self.values[int(node.name)]
        if isinstance(node, exp.Literal):
            return node.name if node.is_string else node.to_py()
        if isinstance(node, exp.Boolean):
            return node.this
        if isinstance(node, exp.Interval | exp.Cast):
            return _literal(node)
        if is_constant(node):
            found = getattr(self.partition, node.name.lower().removeprefix("partition_"))
            return found.astimezone(self.zone) if isinstance(found, datetime) else found
        if isinstance(node, exp.Coalesce):
            return next((v for v in map(self._value, node.iter_expressions()) if v is not None), None)
        if isinstance(node, exp.Paren):
            return self._value(node.this)
        return self._apply(node, [self.value(child) for child in node.iter_expressions()])

    def _apply(self, node: exp.Expr, args: list[Any]) -> Any:
        if isinstance(node, exp.Neg | exp.Abs):
            return _signed(node, args[0])
        if isinstance(node, exp.Round):
            return _rounded(*args)
        if isinstance(node, exp.Least | exp.Greatest):
            return min(args) if isinstance(node, exp.Least) else max(args)
        left, right = args
        if isinstance(left, date) and isinstance(node, exp.Add | exp.Sub):
            if isinstance(right, Duration):
                move = right.after if isinstance(node, exp.Add) else right.before
                return move(self._instant(left), self.zone).astimezone(self.zone)
            if not isinstance(left, datetime) and type(right) in (int, date):
                moved = _OPERATORS[type(node)](left, timedelta(days=right) if isinstance(right, int) else right)
                return moved.days if isinstance(moved, timedelta) else moved
        if isinstance(left, str) or isinstance(right, str):
            raise TypeError
        left, right = self._alike(left, right)
        if isinstance(node, exp.Div) and not right:
            raise ZeroDivisionError
        if isinstance(left, Inexact):
            return _float_result(node, left, right)
        return _OPERATORS[type(node)](Decimal(left) if isinstance(node, exp.Div) and type(left) is int else left, right)

    def _alike(self, left: Any, right: Any) -> tuple[Any, Any]:
        if isinstance(left, date) or isinstance(right, date):
            return self._instant(left), self._instant(right)
        if isinstance(left, str) != isinstance(right, str):
            raise TypeError
        if isinstance(left, timedelta | Duration) or isinstance(right, timedelta | Duration):
            return _elapsed(left), _elapsed(right)
        if isinstance(left, float) or isinstance(right, float):
            return _as_floats(left, right)
        return left, right

    def _instant(self, value: Any) -> datetime:
        if isinstance(value, str):
            value = datetime.fromisoformat(value + "-01" if re.fullmatch(r"\d{4}-\d\d", value) else value)
        if not isinstance(value, datetime):
            value = datetime.combine(value, time())
        found: datetime = value if value.tzinfo else value.replace(tzinfo=self.zone)
        return found.astimezone(UTC)


def _as_floats(*values: Any) -> tuple[Inexact, Inexact]:
    """As in DuckDB, an integer or a decimal becomes a FLOAT beside a FLOAT, and all become DOUBLE beside a DOUBLE."""
    single = all(isinstance(each, Inexact) and each.single for each in values if isinstance(each, float))
    left, right = (Inexact(float(each), error_of(each), single) for each in values)
    return left, right


def _float_result(node: exp.Expr, left: Inexact, right: Inexact) -> Inexact:
    """The operands' errors carry over, so the tolerance follows their size even where they cancel."""
    value = _OPERATORS[type(node)](left, right)
    if isinstance(node, exp.Mul):
        error = left.error * abs(right) + right.error * abs(left)
    elif isinstance(node, exp.Div):
        error = (left.error + right.error * abs(value)) / abs(right)
    else:
        error = left.error + right.error
    return Inexact(value, error + abs(value) * ROUNDING, left.single)


def _signed(node: exp.Neg | exp.Abs, value: Any) -> Any:
    found = -value if isinstance(node, exp.Neg) else abs(value)
    if isinstance(value, Inexact):
        return Inexact(found, value.error, value.single)
    return found


def _rounded(value: Any, places: int = 0) -> Decimal:
    """A float is rounded as it is written: 2.675 gives 2.68, though its binary value lies below the half."""
    if isinstance(value, Inexact) and value.single:
        value = next(text for digits in range(1, 10) if to_single(float(text := f"{value:.{digits}g}")) == value)
    return Decimal(str(value)).quantize(Decimal(1).scaleb(-places), ROUND_HALF_UP)


def _elapsed(value: Any) -> Any:
    return timedelta(value.days, value.seconds) if isinstance(value, Duration) else value
