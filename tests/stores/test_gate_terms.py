"""Every term and function gives the same value on every store. Each test asks for many in one publish."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from sqlglot import exp, parse_one

from airflow_readiness_provider import publish
from airflow_readiness_provider.assets.details import details_of
from airflow_readiness_provider.expressions.syntax import AGGREGATES, SCALARS
from airflow_readiness_provider.formats.libraries import DUCKDB
from tests.support.gating import by_name
from tests.support.project import DAY, ORDERS

NAN, INF = float("nan"), float("inf")
NEW_YORK = {"partitioning": {"grain": "day", "timezone": "America/New_York"}}
ROWS = pa.table(
    {
        "id": [1, 2, 3, 4],
        "n": [7, -7, 2, None],
        "big": [2**62, 2**62, 2**62, 1],
        "x": [2.5, -0.5, 4.0, None],
        "small": pa.array([0.5, 1.5, 16777216.0, None], pa.float32()),
        "odd": [1.0, NAN, None, 3.0],
        "endless": [1.0, INF, 2.0, None],
        "price": pa.array([Decimal("0.10"), Decimal("0.20"), None, Decimal("0.17")], pa.decimal128(12, 2)),
        "s": [" apple\t", "Banana", "Éclair ß", None],
        "code": ["a\\b", "10", "a\nb", "10"],
        "ok": [True, False, True, None],
        "day": [date(2025, 9, 14), date(2024, 2, 29), date(2025, 9, 13), None],
        "seen": [datetime(2025, 9, 13, 23, 59, 58, 700_000), datetime(2025, 9, 13), datetime(2025, 9, 14), None],
        "at": [datetime(2025, 9, 14, 3, 30, tzinfo=UTC), datetime(2025, 9, 13, 3, tzinfo=UTC), None, None],
        "nothing": pa.array([None] * 4, pa.int64()),
    }
)
TERMS = {
    "row_count": 4,
    "null_count(n)": 1,
    "null_count(n, odd)": 2,
    "null_rate(odd)": 0.25,
    "duplicate_count(code)": 1,
    "duplicate_count(big, ok)": 1,
    "duplicate_count(big, nothing is null)": 2,
    "duplicate_count(code, n)": 0,
    "violation_count(n > 0)": 1,
    "violation_rate(n > 0)": 1 / 3,
    "violation_count(odd >= 0)": 1,
    "violation_count(odd <= 2)": 2,
    "violation_count(endless < 1e308)": 1,
    "violation_count(id / (n - 2) > 0)": 1,
    "violation_count(at >= partition_start and at < partition_end)": 1,
    "violation_count(seen >= partition_start and seen < partition_end)": 1,
    "violation_count(day = partition_key)": 2,
    "violation_count(code in ('10', 'a\\b'))": 1,
    "violation_count(ok)": 1,
}
AGGREGATED = {
    "count(n)": 3,
    "count(distinct code)": 3,
    "count(*) filter (where ok)": 2,
    "count_if(n > 0)": 2,
    "sum(n)": 2,
    "sum(big)": 3 * 2**62 + 1,
    "sum(distinct big) - max(big)": 1,
    "sum(price)": 0.47,
    "sum(small)": 16777218,
    "sum(n > 0)": 2,
    "sum(x) filter (where id < 3)": 2,
    "avg(n)": 2 / 3,
    "avg(price)": 0.47 / 3,
    "min(odd)": 1,
    "max(x)": 4,
    "min(s)": " apple\t",
    "max(s) filter (where id < 3)": "Banana",
    "max(day)": "2025-09-14",
    "min(seen)": "2025-09-13T00:00:00",
    "max(at)": "2025-09-13T23:30:00-04:00",
    "max(ok)": True,
    "min(ok)": False,
    "median(id)": 2.5,
    "median(x)": 2.5,
    "median(n) filter (where ok)": 4.5,
    "median(price) filter (where id <> 2)": 0.13,
    "median(seen) filter (where id > 1)": "2025-09-13T12:00:00",
    "quantile_cont(id, 0.9)": 3.7,
    "stddev(id)": (5 / 3) ** 0.5,
    "stddev_samp(x)": 5.25**0.5,
    "stddev_pop(price) filter (where id < 3)": 0.05,
    "variance(id)": 5 / 3,
    "var_pop(id)": 1.25,
    "bool_and(ok)": False,
    "bool_or(ok)": True,
}
OF_EACH_ROW = {
    "sum(n / 2)": 1,
    "sum(abs(n // 2))": 7,
    "min(n % 4)": -3,
    "sum(x % 2)": 0,
    "sum(price / 3)": 0.47 / 3,
    "sum(price * price)": 0.0789,
    "sum(round(x))": 6,
    "sum(round(x / 4, 2))": 1.5,
    "sum(round(price, 1))": 0.5,
    "sum(floor(x) + 10 * ceil(x))": 75,
    "sum(trunc(x) + 10 * sign(n))": 16,
    "max(sqrt(id))": 2,
    "sum(power(id, -1)) filter (where id < 3)": 1.5,
    "sum(least(n, id))": 0,
    "sum(greatest(n, id, 3))": 17,
    "sum(coalesce(n, 100))": 102,
    "count(nullif(n, 7))": 2,
    "sum(cast(x as integer))": 6,
    "sum(cast(price * 5 as bigint))": 3,
    "sum(cast(ok as bigint))": 2,
    "max(cast(x as varchar))": "4.0",
    "min(cast(seen as varchar))": "2025-09-13 00:00:00",
    "max(cast(at as date))": "2025-09-13",
    "max(cast(x / 3 as decimal))": 1.333,
    "sum(case when ok then 1 when not ok then 10 else 100 end)": 112,
    "sum(if(n > 0, 1, 10))": 22,
    "sum(length(s))": 21,
    "max(lower(s))": "éclair ß",
    "max(upper(s))": "ÉCLAIR ẞ",
    "max(trim(s)) filter (where id = 1)": "apple\t",
    "max(substring(s, 2, 3))": "cla",
    "max(substring(s, -2)) filter (where id = 2)": "na",
    "max(substring(s, 0, 2)) filter (where id = 2)": "B",
    "max(replace(s, 'an', '_')) filter (where id = 2)": "B__a",
    "max(code || '-' || id)": "a\\b-1",
    "count_if(starts_with(s, 'Ban'))": 1,
    "count_if(code like 'a\\%')": 1,
    "count_if(s not ilike 'éCLAIR%')": 2,
    "count_if(regexp_matches(s, 'an+a'))": 1,
    "count_if(regexp_matches(s, '\\bAPPLE\\b', 'i'))": 1,
    "count_if(regexp_matches(code, '^a.b$'))": 1,
    "count_if(regexp_full_match(code, '1|\\d\\d'))": 2,
    "count_if(regexp_full_match(code, 'a'))": 0,
    "count_if(isnan(odd))": 1,
    "count_if(odd > 2)": 2,
    "count_if(odd between 2 and 4)": 1,
    "count_if(odd = odd)": 3,
    "count_if(n is distinct from 7)": 3,
    "count_if(n > '2')": 1,
    "count_if(day between '2025-01-01' and '2025-09-13')": 1,
    "count_if(seen > '2025-09-13')": 2,
    "max(extract(hour from at))": 23,
    "max(extract(second from seen))": 58,
    "min(extract(dow from day))": 0,
    "max(hour(at) * 100 + minute(at))": 2330,
    "min(extract(epoch from seen))": 1757721600,
    "min(year(day) * 10000 + month(day) * 100 + day(day))": 20240229,
    "min(date_trunc('month', day))": "2024-02-01T00:00:00" if DUCKDB >= (1, 5) else "2024-02-01",
    "min(date_trunc('day', at))": "2025-09-12T00:00:00-04:00",
    "max(day - date '2025-09-01')": 13,
    "min(day + 1)": "2024-03-01",
    "min(day + interval 1 year)": "2025-02-28T00:00:00",
    "count_if(seen - timestamp '2025-09-13 00:00:00' > interval 2 hour)": 2,
}


def gate_for(term, value):
    literal = exp.convert(value).sql("duckdb")
    return {"name": term, "expression": f"{term} = {literal}"}


def measured(stored_asset, expected, rows=ROWS, **options):
    gates = [gate_for(term, value) for term, value in expected.items()]
    asset = stored_asset(soft=gates, asset=NEW_YORK, settings={"samples": 0}, **options)
    return {each.name: each.actual if each.value is None else each.value for each in asset.publish(rows).checks}


def close_to(expected):
    return {term: pytest.approx(v, rel=1e-12) if isinstance(v, float) else v for term, v in expected.items()}


def test_terms_aggregates_and_functions_have_duckdbs_values(stored_asset):
    expected = TERMS | AGGREGATED | OF_EACH_ROW
    assert measured(stored_asset, expected) == close_to(expected)


def test_every_function_that_gates_allow_is_among_them():
    used = {type(each) for term in AGGREGATED | OF_EACH_ROW for each in parse_one(term, "duckdb").find_all(exp.Func)}
    allowed = AGGREGATES | SCALARS
    assert set(allowed.values()) == {allowed[each] for each in used if each in allowed}


def test_what_cannot_be_compared_is_unknown_and_leaves_the_other_gates_alone(stored_asset):
    expected = {
        "violation_count(nothing between 0 and 9) = 0": "UNKNOWN",
        "sum(endless) > 5": "UNKNOWN",
        "max(odd) < 5": "UNKNOWN",
        "avg(odd) < 5": "UNKNOWN",
        "sum(cast(code as integer)) = 20": "UNKNOWN",
        "max(sqrt(x)) = 2": "UNKNOWN",
        "sum(s) = 1": "UNKNOWN",
        "null_count(absent) = 0": "UNKNOWN",
        "sum(price) filter (where id < 3) = 0.30": "PASS",
        "max(at) < partition_end": "PASS",
        "min(at) >= partition_start": "WARN",
    }
    asset = stored_asset(soft=[{"name": each, "expression": each} for each in expected], asset=NEW_YORK)
    outcome = asset.publish(ROWS)
    assert {each.name: each.status.name for each in outcome.checks} == expected
    assert "NaN" not in outcome.model_dump_json().replace('"NaN"', "")


def test_odd_column_names_work_in_every_kind_of_gate(stored_asset):
    names = ["order", "unit price", "a/b", "MixedCase", "金额", 'q"uote', "xmin", "100%"]
    quoted = [exp.column(name, quoted=True).sql() for name in names]
    rows = pa.table({name: [index, index, None] for index, name in enumerate(names, 1)} | {"id": [1, 2, 3]})
    expected = {f"sum({each})": 2 * index for index, each in enumerate(quoted, 1)}
    expected |= {f"{term}({', '.join(quoted)})": 1 for term in ("null_count", "duplicate_count")}
    expected |= {"max(mixedcase)": 4, 'violation_count("unit price" > "a/b")': 2}
    query = {"name": "query", "sql": 'select "金额", MIXEDCASE from staged where "order" = 1 and id = 1'}
    asset = stored_asset(soft=[*(gate_for(*each) for each in expected.items()), query])
    checks = by_name(asset.publish(rows))
    assert {term: checks[term].value for term in expected} == expected
    assert checks["query"].samples == ({"金额": 5, "MixedCase": 4},)
    context, partition = asset.open()
    assert context.store.read(context.log(partition).live()).read_all().column_names == [*names, "id", "dt"]
    outside = {
        name.lower(): value for name, value in max(asset.backend.outside(asset.contract, DAY), key=ordered).items()
    }
    assert [outside[name.lower()] for name in names] == [1, 2, 3, 4, 5, 6, 7, 8]


def ordered(row):
    return -row["id"]


def test_samples_show_the_offending_rows_without_sensitive_columns(stored_asset):
    query = {"name": "query", "sql": "select * exclude (dt) from staged where odd > 3"}
    gates = ["violation_count(odd >= 0) = 0", "duplicate_count(code) = 0", "sum(cast(s as integer)) = 1", query]
    rows = ROWS.select(["id", "odd", "code", "s", "price"])
    checks = by_name(stored_asset(*gates, asset={"sensitive": ["s"]}).publish(rows))
    second = {"id": 2, "odd": "nan", "code": "10", "price": 0.2}
    assert checks["g0"].samples == (second | {"dt": DAY},)
    assert sorted(each["id"] for each in checks["g1"].samples) == [2, 4]
    assert checks["g2"].status.name == "UNKNOWN"
    assert "apple" not in checks["g2"].actual
    assert (checks["query"].value, checks["query"].samples) == (1, (second,))


def test_terms_over_inputs_whether_these_are_files_or_in_the_store(stored_asset, project):
    customers = stored_asset(name="customers", asset=NEW_YORK)
    customers.publish([{"id": 1, "credit": 5}, {"id": 2, "credit": 6}, {"id": 2, "credit": None}])
    project.land([{"id": 1, "amount": 3}, {"id": None, "amount": 4}, {"id": 9, "amount": 5}])
    expected = {
        "orders.row_count": 3,
        "sum(orders.amount)": 12,
        "customers.row_count": 3,
        "sum(customers.credit) - sum(id)": 1,
        "duplicate_count(customers.id)": 1,
        "orphan_count(id, customers.id)": 2,
        "orphan_count(n + 2, orders.id)": 2,
        "orphan_count(orders.id, customers.id)": 1,
        "orphan_count(customers.credit, staged.id)": 2,
    }
    inputs = [ORDERS, {"name": "customers", "contract": "customers.yaml"}]
    assert measured(stored_asset, expected, dependencies=inputs) == expected


def test_orphans_and_violations_are_quarantined_together(stored_asset, project):
    project.land([{"id": each, "amount": 1} for each in (1, 2, 3)])
    rules = {"known": "orphan_count(id, orders.id) = 0", "positive": "violation_count(odd < 3) = 0"}
    gates = [
        {"name": name, "expression": rule, "on_failure": "quarantine", "max_share": 0.5} for name, rule in rules.items()
    ]
    asset = stored_asset(*gates, "quarantined_count = 2", "sum(id) = 4", dependencies=[ORDERS])
    assert asset.publish(ROWS.select(["id", "odd"])).status == "published"
    context, partition = asset.open()
    aside = context.store.read(context.log(partition).live(), quarantined=True).read_all().to_pylist()
    assert {row["id"]: row["_failed_gates"] for row in aside} == {2: "positive", 4: "known, positive"}
    assert asset.ids() == [1, 3]


def test_bands_and_distributions_compare_with_history(stored_asset):
    gates = ["within_band(sum(x), 'recent', 0.1)", "distribution_shift(x) < 0.1", "distribution_shift(s) < 0.1"]
    asset = stored_asset(soft=gates)
    usual = pa.table({"x": [0.0, -2.5, 1e6, None], "s": ["a", "B", "é", None]})
    for day in (10, 11, 12):
        assert [each.status.name for each in asset.publish(usual, f"2025-09-{day}").checks] == ["SKIPPED"] * 3
    outcome = asset.publish(usual.set_column(1, "s", [["z"] * 4]))
    assert [each.status.name for each in outcome.checks] == ["PASS", "PASS", "WARN"]
    context, partition = asset.open()
    metrics = details_of(context, context.log(partition).live()).metrics
    assert metrics["distribution_shift(x)"] == {"0": 1, "-100042": 1, "100638": 1}


NAMED_AS_ITS_TABLE = "with staged as (select id + 10 as id from staged) select max(id) from staged"
QUERIES = {
    "select id, n / 0 as ratio from staged where id < 3 order by id": [(1, INF), (2, -INF)],
    "select n from staged order by n desc": [(7,), (2,), (-7,), (None,)],
    "select s from staged where s is not null order by s": [(" apple\t",), ("Banana",), ("Éclair ß",)],
    "select code, count(*), sum(id) // 4 from staged group by all order by all limit 1": [("10", 2, 1)],
    "select id from staged qualify row_number() over (partition by code order by id desc) = 2": [(2,)],
    "select id * 2 as twice, twice + 1 from staged where twice = 4": [(4, 5)],
    "with a as (from staged select id, n), b as (select id, x from staged where ok) "
    "select * from a left join b using (id) where id < 3 order by id": [(1, 7, 2.5), (2, -7, None)],
    NAMED_AS_ITS_TABLE: [(14,)],
    "select count(*) from staged where id not in (select n from staged)": [(0,)],
    "select id from staged where n not in (select id from staged) order by 1": [(1,), (2,)],
    "select 0 union all select n from staged where n not in (select id from staged) and ok order by 1": [(0,), (7,)],
    "select distinct on (code) id from staged where code = '10' order by code, id desc": [(4,)],
    "select id from staged a where not exists (from staged b where b.n = a.id) and id > 2 order by id": [(3,), (4,)],
    "select avg(n) over (order by id rows 1 preceding) from staged order by id limit 2": [(7.0,), (0.0,)],
    "select id from staged where id = 1 union all select n from staged where id = 2 order by 1": [(-7,), (1,)],
    "select concat(s, '!', n), strftime(day, '%Y/%m') from staged where id in (2, 4) order by id": [
        ("Banana!-7", "2024/02"),
        ("!", None),
    ],
    "select date_diff('day', timestamp '2025-09-12 23:00:00', seen) from staged where id = 2": [(1,)],
}


def test_queries_keep_duckdbs_meaning(stored_asset):
    found = {}

    def ask(staged):
        for sql in QUERIES:
            try:
                found[sql] = [tuple(row.values()) for row in staged.query(sql)]
            except Exception as error:
                found[sql] = error
        return []

    asset = stored_asset(soft=[{"name": "asked", "source": "python"}])
    publish(asset.contract, DAY, frame=ROWS, results=[ask])
    expected = dict(QUERIES)
    if DUCKDB < (1, 4):
        assert 'You can try "main.staged"' in str(found.pop(NAMED_AS_ITS_TABLE))
        del expected[NAMED_AS_ITS_TABLE]
    assert found == expected


def test_values_of_every_type_come_back_as_they_went_in(stored_asset):
    rows = ROWS.drop_columns(["odd"]).append_column("bytes", [[b"\x00\xff", b"", None, b"\\"]])
    rows = rows.append_column("text", [["", '"a",\r\nb', "\\.", "it's 😀 ?"]])
    rows = rows.append_column("tags", [[["a", None, 'b"\\,'], [], None, ["NULL"]]])
    rows = rows.append_column("point", [[{"a": 1, "b": "x"}, {"a": None, "b": ""}, None, {"a": 2, "b": None}]])
    rows = rows.append_column("exact", [[0.1 + 0.2, 5e-324, -INF, 1.7976931348623157e308]])
    asset = stored_asset()
    asset.publish(rows)
    context, partition = asset.open()
    found = context.store.read(context.log(partition).live()).read_all().drop_columns(["dt"]).sort_by("id")
    assert found.to_pylist() == rows.to_pylist()
    assert found.schema.field("price").type == pa.decimal128(12, 2)
