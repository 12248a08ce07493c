"""Where Trino would compute something else than DuckDB, or refuse what DuckDB converts."""

import math
import re
from collections.abc import Callable, Sequence

from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.trino.intervals import Interval
from airflow_readiness_provider.backends.trino.types import to_trino
from airflow_readiness_provider.schema.types import NUMBERS, TIMES, digits, family
from airflow_readiness_provider.sql.dialect.annotate import EQUALITIES, compared, kind_of, type_of, typed
from airflow_readiness_provider.sql.dialect.builder import Call, argument, constant_of, is_distinct
from airflow_readiness_provider.sql.dialect.number_rules import NATIVE_INTEGERS
from airflow_readiness_provider.sql.dialect.text_rules import Pattern
from airflow_readiness_provider.sql.dialect.time_rules import unit_of
from airflow_readiness_provider.sql.dialect.translate import Translator

_JODA = {"%Y": "yyyy", "%y": "yy", "%m": "MM", "%-m": "M", "%d": "dd", "%-d": "d", "%j": "DDD"}
_JODA |= {"%H": "HH", "%-H": "H", "%I": "hh", "%-I": "h", "%p": "a", "%M": "mm", "%S": "ss"}
_JODA |= {"%a": "EEE", "%A": "EEEE", "%b": "MMM", "%B": "MMMM", "%G": "xxxx", "%V": "ww", "%u": "e"}
# Trino's functions round a time to milliseconds, which can move it to the next second.
_FORMATS = {code: f"format_datetime(date_trunc('second', {{0}}), '{own}')" for code, own in _JODA.items()}
_FORMATS["%f"] = "substr(cast(cast({0} as timestamp(6)) as varchar), -6)"
_FORMATS["%g"] = f"substr({_FORMATS['%f']}, 1, 3)"
_PARTS = {unit: f"{unit}({{0}})" for unit in ("year", "quarter", "month", "week", "day", "hour", "minute", "second")}
_PARTS |= {"dow": "(day_of_week({0}) % 7)", "isodow": "day_of_week({0})", "doy": "day_of_year({0})"}
_PARTS |= {"isoyear": "year_of_week({0})", "timezone_hour": "timezone_hour({0})"}
_LONG_VALUE = 200
_SAME = """
    md5 sha sha2 levenshtein dot structextract propertyeq arrayagg transform arrayfilter arraysort
    map mapkeys cardinality flatten unhex tobase64 frombase64 lastday jsonobject jsonkeyvalue try
"""
# For TRY_CAST: the texts that Trino reads as DuckDB does, and all that DuckDB may read.
_NUMBER = r"(?i)^\s*[+-]?(0[xb][0-9a-f_]+|(?=\.?[0-9])[0-9_]*\.?[0-9_]*(e[+-]?[0-9_]+)?|inf(inity)?|nan)\s*$"
_TIME = r"(?i)^\s*-?([0-9]+[-/\\ ][0-9]+[-/\\ ][0-9]|inf|epoch)"
_ISO_DATE = "[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}"
_ISO_TIME = (
    rf"^{_ISO_DATE}([ T]([01]?[0-9]|2[0-3]):[0-9]{{2}}(:[0-9]{{2}}(\.[0-9]+)?(Z|[+-][0-9]{{2}}:[0-9]{{2}})?)?)?\z"
)
_READ_ALIKE = {
    "integer": (r"^ *[+-]?[0-9]+(\.[0-9]*)? *\z", _NUMBER),
    "decimal": (r"^ *[+-]?([0-9]+\.?[0-9]*|\.[0-9]+) *\z", _NUMBER),
    "float": (r"^ *[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,2})? *\z|^(NaN|-?Infinity)\z", _NUMBER),
    "boolean": (r"(?i)^(true|false|t|f|1|0)\z", r"(?i)^(y|n|yes|no)\z"),
    "date": (_ISO_TIME, _TIME),
    "timestamp": (_ISO_TIME, _TIME),
    "timestamptz": (_ISO_TIME, _TIME),
}


