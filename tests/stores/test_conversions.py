"""Particular values that have to change their type on the way: each stays exact, or is refused."""

import csv
import io
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_readiness_provider import publish, read
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.formats.libraries import KEEPS_NANOSECONDS
from tests.support.arrow_values import ARROW
from tests.support.project import DAY, ORDERS

BEFORE = "2025-09-12"
LARGE_ID = 123456789012345679
NANOSECONDS = 1_700_000_000_123_456_789
ELSEWHERE = duckdb.connect()


def on(*kinds):
    return pytest.mark.parametrize("backend", kinds, indirect=True)


def decimals(text, precision, scale):
    return pa.array([Decimal(text)], (pa.decimal256 if precision > 38 else pa.decimal128)(precision, scale))


def of_sql(items):
    return ELSEWHERE.sql(f"select 1 as id, {items}")


@pytest.fixture
def from_parts(project):
    """Publishes `sql` over one Parquet file for each array, and gives the column `x` as it is read back."""

    def run(*arrays, sql="select * from orders", **options):
        for index, array in enumerate(arrays):
            path = project.write(f"landing/orders/dt={DAY}/part-{index}.parquet", b"")
            pq.write_table(pa.table({"id": [index] * len(array), "x": array}), path, **options)
        project.write(f"landing/orders/dt={DAY}/_SUCCESS", "")
        landed = {"name": "orders", "path": ORDERS["path"], "marker": "_SUCCESS"}
        contract = project.contract(dependencies=[landed], asset={"sql": sql})
        publish(contract, DAY)
        return read(contract, DAY).table["x"]

    return run


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (decimals("1.2345", 38, 4), decimals("2.50", 38, 2)),
        (decimals("2.50", 38, 2), decimals("1.2345", 38, 4)),
        (pa.array([3]), pa.array([1.5])),
        (pa.array([[]]), pa.array([["a"]])),
        (pa.array([{"a": [7]}]), pa.array([{"a": [0.5]}])),
        (pa.array([2**64 - 1], pa.uint64()), pa.array([-1])),
        (decimals("12345678901234567890.5", 50, 1), decimals("1", 1, 0)),
    ],
)
def test_files_of_differing_types_keep_their_values(from_parts, first, second):
    assert from_parts(first, second).to_pylist() == first.to_pylist() + second.to_pylist()


@pytest.mark.parametrize(
    "arrays",
    [
        (pa.array([LARGE_ID]), pa.array([1.5])),
        (pa.array([{"a": [LARGE_ID]}]), pa.array([{"a": [1.5]}])),
        (decimals("9" * 36, 38, 2), decimals("1.2345", 38, 4)),
        (decimals("9" * 45, 50, 0),),
        (pa.array([{"a": 1, "b": 2}]), pa.array([{"a": 1}])),
        (pa.array([{"a": 1, "A": 2}]),),
        (pa.array([1001], pa.duration("ns")),),
    ],
)
def test_files_whose_values_no_type_holds_are_refused(from_parts, arrays):
    with pytest.raises(InputError, match=r"[Cc]olumn 'x' .*part-0\.parquet.*\. (Write|Have|Rename) "):
        from_parts(*arrays)


def test_a_column_that_cannot_be_read_exactly_is_no_bar_if_it_is_left_out(from_parts):
    arrays = decimals("9" * 45, 50, 0), pa.array([LARGE_ID]), pa.array([1.5])
    assert from_parts(*arrays, sql="select id, id * 2 as x from orders").to_pylist() == [0, 2, 4]


def test_files_that_take_turns_in_their_types_share_scans(from_parts):
    arrays = [pa.array([index], pa.int32() if index % 2 else pa.int64()) for index in range(70)]
    assert sorted(from_parts(*arrays).to_pylist()) == list(range(70))


def test_hundreds_of_small_files_keep_their_order_and_their_folders(project):
    for index in range(250):
        pq.write_table(pa.table({"id": [index]}), project.write(f"out/{DAY}/shop=s{index:03}/part.parquet", b""))
    publish(contract := project.contract(), DAY, source=str(project.root / "out" / "{partition}"))
    found = read(contract, DAY).table.select(["id", "shop"]).to_pylist()
    assert found == [{"id": index, "shop": f"s{index:03}"} for index in range(250)]


