"""Terms as SQL. Queries name their tables `staged` or by input, and are trees for the engine to translate."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from airflow_readiness_provider.errors import QueryError
from airflow_readiness_provider.expressions.syntax import constant
from airflow_readiness_provider.expressions.terms import STAGED, Term, is_constant
from airflow_readiness_provider.messages import suggest
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning
from airflow_readiness_provider.schema.types import Columns, family, find, is_nested, is_numeric

BUCKETS_PER_DOUBLING = 32
MAX_CATEGORIES = 200
_TESTS = (exp.Between, exp.In, exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE)


def table(name: str) -> exp.Table:
    return exp.table_(name, quoted=True)


def column(name: str) -> exp.Column:
    return exp.column(name, quoted=True)


def count_rows() -> exp.Expr:
    return exp.Count(this=exp.Star())


def count_where(condition: exp.Expr) -> exp.Expr:
    return exp.Count(this=_only_if(condition, exp.Literal.number(1)))


def _only_if(condition: exp.Expr, value: exp.Expr) -> exp.Expr:
    """DuckDB copies every column of a scan for each FILTER clause, so CASE is several times faster."""
    return exp.case().when(condition, value)


def is_null(value: exp.Expr) -> exp.Expr:
    return exp.Is(this=_grouped(value), expression=exp.Null())


def _grouped(value: exp.Expr) -> exp.Expr:
    return value.copy() if isinstance(value, exp.Column) else exp.paren(value)


def _present(values: Sequence[exp.Expr]) -> exp.Expr:
    return exp.and_(*(exp.not_(is_null(value)) for value in values))


def bind(term: Term, tables: Mapping[str, Columns], partition: Partition, partitioning: Partitioning) -> Term:
    """The term with its columns named as its table names them, and the partition's constants filled in."""

    def bound(arg: exp.Expr, name: str) -> exp.Expr:
        own = tables[name]
        tree = arg.transform(lambda node: constant(node.name, partition, partitioning) if is_constant(node) else node)
        tree = tree.transform(lambda node: _resolve(node.name, name, own) if isinstance(node, exp.Column) else node)
        # Engines disagree on a division by zero: infinity, NaN or an error. As NULL, the row is not compared.
        for division in list(tree.find_all(exp.Div, exp.IntDiv, exp.Mod))[::-1]:
            division.set("expression", exp.Nullif(this=division.expression, expression=exp.Literal.number(0)))
        return tree

    owners = [term.table, term.other] if term.other else [term.table] * len(term.args)
    return replace(term, args=tuple(bound(arg, name) for arg, name in zip(term.args, owners, strict=True)))


def _resolve(name: str, table_name: str, columns: Columns) -> exp.Column:
    found = name if name in columns else find(name, columns)
    if found is None:
        whose = "the staged rows have" if table_name == STAGED else f"input '{table_name}' has"
        raise QueryError(f"{whose} no column '{name}'. {suggest(name, columns)}")
    return column(found)


def compared_floats(condition: exp.Expr, columns: Columns) -> list[str]:
    """The columns that `condition` compares and that can hold NaN."""
    used = (each.name for each in condition.find_all(exp.Column) if not isinstance(each.parent, exp.Is | exp.IsNan))
    return [name for name in dict.fromkeys(used) if family(columns[name]) == "float"]


def bad_row(term: Term, columns: Columns) -> exp.Expr:
    """A condition that is true for each row that a null, violation or orphan term counts, and else false or NULL."""
    if term.kind.startswith("null_"):
        return exp.or_(*map(is_null, term.args))
    if term.other:
        value, match = term.args
        matches = exp.select(match.copy()).from_(table(term.other)).where(_present([match]))
        return exp.and_(_present([value]), exp.not_(exp.In(this=_grouped(value), query=matches.subquery())))
    return exp.or_(exp.Not(this=exp.paren(term.args[0])), *_nans(term, columns))


def _nans(term: Term, columns: Columns) -> list[exp.Expr]:
    return [exp.IsNan(this=column(name)) for name in compared_floats(term.args[0], columns)]


def only_tested_column(condition: exp.Expr, columns: Columns) -> str | None:
    """The column of a condition that compares it with literals alone, and so is NULL exactly where the column is."""
    condition = condition.unnest()
    if isinstance(condition, exp.And):
        names = {only_tested_column(part, columns) for part in condition.flatten()}
        return names.pop() if len(names) == 1 else None
    if not isinstance(condition, _TESTS) or not isinstance(condition.this, exp.Column):
        return None
    others = [part for part in condition.iter_expressions() if part.arg_key != "this"]
    if not others or not all(each.is_number or each.is_string for each in others):
        return None
    return None if is_nested(columns[condition.this.name]) else condition.this.name


