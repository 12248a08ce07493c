"""Tables for people and JSON lines for programs. Rich is loaded only to draw."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import Any, Self, TextIO, TypeVar

from pydantic import BaseModel

T = TypeVar("T")
_stdout: ContextVar[TextIO] = ContextVar("stdout")
_COLOURS = {
    **dict.fromkeys(("PASS", "published", "normal", "promoted", "valid", "caught"), "green"),
    **dict.fromkeys(("WARN", "warning", "degraded", "shadow", "not_ready", "stale"), "yellow"),
    **dict.fromkeys(("BLOCK", "blocked", "rejected", "unavailable", "failed", "missed"), "red"),
    "UNKNOWN": "magenta",
}


@contextmanager
def reserved_stdout() -> Iterator[None]:
    """Airflow logs to standard output. Inside this block, all but `stdout()` goes to standard error."""
    token = _stdout.set(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _stdout.reset(token)


def stdout() -> TextIO:
    return _stdout.get(sys.stdout)


def progress(items: Sequence[T]) -> Iterator[T]:
    """A bar on standard error, for more than one item and on a terminal only."""
    if len(items) < 2 or not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=len(items))
        for item in items:
            bar.update(task, description=str(item))
            yield item
            bar.advance(task)


class Output:
    """A command's results: JSON lines, printed at once, or one table with notes, drawn when the block ends."""

    def __init__(self, as_json: bool, *columns: str) -> None:
        self._as_json = as_json
        self._columns = columns
        self._rows: list[Sequence[object]] = []
        self._notes: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if not self._as_json:
            self._draw()

    def add(self, record: BaseModel | Mapping[str, Any], *rows: Sequence[object]) -> None:
        """One result: as a record for --json, and as rows for the table."""
        if self._as_json:
            fields = record.model_dump(mode="json") if isinstance(record, BaseModel) else record
            print(json.dumps(fields, allow_nan=False), file=stdout(), flush=True)
        self._rows += rows

    def note(self, text: str) -> None:
        self._notes.append(text)

    def _draw(self) -> None:
        from rich import box
        from rich.console import Console
        from rich.table import Column, Table
        from rich.text import Text

        console = Console(file=stdout(), width=None if stdout().isatty() else 160, highlight=False)
        table = Table(*(Column(name, overflow="fold") for name in self._columns), box=box.SIMPLE_HEAD, pad_edge=False)
        for row in self._rows:
            table.add_row(*(Text(text := _cell(cell), _COLOURS.get(text, "")) for cell in row))
        if self._rows:
            console.print(table)
        for note in self._notes:
            console.print(Text(_cell(note)), soft_wrap=True)


def _cell(value: object) -> str:
    """Data can hold a terminal's control codes, which are shown and not obeyed."""
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    text = "" if value is None else str(value)
    return "".join(each if each.isprintable() or each == "\n" else repr(each)[1:-1] for each in text)
