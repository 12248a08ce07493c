"""The overview for one reader: each asset's problems, the upstream causes that explain them, and who is affected."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import Literal, NamedTuple, get_args

from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.errors import UsageError
from airflow_readiness_provider.messages import suggest
from airflow_readiness_provider.models import digest
from airflow_readiness_provider.oncall.report import (
    AssetHealth,
    Attention,
    BrokenContract,
    Health,
    Overview,
    Problem,
    ProblemCause,
    UpstreamCause,
)
from airflow_readiness_provider.oncall.sight import Sight
from airflow_readiness_provider.oncall.spans import RANK, Span
from airflow_readiness_provider.oncall.survey import Condition
from airflow_readiness_provider.partitioning.partitions import ALL

MAX_PROBLEMS = 20
LIMIT = 1000
"""How many of an asset's partitions are listed, unless the caller asks for another number."""


class _Root(NamedTuple):
    """Where a chain of problems begins."""

    id: str
    kind: Literal["asset", "input"]
    source: str


def overview(
    sight: Sight,
    conditions: Mapping[str, Condition],
    now: datetime,
    *,
    owners: Sequence[str] = (),
    states: Sequence[str] = (),
    limit: int = LIMIT,
) -> Overview:
    """The overview of the assets in `conditions`. `states` may name states and causes, of which one must apply."""
    explained: dict[_Root, list[str]] = defaultdict(list)
    assets = []
    for asset_id in sorted(conditions, key=lambda each: (*_urgency(conditions[each]), each)):
        contract, condition = sight.catalog.contracts[asset_id], conditions[asset_id]
        if owners and contract.asset.owner not in owners:
            continue
        applying = {_state(condition), *(each.finding.cause for each in condition.spans)}
        if states and applying.isdisjoint(states):
            continue
        spans = _most_urgent(condition.spans)
        roots = [_root(sight, conditions, contract, each) for each in spans]
        for root in dict.fromkeys(filter(None, roots)):
            explained[root].append(asset_id)
        problems = [_problem(sight, contract, span, root) for span, root in zip(spans, roots, strict=True)]
        assets.append(_health(sight, contract, condition, problems, limit))
    errors = sight.catalog.errors.items()
    return Overview(
        as_of=min((each.as_of for each in assets if each.as_of), default=now),
        complete=all(each.is_complete for each in conditions.values()),
        assets=tuple(assets),
        causes=tuple(UpstreamCause(**root._asdict(), explains=tuple(ids)) for root, ids in explained.items()),
        # No DAG is named like a file, so only those who may read every DAG see the broken ones.
        broken=tuple(BrokenContract(file=file, error=error) for file, error in errors if sight.may_see(file)),
    )


def check_states(states: Sequence[str]) -> None:
    """Raise UsageError for a word that is no state and no cause, since it would match nothing and look healthy."""
    known = [*RANK, *(cause for choices in get_args(ProblemCause) for cause in get_args(choices))]
    for state in states:
        if state not in known:
            raise UsageError(f"'{state:.40}' is no state and no cause. {suggest(state[:40], known)}")


def _state(condition: Condition) -> Health:
    """An asset with a problem is never normal, even if that is a shadow of a partition that is not due."""
    if not condition.spans:
        return "normal"
    return min(("warning", *(each.state for each in condition.spans)), key=RANK.__getitem__)


def _urgency(condition: Condition) -> tuple[int, datetime]:
    state = _state(condition)
    worst = [each for each in condition.spans if each.state == state] or condition.spans
    return RANK[state], min((each.partitions[0].start for each in worst if each.partitions), default=ALL.end)


def _most_urgent(spans: Sequence[Span]) -> list[Span]:
    """The worst and latest. The first of each cause goes before any second one, so that no cause is crowded out."""
    seen: Counter[str | None] = Counter()
    ranked: list[tuple[bool, int, Span]] = []
    for span in sorted(spans, key=lambda each: -RANK[each.state])[::-1]:
        ranked.append((seen[span.finding.cause] > 0, len(ranked), span))
        seen[span.finding.cause] += 1
    return [span for *_, span in sorted(ranked)[:MAX_PROBLEMS]]


def _health(sight: Sight, contract: Contract, condition: Condition, problems: list[Problem], limit: int) -> AssetHealth:
    asset = contract.asset
    counts: Counter[ProblemCause] = Counter()
    for span in condition.spans:
        if span.finding.cause:
            counts[span.finding.cause] += len(span.partitions) or 1
    downstream = sight.downstream(asset.id) if counts.keys() - {"checking"} else []
    consumers = [name for each in downstream for name in sight.catalog.contracts[each].asset.consumers]
    return AssetHealth(
        asset_id=asset.id,
        owner=asset.owner,
        state=_state(condition),
        as_of=condition.as_of,
        partitions=tuple(islice(_worst_and_oldest_first(condition.spans), limit)),
        total=sum(len(each.partitions) for each in condition.spans),
        counts=counts,
        problems=tuple(problems),
        recent=condition.recent,
        inspected_from=condition.inspected_from,
        downstream_assets=tuple(downstream),
        consumers=tuple(dict.fromkeys((*asset.consumers, *consumers))),
    )


def _worst_and_oldest_first(spans: Sequence[Span]) -> Iterator[Attention]:
    for wanted in RANK:
        for span in spans:
            for partition, state in zip(span.partitions, span.states, strict=True):
                if state == wanted:
                    yield Attention(partition=partition.key, state=state, cause=span.finding.cause)


def _problem(sight: Sight, contract: Contract, span: Span, root: _Root | None) -> Problem:
    finding = span.finding
    assert finding.cause is not None
    detail = sight.screen(contract, finding.detail) if finding.detail else ""
    return Problem(
        cause=finding.cause,
        state=span.state,
        first=span.partitions[0].key if span.partitions else None,
        last=span.partitions[-1].key if span.partitions else None,
        count=len(span.partitions),
        message=f"{finding.message} {detail}".strip(),
        explained_by=root.id if root else None,
        unacknowledged=sum(each.acknowledged_by is None for each in span.alerts),
        acknowledged_by=tuple(sorted({each.acknowledged_by for each in span.alerts if each.acknowledged_by})),
    )


def _root(sight: Sight, conditions: Mapping[str, Condition], contract: Contract, span: Span) -> _Root | None:
    """Follow a problem upstream, for as long as an input explains it and the reader may see that input."""
    root, culprit, followed = None, span.finding.culprit, {contract.asset.id}
    while culprit and culprit.reader not in sight.hidden_upstream(contract):
        dependency, upstream = culprit.dependency, culprit.dependency.published_asset
        if sight.hides(dependency):
            break
        if upstream is None:
            return _Root(f"input:{digest(dependency.conn_id, dependency.subject)}", "input", dependency.subject)
        if upstream.id == contract.asset.id:
            # Assets that read each other would each stand below the other.
            return None
        if upstream.id in followed:
            break
        followed.add(upstream.id)
        root = _Root(f"asset:{upstream.id}", "asset", upstream.id)
        spans = conditions[upstream.id].spans if upstream.id in conditions else ()
        holding = (each for each in spans if any(partition.key == culprit.key for partition in each.partitions))
        further = next(holding, None)
        culprit = further.finding.culprit if further else None
    return root
