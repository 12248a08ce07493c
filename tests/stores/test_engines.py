"""A query gives DuckDB's result and a gate DuckDB's verdict on every store, or they are refused there."""

import json
import math
from contextlib import closing
from decimal import Decimal
from random import Random

import duckdb
import pyarrow as pa
import pytest
from sqlglot import exp, parse_one

from airflow_readiness_provider import publish, read
from airflow_readiness_provider.backends.postgres.translate import PostgresTranslator
from airflow_readiness_provider.errors import InputError, QueryError
from airflow_readiness_provider.formats.libraries import DUCKDB
from airflow_readiness_provider.sql.dialect.binder import Binder
from tests.support import arithmetic
from tests.support.backends import on_every_store
from tests.support.project import DAY

in_databases = pytest.mark.parametrize("backend", ["postgres", "iceberg"], indirect=True)
REFUSED = "refused"


def table_of(columns, rows, zone="UTC"):
    """A DuckDB connection with the rows, given as texts, in the table `staged`."""
    connection = duckdb.connect(config={"threads": 1})
    connection.execute(f"set timezone = '{zone}'")
    connection.execute(f"create table staged ({', '.join(f'{name} {kind}' for name, kind in columns.items())})")
    connection.executemany(f"insert into staged values ({', '.join('?' * len(columns))})", rows)
    return connection


def frame_of(reference):
    return reference.sql("from staged").to_arrow_table()


def comparable(values):
    return ["NaN" if value != value else value for value in values]


def selecting(expressions, table="staged"):
    return f"select id, {', '.join(f'{each} as v{place}' for place, each in enumerate(expressions))} from {table}"


def computed(query, expressions):
    """Each expression's values by id, or REFUSED. They share one query, unless that fails."""
    try:
        rows = query(selecting(expressions) + " order by id")
    except QueryError:
        if len(expressions) == 1:
            return {expressions[0]: REFUSED}
        half = len(expressions) // 2
        return computed(query, expressions[:half]) | computed(query, expressions[half:])
    return {each: comparable(row[f"v{place}"] for row in rows) for place, each in enumerate(expressions)}


def asking(reference):
    def query(sql):
        cursor = reference.execute(sql)
        return [dict(zip((each[0] for each in cursor.description), row, strict=True)) for row in cursor.fetchall()]

    return query


def on_staged(asset, frame, action):
    """Publishes the frame, and gives what `action(query)` finds among the staged rows."""
    found = []

    def ask(staged):
        found.append(action(staged.query))
        return []

    publish(asset.contract, DAY, frame=frame, results=[ask])
    return found[0]


@pytest.fixture
def asked_asset(stored_asset):
    return lambda **options: stored_asset(soft=[{"name": "asked", "source": "python"}], **options)


def where_it_has_a_value(reference, expression):
    """The expression for the rows in which DuckDB computes a value that every store can hold. None without any."""
    try:
        kind = str(reference.sql(f"select {expression} from staged").types[0])
    except duckdb.Error:
        return None
    stored = f"cast({expression} as bigint)" if kind == "HUGEINT" else expression
    ids = reference.execute(f"select id from staged where try(coalesce({stored}::varchar, '')) is not null").fetchall()
    if not ids or "NULL" in kind:
        return None
    guarded = f"case when id in ({', '.join(str(id) for (id,) in ids)}) then {expression} end"
    try:
        reference.execute(f"select {guarded} from staged").fetchall()
    except duckdb.Error:
        return None
    return guarded


def drawn(reference, count, draw):
    found = {}
    while len(found) < count:
        if expression := where_it_has_a_value(reference, draw()):
            found[expression] = None
    return list(found)


def numbers_for(backend):
    """Each store gets other rows and other expressions."""
    random = Random(backend.kind)
    return random, table_of(arithmetic.COLUMNS, arithmetic.rows(random, 40))


