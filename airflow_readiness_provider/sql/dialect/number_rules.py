"""DuckDB's arithmetic, rounding and casts of numbers, in SQL that PostgreSQL and Trino share."""

import sys
from abc import abstractmethod
from decimal import Decimal
from typing import ClassVar

from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.formats.libraries import ROUNDS_EXACTLY, interpolation
from airflow_readiness_provider.schema.types import NUMBERS, digits, family
from airflow_readiness_provider.sql.dialect.annotate import kind_of, type_of
from airflow_readiness_provider.sql.dialect.builder import Call, SqlBuilder, argument, constant_of

NATIVE_INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER")
"""The types that both engines hold in integers. The wider ones are decimals there."""
# For a type that an engine may lack: the shift and the factor that lay its range onto that of a type it has.
_RANGES = {
    "TINYINT": (0, 256, "smallint"),
    "SMALLINT": (0, 1, "smallint"),
    "UTINYINT": (2**7, 256, "smallint"),
    "USMALLINT": (2**15, 1, "smallint"),
    "UINTEGER": (2**31, 1, "integer"),
    "UBIGINT": (2**63, 1, "bigint"),
}
# With 0.5 itself, the double just below a half would be rounded up by the addition.
_NEARLY_HALF = 0.49999999999999994
_MAX_EXPONENT = 308
_SHORT_SCALE = 10
_SPREADS = {"stddev": "stddev_samp", "stddevsamp": "stddev_samp", "stddevpop": "stddev_pop"}
_SPREADS |= {"variance": "var_samp", "variancepop": "var_pop"}
_OF_PAIRS = {"covarpop": "covar_pop", "covarsamp": "covar_samp", "corr": "corr"}
_OF_PAIRS |= {"regrslope": "regr_slope", "regrintercept": "regr_intercept"}


