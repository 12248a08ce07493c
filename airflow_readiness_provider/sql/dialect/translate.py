"""Writes a query that has DuckDB's dialect for another engine, so that it keeps DuckDB's meaning or is refused."""

import inspect
import re
from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import ClassVar

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, traverse_scope

from airflow_readiness_provider import quoting
from airflow_readiness_provider.errors import QueryError
from airflow_readiness_provider.schema.types import (
    NO_TYPE,
    NUMBERS,
    TIMES,
    Columns,
    digits,
    family,
    is_nested,
    parse_type,
)
from airflow_readiness_provider.sql.dialect import annotate
from airflow_readiness_provider.sql.dialect.annotate import is_constant, is_part, kind_of, type_of
from airflow_readiness_provider.sql.dialect.binder import Binder
from airflow_readiness_provider.sql.dialect.normalize import normalized
from airflow_readiness_provider.sql.dialect.text_rules import TextRules
from airflow_readiness_provider.sql.dialect.time_rules import TimeRules

# Rules repeat their operands, so the text grows by a factor with each level of them.
MAX_CHARACTERS = 900_000
_FOLDED = (*NUMBERS, *TIMES, "text", "boolean", "interval")
_KEEP_THEIR_TYPE = (exp.Cast, exp.Paren, exp.Column, exp.Identifier, exp.Subquery, exp.Literal, exp.Explode)
_SAME_EVERYWHERE = """
    column literal null boolean paren and or not is eq neq lt lte gt gte nullsafeeq nullsafeneq between in any all
    exists case if coalesce nullif least greatest add sub mul mod neg abs pi like ilike escape window filter
    count min max logicaland logicalor rownumber rank denserank percentrank cumedist ntile lag lead firstvalue
    lastvalue nthvalue ignorenulls respectnulls grouping
    bitwiseand bitwiseor bitwisexor bitwisenot bitwiseandagg bitwiseoragg strposition startswith translate chr
    array unnest explode currentdate currenttimestamp localtimestamp now() rand uuid encode decode
"""


