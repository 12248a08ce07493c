"""Searches on many partitions of one table, whose questions are answered together from shared listings.

Every question is about the first key that starts with some text. A page that begins just before the first open
question answers that one, and every other that sorts before the page's end. The next page skips to the next open one.
"""

import asyncio
import os
from bisect import bisect_left
from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeVar, cast

from airflow_readiness_provider.backends.s3.client import CONNECTIONS
from airflow_readiness_provider.backends.s3.files import AsyncS3Files, file_at
from airflow_readiness_provider.backends.s3.reading import Listed
from airflow_readiness_provider.errors import AccessError
from airflow_readiness_provider.files.signals import Fetched, run_blocking
from airflow_readiness_provider.readiness.evidence import DataFile

T = TypeVar("T")
FEWEST_TO_SHARE = 4
"""Fewer questions are asked one by one, since AWS charges more for a listing than for a file."""
_PAGE_KEYS = 1000
_KEYS_A_QUESTION = 25
_WORTH_A_PAGE = 10
_SEARCHES_A_TURN = 100


class _Question(NamedTuple):
    kind: Literal["first", "fetch"]
    location: str
    limit: int = 0


class _UnaskedError(BaseException):
    """Ends a search at a question that has no answer yet. No search may take it for a fault."""

    def __init__(self, question: _Question) -> None:
        self.question = question


class Answers:
    """What is known so far, as the files that a search reads. An answer may be an error, which is raised."""

    def __init__(self) -> None:
        self.known: dict[_Question, Listed | Fetched | Exception | None] = {}

    async def stat(self, path: str) -> DataFile | None:
        return file_at(path, cast(Listed | None, self._answer(_Question("first", path))))

    async def may_hold_files(self, folder: str) -> bool:
        return await self.has_keys(f"{folder}/")

    async def has_keys(self, start: str) -> bool:
        return self._answer(_Question("first", start)) is not None

    async def fetch(self, path: str, limit: int) -> Fetched | None:
        return cast(Fetched | None, self._answer(_Question("fetch", path, limit)))

    def _answer(self, question: _Question) -> object:
        if question not in self.known:
            raise _UnaskedError(question)
        answer = self.known[question]
        if isinstance(answer, Exception):
            raise answer
        return answer


Search = Callable[[Answers], Coroutine[Any, Any, T]]


class Neighbours:
    """Runs searches together over one connection, and remembers which prefixes that may not list."""

    def __init__(self, client: Any) -> None:
        self._files = AsyncS3Files(client)
        self._denied: set[str] = set()

    async def run(self, searches: Sequence[Search[T]]) -> list[T | Exception]:
        """Each search's result or error. A search starts over after each question, so it must change nothing."""
        answers = Answers()
        results: dict[int, T | Exception] = {}
        while len(results) < len(searches):
            questions = set()
            for index, search in enumerate(searches):
                if index in results:
                    continue
                try:
                    results[index] = run_blocking(search(answers))
                except _UnaskedError as unasked:
                    questions.add(unasked.question)
                except Exception as error:
                    results[index] = error
                if (index + 1) % _SEARCHES_A_TURN == 0:
                    await asyncio.sleep(0)
            await self._answer(questions, answers)
        return [results[index] for index in range(len(searches))]

    async def _answer(self, questions: set[_Question], answers: Answers) -> None:
        by_bucket: dict[str, set[str]] = {}
        for question in questions:
            parts = question.location.split("/", 3)
            if len(parts) == 4 and parts[3]:
                by_bucket.setdefault("/".join(parts[:3]) + "/", set()).add(parts[3])
        firsts: dict[str, Listed | None] = {}
        for root, starts in by_bucket.items():
            firsts |= await self._first_keys(root, sorted(starts))
        for question in questions:
            if question.location not in firsts:
                continue
            if question.kind == "first":
                answers.known[question] = firsts[question.location]
            elif file_at(question.location, firsts[question.location]) is None:
                answers.known[question] = None
        left = [each for each in questions if each not in answers.known]
        shared = iter(left)
        if len(left) > 1:
            await asyncio.gather(*(self._ask_each(shared, answers) for _ in left[:CONNECTIONS]))
        else:
            await self._ask_each(shared, answers)

    async def _ask_each(self, questions: Iterator[_Question], answers: Answers) -> None:
        for question in questions:
            try:
                if question.kind == "first":
                    answers.known[question] = await self._files.first_key(question.location)
                else:
                    answers.known[question] = await self._files.fetch(question.location, question.limit)
            except Exception as error:
                answers.known[question] = error

    async def _first_keys(self, root: str, starts: list[str]) -> dict[str, Listed | None]:
        """The first key with each of these sorted starts, by location. Those that no page pays for are left out."""
        found: dict[str, Listed | None] = {}
        position, skipped = 0, _WORTH_A_PAGE
        parent = root + os.path.commonprefix(starts)  # noqa: RUF071
        while len(starts) - position >= FEWEST_TO_SHARE and parent not in self._denied:
            count = min(_PAGE_KEYS, _KEYS_A_QUESTION * (len(starts) - position))
            try:
                page = await self._files.keys_after(parent, _just_before(starts[position]), count)
            except AccessError:
                self._denied.add(parent)
                break
            except Exception:
                # Each question's own request shows whether the fault concerns it.
                break
            listed = page.get("Contents", [])
            keys = [each["Key"] for each in listed]
            if keys != sorted(keys):
                break
            began = position
            while position < len(starts):
                start = starts[position]
                at = bisect_left(keys, start)
                if at == len(keys) and page.get("IsTruncated"):
                    break
                found[root + start] = None
                if at < len(keys) and keys[at].startswith(start):
                    found[root + start] = listed[at]
                position += 1
            if position - began < _WORTH_A_PAGE:
                # Here the keys lie too thick. Ever longer stretches are left out, so few pages are wasted.
                position += skipped
                skipped *= 2
        return found


def _just_before(start: str) -> str:
    """A key that sorts before all that start so, and after as many others as can be."""
    last = start[-1]
    if last == "0":
        # One less is the slash, with which some servers would take the key for a path.
        return f"{start[:-1]}.~"
    if " " < last <= "~":
        return f"{start[:-1]}{chr(ord(last) - 1)}~"
    return start[:-1]
