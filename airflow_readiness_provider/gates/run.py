"""Runs all of a contract's gates over one staged version."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from pydantic import JsonValue
from sqlglot import exp

from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.contract.gates import Gate
from airflow_readiness_provider.errors import QueryError
from airflow_readiness_provider.expressions.parse import parse_rule
from airflow_readiness_provider.expressions.statements import statements_of
from airflow_readiness_provider.expressions.syntax import bind_text
from airflow_readiness_provider.expressions.terms import STAGED, Measured, Measurement, Rule, Term, Unmeasured
from airflow_readiness_provider.expressions.tokens import bound, with_tolerances
from airflow_readiness_provider.gates import built_in, plan
from airflow_readiness_provider.gates.baselines import History
from airflow_readiness_provider.gates.judge import Comparison, Judge, measures_values
from airflow_readiness_provider.gates.learning.learner import Learner
from airflow_readiness_provider.gates.learning.moments import Past
from airflow_readiness_provider.gates.learning.profiles import Profile, Profiler
from airflow_readiness_provider.gates.measure import Meter, nothing
from airflow_readiness_provider.gates.native import fetch_native
from airflow_readiness_provider.gates.ports import Engine
from airflow_readiness_provider.gates.results import GateResult, GateStatus
from airflow_readiness_provider.gates.samples import Sample, Sampler, unique_keys
from airflow_readiness_provider.gates.sensitive import misspelt, sensitive_columns, unknown_names
from airflow_readiness_provider.messages import mentions, suggest, without_quotes
from airflow_readiness_provider.partitioning.column import PartitionColumn
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.schema.rows import Content
from airflow_readiness_provider.schema.types import find, same_type

SetAside = Callable[[Mapping[str, exp.Expr]], Content]
Outside = Callable[[Gate], Comparison]


@dataclass(frozen=True)
class GateReport:
    """All gates' results. `content` is what remains after any quarantine. `private_metrics` may be values of rows."""

    results: tuple[GateResult, ...]
    metrics: dict[str, JsonValue]
    private_metrics: dict[str, JsonValue]
    content: Content

    @property
    def blocking(self) -> list[GateResult]:
        return [result for result in self.results if result.blocks]


def _unreported(gate: Gate) -> Comparison:
    return Comparison("unknown", f"a result from {gate.source}", "none was given")


