"""An input that a partition needs: what all types of input share."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, Self, overload

from pydantic import Field, SerializationInfo, model_serializer, model_validator

from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.contract.templates import jinja_in, not_filled_in
from airflow_readiness_provider.contract.types import Typed
from airflow_readiness_provider.contract.variables import expand, expand_query, is_standing_in
from airflow_readiness_provider.models import Place, Spec, mistake
from airflow_readiness_provider.partitioning.durations import Duration
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning, PartitioningLike
from airflow_readiness_provider.schema.formats import FileFormat

OnLate = Literal["fail", "previous", "previous_partition", "partial"]
OnChange = Literal["restate", "keep"]
_Length = str | timedelta | Duration

# These decide which partitions are inspected and what is made of the evidence, and not what an inspection finds.
_POLICY = {"name", "lookback", "offset", "overlap", "freshness", "reference", "on_late", "max_age", "min_share"}


class Timetable(Protocol):
    """One of Airflow's timetables."""

    def validate(self) -> None: ...


class Dependency(Typed):
    """An input of an asset, with the proof that it is complete. Its keys, or `type`, choose one of these types.

    - `files`: `path`, with a `manifest` or the weaker `marker`, `file_count`, `quiet_for` and `next_partition`; `pick`,
      `format`.
    - `published`: the `contract` that publishes it, as a path or a `Contract`, or else its `asset_id` or its `asset`.
    - `table`: `conn_id` and `table`, with a `control` query or the weaker `condition` and `watermark`;
      `partition_column`, `version_column`, `query_timeout`.
    - `lake`: `table_format`, with the `path` of a Delta or Iceberg table, or an Iceberg `catalog` and `table`.
    - `runs`: `external_dag_id`; `external_schedule`, `external_timezone`, `external_intervals`, `external_task_ids`,
      `external_task_group_id`, `allowed_states`, `failed_states`, `skipped_states`, `fail_fast`.

    All take `partitioning`, `lookback`, `offset`, `time_column`, `overlap`, `freshness`, `reference`, `on_late` and
    `on_change`.

    >>> orders = Dependency(name="orders", path="landing/orders/dt={partition}", marker="_SUCCESS")
    """

    group = "readiness.sources"
    # The first key of each type is the one that it needs.
    keys_of_built_in: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "files": ("path", "manifest", "marker", "format", "file_count", "pick", "quiet_for", "next_partition"),
        "published": ("contract", "asset", "asset_id"),
        "table": ("table", "partition_column", "control", "version_column", "condition", "watermark", "query_timeout"),
        "lake": ("table_format", "catalog"),
        "runs": (
            *("external_dag_id", "external_task_ids", "external_task_group_id", "external_schedule"),
            *("external_timezone", "external_intervals", "allowed_states", "failed_states", "skipped_states"),
            "fail_fast",
        ),
    }
    variable_keys: ClassVar[Mapping[str, Callable[[str], str]]] = {
        **dict.fromkeys(("conn_id", "path", "manifest", "marker", "contract", "table", "external_dag_id"), expand),
        **dict.fromkeys(("asset_id", "catalog"), expand),
        "control": expand_query,
    }
    has_rows: ClassVar[bool] = True
    """Whether sql and gates can read it as a table."""
    is_runs: ClassVar[bool] = False
    """Whether its partitions are the runs of a schedule, which its source lists."""
    changes_tear_reads: ClassVar[bool] = False
    """Whether a change during a read can give rows of no single version, so that even `on_change: keep` must stop."""

    name: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", description="Its table name in sql and in gates.")
    partitioning: Partitioning | None = Field(None, description="Default: the asset's.")
    lookback: Duration | None = Field(None, description="Widens the span into the past.")
    offset: int = Field(0, ge=-10_000, le=10_000, description="Shifts the window by this many input partitions.")
    time_column: str | None = Field(None, description="Clips the rows to the span.")
    overlap: Literal["whole"] | None = Field(None, description="Takes edge partitions whole, without clipping.")
    freshness: Duration | None = Field(None, description="Published no earlier than this before the output's end.")
    reference: bool = Field(False, description="Only gates read it; sql and @task.publish do not see it.")
    on_late: OnLate = Field("fail", description="Fail, fall back to earlier data, or go on with a 'partial' window.")
    on_change: OnChange | None = Field(None, description="Whether a change makes outputs stale: 'restate' or 'keep'.")
    max_age: Duration | None = Field(None, description="How far a fallback may go back. Default: fallback.max_age.")
    min_share: float | None = Field(None, gt=0, le=1, description="The share of the window that 'partial' needs.")

    if TYPE_CHECKING:

        @overload
        def __init__(
            self, *, name: str, type: str | None = None, conn_id: str | None = None,
            path: str | os.PathLike[str] | None = None, manifest: str | None = None, marker: str | None = None,
            format: FileFormat | Mapping[str, object] | None = None,
            file_count: int | None = None, pick: Literal["newest"] | None = None, quiet_for: _Length | None = None,
            next_partition: bool | None = None, table_format: Literal["delta", "iceberg"] | None = None,
            catalog: str | None = None, asset_id: str | None = None, watermark: str | None = None,
            contract: str | os.PathLike[str] | Spec | None = None, asset: AssetRef | Mapping[str, object] | None = None,
            table: str | None = None, partition_column: str | None = None, version_column: str | None = None,
            control: str | None = None, condition: str | None = None, query_timeout: _Length | None = None,
            external_dag_id: str | None = None, external_schedule: str | Timetable | None = None,
            external_timezone: str | None = None, external_intervals: bool | None = None,
            external_task_ids: Collection[str] | None = None, external_task_group_id: str | None = None,
            allowed_states: Collection[str] | None = None, failed_states: Collection[str] | None = None,
            skipped_states: Collection[str] | None = None, fail_fast: bool | None = None,
            partitioning: PartitioningLike | None = None, lookback: _Length | None = None, offset: int = 0,
            time_column: str | None = None, overlap: Literal["whole"] | None = None, freshness: _Length | None = None,
            reference: bool = False, on_late: OnLate = "fail", max_age: _Length | None = None,
            min_share: float | None = None, on_change: OnChange | None = None,
        ) -> None: ...  # fmt: skip
        @overload
        def __init__(self, *, name: str, type: str, **keys_of_a_plugin: object) -> None: ...
        def __init__(self, **keys: object) -> None: ...

    @classmethod
    def expanded(cls, data: Any, place: Place = ()) -> Any:
        filled = super().expanded(data, place)
        if not isinstance(filled, dict):
            return filled
        if is_standing_in() and filled != data and filled.get("path"):
            # Only a URL takes a connection, and a stand-in is none.
            filled.pop("conn_id", None)
        if "asset" in filled:
            filled["asset"] = AssetRef.expanded(filled["asset"], (*place, "asset"))
        return filled

    @classmethod
    def infer_type(cls, data: Mapping[str, Any]) -> str:
        given = {key for key, value in data.items() if value is not None}
        if given.intersection(cls.keys_of_built_in["lake"]):
            return "lake"
        found = [(name, keys) for name, keys in cls.keys_of_built_in.items() if given.intersection(keys)]
        if len(found) != 1 or not any(map(data.get, ("asset", "asset_id", found[0][1][0]))):
            raise mistake(
                "give either 'path' with a proof such as 'marker', or 'contract' or 'asset_id', or 'table' with a "
                "proof such as 'control', or 'table_format', or 'external_dag_id'."
            )
        return found[0][0]

    @model_validator(mode="after")
    def _check_policy(self) -> Self:
        if self.time_column and self.overlap:
            raise mistake("'time_column' clips rows and 'overlap: whole' keeps them. Remove one.", "overlap")
        if self.on_late == "partial" and self.min_share is None:
            raise mistake("'on_late: partial' needs 'min_share', such as 0.9.", "on_late")
        if self.min_share is not None and self.on_late != "partial":
            raise mistake("'min_share' has no effect without 'on_late: partial'. Add that, or remove it.", "min_share")
        if self.max_age is not None and not self.falls_back:
            raise mistake("'max_age' has no effect without 'on_late: previous'. Add that, or remove it.", "max_age")
        return self

    @model_serializer(mode="wrap")  # A return type would replace the fields in the API's schema.
    def _add_other_keys(self, handler: Any, info: SerializationInfo):  # type: ignore[no-untyped-def]
        """A full dump has the other built-in types' keys as nulls, since programs for release 0.1 may read them."""
        if info.exclude_defaults or info.exclude_none or info.exclude_unset or info.include or info.exclude:
            return handler(self)
        return dict.fromkeys(key for key in self._built_in_keys() if key != "contract") | handler(self)

    @property
    def identity(self) -> str:
        """Equal for two dependencies that find the same evidence on a partition."""
        return self.model_dump_json(exclude=_POLICY, exclude_defaults=True)

    @property
    def subject(self) -> str:
        """What messages and locations call the thing that is waited for, such as a table's name."""
        return self.name

    @property
    def falls_back(self) -> bool:
        """Whether earlier data may stand in when it is late."""
        return self.on_late in ("previous", "previous_partition")

    @property
    def is_dimension(self) -> bool:
        """Whether it is a whole table that changes as a matter of course, and has no loads to prove."""
        return False

    @property
    def pins_its_rows(self) -> bool:
        """Whether a pin gives the rows that were there when it was taken, or else an error."""
        return True

    @property
    def selects_by_time(self) -> bool:
        """Whether its source picks each partition's rows by `time_column`, so that only edges need clipping."""
        return False

    def restates(self, output: Partitioning) -> bool:
        """Whether a change makes stale what was built from it. By default a dimension leaves past partitions alone."""
        if self.on_change:
            return self.on_change == "restate"
        return not (self.is_dimension and output.partitioned)

    @property
    def published_asset(self) -> AssetRef | None:
        """The asset, if the input is one that this package publishes."""
        return None

    @property
    def published_contract(self) -> Any:
        """That asset's contract or the path of it, if it is at hand."""
        return None

    @property
    def declared_types(self) -> Mapping[str, str]:
        """The types under `format.types`, by column."""
        return {}

    def location_of(self, partition: Partition, own: Partitioning) -> str:
        """Where one partition of this input lies. Partitions that share a location are inspected once."""
        return f"{self.subject}/{partition.key}"

    def partitioned_by(self, default: Partitioning) -> Partitioning:
        return self.partitioning or default

    def measures_any(self, columns: Collection[str]) -> bool:
        """Whether its evidence may hold values of one of these columns, which are given in lower case."""
        return False

    def stray_templates(self) -> Iterator[tuple[str, str]]:
        """The key and the fix for each template in its texts. A sensor would fill one in, but a contract does not."""
        for key, value in self:
            if self.type and isinstance(value, str) and (template := jinja_in(value)):
                yield key, not_filled_in(template, "the value itself")

    def check_fits(self, output: Partitioning, *, by_run: bool = False) -> None:
        """Raise ValueError if this input cannot feed an asset that is partitioned by `output`.

        :param by_run: the task chooses the path or the logical dates anew for each run
        """
        if self.falls_back and self.max_age is None:
            raise ValueError(
                f"'on_late: {self.on_late}' needs 'max_age', such as 2d, to bound how old the data may be."
            )
        if self.partitioned_by(output).partitioned:
            if not output.partitioned:
                raise ValueError("an asset with 'grain: none' has no span to select input partitions. Give it a grain.")
        elif self.offset or self.on_late != "fail" or (self.lookback and not self.time_column):
            raise ValueError(
                "an input with 'grain: none' has no other partitions. Remove offset, lookback and on_late."
            )


def no_connection(dependency: Dependency) -> None:
    """Refuse a `conn_id` that nothing would use."""
    if dependency.conn_id:
        raise mistake("'conn_id' is for a table, or for a path such as s3://…. Remove it.", "conn_id")
