"""The sensor for a table: in place of SqlSensor."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Literal

from airflow_readiness_provider.sensors.single import PartitioningArgument, SingleInputSensor


class SqlReadinessSensor(SingleInputSensor):
    """Waits until a control table, or a condition on the rows, proves the run's partitions complete.

    :param partition_column: holds the partition's key
    :param time_column: without a `partition_column`, it selects the rows of the partition's span
    :param control: a query for `partition`, `state`, `version` and `rows`; it binds `:partition`, `:start`, `:end`
    :param version_column: every row must hold the control's version in it
    :param condition: a gate expression such as `row_count > 1000`; weaker than `control`
    :param query_timeout: bounds each query; default: 60 seconds
    :param input_partitioning: that of the table, where it differs from `partitioning`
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
        conn_id: str,
        table: str,
        partition_column: str | None = None,
        time_column: str | None = None,
        control: str | None = None,
        version_column: str | None = None,
        condition: str | None = None,
        query_timeout: str | float | timedelta | None = None,
        input_partitioning: PartitioningArgument = None,
        overlap: Literal["whole"] | None = None,
        freshness: str | timedelta | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.conn_id = conn_id
        self.table = table
        self.partition_column = partition_column
        self.time_column = time_column
        self.control = control
        self.version_column = version_column
        self.condition = condition
        seconds = isinstance(query_timeout, int | float)
        self.query_timeout = f"{query_timeout:g}s" if seconds else query_timeout
        self.input_partitioning = input_partitioning
        self.overlap = overlap
        self.freshness = freshness
        self.check_arguments()

    def input_fields(self) -> dict[str, Any]:
        place = ("conn_id", "table", "partition_column", "time_column", "overlap")
        proof = ("control", "version_column", "condition", "query_timeout", "freshness")
        return {key: getattr(self, key) for key in (*place, *proof)} | {"partitioning": self.input_partitioning}
