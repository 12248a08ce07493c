"""Where PostgreSQL would compute something else than DuckDB."""

import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal

from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.postgres.types import is_array, to_postgres
from airflow_readiness_provider.errors import QueryError
from airflow_readiness_provider.schema.types import NUMBERS, TIMES, digits, family
from airflow_readiness_provider.sql.dialect.annotate import is_constant, kind_of, type_of
from airflow_readiness_provider.sql.dialect.builder import Call, argument, constant_of, is_distinct
from airflow_readiness_provider.sql.dialect.text_rules import Pattern
from airflow_readiness_provider.sql.dialect.time_rules import DAYS, MICROSECONDS, MONTHS, format_pieces, unit_of
from airflow_readiness_provider.sql.dialect.translate import Translator

_TO_CHAR = {"%Y": "YYYY", "%y": "YY", "%m": "MM", "%-m": "FMMM", "%d": "DD", "%-d": "FMDD", "%j": "DDD"}
_TO_CHAR |= {"%H": "HH24", "%-H": "FMHH24", "%I": "HH12", "%-I": "FMHH12", "%p": "AM", "%M": "MI", "%S": "SS"}
_TO_CHAR |= {"%g": "MS", "%f": "US", "%a": "Dy", "%A": "FMDay", "%b": "Mon", "%B": "FMMonth"}
_TO_CHAR |= {"%G": "IYYY", "%V": "IW", "%u": "ID", "%z": "OF"}
_SAME = """
    md5 ascii bitlength octet_length() overlay factorial gcd() lcm() bitwiserightshift bitwisexoragg
    timefromparts timestampfromparts arrayagg arrayappend arrayprepend arrayposition age()
    withingroup mode regrcount regravgx regravgy regrsxx regrsyy regrsxy regrr2
    cardinality arrayoverlaps transaction_timestamp()
"""
# A JSON string, a fraction without its last zeros, or a space.
_JSON_TOKEN = r'("(?:[^"\\]|\\.)*")|(\.[0-9](?:[0-9]*[1-9])?)0*|\s'
_NO_JSON_KEY = r'^([$/*]|$)|["\\]'