@on_every_store
def test_random_arithmetic_in_sql_gives_duckdbs_values_or_is_refused(asked_asset, stored_asset, backend):
    random, reference = numbers_for(backend)
    count = 20 if backend.kind == "iceberg" else 60
    expressions = drawn(reference, count, lambda: arithmetic.Expressions(random, random.choice((0, 0, 1, 2))).value())
    expected = computed(asking(reference), expressions)
    found = on_staged(asked_asset(name="numbers"), frame_of(reference), lambda query: computed(query, expressions))
    accepted = [each for each in expressions if found[each] != REFUSED]
    assert len(accepted) >= 0.9 * count
    assert {each: found[each] for each in accepted} == {each: expected[each] for each in accepted}

    inputs = [{"name": "numbers", "contract": "numbers.yaml"}]
    asset = stored_asset(dependencies=inputs, asset={"sql": selecting(accepted, "numbers")})
    assert publish(asset.contract, DAY).status == "published"
    rows = read(asset.contract, DAY).table.sort_by("id")
    published = {each: comparable(rows[f"v{place}"].to_pylist()) for place, each in enumerate(accepted)}
    assert published == {each: expected[each] for each in accepted}


@on_every_store
def test_random_gates_have_duckdbs_verdict_or_are_unknown(stored_asset, backend):
    random, reference = numbers_for(backend)
    # In a gate, a division by zero gives NULL.
    templates = [
        each.replace("/ {n}", "/ nullif({n}, 0)").replace("% {n}", "% nullif({n}, 0)") for each in arithmetic.NUMBERS
    ]
    count, expected = 10 if backend.kind == "iceberg" else 50, {}
    while len(expected) < count:
        (value,) = drawn(reference, 1, lambda: arithmetic.Expressions(random, random.choice((0, 1)), templates).value())
        aggregate = random.choice(("min({})", "max({})", "sum({})", "avg({})", "median({})", "count(distinct {})"))
        term = aggregate.format(value)
        try:
            ((result,),) = reference.execute(f"select {term} from staged").fetchall()
        except duckdb.Error:
            continue
        if result is not None and math.isfinite(result) and abs(result) < 1e30:
            sign = random.choice(("=", "<=", "<", ">"))
            expected[f"{term} {sign} {result}"] = "PASS" if "=" in sign else "WARN"
    asset = stored_asset(soft=list(expected), settings={"samples": 0})
    checks = asset.publish(frame_of(reference)).checks
    found = {gate: check.status.name for gate, check in zip(expected, checks, strict=True)}
    judged = [gate for gate in found if found[gate] != "UNKNOWN"]
    assert len(judged) >= 0.85 * count
    assert {gate: found[gate] for gate in judged} == {gate: expected[gate] for gate in judged}


@in_databases
def test_floats_near_a_half_are_rounded_as_in_duckdb(asked_asset):
    random = Random(0)
    halves = [[str(id), f"{random.randrange(-99999, 99999)}5e-{random.choice((3, 4, 16))}"] for id in range(200)]
    reference = table_of({"id": "INTEGER", "x": "DOUBLE"}, halves)
    expressions = ["round(x, 2)", "round(x, 15)", "round(x, id % 5 - 1)", "round(round(x / 3 * 3, 3), 2)"]
    expressions += ["round(x::float, 2)", "x::decimal(9,2)", "x::decimal(38,20)", "x % 0.1"]
    if DUCKDB >= (1, 4):
        expressions.append("trunc(x, 3)")
    found = on_staged(asked_asset(), frame_of(reference), lambda query: computed(query, expressions))
    assert found == computed(asking(reference), expressions)


@in_databases
def test_joins_unions_and_groups_of_numbers_give_duckdbs_rows(asked_asset, backend):
    _, reference = numbers_for(backend)
    tests = ["a.f = b.d2", "a.x = b.x", "a.f = b.i", "a.x = b.b", "a.d20 = b.x"]
    queries = [f"select a.id, b.id as other from staged a join staged b on {each} order by 1, 2" for each in tests]
    queries.append("select id from staged where f in (select d6 from staged) order by 1")
    queries.append("select count(*) as n from (select f from staged union select d2 from staged)")
    summaries = [f"avg({each}) as avg_{each}" for each in ("i", "d1", "d2")]
    summaries += [f"median({each}) as median_{each}" for each in ("b", "d1", "d6", "d20")]
    queries.append(f"select {', '.join(summaries)} from staged group by id // 3 order by id // 3")
    found = on_staged(asked_asset(), frame_of(reference), lambda query: list(map(query, queries)))
    assert found == list(map(asking(reference), queries))


