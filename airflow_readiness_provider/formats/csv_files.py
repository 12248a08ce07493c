"""Finds a CSV file's header and separator, checks its rows, and passes them on in one form for DuckDB."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from typing import IO

from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.schema.formats import MAX_ROW, NULL_WORDS, FileFormat

_SAMPLE_LINES = 200
_KINDS = re.compile(
    r"(?P<year>(19|20)\d\d)|(?P<date>(\d{4}-\d\d|\d+[./-]\w+[./-]\d+)[\d\s.:+TZ-]*)"
    r"|(?P<value>[-+.$]?\d[\d\s.,:/+eE%-]*|(?i:true|false|nan))"
    r"|(?P<id>[\w.+-]{1,64}@[\w.-]+|[\da-fA-F-]{32,64}|https?://\S+)|(?P<word>(?s:.*?\w.*))"
)
# The stripped cells of each row that holds something, by the number of its last line.
_Rows = dict[int, list[str]]

_BLOCK = 1 << 18
_END = r"(?>\r\n|\n|\r)"
_LIMIT = f"the limit of {MAX_ROW:,} characters"
_BOM = "\N{ZERO WIDTH NO-BREAK SPACE}"


@dataclass(frozen=True)
class Layout:
    """How a file is split. `skip` lines come before its first row, and `spaced` puts a space after each delimiter."""

    delimiter: str
    skip: int
    names: tuple[str, ...]
    spaced: bool = False


def read_layout(text: IO[str], file: str, options: FileFormat) -> Layout:
    """Find a file's layout by its first lines. `names` is empty for a file with nothing in it."""
    lines, skip = iter(partial(text.readline, MAX_ROW), ""), options.skip_rows or 0
    sample = list(islice(lines, skip, skip + _SAMPLE_LINES))
    if any("\0" in line for line in sample):
        raise InputError(f"{file} is not {options.encoding} text. Give it its real ending, or set format.encoding.")
    delimiters = options.delimiter or ("\t,;|" if ".tsv" in file[-7:] else ",;\t|")
    if sample and (hint := re.fullmatch(r"(?i)\s*sep=(\S)\s*", sample[0])):
        delimiters, skip, sample = options.delimiter or hint[1], skip + 1, sample[1:]
    splits = {each: _split(sample, each, options) for each in delimiters}
    delimiter = max(splits, key=lambda each: _regularity(splits[each]))
    rows = splits[delimiter]
    names, spaced = tuple(map(str.strip, options.header or ())), False
    if rows and not names:
        line = min(rows) if options.skip_rows is not None else _find_header(rows, file, delimiter)
        names, skip = tuple(rows[line]), skip + line
        spaced = sample[line - 1].count(f"{delimiter} ") >= len(names) - 1 > 0
    named = [name.lower() for name in names if name]
    if len(set(named)) < len(named):
        place = next(place for place, name in enumerate(names, 1) if named.count(name.lower()) > 1)
        raise InputError(f"{file} has the name of column {place} twice. Rename one, or set format.header.")
    return Layout(delimiter, skip, names, spaced)


def _split(lines: list[str], delimiter: str, options: FileFormat) -> _Rows:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW * _SAMPLE_LINES))
    reader = csv.reader(
        lines, delimiter=delimiter, quotechar=options.quote_mark or None, escapechar=options.escape_mark
    )
    rows = ((reader.line_num, list(map(str.strip, cells))) for cells in reader)
    return {line: cells for line, cells in rows if any(cells)}


def _regularity(rows: _Rows) -> tuple[int, int]:
    """How many rows share the commonest width above one, and that width."""
    widths = Counter(len(cells) for cells in rows.values() if len(cells) > 1)
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
    return (count, width) if count * 3 > len(rows) or len(rows) < 6 else (0, 0)