def test_int96_keeps_nanoseconds_or_far_years_and_is_refused_with_both(from_parts):
    options = {"use_deprecated_int96_timestamps": True}
    # An older Arrow writes a time before 1970 wrongly, unless it is at midnight.
    early = -1 if ARROW >= 23 else -86_400 * 10**9
    fine, far = (
        pa.array([NANOSECONDS, early], pa.timestamp("ns")),
        pa.array([datetime(9999, 12, 31), datetime(1, 1, 1)]),
    )
    assert from_parts(fine, **options).combine_chunks() == fine
    assert from_parts(far, **options).combine_chunks() == far
    with pytest.raises(InputError, match=r"Column 'x' is TIMESTAMP in .*part-1\.parquet"):
        from_parts(fine, far, **options)


@on("folder", "s3", "postgres")
def test_a_lookback_over_versions_of_differing_types(stored_asset):
    daily = stored_asset()
    first = {"id": [1], "money": decimals("1.2345", 38, 4), "n": [3], "later": [None], "took": [timedelta(hours=25)]}
    second = {"id": [2], "money": decimals("2.50", 38, 2), "n": [1.5], "later": [date(2025, 1, 1)], "took": [None]}
    daily.publish(pa.table(first), BEFORE)
    daily.publish(pa.table(second))
    sql = "select id, money, n, later, took from daily"
    upstream = {"name": "daily", "contract": "daily.yaml", "lookback": "1d"}
    week = stored_asset(name="week", dependencies=[upstream], asset={"sql": sql})
    publish(week.contract, DAY)
    expected = pa.table(first).to_pylist() + pa.table(second).to_pylist()
    assert read(week.contract, DAY).table.drop_columns("dt").sort_by("id").to_pylist() == expected


@on("folder", "postgres")
def test_a_lookback_that_would_round_an_id_is_refused(stored_asset, backend):
    daily = stored_asset()
    daily.publish([{"id": 1, "n": {"a": LARGE_ID}}], BEFORE)
    daily.publish([{"id": 2, "n": {"a": 1.5}}])
    week = stored_asset(name="week", dependencies=[{"name": "daily", "contract": "daily.yaml", "lookback": "1d"}])
    with pytest.raises(InputError, match=r"Column 'n' .*daily"):
        publish(week.contract, DAY)


@on("iceberg")
def test_a_struct_whose_fields_changed_places_is_refused_by_a_table(stored_asset):
    asset = stored_asset()
    asset.publish([{"id": 1, "at": {"lat": 48.9, "lon": 2.4}}], BEFORE)
    with pytest.raises(InputError, match=r"Column 'at' .*daily cannot hold"):
        # From a dict, an older Arrow would sort the fields by name.
        asset.publish(pa.table({"id": [2], "at": pa.StructArray.from_arrays([[12.5], [41.9]], ["lon", "lat"])}))


@on("folder", "postgres")
def test_a_sum_stays_whole_inside_a_struct_or_a_list(stored_asset):
    total = f"sum({LARGE_ID})"
    contract = stored_asset(asset={"sql": f"select 1 as id, {{'total': {total}}} as s, [{total}] as l"}).contract
    publish(contract, DAY)
    (row,) = read(contract, DAY).table.to_pylist()
    assert (row["s"], row["l"]) == ({"total": LARGE_ID}, [LARGE_ID])


@on("folder", "postgres")
def test_a_sum_past_64_bits_is_refused(project, backend):
    asset = {"store": backend.store("daily"), "sql": f"select 1 as id, [sum({2**62})] as l from range(4)"}
    with pytest.raises(InputError, match=r"Column 'l' .*DECIMAL\(38,0\)"):
        publish(project.contract(asset=asset), DAY)


@on("folder", "s3", "postgres", "postgres_table")
def test_a_difference_of_times_is_a_duration_for_gates_and_readers(stored_asset):
    asset = stored_asset("violation_count(took < interval 1 day) = 0")
    took = "timestamp '2025-01-01' - timestamp '2025-01-03 00:00:00.000001' as took"
    assert publish(asset.contract, DAY, frame=of_sql(took)).status == "published"
    expected = [-timedelta(days=2, microseconds=1)]
    assert read(asset.contract, DAY).table["took"].to_pylist() == expected
    assert [row["took"] for row in asset.backend.outside(asset.contract, DAY)] == expected


