"""Whole listings and ranges of objects, alike for inputs and stores."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from botocore.exceptions import PaginationError, ResponseStreamingError

from airflow_readiness_provider.backends.s3.errors import aws_errors
from airflow_readiness_provider.errors import ReadinessError
from airflow_readiness_provider.retries import retry
from airflow_readiness_provider.schema.rows import RowFile

Request = dict[str, Any]
Page = dict[str, Any]
Listed = dict[str, Any]
"""One key of a page, with its size, time and tag."""


def pages(client: Any, request: Request) -> Iterator[Page]:
    """All pages of a listing. Any of them may be short or empty."""
    following: Request | None = request
    while following:
        page = client.list_objects_v2(**following)
        yield page
        following = next_request(following, page)


def next_request(request: Request, page: Page) -> Request | None:
    """None after the last page. The SDK's paginator would also end, silently, at a cut page that has no token."""
    if not page.get("IsTruncated"):
        return None
    token = page.get("NextContinuationToken")
    if not token or token == request.get("ContinuationToken"):
        raise PaginationError(message="no new token")
    return request | {"ContinuationToken": token}


def filesystem_of(client: Any, files: Sequence[RowFile], failure: type[ReadinessError]) -> Any:
    """A pyarrow file system of these files, whose paths are `bucket/key`. A fault that may pass raises `failure`."""
    from airflow_readiness_provider.files.remote import arrow_filesystem

    sizes, tags = {file.path: file.size for file in files}, {file.path: file.tag for file in files if file.tag}
    return arrow_filesystem(files, _Ranges(client, sizes, failure, tags).read)


@dataclass(frozen=True)
class _Ranges:
    """Reads ranges of objects, and only of the version in `tags`, or else of the one that it met first."""

    client: Any
    sizes: dict[str, int | None]
    failure: type[ReadinessError]
    tags: dict[str, str]

    def read(self, path: str, start: int, stop: int) -> bytes:
        with aws_errors(f"s3://{path}", self.failure):
            # The SDK tries a request again only until its answer begins.
            return retry(lambda: self._get(path, start, stop), ResponseStreamingError, tries=3, pause=0.05)

    def _get(self, path: str, start: int, stop: int) -> bytes:
        bucket, _, key = path.partition("/")
        found = self.client.get_object(Bucket=bucket, Key=key, Range=f"bytes={start}-{stop - 1}")
        with closing(found["Body"]) as body:
            whole = found.get("ContentRange", f"/{found['ContentLength']}").rpartition("/")[2]
            if whole != str(self.sizes[path]) or self.tags.setdefault(path, found["ETag"]) != found["ETag"]:
                raise self.failure(f"s3://{path} changed while it was read. Run again.")
            if found["ContentLength"] != stop - start:
                raise self.failure(f"The server of s3://{path} did not answer with the range that was asked for.")
            return bytes(body.read())