def _find_header(rows: _Rows, file: str, delimiter: str) -> int:
    """The first line that fills half of the table's width, unless it may be a row or a line above may be the header."""
    width = _regularity(rows)[1]
    line = next((line for line, cells in rows.items() if width and not _is_title(cells, width)), min(rows))
    header = rows[line]
    below = [cells for number, cells in rows.items() if number > line and len(cells) == len(header)]
    kinds = [(_kind([cell]), _kind([cells[place] for cells in below])) for place, cell in enumerate(header)]
    # Names stand out from the values below them: a word or a date does, a run of years, and pandas' 0, 1, 2.
    unlike = [own for own, usual in kinds if usual not in (None, "word", own)]
    years = [cell for cell in header if _kind([cell]) == "year"]
    if {"word", "date"} & set(unlike) or (unlike.count("year") > 1 and years in (sorted(years), sorted(years)[::-1])):
        return line
    numbered = len(header) > 2 and header == list(map(str, range(len(header))))
    like_a_row = not numbered and any(_is_value(own, usual) for own, usual in kinds)
    above = {number: cells for number, cells in rows.items() if number < line}
    # A comment that fills the table's width may be a header, such as `# of items,name`.
    remarks = [number for number, cells in above.items() if cells[0].startswith("#") and sum(map(bool, cells)) != width]
    titles = {number: cells for number, cells in above.items() if number not in remarks}
    # A phrase that is narrower than the table could head only a single column, whose commas would be quoted.
    phrases = delimiter == "," and all(len(cells) < width and " " in cells[0] for cells in titles.values())
    if like_a_row or (titles and not phrases and line - 1 in rows):
        # A line as wide as the table is then a header that leaves columns unnamed, which the first row will show.
        wide = [number for number, cells in titles.items() if len(cells) == width]
        if wide and (like_a_row or not all(titles[wide[0]])):
            return wide[0]
        raise InputError(
            f"{file}: it is not clear that line {line} is the header and no row. Set format.skip_rows to the number "
            "of lines above the header (0 for none), or format.header to the columns' names if there is no header."
        )
    return line


def _is_value(own: str | None, usual: str | None) -> bool:
    """Whether a cell of the kind `own`, above cells of the kind `usual`, looks like one of them."""
    if own == "id":
        return usual in ("id", None)
    return own not in (None, "word") and usual not in ("word", "id")


def _is_title(cells: Sequence[str], width: int) -> bool:
    filled = [cell for cell in cells if cell]
    return filled[0].startswith("# ") or len(filled) * 2 < width or filled == cells[:1]


def _kind(cells: Sequence[str]) -> str | None:
    """What most of the cells hold."""
    found = (_KINDS.fullmatch(cell) for cell in cells if cell not in NULL_WORDS)
    kinds = Counter(each.lastgroup for each in found if each)
    return max(kinds, key=kinds.__getitem__, default=None)