@dataclass
class GateRun:
    """One run of the gates. `inputs_empty` says that every partitioned input was proven empty."""

    contract: Contract
    partition: Partition
    engine: Engine
    content: Content
    history: History
    inputs_empty: bool = False
    outside: Outside = _unreported
    past: Past = lambda rule: ()
    _metrics: dict[str, JsonValue] = field(default_factory=dict)
    _private_metrics: dict[str, JsonValue] = field(default_factory=dict)

    def __post_init__(self) -> None:
        asset = self.contract.asset
        self._scope = self.contract.scope
        self._meter = Meter(self.engine, self.partition, asset.partitioning)
        self._misspelt = unknown_names(asset.sensitive, self._tables()) if self.content.rows else []
        hidden = sensitive_columns(self.contract)
        if self._misspelt:
            hidden |= {name.lower() for columns in self._tables() for name in columns}
        limit = self.contract.quality_gates.samples
        self._sampler = Sampler(self._meter, limit, hidden, lambda: unique_keys(self.contract))
        self._empty_allowed = not self.content.rows and (asset.allow_empty or self.inputs_empty)
        learner = Learner(asset, self.partition, self.past, self.contract.quality_gates.sensitivity, bool(limit))
        self._judge = Judge(self.partition, asset.partitioning.zone, self.history, self._empty_allowed, learner)

    def run(self, set_aside: SetAside) -> GateReport:
        """Run the gates. Quarantine gates see all rows, `set_aside` removes their bad ones, and others see the rest."""
        gates, asset = self.contract.quality_gates.all, self.contract.asset
        results = self._quarantine([gate for gate in gates if gate.on_failure == "quarantine"], set_aside)
        rules = {g.name: parse_rule(g.expression, self._scope) for g in gates if g.expression and g.name not in results}
        stray = self._stray_rows()
        profilers = {name: self._profiler(rule) for name, rule in rules.items() if rule.counts_anomalies}
        terms = (term for name, rule in rules.items() for term in profilers.get(name, rule).terms)
        found = self._measure([*terms, *stray])
        for gate in gates:
            if gate.name in profilers:
                results[gate.name] = self._anomalies(gate, rules[gate.name], profilers[gate.name].profile(found))
            elif gate.name in rules:
                results[gate.name] = self._compare(gate, rules[gate.name], found)
            elif gate.sql is not None:
                results[gate.name] = self._query(gate, gate.sql)
            elif gate.source is not None:
                results[gate.name] = self._result(gate, self._reported(gate))
        always = [
            self._stray_result(term, found[term]) for term in stray if found[term] != Measured(0, self.content.rows)
        ]
        if not self.content.rows and not self._empty_allowed:
            always.append(built_in.NOT_EMPTY)
        if asset.columns and (self.content.rows or len(self.content.columns) > 1):
            always.append(built_in.check_schema(asset, self._as_written(), self.content.rows))
        if self._misspelt:
            name = self._misspelt[0]
            always.append(misspelt(name, suggest(name, self.content.columns), asset.owner))
        metrics = self._metrics | {"row_count": self.content.rows}
        return GateReport(
            (*always, *(results[gate.name] for gate in gates)), metrics, self._private_metrics, self.content
        )

    def _as_written(self) -> dict[str, str]:
        """The staged columns. PostgreSQL's `json` is kept as its text, and is JSON all the same."""
        own, declared = self.content.own_types or {}, self.contract.asset.declared_types
        columns = dict(self.content.columns)
        for name in columns:
            if own.get(name) == "json" and same_type("JSON", declared.get(name.lower(), "VARCHAR")):
                columns[name] = "JSON"
        return columns

    def _tables(self) -> Iterator[Mapping[str, str]]:
        """The columns of the staged rows, then of each input. A replay may have only some of the inputs."""
        yield self.content.columns
        for name in self._scope.inputs:
            with suppress(KeyError):
                yield self.engine.columns(name)

    def _measure(self, terms: Sequence[Term]) -> dict[Term, Measurement]:
        rows, quarantined = self.content.rows, self.content.quarantined
        known: dict[Term, Measurement] = {term: nothing(term) for term in terms if term.table == STAGED and not rows}
        known[Term("row_count")] = Measured(rows, rows)
        known |= {term: Measured(quarantined, rows + quarantined) for term in terms if term.kind == "quarantined_count"}
        return known | self._meter.measure(term for term in terms if term not in known)

    def _compare(self, gate: Gate, rule: Rule, found: Mapping[Term, Measurement]) -> GateResult:
        comparison = self._judge.compare(rule, found)
        histograms = [term for term in rule.terms if term.kind == "distribution_shift"]
        values = [term for term in rule.terms if measures_values(term) and isinstance(found[term], Measured)]
        # Nothing of a sensitive column is stored. Later partitions measure their baselines on this one's rows.
        if not any(map(self._sampler.reads_hidden, (*histograms, *values))):
            (self._private_metrics if histograms or comparison.revealing else self._metrics).update(comparison.metrics)
        if any(map(self._sampler.reads_hidden, values)):
            actual = "a sensitive value"
            if comparison.outcome == "skipped" or comparison.compared == 0:
                actual = comparison.actual
            comparison = Comparison(comparison.outcome, rule.text, actual, compared=comparison.compared)
        samples = self._sampler.of_terms(rule.terms) if comparison.outcome == "failed" and self.content.rows else ()
        return self._result(gate, comparison, samples)

    def _profiler(self, rule: Rule) -> Profiler:
        return Profiler(self._meter, self.contract, rule, self.content.rows, self._sampler.hidden)

    def _anomalies(self, gate: Gate, rule: Rule, profile: Profile | Unmeasured) -> GateResult:
        if isinstance(profile, Profile):
            self._metrics.update(profile.counts)
            self._private_metrics.update(profile.values)
        return self._result(gate, self._judge.anomalies(rule, profile))

    def _reported(self, gate: Gate) -> Comparison:
        """Another engine's words and figures can be anything, so they count as values of rows."""
        comparison = self.outside(gate)
        if mentions(comparison.actual, self._sampler.hidden):
            return replace(comparison, actual="a sensitive value", value=None)
        return replace(comparison, revealing=True)

    def _quarantine(self, gates: Sequence[Gate], set_aside: SetAside) -> dict[str, GateResult]:
        rules = {gate.name: parse_rule(gate.expression or "", self._scope) for gate in gates}
        found = self._measure([rule.terms[0] for rule in rules.values()])
        results, conditions, staged = {}, {}, self.content.rows
        for gate in gates:
            result, term = self._compare(gate, rules[gate.name], found), rules[gate.name].terms[0]
            if result.status is GateStatus.BLOCK and isinstance(result.value, int):
                share, limit = result.value / staged, gate.max_share or 0
                update = {"actual": f"{result.actual} ({share:.2%} of the rows; max_share is {limit:.2%})"}
                if share <= limit:
                    update |= {"status": GateStatus.WARN, "action": "quarantine"}
                    conditions[gate.name] = plan.bad_row(self._meter.bind(term), self.engine.columns(STAGED))
                result = result.model_copy(update=update)
            results[gate.name] = result
        if conditions:
            self.content = set_aside(conditions)
        return results

    def _query(self, gate: Gate, sql: str) -> GateResult:
        expected, rows = "no failing rows", self.content.rows
        try:
            count, samples = self._failing_rows(sql)
        except QueryError as error:
            # A batch that is rightly empty may have no columns for the query to name.
            if not (self._empty_allowed and len(self.content.columns) <= 1):
                return self._result(gate, Comparison("unknown", expected, str(error)))
            count, samples = 0, ()
        if not rows and not count:
            comparison = Comparison("skipped" if self._empty_allowed else "unknown", expected, "no rows", compared=0)
            return self._result(gate, comparison)
        comparison = Comparison("failed" if count else "held", expected, f"{count:,} failing rows", count, rows)
        return self._result(gate, comparison, samples)

    def _failing_rows(self, sql: str) -> tuple[int, tuple[Sample, ...]]:
        """How many rows an `sql:` gate selects, and a few of them."""
        scope, partitioning = self._scope, self.contract.asset.partitioning
        if scope.native is None:
            query = scope.query(bind_text(sql, self.partition, partitioning))
            count = int(self.engine.fetch(exp.select("count(*) as n").from_(query.subquery("failing")))[0]["n"])
            return count, self._sampler.of_query(query) if count else ()
        sql = with_tolerances(bound(sql, scope.native, self.partition, partitioning), scope.native, scope.tolerances)
        failing = f"({statements_of(sql, scope.native)[0].text}) as failing"
        fetch = partial(fetch_native, self.engine, scope)
        count = int(fetch(f"select count(*) as n from {failing}")[0]["n"])
        return count, self._sampler.of_native(fetch, failing) if count else ()

    def _stray_rows(self) -> list[Term]:
        """The term that counts rows of other partitions, if the asset has a partition column to check."""
        asset = self.contract.asset
        name = find(asset.partition_column, self.content.columns)
        if name is None or not asset.partitioning.partitioned or not self.content.rows:
            return []
        key = PartitionColumn.of(plan.column(name), self.content.columns[name], asset.partitioning)
        belongs = exp.and_(exp.not_(plan.is_null(plan.column(name))), key.holds(self.partition))
        return [Term("violation_count", args=(belongs,))]

    def _stray_result(self, term: Term, found: Measurement) -> GateResult:
        gate = Gate(name="asset.partition_column", expression="", dimension="consistency", on_failure="block_publish")
        expected = f"every row to have {self.contract.asset.partition_column} = {self.partition}"
        if not isinstance(found, Measured):
            return self._result(gate, Comparison("unknown", expected, found.reason))
        actual = f"{found.value:,} rows of other partitions"
        comparison = Comparison("failed", expected, actual, found.value, found.compared)
        return self._result(gate, comparison, self._sampler.of_terms([term]))

    def _result(self, gate: Gate, comparison: Comparison, samples: tuple[Sample, ...] = ()) -> GateResult:
        action = "block_publish" if gate.on_failure == "quarantine" else gate.on_failure or "block_publish"
        status = {
            "held": GateStatus.PASS,
            "skipped": GateStatus.SKIPPED,
            "unknown": GateStatus.UNKNOWN,
            "failed": GateStatus.BLOCK if action == "block_publish" else GateStatus.WARN,
        }[comparison.outcome]
        comparison = replace(comparison, actual=self._sampler.redact(comparison.actual))
        revealing = comparison.revealing or comparison.actual != without_quotes(comparison.actual)
        return GateResult(
            name=gate.name,
            dimension=gate.dimension,
            status=status,
            expected=comparison.expected,
            actual=comparison.actual,
            value=comparison.value,
            compared=comparison.compared,
            action=action if comparison.outcome in ("failed", "unknown") else "none",
            band=comparison.band,
            owner=gate.owner,
            impact=gate.impact,
            source=gate.source,
            samples=samples,
            summary=comparison.summary,
            rule=" ".join((gate.expression or comparison.expected).split()) if revealing else None,
        )
