"""Users' SQL as syntax trees, within limits of size and nesting, and the functions that a gate may call."""

from collections.abc import Iterable
from itertools import pairwise

from sqlglot import TokenType, exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import ParseError, SqlglotError

from airflow_readiness_provider.expressions.terms import CONSTANTS
from airflow_readiness_provider.messages import suggest
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning

MAX_CHARACTERS = 100_000
MAX_BRACKETS = 30
MAX_DEPTH = 150
_OPENING = (TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE, TokenType.CASE)
_CLOSING = (TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE, TokenType.END)

AGGREGATES: dict[type[exp.Expr], str] = {
    exp.Count: "count",
    exp.CountIf: "count_if",
    exp.Sum: "sum",
    exp.Avg: "avg",
    exp.Min: "min",
    exp.Max: "max",
    exp.Median: "median",
    exp.PercentileCont: "quantile_cont",
    exp.Stddev: "stddev",
    exp.StddevSamp: "stddev_samp",
    exp.StddevPop: "stddev_pop",
    exp.Variance: "variance",
    exp.VariancePop: "var_pop",
    exp.LogicalAnd: "bool_and",
    exp.LogicalOr: "bool_or",
}
SCALARS: dict[type[exp.Expr], str] = {
    exp.Abs: "abs",
    exp.Round: "round",
    exp.Trunc: "trunc",
    exp.Sign: "sign",
    exp.Floor: "floor",
    exp.Ceil: "ceil",
    exp.Sqrt: "sqrt",
    exp.Pow: "power",
    exp.Least: "least",
    exp.Greatest: "greatest",
    exp.Coalesce: "coalesce",
    exp.Nullif: "nullif",
    exp.Cast: "cast",
    exp.Case: "case",
    exp.If: "if",
    exp.Length: "length",
    exp.Lower: "lower",
    exp.Upper: "upper",
    exp.Trim: "trim",
    exp.Substring: "substring",
    exp.Replace: "replace",
    exp.StartsWith: "starts_with",
    exp.RegexpLike: "regexp_matches",
    exp.RegexpFullMatch: "regexp_full_match",
    exp.IsNan: "isnan",
    exp.Extract: "extract",
    exp.Year: "year",
    exp.Month: "month",
    exp.Day: "day",
    exp.DayOfWeek: "dayofweek",
    exp.Hour: "hour",
    exp.Minute: "minute",
    exp.TimestampTrunc: "date_trunc",
    exp.DateTrunc: "date_trunc",
}


def parse_sql(text: str) -> exp.Expr:
    """The one statement or expression in `text`. Raises ValueError with the place of a mistake."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"it is longer than the limit of {MAX_CHARACTERS:,} characters.")
    too_deep = ValueError(f"it nests deeper than the limit of {MAX_BRACKETS} brackets or {MAX_DEPTH} operators.")
    try:
        tokens, depth = DuckDB().tokenize(text), 0
        for token in tokens:
            depth += (token.token_type in _OPENING) - (token.token_type in _CLOSING)
            if depth > MAX_BRACKETS:
                raise too_deep
        trees = [tree for tree in DuckDB().parser().parse(tokens, text) if tree and not isinstance(tree, exp.Semicolon)]
    except ParseError as error:
        first = error.errors[0] if error.errors else {}
        raise ValueError(
            f"the SQL does not parse near '{first.get('highlight', '')}' (its line {first.get('line', 1)}, column "
            f"{first.get('col', 1)}). Close every bracket, and put double quotes around unusual column names."
        ) from None
    except SqlglotError:
        raise ValueError("the SQL has a quote or a comment that is not closed. Close it.") from None
    except RecursionError:
        raise too_deep from None
    if len(trees) != 1:
        raise ValueError(f"give one statement, not {len(trees)}.")
    if any(node.depth > MAX_DEPTH for node in trees[0].walk() if node.is_leaf()):
        raise too_deep
    return trees[0]


def parse_query(text: str, tables: Iterable[str]) -> exp.Query:
    """A SELECT that reads only `tables`, so that nothing unpinned gets in."""
    query = parse_sql(text)
    if not isinstance(query, exp.Query | exp.Pivot) or query.find(exp.DML, exp.Into):
        raise ValueError("it must be a SELECT query.")
    known = list(tables)
    names = {name.lower() for name in known} | {cte.alias.lower() for cte in query.find_all(exp.CTE)}
    for table in query.find_all(exp.Table):
        if isinstance(table.this, exp.Func) and not _reads_outside(table.this):
            continue
        if not table.db and table.name.lower() in names:
            continue
        name = table.name or table.this.sql("duckdb")
        fix = suggest(name, known)
        if name.lower() in names:
            fix = f"An input has no schema before its name: write '{name}'."
        whole = ".".join(filter(None, (table.catalog, table.db, name)))
        raise ValueError(f"it reads '{whole}', which is not one of its inputs. {fix}")
    return query if isinstance(query, exp.Query) else exp.select("*").from_(exp.Subquery(this=query))


def _reads_outside(function: exp.Func) -> bool:
    name = function.sql("duckdb").lower().partition("(")[0]
    return name.startswith(("read_", "query")) or name.endswith("_scan")


def constant(name: str, partition: Partition, partitioning: Partitioning) -> exp.Expr:
    """The literal for `partition_start`, `partition_end` or `partition_key`."""
    if name.lower() == "partition_key":
        return exp.Literal.string(partition.key)
    instant = partition.start if name.lower() == "partition_start" else partition.end
    return exp.cast(exp.Literal.string(instant.astimezone(partitioning.zone).isoformat(" ")), "timestamptz")


def bind_text(sql: str, partition: Partition, partitioning: Partitioning) -> str:
    """`sql` with the partition's constants filled in, and otherwise to the letter as the user wrote it."""
    tokens = DuckDB().tokenize(sql)
    for before, token in reversed(list(pairwise(tokens))):
        if token.token_type is TokenType.SEMICOLON:
            sql = sql[: token.start] + sql[token.end + 1 :]
        elif (
            token.token_type is TokenType.VAR
            and token.text.lower() in CONSTANTS
            and before.token_type not in (TokenType.DOT, TokenType.ALIAS)
        ):
            value = constant(token.text, partition, partitioning).sql("duckdb")
            sql = sql[: token.start] + value + sql[token.end + 1 :]
    return sql


def name_of(function: exp.Func) -> str:
    return (function.name if isinstance(function, exp.Anonymous) else function.sql_name()).lower()


def check_functions(tree: exp.Expr) -> None:
    """Raise ValueError for a function in `tree` that the engines are not tested to support."""
    allowed = AGGREGATES | SCALARS
    for function in tree.find_all(exp.Func):
        if type(function) not in allowed and not isinstance(function, exp.Connector):
            name = name_of(function)
            raise ValueError(
                f"{name}() is not among the functions that gates support; an 'sql:' gate can use it. "
                f"{suggest(name, allowed.values())}"
            )
