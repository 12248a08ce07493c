"""The wait that every sensor shares. The trigger only wakes the task: each decision is made here, on a worker."""

import os
import time
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from datetime import datetime, timedelta
from typing import Any, cast

from airflow_readiness_provider.compat.sdk import (
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSensorTimeout,
    AirflowSkipException,
    BaseOperator,
    BaseOperatorLink,
    BaseSensorOperator,
    Context,
    DagParam,
    XComArg,
    conf,
)
from airflow_readiness_provider.compat.tasks import deferral_failed, deferral_timed_out, execute_again
from airflow_readiness_provider.contract.notifications import Cause
from airflow_readiness_provider.errors import ContractError, MissingConnectionError, SourceError
from airflow_readiness_provider.partitioning.clocks import utc_now
from airflow_readiness_provider.partitioning.durations import Duration
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.partitioning.runs import WhenNoneEnded
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.readiness.check import InputRequirements, NotReady, apply_on_late, check, for_trigger
from airflow_readiness_provider.readiness.pins import Pins
from airflow_readiness_provider.readiness.reports import Report, describe_pending
from airflow_readiness_provider.runtime.arguments import PartitionKeys, Templated, to_xcom
from airflow_readiness_provider.runtime.links import PAGE_LINKS
from airflow_readiness_provider.runtime.notify import OnAlert
from airflow_readiness_provider.runtime.schedules import encode_timetable
from airflow_readiness_provider.runtime.tasks import check_choice, choose_partitions, no_futile_retries, run_of
from airflow_readiness_provider.runtime.waits import Wait, ongoing_wait
from airflow_readiness_provider.triggers.readiness import ReadinessTrigger, seconds_to_leave

# The trigger watches the end of the wait itself. Airflow's own timeout covers a triggerer that is down.
_GRACE = timedelta(minutes=1)


def is_templated(value: object) -> bool:
    """Whether an argument gets its real value only when the task runs."""
    if isinstance(value, list | tuple):
        return any(map(is_templated, value))
    if isinstance(value, str):
        return "{{" in value or "{%" in value or value.endswith(".sql")
    return isinstance(value, XComArg | DagParam) or callable(value)


def _defers_by_default(mode: str) -> bool:
    """Airflow writes `default_deferrable = False` into every new airflow.cfg, so only the variable counts as a no."""
    if conf.getboolean("operators", "default_deferrable", fallback=False):
        return True
    return mode != "reschedule" and "AIRFLOW__OPERATORS__DEFAULT_DEFERRABLE" not in os.environ