@in_databases
def test_what_overflows_in_duckdb_is_not_computed_in_a_wider_type(asked_asset):
    columns = {"id": "INTEGER", "t": "TINYINT", "ut": "UTINYINT", "d": "DECIMAL(18,2)", "x": "DOUBLE"}
    reference = table_of(columns, [["1", "100", "1", "1000000000", "nan"]])
    expressions = ["t + t", "ut - 2", "d * d", "cast(d as tinyint)", "cast(x as integer)", "d // (id - 1)"]
    # An older DuckDB makes NULL of a division by zero.
    for each in expressions if DUCKDB >= (2, 0) else expressions[:-1]:
        with pytest.raises(duckdb.Error):
            reference.execute(selecting([each])).fetchall()
    found = on_staged(asked_asset(), frame_of(reference), lambda query: [computed(query, [e]) for e in expressions])
    assert found == [{each: REFUSED} for each in expressions]


@on_every_store
def test_floats_are_compared_by_the_size_and_the_type_of_their_operands(stored_asset):
    rows = pa.table(
        {
            "id": [1, 2, 3],
            "a": [0.1, 0.0, 0.0],
            "b": [0.2, 0.0, 0.0],
            "c": [0.3, 0.0, 0.0],
            "ledger": [0.1, 0.2, -0.3],
            "x": pa.array([0.1] * 3, pa.float32()),
            "g": pa.array([0.3] * 3, pa.float32()),
            "large": [4e11, 3e11, 3e11],
            "cent_more": [4e11, 3e11, 3e11 + 0.01],
            "exact": [Decimal("1000000000000000.00"), Decimal("0.01"), Decimal("0.00")],
            "n": [2**62, 1, 0],
            "qty": [665] * 3,
        }
    )
    expected = {
        "sum(a) + sum(b) - sum(c) = 0": "PASS",
        "sum(a) + sum(b) = sum(c)": "PASS",
        "sum(a) + sum(b) - sum(c) > 0": "WARN",
        "sum(a + b - c) = 0": "PASS",
        "sum(ledger) = 0": "PASS",
        "(sum(a) + sum(b)) / sum(c) - 1 = 0": "PASS",
        "abs(sum(large) - sum(large + a - a)) < 1e-12": "PASS",
        "sum(a) + sum(b) - sum(c) = 0.000000001": "WARN",
        "sum(cent_more) - sum(large) = 0": "WARN",
        "sum(cent_more) = sum(large)": "WARN",
        "sum(exact) - max(exact) = 0": "WARN",
        "sum(n) - max(n) = 0": "WARN",
        "max(x) <= 0.1": "PASS",
        "median(x) = 0.1": "PASS",
        "-min(x) * 3 >= -0.3": "PASS",
        "max(x) > 0.1": "WARN",
        "max(x) <= 0.09999999": "WARN",
        "max(x) = max(a)": "WARN",
        "violation_count(g <= 0.3) = 0": "PASS",
        "violation_count(g in (0.3, 1)) = 0": "PASS",
        "violation_count(g <= 3e-1) = 0": "WARN",
        "max(round(qty * 1.609, 2)) = 1069.99": "PASS",
    }
    checks = stored_asset(soft=list(expected), settings={"samples": 0}).publish(rows).checks
    assert {gate: check.status.name for gate, check in zip(expected, checks, strict=True)} == expected


