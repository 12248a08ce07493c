"""Decisions that people make about an asset. Each says who, when and why."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from airflow_readiness_provider.model.base import Record
from airflow_readiness_provider.model.results import GateResult

Ruling = Literal["confirmed", "dismissed"]


class Decision(Record):
    by: str
    at: datetime
    reason: str


class Waiver(Decision):
    """Lets a gate's failure pass until a time. Without `partitions`, for all of them."""

    gate: str
    until: datetime
    partitions: tuple[str, ...] = ()

    def covers(self, key: str) -> bool:
        return not self.partitions or key in self.partitions


class Hold(Decision):
    """Withdraws `partitions` from readers or, without any, freezes the whole asset."""

    partitions: tuple[str, ...] = ()

    def describe(self) -> str:
        return f"{'withdrawn' if self.partitions else 'frozen'} by {self.by}: {self.reason}"


class Feedback(Decision):
    """A consumer's doubt, which is `reason`. `reference` leads to their question or trace."""

    id: str
    partition: str | None = None
    column: str | None = None
    reference: str | None = None
    ruling: Ruling | None = None
    ruled: Decision | None = None


def apply_waivers(results: Iterable[GateResult], waivers: Iterable[Waiver]) -> tuple[GateResult, ...]:
    """A waived gate keeps its status. Only its effect changes, from blocking to a warning."""
    by_gate = {waiver.gate: waiver for waiver in waivers}

    def waived(result: GateResult, waiver: Waiver) -> GateResult:
        note = f"waived by {waiver.by} until {waiver.until:%Y-%m-%d %H:%M %Z}: {waiver.reason}"
        return result.model_copy(update={"action": "waived", "waiver": note})

    return tuple(waived(each, by_gate[each.name]) if each.blocks and each.name in by_gate else each for each in results)
