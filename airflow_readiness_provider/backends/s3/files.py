"""S3 as a place of input files: over a blocking client, and over an async one for the triggerer's probes."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

from botocore.exceptions import ClientError

from airflow_readiness_provider.backends.s3.client import Aws
from airflow_readiness_provider.backends.s3.errors import aws_errors, code_of
from airflow_readiness_provider.backends.s3.locations import split
from airflow_readiness_provider.backends.s3.reading import Page, Request, filesystem_of, next_request, pages
from airflow_readiness_provider.errors import SourceError
from airflow_readiness_provider.files.copies import Copies
from airflow_readiness_provider.files.signals import Fetched
from airflow_readiness_provider.formats.counting import count_parquet, not_parquet
from airflow_readiness_provider.partitioning.clocks import utc
from airflow_readiness_provider.readiness.evidence import DataFile
from airflow_readiness_provider.schema.formats import FileFormat
from airflow_readiness_provider.schema.rows import FileRows, RowFile

_FOOTER_GUESS = 64 * 1024
_CHUNK_BYTES = 1024 * 1024
_MAX_FOOTER = 256 * 1024 * 1024


@dataclass(frozen=True)
class S3Files:
    """Input files on S3."""

    client: Any
    copies: Copies = field(default_factory=Copies, compare=False)

    @classmethod
    def connect(cls, location: str, conn_id: str | None) -> Self:
        with aws_errors(location, SourceError):
            return cls(Aws(conn_id).s3)

    def stat(self, path: str) -> DataFile | None:
        """By a listing: HEAD rounds times to seconds, and cannot tell a missing bucket from a missing key."""
        with aws_errors(path, SourceError):
            for page in pages(self.client, _first_under(path)):
                if page.get("Contents"):
                    return _exact(path, page)
        return None

    def list(self, folder: str) -> Sequence[DataFile]:
        bucket, prefix = split(f"{folder}/")
        with aws_errors(folder, SourceError):
            listing = pages(self.client, {"Bucket": bucket, "Prefix": prefix})
            return [_file(each["Key"][len(prefix) :], each) for page in listing for each in page.get("Contents", ())]

    def folders(self, folder: str, prefixes: tuple[str, ...]) -> Sequence[str]:
        bucket, start = split(f"{folder}/")
        names = []
        with aws_errors(folder, SourceError):
            for prefix in prefixes:
                for page in pages(self.client, {"Bucket": bucket, "Prefix": start + prefix, "Delimiter": "/"}):
                    names += [each["Prefix"][len(start) : -1] for each in page.get("CommonPrefixes", ())]
        return names

    def read(self, path: str, limit: int) -> bytes:
        with self._open(path) as body:
            # Only a read to the end checks that the whole body has come.
            content = bytearray()
            while len(content) < limit and (chunk := body.read(limit - len(content))):
                content += chunk
            return bytes(content)

    def count_rows(self, path: str, file: DataFile, options: FileFormat) -> int:
        if options.kind_of(path) != "parquet":
            with self._open(path, IfMatch=file.tag) as body:
                return self.copies.count_rows(body, path, options)
        tail = self._tail(path, file, _FOOTER_GUESS) if file.size else b""
        needed = int.from_bytes(tail[-8:-4], "little") + 8
        if not tail.endswith(b"PAR1") or needed > min(file.size, _MAX_FOOTER):
            raise not_parquet(path)
        return count_parquet(io.BytesIO(tail if needed <= len(tail) else self._tail(path, file, needed)), path)

    def rows(self, files: Sequence[RowFile], options: FileFormat) -> FileRows:
        plain = [replace(file, path=file.path.partition("://")[2], content=self._content(file.path)) for file in files]
        return FileRows(tuple(plain), options, filesystem_of(self.client, plain, SourceError))

    def _content(self, path: str) -> Callable[[], Iterator[bytes]]:
        def in_one_request() -> Iterator[bytes]:
            with self._open(path) as body:
                yield from iter(lambda: body.read(_CHUNK_BYTES), b"")

        return self.copies.content(path) or in_one_request

    def _tail(self, path: str, file: DataFile, size: int) -> bytes:
        with self._open(path, IfMatch=file.tag, Range=f"bytes={max(file.size - size, 0)}-") as body:
            return bytes(body.read())

    @contextmanager
    def _open(self, path: str, **conditions: str) -> Iterator[Any]:
        bucket, key = split(path)
        with (
            aws_errors(path, SourceError),
            closing(self.client.get_object(Bucket=bucket, Key=key, **conditions)["Body"]) as body,
        ):
            yield body


@dataclass(frozen=True)
class AsyncS3Files:
    """Input files on S3 for the triggerer. Its requests have small answers."""

    client: Any

    async def stat(self, path: str) -> DataFile | None:
        return _exact(path, await self._first_page(path))

    async def may_hold_files(self, folder: str) -> bool:
        return bool(await self._first_page(f"{folder}/"))

    async def _first_page(self, location: str) -> Page:
        """The first page that has a key with this prefix, or else an empty one."""
        request: Request | None = _first_under(location)
        with aws_errors(location, SourceError):
            while request:
                page: Page = await self.client.list_objects_v2(**request)
                if page.get("Contents"):
                    return page
                request = next_request(request, page)
        return {}

    async def fetch(self, path: str, limit: int) -> Fetched | None:
        bucket, key = split(path)
        with aws_errors(path, SourceError):
            try:
                response = await self.client.get_object(Bucket=bucket, Key=key)
            except ClientError as error:
                if code_of(error) == "NoSuchKey":
                    return None
                raise
            content, body = bytearray(), response["Body"]
            async with body:
                while len(content) < limit and (chunk := await body.read(limit - len(content))):
                    content += chunk
        return Fetched(bytes(content), utc(response["LastModified"]))


def _first_under(location: str) -> Request:
    bucket, prefix = split(location)
    return {"Bucket": bucket, "Prefix": prefix, "MaxKeys": 1}


def _exact(path: str, page: Page) -> DataFile | None:
    """A key sorts before all that it is a prefix of."""
    key = split(path)[1]
    found = (each for each in page.get("Contents", ()) if each["Key"] == key and not key.endswith("/"))
    return next((_file(key.rpartition("/")[2], each) for each in found), None)


def _file(name: str, listed: dict[str, Any]) -> DataFile:
    return DataFile(name, listed["Size"], utc(listed["LastModified"]), listed["ETag"])