def test_a_float_has_the_same_verdict_where_parquet_footers_are_used(project):
    count = 200_000
    rows = pa.table({"id": range(count), "g": pa.array([0.3] * count, pa.float32())})
    gates = ["violation_count(g <= 0.3) = 0", "max(g) <= 0.3", "violation_count(id <= 199998.5) = 1"]
    assert publish(project.contract(*gates), DAY, frame=rows).status == "published"


@pytest.mark.parametrize("backend", ["postgres"], indirect=True)
def test_sql_rounds_and_reads_jsonb_in_a_table_of_the_stores_database(stored_asset, backend):
    backend.database.run(
        """create table events (id bigint, qty integer, j jsonb, dt date);
        insert into events values (1, 665, '{"a": "x", "b": {"c": [1, 2.50]}}', '2025-09-13')"""
    )
    inputs = [
        {
            "name": "events",
            "conn_id": "warehouse",
            "table": "events",
            "partition_column": "dt",
            "condition": "count(*) > 0",
        }
    ]
    sql = """select id, round(qty * 1.609, 2) as km, j ->> 'a' as a, j -> 'b' ->> 'c' as c,
        json_extract_string(j, '$.b.c[1]') as last from events"""
    asset = stored_asset(dependencies=inputs, asset={"sql": sql})
    assert publish(asset.contract, DAY).status == "published"
    assert read(asset.contract, DAY).table.drop_columns("dt").to_pylist() == [
        {"id": 1, "km": Decimal("1069.99"), "a": "x", "c": "[1,2.5]", "last": "2.5"}
    ]


def test_filters_skip_partitions_and_joins_hash_in_postgresql(database):
    database.run(
        """create table days (c0 integer, c1 real, c2 date) partition by list (c2);
        create table kept partition of days for values in ('2025-09-13');
        create table skipped partition of days for values in ('2025-09-14')"""
    )
    columns = {"id": "INTEGER", "f": "FLOAT", "dt": "DATE"}
    sql = """select a.id from days a join days b on a.id = b.id::bigint and a.f = b.id * 0.5
        where a.dt = '2025-9-13' and b.dt < date '2025-09-13' + interval 1 day"""
    with closing(Binder("UTC")) as binder:
        result = binder.describe(sql, {"days": columns})
        spelled = PostgresTranslator(str).translate(
            parse_one(sql, "duckdb"), {"days": ("days", columns)}, result, binder
        )
    with database.connect() as connection:
        connection.execute("set enable_nestloop = off; set enable_mergejoin = off")
        plan = "\n".join(line for (line,) in connection.execute(f"explain {spelled}"))
    assert "Hash Cond" in plan
    assert "Join Filter" not in plan
    assert "skipped" not in plan


