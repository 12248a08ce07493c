"""A table input's `condition`: a gate's expression that any SQL database can measure on one partition."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from airflow_readiness_provider.expressions.arithmetic import COMPARISONS, SqlComparison, comparisons_in
from airflow_readiness_provider.expressions.parse import Scope, parse_rule
from airflow_readiness_provider.expressions.terms import Rule, Term, is_constant
from airflow_readiness_provider.expressions.vacuity import cannot_fail
from airflow_readiness_provider.partitioning.durations import Duration

_GATES_ONLY = ("quarantined_count", "orphan_count", "distribution_shift", "anomaly_count")
_OPPOSITES: dict[type[exp.Expr], type[exp.Expr]] = {exp.LT: exp.GTE, exp.LTE: exp.GT, exp.GT: exp.LTE, exp.GTE: exp.LT}


def parse_condition(text: str) -> Rule:
    """Parse a condition. Raises ValueError with the fix."""
    rule = parse_rule(text, Scope())
    if rule.band or any(term.kind in _GATES_ONLY for term in rule.terms):
        raise ValueError("a condition sees one partition, with no history or other input. Make this a gate.")
    if any(term.kind == "duplicate_count" and term.args[1:] for term in rule.terms):
        raise ValueError("in a condition, duplicate_count takes one column. Make this a gate.")
    if not rule.terms or cannot_fail(rule):
        raise ValueError(f"'{rule.text}' does not depend on the rows. Write a bound, such as row_count > 1000.")
    return rule


def check_can_hold(rule: Rule, time_column: str) -> None:
    """Raises ValueError if the rule needs a time outside the span, since `time_column` selects only those inside."""
    span = _Span(rule, time_column.strip('"').lower())
    if any(span.rules_out(each) or span.counts_nothing(each) for each in comparisons_in(rule.tree)):
        raise ValueError(
            f"'{rule.text}' can never hold: it sees only the rows whose {time_column} lies in the partition's span. "
            f"Leave a margin, as in max({time_column}) >= partition_end - interval 5 minute, or select the rows with "
            f"'partition_column', or give 'watermark: {time_column}' in its place, or a 'control' query."
        )


@dataclass(frozen=True)
class _Span:
    """What follows for a rule from partition_start <= column < partition_end. It claims only what it can prove."""

    rule: Rule
    column: str

    def rules_out(self, comparison: SqlComparison) -> bool:
        """Whether the comparison sets the column against an edge of the span in a way that no row can meet."""
        kind, left, right = comparison
        parts: Counter[str] = Counter()
        self._add(parts, left, 1)
        self._add(parts, right, -1)
        sign = parts.pop("column", 0)
        margin = parts.pop("seconds", 0) * sign
        # Each list holds the signs that `column - edge + margin` can have.
        if parts == Counter(partition_end=-sign) and margin <= 0:
            signs = [-1]
        elif parts == Counter(partition_start=-sign) and margin >= 0:
            signs = [1] if margin else [0, 1]
        else:
            return False
        return sign != 0 and not any(COMPARISONS[kind](sign * each, 0) for each in signs)

    def counts_nothing(self, comparison: SqlComparison) -> bool:
        """Whether the comparison needs a count of rows outside the span to be other than 0."""
        kind, left, right = comparison
        sides = []
        for side in (left.unnest(), right.unnest()):
            if side.is_number or isinstance(side, exp.Boolean):
                sides.append(side.to_py())
            elif isinstance(side, exp.Placeholder) and any(map(self.rules_out, _counted(self._term(side)))):
                sides.append(0)
            else:
                return False
        return not COMPARISONS[kind](*sides)

    def _term(self, placeholder: exp.Placeholder) -> Term:
        return self.rule.terms[int(placeholder.name)]

    def _add(self, parts: Counter[str], node: exp.Expr, sign: int) -> None:
        """Takes a sum apart into the column, the span's edges, seconds, and anything unknown."""
        node = node.unnest()
        if isinstance(node, exp.Add | exp.Sub):
            self._add(parts, node.this, sign)
            self._add(parts, node.expression, sign if isinstance(node, exp.Add) else -sign)
        elif isinstance(node, exp.Placeholder) and (aggregate := self._term(node).aggregate):
            self._add(parts, aggregate, sign)
        elif isinstance(node, exp.Max | exp.Min | exp.Median | exp.Filter) or _is_time_cast(node):
            self._add(parts, node.this, sign)
        elif is_constant(node):
            parts[node.name.lower()] += sign
        elif isinstance(node, exp.Column) and node.name.lower() == self.column and "column" not in parts:
            parts["column"] = sign
        elif isinstance(node, exp.Interval) and (seconds := _seconds(node)) is not None:
            parts["seconds"] += sign * seconds
        else:
            parts["unknown"] += 1


def _counted(term: Term) -> Iterator[SqlComparison]:
    """Comparisons that a row must meet for the term to count it."""
    if not term.args:
        return
    call = term.args[0].unnest()
    if term.kind.startswith("violation_") and type(call) in _OPPOSITES:
        yield _OPPOSITES[type(call)], call.this, call.expression
    elif term.kind != "aggregate":
        return
    elif isinstance(call, exp.CountIf | exp.LogicalOr):
        yield from comparisons_in(call.this)
    elif isinstance(call, exp.Filter) and isinstance(call.this, exp.Count):
        yield from comparisons_in(call.expression.this)


def _is_time_cast(node: exp.Expr) -> bool:
    return isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.TEMPORAL_TYPES)


def _seconds(interval: exp.Interval) -> int | None:
    try:
        length = Duration.parse(f"{interval.this.name} {interval.text('unit')}")
    except ValueError:
        return None
    return length.days * 86_400 + length.seconds
