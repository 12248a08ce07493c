"""From a gate's expression to a rule. Every mistake is a ValueError that names the fix."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import cast, get_args

from sqlglot import exp

from airflow_readiness_provider.expressions import arithmetic
from airflow_readiness_provider.expressions.statements import statements_of
from airflow_readiness_provider.expressions.syntax import AGGREGATES, check_functions, name_of, parse_query, parse_sql
from airflow_readiness_provider.expressions.terms import (
    STAGED,
    Band,
    Rule,
    Season,
    Term,
    TermKind,
    columns_of,
    is_constant,
    without_filter,
)
from airflow_readiness_provider.expressions.tokens import Engine
from airflow_readiness_provider.messages import suggest
from airflow_readiness_provider.schema.types import find

_COUNTS = ("row_count", "quarantined_count")
_SIGNATURES = {
    "null_count": "null_count(a, …)",
    "null_rate": "null_rate(a, …)",
    "duplicate_count": "duplicate_count(a, …)",
    "violation_count": "violation_count(condition)",
    "violation_rate": "violation_rate(condition)",
    "orphan_count": "orphan_count(a, input.b)",
    "distribution_shift": "distribution_shift(a) or distribution_shift(a, 'weekday')",
    "anomaly_count": "anomaly_count() or anomaly_count(a, …)",
}


@dataclass(frozen=True)
class Scope:
    """The names that an expression may use. `native` is the engine of the `sql:` gates, under `dialect: native`."""

    inputs: tuple[str, ...] = ()
    tolerances: Mapping[str, Decimal] = field(default_factory=dict)
    native: Engine | None = None

    def table(self, name: str) -> str:
        found = find(name or STAGED, (STAGED, *self.inputs))
        if found is None:
            raise ValueError(f"'{name}' is not an input with rows. {suggest(name, self.inputs)}")
        return found

    def query(self, sql: str) -> exp.Query:
        """An `sql:` gate's query for failing rows."""
        return cast(exp.Query, parse_query(sql, (STAGED, *self.inputs)).transform(self.fill_tolerance))

    def inputs_in(self, sql: str) -> set[str]:
        """The inputs that an `sql:` gate reads, in lower case."""
        if self.native:
            tables = (each for statement in statements_of(sql, self.native) for each in statement.references)
            named = {str(table) for table in tables}
        else:
            named = {table.name.lower() for table in self.query(sql).find_all(exp.Table)}
        return named & {name.lower() for name in self.inputs}

    def fill_tolerance(self, node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Column) or node.table.lower() != "tolerances":
            return node
        if node.name not in self.tolerances:
            raise ValueError(f"quality_gates.tolerances has no '{node.name}'. {suggest(node.name, self.tolerances)}")
        return exp.Literal.number(str(self.tolerances[node.name]))


def parse_rule(text: str, scope: Scope) -> Rule:
    tree = parse_sql(text).transform(scope.fill_tolerance).unnest()
    if tree.find(exp.Query, exp.Window, exp.Placeholder, exp.Parameter):
        raise ValueError("an expression holds no query, window or parameter. Use an 'sql:' gate for that.")
    band = None
    if isinstance(tree, exp.Anonymous) and name_of(tree) == "within_band":
        tree, band = _band(tree)
    elif type(tree) not in arithmetic.COMPARISONS and not isinstance(tree, exp.Between):
        raise ValueError(
            "a gate is one comparison, such as null_count(id) = 0. Make a gate for each, without AND or OR."
        )
    terms: list[Term] = []

    def numbered(node: exp.Expr) -> exp.Expr:
        term = _term(node, scope)
        if term is None:
            return node
        if str(term) not in map(str, terms):
            terms.append(term)
        return exp.Placeholder(this=str([str(each) for each in terms].index(str(term))))

    tree = tree.transform(numbered)
    for side in [tree] if band else tree.iter_expressions():
        arithmetic.check_supported(side)
    if band and any(term.kind == "distribution_shift" for term in terms):
        raise ValueError("distribution_shift already compares with history. Write distribution_shift(a) < 0.2.")
    if any(term.kind == "anomaly_count" for term in terms) and (band or terms[1:]):
        raise ValueError("anomaly_count already compares with history, and stands alone. Write anomaly_count() = 0.")
    return Rule(" ".join(text.split()), tree, tuple(terms), band)


