"""An input that a partition needs, and what counts as proof that it is complete."""

from __future__ import annotations

import os
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from airflow_readiness_provider.model import paths
from airflow_readiness_provider.model.asset import AssetRef
from airflow_readiness_provider.model.base import Spec, mistake
from airflow_readiness_provider.model.durations import Duration
from airflow_readiness_provider.model.formats import FileFormat
from airflow_readiness_provider.model.partitions import Partition, Partitioning

OnLate = Literal["fail", "previous", "partial"]
Kind = Literal["files", "published"]
_KEYS_OF_KIND: dict[Kind, tuple[str, ...]] = {
    "files": ("path", "manifest", "marker", "format"),
    "published": ("contract", "asset"),
}


class Dependency(Spec):
    """Files under a `path`, or the published output of another `contract`."""

    name: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", description="Its table name in sql and in gates.")

    path: str | None = Field(None, description="The folder or file of one partition, with placeholders.")
    manifest: str | None = Field(None, description="The producer's manifest, relative to the folder.")
    marker: str | None = Field(None, description="A file that the producer writes last. Weaker than a manifest.")
    format: FileFormat | None = None

    contract: Any = Field(None, exclude=True, description="The path of the contract that publishes this input.")
    asset: AssetRef | None = Field(None, description="A published asset whose contract is not at hand.")

    partitioning: Partitioning | None = Field(None, description="Default: the asset's.")
    lookback: Duration | None = Field(None, description="Widens the span into the past.")
    offset: int = Field(0, ge=-10_000, le=10_000, description="Shifts the window by this many input partitions.")
    time_column: str | None = Field(None, description="Clips the rows to the span.")
    overlap: Literal["whole"] | None = Field(None, description="Takes edge partitions whole, without clipping.")
    freshness: Duration | None = Field(None, description="Published no earlier than this before the output's end.")
    reference: bool = Field(False, description="Only gates read it; sql and @task.publish do not see it.")

    on_late: OnLate = "fail"
    max_age: Duration | None = Field(None, description="How far 'previous' may go back. Default: fallback.max_age.")
    min_share: float | None = Field(None, gt=0, le=1, description="The share of the window that 'partial' needs.")

    @field_validator("path", "contract", mode="before")
    @classmethod
    def _accept_path_objects(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @field_validator("path", "manifest", "marker")
    @classmethod
    def _check_placeholders(cls, template: str) -> str:
        paths.placeholders(template)
        return template

    @model_validator(mode="after")
    def _check_choices(self) -> Dependency:
        kinds = [kind for kind, keys in _KEYS_OF_KIND.items() if any(getattr(self, key) is not None for key in keys)]
        if len(kinds) != 1 or (kinds == ["files"] and not self.path):
            raise mistake("give either 'path' with 'manifest' or 'marker', or 'contract'.")
        if self.path and bool(self.manifest) == bool(self.marker):
            raise mistake(
                "give exactly one proof that the files are complete: 'manifest: _manifest.json', "
                "or the weaker 'marker: _SUCCESS'."
            )
        if self.time_column and self.overlap:
            raise mistake("'time_column' clips rows and 'overlap: whole' keeps them. Remove one.", "overlap")
        if self.on_late == "partial" and self.min_share is None:
            raise mistake("'on_late: partial' needs 'min_share', such as 0.9.", "on_late")
        if self.min_share is not None and self.on_late != "partial":
            raise mistake("'min_share' has no effect without 'on_late: partial'. Add that, or remove it.", "min_share")
        if self.max_age is not None and self.on_late != "previous":
            raise mistake("'max_age' has no effect without 'on_late: previous'. Add that, or remove it.", "max_age")
        return self

    @property
    def kind(self) -> Kind:
        return "files" if self.path else "published"

    @property
    def has_rows(self) -> bool:
        """Whether sql and gates can read it as a table."""
        return self.kind in ("files", "published")

    def anchored(self, folder: str) -> Dependency:
        """With local paths made absolute against the contract's folder."""
        return self.model_copy(
            update={
                "path": self.path and paths.anchored(self.path, folder, template=True),
                "asset": self.asset and self.asset.anchored(folder),
                "contract": paths.anchored(self.contract, folder) if isinstance(self.contract, str) else self.contract,
            }
        )

    def partitioned_by(self, default: Partitioning) -> Partitioning:
        return self.asset.partitioning if self.asset else self.partitioning or default

    def check_fits(self, output: Partitioning) -> None:
        """Raise ValueError if this input cannot feed an asset that is partitioned by `output`."""
        own = self.partitioned_by(output)
        if self.partitioning not in (None, own):
            raise ValueError("a published input has its own contract's partitioning. Remove 'partitioning'.")
        if self.on_late == "previous" and self.max_age is None:
            raise ValueError("'on_late: previous' needs 'max_age', such as 2d, to bound how old the data may be.")
        if not own.partitioned:
            if self.offset or self.on_late != "fail" or (self.lookback and not self.time_column):
                raise ValueError(
                    "an input with 'grain: none' has no other partitions. Remove offset, lookback and on_late."
                )
            if paths.placeholders(self.path or "") - {"partition"}:
                raise ValueError("an input with 'grain: none' has no start or end. Remove the placeholder.")
        elif not output.partitioned:
            raise ValueError("an asset with 'grain: none' has no span to select input partitions. Give it a grain.")
        elif self.path and not paths.placeholders(self.path) and self.marker:
            raise ValueError(
                "the path has no placeholder, so an old marker would pass for every partition. Add {partition}, "
                "or set 'partitioning: {grain: none}' with 'freshness'."
            )

    def location_of(self, partition: Partition, own: Partitioning) -> str:
        """Where one partition of this input lies."""
        if self.asset:
            return f"{self.asset.id}/{partition.key}"
        return paths.render(self.path or "", partition, own.zone).rstrip("/")
