"""Gives types to columns that were read as text. A sample suggests each type, and every value is checked against it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import duckdb

from airflow_readiness_provider import quoting
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.formats.libraries import FOR_NANOSECONDS, KEEPS_NANOSECONDS, available
from airflow_readiness_provider.formats.text_values import (
    DATE_FORMATS,
    NON_ISO,
    NUMBERS,
    TextParser,
    infer_type,
    non_iso_time,
    null_words,
    shape_of,
    trimmed,
)
from airflow_readiness_provider.messages import may_quote_rows
from airflow_readiness_provider.schema.formats import FileFormat
from airflow_readiness_provider.schema.trees import NO_TYPE, TypeTree, type_tree
from airflow_readiness_provider.schema.types import family, is_numeric, parse_type

# Where texts come from: CSV fields, the names of folders, JSON strings alone, or any other JSON values.
FIELDS, FOLDERS, STRINGS, SCALARS = map(TypeTree, ("FIELDS", "FOLDERS", "STRINGS", "SCALARS"))
# The step of a path that leads to the items of a list, or the values of a map.
ITEM = "[]"
# The name under which an input's decimal comma is remembered. Names that end in "=" are no columns.
MARK = "decimal mark="
_ROW = "_readiness_row"
_SAMPLE_VALUES = 100_000
_UNNESTED = {"LIST": "unnest(raw)", "MAP": "unnest(map_values(raw))"}
# What databases and spreadsheets write for NULL, and nobody means as a text.
_ONLY_NULL = r"('NULL', 'null', '\N', '#N/A')"
_DOES_NOT_FIT = (
    "which does not fit the column's type, {}. Correct the value, list it in format.null_values, or declare a type "
    "that holds it exactly in format.types, such as VARCHAR"
)
_ABOUT_DOUBLE = (
    " or DECIMAL(38,9). One fraction or exponent makes a column DOUBLE, which keeps about 16 digits; if the decimal "
    "mark is at fault, set format.decimal"
)
_UNCLEAR_MARK = (
    "whose point or comma could be a decimal mark, a thousands mark or part of a text. Set format.decimal to ',' or "
    "'.', or declare the column as VARCHAR in format.types"
)
_UNCLEAR_DATE = "whose day, month and year are not clear. Set format.date_format, such as '%d/%m/%Y'"


@dataclass(eq=False)
class _Leaf:
    """A column of texts, or the texts at one place inside a nested column, and what is known of them so far."""

    path: tuple[str, ...]
    origin: TypeTree
    rows: str
    """A query for the texts as `raw`, each with its row's number."""
    declared: str | None
    earlier: str | None
    shapes: Counter[str] = field(default_factory=Counter)
    nulls: int = 0
    wordy: bool = False
    """Whether one of its words for NULL could also be a text."""
    padded: bool = False
    formats: list[tuple[str, ...]] = field(default_factory=list)
    """The ways to read its dates that are not ISO 8601."""


