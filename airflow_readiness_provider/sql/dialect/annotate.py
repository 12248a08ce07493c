"""Marks each expression of a query with the type that DuckDB gives it.

The casts that DuckDB makes by itself are then written out, so that no engine chooses its own.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from airflow_readiness_provider.errors import QueryError
from airflow_readiness_provider.schema.types import NO_TYPE, NUMBERS, TIMES, Columns, family, is_nested, parse_type
from airflow_readiness_provider.sql.dialect.binder import Binder

CLAUSES = (exp.Filter, exp.Window, exp.WithinGroup, exp.IgnoreNulls, exp.RespectNulls)
_VALUES = (exp.Condition, exp.Interval, exp.AtTimeZone, *CLAUSES)
_NO_VALUES = (exp.PropertyEQ, exp.Kwarg, exp.Any, exp.All, exp.Unnest)
_LEAVES = (exp.DataType, exp.JSONPath)
# What needs rows, gives several, or gives another value each time.
_VARYING = (
    exp.Column,
    exp.Query,
    exp.AggFunc,
    exp.Window,
    exp.Explode,
    exp.Anonymous,
    exp.Rand,
    exp.Uuid,
    exp.CurrentDate,
    exp.CurrentTime,
    exp.CurrentTimestamp,
    exp.Localtime,
    exp.Localtimestamp,
)

EQUALITIES = (exp.EQ, exp.NEQ, exp.In)
_COMPARISONS = (*EQUALITIES, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Between)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod)
_CHOICES = (exp.Coalesce, exp.Least, exp.Greatest)


def type_of(node: exp.Expr) -> str:
    """The node's type as DuckDB writes it, or an empty text if it is no value."""
    kind: str = node.meta.get("type", "")
    return kind


def kind_of(node: exp.Expr) -> str:
    """The family of the node's type."""
    return family(type_of(node)) if type_of(node) else "unknown"


def typed(node: exp.Expr, kind: str | None) -> exp.Expr:
    if kind:
        node.meta["type"] = kind
    return node


def is_constant(node: exp.Expr) -> bool:
    return not node.meta.get("varies")


def is_part(node: exp.Expr) -> bool:
    """Whether the node cannot stand without its parent, as a function before OVER or in FROM, or a branch of CASE."""
    if node.arg_key == "this":
        return isinstance(node.parent, (*CLAUSES, exp.Escape, exp.Table, exp.Lateral))
    return node.arg_key == "ifs"


def branches(query: exp.Expr) -> list[exp.Expr]:
    """The SELECTs whose rows a query gives."""
    query = query.unnest()
    if isinstance(query, exp.SetOperation):
        return branches(query.this) + branches(query.expression)
    return [query]