class NumberRules(SqlBuilder):
    """The rules of a translator for numbers. Operands have DuckDB's types, and each result is fitted to its own."""

    trunc: ClassVar[str]
    """The engine's name for trunc()."""

    @abstractmethod
    def is_nan(self, value: str) -> str: ...

    @abstractmethod
    def half_to_even(self, value: str) -> str:
        """A double, rounded to a whole one."""

    @abstractmethod
    def nearest_float(self, value: str, found: str, wanted: str) -> str:
        """The FLOAT or DOUBLE that is nearest to a number."""

    @abstractmethod
    def quantile(self, value: exp.Expr, share: float, call: Call) -> str:
        """The exact, interpolated quantile."""

    @abstractmethod
    def mean(self, total: str, count: str, scale: int) -> str:
        """An exact sum with so many places, divided by a count and rounded only once."""

    def truncated(self, value: str, places: int | None = None) -> str:
        """A double without its fraction, or a decimal cut to so many places."""
        return f"{self.trunc}({value})" if places is None else f"{self.trunc}({value}, {places})"

    def number(self, value: float) -> str:
        """A constant DOUBLE."""
        text = repr(value).replace("inf", "Infinity").replace("nan", "NaN")
        return self.cast(quoting.literal(text), "DOUBLE")

    def exact(self, value: int | Decimal) -> str:
        """A constant decimal of just the size that it needs."""
        text = f"{Decimal(value):f}"
        whole, _, fraction = text.lstrip("-0").partition(".")
        return self.cast(quoting.literal(text), f"DECIMAL({max(len(whole + fraction), 1)},{len(fraction)})")

    def fitted(self, value: str, kind: str) -> str:
        """An exact number in the engine's type for `kind`. The query fails where DuckDB's type would overflow."""
        if kind not in _RANGES:
            return self.cast(value, kind)
        shift, factor, carrier = _RANGES[kind]
        if kind == "UBIGINT":
            return self.cast(f"cast({value} - {self.exact(shift)} as bigint) + {self.exact(shift)}", kind)
        checked = f"cast((cast({value} as bigint) - {shift}) * {factor} as {carrier})"
        return self.cast(f"cast({checked} as bigint) / {factor} + {shift}", kind)

    def convert_number(self, value: str, found: str, wanted: str) -> str:
        if family(wanted) == "float":
            return self.nearest_float(value, found, wanted)
        if family(found) != "float":
            whole = family(found) == "decimal" and family(wanted) == "integer"
            return self.fitted(f"round({value})" if whole else value, wanted)
        value = self.cast(value, "DOUBLE")
        if family(wanted) == "integer":
            return self.fitted(self._whole(self.half_to_even(value), wanted not in NATIVE_INTEGERS), wanted)
        precision, scale = digits(wanted)
        units = self._whole(self._half_away(f"({value} * {self.number(10.0**scale)})"), precision > 18)
        return self.cast(f"{units} * {self.exact(Decimal(1).scaleb(-scale))}", wanted)

    def _whole(self, value: str, wide: bool) -> str:
        """A whole double as an exact number. The engines' own casts to a decimal keep only its first digits."""
        if not wide:
            return self.as_bigint(value)
        step = 2**62
        high = self.truncated(f"{value} / {self.number(float(step))}")
        low = f"({value} - {high} * {self.number(float(step))})"
        return f"({self.as_bigint(high)} * {self.exact(step)} + {self.as_bigint(low)})"

    def as_bigint(self, value: str) -> str:
        """A whole double as a BIGINT."""
        return self.cast(value, "BIGINT")

    def _half_away(self, value: str) -> str:
        return self.truncated(f"{value} + sign({value}) * {self.number(_NEARLY_HALF)}")

    def on_div(self, node: exp.Expr) -> str:
        return f"({self.sql(node.this)} / {self.sql(node.expression)})"

    def on_intdiv(self, node: exp.Expr) -> str:
        left, right = self.sql(node.this), self.sql(node.expression)
        if type_of(node) in NATIVE_INTEGERS or kind_of(node) == "float":
            return f"({left} / {right})"
        return f"(({left} - {left} % {right}) / {right})"

    def on_bitwiseleftshift(self, node: exp.Expr) -> str:
        """DuckDB fails where a bit would be lost."""
        factor = self.as_bigint(f"power(2, {self.double(node.expression)})")
        return f"({self.cast(self.sql(node.this), 'HUGEINT')} * {factor})"

    def on_pow(self, node: exp.Expr) -> str:
        return f"power({self.double(node.this)}, {self.double(node.expression)})"

    def on_sqrt(self, node: exp.Expr) -> str:
        value = self.double(node.this)
        return f"sqrt(case when {value} < 0 then {self.number(float('nan'))} else {value} end)"

    def on_ln(self, node: exp.Expr) -> str:
        return f"{node.key}({self.double(node.this)})"

    on_exp = on_cbrt = on_degrees = on_radians = on_ln
    on_sin = on_cos = on_tan = on_cot = on_asin = on_acos = on_atan = on_ln
    on_sinh = on_cosh = on_tanh = on_asinh = on_acosh = on_atanh = on_ln

    def on_atan2(self, node: exp.Expr) -> str:
        return f"atan2({self.double(node.this)}, {self.double(node.expression)})"

    def on_log(self, node: exp.Expr) -> str:
        if not node.expression:
            return f"log10({self.double(node.this)})"
        return f"(log10({self.double(node.expression)}) / log10({self.double(node.this)}))"

    def on_sign(self, node: exp.Expr) -> str:
        value = self.sql(node.this)
        if kind_of(node.this) != "float":
            return f"sign({value})"
        return f"(case when {self.is_nan(value)} then 0 else sign({value}) end)"

    def on_isnan(self, node: exp.Expr) -> str:
        return self.is_nan(self.double(node.this))

    def on_isinf(self, node: exp.Expr) -> str | None:
        if kind_of(node.this) not in NUMBERS:
            raise self.refusal("isinf() of a time")
        return f"(abs({self.double(node.this)}) = {self.number(float('inf'))})"

    def function_isfinite(self, value: exp.Expr) -> str:
        if kind_of(value) not in NUMBERS:
            return f"isfinite({self.sql(value)})"
        return f"(abs({self.double(value)}) < {self.number(float('inf'))})"

    def on_floor(self, node: exp.Expr) -> str:
        value = self.double(node.this) if kind_of(node) == "float" else self.sql(node.this)
        return f"{node.key}({value})"

    on_ceil = on_floor

    def on_round(self, node: exp.Expr) -> str:
        places = node.args.get("decimals") or exp.Literal.number(0)
        if kind_of(node) == "float":
            return self._round_float(node, places)
        value = self.sql(node.this)
        count = int(self.required(places, f"{node.key}() to a number of places"))
        precision, scale = digits(type_of(node.this)) if kind_of(node) == "decimal" else (38, 0)
        if count >= scale:
            return value
        if count < 0 and -count > precision - scale:
            return f"({value} * 0)"
        value = self.cast(value, f"DECIMAL(38,{scale})")
        return f"round({value}, {count})" if node.key == "round" else self.truncated(value, count)

    on_trunc = on_round

    def _round_float(self, node: exp.Expr, places: exp.Expr) -> str:
        """DuckDB scales a float by a power of ten, makes it whole and scales it back."""
        known = constant_of(places)
        if known is None or abs(int(known)) > _MAX_EXPONENT:
            count = self.sql(places)
            scale = f"power({self.number(10.0)}, abs({count}))"
            coarse, fine = self._to_tens(node, scale), self._to_places(node, scale, short=False)
            return f"(case when {count} < 0 then {coarse} when {count} >= 0 then {fine} end)"
        if int(known) == 0:
            return self._made_whole(node, self.double(node.this))
        scale = self.number(float(10 ** abs(int(known))))
        if int(known) < 0:
            return self._to_tens(node, scale)
        return self._to_places(node, scale, short=int(known) <= _SHORT_SCALE)

    def _made_whole(self, node: exp.Expr, value: str) -> str:
        return self._half_away(value) if node.key == "round" else self.truncated(value)

    def _to_tens(self, node: exp.Expr, scale: str) -> str:
        scaled = f"({self.double(node.this)} / {scale})"
        rounded = f"({self._made_whole(node, scaled)} * {scale})"
        if ROUNDS_EXACTLY:
            return rounded
        # NaN and infinity become zero there.
        value, zero = self.double(node.this), self.number(0.0)
        endless = f"abs({value}) = {self.number(float('inf'))} or {self.is_nan(value)}"
        return f"(case when {endless} then {zero} else {rounded} end)" if node.key == "round" else rounded

    def _to_places(self, node: exp.Expr, scale: str, short: bool) -> str:
        """`short` says that a FLOAT holds the scale exactly."""

        def rounded(value: str) -> str:
            scaled = f"({value} * {scale})"
            whole = self._made_whole(node, scaled)
            limit = sys.float_info.max
            if node.key == "round" and ROUNDS_EXACTLY:
                # 2.675 * 100 comes out as 267.5, but DuckDB sees that the double 2.675 lies below the half.
                half = f"abs({scaled} - {self.truncated(scaled)}) = {self.number(0.5)}"
                below = f"{self._lost(value, scale, short)} * {value} < 0"
                is_below = f"case when {half} then {below} end"
                whole = f"(case when {is_below} then {self.truncated(scaled)} else {whole} end)"
                limit = 2.0**52
            return f"(case when abs({value}) < {self.number(limit)} / {scale} then {whole} / {scale} else {value} end)"

        return self.with_value(self.double(node.this), rounded)

    def _lost(self, value: str, scale: str, short: bool) -> str:
        """What `value * scale` loses by rounding. Cut into FLOATs and their rests, the factors multiply exactly."""
        high, scale_high = (self.cast(self.cast(each, "FLOAT"), "DOUBLE") for each in (value, scale))
        low, scale_low = f"({value} - {high})", f"({scale} - {scale_high})"
        if short:
            return f"({high} * {scale} - {value} * {scale} + {low} * {scale})"
        rests = f"{high} * {scale_low} + {low} * {scale_high} + {low} * {scale_low}"
        return f"({high} * {scale_high} - {value} * {scale} + {rests})"

    def of_sum(self, node: exp.Expr, call: Call) -> str:
        """DuckDB adds floats as doubles."""
        wide = {"float": "DOUBLE", "boolean": "INTEGER"}
        return call(self.aggregate("sum", node, wide.get(kind_of(argument(node)))))

    def of_avg(self, node: exp.Expr, call: Call) -> str | None:
        value = argument(node)
        if kind_of(value) not in (*NUMBERS, "boolean"):
            return None
        total, count = self.of_sum(node, call), call(self.aggregate("count", node))
        if kind_of(value) == "float":
            return f"({total} / {count})"
        return self.mean(total, count, digits(type_of(value))[1] if kind_of(value) == "decimal" else 0)

    def of_countif(self, node: exp.Expr, call: Call) -> str:
        """Over no rows, or only NULLs, DuckDB gives NULL."""
        return call(f"sum({self.cast(self.as_type(node.this, 'BOOLEAN'), 'INTEGER')})")

    def of_stddev(self, node: exp.Expr, call: Call) -> str:
        return call(self.aggregate(_SPREADS[node.key], node, "DOUBLE"))

    of_stddevsamp = of_stddevpop = of_variance = of_variancepop = of_stddev

    def of_covarpop(self, node: exp.Expr, call: Call) -> str:
        """Where one side does not vary, DuckDB's correlation and slope are NaN."""
        pair = f"{self.double(node.this)}, {self.double(node.expression)}"
        found = call(f"{_OF_PAIRS[node.key]}({pair})")
        if node.key not in ("corr", "regrslope"):
            return found
        return f"coalesce({found}, {call(f'covar_pop({pair})')} * {self.number(float('nan'))})"

    of_covarsamp = of_corr = of_regrslope = of_regrintercept = of_covarpop

    def of_median(self, node: exp.Expr, call: Call) -> str:
        return self.quantile(node.this, 0.5, call)

    def of_percentilecont(self, node: exp.Expr, call: Call) -> str:
        return self.quantile(node.this, self.share(node), call)

    def share(self, node: exp.Expr) -> float:
        share = float(self.required(node.expression, "A quantile at a share"))
        if share < 0:
            raise self.refusal("A quantile at a negative share", "Give a share from 0 to 1.")
        return share

    def between(self, low: str, high: str, part: str, kind: str) -> str:
        """The number that lies `part` of the way from `low` to `high`. DuckDB cuts a decimal to its scale."""
        if family(kind) != "decimal":
            low, high = (self.convert(each, kind, "DOUBLE") for each in (low, high))
            if kind == "FLOAT":
                return f"({low} + ({high} - {low}) * {part})"
            return f"({low} * (1 - {part}) + {high} * {part})"
        precision, scale = digits(kind)
        unit = self.exact(Decimal(1).scaleb(-scale))

        def units(value: str) -> str:
            return self.cast(f"replace({self.cast(value, 'VARCHAR')}, '.', '')", "DOUBLE")

        step = f"{units(f'({high} - {low})')} * {part}"
        if interpolation(precision) == "step":
            return self.cast(f"{low} + {self._whole(self.truncated(step), precision > 18)} * {unit}", kind)
        if interpolation(precision) == "weights":
            found = self.truncated(f"{units(low)} * (1 - {part}) + {units(high)} * {part}")
            return self.cast(f"{self._whole(found, wide=True)} * {unit}", kind)
        found = self.truncated(f"{units(low)} + {step}")
        return self.cast(f"{self.as_bigint(found)} * {unit}", kind)