class Translator(TextRules, TimeRules):
    """Writes a query for another engine. DuckDB tells types and computes constants; sqlglot carries the syntax over.

    Where the meaning would change, a method gives the engine's text instead. It is named after the node's key:
    `on_KEY(node)`, `of_KEY(node, call)` for an aggregate, or `function_NAME(*arguments)` for a function that sqlglot
    does not know. Nodes are visited from the leaves up, and None leaves a node to sqlglot. An operator or a function
    that has no method and is not in `same` is refused.
    """

    same: ClassVar[frozenset[str]] = frozenset(_SAME_EVERYWHERE.split())

    @abstractmethod
    def to_text(self, value: str, kind: str) -> str:
        """A plain value as DuckDB writes it."""

    def translate(
        self, query: exp.Expr, sources: Mapping[str, tuple[str, Columns]], result: Columns, binder: Binder
    ) -> str:
        """`sources` gives for each table a FROM item with the columns c0, c1 and so on, and what these are."""
        columns = {name: own for name, (_, own) in sources.items()}
        try:
            query = normalized(query, columns, result)
            types = annotate.Annotator(binder, query, columns)
            types.visit(query)
            annotate.add_casts(query, types)
            tables = [table for scope in traverse_scope(query) for table in _stored_tables(scope)]
            self._fold(query, binder)
            self.reshape(query)
            _tell_sqlglot_types(query)
            for table in tables:
                if table.name in sources:
                    table.set("this", exp.Var(this=self._bound(*sources[table.name])))
            for node in list(query.dfs(prune=lambda each: isinstance(each, exp.DataType)))[:0:-1]:
                if (text := self._translated(node)) is not None:
                    _put(node, text)
            return self.plain(query)
        except SqlglotError as error:
            raise QueryError(f"This has no equal on {self.engine}: {str(error).splitlines()[0]}") from None

    def constant(self, node: exp.Expr, value: str) -> str:
        """A constant of the node's type, from DuckDB's text for it."""
        if kind_of(node) == "float":
            value = value.replace("inf", "Infinity").replace("-nan", "nan").replace("nan", "NaN")
        return self.column(self.cast(quoting.literal(value), type_of(node)), type_of(node))

    def reshape(self, query: exp.Expr) -> None:
        """Changes to whole queries, before any expression is translated."""

    def finished(self, node: exp.Expr, text: str | None) -> str | None:
        """The text for a node, in the engine's type for the node's type. None still leaves the node to sqlglot."""
        if kind_of(node) not in NUMBERS or isinstance(node, _KEEP_THEIR_TYPE):
            return text
        return self.fitted(text or f"({self.plain(node)})", type_of(node))

    def _bound(self, source: str, columns: Columns) -> str:
        values = (self.column(f"c{index}", kind) for index, kind in enumerate(columns.values()))
        items = (f"{value} as {quoting.name(name.lower())}" for value, name in zip(values, columns, strict=True))
        return f"(select {', '.join(items)} from {source})"

    def _fold(self, node: exp.Expr, binder: Binder) -> None:
        """Puts DuckDB's own value in place of each constant expression."""
        if isinstance(node, exp.DataType) or _is_plain_literal(node):
            return
        if is_constant(node) and kind_of(node) in _FOLDED:
            # What DuckDB cannot compute may stand in a branch that no row takes.
            with suppress(QueryError):
                value = node.meta["value"] = binder.constant(node.sql("duckdb"))
                _put(node, self.cast("null", type_of(node)) if value is None else self.constant(node, value))
                return
        for child in list(node.iter_expressions()):
            self._fold(child, binder)

    def _translated(self, node: exp.Expr) -> str | None:
        if isinstance(node, exp.Var):
            return None
        text = self.finished(node, self._by_rule(node))
        if text and len(text) > MAX_CHARACTERS:
            raise QueryError(f"An expression nests too deeply for {self.engine}. Compute its parts in a WITH clause.")
        return text

    def _by_rule(self, node: exp.Expr) -> str | None:
        core = node
        while isinstance(core, exp.Filter | exp.Window) and core.this:
            core = core.this
        if aggregate := getattr(self, f"of_{core.key}", None):
            if is_part(node) and isinstance(node.parent, exp.Filter | exp.Window):
                return None
            return aggregate(core, lambda text: self._within(node, text))  # type: ignore[no-any-return]
        name = _name_of(node) if isinstance(node, exp.Anonymous) else node.key
        function = getattr(self, f"function_{name.removesuffix('()')}", None)
        if function and isinstance(node, exp.Anonymous) and _takes(function, node.expressions):
            return function(*node.expressions)  # type: ignore[no-any-return]
        if rule := getattr(self, f"on_{node.key}", None):
            return rule(node)  # type: ignore[no-any-return]
        if isinstance(node, (exp.Condition, exp.Interval, exp.AtTimeZone, *annotate.CLAUSES)) and name not in self.same:
            raise self.refusal(_name_of(node))
        return None

    def _within(self, clauses: exp.Expr, call: str) -> str:
        if not isinstance(clauses, exp.Filter | exp.Window):
            return call
        copy = clauses.copy()
        copy.set("this", exp.Var(this=self._within(clauses.this, call)))
        return self.plain(copy)

    def on_typeof(self, node: exp.Expr) -> str:
        return quoting.literal(type_of(node.this))

    def on_eq(self, node: exp.Expr) -> str | None:
        """In a row of values, DuckDB takes NULL for equal to NULL. A join keeps its `=`, without which none hashes."""
        others = node.expressions or [node.expression]
        if not all(isinstance(each, exp.Tuple) for each in (node.this, *others)):
            return None
        if node.key == "eq" and isinstance(node.find_ancestor(exp.Join, exp.Select), exp.Join):
            return None
        found = " or ".join(f"{self.plain(node.this)} is not distinct from {self.plain(each)}" for each in others)
        return f"(not ({found}))" if node.key == "neq" else f"({found})"

    on_neq = on_in = on_eq

    def series(self, node: exp.Expr) -> tuple[str, str, str]:
        """The first value, the last one and the step of generate_series() or range()."""
        start, end, step = (node.args.get(key) for key in ("start", "end", "step"))
        assert start is not None
        assert end is not None
        last = self.moment(end)
        if node.args.get("is_end_exclusive"):
            if kind_of(end) != "integer":
                raise self.refusal("range() of times", "Use generate_series().")
            last = f"({last} - {self.cast(f'sign({self.sql(step)})', 'BIGINT') if step else 1})"
        if kind_of(end) == "integer":
            last = self.cast(last, "BIGINT")
        return self.moment(start), last, self.sql(step) if step else "1"

    def on_cast(self, node: exp.Expr) -> str:
        if node.this.meta.get("extracted") and kind_of(node) == "text":
            return self.json_text(self.sql(node.this), unquoted=False)
        return self.as_type(node.this, type_of(node))

    def convert(self, value: str, found: str, wanted: str) -> str:
        start, end = family(found), family(wanted)
        if found == wanted or start == end == "text":
            return value
        if found == NO_TYPE or (start, end) == ("text", "uuid") or (start, end) == ("text", "json"):
            return self.cast(value, wanted)
        if start == "json" and end != "text":
            return self.convert(self.json_text(value, unquoted=True), "VARCHAR", wanted)
        if start == "boolean" and end in NUMBERS:
            return self.convert(self.cast(value, "INTEGER"), "INTEGER", wanted)
        if start in NUMBERS and end == "boolean":
            return f"({value} <> 0)"
        if start in NUMBERS and end in NUMBERS:
            return self.convert_number(value, found, wanted)
        if start == "text" and end in (*NUMBERS, "boolean", "interval"):
            return self.fitted(self.cast(f"trim({value})", wanted), wanted)
        if start in (*TIMES, "text") and end in (*TIMES, "time"):
            return self.convert_time(value, found, wanted)
        if start == "decimal" and end == "text" and len(set(digits(found))) == 1:
            # With no place for a whole digit, DuckDB writes no zero before the point.
            return self.replaced(self.cast(value, wanted), r"^(-?)0\.", r"\1.")
        if end == "text" and not is_nested(found) and found != "BLOB":
            return self.to_text(value, found)
        if found.endswith("[]") and wanted.endswith("[]") and _casts_alike(found[:-2], wanted[:-2]):
            return self.cast(value, wanted)
        raise self.refusal(f"A cast from {found or 'this value'} to {wanted}")


