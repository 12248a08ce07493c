"""Which columns are sensitive: those that a contract names, and those that are made from them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TypeVar

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.expressions.statements import is_one_query, statements_of
from airflow_readiness_provider.expressions.syntax import parse_sql
from airflow_readiness_provider.expressions.tokens import Engine, edited
from airflow_readiness_provider.gates.results import GateResult, GateStatus
from airflow_readiness_provider.messages import mentions

V = TypeVar("V")
Names = frozenset[str]
# Among names, it stands for every column: a query has put sensitive values under names that its text does not tell.
EVERY = "*"
_LOOK_UPS = (exp.Bracket, exp.Dot, exp.StructExtract, exp.JSONExtract, exp.JSONExtractScalar)


def sensitive_columns(contract: Contract, _seen: Names = frozenset()) -> Names:
    """The sensitive names, in lower case: the asset's, those of the assets it reads, and what `sql` makes of them."""
    names, seen = set(contract.asset.hidden_columns), _seen | {contract.asset.id}
    for dependency in contract.dependencies:
        if dependency.published_asset and dependency.published_asset.id not in seen:
            with suppress(ContractError):
                if upstream := contract.upstream(dependency):
                    names |= sensitive_columns(upstream, seen)
    sql, engine = contract.asset.sql, contract.asset.native_engine
    if not names or not sql:
        return frozenset(names)
    query = _native_query(sql, engine) if engine else parse_sql(sql)
    return made_from(query, frozenset(names)) if query else frozenset({*names, EVERY})


def _native_query(sql: str, engine: Engine) -> exp.Expr | None:
    """Native SQL as a tree, if it is one query that can be followed. A script can put a value into any column."""
    statements = statements_of(sql, engine)
    if not is_one_query(statements):
        return None
    (only,) = statements
    text = edited(only.text, [(each.start, each.end, "null") for each in only.tokens if each.kind == "parameter"])
    try:
        return parse_one(text, engine)
    except (SqlglotError, RecursionError):
        return None


def made_from(query: exp.Expr, names: Names) -> Names:
    """`names`, and every name that the query gives to what it computes from them, other than a count."""
    tables = frozenset(each.alias_or_name.lower() for each in query.find_all(exp.Table, exp.Subquery))
    renamings = [*_renamings(query), *_unwritten_names(query, tables)]
    while True:
        more = {name.lower() for name, value in renamings if _reads(value, names, tables)} - names
        if not more:
            return names
        names |= more


def _renamings(query: exp.Expr) -> Iterator[tuple[str, exp.Expr]]:
    """Each name that the query gives, with the part of the query whose values it may hold."""
    for alias in query.find_all(exp.Alias):
        yield alias.alias, alias.this
    for table in query.find_all(exp.TableAlias):
        for name in table.columns:
            yield name.name, table.parent if isinstance(table.parent, exp.Unnest) else exp.Star()
    for union in query.find_all(exp.Union):
        if union.args.get("by_name"):
            continue
        for place, first in enumerate(union.left.selects):
            same_place = union.right.selects[place : place + 1]
            if first.is_star:
                yield from ((EVERY, each) for each in union.right.selects if not each.is_star)
            else:
                yield first.output_name or EVERY, exp.Star() if union.is_star or not same_place else same_place[0]
    for pivot in query.find_all(exp.Pivot):
        yield from ((name.name, exp.Star()) for name in pivot.find_all(exp.Identifier))
        yield "value", exp.Star()


def _unwritten_names(query: exp.Expr, tables: Names) -> Iterator[tuple[str, exp.Expr]]:
    """The names that the engine gives. Others are the text of their expression, by which `hidden_among` knows them."""
    if query.find(exp.Summarize):
        yield EVERY, exp.Star()
    for unnest in query.find_all(exp.Unnest):
        yield "unnest", unnest
    for select in query.find_all(exp.Select):
        if select.find_ancestor(exp.Alias, exp.Where, exp.Having, exp.Qualify):
            continue
        for each in select.expressions:
            if isinstance(each, exp.Column) and not each.is_star:
                yield each.name, each
            elif each.is_star:
                yield from _spread_struct(each, tables)
            elif isinstance(each.unalias(), exp.Explode) or (each.find(exp.Columns) and "\\" in each.alias):
                # Even under an alias, a struct's fields keep their own names, and `\0` stands for a column's.
                yield EVERY, each
            elif not each.alias:
                yield from ((EVERY, row) for row in each.find_all(exp.Column) if row.name.lower() in tables)


def _spread_struct(star: exp.Expr, tables: Names) -> Iterator[tuple[str, exp.Expr]]:
    """What stands before `.*` may be a struct and no table."""
    if isinstance(star, exp.Dot):
        yield EVERY, star.this
    elif isinstance(star, exp.Column) and star.table.lower() not in tables:
        yield from ((EVERY, exp.column(part.name)) for part in star.parts[:-1] if part.name.lower() not in tables)


def _reads(value: exp.Expr, names: Names, tables: Names) -> bool:
    """A table's name stands for its whole row. In `contact.phone`, the first part may be a struct and no table."""
    for node in value.walk(prune=lambda each: isinstance(each, exp.Count | exp.CountIf | exp.Exists)):
        if isinstance(node, exp.Star | exp.Columns | exp.PositionalColumn):
            return True
        if isinstance(node, _LOOK_UPS) and mentions(node.sql("duckdb"), names):
            return True
        if isinstance(node, exp.Column):
            is_field = any(part.name.lower() in names - tables for part in node.parts[:-1])
            if is_field or node.name.lower() in tables or _is_among(node.name, names):
                return True
    return False


def _is_among(name: str, names: Names) -> bool:
    """The engine numbers a name that comes twice, as `email_1`."""
    return EVERY in names or name.lower() in names or re.sub(r"([_:]\d+)+$", "", name.lower()) in names


def hidden_among(columns: Mapping[str, str], names: Names) -> Names:
    """The sensitive columns, with those that have such a field, or a name like `lower(email)`."""
    found = set()
    for name, kind in columns.items():
        computed = re.search(r"[(\[.']", name) and mentions(name, names)
        nested = "STRUCT" in kind and mentions(kind, names)
        if _is_among(name, names) or computed or nested:
            found.add(name.lower())
    return frozenset(found)


def without_hidden(row: Mapping[str, V], names: Names) -> dict[str, V]:
    """A sampled row without its sensitive values. Types are not known here, so a nested value is judged by its text."""
    hidden = hidden_among(dict.fromkeys(row, ""), names)
    return {
        name: value
        for name, value in row.items()
        if name.lower() not in hidden and not (str(value).startswith(("{", "[")) and mentions(str(value), names))
    }


def unknown_names(names: Iterable[str], tables: Iterable[Mapping[str, str]]) -> list[str]:
    """Those of `names` that are no column or field of any table. Tables are asked only while a name is left."""
    left = list(names)
    if not left:
        return []
    for columns in tables:
        left = [name for name in left if not hidden_among(columns, frozenset([name.lower()]))]
        if not left:
            break
    return left


def misspelt(name: str, hint: str, owner: str) -> GateResult:
    return GateResult(
        name="asset.sensitive",
        dimension="validity",
        status=GateStatus.WARN,
        expected="each name in asset.sensitive to be a column; until then, no value of any column is shown",
        actual=f"no column '{name}'. {hint}",
        action="publish_with_warning",
        owner=owner,
    )
