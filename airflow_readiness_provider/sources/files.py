"""The type `files`: a folder or a file for each partition, on a local disk, on S3 or on another file system."""

from typing import Self

from pydantic import model_validator

from airflow_readiness_provider.backends.folder.files import LocalFiles
from airflow_readiness_provider.backends.s3.locations import bucket_problem
from airflow_readiness_provider.files.ports import Files
from airflow_readiness_provider.files.settings import FilesSettings
from airflow_readiness_provider.files.source import FileSource
from airflow_readiness_provider.models import mistake
from airflow_readiness_provider.partitioning import paths
from airflow_readiness_provider.plugins import SourcePlugin, Wiring

_REMOTE_THREADS = 8


class FilesDependency(FilesSettings, SourcePlugin):
    """A dependency on files, which picks their file system by the path."""

    kind = "files"

    @model_validator(mode="after")
    def _check_bucket(self) -> Self:
        if is_s3(self.path) and (problem := bucket_problem(self.path)):
            raise mistake(problem, "path")
        return self

    def open(self, wiring: Wiring) -> FileSource:
        threads = _REMOTE_THREADS if paths.is_url(self.path) else 1
        return FileSource(self, open_files(wiring, self.path, self.conn_id), threads)


def is_s3(location: str) -> bool:
    return location.startswith(("s3://", "s3a://", "s3n://"))


def open_files(wiring: Wiring, location: str, conn_id: str | None) -> Files:
    """The file system that holds a location."""
    if not paths.is_url(location):
        return LocalFiles()
    if is_s3(location):
        from airflow_readiness_provider.backends.s3.files import S3Files

        return wiring.shared(("s3", conn_id), lambda: S3Files.connect(location, conn_id))
    from airflow_readiness_provider.backends.object_storage import ObjectStorageFiles

    root = "/".join(location.split("/")[:3])
    return wiring.shared((root, conn_id), lambda: ObjectStorageFiles.connect(root, conn_id))
