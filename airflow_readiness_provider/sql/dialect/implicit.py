"""Writes out the casts that DuckDB makes by itself, so that no engine chooses its own."""

from collections.abc import Sequence

from sqlglot import exp

from airflow_readiness_provider.errors import QueryError
from airflow_readiness_provider.schema.types import NO_TYPE, family, is_nested, parse_type
from airflow_readiness_provider.sql.dialect.annotate import (
    NUMBERS,
    TIMES,
    Annotator,
    branches,
    is_constant,
    kind_of,
    type_of,
    typed,
)

EQUALITIES = (exp.EQ, exp.NEQ, exp.In)
_COMPARISONS = (*EQUALITIES, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Between)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod)
_CHOICES = (exp.Coalesce, exp.Least, exp.Greatest)


def add_casts(query: exp.Expr, types: Annotator) -> None:
    for node in list(query.dfs())[::-1]:
        if isinstance(node, _ARITHMETIC):
            _compute(node)
        elif isinstance(node, _CHOICES):
            _cast_all(list(node.iter_expressions()), type_of(node))
        elif isinstance(node, exp.Case):
            _choose(node, types)
        elif isinstance(node, exp.If) and type_of(node):
            _cast_all([node.args["true"], node.args.get("false")], type_of(node))
        elif isinstance(node, exp.Array):
            _cast_all(node.expressions, type_of(node).removesuffix("[]"))
        elif isinstance(node, exp.Lag | exp.Lead):
            _cast_all([node.args.get("default")], type_of(node.this))
        elif isinstance(node, exp.Nullif):
            _null_if(node, types)
        elif isinstance(node, _COMPARISONS):
            _compare(list(node.iter_expressions()), types)
        elif isinstance(node, exp.SetOperation):
            _unite(node, types)
        elif isinstance(node, exp.Values):
            for column in zip(*(row.expressions for row in node.expressions), strict=False):
                _cast_all(column, types.common(column))


def compared(operands: Sequence[exp.Expr]) -> list[list[exp.Expr]]:
    """The groups of values that a comparison of these operands sets against each other."""
    rows: list[list[exp.Expr]] = []
    for operand in operands:
        inner = operand.this if isinstance(operand, exp.Any | exp.All) else operand
        if isinstance(inner, exp.Query) and not type_of(inner):
            rows += [[each.unalias() for each in select.expressions] for select in branches(inner)]
        elif isinstance(inner, exp.Tuple):
            rows.append(inner.expressions)
        elif inner is not operand and isinstance(inner.unnest(), exp.Array):
            rows += [[each] for each in inner.unnest().expressions]
        else:
            rows.append([operand])
    return [list(group) for group in zip(*rows, strict=False)]


def _compute(node: exp.Expr) -> None:
    """Both engines compute with decimals exactly, so only the result of those takes DuckDB's type."""
    if not type_of(node):
        raise QueryError(f"The type of {node.sql('duckdb'):.80} cannot be told outside DuckDB. Write it in plain SQL.")
    if kind_of(node) not in NUMBERS:
        return
    for operand in (node.this, node.expression):
        exact = kind_of(node) == "decimal" and kind_of(operand) in NUMBERS
        if not exact and kind_of(operand) not in TIMES:
            _cast(operand, type_of(node))


def _choose(node: exp.Case, types: Annotator) -> None:
    if subject := node.args.get("this"):
        # Each branch compares in a type of its own.
        for branch in node.args["ifs"]:
            test = exp.EQ(this=_grouped(subject), expression=_grouped(branch.this))
            branch.set("this", _derived(test, "BOOLEAN"))
            _compare([test.this, test.expression], types)
        node.set("this", None)
    results = [branch.args["true"] for branch in node.args["ifs"]]
    _cast_all([*results, node.args.get("default")], type_of(node))


def _null_if(node: exp.Nullif, types: Annotator) -> None:
    """The result has the first operand's type, whichever type the two are compared in."""
    value, other = node.this, node.expression
    common = _comparison_type([value, other], types)
    plain = common is None or common == type_of(value)
    # A float that varies may be NaN, which only `=` is made to handle.
    if plain and (kind_of(value) != "float" or other.is_number):
        _compare([value, other], types)
        return
    test = _derived(exp.EQ(this=_grouped(value), expression=_grouped(other)), "BOOLEAN")
    _compare([test.this, test.expression], types)
    branch = exp.If(this=test, true=exp.null())
    node.replace(_derived(exp.Case(ifs=[branch], default=value.copy()), type_of(node)))


def _compare(operands: Sequence[exp.Expr], types: Annotator) -> None:
    for group in compared(operands):
        common = _comparison_type(group, types)
        if common is None:
            continue
        for value in group:
            # Without a cast, a filter on a column still skips partitions and uses indexes.
            exact = {family(common), kind_of(value)} <= {"integer", "decimal"}
            if not exact and not (family(common) in TIMES and kind_of(value) in TIMES):
                _cast(value, common)


def _comparison_type(values: Sequence[exp.Expr], types: Annotator) -> str | None:
    if not all(map(type_of, values)):
        return None
    # DuckDB tests a text column for equality in the type of what it meets.
    others = [each for each in values if kind_of(each) != "text"]
    return types.common(values) or (types.common(others) if others else None)


def _unite(query: exp.SetOperation, types: Annotator) -> None:
    kinds = types.outputs(query)
    for select in branches(query):
        for value, kind in zip(select.expressions, kinds, strict=False):
            _cast_all([value.unalias()], kind)


def _cast_all(values: Sequence[exp.Expr | None], kind: str | None) -> None:
    for value in values:
        if value and kind:
            _cast(value, kind)


def _cast(value: exp.Expr, kind: str) -> None:
    if type_of(value) in ("", kind) or kind == NO_TYPE or is_nested(kind):
        return
    if kind_of(value) == family(kind) and family(kind) not in NUMBERS:
        return
    cast = exp.Cast(to=parse_type(kind).copy())
    value.replace(cast)
    cast.set("this", value)
    _derived(cast, kind)


def _grouped(value: exp.Expr) -> exp.Expr:
    if isinstance(value, exp.Literal | exp.Column):
        return value.copy()
    return _derived(exp.Paren(this=value.copy()), type_of(value))


def _derived(node: exp.Expr, kind: str) -> exp.Expr:
    """Marks a new node as the annotator would."""
    node.meta["varies"] = not all(map(is_constant, node.walk()))
    return typed(node, kind)