@on("folder", "s3")
def test_intervals_that_release_0_1_stored_are_read_as_durations(stored_asset, monkeypatch):
    from airflow_readiness_provider.files import workspace

    def write_as_before(session, query, target, origin):
        return session.connection.execute(f"copy ({query}) to '{target}'").fetchone()[0]

    monkeypatch.setattr(workspace, "write_parquet", write_as_before)
    contract = stored_asset().contract
    publish(contract, DAY, frame=of_sql("interval '1 day 2 milliseconds' as took, [interval 14 months] as terms"))
    (row,) = read(contract, DAY).table.to_pylist()
    assert (row["took"], row["terms"]) == (timedelta(days=1, milliseconds=2), [(14, 0, 0)])


@on("folder", "postgres")
def test_pandas_and_polars_frames_keep_their_values(stored_asset):
    contract = stored_asset().contract
    rows = [
        {"id": 1, "took": timedelta(days=45, microseconds=1), "at": datetime(2025, 1, 1, tzinfo=UTC), "text": "a"},
        {"id": 2, "took": -timedelta(seconds=1), "at": datetime(2025, 1, 1, 0, 0, 0, 1, tzinfo=UTC), "text": None},
    ]
    rows[0] |= {"money": Decimal("1.5"), "day": date(1, 1, 1), "tags": ["a", None], "point": {"x": LARGE_ID}}
    rows[1] |= {"money": Decimal("0.12345678901234567890"), "day": None, "tags": [], "point": None}
    typed = pd.DataFrame(rows).astype({"took": "timedelta64[ns]", "at": "datetime64[ns, UTC]", "text": "category"})
    lazy = pl.from_arrow(pa.Table.from_pylist(rows)).lazy()
    for frame in (typed, pd.DataFrame(rows, dtype=object), lazy):
        publish(contract, DAY, frame=frame, force=True)
        assert read(contract, DAY).table.drop_columns("dt").sort_by("id").to_pylist() == rows


def objects(*values):
    return pd.DataFrame({"id": range(len(values)), "x": pd.Series(values, dtype=object)})


@pytest.mark.parametrize(
    "frame",
    [
        objects(LARGE_ID, 1.5),
        objects(1, "1"),
        objects(*[1] * 5000, 1.5, True),
        objects(Decimal("9" * 45)),
        objects(10**45 + 1),
        objects({"a": LARGE_ID}, {"a": 0.5}),
        objects(datetime(2025, 1, 1), datetime(2025, 1, 1, tzinfo=UTC)),
        objects(pd.Timestamp(NANOSECONDS), None),
        objects(object()),
        of_sql("timetz '12:00:00+02' as x"),
        of_sql("'101'::bit as x"),
        pd.DataFrame({"id": [1], "x": pd.cut([1], [0, 2])}),
        pd.DataFrame({"id": [1], "x": np.array([1], "timedelta64[ns]")}),
        pd.DataFrame({"id": [1], "x": pd.period_range("2025-01", periods=1, freq="M")}),
        pd.DataFrame([[1, 2, 3]], columns=["id", "x", "x"]),
        pl.DataFrame({"id": [1], "x": pl.Series([object()], dtype=pl.Object)}),
        pa.table([[1], [2], [3]], names=["id", "x", "X"]),
        pa.table({"id": [1], "x": pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])])}),
        pa.table({"id": [1], "x": decimals("9" * 45, 50, 0)}).to_reader(),
    ],
)
def test_a_frame_that_would_change_is_refused(project, frame):
    with pytest.raises(
        InputError, match=r"^(Column 'x' of the frame|There are the columns 'x' and '.' in the frame,) .*\. [A-Z]"
    ):
        publish(project.contract(), DAY, frame=frame)


