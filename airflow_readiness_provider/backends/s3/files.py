"""S3 as a place of input files: over a blocking client, and over an async one for the triggerer's probes."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

from botocore.exceptions import (
    ClientError,
)

from airflow_readiness_provider.backends.s3.client import Aws
from airflow_readiness_provider.backends.s3.errors import aws_errors, code_of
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
    arrow_filesystem: Callable[[], Any]
    copies: Copies = field(default_factory=Copies, compare=False)

    @classmethod
    def connect(cls, location: str, conn_id: str | None) -> Self:
        aws = Aws(conn_id)
        with aws_errors(location, SourceError):
            return cls(aws.s3, aws.arrow_filesystem)

    def stat(self, path: str) -> DataFile | None:
        """By a listing: HEAD rounds times to seconds, and cannot tell a missing bucket from a missing key."""
        with aws_errors(path, SourceError):
            return _exact(path, self.client.list_objects_v2(**_first_under(path)))

    def list(self, folder: str) -> Sequence[DataFile]:
        bucket, prefix = _split(f"{folder}/")
        with aws_errors(folder, SourceError):
            pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
            return [_file(each["Key"][len(prefix) :], each) for page in pages for each in page.get("Contents", ())]

    def folders(self, folder: str, prefixes: tuple[str, ...]) -> Sequence[str]:
        bucket, start = _split(f"{folder}/")
        names = []
        with aws_errors(folder, SourceError):
            for prefix in prefixes:
                listing = self.client.get_paginator("list_objects_v2")
                for page in listing.paginate(Bucket=bucket, Prefix=start + prefix, Delimiter="/"):
                    names += [each["Prefix"][len(start) : -1] for each in page.get("CommonPrefixes", ())]
        return names

    def read(self, path: str, limit: int) -> bytes:
        with self._open(path) as body:
            return bytes(body.read(limit))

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
        plain = (replace(file, path=file.path.partition("://")[2], content=self._content(file.path)) for file in files)
        return FileRows(tuple(plain), options, self.arrow_filesystem())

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
        bucket, key = _split(path)
        with (
            aws_errors(path, SourceError),
            closing(self.client.get_object(Bucket=bucket, Key=key, **conditions)["Body"]) as body,
        ):
            yield body


@dataclass(frozen=True)
class AsyncS3Files:
    """Input files on S3 for the triggerer. Each method makes one request, whose answer is small."""

    client: Any

    async def stat(self, path: str) -> DataFile | None:
        with aws_errors(path, SourceError):
            return _exact(path, await self.client.list_objects_v2(**_first_under(path)))

    async def may_hold_files(self, folder: str) -> bool:
        with aws_errors(folder, SourceError):
            page = await self.client.list_objects_v2(**_first_under(f"{folder}/"))
        return bool(page.get("Contents") or page.get("IsTruncated"))

    async def fetch(self, path: str, limit: int) -> Fetched | None:
        bucket, key = _split(path)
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


def _split(location: str) -> tuple[str, str]:
    bucket, _, key = location.partition("://")[2].partition("/")
    return bucket, key


def _first_under(location: str) -> dict[str, Any]:
    bucket, prefix = _split(location)
    return {"Bucket": bucket, "Prefix": prefix, "MaxKeys": 1}


def _exact(path: str, page: dict[str, Any]) -> DataFile | None:
    """A key sorts before all that it is a prefix of."""
    key = _split(path)[1]
    found = (each for each in page.get("Contents", ()) if each["Key"] == key and not key.endswith("/"))
    return next((_file(key.rpartition("/")[2], each) for each in found), None)


def _file(name: str, listed: dict[str, Any]) -> DataFile:
    return DataFile(name, listed["Size"], utc(listed["LastModified"]), listed["ETag"])