class Annotator:
    """Gives nodes their types. It binds each, from the leaves up, with a typed column in place of each operand.

    Constants stay as they are, since DuckDB lets `1` and `'2025-09-13'` take the type of what they meet.
    """

    def __init__(self, binder: Binder, query: exp.Expr, tables: Mapping[str, Columns]) -> None:
        self._binder = binder
        self._tables = {table: {name.lower(): kind for name, kind in own.items()} for table, own in tables.items()}
        self._scopes = {id(scope.expression): scope for scope in traverse_scope(query)}
        self._seen: set[int] = set()

    def visit(self, node: exp.Expr) -> None:
        if id(node) in self._seen or isinstance(node, _LEAVES):
            return
        self._seen.add(id(node))
        children = list(node.iter_expressions())
        for child in children:
            self.visit(child)
        kind = self._kind(node)
        parameter = isinstance(node, exp.Identifier) and kind
        if parameter or isinstance(node, _VARYING) or not all(map(is_constant, children)):
            node.meta["varies"] = True
        typed(node, kind)

    def common(self, values: Sequence[exp.Expr]) -> str | None:
        """The type in which DuckDB compares these values."""
        operands: list[str] = []
        items = ", ".join(self._operand(each, operands).sql("duckdb", copy=False) for each in values)
        return self._binder.kind(f"coalesce({items})", operands)

    def outputs(self, query: exp.Expr) -> list[str | None]:
        """The types of a query's columns."""
        query = query.unnest()
        if isinstance(query, exp.SetOperation) and not _is_recursive(query):
            return list(map(self._united, self.outputs(query.this), self.outputs(query.expression)))
        first = branches(query)[0]
        selects = first.selects if isinstance(first, exp.Query) else []
        for each in selects:
            self.visit(each)
        return [type_of(each.unalias()) or None for each in selects]

    def _united(self, left: str | None, right: str | None) -> str | None:
        if not left or not right or left == right:
            return left and right
        return self._binder.kind("united", [left, right], "(select _0 union all select _1) as sides(united)")

    def _kind(self, node: exp.Expr) -> str | None:
        if isinstance(node, exp.Column):
            return None if node.is_star else self._column(node)
        if isinstance(node, exp.Grouping):
            return "BIGINT"
        if isinstance(node, exp.Identifier):
            return self._parameter(node)
        if isinstance(node, exp.Subquery):
            return self._scalar(node)
        if not isinstance(node, _VALUES) or isinstance(node, _NO_VALUES) or is_part(node):
            return None
        if isinstance(node, exp.Paren):
            return type_of(node.this)
        if isinstance(node, exp.Literal) and node.is_string:
            return "VARCHAR"
        if isinstance(node, exp.Predicate | exp.And | exp.Or | exp.Not):
            return "BOOLEAN"
        operands: list[str] = []
        return self._binder.kind(self._outline(node, operands).sql("duckdb", copy=False), operands)

    def _scalar(self, node: exp.Subquery) -> str | None:
        if node.arg_key == "query" or isinstance(node.parent, exp.Any | exp.All | exp.SetOperation) or node.alias:
            return None
        return next(iter(self.outputs(node)), None)

    def _outline(self, node: exp.Expr, operands: list[str]) -> exp.Expr:
        """A copy of the node over numbered columns, whose types are added to `operands`."""
        if isinstance(node, exp.Window):
            # The type does not depend on the window, whose name would mean nothing here.
            return exp.Window(this=self._outline(node.this, operands), over="OVER")
        args: dict[str, Any] = {}
        for key, value in node.args.items():
            if isinstance(value, list):
                args[key] = [self._operand(each, operands) for each in value]
            else:
                args[key] = self._operand(value, operands)
        return type(node)(**args)

    def _operand(self, node: Any, operands: list[str]) -> Any:
        if not isinstance(node, exp.Expr):
            return node
        if is_constant(node):
            return node.copy()
        if not type_of(node):
            return self._outline(node, operands)
        operands.append(type_of(node))
        return exp.column(f"_{len(operands) - 1}")

    def _parameter(self, name: exp.Identifier) -> str | None:
        """The type of a lambda's first parameter, where the lambda uses it."""
        if isinstance(name.parent, exp.Column) or (isinstance(name.parent, exp.Lambda) and name.arg_key != "this"):
            return None
        function = name.find_ancestor(exp.Lambda)
        while function and function.expressions[0].name != name.name:
            function = function.find_ancestor(exp.Lambda)
        if not function or not function.parent or (isinstance(name.parent, exp.Dot) and name.arg_key != "this"):
            return None
        self.visit(function.parent.this)
        return self._binder.kind("_0[1]", [type_of(function.parent.this)])

    def _column(self, column: exp.Column) -> str:
        node = column.parent
        while node:
            scope = self._scopes.get(id(node))
            if scope and (kind := self._column_in(scope, column)):
                return kind
            node = node.parent
        raise QueryError(f"The type of {column.sql('duckdb')} cannot be told outside DuckDB. Name it with its table.")

    def _column_in(self, scope: Scope, column: exp.Column) -> str | None:
        query = scope.expression
        order = column.find_ancestor(exp.Order, exp.Distinct, exp.Query)
        by_alias = not column.table and order and order is not query and order.parent is query
        if by_alias and isinstance(query, exp.Query) and column.name in query.named_selects:
            return self.outputs(query)[query.named_selects.index(column.name)]
        for alias, _ in scope.references:
            source = scope.sources.get(alias)
            if source and column.table in ("", alias) and (kind := self._column_of(source, column.name)):
                return kind
        return None

    def _column_of(self, source: exp.Expr | Scope, name: str) -> str | None:
        if isinstance(source, exp.Table) and source.name in self._tables:
            own = self._tables[source.name]
            renamed = source.alias_column_names
            return dict(zip(renamed + list(own)[len(renamed) :], own.values(), strict=False)).get(name)
        rows = source.expression if isinstance(source, Scope) else source
        if isinstance(rows, exp.Lateral) and isinstance(rows.this.unnest(), exp.Query):
            rows = rows.this
        if not isinstance(rows, exp.Query):
            return self._column_of_function(rows, name)
        holder = rows.find_ancestor(exp.CTE, exp.Subquery, exp.Lateral)
        renamed = holder.alias_column_names if holder else []
        names = renamed + rows.named_selects[len(renamed) :]
        return self.outputs(rows)[names.index(name)] if name in names else None

    def _column_of_function(self, rows: exp.Expr, name: str) -> str | None:
        """The type of a column of VALUES, unnest() or another table function."""
        self.visit(rows)
        operands: list[str] = []
        item = exp.From(this=self._outline(rows, operands)).sql("duckdb").removeprefix("FROM ")
        return self._binder.kind(exp.column(name, quoted=True).sql("duckdb"), operands, item)


def _is_recursive(query: exp.SetOperation) -> bool:
    """Whether the query reads itself. Its first SELECT then sets the types."""
    holder = query.parent
    if not isinstance(holder, exp.CTE) or not holder.parent or not holder.parent.args.get("recursive"):
        return False
    return any(table.name == holder.alias for table in query.find_all(exp.Table))


def add_casts(query: exp.Expr, types: Annotator) -> None:
    """Write out DuckDB's implicit casts in an annotated query."""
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