class CsvRows:
    """A reader of one file's rows. The sensor's count and the publish both use it, so they cannot differ."""

    def __init__(self, file: str, layout: Layout, options: FileFormat) -> None:
        self._file, self._layout, self._options = file, layout, options
        self._line = layout.skip + 1
        comma, quote = re.escape(layout.delimiter), re.escape(options.quote_mark)
        escape = re.escape(options.escape_mark or "")
        field, quoted = rf"[^{comma}\r\n]*+", "(?!)"
        if quote:
            inner = rf"{escape}[\s\S]" if escape else quote * 2
            field = rf"(?>{quote}(?>(?:[^{quote}{escape}]++|{inner})*){quote}|(?!{quote}){field})"
            # A quoted value that DuckDB reads as it is, and that stays on its line.
            text = rf"[^{quote}{escape}\r\n]*+{quote}"
            quoted = rf"{quote}(?<![^{comma}\r\n]{quote}){text}" + ("" if escape else rf"(?:{quote}{text})*")
        self._escaped = re.compile(rf"{escape or quote}([{quote}{escape}])" if quote else "(?!)()")
        self._field = re.compile(rf"({field})(?:{comma}|{_END})")
        self._row = re.compile(rf"(?>(?:{field}{comma})*){field}{_END}")
        self._quoted = re.compile(rf"{quoted}(?=[{comma}\r\n])")
        header = re.escape("".join(layout.names[:1]))
        # The start of a row that may be empty or a header. The first part only saves time.
        odd = rf"(?=[\s{comma}{quote}{_BOM}]|(?i:{header}))"
        odd += rf"(?:[\s{comma}{quote}]*?[\r\n]|{_BOM}|[ {quote}]*+(?i:{header})[ {quote}]*+{comma})"
        self._odd_start = re.compile(rf"\n{odd}")
        plain = rf"(?:[^{comma}{quote}\r\n]++|{quoted}|)"
        first, *others = [plain if name else "" for name in layout.names] or ["(?!)"]
        fields = first + "".join(f"(?:{comma}{each}){{{len(list(run))}}}" for each, run in groupby(others))
        self._plain_rows = re.compile(rf"(?:(?!{odd})(?>{fields}{_END}))*")

    def _end_of_plain_rows(self, text: str, start: int) -> int:
        """Most blocks have no odd row, which their delimiters and line ends alone show three times as fast."""
        layout, marks = self._layout, f"{self._layout.delimiter}{self._options.quote_mark}\n".encode()
        if not start and all(layout.names or [""]) and layout.delimiter.isascii():
            bare = _with_line_feeds(self._quoted.sub("q", text)).encode()
            found = bare.translate(None, bytes(range(256)).translate(None, marks))
            row = (layout.delimiter * (len(layout.names) - 1) + "\n").encode()
            if found == row * (len(found) // len(row)) and not self._odd_start.search("\n" + _with_line_feeds(text)):
                return len(text)
        plain = self._plain_rows.match(text, start)
        return plain.end() if plain else start

    def blocks(self, text: IO[str]) -> Iterator[tuple[str, int]]:
        """Texts of whole rows, which end in line feeds and double their inner quotes, each with its number of rows."""
        text.seek(0)
        for _ in range(self._layout.skip):
            if not text.readline(MAX_ROW):
                break
        rest = ""
        while block := text.read(_BLOCK):
            rest, position = rest + block, 0
            last = text.readline(MAX_ROW)
            if len(last) == MAX_ROW:
                self._line += _with_line_feeds(rest).count("\n")
                raise self._refusal(f"passes {_LIMIT}. Have it written as several")
            rest += last if (block + last).endswith(("\r", "\n")) else last + "\n"
            while True:
                end = self._end_of_plain_rows(rest, position)
                rows, position = _with_line_feeds(rest[position:end]), end
                self._line += (count := rows.count("\n"))
                yield rows, count
                if not (row := self._row.match(rest, position)):
                    break
                yield self._odd_row(row[0])
                self._line += _with_line_feeds(row[0]).count("\n")
                position = row.end()
            rest = rest[position:]
            if len(rest) > MAX_ROW:
                break
        if rest:
            raise self._refusal(
                f"is not valid CSV: a quote is stray or left open, or the row passes {_LIMIT}. "
                "The file may be cut short. If it is whole, set format.escape to a backslash where that "
                "comes before inner quotes, or format.quote to '' where quotes are plain text"
            )

    def _odd_row(self, row: str) -> tuple[str, int]:
        """A row that is empty, faulty, spans lines or has quotes that DuckDB would read otherwise."""
        names, delimiter, quote = self._layout.names, self._layout.delimiter, self._options.quote_mark
        fields = self._field.findall(row)
        cells = [self._escaped.sub(r"\1", each[1:-1]) if quote and each[:1] == quote else each for each in fields]
        # In a single column, `""` is how a writer tells a NULL from an empty line.
        if not "".join(fields if len(names) == len(fields) == 1 else cells).strip():
            return "", 0
        if row.startswith(_BOM) or (names[1:] and [cell.strip().lower() for cell in cells] == [*map(str.lower, names)]):
            raise self._refusal("repeats the header or starts another file. Remove the header, or keep the files apart")
        if len(cells) != len(names):
            raise self._refusal(
                f"has {len(cells)} fields and the header has {len(names)}. The file may be cut short or lack quotes; "
                "if it is whole, set format.delimiter, format.escape or format.skip_rows"
            )
        if any(cell.strip() for cell, name in zip(cells, names, strict=True) if not name):
            raise self._refusal(
                "has a value in a column that the header does not name. Name it, set format.skip_rows to pass a "
                "title, or set both that and format.header to replace the header"
            )
        lines = re.findall(r"[^\r\n]+", row)
        whole_rows = len(lines) > 1 and all(line.count(delimiter) == len(names) - 1 for line in lines)
        if whole_rows and delimiter not in ",;" and self._options.quote is None:
            raise self._refusal(
                f"has a quote that joins {len(lines)} lines, each of which could be a row. Set format.quote to '' if "
                "quotes are plain text, or to '\"' if they enclose values"
            )
        return delimiter.join(quote + cell.replace(quote, quote * 2) + quote for cell in cells) + "\n", 1

    def _refusal(self, problem: str) -> InputError:
        """It holds no value, since a sensor's reasons are kept in the ledger."""
        return InputError(f"{self._file}, line {self._line}, {problem}.")


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
