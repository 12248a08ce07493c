"""SQL that tells what a text looks like, converts it, and says whether the conversion is exact."""

from collections import Counter
from collections.abc import Set
from dataclasses import dataclass

from airflow_readiness_provider.formats.libraries import TRIES_IN_LAMBDAS
from airflow_readiness_provider.quoting import literal, literals
from airflow_readiness_provider.schema.formats import NULL_WORDS, FileFormat
from airflow_readiness_provider.schema.trees import type_tree
from airflow_readiness_provider.schema.types import family, is_numeric

# Marks that only ever group thousands. A plain space is none: without a fraction, 555 123 456 may be a phone number.
_GROUP_MARKS = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
_WHOLE = r"0|[1-9]\d*"
_SPECIAL = r"(?i:nan|inf|infinity)"
_EXPONENT = r"([eE][+-]?\d+)?"
_DAY = r"\d{4}-\d\d?-\d\d?"
_ZONE = r" ?(Z|UTC|[+-]\d\d(:?\d\d)?)"
_UUID = r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_NON_ISO = (
    rf"(\d{{4}}[/.]\d\d?[/.]\d\d?|\d\d?[/.-]\d\d?[/.-]\d{{4}}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[ -]{_MONTH}[ -]\d\d(\d\d)?|{_MONTH} \d\d?, \d{{4}})"
)
_DAYS = ("%Y/%m/%d", "%Y.%m.%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y")
_NAMED_DAYS = ("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
# Each known order of day, month and year, with the times of day that may follow it.
DATE_FORMATS = [tuple(day + clock for clock in _CLOCKS) for day in (*_DAYS, *_NAMED_DAYS)]
_PLACES = {"S": 0, "MS": 3, "NS": 9}


def _in_threes(marks: str) -> str:
    """A number keeps to one of the marks. In 1 234.567, the second is a decimal mark."""
    groups = "|".join(rf"([{mark}]\d{{3}})+" for mark in marks)
    return rf"[1-9]\d{{0,2}}({groups})"


def _clock(places: str) -> str:
    return rf"\d\d?:\d\d(:\d\d(\.\d{places}0*)?)?"


# The first that matches is a text's shape. A `code` has leading zeros, or too many digits for an integer.
_SHAPES = {
    "phone": r"\+[1-9]\d{6,17}",
    "plus": r"\+(0|[1-9]\d{0,5})|-0",
    "code": r"[+-]?\d+",
    "spaced": rf"[+-]?{_in_threes(_GROUP_MARKS)}",
    "1.234": r"[+-]?[1-9]\d{0,2}\.\d{3}",
    "1,234": r"[+-]?[1-9]\d{0,2},\d{3}",
    "point": rf"[+-]?((({_WHOLE})(\.\d*)?|\.\d+){_EXPONENT}|{_SPECIAL})",
    "grouped": rf"[+-]?{_in_threes(',')}",
    "grouped_point": rf"[+-]?{_in_threes(f', {_GROUP_MARKS}')}\.\d+",
    "comma": rf"[+-]?({_WHOLE}|{_in_threes(f'. {_GROUP_MARKS}')}),\d+{_EXPONENT}",
    "boolean": "(?i:true|false)",
    "uuid": _UUID,
    "clock": r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?",
    "date": _DAY,
    "time": rf"{_DAY}[T ]{_clock('{1,6}')}",
    "zoned": rf"{_DAY}[T ]{_clock('{1,6}')}{_ZONE}",
    "fine_time": rf"{_DAY}[T ]{_clock('+')}",
    "fine_zoned": rf"{_DAY}[T ]{_clock('+')}{_ZONE}",
    "non_iso_date": _NON_ISO,
    "non_iso_time": rf"{_NON_ISO} {_clock('+')}( [AP]M)?",
}
_PLAIN = {"whole", "negative", "plus", "phone", "point", "1.234"}
_FRACTIONS = {".": {"point", "grouped_point", "1.234", "comma"}, ",": {"point", "grouped_point", "1,234", "comma"}}
NUMBERS = _PLAIN | {"spaced", "1,234", "grouped", "grouped_point", "comma"}
NON_ISO = {"non_iso_date", "non_iso_time"}
_TIMES = NON_ISO | {"date", "time", "zoned", "fine_time", "fine_zoned"}
# A number that has one of these shapes beside it has a plus as its sign, and not as part of a phone number.
_SIGNED = NUMBERS - {"whole", "plus", "phone"}


def _matches(value: str, pattern: str) -> str:
    return f"regexp_full_match({value}, {literal(pattern)})"


def trimmed(raw: str) -> str:
    return f"nullif(replace(trim({raw}), '\N{MINUS SIGN}', '-'), '')"


def null_words(options: FileFormat) -> tuple[str, ...]:
    return NULL_WORDS if options.null_values is None else options.null_values


def shape_of(value: str, options: FileFormat) -> str:
    """SQL that names what a text looks like, such as `whole`, `date` or `null`."""
    cases = [
        f"when list_contains({literals(null_words(options))}::varchar[], {value}) then 'null'",
        f"when try_cast({value} as bigint)::varchar = {value} then if({value} < '0', 'negative', 'whole')",
    ]
    if options.date_format:
        # A format of digits alone, such as %Y%m%d, would also claim ordinary numbers; those columns need a type.
        shape = "non_iso_time" if "%H" in options.date_format or "%I" in options.date_format else "non_iso_date"
        cases.append(f"when try_strptime({value}, {literal(options.date_format)}) is not null then '{shape}'")
    cases += [f"when {_matches(value, pattern)} then '{shape}'" for shape, pattern in _SHAPES.items()]
    return f"case {' '.join(cases)} else 'text' end"


def non_iso_time(value: str, formats: tuple[str, ...]) -> str:
    """SQL that parses a time in one of `formats`. NULL also where `%Y` has met a year of two digits."""
    time = f"try_strptime({value}, {literals(formats)})"
    return rf"if(year({time}) >= 1000 or regexp_matches({value}, '\d{{4}}'), {time}, null)"


def infer_type(shapes: Counter[str], mark: str, share: float) -> str:
    """The type of at least `share` of the values, so that one odd value is an error and not a reason for text."""

    def mostly(kinds: Set[str]) -> bool:
        return sum(shapes[kind] for kind in kinds) >= share * shapes.total()

    seen = shapes.keys()
    coded = "code" in seen and not seen & (_SIGNED - {"negative"})
    if coded or ("phone" in seen and not seen & _SIGNED) or seen == {"plus"}:
        return "VARCHAR"
    if mostly(NUMBERS):
        return "DOUBLE" if seen & _FRACTIONS[mark] else "BIGINT"
    if not mostly(_TIMES):
        return "BOOLEAN" if mostly({"boolean"}) else "VARCHAR"
    if seen & _TIMES <= {"date", "non_iso_date"}:
        return "DATE"
    kind = "TIMESTAMPTZ" if seen & {"zoned", "fine_zoned"} else "TIMESTAMP"
    return f"{kind}_NS" if seen & {"fine_time", "fine_zoned"} else kind


@dataclass(frozen=True)
class TextParser:
    """The SQL that reads a column's texts as `kind`. It pays only for the `shapes` seen; others do not fit it.

    :param words: the texts that mean NULL
    :param padded: whether the texts have to be trimmed
    :param declared: whether the user gave the type, so that leading zeros and a plus are not the marks of a code
    """

    kind: str | None
    shapes: frozenset[str]
    words: tuple[str, ...]
    padded: bool
    declared: bool
    mark: str
    formats: tuple[str, ...]

    def value(self, raw: str) -> str:
        if not self.kind:
            return "null"
        value = self._read(self._text(raw))[0]
        # Without `try`, the Parquet of a day that has no NULL would say that the column can have none.
        return f"try({value})" if TRIES_IN_LAMBDAS else value

    def is_inexact(self, raw: str) -> str:
        """True for a text that `value` would drop or change."""
        text = self._text(raw)
        return f"({text} is not null and ({self._read(text)[1]}) is not true)"

    def _text(self, raw: str) -> str:
        text = trimmed(raw) if self.padded else raw
        return f"if(list_contains({literals(self.words)}, {text}), null, {text})" if self.words else text

    def _read(self, text: str) -> tuple[str, str]:
        """The value, and the condition under which it is exact."""
        if self.kind is None:
            return "null", "false"
        if family(self.kind) == "text":
            return text, "true"
        if is_numeric(self.kind):
            return self._number(text, self.kind)
        tree = type_tree(self.kind)
        places = _PLACES.get(tree.name.rpartition("_")[2], 6)
        clock = _clock(f"{{0,{places}}}")
        if family(self.kind) in ("date", "timestamp", "timestamptz"):
            return self._time(text, self.kind, clock)
        value = f"try_cast({text} as {self.kind})"
        if tree.parts:
            digits = "regexp_replace({}::varchar, '[^1-9]', '', 'g')"
            return value, f"{digits.format(value)} = {digits.format(text)}"
        patterns = {"TIME": clock, "TIME_NS": clock, "TIME WITH TIME ZONE": f"{clock}({_ZONE})?"}
        patterns["INTERVAL"] = r"([^.]|\.\d{0,6}0*\b)*"
        if not self.declared:
            patterns |= {"UUID": _UUID, "TIME": _SHAPES["clock"]}
        uncut = _matches(text, patterns[tree.name]) if tree.name in patterns else "true"
        return value, f"{value} is not null and {uncut}"

    def _number(self, text: str, kind: str) -> tuple[str, str]:
        if family(kind) == "integer" and self.shapes <= {"whole", "negative"}:
            return f"try_cast({text} as {kind})", f"try_cast({text} as {kind})::varchar = {text}"
        signed = self.declared or self.shapes & _SIGNED or self.shapes & {"plus", "phone"} == {"plus"}
        whole, bare = r"\d+" if self.declared else _WHOLE, text
        if self.mark == "," or self.shapes - _PLAIN:
            groups = f" {_GROUP_MARKS}"
            if self.mark == ",":
                groups += "."
            elif self.shapes & {"1,234", "grouped", "grouped_point"}:
                groups += ","
            whole += f"|{_in_threes(groups)}"
            bare = f"translate({text}, {literal(self.mark + groups)}, '.')"
        number = rf"(({whole})([{self.mark}]\d*)?|[{self.mark}]\d+){_EXPONENT}|{_SPECIAL}"
        well_formed = _matches(text, f"{'[+-]' if signed else '-'}?({number})")
        value = f"try_cast({bare} as {kind})"
        shown = f"{value}::varchar"
        exact = f"{_digits(shown)} = {_digits(bare)} and {shown}::double = try_cast({bare} as double)"
        quick = f"when {shown} = {bare} then true"
        double = type_tree(kind).name == "DOUBLE"
        if double:
            quick = f"when strlen({bare}) < 16 and not contains(lower({bare}), 'e') then true {quick}"
        if family(kind) == "float":
            # Many programs print a DOUBLE with 17 to 19 digits, or a FLOAT with 9, and mean just that number.
            count = f"least(greatest(length({_digits(bare)}), {17 if double else 9}), 19)"
            printed = _digits(f"format('{{:.{{}}e}}', {value}, {count} - 1)")
            same = f"ltrim(format('{{:.0f}}', {value}), '-0') = ltrim({bare}, '+-0')"
            exact = f"if({_matches(bare, '[+-]?[0-9]+')}, {exact} and {same}, {exact} or {printed} = {_digits(bare)})"
        return value, f"{well_formed} and case {quick} else {exact} end"

    def _time(self, text: str, kind: str, clock: str) -> tuple[str, str]:
        """A time with a zone fits only TIMESTAMPTZ, and one with a time of day does not fit DATE."""
        if family(kind) == "date" and self.shapes <= {"date"} and not self.formats:
            return f"try_cast({text} as date)", f"{_matches(text, _DAY)} and try_cast({text} as date) is not null"
        target = "timestamp" if family(kind) == "date" else kind
        time, zone = f"try_cast({text} as {target})", ""
        if family(kind) == "timestamptz":
            # DuckDB wants seconds before a zone, and no space.
            padded = rf"regexp_replace({text}, '([T ]\d\d?:\d\d)( ?[Z+-]| UTC)', '\1:00\2')"
            joined = rf"regexp_replace({padded}, '(:\d\d(\.\d+)?) ([Z+-])', '\1\3')"
            time, zone = f"coalesce({time}, try_cast({joined} as {target}))", f"({_ZONE})?"
        exact = _matches(text, rf"{_DAY}([T ]{clock}{zone})?")
        if self.formats:
            parsed = non_iso_time(text, self.formats)
            time = f"coalesce(try_cast({parsed} as {target}), {time})"
            exact = f"if({parsed} is null, {exact}, {time} = {parsed})"
        if family(kind) == "date":
            return f"{time}::date", f"{exact} and {time} = {time}::date"
        return time, f"{exact} and {time} is not null"


def _digits(number: str) -> str:
    """The significant digits."""
    return rf"trim(regexp_replace({number}, '[eE].*|\D', '', 'g'), '0')"
