"""An S3 prefix as the place of a file store. Its atomic steps are conditional writes."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from boto3.s3.transfer import TransferConfig
from botocore.exceptions import ClientError

from airflow_readiness_provider.backends.s3.client import Aws
from airflow_readiness_provider.backends.s3.errors import aws_errors, code_of, status_of
from airflow_readiness_provider.backends.s3.files import S3Files
from airflow_readiness_provider.backends.s3.reading import Page, filesystem_of, pages
from airflow_readiness_provider.errors import AccessError, LostRowsError, StoreError
from airflow_readiness_provider.files.ports import Files, Pointer
from airflow_readiness_provider.readiness.evidence import DataFile
from airflow_readiness_provider.retries import retry
from airflow_readiness_provider.schema.rows import FileRows, RowFile, StoredFile

PROBE = "probe.json"
MAX_COLLISIONS = 8
MAX_RACES = 100
_DELETES_AT_ONCE = 8


class _CollisionError(StoreError):
    """Another request for the same key was in flight, and nothing is decided yet."""


class S3Prefix:
    """The files of a store under a prefix. Nothing is opened until it is used."""

    def __init__(self, url: str, aws: Aws) -> None:
        self.url = url.rstrip("/")
        self._bucket, _, self._prefix = f"{self.url}/".removeprefix("s3://").partition("/")
        self._aws = aws

    def _at(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + name}

    def read(self, name: str) -> str | None:
        return self._get(name)[0]

    def _get(self, name: str) -> tuple[str | None, str | None]:
        """The text and its ETag."""
        with aws_errors(self.url):
            try:
                found = self._aws.s3.get_object(**self._at(name))
            except ClientError as error:
                if code_of(error) != "NoSuchKey":
                    raise
                return None, None
            return found["Body"].read().decode("utf-8", "replace"), found["ETag"]

    def create(self, name: str, text: str) -> bool:
        """False can also be the SDK's retry meeting its own first write, so the caller reads back."""
        return self._honours_conditions and self._put(name, text, IfNoneMatch="*")

    def replace(self, name: str, text: str) -> None:
        self._put(name, text)

    def _put(self, name: str, text: str, **condition: str) -> bool:
        """Whether the condition held."""
        request = {**self._at(name), "Body": text.encode(), "ContentType": "application/json", **condition}

        def put() -> bool:
            try:
                self._aws.s3.put_object(**request)
            except ClientError as error:
                if code_of(error) in ("PreconditionFailed", "NoSuchKey"):
                    return False
                if code_of(error) == "NotImplemented" and condition:
                    raise self._unfit("refuses") from None
                if status_of(error) == 409:
                    raise _CollisionError(
                        f"Writes to {self.url}/{name} collided {MAX_COLLISIONS} times. Run fewer writers at once."
                    ) from None
                raise
            return True

        with aws_errors(self.url):
            return retry(put, _CollisionError, tries=MAX_COLLISIONS, pause=0.01)

    @cached_property
    def _honours_conditions(self) -> bool:
        """True, or an error: on a server that ignores conditions, two writers would both win."""
        if self._put(PROBE, "{}", IfNoneMatch="*") and self._put(PROBE, "{}", IfNoneMatch="*"):
            raise self._unfit("ignores")
        if self._put(PROBE, "{}", IfMatch=f'"{"0" * 32}"'):
            raise self._unfit("ignores")
        return True

    def _unfit(self, verb: str) -> AccessError:
        return AccessError(
            f"The server of {self.url} {verb} conditional writes (If-None-Match and If-Match), so commits could be "
            "lost, and nothing is published there. Use Amazon S3, a server that honours them, or another kind of store."
        )

    def _pages(self, name: str, **options: str) -> Iterator[Page]:
        return pages(self._aws.s3, {"Bucket": self._bucket, "Prefix": f"{self._prefix}{name}/", **options})

    def folders(self, name: str) -> list[str]:
        with aws_errors(self.url):
            found = [each for page in self._pages(name, Delimiter="/") for each in page.get("CommonPrefixes", ())]
        return sorted(each["Prefix"].split("/")[-2] for each in found)

    def folder_marks(self, name: str) -> dict[str, int]:
        """For each of `folders`, a value that changes when an object in it is added, replaced or removed."""
        marks: dict[str, int] = {}
        with aws_errors(self.url):
            for each in (each for page in self._pages(name) for each in page.get("Contents", ())):
                folder, below, _ = each["Key"].removeprefix(f"{self._prefix}{name}/").partition("/")
                if below:
                    marks[folder] = hash((marks.get(folder, 0), each["Key"], each["ETag"]))
        return marks

    def files(self, name: str, after: str = "") -> list[str]:
        with aws_errors(self.url):
            listing = self._pages(name, Delimiter="/", StartAfter=f"{self._prefix}{name}/{after}")
            return [each["Key"].rpartition("/")[2] for page in listing for each in page.get("Contents", ())]

    def delete_folder(self, name: str) -> None:
        """A single delete, unlike a batch, reports a refusal as an error."""
        with aws_errors(self.url), ThreadPoolExecutor(_DELETES_AT_ONCE, "readiness-delete") as threads:
            keys = [each["Key"] for page in self._pages(name) for each in page.get("Contents", ())]
            list(threads.map(lambda key: self._aws.s3.delete_object(Bucket=self._bucket, Key=key), keys))

    @contextmanager
    def writing(self, name: str, scratch: Path) -> Iterator[Path]:
        """The local file outlasts the upload, so that the gates need not fetch it back."""
        local = scratch / f"{uuid.uuid4().hex}.parquet"
        yield local
        with aws_errors(self.url):
            # On some machines boto3 would choose a client of its own, which lacks the connection's configuration.
            classic = TransferConfig(preferred_transfer_client="classic")
            self._aws.s3.upload_file(str(local), **self._at(name), Config=classic)

    def parquet(self, files: Sequence[StoredFile]) -> FileRows:
        with aws_errors(self.url):
            # A job may have written thousands of files, which one listing covers.
            folders = {file.path.partition("/job/")[0] for file in files if file.tag}
            listed = {
                each["Key"].removeprefix(self._prefix): (each["Size"], each["ETag"])
                for folder in folders
                for page in self._pages(folder)
                for each in page.get("Contents", ())
            }
            for file in files:
                if (listed.get(file.path) if file.tag else (self._size(file.path), None)) != (file.size, file.tag):
                    raise LostRowsError(
                        f"{self.url}/{file.path} is gone or has changed, so its version is not whole. Publish it again."
                    )
            root = f"{self._bucket}/{self._prefix}"
            paths = tuple(RowFile(root + file.path, size=file.size, tag=file.tag) for file in files)
            return FileRows(paths, filesystem=filesystem_of(self._aws.s3, paths, StoreError))

    def location(self, name: str) -> str:
        return f"{self.url}/{name}"

    def make_folder(self, name: str) -> None:
        """S3 has no folders."""

    def as_input(self) -> Files:
        with aws_errors(self.url):
            return S3Files(self._aws.s3)

    def tagged(self, files: Sequence[DataFile]) -> list[StoredFile]:
        return [StoredFile(path=file.path, size=file.size, tag=file.tag) for file in files]

    def sync(self, files: Sequence[StoredFile]) -> None:
        """An object is durable once it is listed."""

    def _size(self, name: str) -> int | None:
        try:
            return int(self._aws.s3.head_object(**self._at(name))["ContentLength"])
        except ClientError as error:
            if code_of(error) not in ("404", "NoSuchKey"):
                raise
            return None

    def point(self, key: str, latest: Callable[[], Pointer | None]) -> None:
        """The ledger is read after the pointer, so it is never older than the pointer that the condition names."""
        name = f"current/{key}.json"
        for _ in range(MAX_RACES):
            text, etag = self._get(name)
            pointer = latest()
            if pointer is None or pointer[1] == text:
                return
            condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
            if self._honours_conditions and self._put(name, pointer[1], **condition):
                return
        raise StoreError(f"Other writers moved {self.url}/{name} first {MAX_RACES} times. Run fewer at once.")
