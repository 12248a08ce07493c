"""Has a pinned input changed, or a missing one arrived, here or further upstream?"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from airflow_readiness_provider.model.ledger import Entry
from airflow_readiness_provider.model.needs import Needs
from airflow_readiness_provider.model.verdicts import judge
from airflow_readiness_provider.workflows.context import AssetContext
from airflow_readiness_provider.workflows.pinned import PinnedInput, pinned_inputs


@dataclass
class Staleness:
    """Remembers its answers, so that overlapping windows look at each upstream partition once."""

    _seen: dict[tuple[str, str], str | None] = field(default_factory=dict)

    def reason(self, context: AssetContext, entry: Entry) -> str | None:
        """Why this version is stale, or None. Raises SourceError or AccessError if an input cannot be looked at."""
        place = (entry.asset, entry.version or "")
        if place not in self._seen:
            self._seen[place] = None
            try:
                upstream = (self._upstream(context, each) for each in _pinned(context, entry))
                self._seen[place] = own_reason(context, entry) or next(filter(None, upstream), None)
            except BaseException:
                del self._seen[place]
                raise
        return self._seen[place]

    def _upstream(self, context: AssetContext, pinned: PinnedInput) -> str | None:
        contract = context.contract.upstream(pinned.window.dependency)
        if contract is None or not contract.dependencies:
            return None
        upstream = replace(context, contract=contract)
        for wanted, _ in pinned.located:
            if (live := upstream.log(wanted.partition).live()) and (reason := self.reason(upstream, live)):
                return reason if " upstream" in reason else f"{reason} upstream, in {contract.asset.id}"
        return None


def own_reason(context: AssetContext, entry: Entry) -> str | None:
    """Why building this version again would read something else, whatever is stale further upstream."""
    return next(
        filter(None, (_changed(context, each) or _arrived(context, each) for each in _pinned(context, entry))), None
    )


def _pinned(context: AssetContext, entry: Entry) -> list[PinnedInput]:
    return pinned_inputs(Needs.of(context.contract), entry.inputs)


def _changed(context: AssetContext, pinned: PinnedInput) -> str | None:
    # An input that was cleaned up has not changed, and nothing could be rebuilt from it.
    changed = (snapshot for snapshot, fingerprint in pinned.changes(context.adapters) if fingerprint is not None)
    return next((f"{each.input} {each.key} has changed" for each in changed), None)


def _arrived(context: AssetContext, pinned: PinnedInput) -> str | None:
    pin = pinned.pin
    missing = (
        [each for each in pinned.window.shifted(-pin.shift).wanted if each.key in pin.missing] if pin.missing else []
    )
    evidence = context.adapters.source(pinned.window.dependency).look(missing) if missing else []
    arrived = (each for each, seen in zip(missing, evidence, strict=True) if judge(pin.input, each, seen).snapshot)
    return next((f"{pin.input} {each.key} has arrived" for each in arrived), None)
