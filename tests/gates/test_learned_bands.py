"""The band of `within_band(X, 'auto')` on seeded series: few false alarms, and every gross fault."""

import math
import random
from datetime import UTC, datetime, timedelta

import pytest

from airflow_readiness_provider import Asset
from airflow_readiness_provider.gates.learning.learner import Learner
from airflow_readiness_provider.gates.learning.moments import WINDOW, Earlier

START = datetime(2025, 1, 6, tzinfo=UTC)
PATTERNS = {
    "flat": lambda n, at: 1000,
    "negative": lambda n, at: -50,
    "weekends": lambda n, at: 400 if at.weekday() > 4 else 1000,
    "growth": lambda n, at: 1000 * 1.03**n,
    "decline": lambda n, at: 9000 - 60 * n,
    "growth and weekends": lambda n, at: (300 if at.weekday() == 6 else 1000) * 1.01**n,
}


class Watched:
    def __init__(self, grain="day", sensitivity="normal", is_count=False):
        self.asset = Asset(id="a", owner="data", partitioning=grain, store="unused")
        self.step = timedelta(hours=1) if grain == "hour" else timedelta(days=1)
        self.sensitivity, self.is_count, self.seen = sensitivity, is_count, []

    @property
    def at(self):
        return START + self.step * len(self.seen)

    def band(self):
        partition = self.asset.partitioning.containing(self.at)
        lessons = self.seen[-WINDOW * timedelta(days=1) // self.step :]
        return Learner(self.asset, partition, None, self.sensitivity, True).band(lessons, "x", is_count=self.is_count)

    def add(self, value, accepted=False):
        """Whether the value was outside its band."""
        outside = len(self.seen) >= 7 and bool(self.band().excess(value))
        self.seen.append(Earlier(self.asset.partitioning.containing(self.at), {"x": value}, accepted))
        return outside

    def run(self, pattern, count, seed=0, noise=0.03):
        chance = random.Random(f"{seed}/{len(self.seen)}")
        return [self.add(pattern(len(self.seen), self.at) * chance.gauss(1, noise)) for _ in range(count)]


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_raises_no_alarm_and_hides_no_gross_fault(name):
    for seed in range(3):
        watched = Watched()
        assert sum(watched.run(PATTERNS[name], 28, seed)) <= 1
        for _ in range(14):
            due, band = PATTERNS[name](len(watched.seen), watched.at), watched.band()
            assert [bool(band.excess(due * times)) for times in (0.6, 1, 1.6)] == [True, False, True], (
                seed,
                watched.at,
            )
            watched.run(PATTERNS[name], 1, seed)


def test_the_hour_matters():
    def by_hour(n, at):
        return 1000 + 900 * math.sin(at.hour / 24 * math.tau)

    watched = Watched("hour")
    assert sum(watched.run(by_hour, 24 * 15 + 18)) <= 2
    assert [bool(watched.band().excess(value)) for value in (100, 1000)] == [False, True]


def test_the_end_of_a_month_is_learned_from_the_first():
    def closing(n, at):
        return 3000 if (at + timedelta(days=1)).day == 1 else 1000

    watched = Watched()
    alarms = watched.run(closing, 84)
    assert [START + timedelta(days=n) for n, alarm in enumerate(alarms) if alarm] == [START.replace(day=31)]
    assert [bool(watched.band().excess(value)) for value in (3000, 1000)] == [False, True]


def test_an_incident_does_not_widen_the_band():
    watched = Watched()
    watched.run(PATTERNS["flat"], 20)
    assert [watched.add(value) for value in (100, 120, 1000, 1010, 700)] == [True, True, False, False, True]


def test_a_lasting_change_is_learned_and_later_replaces_the_former_level():
    watched = Watched()
    watched.run(PATTERNS["flat"], 28)
    assert watched.run(lambda n, at: 2000, 20) == [True] * 4 + [False] * 16
    assert watched.add(1000)


def test_an_accepted_change_holds_at_once_and_keeps_the_weekly_pattern():
    watched = Watched()
    watched.run(PATTERNS["weekends"], 28)
    watched.add(2000, accepted=True)
    assert watched.band().excess(1000)
    assert not any(watched.run(lambda n, at: 2 * PATTERNS["weekends"](n, at), 10))


def test_a_trend_that_has_ended_is_not_carried_on():
    watched = Watched()
    watched.run(lambda n, at: 1000 * 1.05 ** min(n, 12), 16, noise=0.01)
    assert not watched.band().excess(1000 * 1.05**12 * 0.95)


@pytest.mark.parametrize("usual", [0, 1, 4, 15])
def test_a_small_count_may_vary_by_chance(usual):
    chance, watched = random.Random(usual), Watched(is_count=True)
    assert sum(watched.add(sum(chance.random() < usual / 200 for _ in range(200))) for _ in range(60)) <= 1
    assert watched.add(4 * usual + 20)


def test_a_sum_that_is_mostly_0_may_be_what_it_has_been():
    watched = Watched()
    for value in (0, 0, 30, 0, 0, 0, 55, 0, 0):
        watched.add(value)
    assert [bool(watched.band().excess(value)) for value in (0, 80, 5000, -80)] == [False, False, True, True]


def test_each_sensitivity_narrows_the_band():
    widths = []
    for sensitivity in ("low", "normal", "high"):
        watched = Watched(sensitivity=sensitivity)
        watched.run(PATTERNS["flat"], 30)
        widths.append(watched.band().high - watched.band().low)
    assert widths[0] > 1.3 * widths[1] > 1.3**2 * widths[2]