DOCUMENT = {"a": "x y", "b": {"c": [1, 2.5]}, "l": [1, "b", None], "n": None, "f": 12345678.25, "0": 5}
MIXED = {
    "id BIGINT": [1, 2, 3, 4, 5],
    "n BIGINT": [7, -7, 2, -1, None],
    "x DOUBLE": [2.5, -1e15, 1.25e-5, 12345678.5, None],
    "s VARCHAR": ["abc,ab a", " Éé٣ ß\t", "", "a%,12,\\\nb", None],
    "ds VARCHAR": ["2025-09-13", "2025-9-3", "2025-09-13 10:00:00", "2025-09-13T23:00:00.9999999Z", None],
    "j VARCHAR": [json.dumps(DOCUMENT), '[1, {"a": 2}]', '"x"', '{"a": "é\\"\\n"}', None],
    "d DATE": ["2025-09-14", "2024-02-29", "2021-01-03", "1969-12-31", None],
    "ts TIMESTAMP": ["2025-09-13 23:59:59.9997", "2024-01-31", "1969-12-31 23:30:00.25", "2025-01-01 12:00:00", None],
    "tz TIMESTAMPTZ": [
        "2025-03-08 12:30:00-05",
        "2025-03-09 12:00:00-04",
        "2025-11-02 01:30:00-05",
        "2024-12-31 22:00:00-05",
        None,
    ],
}
FUNCTIONS = r"""
concat(s, x, d, ts); concat_ws('-', s, n); s || n; x::varchar; tz::varchar; left(s, n); right(s, n); lpad(s, 5, 'xy')
substring(s, n, 2); substring(s, 2, n); replace(s, '', 'b'); split_part(s, ',', 5); split_part(s, ',', -1)
contains(s, 'a'); ends_with(s, 'a'); repeat(s, n); md5(s); case when n > 0 then 'a' else 'B' end < 'Z'
regexp_matches(s, '\d'); regexp_matches(s, 'é', 'i'); regexp_matches(s, '^[^x]*$'); regexp_replace(s, 'a', 'X')
regexp_replace(s, '(a)(.)', '\2\1$', 'g'); regexp_replace(s, '\s+|,', ' ', 'g'); regexp_extract(s, '\d+')
regexp_extract(s, '(a)(.)', 2); string_split(s, ',')[2]; j ->> 'a'; j ->> 'b'; j ->> 'n'; j ->> 'f'; j ->> 0
j ->> '$.l[#-2]'; j -> 'b' ->> 'c'; j ->> '0'; json_array_length(j, 'l'); dayofweek(d); isodow(d); week(d)
date_part('doy', ts); epoch(ts); epoch_ms(ts); monthname(d); last_day(d); date_trunc('week', d)
date_diff('day', d, ts); date_diff('week', d, ts); date_diff('month', ts, d); date_diff('hour', tz, ts); d + n::int
ts + interval (n) day; ts + n * interval 1 hour; tz + interval 1 day; tz - interval '1 month 2 hours'
epoch(ts - d); epoch(tz - timestamptz '2025-03-01 12:00:00'); ts - d > interval 1 day; tz at time zone 'Asia/Tokyo'
strftime(ts, 'day %-d of %B %Y, %H:%M:%S.%f'); strptime(strftime(d, '%d/%m/%Y'), '%d/%m/%Y'); ds::date; ds::timestamp
make_date(2024, id, 1); to_timestamp(n); tz::date; strptime(strftime(ts, '%H:%M'), '%H:%M')
strptime(strftime(ts, '%Y-%m-%dT%H:%M:%S'), '%Y-%m-%dT%H:%M:%S'); strptime(strftime(ts, '%I:%M %p'), '%I:%M %p')
(id, n) = (5, n); (id, n) <> (5, 7); (id, n) in ((1, 7), (5, 2)); (id, n) not in ((1, 7), (5, 2))
regexp_replace(s, '(ab|abc),', ''); array_to_string([s], '-'); [id, n, 9][-1]; [id, n, 9][id::int - 1]
[id, n][0]; [7, 8, 9][[2, 3][1]]
"""
QUERIES = [
    "select string_agg(s, '|' order by id) as a, string_agg(distinct s order by s) as b from staged",
    "select count_if(n > 0) as a, string_agg(s) as b from staged where id = 5",
    "select arg_max(s, n) as a, arg_min(id, x) as b, max(tz) - min(tz) > interval 1 day as c from staged",
    "select id from staged qualify row_number() over (order by id desc) <= 2 order by id limit 1",
    "select distinct n > 0 as up from staged qualify rank() over (order by id) < 5 order by up",
    "select distinct on (n > 0) id from staged order by n > 0 desc, x limit 2",
    "select a.id from staged a anti join staged b on a.id = b.n order by 1",
    "select k from (values ('a'), ('B'), (null)) v(k) order by k desc",
    "with recursive r(k) as (select 1 union all select k + 1 from r where k < 3) select k / 2 as h from r order by 1",
    "select id, (select max(b.x) * a.n from staged b where b.id = a.id) as m from staged a order by id",
    "select lag(x, 1, 0) over (order by n nulls first) as before from staged order by id",
    "select id, k from staged, generate_series(1, abs(n)) as t(k) order by 1, 2",
    "select quantile_cont(id, [0.5, 0.75]) as a, quantile_cont(id, [0.5]) filter (where id > 9) as b from staged",
]
ONLY_ON_POSTGRES = r"""
[s] && ['']; [s, 'a'] @> ['a', null]; list_concat(string_split(s, ','), string_split(s, 'b'))
string_split(s, ',')[n:]; string_split(s, ',')[1:n]; array_length(string_split(s, ',')[9:], 1)
j ->> chr(96 + id::int); to_json(ts)::varchar; unicode(s); sha256(s)
make_timestamptz(2025, 3, 9, id, 30, 0.5)
"""


