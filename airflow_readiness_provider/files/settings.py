"""The keys of a dependency on files, and of a store that keeps files."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, ClassVar, Self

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
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning
from airflow_readiness_provider.plugins import StorePlugin
from airflow_readiness_provider.schema.formats import FileFormat


class FilesSettings(Dependency):
    """Files that a producer's manifest or marker proves complete."""

    variable_keys: ClassVar[Mapping[str, Callable[[str], str]]] = {
        **Dependency.variable_keys,
        **dict.fromkeys(("path", "manifest", "marker"), expand_template),
    }

    path: Annotated[str, ACCEPTS_PATHS] = Field(
        min_length=1, description="The folder or file of one partition, with placeholders."
    )
    manifest: str | None = Field(None, description="The producer's manifest, relative to the folder.")
    marker: str | None = Field(None, description="A file that the producer writes last. Weaker than a manifest.")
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
        if bool(self.manifest) == bool(self.marker):
            raise mistake(
                "give exactly one proof that the files are complete: 'manifest: _manifest.json', "
                "or the weaker 'marker: _SUCCESS'."
            )
        return self

    @property
    def subject(self) -> str:
        return self.path

    @property
    def address(self) -> Address:
        before, placeholder, _ = self.path.partition("{")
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
        elif self.marker and not placeholders and not by_run:
            raise ValueError(
                "the path has no placeholder, so an old marker would pass for every partition. Add {partition}, "
                "or set 'partitioning: {grain: none}' with 'freshness'."
            )


class FileStorePlugin(StorePlugin):
    """A store of Parquet files. A back end supplies only the place that holds them."""

    @abstractmethod
    def blobs(self) -> Blobs:
        """The place of the files. Nothing should connect until it is used."""

    def open(self, asset: AssetRef) -> FileStore:
        return FileStore(asset, self.blobs())
