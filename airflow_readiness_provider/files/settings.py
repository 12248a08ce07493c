"""The keys of a dependency on files, and of a store that keeps files."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from string import Formatter
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.contract.dependency import Dependency, no_connection
from airflow_readiness_provider.contract.templates import jinja_in, not_filled_in
from airflow_readiness_provider.contract.types import Address
from airflow_readiness_provider.contract.variables import expand_template
from airflow_readiness_provider.files.ports import Blobs
from airflow_readiness_provider.files.store import FileStore
from airflow_readiness_provider.models import ACCEPTS_PATHS, mistake
from airflow_readiness_provider.partitioning import paths
from airflow_readiness_provider.partitioning.durations import Duration
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning
from airflow_readiness_provider.partitioning.reuse import reuse_of
from airflow_readiness_provider.plugins import StorePlugin
from airflow_readiness_provider.schema.formats import FileFormat

MAX_FILE_COUNT = 10_000


class FilesSettings(Dependency):
    """Files that a producer's manifest or marker proves complete, or else the way in which they arrived."""

    changes_tear_reads = True
    variable_keys: ClassVar[Mapping[str, Callable[[str], str]]] = {
        **Dependency.variable_keys,
        **dict.fromkeys(("path", "manifest", "marker"), expand_template),
    }

    path: Annotated[str, ACCEPTS_PATHS] = Field(
        min_length=1,
        description="One partition's folder or file, with placeholders. It may end in a pattern.",
    )
    manifest: str | None = Field(None, description="The producer's manifest, relative to the folder.")
    marker: str | None = Field(None, description="A file that the producer writes last. Weaker than a manifest.")
    file_count: int | None = Field(None, ge=1, le=MAX_FILE_COUNT, description="Exactly so many files must match.")
    pick: Literal["newest"] | None = Field(None, description="Takes the latest of several deliveries.")
    quiet_for: Duration | None = Field(None, description="The time since the newest file, and the partition's end.")
    next_partition: bool = Field(False, description="A later partition must have files.")
    format: FileFormat | None = None

    @field_validator("path", "manifest", "marker")
    @classmethod
    def _check_placeholders(cls, template: str) -> str:
        paths.placeholders(template)
        if re.match(r"\w+://[^/@]*:[^/@]*@", template):
            raise ValueError("a password in a location would reach logs and the ledger. Use 'conn_id'.")
        return template

    @model_validator(mode="after")
    def _check_proof(self) -> Self:
        if not paths.is_url(self.path):
            no_connection(self)
        if self.manifest and self.marker:
            raise mistake("give exactly one proof of these two: 'manifest', or the weaker 'marker'.")
        if self.pick and not self.file_count:
            raise mistake("'pick' must know how many files make one delivery. Add 'file_count: 1'.", "pick")
        if not (self.has_signal or self.watches_arrival):
            raise mistake(
                "give a proof that the files are complete: 'manifest: _manifest.json' or the weaker 'marker: _SUCCESS' "
                "if the producer writes one, and else 'file_count: 1', 'quiet_for: 15m' or 'next_partition: true'."
            )
        if self.quiet_for == Duration():
            raise mistake("no time at all proves nothing. Give the writer's longest pause, such as 15m.", "quiet_for")
        if self.watches_arrival and ("*" in self.path.rstrip("/").rpartition("/")[0] or "**" in self.path):
            raise mistake("only the last part may be a pattern, and it takes the folders that match whole.", "path")
        if self.watches_arrival and re.search(r"%-\w\}\*", self.path):
            raise mistake("a 1 without its zero, and then '*', also matches 13. Write what follows the number.", "path")
        return self

    @property
    def has_signal(self) -> bool:
        """Whether the producer says when it is done."""
        return bool(self.manifest or self.marker)

    @property
    def watches_arrival(self) -> bool:
        """Whether the number or the times of the files are a proof."""
        return bool(self.file_count or self.quiet_for or self.next_partition)

    def split(self, location: str) -> tuple[str, str | None]:
        """The folder and the pattern. Beside a signal alone, `?` and `[` are letters of a name."""
        folder, _, name = location.rpartition("/")
        if "*" in name or (self.watches_arrival and re.search(r"[?[]", name)):
            return folder, name
        return location, None

    @property
    def subject(self) -> str:
        return self.path

    @property
    def address(self) -> Address:
        before, placeholder, _ = self.split(self.path)[0].partition("{")
        return Address(path=before.rpartition("/")[0] if placeholder else before)

    @property
    def declared_types(self) -> Mapping[str, str]:
        return self.format.types if self.format else {}

    def anchored(self, folder: str) -> Self:
        return self.model_copy(update={"path": paths.anchored(self.path, folder, template=True)})

    def location_of(self, partition: Partition, own: Partitioning) -> str:
        return paths.render(self.path, partition, own.zone).rstrip("/")

    def stray_templates(self) -> Iterator[tuple[str, str]]:
        for key in ("path", "manifest", "marker"):
            if template := jinja_in(getattr(self, key) or ""):
                yield key, not_filled_in(template, "{partition} or {start:%Y%m%d}")

    def check_fits(self, output: Partitioning, *, by_run: bool = False) -> None:
        super().check_fits(output, by_run=by_run)
        placeholders = paths.placeholders(self.path)
        if not self.partitioned_by(output).partitioned:
            if placeholders - {"partition"}:
                raise ValueError("an input with 'grain: none' has no start or end. Remove the placeholder.")
            if self.next_partition:
                raise ValueError("an input with 'grain: none' has no next partition. Use 'quiet_for' or 'file_count'.")
        elif self.next_partition and not placeholders:
            raise ValueError(
                "'next_partition' must be able to name later partitions. Write {partition} or {start:%Y/%m/%d/%H} in "
                "the path."
            )
        elif not self.manifest and not placeholders and not by_run:
            old = "an old marker" if self.marker else "old files"
            raise ValueError(
                f"the path has no placeholder, so {old} would pass for every partition. Add {{partition}}, "
                "or set 'partitioning: {grain: none}' with 'freshness'."
            )
        elif not self.has_signal:
            self._check_grain(self.partitioned_by(output), by_run)

    def _check_grain(self, own: Partitioning, by_run: bool) -> None:
        """Files say nothing of their partition, so a path of another grain would pass with too few or too many.

        A path that comes again is taken, since the files' times tell an earlier partition's from this one's.
        """
        if codes := constant_codes(self.path, own):
            code, (grain, constant) = next(iter(codes.items()))
            raise ValueError(
                f"{code} in the path is always {constant} for grain '{own.grain}', so the rest of each partition would "
                f"not be read. Give the input its own grain, such as 'partitioning: {grain}' (for a sensor, "
                f"input_partitioning), or write {constant} in place of {code}."
            )
        if reuse_of(lambda each: self.location_of(each, own), own).shared and not (self.time_column or by_run):
            raise ValueError(
                f"the path is the same for several partitions of grain '{own.grain}', so one's files would pass for "
                "another. Add the rest of the time to the path, give the input its own 'partitioning', or set "
                "'time_column'."
            )


def constant_codes(template: str, own: Partitioning) -> dict[str, tuple[str, str]]:
    """The template's time codes that are too fine to vary, each with a grain that it suits and its one value."""
    too_fine = {}
    if own.grain == "month":
        too_fine["%d"] = ("day", "01")
    if own.minutes is None:
        too_fine["%H"] = ("hour", "00")
    if (own.minutes or 0) % 60 == 0:
        too_fine["%M"] = ("15m", "00")
    formats = "".join(spec or "" for _, _, spec, _ in Formatter().parse(template))
    return {code: facts for code, facts in too_fine.items() if code in formats}


class FileStorePlugin(StorePlugin):
    """A store of Parquet files. A back end supplies only the place that holds them."""

    @abstractmethod
    def blobs(self) -> Blobs:
        """The place of the files. Nothing should connect until it is used."""

    def open(self, asset: AssetRef) -> FileStore:
        return FileStore(asset, self.blobs())