@dataclass(frozen=True)
class TextTable:
    """A table of texts. Errors never show a value of the `hidden` columns.

    :param columns: each column's nesting, with the origins of its texts as the leaves
    :param files: each file's name and number of rows, in the table's order
    """

    connection: duckdb.DuckDBPyConnection
    table: str
    columns: Mapping[str, TypeTree]
    files: Sequence[tuple[str, int]]
    options: FileFormat
    hidden: frozenset[str]
    delimiters: frozenset[str] = frozenset(",")

    def typed(self, known: dict[str, str]) -> dict[str, str]:
        """SQL for each typed column. `known` holds earlier partitions' types and names, and learns this one's."""
        declared = {name.lower(): kind for name, kind in declared_types(self.options).items()}
        known_names = {name.lower(): name for name in known}
        leaves: list[_Leaf] = []
        for name, tree in self.columns.items():
            rows = f"select {_ROW}, {quoting.name(name)} as raw from {self._numbered}"
            earlier = known.get(known_names.get(name.lower(), ""))
            leaves += _leaves((name,), tree, rows, declared.get(name.lower()), earlier)
        parsers = {leaf.path: parser for leaf, parser in self._parsers(leaves, known.get(MARK)).items()}
        if any(each.mark == "," and "comma" in each.shapes for each in parsers.values()):
            known[MARK] = ","
        columns = {}
        for name, tree in self.columns.items():
            value, kind = _rebuilt(quoting.name(name), (name,), tree, parsers)
            if tree.parts and name.lower() in declared:
                value, kind = f"cast({value} as {declared[name.lower()]})", declared[name.lower()]
            name = known_names.get(name.lower(), name)
            columns[name] = value
            if kind and type_tree(kind) != type_tree(known.get(name, NO_TYPE)):
                known[name] = kind
        return columns

    @property
    def _numbered(self) -> str:
        return f"(select row_number() over () - 1 as {_ROW}, * from {self.table})"

    def _parsers(self, leaves: Sequence[_Leaf], earlier_mark: str | None) -> dict[_Leaf, TextParser]:
        rows = sum(count for _, count in self.files)
        step = 1 + rows // min(max(_SAMPLE_VALUES // len(self.columns), 200), 2000)
        self._survey(leaves, step)
        self._survey([leaf for leaf in leaves if step > 1 and leaf.shapes.total() < 50], 1)
        parsers, tests = self._choose(leaves, earlier_mark)
        if failed := self._failing(tests):
            # The sample may have missed a fraction, a word for NULL, or the date that settles the order of the others.
            self._survey(failed, 1)
            passed = {leaf: test for leaf, test in tests.items() if leaf not in failed}
            parsers, tests = self._choose(leaves, earlier_mark)
            if failed := self._failing({leaf: test for leaf, test in tests.items() if passed.get(leaf) != test}):
                raise self._refusal(failed[0], *tests[failed[0]])
        return parsers

    def _texts(self, leaves: Sequence[_Leaf], step: int = 1) -> str:
        """A query for the texts as `raw`, with their leaves' `place`. A union of many scans would be slow to plan."""
        sample = f"where {_ROW} % {step} = 0" if step > 1 else ""
        parts, flat = [], {}
        for place, leaf in enumerate(leaves):
            if len(leaves) > 8 and len(leaf.path) == 1:
                flat[place] = quoting.name(leaf.path[0])
            else:
                parts.append(f"select {place} as place, raw from ({leaf.rows}) {sample}")
        if flat:
            items = f"unnest({list(flat)}) as place, unnest([{', '.join(flat.values())}]) as raw"
            parts.append(f"select {items} from {self._numbered} {sample}")
        return " union all ".join(parts)

    def _survey(self, leaves: Sequence[_Leaf], step: int) -> None:
        """Learn the shapes in every `step`th row."""
        if not leaves:
            return
        for leaf in leaves:
            leaf.shapes.clear()
        texts = f"select *, {trimmed('raw')} as v, count(*) as n from ({self._texts(leaves, step)}) group by place, raw"
        shapes = f"select *, if(v is null, '', {shape_of('v', self.options)}) as shape from ({texts})"
        facts = f"sum(n), bool_or(raw is distinct from v), bool_or(v not in {_ONLY_NULL})"
        query = f"select place, shape, {facts} from ({shapes}) group by all"
        for place, shape, count, padded, wordy in self.connection.execute(query).fetchall():
            leaves[place].padded |= padded
            if shape == "null":
                leaves[place].nulls, leaves[place].wordy = count, wordy
            elif shape:
                leaves[place].shapes[shape] = count
        dated = [leaf for leaf in leaves if leaf.shapes.keys() & NON_ISO]
        if dated and not self.options.date_format:
            self._find_date_formats(dated, step)

    def _find_date_formats(self, leaves: Sequence[_Leaf], step: int) -> None:
        """Formats that read all of a leaf's dates alike count as one."""
        texts = f"select distinct place, {trimmed('raw')} as v from ({self._texts(leaves, step)})"
        times = [non_iso_time("v", formats) for formats in DATE_FORMATS]
        sums = ", ".join(f"if(count({time}) = count(*), sum(hash(v, {time})), null)" for time in times)
        query = f"select place, {sums} from ({texts}) where {shape_of('v', self.options)} like 'non_iso%' group by 1"
        for place, *found in self.connection.execute(query).fetchall():
            ways = {key: formats for key, formats in zip(found, DATE_FORMATS, strict=True) if key is not None}
            leaves[place].formats = list(ways.values())

    def _choose(
        self, leaves: Sequence[_Leaf], earlier_mark: str | None
    ) -> tuple[dict[_Leaf, TextParser], dict[_Leaf, tuple[str, str]]]:
        """Each leaf's parser, and for those that are not text a test for a wrong `raw` with the words for it."""
        numbers = [leaf for leaf in leaves if is_numeric(self._kind(leaf, ".") or "VARCHAR")]
        seen = {shape for leaf in numbers for shape in leaf.shapes}
        commas = "comma" in seen or (earlier_mark == "," and not seen & {"point", "grouped_point"})
        mark = self.options.decimal or ("," if commas and self.delimiters == {";"} else ".")
        parsers, tests = {}, {}
        for leaf in leaves:
            parser = parsers[leaf] = self._parser(leaf, mark)
            kind = family(parser.kind or "DOUBLE")
            if is_numeric(parser.kind or "VARCHAR") and (unclear := self._unclear_mark(leaf, mark, seen)):
                tests[leaf] = f"contains(raw, '{unclear}')", _UNCLEAR_MARK
            elif kind.startswith(("date", "timestamp")) and leaf.shapes.keys() & NON_ISO and not parser.formats:
                tests[leaf] = f"{shape_of(trimmed('raw'), self.options)} like 'non_iso%'", _UNCLEAR_DATE
            elif kind != "text":
                more = _ABOUT_DOUBLE if parser.kind == "DOUBLE" else ""
                if kind == "timestamptz" and "fine_zoned" in leaf.shapes and not KEEPS_NANOSECONDS:
                    more = f". {FOR_NANOSECONDS}"
                tests[leaf] = parser.is_inexact("raw"), _DOES_NOT_FIT.format(parser.kind) + more
        return parsers, tests

    def _unclear_mark(self, leaf: _Leaf, mark: str, seen: set[str]) -> str | None:
        """The mark that a column of numbers leaves in doubt. Other columns alone do not make it a thousands mark."""
        own = leaf.shapes.keys() & NUMBERS
        if self.options.decimal:
            return None
        if mark == ",":
            unproven = "1.234" in own and (len(own) == 1 or "comma" not in seen)
            return "." if unproven or "grouped" in own else None
        points = seen & {"point", "1.234", "grouped", "grouped_point"} and ";" not in self.delimiters
        borrowed = own == {"1,234"} and self.delimiters != {","}
        return "," if "comma" in own or ("1,234" in own and (borrowed or not points)) else None

    def _kind(self, leaf: _Leaf, mark: str) -> str | None:
        """The earlier type holds, except that whole numbers widen, for good, when a fraction arrives."""
        if leaf.declared or not leaf.shapes:
            return leaf.declared or leaf.earlier or ("VARCHAR" if leaf.origin == STRINGS else None)
        found = infer_type(leaf.shapes, mark, 1 if leaf.origin == FOLDERS else 0.500001)
        if leaf.origin == STRINGS and len(leaf.path) > 1:
            found = self._nested_kind(leaf, mark)
        elif leaf.origin == STRINGS and not found.startswith(("DATE", "TIME")):
            found = "VARCHAR"
        return "DOUBLE" if (leaf.earlier, found) == ("BIGINT", "DOUBLE") else leaf.earlier or found

    def _nested_kind(self, leaf: _Leaf, mark: str) -> str:
        """All strings must agree, since one place often holds many meanings, as in a list of keys and values."""
        if leaf.shapes.keys() == {"uuid"}:
            return "UUID"
        if leaf.shapes.keys() == {"clock"}:
            return "TIME"
        found = infer_type(leaf.shapes, mark, 1)
        guessed = leaf.shapes.keys() & NON_ISO and not self.options.date_format
        return found if found.startswith(("DATE", "TIME")) and not guessed else "VARCHAR"

    def _parser(self, leaf: _Leaf, mark: str) -> TextParser:
        shapes = frozenset(leaf.shapes)
        if leaf.origin in (SCALARS, FOLDERS) and mark == ",":
            # What a program wrote has a decimal point, and then no text beside it may have a comma.
            mark, shapes = ".", shapes & {"whole", "negative", "point", "1.234"}
        kind, words, padded = self._kind(leaf, mark), self.options.null_values or (), leaf.padded
        kind = kind and available(kind)
        if family(kind or "DOUBLE") == "text" or (kind is None and leaf.wordy and not words):
            # With no number or date beside it, NA may be Namibia.
            return TextParser(kind or "VARCHAR", shapes, words, False, False, mark, ())
        if leaf.nulls:
            words = null_words(self.options)
        formats = leaf.formats[0] if len(leaf.formats) == 1 else ()
        if self.options.date_format:
            formats = (self.options.date_format,)
        return TextParser(kind, shapes, words, padded, bool(leaf.declared), mark, formats)

    def _failing(self, tests: Mapping[_Leaf, tuple[str, str]]) -> list[_Leaf]:
        """Leaves that have the same test share a query."""
        groups = defaultdict(list)
        for leaf, (test, _) in tests.items():
            groups[test].append(leaf)
        failed = set()
        for test, leaves in groups.items():
            query = f"select place from ({self._texts(leaves)}) group by place having bool_or({test})"
            failed |= {leaves[place] for (place,) in self.connection.execute(query).fetchall()}
        return [leaf for leaf in tests if leaf in failed]

    def _refusal(self, leaf: _Leaf, test: str, problem: str) -> InputError:
        query = f"from ({leaf.rows}) where {test} order by 1 limit 1"
        row, value = self.connection.execute(query).fetchall()[0]
        files = iter(self.files)
        while (file := next(files))[1] <= row:
            row -= file[1]
        name, shown = ".".join(leaf.path).replace(f".{ITEM}", ITEM), f"{value!r:.60}"
        if leaf.path[0].lower() in self.hidden:
            name, shown = leaf.path[0], "a value"
        elif self.hidden:
            # A query may turn this column into a sensitive one.
            shown = may_quote_rows(shown)
        return InputError(f"{file[0]}, row {row + 1}: column '{name}' holds {shown}, {problem}.")


