"""S3 as a place of input files: over a blocking client, and over an async one for the triggerer's probes."""

import asyncio
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

from airflow_readiness_provider.backends.s3.client import CONNECTIONS, Aws
from airflow_readiness_provider.backends.s3.errors import aws_errors
from airflow_readiness_provider.backends.s3.locations import split
from airflow_readiness_provider.backends.s3.reading import Listed, Page, Request, filesystem_of, next_request, pages
from airflow_readiness_provider.backends.s3.repeating import RepeatingClient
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
            return cls(Aws.of(conn_id).s3)

    def stat(self, path: str) -> DataFile | None:
        """By a listing: HEAD rounds times to seconds, and cannot tell a missing bucket from a missing key."""
        with aws_errors(path, SourceError):
            for page in pages(self.client, _first_under(path)):
                if page.get("Contents"):
                    return file_at(path, page["Contents"][0])
        return None

    def list(self, folder: str, start: str = "") -> Sequence[DataFile]:
        bucket, prefix = split(f"{folder}/")
        with aws_errors(folder, SourceError):
            listing = pages(self.client, {"Bucket": bucket, "Prefix": prefix + start})
            return [_file(each["Key"][len(prefix) :], each) for page in listing for each in page.get("Contents", ())]

    def may_hold(self, start: str) -> bool:
        with aws_errors(start, SourceError):
            return any(page.get("Contents") for page in pages(self.client, _first_under(start)))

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


class AsyncS3Files:
    """Input files on S3 for the triggerer. Each method waits for one of the client's connections."""

    def __init__(self, client: Any) -> None:
        self._client = RepeatingClient(client)
        self._connections = asyncio.Semaphore(CONNECTIONS)

    async def stat(self, path: str) -> DataFile | None:
        return file_at(path, await self.first_key(path))

    async def may_hold_files(self, folder: str) -> bool:
        return await self.first_key(f"{folder}/") is not None

    async def first_key(self, start: str) -> Listed | None:
        """The first key that starts so."""
        request: Request | None = _first_under(start)
        with aws_errors(start, SourceError):
            while request:
                page = await self._page(request)
                if found := page.get("Contents"):
                    return cast(Listed, found[0])
                request = next_request(request, page)
        return None

    async def keys_after(self, start: str, after: str, count: int) -> Page:
        """One page of the keys that start with the location `start` and sort after the key `after`."""
        request: Request = {**_first_under(start), "MaxKeys": count}
        if after > request["Prefix"]:
            request["StartAfter"] = after
        with aws_errors(start, SourceError):
            return await self._page(request)

    async def fetch(self, path: str, limit: int) -> Fetched | None:
        with aws_errors(path, SourceError):
            async with self._connections:
                return await self._client.fetch(*split(path), limit)

    async def _page(self, request: Request) -> Page:
        async with self._connections:
            return await self._client.page(request)


def _first_under(location: str) -> Request:
    bucket, prefix = split(location)
    return {"Bucket": bucket, "Prefix": prefix, "MaxKeys": 1}


def file_at(path: str, first: Listed | None) -> DataFile | None:
    """The file at `path`, from the first key that starts so. A key sorts before all that it is a prefix of."""
    key = split(path)[1]
    if first is None or first["Key"] != key or key.endswith("/"):
        return None
    return _file(key.rpartition("/")[2], first)


def _file(name: str, listed: Listed) -> DataFile:
    return DataFile(name, listed["Size"], utc(listed["LastModified"]), listed["ETag"])