def aggregates(term: Term, columns: Columns) -> tuple[exp.Expr, exp.Expr]:
    """The aggregates for a bound term's value and for the number of rows that it compared. A rate gives its count."""
    if term.kind == "row_count":
        return count_rows(), count_rows()
    if term.kind == "bound":
        return term.args[0], count_rows()
    if term.kind.startswith("null_"):
        return count_where(bad_row(term, columns)), count_rows()
    if term.kind.startswith("violation_"):
        if tested := only_tested_column(term.args[0], columns):
            return count_where(bad_row(term, columns)), exp.Count(this=column(tested))
        compared = exp.or_(_present(term.args), *_nans(term, columns))
        return count_where(bad_row(term, columns)), count_where(compared)
    if term.kind == "orphan_count":
        return count_where(bad_row(term, columns)), exp.Count(this=term.args[0].copy())
    if term.kind == "duplicate_count":
        keys = [arg.copy() for arg in term.args]
        key = _only_if(_present(term.args), exp.Tuple(expressions=keys)) if keys[1:] else keys[0]
        keyed = count_where(_present(term.args))
        return exp.Sub(this=keyed.copy(), expression=exp.Count(this=exp.Distinct(expressions=[key]))), keyed
    return _sql_aggregate(term.args[0])


def _sql_aggregate(whole: exp.Expr) -> tuple[exp.Expr, exp.Expr]:
    call, conditions = (whole.this, [whole.expression.this]) if isinstance(whole, exp.Filter) else (whole, [])
    if isinstance(call, exp.CountIf):
        return count_where(exp.and_(call.this, *conditions)), count_where(_present([call.this]))
    if isinstance(call, exp.Count):
        # A count of none is a finding, so a count compares every row for which its filter has an answer.
        return whole.copy(), count_where(_present(conditions)) if conditions else count_rows()
    values = call.this.expressions if isinstance(call.this, exp.Distinct) else [call.this]
    if len(values) == 1 and not conditions:
        return whole.copy(), exp.Count(this=values[0].copy())
    return whole.copy(), count_where(exp.and_(_present(values), *conditions))


def histogram(term: Term, columns: Columns) -> tuple[exp.Query, bool]:
    """A query for (bucket, rows, all rows), largest first, and whether the buckets are steps of a number scale."""
    value = term.args[0]
    numeric = all(is_numeric(columns[each.name]) for each in value.find_all(exp.Column))
    present = _present([value])
    if numeric:
        # Steps of equal ratio fit every scale, so partitions agree on them without knowing each other.
        number = exp.cast(value, "double")
        step = f"sign(:x) * (round(ln(abs(:x)) / ln(2e0) * {BUCKETS_PER_DOUBLING}) + 100000)"
        bucket = exp.replace_placeholders(
            exp.condition(f"case when :x = 0 then 0 else {step} end", dialect=""), x=number
        )
        present = exp.and_(present, exp.LT(this=exp.Abs(this=number.copy()), expression=exp.Literal.number("1e308")))
    else:
        bucket = exp.cast(value, "text")
    buckets = exp.select(exp.alias_(bucket, "bucket")).from_(table(term.table)).where(present).subquery("buckets")
    query = exp.select("bucket", "count(*) as n", "sum(count(*)) over () as total").from_(buckets).group_by("bucket")
    return (query if numeric else query.order_by("n desc", "bucket").limit(MAX_CATEGORIES)), numeric


def offenders(term: Term, columns: Columns, shown: Sequence[str], limit: int) -> exp.Query | None:
    """A query for a few of the rows that a bound term counts, with the columns `shown`."""
    rows = exp.select(*map(column, shown)).from_(table(term.table)).limit(limit)
    if term.marks_rows:
        return rows.where(bad_row(term, columns))
    if term.kind != "duplicate_count":
        return None
    names = [f"_key_{index}" for index in range(len(term.args))]
    repeated = (
        exp.select(*(exp.alias_(arg, name) for arg, name in zip(term.args, names, strict=True)))
        .from_(table(term.table))
        .where(_present(term.args))
        .group_by(*term.args)
        .having("count(*) > 1")
        .limit(max(1, limit // 2))
    )
    same = (exp.EQ(this=_grouped(arg), expression=exp.column(name)) for arg, name in zip(term.args, names, strict=True))
    return rows.join(repeated.subquery("repeated"), on=exp.and_(*same)).order_by(*names)