def declared_types(options: FileFormat) -> dict[str, str]:
    try:
        return {name: available(parse_type(kind).sql("duckdb")) for name, kind in options.types.items()}
    except ValueError as error:
        raise InputError(f"format.types: {error}") from None


def _leaves(path: tuple[str, ...], tree: TypeTree, rows: str, *types: str | None) -> Iterator[_Leaf]:
    """`types` are the declared one and the earlier one."""
    if not tree.parts and tree.name != "JSON":
        yield _Leaf(path, tree, rows, types[0], types[1])
    for step, part in steps(tree).items():
        inner = _UNNESTED.get(tree.name, f"raw[{quoting.literal(step)}]")
        wanted = [{key.lower(): str(each) for key, each in steps(type_tree(kind or NO_TYPE)).items()} for kind in types]
        inner_rows = f"select {_ROW}, {inner} as raw from ({rows})"
        yield from _leaves((*path, step), part, inner_rows, *(each.get(step.lower()) for each in wanted))


def steps(tree: TypeTree) -> dict[str, TypeTree]:
    """The parts of a nested type, by the step of a path that leads to each."""
    if tree.name in ("LIST", "MAP"):
        return {ITEM: tree.parts[-1]}
    return dict(zip(tree.field_names, tree.parts, strict=False))