@on("folder", "postgres")
def test_numeric_columns_of_a_postgresql_table(stored_asset, database):
    fine, wide = Decimal("0." + "1234567890" * 3), Decimal("9" * 45)
    database.run("create table shop (id int, x numeric(60,30), dt date)")
    database.run("insert into shop values (1, %s, %s), (1, %s, %s)", [fine, DAY, wide / 10**20, BEFORE])
    contract, source = stored_asset().contract, {"conn_id": "warehouse", "table": "shop"}
    publish(contract, DAY, source=source)
    assert read(contract, DAY).table["x"].to_pylist() == [fine]
    for value in (Decimal("9" * 25 + "." + "9" * 25), Decimal("NaN")):
        database.run("update shop set x = %s where dt = %s", [value, BEFORE])
        with pytest.raises(InputError, match=r"[Cc]olumn 'x' .*view that"):
            publish(contract, BEFORE, source=source)


@on("postgres")
def test_an_array_of_arrays_is_refused(stored_asset, database):
    database.run(f"create table shop as select 1 as id, array[[1], [2]] as x, date '{DAY}' as dt")
    with pytest.raises(InputError, match=r"Column 'x' of shop holds an array of arrays"):
        publish(stored_asset().contract, DAY, source={"conn_id": "warehouse", "table": "shop"})


@on("postgres")
def test_a_numeric_without_a_declared_scale_keeps_every_digit(stored_asset, database):
    database.run(f"create table shop as select 1 as id, 1 / 3.0 / 7e12 as x, date '{DAY}' as dt")
    contract = stored_asset().contract
    publish(contract, DAY, source={"conn_id": "warehouse", "table": "shop"})
    assert [(each,) for each in read(contract, DAY).table["x"].to_pylist()] == database.run("select x from shop")


@on("folder", "postgres")
def test_the_read_command_prints_what_python_cannot_hold(stored_asset):
    asset = stored_asset()
    printed = {
        "timestamp 'infinity'": "infinity",
        "timestamptz '-infinity'": "-infinity",
        "date '12345-01-02'": "12345-01-02",
        "timestamp '0044-03-15 (BC) 10:00:00'": "-043-03-15 10:00:00.000000",
        "[date 'infinity']": "['infinity']",
        "time '24:00:00'": "24:00:00",
        "timestamp '2025-01-01 10:00:00.5'": "2025-01-01 10:00:00.500000",
        "interval 90 minutes": "1:30:00",
        "'a,' || chr(13) || '\"'": 'a,\r"',
    }
    items = ", ".join(f"{value} as v{index}" for index, value in enumerate(printed))
    publish(asset.contract, DAY, frame=of_sql(f"{items}, '' as empty, null::text as absent"))
    text = asset.cli("read", "-p", DAY).out
    assert list(csv.reader(io.StringIO(text, newline="")))[1][1:-3] == list(printed.values())
    assert text.endswith(f',"",,{DAY}\n')


@on("folder")
def test_the_read_command_prints_nanoseconds(stored_asset):
    asset = stored_asset()
    at, time = pa.array([NANOSECONDS], pa.timestamp("ns", "UTC")), pa.array([1], pa.time64("ns"))
    if not KEEPS_NANOSECONDS:
        for array in (at, time):
            with pytest.raises(InputError, match=r"Column 'x' of the frame .* DuckDB 2.0 keeps nanoseconds"):
                asset.publish(pa.table({"id": [1], "x": array}))
        return
    asset.publish(pa.table({"id": [1], "at": at, "time": time}))
    line = asset.cli("read", "-p", DAY).out.splitlines()[1]
    assert line == f"1,2023-11-14 22:13:20.123456789+00:00,00:00:00.000000001,{DAY}"


def test_a_wide_decimal_is_refused_by_name_also_as_a_files_only_column(project):
    path = project.root / "wide.parquet"
    pq.write_table(pa.table({"x": decimals("9" * 45, 50, 0)}), path)
    with pytest.raises(InputError, match=r"^Column 'x' of \S+wide.parquet is decimal256"):
        publish(project.contract("row_count > 0"), DAY, source={"path": str(path), "whole": True})


@on("postgres")
def test_a_refusal_names_the_table_that_readers_know(stored_asset):
    frame = pa.table({"id": [1], "x": pa.array([NANOSECONDS], pa.timestamp("ns"))})
    with pytest.raises(InputError, match=r"^Column 'x' of the rows for public.daily is TIMESTAMP_NS"):
        stored_asset().publish(frame)