def _band(call: exp.Anonymous) -> tuple[exp.Expr, Band]:
    args = call.expressions
    if len(args) > 1 and args[1].is_string and args[1].name.lower() == "auto":
        if args[2:]:
            raise ValueError("'auto' learns its own width. Remove the share, and set quality_gates.sensitivity.")
        return args[0].copy(), Band()
    if len(args) != 3 or not args[2].is_number or not 0 <= float(args[2].to_py()) <= 10:
        raise ValueError(
            "write within_band(X, 'auto'), or within_band(X, 'weekday' or 'recent', share), where a share of 0.2 "
            "means 20%."
        )
    return args[0].copy(), Band(_season(args[1]), args[2])


def _season(node: exp.Expr) -> Season:
    if not node.is_string or node.name.lower() not in get_args(Season):
        raise ValueError(f"history is 'weekday' or 'recent', in single quotes, not {node.sql('duckdb')}.")
    return cast(Season, node.name.lower())


def _term(node: exp.Expr, scope: Scope) -> Term | None:
    if isinstance(node, exp.Column) and not is_constant(node):
        if node.name.lower() not in _COUNTS:
            name = node.sql("duckdb")
            raise ValueError(
                f"'{name}' is a value of each row, and a gate compares totals. Write violation_count(condition) = 0, "
                f"or an aggregate such as max({name}); the number of rows is row_count."
            )
        return Term(cast(TermKind, node.name.lower()), scope.table(node.table))
    if isinstance(node, exp.Count) and isinstance(node.this, exp.Star | None):
        return Term("row_count")
    if isinstance(node, exp.Filter) or type(node) in AGGREGATES:
        call = without_filter(node)
        if type(call) not in AGGREGATES:
            raise ValueError("FILTER follows an SQL aggregate such as count(*) or sum(x).")
        table, args = _over_one_table([node], scope, outer=call)
        return Term("aggregate", table, args)
    if not isinstance(node, exp.Anonymous):
        return None
    kind, given = name_of(node), list(node.expressions)
    if kind not in _SIGNATURES:
        hint = "It is a whole gate, with no comparison around it." if kind == "within_band" else ""
        raise ValueError(f"{kind}() is no term. {hint or suggest(kind, [*_SIGNATURES, *AGGREGATES.values()])}")
    if kind == "anomaly_count":
        return _anomaly_count(given, scope)
    return _call(cast(TermKind, kind), given, scope)


def _anomaly_count(given: list[exp.Expr], scope: Scope) -> Term:
    for arg in given:
        if columns_of(arg) != [arg] or arg.is_star or scope.table(arg.text("table")) != STAGED:
            raise ValueError(
                f"anomaly_count takes columns of the staged rows, and {arg.sql('duckdb')} is none. Name the columns, "
                "in double quotes or in none, or write anomaly_count() to watch them all."
            )
    return Term("anomaly_count", *_over_one_table(given, scope))


def _call(kind: TermKind, given: list[exp.Expr], scope: Scope) -> Term:
    season: Season = _season(given.pop()) if kind == "distribution_shift" and len(given) == 2 else "recent"
    count = {"violation_count": 1, "violation_rate": 1, "distribution_shift": 1, "orphan_count": 2}.get(kind)
    if not given or len(given) != (count or len(given)):
        raise ValueError(f"write {_SIGNATURES[kind]}.")
    if bare := next((arg for arg in given if not columns_of(arg)), None):
        raise ValueError(
            f"{bare.sql('duckdb')} names no column, so this gate cannot fail on any row. A column's name goes in "
            "double quotes, or in none."
        )
    if kind != "orphan_count":
        return Term(kind, *_over_one_table(given, scope), season=season)
    (table, left), (other, right) = _over_one_table(given[:1], scope), _over_one_table(given[1:], scope)
    if other == STAGED and not all(column.table for column in columns_of(given[1])):
        raise ValueError(f"write {_SIGNATURES[kind]}, with the input's name before its column.")
    return Term(kind, table, left + right, other)


def _over_one_table(
    args: list[exp.Expr], scope: Scope, outer: exp.Expr | None = None
) -> tuple[str, tuple[exp.Expr, ...]]:
    """The table that the arguments read, and the arguments with its name taken off their columns."""
    tables = {scope.table(column.table) for arg in args for column in columns_of(arg)} or {STAGED}
    if len(tables) > 1:
        raise ValueError(f"one term reads one table, not {' and '.join(sorted(tables))}. Use an 'sql:' gate to join.")
    for arg in args:
        check_functions(arg)
        if any(inner is not outer for inner in arg.find_all(*AGGREGATES)):
            raise ValueError("an aggregate cannot stand inside another term. Use an 'sql:' gate for that.")
    copies = tuple(arg.copy() for arg in args)
    for column in (column for arg in copies for column in columns_of(arg)):
        column.set("table", None)
    return tables.pop(), copies
