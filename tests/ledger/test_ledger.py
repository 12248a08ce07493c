"""Whatever writers ask for, in whatever order, the ledger's state stays sound."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_readiness_provider.errors import ConflictError
from airflow_readiness_provider.ledger.entries import MAKES_LIVE, Author, Change, Entry, Kind, advance, decode
from airflow_readiness_provider.recovery.gc import Retention

START = datetime(2025, 9, 14, tzinfo=UTC)
# A kind, which of the versions so far it is for, and whether its writer started from the version that is live.
STEPS = st.lists(
    st.tuples(st.sampled_from(["published", "staged", *get_args(Kind)]), st.integers(0, 3), st.integers(0, 5)),
    min_size=15,
    max_size=50,
)


def follow(head, kind, version=None, **fields):
    at = START + timedelta(hours=head.number if head else 0)
    change = Change(kind=kind, version=version, **fields)
    return advance(head, change, asset="a", partition="p", author=Author(actor="t", run_id="r"), at=at)


def live(entry):
    return entry.live.version if entry.live else None


def roles(entry):
    return {each.version: each.role for each in entry.kept}


def play(steps):
    versions, log = ["v0"], [follow(None, "staged", "v0")]
    for kind, back, informed in steps:
        if kind == "staged":
            versions.append(f"v{len(versions)}")
        version = versions[-1 if kind == "staged" else -1 - back % len(versions)]
        base, collected = live(log[-1]) if informed else versions[0], (version,) * (kind == "collected")
        with suppress(ConflictError):
            log.append(follow(log[-1], kind, version, base=base, collected=collected))
    return log


@given(STEPS)
def test_each_version_is_live_kept_or_collected_and_only_one_of_these(steps):
    staged, collected = set(), set()
    for entry in play(steps):
        staged |= {entry.version} if entry.kind == "staged" else set()
        collected |= set(entry.collected)
        assert sorted([*filter(None, [live(entry)]), *roles(entry), *collected]) == sorted(staged)


@given(STEPS)
def test_the_live_version_changes_only_by_a_writer_that_saw_the_one_before(steps):
    for before, after in pairwise(play(steps)):
        assert after.number == before.number + 1
        if after.kind in MAKES_LIVE:
            assert (after.base, after.live.entry, live(after)) == (live(before), after.number, after.version)
        else:
            assert after.live == before.live


@given(STEPS)
def test_a_version_that_failed_never_goes_live_and_one_that_was_held_needs_a_promotion(steps):
    log = play(steps)
    for index, entry in enumerate(log):
        if entry.kind in MAKES_LIVE:
            earlier = {roles(each).get(entry.version) for each in log[:index]}
            assert "failed" not in earlier
            if earlier & {"rejected", "shadow"}:
                assert entry.kind == "promoted" or (entry.kind == "rolled_back" and "replaced" in earlier)
            assert (entry.kind == "rolled_back") == ("replaced" in earlier)


@given(STEPS)
def test_the_head_leads_to_the_entry_that_describes_each_version_and_survives_storage(steps):
    log = play(steps)
    head = decode(Entry, log[-1].model_dump_json(), "here")
    assert head == log[-1]
    for each in filter(None, (head.live, *head.kept)):
        assert log[each.entry - 1].version == each.version
    assert head.first_live_at == next((each.at for each in log if each.live), None)


@given(STEPS, st.integers(0, 20))
def test_retention_spares_every_version_that_was_served_within_it(steps, hours):
    log = play(steps)
    now = log[-1].at
    served = {live(before) for before, after in pairwise(log) if after.at > now - timedelta(hours=hours)}
    expired = {each.version for each in Retention(retention=f"{hours}h").expired(log[-1], now)}
    assert expired.isdisjoint({*served, live(log[-1])})
    assert expired >= {version for version, role in roles(log[-1]).items() if role == "failed"}


def test_a_writer_whose_version_was_collected_is_told_so():
    head = follow(follow(None, "staged", "v1"), "collected", collected=("v1",))
    with pytest.raises(ConflictError, match="gc collected it"):
        follow(head, "published", "v1")
