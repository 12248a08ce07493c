"""Measured values: floats that know how far rounding may have moved them, and any value as JSON or text."""

import ctypes
import math
from collections.abc import Iterator, Mapping
from datetime import date, time
from decimal import Decimal
from typing import Any, Self

from pydantic import JsonValue
from sqlglot import exp

from airflow_readiness_provider.expressions.terms import SPREADS, Term, without_filter
from airflow_readiness_provider.schema.types import family, is_numeric

# Engines add floats in no fixed order, so equal sums can differ by this share of what was added.
TOLERANCE = 1e-13
# Past this amount only what rounding is likely to cause is forgiven, so that a cent shows in a large sum.
GENEROUS_UP_TO = 0.001
ROUNDING = 2.0**-53
MAX_TEXT = 200


class Inexact(float):
    """A float that stands for any number within `error` of it. `single` says that its SQL type is FLOAT."""

    error: float
    single: bool

    def __new__(cls, value: float, error: float = 0.0, single: bool = False) -> Self:
        if single:
            value = to_single(value)
        if abs(value) <= error < math.inf:
            # All that a difference has left is noise. As an exact zero, it lies below any limit that a gate sets.
            value, error = 0.0, 0.0
        number = super().__new__(cls, value)
        number.error = error
        number.single = single
        return number


def to_single(value: float) -> float:
    """The nearest FLOAT."""
    return ctypes.c_float(value).value


def error_of(value: Any) -> float:
    """How far rounding may have moved a number. Integers and decimals are exact."""
    if isinstance(value, Inexact):
        return value.error
    if isinstance(value, float):
        return _error(abs(value), 1)
    return 0.0


def _error(size: float, rows: int) -> float:
    likely = size * ROUNDING * (1 + math.sqrt(rows))
    return min(size * TOLERANCE, max(likely, GENEROUS_UP_TO))


def probes(term: Term, columns: Mapping[str, str]) -> tuple[exp.Expr, ...]:
    """The aggregate that `measured` needs beside a bound term, if the term's value may be a float."""
    if term.kind != "aggregate":
        return ()
    whole = term.args[0].copy()
    call = without_filter(whole)
    if not _may_be_float(call.this, columns):
        return ()
    if isinstance(call, exp.Sum | exp.Avg):
        summed = call.this
        if isinstance(summed, exp.Distinct):
            summed = summed.expressions[0]
        summed.replace(_size(summed.copy()))
        return (whole,)
    return (exp.Typeof(this=whole),)


def measured(term: Term, value: Any, rows: int, probe: Any = None) -> Any:
    """A term's value over `rows` rows, with what its probe found: the size of what was added up, or its type."""
    if not isinstance(value, float) or not math.isfinite(value):
        return value
    call = without_filter(term.args[0])
    if isinstance(call, SPREADS):
        return Inexact(value, abs(value) * TOLERANCE)
    if not isinstance(call, exp.Sum | exp.Avg):
        return Inexact(value, error_of(value), single=probe == "FLOAT")
    if probe is None or not math.isfinite(probe):
        return Inexact(value, _error(abs(value), rows))
    return Inexact(value, _error(probe, rows))


def _may_be_float(value: exp.Expr, columns: Mapping[str, str]) -> bool:
    """Whether the value is computed from numbers alone, and a float or a quotient is among them."""
    parts = list(_operands(value))
    kinds = [columns[each.name] for each in parts if isinstance(each, exp.Column)]
    kinds += [each.to.sql("duckdb") for each in parts if isinstance(each, exp.Cast)]
    if not all(map(is_numeric, kinds)) or any(isinstance(each, exp.Interval) for each in parts):
        return False
    return "float" in map(family, kinds) or any(isinstance(each, exp.Div) for each in parts)


def _operands(value: exp.Expr) -> Iterator[exp.Expr]:
    """The value and its parts, without conditions and without what a cast starts from."""
    if isinstance(value, exp.Predicate):
        return
    yield value
    if isinstance(value, exp.Cast):
        return
    for part in value.iter_expressions():
        if not (isinstance(value, exp.If | exp.Case) and part.arg_key == "this"):
            yield from _operands(part)


def _size(value: exp.Expr) -> exp.Expr:
    """The value as it would be if none of its summands cancelled another."""
    value = value.unnest()
    if isinstance(value, exp.Add | exp.Sub):
        return exp.Add(this=_size(value.this), expression=_size(value.expression))
    return exp.Abs(this=exp.cast(value, "double"))


def to_json(value: Any) -> JsonValue:
    """JSON has no NaN or infinity, so these become text."""
    if value is None or isinstance(value, bool | int):
        return value
    if isinstance(value, float | Decimal):
        if not math.isfinite(value):
            return str(float(value))
        return int(value) if isinstance(value, Decimal) and value == int(value) else float(value)
    if isinstance(value, date | time):
        return value.isoformat()
    text = str(value)
    return text if len(text) <= MAX_TEXT else text[:MAX_TEXT] + "…"


def format_value(value: Any) -> str:
    plain = to_json(value)
    if isinstance(plain, bool) or not isinstance(plain, int | float):
        return str(plain)
    return f"{plain:,}" if isinstance(plain, int) else f"{plain:,.12g}"