class TrinoTranslator(Translator):
    """The translator for Trino, in a session with this time zone."""

    dialect = "trino"
    engine = "Trino"
    trunc = "truncate"
    same = Translator.same | frozenset(_SAME.split())
    formats = _FORMATS
    written_otherwise = ("float", "time", "timestamp", "timestamptz")

    def __init__(self, timezone: str) -> None:
        self._zone = quoting.literal(timezone)

    def type(self, kind: str) -> str:
        return to_trino(kind)

    def column(self, value: str, kind: str) -> str:
        """Trino takes the date and the hour of an instant in that value's own zone, which Iceberg gives as UTC."""
        return f"at_timezone({value}, {self._zone})" if family(kind) == "timestamptz" else value

    def constant(self, node: exp.Expr, value: str) -> str:
        if kind_of(node) == "interval":
            return self._with_parts(node, Interval.parse(value))
        return super().constant(node, value)

    def with_value(self, value: str, body: Callable[[str], str]) -> str:
        """Trino compiles each expression, and fails if that gives too much code."""
        if len(value) < _LONG_VALUE:
            return body(value)
        return f"transform(array[{value}], named -> {body('named')})[1]"

    def failure(self, message: str, value: str, kind: str) -> str:
        return self.cast(f"fail({quoting.literal(message)})", kind)

    def on_paren(self, node: exp.Expr) -> str | None:
        parts = node.this.meta.get("parts")
        return self._with_parts(node, parts) if parts else None

    def on_is(self, node: exp.Expr) -> str | None:
        """IS TRUE and IS FALSE are never NULL."""
        if not isinstance(node.expression, exp.Boolean):
            return None
        test = "is distinct from" if node.args.get("negate") else "is not distinct from"
        return f"({self.as_type(node.this, 'BOOLEAN')} {test} {self.plain(node.expression)})"

    def on_trycast(self, node: exp.Expr) -> str:
        """NULL only for a text that DuckDB cannot read either."""
        value, wanted = self.sql(node.this), type_of(node)
        if kind_of(node.this) not in ("text", "json") or kind_of(node) == "text":
            return f"try({self.on_cast(node)})"
        if kind_of(node) not in _READ_ALIKE:
            raise self.refusal(f"TRY_CAST of a text to {wanted}", "Use CAST.")
        if kind_of(node.this) == "json":
            value = self.json_text(value, unquoted=True)
        alike, readable = (self.matches(value, each) for each in _READ_ALIKE[kind_of(node)])
        if kind_of(node) == "integer":
            found = self.fitted(self.cast(f"trim({value})", "HUGEINT"), wanted)
        else:
            found = self.convert(value, "VARCHAR", wanted)
        failure = self.failure("TRY_CAST meets a text in a form that only DuckDB reads", value, wanted)
        return f"(case when {alike} then try({found}) when {readable} then {failure} end)"

    # Numbers

    def is_nan(self, value: str) -> str:
        return f"is_nan({value})"

    def half_to_even(self, value: str) -> str:
        return f"if(abs({value} % 1) = 0.5e0, 2 * round({value} / 2), round({value}))"

    def nearest_float(self, value: str, found: str, wanted: str) -> str:
        """Trino divides a decimal's digits by a power of ten, which rounds twice if there are many."""
        if family(found) == "float" or found in NATIVE_INTEGERS:
            return self.cast(value, wanted)
        if family(found) == "decimal" and digits(found)[0] <= (15 if wanted == "DOUBLE" else 7):
            return self.cast(value, wanted)
        return self.cast(f"cast({value} as varchar)", wanted)

    def on_intdiv(self, node: exp.Expr) -> str:
        if kind_of(node) != "float":
            return super().on_intdiv(node)
        left, right = self.sql(node.this), self.sql(node.expression)
        return f"if({right} = 0 and {left} is not null, fail('Division by zero'), {left} / {right})"

    def on_pow(self, node: exp.Expr) -> str:
        """Java has no power of 1 for an exponent that is not finite."""
        if _is_number(node.expression):
            return super().on_pow(node)
        base, exponent = self.double(node.this), self.double(node.expression)
        one = f"({base} = 1 and is_nan({exponent})) or (abs({base}) = 1 and is_infinite({exponent}))"
        return f"if({one}, 1e0, power({base}, {exponent}))"

    def reshape(self, query: exp.Expr) -> None:
        for attempt in list(query.find_all(exp.Try)):
            if type(attempt.this) is exp.Cast and isinstance(attempt.this.this, exp.Column):
                attempt.replace(typed(exp.TryCast(**attempt.this.args), type_of(attempt)))
            elif any(kind_of(each) in ("text", "json") for each in attempt.walk()):
                raise self.refusal("try() around an expression with texts", "Use TRY_CAST.")
        for test in list(query.find_all(*EQUALITIES)):
            for group in compared(list(test.iter_expressions())):
                if all(kind_of(each) == "float" for each in group) and not _are_numbers(group):
                    _wrap("readiness_float_key", group)
        if isinstance(query, exp.Select) and not query.args.get("group") and not query.args.get("distinct"):
            values = [each.unalias() for each in query.selects]
            _wrap("readiness_in_utc", [each for each in values if kind_of(each) == "timestamptz"])

    def function_readiness_in_utc(self, value: exp.Expr) -> str:
        """Trino sends an instant as a local time and a zone's name, which does not tell a repeated hour apart."""
        return f"at_timezone({self.sql(value)}, 'UTC')"

    def function_readiness_float_key(self, value: exp.Expr) -> str:
        """In DuckDB NaN equals NaN, and so do their texts, on which a join can hash. Adding 0 turns -0 into 0."""
        return f"cast({self.double(value)} + 0e0 as varchar)"

    def on_gt(self, node: exp.Expr) -> str | None:
        return self._compared(node.key, node.this, node.expression)

    on_gte = on_lt = on_lte = on_gt

    def on_eq(self, node: exp.Expr) -> str | None:
        return self.on_gt(node) or super().on_eq(node)

    on_neq = on_eq

    def on_between(self, node: exp.Expr) -> str | None:
        low = self._compared("gte", node.this, node.args["low"])
        high = self._compared("lte", node.this, node.args["high"])
        return f"({low} and {high})" if low and high else None

    def _compared(self, key: str, left: exp.Expr, right: exp.Expr) -> str | None:
        """In DuckDB, NaN is equal to itself and greater than every number."""
        if left.meta.get("parts") and right.meta.get("parts"):
            sign = {"eq": "=", "neq": "<>", "lt": "<", "lte": "<=", "gt": ">", "gte": ">="}[key]
            return f"({left.meta['parts'].length} {sign} {right.meta['parts'].length})"
        if kind_of(left) != "float" or key in ("eq", "neq"):
            return None
        if isinstance(right, exp.Any | exp.All):
            raise self.refusal("A float compared with ANY or ALL", "Compare it with min() or max().")
        large, small = map(self.sql, (left, right) if key.startswith("g") else (right, left))
        if key.endswith("e"):
            return f"({large} >= {small} or (is_nan({large}) and {small} is not null))"
        return f"({large} > {small} or (is_nan({large}) and not is_nan({small})))"

    def on_least(self, node: exp.Expr) -> str:
        """DuckDB passes over NULLs. Trino sorts NaN last, as DuckDB does, though its greatest() would not take it."""
        values = ", ".join(map(self.sql, node.iter_expressions()))
        place = 1 if node.key == "least" else -1
        return f"element_at(array_sort(filter(array[{values}], v -> v is not null)), {place})"

    on_greatest = on_least

    def of_sum(self, node: exp.Expr, call: Call) -> str:
        """DuckDB adds integers in 128 bits."""
        if kind_of(argument(node)) == "integer":
            return call(self.aggregate("sum", node, "HUGEINT"))
        return super().of_sum(node, call)

    def mean(self, total: str, count: str, scale: int) -> str:
        units = f"cast(cast({total} as varchar) || 'E{scale}' as double)"
        return f"({units} / ({count} * {self.number(10.0**scale)}))"

    def of_max(self, node: exp.Expr, call: Call) -> str | None:
        if kind_of(argument(node)) != "float":
            return None
        value = self.sql(argument(node))
        return f"if({call(f'bool_or(is_nan({value}))')}, nan(), {call(f'max({value})')})"

    def quantile(self, value: exp.Expr, share: float, call: Call) -> str:
        """Trino's own percentiles are estimates. This sorts the values, on one node."""
        place = f"((cardinality(a) - 1) * {self.number(share)})"
        low, high = (f"a[cast({edge}({place}) as bigint) + 1]" for edge in ("floor", "ceil"))
        if kind_of(value) in NUMBERS:
            between = self.between(low, high, f"({place} % 1)", type_of(value))
        else:
            between = f"{low} + ({high} - {low}) * ({place} % 1)"
        values = f"array_sort(filter({call(f'array_agg({self.moment(value)})')}, v -> v is not null))"
        whole = self.convert(low, type_of(value), "DOUBLE") if kind_of(value) == "integer" else low
        return f"transform(array[{values}], a -> if(cardinality(a) > 0, if({place} % 1 = 0, {whole}, {between})))[1]"

    def of_argmax(self, node: exp.Expr, call: Call) -> str:
        """DuckDB passes over the rows whose value is NULL."""
        if node.args.get("count"):
            raise self.refusal("arg_max() or arg_min() with a count")
        value, key = self.sql(node.this), self.sql(node.expression)
        if kind_of(node.expression) == "float":
            key = f"if({key} is not null, row(is_nan({key}), if(is_nan({key}), 0, {key})))"
        return call(f"{node.key.removeprefix('arg')}_by({value}, if({value} is not null, {key}))")

    of_argmin = of_argmax

    def of_anyvalue(self, node: exp.Expr, call: Call) -> str:
        if isinstance(node.this, exp.Order):
            raise self.refusal("any_value() with ORDER BY", "Use arg_min().")
        return call(self.aggregate("arbitrary", node))

    # Texts

    def matches(self, value: str, pattern: str) -> str:
        return f"regexp_like({value}, {quoting.literal(pattern)})"

    def replaced(self, value: str, pattern: str, replacement: str) -> str:
        return f"regexp_replace({value}, {quoting.literal(pattern)}, {quoting.literal(_replacement(replacement))})"

    def to_text(self, value: str, kind: str) -> str:
        if family(kind) == "float":
            return self._float_text(value)
        if kind == "INTERVAL":
            raise self.refusal("An interval as text", "Use epoch() or date_diff().")
        if family(kind) == "timestamptz":
            offset = self.replaced(f"format_datetime({value}, 'ZZ')", ":00$", "")
            return f"({self.to_text(self.cast(value, 'TIMESTAMP'), 'TIMESTAMP')} || {offset})"
        if family(kind) in ("timestamp", "time"):
            return self.replaced(f"cast({value} as varchar)", r"\.0*$|(\.[0-9]*?[1-9])0*$", r"\1")
        return f"cast({value} as varchar)"

    def _float_text(self, value: str) -> str:
        """Java writes the same digits as DuckDB, but 1.0E7 for 10000000.0 and 1.0E-5 for 1e-05."""
        written_out = self.replaced("cast(cast(t as decimal(38,21)) as varchar)", r"(\.[0-9]+?)0*$", r"\1")
        signed = self.replaced(self.replaced("t", r"(\.0)?E", "e"), "e([0-9])", r"e+\1")
        padded = self.replaced(signed, "(e[+-])([0-9])$", r"\g<1>0\2")
        short = f"replace(lower({padded}), 'infinity', 'inf')"
        text = f"if({self.matches('t', 'E(-4|[7-9]|1[0-5])$')}, {written_out}, {short})"
        return f"transform(array[nullif(format('%s', {value}), 'null')], t -> {text})[1]"

    def on_upper(self, node: exp.Expr) -> str:
        return f"upper(replace({self.sql(node.this)}, 'ß', 'ẞ'))"

    def on_lower(self, node: exp.Expr) -> str:
        return f"lower({self.sql(node.this)})"

    def on_ilike(self, node: exp.Expr) -> str:
        negation = "not " * bool(node.args.get("negate"))
        test = f"lower({self.sql(node.this)}) {negation}like lower({self.sql(node.expression)})"
        return test if isinstance(node.parent, exp.Escape) else f"({test})"

    def on_repeat(self, node: exp.Expr) -> str:
        text, times = self.sql(node.this), self.integer(node.args["times"])
        return f"(array_join(repeat({text}, greatest({times}, 0)), '') || substr({text}, 1, 0))"

    def on_split(self, node: exp.Expr) -> str:
        return f"split({self.sql(node.this)}, {self.sql(node.expression)})"

    def on_splitpart(self, node: exp.Expr) -> str:
        """Past the last part, DuckDB gives an empty text."""
        text, delimiter, place = (self.sql(node.args[key]) for key in ("this", "delimiter", "part_index"))
        empty = f"if({text} is not null and {delimiter} is not null and {place} is not null, '')"
        parts = f"if({delimiter} = '', regexp_extract_all({text}, '(?s).'), split({text}, {delimiter}))"
        return f"coalesce(element_at({parts}, nullif({place}, 0)), {empty})"

    def regex(self, pattern: Pattern) -> str:
        """Trino's $ also matches before a final line break."""
        options = "".join(each for each in "ims" if each in pattern.options)
        own = {} if "m" in options else {"$": r"\z"}
        return f"(?{options or '-i'})" + pattern.format(own)

    def on_regexplike(self, node: exp.Expr) -> str:
        return f"regexp_like({self.sql(node.this)}, {self.searched(node)})"

    on_regexpfullmatch = on_regexplike

    def on_regexpreplace(self, node: exp.Expr) -> str:
        """Trino replaces every match. To replace one, the pattern takes the rest of the text with it."""
        pattern = self.replacing(node)
        given = self.required(node.args["replacement"], "regexp_replace() with a replacement")
        if "g" in pattern.options:
            return self.replaced(self.sql(node.this), self.regex(pattern), given)
        first = Pattern((r"\A", "((?s:.)*?)", "(", *pattern.tokens, ")"), pattern.options)
        moved = re.sub(r"\\(.)", lambda found: rf"\g<{int(found[1]) + 2}>" if found[1].isdigit() else found[0], given)
        return self.replaced(self.sql(node.this), self.regex(first), r"\g<1>" + moved)

    def on_regexpextract(self, node: exp.Expr) -> str:
        """Without a match, DuckDB gives an empty text."""
        pattern = quoting.literal(self.regex(self.extracting(node)))
        text = self.sql(node.this)
        if node.key == "regexpextractall":
            return f"regexp_extract_all({text}, {pattern}, {self.sql(node.args['group'])})"
        return f"coalesce(regexp_extract({text}, {pattern}, {self.sql(node.args['group'])}), substr({text}, 1, 0))"

    on_regexpextractall = on_regexpextract

    def of_groupconcat(self, node: exp.Expr, call: Call) -> str:
        value, separator = self.text(argument(node)), node.args.get("separator")
        values = call(f"array_agg({'distinct ' * is_distinct(node)}{value}{self.order_in(node, value)})")
        between = self.sql(separator) if separator else "','"
        return f"if({call(f'count({value})')} > 0, array_join({values}, {between}))"

    # JSON and lists

    def json_at(self, value: exp.Expr, steps: Sequence[str | int]) -> str:
        path = "strict $"
        for step in steps:
            if isinstance(step, str):
                path += '."' + step.replace('"', '""') + '"'
            else:
                path += f"[{step}]" if step >= 0 else f"[last - {-step - 1}]"
        return f"json_query({self.text(value)}, {quoting.literal(path)})"

    def json_text(self, value: str, unquoted: bool) -> str:
        if not unquoted:
            return value
        number = self._float_text("cast(j as double)")
        other = f"if({self.matches('j', '^[-0-9.]+E')}, {number}, nullif(j, 'null'))"
        return f"""transform(array[{value}], j -> if(j like '"%', json_extract_scalar(j, '$'), {other}))[1]"""

    def function_json_array_length(self, value: exp.Expr, path: exp.Expr | None = None) -> str:
        found = self.json_at(value, self.steps(path) if path else [])
        return f"if({found} is not null, coalesce(json_array_length({found}), 0))"

    def on_dpipe(self, node: exp.Expr) -> str | None:
        if not type_of(node).endswith("]"):
            return super().on_dpipe(node)
        return f"concat({self.sql(node.this)}, {self.sql(node.expression)})"

    def on_arrayconcat(self, node: exp.Expr) -> str:
        """DuckDB takes NULL for an empty list."""
        lists = (f"coalesce({self.sql(each)}, array[])" for each in node.iter_expressions())
        return f"concat({', '.join(lists)})"

    def on_generateseries(self, node: exp.Expr) -> str:
        """With a step, Trino fails where it would else count down."""
        series = f"sequence({', '.join(self.series(node))})"
        return f"unnest({series})" if isinstance(node.parent, exp.Table | exp.Lateral) else series

    def on_lateral(self, node: exp.Expr) -> str | None:
        """UNNEST may read the tables before it, and takes no LATERAL."""
        if not isinstance(node.this, exp.Var):
            return None
        return self.plain(exp.Table(this=node.this.copy(), alias=node.args.get("alias")))

    def without_nulls(self, items: str) -> str:
        return f"filter({items}, readiness_item -> readiness_item is not null)"

    def on_bracket(self, node: exp.Expr) -> str:
        (place,) = node.expressions
        if isinstance(place, exp.Slice):
            raise self.refusal("A slice")
        if type_of(node.this).startswith("STRUCT") and not type_of(node.this).endswith("]"):
            return f"{self.sql(node.this)}.{quoting.name(self.required(place, 'A field'))}"
        key = f"nullif({self.sql(place)}, 0)" if type_of(node.this).endswith("]") else self.sql(place)
        return f"element_at({self.sql(node.this)}, {key})"

    def on_struct(self, node: exp.Expr) -> str:
        values = (self.sql(each.expression if isinstance(each, exp.PropertyEQ) else each) for each in node.expressions)
        return self.cast(f"row({', '.join(values)})", type_of(node))

    def on_arraycontains(self, node: exp.Expr) -> str:
        """A NULL among the items does not make the answer NULL."""
        return f"contains(filter({self.sql(node.this)}, v -> v is not null), {self.sql(node.expression)})"

    # Times

    def part(self, unit: str, value: exp.Expr) -> str:
        if parts := value.meta.get("parts"):
            if found := parts.part(unit):
                return str(found)
        elif unit in _PARTS:
            return _PARTS[unit].format(self.moment(value))
        raise self.refusal(f"The part '{unit}' of this value")

    def microseconds(self, value: str, kind: str) -> str:
        instant = value if family(kind) == "timestamptz" else f"with_timezone({value}, 'UTC')"
        seconds = f"cast(to_unixtime(date_trunc('second', {instant})) as bigint)"
        return f"({seconds} * 1000000 + cast({_FORMATS['%f'].format(value)} as bigint))"

    def epoch(self, value: exp.Expr) -> str:
        if parts := value.meta.get("parts"):
            return f"({parts.length} / 1e6)" if parts.months == "0" else f"({parts.seconds})"
        if kind_of(value) == "interval":
            return f"(to_milliseconds({self.sql(value)}) / 1e3)"
        return f"({self.microseconds(self.moment(value), type_of(value))} / 1e6)"

    def days_between(self, start: str, end: str) -> str:
        return f"date_diff('day', {start}, {end})"

    def time_text(self, value: str, wanted: str) -> str:
        if family(wanted) == "date":
            return self.replaced(f"trim({value})", "[ T][0-9]{1,2}:.*", "")
        text = self.replaced(super().time_text(value, wanted), "([0-9])T([0-9])", r"\1 \2")
        return self.replaced(text, "([0-9])Z$", r"\1 UTC")

    def _with_parts(self, node: exp.Expr, parts: Interval) -> str:
        node.meta["parts"] = parts
        return parts.native

    def on_interval(self, node: exp.Expr) -> str:
        return self._with_parts(node, Interval.of(self.count_of(node), unit_of(node.text("unit"))))

    def on_mul(self, node: exp.Expr) -> str | None:
        if kind_of(node) != "interval":
            return None
        interval, factor = sorted((node.this, node.expression), key=lambda each: kind_of(each) != "interval")
        if kind_of(factor) != "integer" or not interval.meta.get("parts"):
            raise self.refusal("This multiple of an interval", "Multiply by a whole number, or use epoch().")
        return self._with_parts(node, interval.meta["parts"].times(self.sql(factor)))

    def on_add(self, node: exp.Expr) -> str | None:
        left, right, sign = node.this, node.expression, -1 if node.key == "sub" else 1
        if kind_of(left) not in TIMES and kind_of(right) in TIMES:
            left, right = right, left
        if kind_of(left) not in TIMES:
            return None
        if kind_of(right) in TIMES:
            return self._difference(node)
        if kind_of(right) == "integer":
            return f"date_add('day', {sign} * {self.sql(right)}, {self.sql(left)})"
        time = self.moment(left)
        if "parts" not in right.meta:
            return f"({time} + {sign} * {self.sql(right)})"
        for parts in list(map(Interval.parse, self.moves_back(node, right))) or [right.meta["parts"]]:
            time = parts.times(str(sign)).after(time)
        return time

    on_sub = on_add

    def _difference(self, node: exp.Expr) -> str:
        if kind_of(node) == "integer":
            return self.days_between(self.sql(node.expression), self.sql(node.this))
        ends = (node.expression, node.this)
        kind = next((type_of(each) for each in ends if kind_of(each) == "timestamptz"), "TIMESTAMP")
        start, end = (self.as_type(each, kind) for each in ends)
        if kind == "TIMESTAMP":
            length = f"({self.microseconds(end, kind)} - {self.microseconds(start, kind)})"
            return self._with_parts(node, Interval.elapsed(length))
        # Between two instants, DuckDB counts the days of the calendar, of which one may have 23 hours.
        first, last, sign = f"least({start}, {end})", f"greatest({start}, {end})", f"if({start} <= {end}, 1, -1)"
        days = self.days_between(self.cast(first, "TIMESTAMP"), self.cast(last, "TIMESTAMP"))
        moved = Interval(days=days).after(first)
        rest = f"({self.microseconds(last, kind)} - {self.microseconds(moved, kind)})"
        return self._with_parts(node, Interval("0", days, rest).times(sign))

    def function_timezone(self, zone: exp.Expr, value: exp.Expr) -> str:
        if kind_of(value) == "timestamptz":
            return self.cast(f"at_timezone({self.sql(value)}, {self.zone(zone)})", "TIMESTAMP")
        return self.column(f"with_timezone({self.moment(value)}, {self.zone(zone)})", "TIMESTAMPTZ")

    def on_unixtotime(self, node: exp.Expr) -> str:
        scale = node.args.get("scale")
        if kind_of(node.this) in TIMES:
            return self.milliseconds(node.this)
        nanoseconds = f"cast(round({self.double(node.this)} * 1e6) as decimal(30,0)) * 1000"
        if scale:
            nanoseconds = f"cast({self.sql(node.this)} as decimal(19,0)) * {10 ** (9 - int(scale.name))}"
        instant = self.cast(f"from_unixtime_nanos({nanoseconds})", "TIMESTAMPTZ")
        if scale:
            return self.cast(f"at_timezone({instant}, 'UTC')", "TIMESTAMP")
        return self.column(instant, "TIMESTAMPTZ")


def _wrap(function: str, values: Sequence[exp.Expr]) -> None:
    for value in values:
        call = exp.Anonymous(this=function)
        value.replace(call)
        call.set("expressions", [value])


def _is_number(node: exp.Expr) -> bool:
    """Whether the node is a constant, and finite."""
    value = constant_of(node)
    return value is not None and kind_of(node) in NUMBERS and math.isfinite(float(value))


def _are_numbers(group: Sequence[exp.Expr]) -> bool:
    """Whether one side of a test for equality cannot be NaN."""
    return _is_number(group[0]) or all(map(_is_number, group[1:]))


def _replacement(text: str) -> str:
    r"""Java writes a group as $1 where DuckDB writes \1 or \g<1>, and escapes a digit that follows one."""

    def in_java(found: re.Match[str]) -> str:
        if group := found[1] or found[2]:
            return f"${group}"
        return found[0] if found[0].startswith("\\") else "\\" + found[0]

    return re.sub(r"\\([0-9])|\\g<([0-9]+)>|\\\\|[$0-9]", in_java, text)