class PostgresTranslator(Translator):
    """The translator for PostgreSQL. `unicode` names a collation that knows the letter case of every script."""

    dialect = "postgres"
    engine = "PostgreSQL"
    trunc = "trunc"
    same = Translator.same | frozenset(_SAME.split())
    formats = {code: f"to_char({{0}}, '{own}')" for code, own in _TO_CHAR.items()}  # noqa: RUF012
    written_otherwise = ("boolean", "float")

    def __init__(self, unicode: Callable[[], str]) -> None:
        self._unicode = unicode

    def type(self, kind: str) -> str:
        return to_postgres(kind)

    def column(self, value: str, kind: str) -> str:
        """DuckDB orders text by its bytes, whatever the database's language is."""
        return f'({value} collate "C")' if family(kind) == "text" else value

    def reshape(self, query: exp.Expr) -> None:
        """NOT IN as a join. PostgreSQL reads the query of a NOT IN again for every row once that outgrows work_mem."""
        for number, test in enumerate(list(query.find_all(exp.In))[::-1]):
            if _can_be_anti_join(test):
                _make_anti_join(test, f"_match_{number}")

    def finished(self, node: exp.Expr, text: str | None) -> str | None:
        """A text that comes from no column would take the database's order."""
        selected = node.is_string and isinstance(node.parent, exp.Alias | exp.Tuple)
        if kind_of(node) == "text" and (selected or isinstance(node, exp.Func | exp.DPipe)):
            return self.column(text or f"({self.plain(node)})", "VARCHAR")
        return super().finished(node, text)

    def failure(self, message: str, value: str, kind: str) -> str:
        """SQL has no function that fails, but a cast does. Without `value`, the planner would try it at once."""
        text = f"{quoting.literal(message)} || left(cast({value} as text), 0)"
        return self.cast(f"cast(cast({text} as integer) as text)", kind)

    def on_trycast(self, node: exp.Expr) -> str:
        raise QueryError("PostgreSQL has no TRY_CAST. Test the text with regexp_full_match(), then use CAST.")

    # Numbers

    def is_nan(self, value: str) -> str:
        return f"({value} = {self.number(math.nan)})"

    def half_to_even(self, value: str) -> str:
        return f"round({value})"

    def nearest_float(self, value: str, found: str, wanted: str) -> str:
        return self.cast(value, wanted)

    def on_div(self, node: exp.Expr) -> str:
        """In DuckDB a division by zero gives infinity or NaN. Only atan2() tells the sign of a zero."""
        divisor = node.expression
        if kind_of(node) != "float" or divisor.meta.get("not zero") or float(constant_of(divisor) or 0):
            return super().on_div(node)
        left, right = self.sql(node.this), self.sql(divisor)
        endless = f"case when {right} = 0 then atan2({right}, -1) * {self.number(math.inf)} else 1 end"
        return f"({left} * {endless} / case when {right} = 0 then 1 else {right} end)"

    def on_nullif(self, node: exp.Expr) -> None:
        node.meta["not zero"] = kind_of(node) in NUMBERS and float(constant_of(node.expression) or 1) == 0

    def on_cast(self, node: exp.Expr) -> str:
        node.meta["not zero"] = (
            kind_of(node) == "float" and kind_of(node.this) != "float" and node.this.meta.get("not zero")
        )
        return super().on_cast(node)

    def on_mod(self, node: exp.Expr) -> str | None:
        """PostgreSQL has no remainder of floats, and `a - trunc(a / b) * b` rounds. That of their bits is exact."""
        if kind_of(node) != "float":
            return None
        left, right = self.double(node.this), self.double(node.expression)
        (left_units, left_power), (right_units, right_power) = _bits(left), _bits(right)
        units = f"mod({left_units} * power(cast(2 as numeric), {left_power} - {right_power}), {right_units})"
        rest = f"sign({left}) * cast(trunc({units}) as bigint) * power({self.number(2.0)}, {right_power})"
        undefined = f"{right} in (0, {self.number(math.nan)}) or abs({left}) >= {self.number(math.inf)}"
        nan = f"{left} * {self.number(math.nan)} * {right}"
        return f"(case when {undefined} then {nan} when abs({left}) < abs({right}) then {left} else {rest} end)"

    def mean(self, total: str, count: str, scale: int) -> str:
        """A quotient has as many places as its dividend."""
        return f"(round({total}, 60) / {count})"

    def of_min(self, node: exp.Expr, call: Call) -> str | None:
        kind = kind_of(argument(node))
        if kind == "uuid":
            return self.cast(call(f'{node.key}(cast({self.sql(argument(node))} as text) collate "C")'), "UUID")
        if kind == "boolean":
            return call(self.aggregate("bool_and" if node.key == "min" else "bool_or", node))
        return None

    of_max = of_min

    def quantile(self, value: exp.Expr, share: float, call: Call) -> str:
        kind, text = kind_of(value), self.sql(value)

        def sorted_by(function: str, order: str) -> str:
            return call(f"{function}({share}) within group (order by {order})")

        if kind in TIMES:
            origin = self.cast("'2000-01-01 00:00:00+00'", "TIMESTAMPTZ" if kind == "timestamptz" else "TIMESTAMP")
            elapsed = f"extract(epoch from {text} - {origin}) * interval '1 second'"
            return f"({origin} + {sorted_by('percentile_cont', elapsed)})"
        if kind not in NUMBERS:
            return sorted_by("percentile_cont", text)
        if share == 0.5:
            low, high = sorted_by("percentile_disc", text), sorted_by("percentile_disc", f"{text} desc")
            middle = self.between(low, high, self.number(0.5), type_of(value))
            return f"(case when {low} = {high} then {low} else {middle} end)"
        if kind != "decimal":
            return sorted_by("percentile_cont", self.double(value))
        precision, scale = digits(type_of(value))
        units = sorted_by("percentile_cont", f"{text} * {10**scale}")
        found = f"cast({'floor' if precision > 18 else 'trunc'}({units}) as bigint) * {Decimal(1).scaleb(-scale):f}"
        failure = self.failure("quantile_cont() meets a decimal of more than 15 digits", units, type_of(value))
        return f"(case when abs({units}) > {2**53} then {failure} else {found} end)"

    def of_percentiledisc(self, node: exp.Expr, call: Call) -> str:
        return call(f"percentile_disc({self.share(node)}) within group (order by {self.sql(node.this)})")

    # Texts

    def matches(self, value: str, pattern: str) -> str:
        return f"({value} ~ {quoting.literal(pattern)})"

    def replaced(self, value: str, pattern: str, replacement: str) -> str:
        return f"regexp_replace({value}, {quoting.literal(pattern)}, {quoting.literal(replacement)}, 'g')"

    def to_text(self, value: str, kind: str) -> str:
        text = f"cast({value} as text)"
        if family(kind) == "float":
            # PostgreSQL turns to an exponent sooner than DuckDB.
            large = f"abs({value}) >= 1e6 and abs({value}) < 1e16"
            short = f"replace(lower({text}), 'infinity', 'inf')"
            text = f"(case when {large} then cast(cast({text} as numeric) as text) else {short} end)"
            return self.replaced(text, r"^(-?[0-9]+)$", r"\1.0")
        if kind == "INTERVAL":
            return self.replaced(f"replace(replace({text}, 'mon', 'month'), '+', '')", r"(-1 [a-z]+)s", r"\1")
        return text

    def on_lower(self, node: exp.Expr) -> str:
        # ICU would make two letters of an ß, and give a final Σ its own form.
        ahead = {"upper": "'ß', 'ẞ'", "lower": "'Σİ', 'σi'"}[node.key]
        return f"{node.key}(translate({self.sql(node.this)}, {ahead}) collate {self._unicode()})"

    on_upper = on_lower

    def on_unicode(self, node: exp.Expr) -> str:
        text = self.sql(node.this)
        return f"(case when {text} = '' then -1 else ascii({text}) end)"

    def on_sha2(self, node: exp.Expr) -> str:
        value = self.sql(node.this)
        if type_of(node.this) != "BLOB":
            value = f"convert_to({self.text(node.this)}, 'UTF8')"
        return f"encode(sha256({value}), 'hex')"

    def on_repeat(self, node: exp.Expr) -> str:
        return f"repeat({self.sql(node.this)}, {self.integer(node.args['times'])})"

    def on_splitpart(self, node: exp.Expr) -> str:
        text, delimiter = self.sql(node.this), node.args["delimiter"]
        place = self.integer(node.args["part_index"])
        if constant_of(delimiter):
            return f"split_part({text}, {self.sql(delimiter)}, {place})"
        empty = f"left({text} || {self.sql(delimiter)} || {place}, 0)"
        return f"coalesce({self._item(self._split(text, delimiter), place)}, {empty})"

    def on_split(self, node: exp.Expr) -> str:
        return self._split(self.sql(node.this), node.expression)

    def _split(self, text: str, delimiter: exp.Expr) -> str:
        """An empty text has one part, and an empty delimiter parts the letters."""
        between = self.sql(delimiter)
        whole = f"({text} = '' and {between} <> '') or ({between} is null and {text} is not null)"
        return f"(case when {whole} then array[{text}] else string_to_array({text}, nullif({between}, '')) end)"

    def on_like(self, node: exp.Expr) -> str:
        """A backslash escapes nothing in DuckDB."""
        collation = f" collate {self._unicode()}" if node.key == "ilike" else ""
        value, pattern = self.sql(node.this) + collation, self.sql(node.expression) + collation
        test = f"{value} {'not ' * bool(node.args.get('negate'))}{node.key} {pattern}"
        return test if isinstance(node.parent, exp.Escape) else f"({test} escape '')"

    on_ilike = on_like

    def regex(self, pattern: Pattern) -> str:
        """With the option p, a dot matches no line break, as in DuckDB. But neither would [^a] then."""
        lines = "w" if "m" in pattern.options else "s"
        dot = "." if "s" in pattern.options else r"[^\n]"
        return f"(?{lines}{'i' * ('i' in pattern.options)})" + pattern.format({r"\z": r"\Z", ".": dot})

    def _cased(self, text: exp.Expr) -> str:
        """The classes of a pattern are written out, so the collation decides only which letters are alike."""
        return f"({self.sql(text)} collate {self._unicode()})"

    def on_regexplike(self, node: exp.Expr) -> str:
        pattern = self.searched(node)
        cased = constant_of(node.expression) is not None and not pattern.isascii()
        return f"({self._cased(node.this) if cased else self.sql(node.this)} ~ {pattern})"

    on_regexpfullmatch = on_regexplike

    def _longest(self, pattern: Pattern) -> str:
        """A pattern whose match is used, and not only tested for."""
        if pattern.prefers_shorter():
            raise self.refusal(
                "A pattern whose alternatives start alike, or that mixes greedy and lazy repeats,",
                "PostgreSQL takes the longest match: put the longer alternative first, and write [^,]* for .*?.",
            )
        return quoting.literal(self.regex(pattern))

    def on_regexpreplace(self, node: exp.Expr) -> str:
        pattern = self.replacing(node)
        replacement = rf"replace({self.sql(node.args['replacement'])}, '\0', '\&')"
        every = "g" * ("g" in pattern.options)
        return f"regexp_replace({self._cased(node.this)}, {self._longest(pattern)}, {replacement}, '{every}')"

    def function_regexp_split_to_array(self, text: exp.Expr, between: exp.Expr) -> str:
        pattern = Pattern.parse(self.required(between, "A regular expression"), "")
        if pattern.tokens and pattern.matches_nothing():
            raise self.refusal("Splitting at a pattern that also matches no letter", "Write + for *.")
        return f"regexp_split_to_array({self.sql(text)}, {self._longest(pattern)})"

    def function_regexp_split_to_table(self, text: exp.Expr, between: exp.Expr) -> str:
        return f"unnest({self.function_regexp_split_to_array(text, between)})"

    def on_regexpextract(self, node: exp.Expr) -> str:
        """Without a match, DuckDB gives an empty text."""
        pattern = self.extracting(node)
        whole = self._longest(Pattern(("(", *pattern.tokens, ")"), pattern.options))
        found = f"(regexp_match({self._cased(node.this)}, {whole}))[{self.integer(node.args['group'])} + 1]"
        return f"coalesce({self.column(found, 'VARCHAR')}, left({self.sql(node.this)}, 0))"

    def of_groupconcat(self, node: exp.Expr, call: Call) -> str:
        value, separator = self.column(self.text(argument(node)), "VARCHAR"), node.args.get("separator")
        order = self.order_in(node, value)
        between = self.sql(separator) if separator else "','"
        return call(f"string_agg({'distinct ' * is_distinct(node)}{value}, {between}{order})")

    # JSON and lists

    def json_at(self, value: exp.Expr, steps: Sequence[str | int]) -> str:
        found = self.sql(value) if kind_of(value) == "json" else f"cast({self.text(value)} as json)"
        for step in steps:
            if isinstance(step, int):
                # To jsonb, a plain value is a list of one.
                found = f"(cast({found} as json) -> {step})"
            else:
                found = f"({found} -> {quoting.literal(step)})"
        return found

    def json_by(self, value: exp.Expr, path: exp.Expr) -> str:
        """A text from a column may be a key, but not a path."""
        if is_constant(path) or kind_of(path) != "text":
            return super().json_by(value, path)
        key = self.sql(path)
        failure = self.failure("a JSON key from a column is empty, or reads as a path", key, "VARCHAR")
        checked = f"case when {self.matches(key, _NO_JSON_KEY)} then {failure} else {key} end"
        return f"({self.json_at(value, [])} -> {checked})"

    def json_text(self, value: str, unquoted: bool) -> str:
        text = f"cast({value} as text)"
        tight = self.replaced(text, _JSON_TOKEN, r"\1\2")
        if not unquoted:
            return tight
        return f"(case when left(ltrim({text}), 1) in ('\"', 'n') then {value} #>> '{{}}' else {tight} end)"

    def function_to_json(self, value: exp.Expr) -> str:
        """PostgreSQL would put a T between a date and its time."""
        if kind_of(value) in (*TIMES, "text"):
            return f"to_json({self.cast(self.text(value), 'VARCHAR')})"
        return f"to_json({self.sql(value)})"

    def function_json_array_length(self, value: exp.Expr, path: exp.Expr | None = None) -> str:
        found = f"cast({self.json_at(value, self.steps(path) if path else [])} as json)"
        return f"(case when json_typeof({found}) <> 'array' then 0 else json_array_length({found}) end)"

    def on_bracket(self, node: exp.Expr) -> str:
        (place,) = node.expressions
        if not is_array(type_of(node.this)):
            raise self.refusal(f"An item of a {type_of(node.this)}")
        if not isinstance(place, exp.Slice):
            return self._item(self.sql(node.this), self.integer(place))
        if place.args.get("step"):
            raise self.refusal("A slice with a step")
        items = self.sql(node.this)
        ends = (_place_in(items, self.integer(each)) if each else "" for each in (place.this, place.expression))
        return f"({items})[{':'.join(ends)}]"

    def on_array(self, node: exp.Expr) -> str | None:
        if not node.expressions:
            return "'{}'"
        return self.cast(self.plain(node), type_of(node)) if is_array(type_of(node)) else None

    def on_any(self, node: exp.Expr) -> str | None:
        """DuckDB finds nothing in a list that is NULL."""
        return f"any(coalesce({self.sql(node.this)}, '{{}}'))" if is_array(type_of(node.this)) else None

    def on_dpipe(self, node: exp.Expr) -> str | None:
        if not is_array(type_of(node)):
            return super().on_dpipe(node)
        left, right = self.sql(node.this), self.sql(node.expression)
        return f"(case when {left} is not null and {right} is not null then {left} || {right} end)"

    def on_is(self, node: exp.Expr) -> str | None:
        if isinstance(node.this, exp.Tuple):
            raise self.refusal("IS NULL on a row of values", "Test each value.")
        return None

    def on_lt(self, node: exp.Expr) -> str | None:
        """In a row of values, DuckDB takes NULL for the greatest."""
        if not isinstance(node.this, exp.Tuple) or not isinstance(node.expression, exp.Tuple):
            return None
        left, right = self.plain(node.this), self.plain(node.expression)
        failure = self.failure("rows of values that hold NULL are compared", f"row({left}, {right})", "BOOLEAN")
        return f"(case when {left} is not null and {right} is not null then {self.plain(node)} else {failure} end)"

    on_lte = on_gt = on_gte = on_lt

    def on_generateseries(self, node: exp.Expr) -> str:
        start, end, step = self.series(node)
        series = f"generate_series({start}, {end}, {step})"
        if isinstance(node.parent, exp.Table | exp.Lateral):
            return series
        return f"(case when ({start}, {end}, {step}) is not null then array(select {series}) end)"

    def of_anyvalue(self, node: exp.Expr, call: Call) -> str:
        if isinstance(node.this, exp.Order):
            raise self.refusal("any_value() with ORDER BY", "Use arg_min().")
        return call(self.aggregate("bool_or" if kind_of(node.this) == "boolean" else "max", node))

    def of_argmax(self, node: exp.Expr, call: Call) -> str:
        """DuckDB passes over the rows in which the value or the key is NULL."""
        if node.args.get("count") or is_array(type_of(node.this)):
            raise self.refusal("arg_max() or arg_min() of lists, or with a count,")
        value, key = self.sql(node.this), self.sql(node.expression)
        order = f"{value} is null, {key} {'desc' if node.key == 'argmax' else 'asc'} nulls last"
        return f"({call(f'array_agg(case when {key} is not null then {value} end order by {order})')})[1]"

    of_argmin = of_argmax

    def _item(self, items: str, place: str) -> str:
        return f"({items})[{_place_in(items, place)}]"

    def on_arraycontains(self, node: exp.Expr) -> str:
        """A NULL among the items does not make the answer NULL."""
        return f"({self.sql(node.expression)} = any({self.without_nulls(self.sql(node.this))}))"

    def on_arraycontainsall(self, node: exp.Expr) -> str:
        """DuckDB passes over a NULL among the wanted items."""
        return f"({self.sql(node.this)} @> {self.without_nulls(self.sql(node.expression))})"

    def without_nulls(self, items: str) -> str:
        return f"array_remove({items}, null)"

    def on_arrayconcat(self, node: exp.Expr) -> str:
        """DuckDB takes NULL for an empty list."""
        return f"coalesce({self.plain(node)}, '{{}}')"

    def function_generate_subscripts(self, items: exp.Expr, dimension: exp.Expr) -> str:
        return f"generate_subscripts({self.sql(items)}, {self.integer(dimension)})"

    # Times

    def part(self, unit: str, value: exp.Expr) -> str:
        if unit == "julian":
            raise self.refusal("The Julian day of a time")
        return f"trunc(extract({quoting.literal(unit)} from {self.moment(value)}))"

    def parsed(self, node: exp.Expr, layout: str) -> str:
        """Letters between the codes are quoted. Else the T of an ISO time would be read as a part of one."""
        pieces = (_TO_CHAR.get(each) or re.sub(r"[^\W_]+", r'"\g<0>"', each) for each in format_pieces(layout))
        return f"to_timestamp({self.sql(node.this)}, {quoting.literal(''.join(pieces))})"

    def time_text(self, value: str, wanted: str) -> str:
        """PostgreSQL would read UTC+2 as two hours behind UTC."""
        return self.replaced(super().time_text(value, wanted), "(?i)(?:UTC|GMT)([+-][0-9])", r"\1")

    def function_make_timestamptz(self, *parts: exp.Expr) -> str:
        if len(parts) < 6:
            raise self.refusal("make_timestamptz() of one number", "Use to_timestamp().")
        items = [*map(self.integer, parts[:5]), self.double(parts[5])]
        local = f"make_timestamp({', '.join(items)})"
        return f"timezone({self.zone(parts[6])}, {local})" if parts[6:] else self.cast(local, "TIMESTAMPTZ")

    def function_timezone(self, zone: exp.Expr, value: exp.Expr) -> str:
        return f"timezone({self.zone(zone)}, {self.moment(value)})"

    def microseconds(self, value: str, kind: str) -> str:
        return f"cast(extract(epoch from {value}) * 1000000 as bigint)"

    def epoch(self, value: exp.Expr) -> str:
        return f"extract(epoch from {self.sql(value)})"

    def days_between(self, start: str, end: str) -> str:
        return f"({end} - {start})"

    def on_interval(self, node: exp.Expr) -> str:
        unit = unit_of(node.text("unit"))
        if unit in MONTHS:
            return f"make_interval(months => {self.count_of(node)} * {MONTHS[unit]})"
        if unit in DAYS:
            return f"make_interval(days => {self.count_of(node)} * {DAYS[unit]})"
        return f"({self.count_of(node)} * interval '{MICROSECONDS[unit]} microseconds')"

    def on_add(self, node: exp.Expr) -> str | None:
        operands, sign = (node.this, node.expression), " - " if node.key == "sub" else " + "
        if steps := self.moves_back(node, node.expression):
            return f"({sign.join([self.sql(node.this), *(f'interval {quoting.literal(each)}' for each in steps)])})"
        if kind_of(node) != "date":
            return None
        texts = (self.integer(each) if kind_of(each) == "integer" else self.sql(each) for each in operands)
        return f"({sign.join(texts)})"

    def on_sub(self, node: exp.Expr) -> str | None:
        """Between two instants, DuckDB counts the days of the calendar, of which one may have 23 hours."""
        if kind_of(node) != "interval" or "timestamptz" not in (kind_of(node.this), kind_of(node.expression)):
            return self.on_add(node)
        end, start = (self.as_type(each, "TIMESTAMPTZ") for each in (node.this, node.expression))

        def since(start: str, end: str) -> str:
            days = f"date_trunc('day', cast({end} as timestamp) - cast({start} as timestamp))"
            return f"({days} + extract(epoch from {end} - ({start} + {days})) * interval '1 second')"

        return f"(case when {start} <= {end} then {since(start, end)} else -{since(end, start)} end)"

    def on_unixtotime(self, node: exp.Expr) -> str:
        scale = node.args.get("scale")
        if kind_of(node.this) in TIMES:
            return self.milliseconds(node.this)
        if not scale:
            return f"to_timestamp({self.double(node.this)})"
        return f"(timestamp 'epoch' + {self.sql(node.this)} * interval '{10 ** (6 - int(scale.name))} microseconds')"

    def on_lastday(self, node: exp.Expr) -> str:
        return self.cast(f"date_trunc('month', {self.moment(node.this)}) + interval '1 month -1 day'", "DATE")


