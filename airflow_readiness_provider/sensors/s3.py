"""The sensor for files: in place of S3KeySensor, and of its kin for other file systems."""

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal

from airflow_readiness_provider.compat.sdk import Context, ObjectStoragePath
from airflow_readiness_provider.contract.dependency import OnChange, OnLate
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.partitioning.partitions import Partition, PartitioningLike
from airflow_readiness_provider.partitioning.runs import WhenNoneEnded
from airflow_readiness_provider.readiness.check import InputRequirements
from airflow_readiness_provider.runtime.arguments import PartitionKeys, Templated
from airflow_readiness_provider.runtime.notify import OnAlert
from airflow_readiness_provider.schema.formats import FileFormat
from airflow_readiness_provider.sensors.base import is_templated
from airflow_readiness_provider.sensors.single import SingleInputSensor, inherited
from airflow_readiness_provider.sources.files import FilesDependency


class S3ReadinessSensor(SingleInputSensor):
    """A sensor that waits until the run's files, or a partition of a Delta or Iceberg table, are proven complete.

    >>> wait = S3ReadinessSensor(task_id="wait", path="s3://lake/events/dt={partition}", marker="_SUCCESS")

    :param path: one partition's folder or file, with `{partition}` or `{start:%Y-%m-%d}`; it may end in a pattern
    :param manifest: the producer's manifest, ours or Redshift's, relative to the folder
    :param marker: a file that the producer writes last; weaker than a manifest
    :param file_count: exactly so many files must match
    :param pick: `newest` takes the latest delivery, where more than `file_count` files match
    :param quiet_for: neither the newest file nor the partition's end may be more recent than this
    :param next_partition: a later partition must have files
    :param table_format: `delta` or `iceberg`: `path` is such a table, and a commit is the proof
    :param catalog: the PyIceberg catalog that holds `table`, in place of `path`
    :param table: an Iceberg table in that catalog
    :param partition_column: the column of such a table that holds the partition's key
    :param aws_conn_id: the connection to S3; default: AWS's own chain of credentials
    :param conn_id: the same, under the name that suits other file systems
    :param format: how to read the files, where their ending and content do not say enough
    :param input_partitioning: that of the files, where it differs from `partitioning`
    :param time_column: clips the rows to the partition's span
    :param overlap: `whole` takes the partitions at the span's edges whole, without clipping
    :param freshness: the input must be published no earlier than this before the partition's end
    :param on_change: with `keep`, a later change does not make stale what was built from the input
    :param partitioning: of the partitions that a run works on; it may be left out when the DAG runs daily
    :param name: the input's name in pins and messages; default: from the task's id
    :param lookback: widens the span into the past
    :param offset: shifts the window by this many input partitions
    :param on_late: `fail`, fall back with `previous` or `previous_partition`, or go on with a `partial` window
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
        *("path", "manifest", "marker", "aws_conn_id", "freshness", "quiet_for", "table"),
    )

    def __init__(
        self,
        *,
        path: Templated | os.PathLike[str] | ObjectStoragePath | None = None,
        manifest: Templated | None = None,
        marker: Templated | None = None,
        file_count: int | None = None,
        pick: Literal["newest"] | None = None,
        quiet_for: Templated | timedelta | None = None,
        next_partition: bool = False,
        table_format: Literal["delta", "iceberg"] | None = None,
        catalog: str | None = None,
        table: Templated | None = None,
        partition_column: str | None = None,
        aws_conn_id: Templated | None = None,
        conn_id: Templated | None = None,
        format: FileFormat | Mapping[str, Any] | None = None,
        input_partitioning: PartitioningLike | None = None,
        overlap: Literal["whole"] | None = None,
        time_column: str | None = None,
        freshness: Templated | timedelta | None = None,
        on_change: OnChange | None = None,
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
        if isinstance(path, ObjectStoragePath):
            conn_id = conn_id or path.conn_id
            path = str(path).replace(f"://{path.conn_id}@", "://", 1)
        self.path = os.fspath(path) if isinstance(path, os.PathLike) else path
        self.manifest = manifest
        self.marker = marker
        self.file_count = file_count
        self.pick = pick
        self.quiet_for = quiet_for
        self.next_partition = next_partition
        self.table_format = table_format
        self.catalog = catalog
        self.table = table
        self.partition_column = partition_column
        # default_args often hold a connection for another service, so the path decides which name counts first.
        on_s3 = not isinstance(self.path, str) or self.path.startswith(("s3", "{{"))
        self.aws_conn_id = (aws_conn_id or conn_id) if on_s3 else conn_id
        self.format = format
        self.input_partitioning = input_partitioning
        self.overlap = overlap
        self.time_column = time_column
        self.freshness = freshness
        self.on_change = on_change
        self._templated_path = is_templated(self.path)
        self.check_arguments()

    @property
    def by_run(self) -> bool:
        return self._templated_path

    def input_fields(self) -> dict[str, Any]:
        keys = ("path", "manifest", "marker", "format", "overlap", "time_column", "freshness", "on_change")
        arrival = ("file_count", "pick", "quiet_for")
        lake = ("table_format", "catalog", "table", "partition_column")
        return {key: getattr(self, key) for key in (*keys, *arrival, *lake)} | {
            "next_partition": self.next_partition or None,
            "conn_id": self.aws_conn_id,
            "partitioning": self.input_partitioning,
        }

    def partitions(self, context: Context, needs: InputRequirements) -> Sequence[Partition]:
        partitions = super().partitions(context, needs)
        dependency = needs.dependencies[0]
        if not isinstance(dependency, FilesDependency) or dependency.manifest:
            return partitions
        if "{" not in f"{dependency.path}{dependency.marker}":
            inputs = {each for partition in partitions for each in needs.windows(partition)[0].partitions}
            if len(inputs) > 1 or dependency.falls_back:
                raise ContractError(
                    f"{self.task_id}: Jinja names one folder, which cannot prove other partitions. Write "
                    "{partition} or {start:%Y-%m-%d} in the path."
                )
        return partitions