class BaseReadinessSensor(BaseSensorOperator):
    """The base of all sensors: it inspects the inputs, waits, and pins them. Its subclasses document the arguments."""

    template_fields: Sequence[str] = ("partition", "deadline")
    operator_extra_links: Collection[BaseOperatorLink] = PAGE_LINKS

    def __init__(
        self,
        *,
        partition: PartitionKeys | None = None,
        deadline: Templated | timedelta | None = None,
        when_none_ended: WhenNoneEnded = "skip",
        on_alert: OnAlert = None,
        deferrable: bool | None = None,
        multiple_outputs: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(multiple_outputs=multiple_outputs, **kwargs)
        check_choice("when_none_ended", when_none_ended, WhenNoneEnded)
        self.partition = partition
        self.deadline = deadline
        self.when_none_ended = when_none_ended
        self.on_alert = on_alert
        self.deferrable = _defers_by_default(self.mode) if deferrable is None else deferrable
        if not is_templated(deadline):
            self._deadline()

    def needs(self, context: Context) -> InputRequirements:
        raise NotImplementedError

    def alert(self, context: Context, partition: Partition, cause: Cause, reason: str) -> None:
        raise NotImplementedError

    def partitions(self, context: Context, needs: InputRequirements) -> Sequence[Partition]:
        return choose_partitions(context, needs.partitioning, self.partition, self.when_none_ended)

    def handed_on(self, needs: InputRequirements, pins: Pins) -> Pins:
        """The pins as later tasks get them."""
        return pins

    def execute(self, context: Context) -> dict[str, Any]:
        with ongoing_wait(context) as wait:
            try:
                with no_futile_retries():
                    return self._wait(context, wait)
            except (AirflowRescheduleException, AirflowSkipException):
                raise
            except Exception as error:
                if not self.never_fail:
                    raise
                wait.outcome = wait.outcome or "error"
                raise AirflowSkipException(f"Skipped because never_fail is set: {error}") from None

    def execute_complete(self, context: Context, event: dict[str, Any] | None = None) -> dict[str, Any]:
        if event and event.get("error"):
            with ongoing_wait(context) as wait:
                wait.outcome = "error"
                raise (AirflowSkipException if self.never_fail else AirflowFailException)(event["error"])
        if event and event.get("ready"):
            # Airflow 3 can file a trigger's last lines under the triggerer, where the task's reader misses them.
            self.log.info("The trigger saw all inputs ready.")
        return cast(dict[str, Any], execute_again(self, context))

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context) -> Any:
        """Goes past the stock sensor's version, in which `soft_fail` turns any error into a skip."""
        if deferral_timed_out(next_method, next_kwargs):
            return execute_again(self, context)
        with ongoing_wait(context) if deferral_failed(next_method) else nullcontext():
            return BaseOperator.resume_execution(self, next_method, next_kwargs, context)

    def _wait(self, context: Context, wait: Wait) -> dict[str, Any]:
        needs, adapters = self.needs(context), Wiring()
        partitions = self.partitions(context, needs)
        self.linked_partition = partitions[-1].key
        backfill = run_of(context).kind == "backfill"
        ends_at = wait.started + timedelta(seconds=self.timeout)
        if (deadline := self._deadline()) and not backfill and needs.partitioning.partitioned:
            end = needs.span[1] if needs.span else partitions[-1].end
            ends_at = min(ends_at, deadline.after(end, needs.partitioning.zone))
        awaited = None
        while True:
            now = utc_now()
            try:
                reports = [check(needs, each, adapters, now) for each in partitions]
            except MissingConnectionError as error:
                # An earlier look found the connection, so its secrets back end may only be down.
                if now >= ends_at or not (wait.resumed or awaited):
                    raise
                self.log.warning("%s", error)
                self._pause(for_trigger(needs, [], adapters), partitions, ends_at, str(error))
                continue
            final = {code for report in reports for code in report.final}
            if final == {"upstream_skipped"}:
                raise AirflowSkipException(f"An upstream state is in skipped_states: {describe_pending(reports)}")
            if final or all(report.ready for report in reports) or now >= ends_at:
                return self._conclude(context, wait, needs, partitions, reports, adapters, fall_back=not backfill)
            if awaited != (awaited := describe_pending(reports)):
                self.log.info("Waiting until %s: %s", f"{ends_at:%Y-%m-%d %H:%M:%S %Z}", awaited)
            self._pause(for_trigger(needs, reports, adapters), partitions, ends_at, awaited)

    def _pause(
        self, needs: InputRequirements, partitions: Sequence[Partition], ends_at: datetime, awaited: str
    ) -> None:
        remaining = max(ends_at - utc_now(), timedelta(0))
        if self.deferrable:
            trigger = ReadinessTrigger(
                needs=needs.model_dump(
                    mode="json", exclude_defaults=True, context={"encode_timetable": encode_timetable}
                ),
                partitions=[each.key for each in partitions],
                ends_at=ends_at.isoformat(),
                poke_interval=self.poke_interval,
                awaited=awaited,
            )
            self.defer(trigger=trigger, method_name="execute_complete", timeout=remaining + _GRACE)
        pause = min(remaining, timedelta(seconds=self.poke_interval))
        if self.reschedule:
            raise AirflowRescheduleException(utc_now() + max(pause, timedelta(seconds=seconds_to_leave())))
        time.sleep(pause.total_seconds())

    def _deadline(self) -> Duration | None:
        try:
            return None if self.deadline is None else Duration.parse(self.deadline)
        except ValueError as error:
            raise ContractError(f"{self.task_id}: deadline: {error}") from None

    def _conclude(
        self,
        context: Context,
        wait: Wait,
        needs: InputRequirements,
        partitions: Sequence[Partition],
        reports: Sequence[Report],
        adapters: Wiring,
        *,
        fall_back: bool,
    ) -> dict[str, Any]:
        settled = [apply_on_late(needs, report, adapters, utc_now(), fall_back=fall_back) for report in reports]
        failed = {key: each for key, each in zip(partitions, settled, strict=True) if isinstance(each, NotReady)}
        for partition, why in failed.items():
            self.alert(context, partition, "broken" if why.broken else "late", why.reason)
        reason = "; ".join(f"{partition}: {why.reason}" for partition, why in failed.items())
        if any(why.broken for why in failed.values()):
            raise SourceError(f"The wait ended without a clear look at the inputs. {reason}")
        if failed and any(report.final for report in reports):
            wait.outcome = "upstream_failed"
            raise (AirflowSkipException if self.soft_fail else AirflowFailException)(f"An upstream failed. {reason}")
        if failed:
            wait.outcome = "late"
            raise (AirflowSkipException if self.soft_fail else AirflowSensorTimeout)(f"The inputs are late. {reason}")
        all_pins = [self.handed_on(needs, each) for each in settled if isinstance(each, Pins)]
        for partition, pins in zip(partitions, all_pins, strict=True):
            if any(pin.fallback for pin in pins.inputs):
                self.alert(context, partition, "degraded", pins.describe_loss())
            self.log.info("Pinned %s%s", partition, f", degraded: {pins.describe_loss()}" if pins.degraded else "")
        wait.pins = all_pins
        return to_xcom(all_pins)
