"""A term is one number that an engine measures; a rule is a gate's comparison over its terms."""

from dataclasses import dataclass
from typing import Any, Literal

from sqlglot import exp

TermKind = Literal[
    "row_count",
    "quarantined_count",
    "null_count",
    "null_rate",
    "duplicate_count",
    "violation_count",
    "violation_rate",
    "orphan_count",
    "distribution_shift",
    "anomaly_count",
    "aggregate",
    # An aggregate that this package wrote for the staged columns, which needs neither binding nor exact comparison.
    "bound",
]
Season = Literal["weekday", "recent"]
CONSTANTS = ("partition_start", "partition_end", "partition_key")

STAGED = "staged"
SPREADS = (exp.Stddev, exp.StddevSamp, exp.StddevPop, exp.Variance, exp.VariancePop)


@dataclass(frozen=True)
class Term:
    """One number to measure. `args` use bare columns of `table`; the second of `orphan_count` is one of `other`."""

    kind: TermKind
    table: str = STAGED
    args: tuple[exp.Expr, ...] = ()
    other: str | None = None
    season: Season = "recent"

    @property
    def marks_rows(self) -> bool:
        """Whether the term counts rows that can be told apart one by one."""
        return self.kind.startswith(("null_", "violation_", "orphan_"))

    @property
    def aggregate(self) -> exp.Expr | None:
        """The SQL aggregate with any FILTER clause, if the term is one."""
        return self.args[0] if self.kind == "aggregate" else None

    def __str__(self) -> str:
        """A text that ignores letter case and spacing. It names the term's metric in the ledger."""
        prefix = "" if self.table == STAGED else f"{self.table}."
        args = [canonical(arg) for arg in self.args]
        if self.other:
            args[1] = f"{self.other}.{args[1]}"
        if self.kind == "aggregate":
            return prefix + args[0]
        return prefix + self.kind + (f"({', '.join(args)})" if args or self.kind == "anomaly_count" else "")


@dataclass(frozen=True)
class Measured:
    """A term's value. `compared` is the number of rows that had something to measure."""

    value: Any
    compared: int


@dataclass(frozen=True)
class Unmeasured:
    """A term that the engine could not measure."""

    reason: str


Measurement = Measured | Unmeasured


@dataclass(frozen=True)
class Band:
    """The range of `within_band`: the measured side must lie within `tolerance` of its usual value.

    Without a `tolerance`, the range is learned.
    """

    season: Season = "recent"
    tolerance: exp.Expr | None = None


@dataclass(frozen=True)
class Rule:
    """A gate's parsed expression. Placeholder n in `tree` is `terms[n]`; with a `band`, it is the measured side."""

    text: str
    tree: exp.Expr
    terms: tuple[Term, ...]
    band: Band | None = None

    @property
    def learns(self) -> bool:
        """Whether it takes its limits from earlier partitions."""
        is_learned_band = self.band is not None and self.band.tolerance is None
        return is_learned_band or self.counts_anomalies

    @property
    def counts_anomalies(self) -> bool:
        return any(term.kind == "anomaly_count" for term in self.terms)

    @property
    def uses_history(self) -> bool:
        return bool(self.band or self.learns or any(term.kind == "distribution_shift" for term in self.terms))

    def format(self, side: exp.Expr) -> str:
        def named(node: exp.Expr) -> exp.Expr:
            return exp.Var(this=str(self.terms[int(node.name)])) if isinstance(node, exp.Placeholder) else node

        return side.transform(named).sql("duckdb", normalize_functions="lower")


def without_filter(aggregate: exp.Expr) -> exp.Expr:
    call: exp.Expr = aggregate.this if isinstance(aggregate, exp.Filter) else aggregate
    return call


def canonical(tree: exp.Expr) -> str:
    def lowered(node: exp.Expr) -> exp.Expr:
        return exp.to_identifier(node.name.lower()) if isinstance(node, exp.Identifier) else node

    return tree.transform(lowered).sql("duckdb", normalize_functions="lower", comments=False)


def is_constant(node: exp.Expr) -> bool:
    """Whether the node is `partition_start` or one of its kin. In quotes, these names mean columns."""
    return (
        isinstance(node, exp.Column)
        and not node.table
        and not node.this.args.get("quoted")
        and node.name.lower() in CONSTANTS
    )


def columns_of(tree: exp.Expr) -> list[exp.Column]:
    return [column for column in tree.find_all(exp.Column) if not is_constant(column)]
