"""The triggerer's two requests, a listing and a small file, at a third of the SDK's cost in CPU.

The SDK makes the first request of each kind to a bucket, and so finds its address, region and headers. Later ones
repeat that request for another key, with the SDK's own signer and connections. Whatever is no plain answer, such as
a redirect, a refusal or a fault, is asked again through the SDK.
"""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from urllib.parse import quote, unquote_plus
from xml.etree import ElementTree

from botocore.awsrequest import AWSRequest
from botocore.compat import ensure_unicode
from botocore.exceptions import ClientError

from airflow_readiness_provider.backends.s3.errors import code_of
from airflow_readiness_provider.backends.s3.reading import Page, Request
from airflow_readiness_provider.files.signals import Fetched
from airflow_readiness_provider.partitioning.clocks import utc

T = TypeVar("T")
_SDK_KEYS = 100
"""The SDK parses a page on the event loop, and takes a tenth of a second over 1,000 keys."""
_QUERY = {
    "Prefix": "prefix",
    "MaxKeys": "max-keys",
    "StartAfter": "start-after",
    "ContinuationToken": "continuation-token",
}
_KEPT_HEADERS = ("User-Agent", "x-amz-request-payer", "x-amz-expected-bucket-owner")


@dataclass(frozen=True)
class _Example:
    """A request that the SDK made, less its signature. `base` is its URL without key or query."""

    operation: str
    base: str
    headers: dict[str, str]
    context: dict[str, Any]
    signer: Any


class _NotPlainError(Exception):
    """An answer that is for the SDK to judge."""

    def __init__(self, status: int) -> None:
        self.status = status


_SEEN: ContextVar[list[tuple[Any, Any]]] = ContextVar("requests that the SDK signed, each with its signer")


def _note(request: Any, request_signer: Any, **_: Any) -> None:
    _SEEN.get([]).append((request, request_signer))


class RepeatingClient:
    """Listings and small files over an aiobotocore client. It raises botocore's errors."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._examples: dict[tuple[str, str], _Example] = {}
        self._refusing: set[tuple[str, str]] = set()
        client.meta.events.register("before-sign.s3", _note)

    async def page(self, request: Request) -> Page:
        """One page of a listing, which may be shorter than was asked."""

        async def repeat(example: _Example) -> Page:
            given = (f"&{name}={quote(str(request[key]), safe='')}" for key, name in _QUERY.items() if key in request)
            response = await self._send(example, f"?list-type=2{''.join(given)}&encoding-type=url", stream=False)
            if response.status_code != 200:
                raise _NotPlainError(response.status_code)
            return _parse_page(await response.content)

        async def through_sdk() -> Page:
            page: Page = await self._client.list_objects_v2(**request | {"MaxKeys": min(request["MaxKeys"], _SDK_KEYS)})
            return page

        return await self._ask("ListObjectsV2", request["Bucket"], "", repeat, through_sdk)

    async def fetch(self, bucket: str, key: str, limit: int) -> Fetched | None:
        """The first `limit` bytes of an object, or None if there is none."""
        path = quote(key, safe="/~")

        async def repeat(example: _Example) -> Fetched | None:
            response = await self._send(example, path, stream=True)
            try:
                if response.status_code == 404 and b"<Code>NoSuchKey</Code>" in await response.content:
                    return None
                if response.status_code != 200 or int(response.headers["content-length"]) > limit:
                    raise _NotPlainError(response.status_code)
                return Fetched(await response.content, utc(parsedate_to_datetime(response.headers["last-modified"])))
            finally:
                response.raw.release()

        async def through_sdk() -> Fetched | None:
            try:
                response = await self._client.get_object(Bucket=bucket, Key=key)
            except ClientError as error:
                if code_of(error) == "NoSuchKey":
                    return None
                raise
            content, body = bytearray(), response["Body"]
            async with body:
                while len(content) < limit and (chunk := await body.read(limit - len(content))):
                    content += chunk
            return Fetched(bytes(content), utc(response["LastModified"]))

        return await self._ask("GetObject", bucket, path, repeat, through_sdk)

    async def _ask(
        self,
        operation: str,
        bucket: str,
        path: str,
        repeat: Callable[[_Example], Awaitable[T]],
        through_sdk: Callable[[], Awaitable[T]],
    ) -> T:
        kind, refused = (operation, bucket), False
        if example := self._examples.get(kind):
            try:
                return await repeat(example)
            except Exception as error:
                # While the server is failing, each request is made only once.
                self._examples.pop(kind, None)
                refused = isinstance(error, _NotPlainError) and error.status in (400, 401, 403)
        seen: list[tuple[Any, Any]] = []
        token = _SEEN.set(seen)
        try:
            answer = await through_sdk()
        finally:
            _SEEN.reset(token)
        if refused:
            # The server takes the SDK's request and not its repetition, as with a signature of version 2.
            self._refusing.add(kind)
        if seen and kind not in self._refusing:
            request, signer = seen[-1]
            url = request.url.partition("?")[0]
            headers = {name: ensure_unicode(request.headers[name]) for name in _KEPT_HEADERS if name in request.headers}
            if url.endswith(path):
                self._examples[kind] = _Example(operation, url.removesuffix(path), headers, request.context, signer)
        return answer

    async def _send(self, example: _Example, rest: str, *, stream: bool) -> Any:
        request = AWSRequest("GET", example.base + rest, example.headers, stream_output=stream)
        request.context = dict(example.context)
        await example.signer.sign(example.operation, request)
        return await self._client._endpoint.http_session.send(request.prepare())


def _parse_page(content: bytes) -> Page:
    """The fields that the triggerer reads, as the SDK gives them."""
    root = ElementTree.fromstring(content)
    space = root.tag.removesuffix("ListBucketResult")
    if space == root.tag:
        raise _NotPlainError(200)

    def text(element: ElementTree.Element, name: str) -> str:
        return element.findtext(space + name) or ""

    decode: Callable[[str], str] = str
    if text(root, "EncodingType") == "url":
        decode = unquote_plus
    files = [
        {
            "Key": decode(text(each, "Key")),
            "Size": int(text(each, "Size")),
            "LastModified": datetime.fromisoformat(text(each, "LastModified")),
            "ETag": text(each, "ETag"),
        }
        for each in root.findall(f"{space}Contents")
    ]
    return {
        "Contents": files,
        "IsTruncated": text(root, "IsTruncated") == "true",
        "NextContinuationToken": text(root, "NextContinuationToken"),
    }
