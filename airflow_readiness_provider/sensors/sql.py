"""The sensor for a table: in place of SqlSensor."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Literal

from airflow_readiness_provider.contract.dependency import OnChange, OnLate
from airflow_readiness_provider.partitioning.partitions import PartitioningLike
from airflow_readiness_provider.partitioning.runs import WhenNoneEnded
from airflow_readiness_provider.runtime.arguments import PartitionKeys, Templated
from airflow_readiness_provider.runtime.notify import OnAlert
from airflow_readiness_provider.sensors.single import SingleInputSensor, inherited


class SqlReadinessSensor(SingleInputSensor):
    """A sensor that waits until a control table, a condition or a watermark proves the run's partitions complete.

    >>> wait = SqlReadinessSensor(
    ...     task_id="wait", conn_id="shop", table="orders", partition_column="dt", condition="row_count > 1000"
    ... )

    :param conn_id: the connection to the database
    :param table: a table or view, as `name` or `schema.name`
    :param partition_column: holds the partition's key
    :param time_column: without a `partition_column`, it selects the rows of the partition's span
    :param control: a query for `partition`, `state`, `version` and `rows`; it binds `:partition`, `:start`, `:end`
    :param version_column: every row must hold the control's version in it
    :param condition: a gate expression such as `row_count > 1000`; weaker than `control`
    :param watermark: a column such as `updated_at`, whose maximum over the table must reach the partition's end; it
        combines with `control` or `condition`, and selects the rows if no other column does
    :param on_change: `restate` notices any change of the rows, by a checksum; with `keep` no change matters
    :param query_timeout: bounds each query; default: 60 seconds
    :param input_partitioning: that of the table, where it differs from `partitioning`; with `none` it is a dimension
        table, which needs no proof and is ready when it has rows
    :param overlap: `whole` takes the partitions at the span's edges whole, without clipping
    :param freshness: the input must be published no earlier than this before the partition's end
    :param partitioning: of the partitions that a run works on; it may be left out when the DAG runs daily
    :param name: the input's name in pins and messages; default: from the task's id
    :param lookback: widens the span into the past
    :param offset: shifts the window by this many input partitions
    :param on_late: `fail`, fall back by `previous` or `previous_partition`, or go on with a `partial` window
    :param max_age: how far a fallback may go back
    :param min_share: the share of the window that `partial` needs
    :param partition: a key, a range `FIRST..LAST` or a list; default: the run's partitions
    :param deadline: ends the wait this long after the partition's end, if `timeout` has not ended it
    :param when_none_ended: `skip` the task, or take the `latest` partition, when none ends in the run's interval
    :param on_alert: notifiers or callbacks, which find the alert under `alert` in their context
    :param deferrable: wait in the triggerer; default: yes, unless `mode` is `reschedule` or Airflow is set not to
    :param kwargs: Airflow's own, such as `task_id`, `timeout`, `poke_interval`, `mode` and `soft_fail`
    """

    template_fields: Sequence[str] = (
        *SingleInputSensor.template_fields,
        *("conn_id", "table", "control", "condition", "freshness"),
    )
    template_ext: Sequence[str] = (".sql",)
    template_fields_renderers = {"control": "sql"}  # noqa: RUF012

    def __init__(
        self,
        *,
        conn_id: Templated,
        table: Templated,
        partition_column: str | None = None,
        time_column: str | None = None,
        control: Templated | None = None,
        version_column: str | None = None,
        condition: Templated | None = None,
        watermark: str | None = None,
        on_change: OnChange | None = None,
        query_timeout: str | float | timedelta | None = None,
        input_partitioning: PartitioningLike | None = None,
        overlap: Literal["whole"] | None = None,
        freshness: Templated | timedelta | None = None,
        partitioning: PartitioningLike | None = None,
        name: str | None = None,
        lookback: Templated | timedelta | None = None,
        offset: int = 0,
        on_late: OnLate = "fail",
        max_age: Templated | timedelta | None = None,
        min_share: float | None = None,
        partition: PartitionKeys | None = None,
        deadline: Templated | timedelta | None = None,
        when_none_ended: WhenNoneEnded = "skip",
        on_alert: OnAlert = None,
        deferrable: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**inherited(locals()), **kwargs)
        self.conn_id = conn_id
        self.table = table
        self.partition_column = partition_column
        self.time_column = time_column
        self.control = control
        self.version_column = version_column
        self.condition = condition
        self.watermark = watermark
        self.on_change = on_change
        seconds = isinstance(query_timeout, int | float)
        self.query_timeout = f"{query_timeout:g}s" if seconds else query_timeout
        self.input_partitioning = input_partitioning
        self.overlap = overlap
        self.freshness = freshness
        self.check_arguments()

    def input_fields(self) -> dict[str, Any]:
        place = ("conn_id", "table", "partition_column", "time_column", "overlap")
        proof = ("control", "version_column", "condition", "watermark", "query_timeout", "freshness", "on_change")
        return {key: getattr(self, key) for key in (*place, *proof)} | {"partitioning": self.input_partitioning}
