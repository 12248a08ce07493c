"""A query in DuckDB's dialect without its shorthands."""

import re
from collections.abc import Mapping

from sqlglot import Dialect, exp
from sqlglot.optimizer.qualify import qualify
from sqlglot.schema import MappingSchema

from airflow_readiness_provider.errors import QueryError
from airflow_readiness_provider.schema.types import Columns, parse_type

_DUCKDB_ONLY = (exp.Columns, exp.Pivot, exp.PositionalColumn, exp.TableSample)
_INTERVALS = {f"to_{unit}s": unit.upper() for unit in ("year", "month", "week", "hour", "minute", "second")}


def normalized(query: exp.Expr, tables: Mapping[str, Columns], result: Columns) -> exp.Expr:
    """Every name is in lower case and says its table. The columns stand in the order of `result`."""
    if found := query.find(*_DUCKDB_ONLY):
        raise QueryError(f"{found.sql('duckdb'):.80} runs only in DuckDB. Write it out in plain SQL.")
    for name in query.find_all(exp.Identifier):
        name.set("this", name.name.lower())
    _places_as_written(query)
    _plain_aggregates(query)
    _single_quantiles(query)
    _plain_intervals(query)
    _explicit_years(query)
    _explicit_laterals(query)
    schema = MappingSchema(
        {table: {name.lower(): parse_type(kind) for name, kind in own.items()} for table, own in tables.items()},
        dialect="duckdb",
        normalize=False,
    )
    query = qualify(query, dialect="duckdb", schema=schema, validate_qualify_columns=False)
    for select in list(query.find_all(exp.Select))[::-1]:
        _expand_all(select)
        _without_qualify(select)
        _without_distinct_on(select)
    _align(query, [name.lower() for name in result])
    return query


def _places_as_written(query: exp.Expr) -> None:
    """An older sqlglot parses `l[2]` as `l[1]`, and adds the one again when it writes the query."""
    duckdb = Dialect.get_or_raise("duckdb").generator()
    for node in reversed(list(query.find_all(exp.Bracket))):
        if not node.args.get("source_offset") and not node.args.get("offset"):
            node.set("expressions", duckdb.bracket_offset_expressions(node))
            node.set("offset", 1)


def _plain_aggregates(query: exp.Expr) -> None:
    """Writes those that have two forms in the shorter one."""
    for node in list(query.find_all(exp.WithinGroup, exp.IgnoreNulls, exp.Anonymous)):
        call = node.this
        if isinstance(call, exp.AnyValue):
            node.replace(call)
        elif isinstance(node, exp.Anonymous) and node.name.lower() == "mean":
            node.replace(exp.Avg(this=node.expressions[0]))
        elif isinstance(node, exp.WithinGroup) and isinstance(call, exp.PercentileCont | exp.PercentileDisc):
            key = node.expression.expressions[0]
            if key.args.get("desc"):
                raise QueryError("A percentile in descending order runs only in DuckDB. Sort in ascending order.")
            node.replace(type(call)(this=key.this, expression=call.this))


def _single_quantiles(query: exp.Expr) -> None:
    """Writes a quantile at a list of shares as a list of quantiles, which is NULL without any values."""
    for call in list(query.find_all(exp.PercentileCont, exp.PercentileDisc)):
        shares = call.expression
        if not isinstance(shares, exp.Array) or not shares.expressions:
            continue
        whole: exp.Expr = call
        while whole.arg_key == "this" and isinstance(whole.parent, exp.Filter | exp.Window):
            whole = whole.parent
        items = []
        for share in shares.expressions:
            call.set("expression", share.copy())
            items.append(whole.copy())
        whole.replace(exp.case().when(whole.is_(exp.null()).not_(), exp.Array(expressions=items)))


def _explicit_years(query: exp.Expr) -> None:
    """Where the format of strptime() has no year, DuckDB takes 1900, PostgreSQL 1 BC and Trino 1970."""
    for call in list(query.find_all(exp.StrToTime)):
        layout = call.args["format"]
        if layout.is_string and not re.search(r"%-?[YyGFcx]", layout.name):
            call.set("this", exp.DPipe(this=exp.Literal.string("1900 "), expression=exp.paren(call.this, copy=False)))
            call.set("format", exp.Literal.string(f"%Y {layout.name}"))


def _explicit_laterals(query: exp.Expr) -> None:
    """A table function may read the columns of the tables before it, also without LATERAL."""
    for table in list(query.find_all(exp.Table)):
        if isinstance(table.parent, exp.Join) and isinstance(table.this, exp.Func) and table.this.find(exp.Column):
            alias, ordinality = table.args.get("alias"), table.args.get("ordinality")
            table.replace(exp.Lateral(this=table.this, alias=alias, ordinality=ordinality))