def _place_in(items: str, place: str) -> str:
    """A negative place counts from the end."""
    return f"case when {place} < 0 then cardinality({items}) + {place} + 1 else {place} end"


def _bits(value: str) -> tuple[str, str]:
    """A finite double without its sign, as a whole number and a power of two."""
    bits = f"cast(cast('x' || encode(float8send(abs({value})), 'hex') as bit(64)) as bigint)"
    exponent = f"greatest({bits} >> 52, 1)"
    return f"({bits} - (({exponent} - 1) << 52))", f"({exponent} - 1075)"


def _can_be_anti_join(test: exp.In) -> bool:
    """Whether this is NOT IN over a query that stands alone, in a place that sees single rows."""
    query, select = test.args.get("query"), test.parent_select
    if not query or not select or not isinstance(test.parent, exp.Not) or isinstance(test.this, exp.Tuple):
        return False
    own = {each.alias_or_name for each in query.find_all(exp.Table, exp.Subquery)}
    alone = all(not column.table or column.table in own for column in query.find_all(exp.Column))
    commas = any(not join.args.get("on") and not join.kind for join in select.args.get("joins") or ())
    per_row = not isinstance(test.find_ancestor(exp.Where, exp.Case, exp.Join, exp.Select), exp.Join | exp.Select)
    grouped = select.args.get("group") or any(each.find(exp.AggFunc) for each in select.expressions)
    inside = isinstance(test.find_ancestor(exp.Where, exp.AggFunc, exp.Select), exp.Where | exp.AggFunc)
    return bool(alone and not commas and select.args.get("from_") and per_row and (inside or not grouped))


def _make_anti_join(test: exp.In, name: str) -> None:
    """The join keeps IN's meaning: without a match, a NULL on either side makes the answer NULL."""
    select, value = test.parent_select, test.this
    assert select is not None
    alias = exp.TableAlias(this=exp.to_identifier(name), columns=[exp.to_identifier("found")])
    values = exp.select("found").distinct().from_(exp.Subquery(this=test.args["query"].this, alias=alias))
    if isinstance(select.parent, exp.SetOperation):
        # A side of a UNION can have its own WITH only in brackets.
        select.replace(brackets := exp.Subquery())
        brackets.set("this", select)
    select.with_(name + "_all", as_=values, copy=False)
    match = exp.column("found", name)
    select.join(
        exp.table_(name + "_all", alias=name), on=exp.paren(value.copy()).eq(match), join_type="left", copy=False
    )
    doubt = exp.or_(
        exp.and_(exp.paren(value.copy()).is_(exp.null()), f"exists (select 1 from {name}_all)"),
        f"exists (select 1 from {name}_all where found is null)",
    )
    test.replace(exp.case().when(match.is_(exp.null()).not_(), "true").when(doubt, "null").else_("false"))