def _takes(function: Callable[..., str], arguments: list[exp.Expr]) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    return True


def _casts_alike(found: str, wanted: str) -> bool:
    """Whether the engines' own cast gives DuckDB's value, as that of a list's items has to."""
    if found == NO_TYPE:
        return True
    return family(found) in ("integer", "text") and family(wanted) in (*NUMBERS, "text")


def _tell_sqlglot_types(query: exp.Expr) -> None:
    """It writes some functions by the types of their arguments."""
    for node in query.walk():
        if type_of(node):
            with suppress(ValueError):
                node.type = parse_type(type_of(node))


def _put(node: exp.Expr, text: str) -> None:
    """Replaces a node by its text, which keeps what is known about the node."""
    replacement = exp.Var(this=text)
    replacement.type = node.type
    replacement.meta.update(node.meta)
    node.replace(replacement)


def _is_plain_literal(node: exp.Expr) -> bool:
    """Whether every engine reads the literal alike. In ORDER BY or LIMIT, nothing else could stand for it."""
    if isinstance(node, exp.Boolean):
        return True
    return isinstance(node, exp.Literal) and (node.is_string or (node.name.isdigit() and len(node.name) < 19))


def _name_of(node: exp.Expr) -> str:
    if isinstance(node, exp.Anonymous):
        return f"{node.name.lower()}()"
    if isinstance(node, exp.Func):
        # sqlglot's own name for a function may be none of DuckDB's.
        called = re.match(r"(\w+)\(", node.sql("duckdb"))
        return f"{(called[1] if called else node.sql_name()).lower()}()"
    return f"The operator '{node.key}'"


def _stored_tables(scope: Scope) -> list[exp.Table]:
    """A name that a WITH clause defines is no stored table, even if an input has that name too."""
    return [source for source in scope.sources.values() if isinstance(source, exp.Table)]