def in_utc(found):
    """Two times in a repeated hour are never equal to Python, unless they share their zone."""
    return {key: [v.timestamp() if getattr(v, "tzinfo", None) else v for v in values] for key, values in found.items()}


@in_databases
def test_functions_of_texts_json_and_times_have_duckdbs_values(asked_asset):
    zone = "America/New_York"
    reference = table_of(dict(map(str.split, MIXED)), list(zip(*MIXED.values(), strict=True)), zone)
    expressions = [each.strip() for line in FUNCTIONS.strip().splitlines() for each in line.split(";")]

    def results(query):
        return in_utc(computed(query, expressions)) | {sql: query(sql) for sql in QUERIES}

    asset = asked_asset(asset={"partitioning": {"grain": "day", "timezone": zone}})
    found, expected = on_staged(asset, frame_of(reference), results), results(asking(reference))
    assert found == expected


@pytest.mark.parametrize("backend", ["postgres"], indirect=True)
def test_postgresql_has_further_functions_with_duckdbs_values(asked_asset):
    zone = "America/New_York"
    reference = table_of(dict(map(str.split, MIXED)), list(zip(*MIXED.values(), strict=True)), zone)
    expressions = [each.strip() for line in ONLY_ON_POSTGRES.strip().splitlines() for each in line.split(";")]
    if DUCKDB >= (2, 0):
        expressions.append("(d || ' 10:00:00 UTC+2')::timestamptz")
    # An older sqlglot does not know the function, so it is refused.
    if DUCKDB >= (2, 0) and hasattr(exp, "Cardinality"):
        expressions.append("cardinality([s])")
    queries = [
        "select v.k from staged, lateral (values (id), (n)) v(k) order by 1",
        "select id, generate_subscripts(string_split(s, ','), 1) as k from staged order by 1, 2",
    ]
    refused = ["(id, n) is null", "array_to_string([x], ',')", r"regexp_split_to_array(s, '\s*')", "j ->> ('$.' || id)"]

    def results(query):
        return in_utc(computed(query, expressions)) | {sql: query(sql) for sql in queries}

    asset = asked_asset(asset={"partitioning": {"grain": "day", "timezone": zone}})
    found = on_staged(asset, frame_of(reference), lambda query: results(query) | computed(query, refused))
    assert found == results(asking(reference)) | dict.fromkeys(refused, REFUSED)


@pytest.mark.parametrize(
    "call", ["json_object('a', id)", "time_bucket(interval 1 day, to_timestamp(id))", "strptime(id::text, '%I')"]
)
def test_a_refusal_names_a_function_as_duckdb_does(call):
    tables, sql = {"days": {"id": "INTEGER"}}, f"select {call} as x from days"
    with closing(Binder("UTC")) as binder, pytest.raises(QueryError, match=rf"^{call.partition('(')[0]}\(\) .*cannot"):
        PostgresTranslator(str).translate(
            parse_one(sql, "duckdb"), {"days": ("days", tables["days"])}, binder.describe(sql, tables), binder
        )


@in_databases
def test_a_function_that_is_not_known_to_agree_is_refused_by_name(stored_asset):
    stored_asset(name="numbers").publish([{"id": 1}])
    inputs = [{"name": "numbers", "contract": "numbers.yaml"}]
    asset = stored_asset(dependencies=inputs, asset={"sql": "select id, printf('%.2f', id / 8) as s from numbers"})
    with pytest.raises(InputError, match=r"\(\) cannot be computed on (PostgreSQL|Trino) as DuckDB computes it"):
        publish(asset.contract, DAY)
    assert asset.ids() == []
