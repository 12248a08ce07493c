"""The checks on a contract's SQL and gates that are made when it loads."""

from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache, partial

from sqlglot import exp

from airflow_readiness_provider.contract import native
from airflow_readiness_provider.contract.asset import Asset
from airflow_readiness_provider.contract.dependency import Dependency
from airflow_readiness_provider.contract.gates import Gate, QualityGates
from airflow_readiness_provider.contract.templates import not_filled_in, template_in_sql
from airflow_readiness_provider.expressions.parse import Scope, parse_rule
from airflow_readiness_provider.expressions.syntax import parse_query, parse_sql
from airflow_readiness_provider.expressions.terms import STAGED, Rule
from airflow_readiness_provider.expressions.tokens import Engine
from airflow_readiness_provider.expressions.vacuity import cannot_fail
from airflow_readiness_provider.models import Place
from airflow_readiness_provider.schema.types import parse_type


def check_sql(
    asset: Asset, dependencies: Sequence[Dependency], gates: QualityGates, scope: Scope
) -> Iterator[tuple[Place, str]]:
    """The place and the fix of each mistake. Nothing renders a contract, so a template in it is one."""
    for index, dependency in enumerate(dependencies):
        for key, message in dependency.stray_templates():
            yield ("dependencies", index, key), message
    for place, text, check in _texts(asset, dependencies, gates, scope):
        if template := template_in_sql(text):
            is_native = scope.native and place[-1] == "sql"
            yield place, not_filled_in(template, native.PARAMETERS) if is_native else not_filled_in(template)
            continue
        try:
            check(text)
        except ValueError as error:
            yield place, str(error)


def _texts(
    asset: Asset, dependencies: Sequence[Dependency], gates: QualityGates, scope: Scope
) -> Iterator[tuple[Place, str, Callable[[str], object]]]:
    """Each piece of SQL, with a function that raises ValueError for a mistake in it."""
    if asset.sql is not None and scope.native:
        references = [each.name.lower() for each in dependencies if each.has_rows and each.reference]
        yield ("asset", "sql"), asset.sql, partial(native.check_asset_sql, asset, scope.native, references)
    elif asset.sql is not None:
        visible = [each.name for each in dependencies if each.has_rows and not each.reference]
        yield ("asset", "sql"), asset.sql, lambda sql: parse_query(sql, visible)
    for name, column in asset.columns.items():
        yield ("asset", "columns", name), column.type, parse_type
    for index, dependency in enumerate(dependencies):
        for name, declared in dependency.declared_types.items():
            yield ("dependencies", index, "format", "types", name), declared, parse_type
    for kind, listed in (("hard", gates.hard), ("soft", gates.soft)):
        for index, gate in enumerate(listed):
            place = ("quality_gates", kind, index)
            if gate.expression is not None:
                yield (*place, "expression"), gate.expression, partial(_check_expression, gate, asset, scope)
            elif gate.sql is not None and scope.native:
                yield (*place, "sql"), gate.sql, partial(_check_native_sql, gates, scope.native)
            elif gate.sql is not None:
                yield (*place, "sql"), gate.sql, partial(_check_sql, scope=scope)


def _check_expression(gate: Gate, asset: Asset, scope: Scope, expression: str) -> None:
    tolerances = tuple((name, str(value)) for name, value in scope.tolerances.items())
    rule = _parsed_rule(expression, scope.inputs, tolerances, scope.native)
    if cannot_fail(rule):
        raise ValueError(
            f"'{rule.text}' cannot fail, whatever the rows hold. Compare with a bound that bad data breaks."
        )
    seasons = [term.season for term in rule.terms] + ([rule.band.season] if rule.band else [])
    if "weekday" in seasons and asset.partitioning.grain in ("week", "month", "none"):
        raise ValueError("'weekday' needs a grain of a day or less. Use 'recent'.")
    if gate.on_failure == "quarantine" and not _names_bad_rows(rule):
        raise ValueError(
            "quarantine needs to know each bad row. Write violation_count(…) = 0, null_count(…) = 0 or "
            "orphan_count(…) = 0 over the staged rows."
        )


@lru_cache(maxsize=512)
def _parsed_rule(
    expression: str, inputs: tuple[str, ...], tolerances: tuple[tuple[str, str], ...], native: Engine | None
) -> Rule:
    """The contracts of a project repeat a few gates, such as null_count(id) = 0."""
    return parse_rule(expression, Scope(inputs, {name: Decimal(value) for name, value in tolerances}, native))


def _names_bad_rows(rule: Rule) -> bool:
    tree, term = rule.tree, rule.terms[0]
    is_zero = (
        isinstance(tree, exp.EQ) and isinstance(tree.this, exp.Placeholder) and tree.expression == exp.Literal.number(0)
    )
    return is_zero and term.marks_rows and term.kind.endswith("_count") and term.table == STAGED


def _check_sql(sql: str, scope: Scope) -> None:
    query = scope.query(sql)
    if not any(table.name.lower() == STAGED for table in query.find_all(exp.Table)):
        raise ValueError(
            f"it does not read '{STAGED}', so no staged row could fail it. Select the bad rows from there."
        )
    _check_can_return(query)


def _check_native_sql(gates: QualityGates, engine: Engine, sql: str) -> None:
    native.check_gate_sql(gates, engine, sql)
    try:
        query = parse_sql(sql)
    except ValueError:
        # It has syntax of its engine's own, which only that can judge.
        return
    _check_can_return(query)


def _check_can_return(query: exp.Expr) -> None:
    condition = query.args["where"].this.unnest() if query.args.get("where") else None
    literals = isinstance(condition, exp.EQ) and condition.this.is_number and condition.expression.is_number
    never = condition == exp.false() or (literals and condition.this.to_py() != condition.expression.to_py())  # type: ignore[union-attr]
    if never or (query.args.get("limit") and query.args["limit"].expression == exp.Literal.number(0)):
        raise ValueError("it can return no row, so it cannot fail. Select the bad rows.")
