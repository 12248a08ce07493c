"""Finds gates that no data could fail. It refuses only what it can prove, by bounding each side."""

import math
from collections.abc import Sequence

from sqlglot import exp

from airflow_readiness_provider.expressions.arithmetic import comparisons_in
from airflow_readiness_provider.expressions.terms import SPREADS, Rule, Term, canonical, columns_of, without_filter

Bounds = tuple[float, float]
_ANY: Bounds = (-math.inf, math.inf)
_NOT_NEGATIVE = (exp.Count, exp.CountIf, *SPREADS)


def cannot_fail(rule: Rule) -> bool:
    if not rule.terms:
        return True
    if rule.band:
        low, high = _bounds(rule.tree, rule.terms)
        return low == high
    return all(_always(kind, left, right, rule.terms) for kind, left, right in comparisons_in(rule.tree))


def _always(kind: type[exp.Expr], left: exp.Expr, right: exp.Expr, terms: Sequence[Term]) -> bool:
    low, high = _difference(left, right, terms)
    proofs: dict[type[exp.Expr], bool] = {
        exp.EQ: low == high == 0,
        exp.NEQ: low > 0 or high < 0,
        exp.LT: high < 0,
        exp.LTE: high <= 0,
        exp.GT: low > 0,
        exp.GTE: low >= 0,
    }
    return proofs[kind]


def _difference(left: exp.Expr, right: exp.Expr, terms: Sequence[Term]) -> Bounds:
    left, right = left.unnest(), right.unnest()
    if left == right:
        return 0, 0
    (a, b), (c, d) = _bounds(left, terms), _bounds(right, terms)
    low, high = a - d, b - c
    if isinstance(left, exp.Placeholder) and isinstance(right, exp.Placeholder):
        first, second = terms[int(left.name)], terms[int(right.name)]
        low, high = (0 if _at_most(second, first) else low), (0 if _at_most(first, second) else high)
    return low, high


def _at_most(small: Term, large: Term) -> bool:
    """A count never exceeds its table's rows, nor a minimum the maximum of the same values."""
    if small.table != large.table:
        return False
    if large.kind == "row_count":
        return (
            small.marks_rows or small.kind == "duplicate_count" or isinstance(small.aggregate, exp.Count | exp.CountIf)
        )
    low, high = small.aggregate, large.aggregate
    if not isinstance(low, exp.Min) or not isinstance(high, exp.Max):
        return False
    return canonical(low.this) == canonical(high.this)


def _bounds(node: exp.Expr, terms: Sequence[Term]) -> Bounds:
    node = node.unnest()
    if node.is_number:
        return float(node.to_py()), float(node.to_py())
    if isinstance(node, exp.Placeholder):
        return _term_bounds(terms[int(node.name)])
    if isinstance(node, exp.Sub):
        return _difference(node.this, node.expression, terms)
    if isinstance(node, exp.Div) and node.this.unnest() == node.expression.unnest():
        return 1, 1
    if isinstance(node, exp.Neg | exp.Abs):
        low, high = _bounds(node.this, terms)
        return (-high, -low) if isinstance(node, exp.Neg) else (max(0, low, -high), max(high, -low))
    if isinstance(node, exp.Add | exp.Mul | exp.Div):
        (a, b), (c, d) = _bounds(node.this, terms), _bounds(node.expression, terms)
        if isinstance(node, exp.Add):
            return a + c, b + d
        if isinstance(node, exp.Div):
            return (0, math.inf) if a >= 0 and c >= 0 else _ANY
        products = [x * y if x and y else 0 for x in (a, b) for y in (c, d)]
        return min(products), max(products)
    return _ANY


def _term_bounds(term: Term) -> Bounds:
    if term.aggregate:
        return (0, math.inf) if isinstance(without_filter(term.aggregate), _NOT_NEGATIVE) else _ANY
    if term.kind.startswith("violation_") and _never_false(term.args[0]):
        return 0, 0
    if term.other == term.table and canonical(term.args[0]) == canonical(term.args[1]):
        return 0, 0
    return (0, 1) if term.kind.endswith("_rate") else (0, math.inf)


def _never_false(condition: exp.Expr) -> bool:
    condition = condition.unnest()
    if isinstance(condition, exp.And):
        return all(map(_never_false, condition.flatten()))
    if isinstance(condition, exp.Or):
        parts = [part.unnest() for part in condition.flatten()]
        negated = {canonical(part.this.unnest()) for part in parts if isinstance(part, exp.Not)}
        return any(_never_false(part) or canonical(part) in negated for part in parts)
    allows_equal = isinstance(condition, exp.EQ | exp.GTE | exp.LTE)
    if allows_equal and canonical(condition.this) == canonical(condition.expression):
        return True
    if isinstance(condition, exp.GTE) and isinstance(condition.this, exp.Abs | exp.Length):
        return bool(condition.expression.is_number and condition.expression.to_py() <= 0)
    return not columns_of(condition) and condition == exp.true()
