"""Whether another DAG has covered a span: by its scheduled runs, by manual reruns, or by a run that came after it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from operator import methodcaller

from airflow_readiness_provider.compat.other_dags import KNOWS_NEXT_RUN, has_previous_run, scheduled_ids
from airflow_readiness_provider.errors import AccessError
from airflow_readiness_provider.partitioning.coverage import OtherRun, Slot, follows, is_made_up_for, slots_over
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.partitioning.runs import Span
from airflow_readiness_provider.runtime.run_history import LATEST_RUNS, RERUNS_AMONG, RunHistory, TooManyRunsError
from airflow_readiness_provider.runtime.run_states import ALLOWED, IDS_A_CALL, PENDING, RunStates, Standing, batches
from airflow_readiness_provider.runtime.schedules import TimetableSchedule

Answer = Standing | str
"""A standing, or why none can be told."""
_NAMES_PARTITIONS = "its runs name their own partitions, so their times prove nothing. Wait for the data that it writes"


@dataclass(frozen=True)
class RunCover:
    """One look at another DAG.

    :param next_run: the logical date of its next scheduled run, if it has one and this Airflow says so
    """

    states: RunStates
    history: RunHistory
    next_run: datetime | None
    now: datetime

    def slots(self, span: Span) -> list[Span]:
        """The span, cut as the DAG's scheduled runs cut it."""
        runs = self._around(span)
        if not self._is_scheduled(runs, span):
            return [span]
        return [(slot.start, slot.end) for slot in self._slots(span, runs)[:-1]]

    def of_spans(self, spans: Sequence[Span]) -> dict[Span, Answer]:
        """How each span stands, for a DAG whose schedule is not given."""
        found: dict[Span, Answer] = {}
        for whole, parts in _stretches(spans):
            if not self._is_scheduled(self._around(whole), whole):
                found.update({part: self._after(part) for part in parts})
                continue
            answers = self._of_slots(whole)
            starts, ends = [slot.start for slot, _ in answers], [slot.end for slot, _ in answers]
            for start, end in parts:
                overlapping = answers[bisect_right(ends, start) : bisect_left(starts, end)]
                found[start, end] = _worst([answer for _, answer in overlapping])
        return found

    def of_schedule(self, standings: dict[Partition, Standing], schedule: TimetableSchedule) -> dict[Partition, Answer]:
        """How the runs of a given schedule stand, once reruns count and those that can never exist are known."""
        found: dict[Partition, Answer] = dict(standings)
        if not has_previous_run():
            return found
        unmet = {run: standing for run, standing in standings.items() if standing != ALLOWED}
        unmet |= dict.fromkeys(self._premature([run for run in standings if run not in unmet]), PENDING)
        found.update(unmet)
        due = {(run.start, run.end): run for run in unmet if run.start < run.end <= self.now}
        for _, parts in _stretches(list(due)):
            # The runs that a schedule names need no walk, so one that is too long only finds no reruns.
            with suppress(TooManyRunsError):
                found.update(self._of_stretch({due[part]: unmet[due[part]] for part in parts}, schedule))
        return found

    def _premature(self, passed: Sequence[Partition]) -> list[Partition]:
        """Those of a schedule's runs whose logical date a manual run took before their interval had ended."""
        found: list[Partition] = []
        ahead = [run for run in passed if datetime.fromisoformat(run.key) < run.end]
        for some in batches(ahead, IDS_A_CALL // 2):
            ids = [run_id for run in some for run_id in scheduled_ids(run.start, run.end)]
            if self.states.ask(methodcaller("count", ids, None)) < len(some):
                found += [run for run in some if _is_premature(self.history.at(run.start), run)]
        return found

    def _of_stretch(self, unmet: dict[Partition, Standing], schedule: TimetableSchedule) -> dict[Partition, Answer]:
        wanted = list(unmet)
        span = (wanted[0].start, wanted[-1].end)
        runs = self._around(span)
        by_date = {run.logical_date: run for run in runs}
        following = schedule.neighbour(wanted[-1], later=True) or wanted[-1]
        found: dict[Partition, Answer] = {}
        absent, passed = [], None
        for run, later in pairwise([*wanted, following]):
            exists = by_date.get(datetime.fromisoformat(run.key))
            if exists and not (_has_failed(exists, unmet[run]) or _is_premature(exists, run)):
                continue
            if passed is None:
                passed = self._passed_by_hand(runs, span, run.end)
            if is_made_up_for((run.start, run.end), later.end, passed, exists):
                found[run] = ALLOWED
            elif not exists:
                absent.append(run)
        if absent:
            found.update(self._never_to_come(absent, runs, schedule))
        return found

    def _around(self, span: Span, latest: int = LATEST_RUNS) -> list[OtherRun]:
        if not has_previous_run():
            raise AccessError(
                f"This Airflow cannot show a task which runs {self.states.dag_id} has. Give external_schedule, or "
                "upgrade Airflow."
            )
        return self.history.around(span, latest)

    def _is_scheduled(self, runs: Sequence[OtherRun], span: Span) -> bool:
        """A DAG may have lost its schedule, or may not have had a scheduled run yet."""
        if self.next_run:
            return True
        return any(run.on_schedule and (run.tick > span[0] or not KNOWS_NEXT_RUN) for run in runs)

    def _slots(self, span: Span, runs: Sequence[OtherRun]) -> list[Slot]:
        upcoming = self.next_run if self.next_run and self.next_run > self.now else None
        return slots_over(span, runs, upcoming)

    def _of_slots(self, span: Span) -> list[tuple[Slot, Answer]]:
        runs = self._around(span)
        slots = self._slots(span, runs)
        standings = self.states.of_runs([slot.run for slot in slots[:-1] if slot.run])
        found: list[tuple[Slot, Answer]] = []
        passed, unread = None, self._why_unread(runs, span)
        for slot, following in pairwise(slots):
            answer: Answer = standings[slot.run] if slot.run else unread or PENDING
            if slot.unsure:
                answer = (
                    "its runs have no data intervals, and do not show whether one is missing here or its schedule "
                    f"has none. Give external_schedule, or backfill {self.states.dag_id}"
                )
            if slot.end <= self.now and (slot.run is None or _has_failed(slot.run, standings[slot.run])):
                if passed is None:
                    passed = self._passed_by_hand(runs, span, slot.end)
                if is_made_up_for((slot.start, slot.end), following.end, passed, slot.run):
                    answer = ALLOWED
            found.append((slot, answer))
        return found

    def _why_unread(self, runs: Sequence[OtherRun], span: Span) -> str | None:
        """Why a slot that has no run may not be late. Native partitions make scheduled runs without a logical date."""
        scheduled = [run for run in runs if run.on_schedule]
        if not scheduled:
            undated, _ = self.history.undated(span[0], list(runs))
            return _NAMES_PARTITIONS if any(run.on_schedule for run in undated) else None
        if KNOWS_NEXT_RUN or any(max(run.tick, run.started or run.tick) >= span[0] for run in scheduled):
            return None
        # Its scheduled runs have stopped. Unless no other has come since, it may have been moved to assets.
        with suppress(TooManyRunsError):
            undated, unseen = self.history.undated(span[0], list(runs))
            if not (unseen or any(follows(run, span) for run in (*runs, *undated))):
                return None
        return (
            "its scheduled runs have stopped, and before Airflow 3.2 a task cannot learn whether it still has a "
            "schedule. If it has none, delete those runs, or wait for the data that it writes"
        )

    def _passed_by_hand(self, runs: Sequence[OtherRun], span: Span, tick: datetime) -> list[OtherRun]:
        """The manual runs that may make up for the run of `tick` or a later one."""
        if any(run.on_schedule and run.tick >= tick for run in runs):
            # Otherwise the run is only not there yet, which is too common to search further.
            runs = self._around(span, RERUNS_AMONG)
        manual = [run for run in runs if run.kind == "manual" and (run.started or run.triggered) > span[0]]
        return [run for run, standing in self.states.of_runs(manual).items() if standing == ALLOWED]

    def _after(self, span: Span) -> Answer:
        """For a DAG that assets or people start. One run that passes is enough, and else the latest decides."""
        dated = self._around(span)
        standings = self.states.of_runs([run for run in dated if follows(run, span)])
        if ALLOWED in standings.values():
            return ALLOWED
        undated, unseen = self.history.undated(span[1], dated)
        standings |= self.states.of_runs([run for run in undated if follows(run, span)])
        if ALLOWED in standings.values():
            return ALLOWED
        if unseen:
            return f"{unseen}, or wait for the data that it writes"
        if not standings and any(run.keyed and run.triggered >= span[1] for run in (*dated, *undated)):
            return _NAMES_PARTITIONS
        if not standings or PENDING in standings.values():
            return PENDING
        return standings[max(standings, key=lambda run: run.triggered)]

    def _never_to_come(
        self, absent: Sequence[Partition], runs: Sequence[OtherRun], schedule: TimetableSchedule
    ) -> dict[Partition, Answer]:
        """Those of the absent runs that the DAG's real schedule is seen not to have."""
        scheduled = [run for run in runs if run.on_schedule]
        if not scheduled and not self.next_run:
            # Another DAG may trigger it with the logical dates of the given schedule.
            follows_ticks = any(run.logical_date and schedule.interval_at(run.logical_date) for run in runs)
            if follows_ticks or not (KNOWS_NEXT_RUN or self.history.total):
                return {}
            return dict.fromkeys(absent, "it has no schedule, so external_schedule does not name its runs. Remove that")
        wrong = "its own schedule has no such run. Correct external_schedule, or remove it"
        slots = self._slots((absent[0].start, absent[-1].end), runs)
        holes = [slot for slot in slots if slot.run is None]
        found: dict[Partition, Answer] = {}
        latest = max((run.logical_date for run in scheduled if run.logical_date), default=None)
        for run in absent:
            date = datetime.fromisoformat(run.key)
            covered = not any(hole.start < run.end and run.start < hole.end for hole in holes)
            # No tick is overdue, so the scheduler has none between its latest run and its next.
            passed_over = latest and self.next_run and latest < date < self.next_run and self.next_run > self.now
            if covered or (passed_over and self.next_run and not schedule.interval_at(self.next_run)):
                found[run] = wrong
        return found


def _has_failed(run: OtherRun, standing: Standing) -> bool:
    """A run that is marked as failed leaves its tasks skipped. One that is under way may be rewriting its data."""
    return standing[0] == "failed" or (standing == PENDING and run.state == "failed")


def _is_premature(run: OtherRun | None, wanted: Partition) -> bool:
    return run is not None and run.kind == "manual" and (run.started or run.triggered) < wanted.end


def _worst(answers: Sequence[Answer]) -> Answer:
    """What cannot be told comes first, then what ends the wait."""
    return max(answers, key=lambda each: (isinstance(each, str), each[1] is True, each != ALLOWED))


def _stretches(spans: Sequence[Span]) -> Iterator[tuple[Span, list[Span]]]:
    """The spans that adjoin, with the time that they take up together."""
    groups: list[list[Span]] = []
    for span in sorted(set(spans)):
        if groups and groups[-1][-1][1] == span[0]:
            groups[-1].append(span)
        else:
            groups.append([span])
    for group in groups:
        yield (group[0][0], group[-1][1]), group
