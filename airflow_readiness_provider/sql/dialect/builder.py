"""The base of a translator: the pieces of an engine's SQL from which its rules are built."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

from sqlglot import ErrorLevel, exp

from airflow_readiness_provider.errors import QueryError
from airflow_readiness_provider.sql.dialect.annotate import kind_of, type_of

Call = Callable[[str], str]
"""Gives an aggregate call the FILTER and OVER clauses of the one that it stands in for."""


class SqlBuilder(ABC):
    """Builds an engine's SQL as text. A `kind` is a type as DuckDB writes it."""

    dialect: ClassVar[str]
    engine: ClassVar[str]

    @abstractmethod
    def type(self, kind: str) -> str:
        """The engine's name for a DuckDB type."""

    @abstractmethod
    def column(self, value: str, kind: str) -> str:
        """A stored value, such that it compares and converts as in DuckDB."""

    @abstractmethod
    def convert(self, value: str, found: str, wanted: str) -> str:
        """The value as DuckDB casts it from one type to another."""

    @abstractmethod
    def failure(self, message: str, value: str, kind: str) -> str:
        """An expression of type `kind` that ends the query when it is reached for `value`."""

    @abstractmethod
    def matches(self, value: str, pattern: str) -> str:
        """Whether a text matches one of this package's own regular expressions."""

    @abstractmethod
    def replaced(self, value: str, pattern: str, replacement: str) -> str:
        r"""A text with every match of one of this package's own regular expressions replaced. Groups are \1, \2."""

    def cast(self, value: str, kind: str) -> str:
        """The engine's own cast, which may round otherwise than DuckDB's."""
        return f"cast({value} as {self.type(kind)})"

    def with_value(self, value: str, body: Callable[[str], str]) -> str:
        """An expression that uses `value` many times. An engine that can give it a name may write it once."""
        return body(value)

    def plain(self, node: exp.Expr) -> str:
        """The node as sqlglot writes it for the engine."""
        return node.sql(self.dialect, unsupported_level=ErrorLevel.RAISE, comments=False)

    def sql(self, node: exp.Expr) -> str:
        """The node as an operand."""
        if isinstance(node, exp.Column | exp.Paren | exp.Var | exp.Literal):
            return self.plain(node)
        return f"({self.plain(node)})"

    def as_type(self, node: exp.Expr, kind: str) -> str:
        return self.convert(self.sql(node), type_of(node), kind)

    def double(self, node: exp.Expr) -> str:
        return self.as_type(node, "DOUBLE")

    def text(self, node: exp.Expr) -> str:
        return self.as_type(node, "VARCHAR")

    def aggregate(self, name: str, node: exp.Expr, kind: str | None = None) -> str:
        """`name` over the argument of `node`, which is first cast to `kind`."""
        value = argument(node)
        operand = self.as_type(value, kind) if kind else self.sql(value)
        return f"{name}({'distinct ' * is_distinct(node)}{operand})"

    def order_in(self, aggregate: exp.Expr, value: str) -> str:
        """The ORDER BY inside an aggregate's call. With DISTINCT, the engines sort only by `value` itself."""
        if not isinstance(aggregate.this, exp.Order):
            return ""
        keys = [each.copy() for each in aggregate.this.expressions]
        if is_distinct(aggregate) and kind_of(argument(aggregate)) == "text":
            keys[0].set("this", exp.Var(this=value))
        return f" order by {', '.join(map(self.plain, keys))}"

    def refusal(self, what: str, fix: str = "Write it another way, or build the rows in a task.") -> QueryError:
        return QueryError(f"{what} cannot be computed on {self.engine} as DuckDB computes it. {fix}")

    def required(self, node: exp.Expr, what: str) -> str:
        """The value of an argument that has to be a constant."""
        value = constant_of(node)
        if value is None:
            raise self.refusal(f"{what} that is not a constant", "Write a literal there.")
        return value


def constant_of(node: exp.Expr) -> str | None:
    """The value of a constant as DuckDB writes it. None for NULL, and for what is no constant."""
    if isinstance(node, exp.Literal):
        return node.name
    value: str | None = node.meta.get("value")
    return value


def argument(aggregate: exp.Expr) -> exp.Expr:
    value: exp.Expr = aggregate.this
    if isinstance(value, exp.Order):
        value = value.this
    return value.expressions[0] if isinstance(value, exp.Distinct) else value


def is_distinct(aggregate: exp.Expr) -> bool:
    return isinstance(argument(aggregate).parent, exp.Distinct)