def _plain_intervals(query: exp.Expr) -> None:
    """Writes date_add() with +, and to_days() and its kin with INTERVAL."""
    for node in list(query.find_all(exp.DateAdd, exp.ToDays, exp.Anonymous))[::-1]:
        if isinstance(node, exp.DateAdd):
            node.replace(exp.Paren(this=exp.Add(this=exp.paren(node.this), expression=exp.paren(node.expression))))
        elif isinstance(node, exp.ToDays):
            node.replace(exp.Interval(this=exp.paren(node.this), unit=exp.var("DAY")))
        elif unit := _INTERVALS.get(node.name.lower()):
            node.replace(exp.Interval(this=exp.paren(node.expressions[0]), unit=exp.var(unit)))


def _without_qualify(select: exp.Select) -> None:
    """Neither engine has QUALIFY. It filters after the windows, and before DISTINCT, ORDER BY and LIMIT."""
    if not select.args.get("qualify"):
        return
    values = [each.unalias() for each in select.expressions]
    names = select.named_selects

    def lifted(value: exp.Expr) -> exp.Column:
        value = _sorted_value(select, value)
        if value not in values:
            values.append(value)
        return exp.column(f"_{values.index(value)}", "_qualified")

    keys = [each.this for each in (select.args.get("order") or exp.Order()).expressions]
    keys += _distinct_keys(select)
    for key in keys:
        key.replace(lifted(key))
    keep = lifted(select.args["qualify"].this)
    inner = exp.Select(expressions=[exp.alias_(each.copy(), f"_{place}") for place, each in enumerate(values)])
    for clause in ("from_", "joins", "laterals", "where", "group", "having", "windows"):
        inner.set(clause, select.args.get(clause))
        select.set(clause, None)
    shown = zip(values, names, strict=False)
    select.set(
        "expressions", [exp.alias_(exp.column(f"_{values.index(v)}", "_qualified"), n, quoted=True) for v, n in shown]
    )
    select.set("qualify", None)
    select.from_(inner.subquery("_qualified", copy=False), copy=False).where(keep, copy=False)


def _without_distinct_on(select: exp.Select) -> None:
    """Trino has no DISTINCT ON, and PostgreSQL's has to be sorted by its keys first."""
    if not _distinct_keys(select):
        return
    keys = [_sorted_value(select, each).copy() for each in _distinct_keys(select)]
    window = exp.Window(this=exp.RowNumber(), partition_by=keys, over="OVER")
    if order := select.args.get("order"):
        window.set("order", order.copy())
        for each in window.args["order"].expressions:
            each.set("this", _sorted_value(select, each.this).copy())
    select.set("distinct", None)
    select.set("qualify", exp.Qualify(this=window.eq(1)))
    _without_qualify(select)


def _distinct_keys(select: exp.Select) -> list[exp.Expr]:
    distinct = select.args.get("distinct")
    keys = distinct and distinct.args.get("on")
    return list(keys.expressions) if keys else []


def _sorted_value(select: exp.Select, key: exp.Expr) -> exp.Expr:
    """What a key of ORDER BY or DISTINCT ON stands for, which may name a selected column or give its place."""
    if key.is_int:
        return select.selects[int(key.name) - 1].unalias()
    selected = {each.alias: each.unalias() for each in select.selects}

    def resolved(node: exp.Expr) -> exp.Expr:
        if isinstance(node, exp.Column) and not node.table and node.name in selected:
            return selected[node.name].copy()
        return node

    return key.transform(resolved)


def _expand_all(select: exp.Select) -> None:
    group, order = select.args.get("group"), select.args.get("order")
    if group and group.args.get("all") and not group.expressions:
        keys = [
            each.unalias().copy()
            for each in select.expressions
            if each.find(exp.Column) and not each.find(exp.AggFunc, exp.Window)
        ]
        select.set("group", exp.Group(expressions=keys) if keys else None)
    if order and isinstance((first := order.expressions[0]).this, exp.Var) and first.name.upper() == "ALL":
        places = (exp.Literal.number(place + 1) for place in range(len(select.expressions)))
        order.set("expressions", [exp.Ordered(**{**first.args, "this": place}) for place in places])


def _align(query: exp.Expr, names: list[str]) -> None:
    """Results are taken by position, so a star must not expand otherwise than in DuckDB."""
    own = query.named_selects if isinstance(query, exp.Query) else []
    if own != names and sorted(own) == sorted(names) and isinstance(query, exp.Select):
        query.set("expressions", sorted(query.expressions, key=lambda each: names.index(each.output_name)))
    elif isinstance(query, exp.Query) and (query.is_star or len(query.selects) != len(names)):
        raise QueryError("The columns that * stands for cannot be told outside DuckDB. List them.")
