"""The sensor for files: in place of S3KeySensor, and of its kin for other file systems."""

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, cast

from airflow.sdk import Context, ObjectStoragePath

from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.readiness.check import InputRequirements
from airflow_readiness_provider.schema.formats import FileFormat
from airflow_readiness_provider.sensors.base import is_templated
from airflow_readiness_provider.sensors.single import PartitioningArgument, SingleInputSensor
from airflow_readiness_provider.sources.files import FilesDependency


class S3ReadinessSensor(SingleInputSensor):
    """Waits until a producer's manifest or marker proves the run's partitions complete.

    :param path: one partition's folder or file, with `{partition}` or `{start:%Y-%m-%d}`
    :param manifest: ours or Redshift's, relative to the folder
    :param marker: a file that the producer writes last; weaker than a manifest
    :param aws_conn_id: default: AWS's own chain of credentials
    :param conn_id: the same, under the name that suits other file systems
    :param input_partitioning: that of the files, where it differs from `partitioning`
    """

    template_fields: Sequence[str] = (
        *SingleInputSensor.template_fields,
        *("path", "manifest", "marker", "aws_conn_id", "freshness"),
    )

    def __init__(
        self,
        *,
        path: str | os.PathLike[str] | ObjectStoragePath,
        manifest: str | None = None,
        marker: str | None = None,
        aws_conn_id: str | None = None,
        conn_id: str | None = None,
        format: FileFormat | Mapping[str, Any] | None = None,
        input_partitioning: PartitioningArgument = None,
        overlap: Literal["whole"] | None = None,
        time_column: str | None = None,
        freshness: str | timedelta | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if isinstance(path, ObjectStoragePath):
            conn_id = conn_id or path.conn_id
            path = str(path).replace(f"://{path.conn_id}@", "://", 1)
        self.path = os.fspath(path) if isinstance(path, os.PathLike) else path
        self.manifest = manifest
        self.marker = marker
        # default_args often hold a connection for another service, so the path decides which name counts first.
        on_s3 = not isinstance(self.path, str) or self.path.startswith(("s3", "{{"))
        self.aws_conn_id = (aws_conn_id or conn_id) if on_s3 else conn_id
        self.format = format
        self.input_partitioning = input_partitioning
        self.overlap = overlap
        self.time_column = time_column
        self.freshness = freshness
        self._templated_path = is_templated(self.path)
        self.check_arguments()

    @property
    def by_run(self) -> bool:
        return self._templated_path

    def input_fields(self) -> dict[str, Any]:
        keys = ("path", "manifest", "marker", "format", "overlap", "time_column", "freshness")
        return {key: getattr(self, key) for key in keys} | {
            "conn_id": self.aws_conn_id,
            "partitioning": self.input_partitioning,
        }

    def partitions(self, context: Context, needs: InputRequirements) -> Sequence[Partition]:
        partitions = super().partitions(context, needs)
        dependency = cast(FilesDependency, needs.dependencies[0])
        if dependency.marker and "{" not in f"{dependency.path}{dependency.marker}":
            inputs = {each for partition in partitions for each in needs.windows(partition)[0].partitions}
            if len(inputs) > 1 or dependency.on_late == "previous":
                raise ContractError(
                    f"{self.task_id}: Jinja names one folder, and one marker cannot prove other partitions. Write "
                    "{partition} or {start:%Y-%m-%d} in the path."
                )
        return partitions