def _rebuilt(
    raw: str, path: tuple[str, ...], tree: TypeTree, parsers: Mapping[tuple[str, ...], TextParser]
) -> tuple[str, str | None]:
    """SQL for the typed value, and the type to remember: what is known of it, or None."""
    if tree.name == "JSON":
        return f"{raw}::json", None
    if not tree.parts:
        parser = parsers[path]
        unproven = parser.kind == "VARCHAR" and not parser.shapes
        return parser.value(raw), None if unproven else parser.kind
    if tree.name == "STRUCT":
        fields = {
            quoting.name(key): _rebuilt(f"{raw}[{quoting.literal(key)}]", (*path, key), part, parsers)
            for key, part in steps(tree).items()
        }
        values = ", ".join(f"{name} := {value}" for name, (value, _) in fields.items())
        kinds = ", ".join(f"{name} {kind}" for name, (_, kind) in fields.items() if kind)
        return f"case when {raw} is not null then struct_pack({values}) end", f"STRUCT({kinds})" if kinds else None
    item = quoting.new_name()
    value, kind = _rebuilt(item, (*path, ITEM), tree.parts[-1], parsers)
    if tree.name == "MAP":
        return f"map(map_keys({raw}), list_transform(map_values({raw}), lambda {item}: {value}))", None
    return f"list_transform({raw}, lambda {item}: {value})", kind and f"{kind}[]"
