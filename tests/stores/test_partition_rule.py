"""A publish takes all of its partition's rows, and changes nothing that any other partition reads as.

Each row is made from an instant, which says where it belongs. Its partition column spells that instant in one way.
"""

import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import product

import duckdb
import pyarrow as pa
import pytest
from sqlglot import exp

from airflow_readiness_provider import publish
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import UsageError
from airflow_readiness_provider.partitioning.column import PartitionColumn
from airflow_readiness_provider.partitioning.partitions import Partitioning
from airflow_readiness_provider.sources.rows import RowSource, source_rows
from tests.support.backends import on_every_store

GRAINS = ("15m", "hour", "6h", "day", "week", "month")
MOMENTS = [
    ("UTC", "2026-01-01 00:00"),
    ("Asia/Kolkata", "2025-08-31 18:30"),
    ("America/New_York", "2025-03-09 07:00"),  # The clock skips an hour,
    ("America/New_York", "2025-11-02 06:00"),  # or repeats one,
    ("Europe/Berlin", "2025-10-26 01:00"),
    ("Australia/Lord_Howe", "2025-04-05 15:00"),  # or half of one,
    ("Australia/Lord_Howe", "2025-10-04 15:30"),
    ("America/Sao_Paulo", "2018-11-04 03:00"),  # or skips midnight,
    ("America/Havana", "2025-11-02 05:00"),  # or has it twice.
]
SQL_TYPES = {
    "instant": "timestamptz",
    "wall": "timestamp",
    "date": "date",
    "key": "varchar(40)",
    "digits": "bigint",
    "day digits": "bigint",
    "day text": "varchar(40)",
    "time text": "varchar(40)",
}


@dataclass(frozen=True)
class Case:
    """Five partitions around a moment. The middle three are published."""

    grain: str
    moment: tuple[str, str]
    spelling: str

    @cached_property
    def partitioning(self):
        return Partitioning(grain=self.grain, timezone=self.moment[0])

    @cached_property
    def partitions(self):
        middle = self.partitioning.containing(datetime.fromisoformat(self.moment[1]).replace(tzinfo=UTC))
        return [self.partitioning.shift(middle, step) for step in range(-2, 3)]

    def rows(self, partition):
        """At the partition's first and last second, and in between."""
        start, end, first = partition.start, partition.end, 10 * self.partitions.index(partition)
        instants = (start, start + (end - start) / 2, end - timedelta(seconds=1))
        return [{"id": id, "dt": self.spelled(each, partition)} for id, each in enumerate(instants, first)]

    def ids(self, partition):
        return [row["id"] for row in self.rows(partition)]

    @property
    def all_rows(self):
        return [row for each in self.partitions for row in self.rows(each)]

    def spelled(self, instant, partition):
        wall = instant.astimezone(self.partitioning.zone).replace(tzinfo=None, fold=0)
        without_offset = partition.key[:-5] if "T" in partition.key and self.moment[0] != "UTC" else partition.key
        return {
            "instant": instant,
            "wall": wall,
            "date": wall.date(),
            "key": partition.key,
            "digits": int("".join(filter(str.isdigit, without_offset))),
            "day digits": int(f"{wall:%Y%m%d}"),
            "day text": str(wall.date()),
            "time text": str(wall),
        }[self.spelling]

    def must_work(self, partition):
        """Otherwise it may be refused."""
        if self.spelling in ("wall", "digits"):
            edges = (partition.start, partition.end - timedelta(seconds=1))
            walls = [each.astimezone(self.partitioning.zone) for each in edges]
            return all(each.replace(fold=0).utcoffset() == each.replace(fold=1).utcoffset() for each in walls)
        if self.spelling in ("date", "day digits"):
            return self.grain in ("day", "week", "month")
        return self.spelling in ("instant", "key") or (self.spelling, self.grain) == ("day text", "day")

    def create_in(self, run, table, kind=None):
        values = ", ".join(f"({row['id']}, {literal(row['dt'])})" for row in self.all_rows)
        run(f"create table {table} (id bigint, dt {kind or SQL_TYPES[self.spelling]})")
        run(f"insert into {table} values {values}")


CASES = [Case(*each) for each in product(GRAINS, MOMENTS, SQL_TYPES)]


def literal(value):
    return str(value) if isinstance(value, int) else f"'{value}'"


def drawn(seed, each):
    """So many cases of each spelling."""
    rng = random.Random(seed)
    return [case for way in SQL_TYPES for case in rng.sample([c for c in CASES if c.spelling == way], each)]


def test_every_type_selects_exactly_a_partitions_rows_or_says_that_it_cannot():
    connection = duckdb.connect()
    for number, case in enumerate(CASES):
        case.create_in(connection.execute, f"t{number}")
        column = PartitionColumn.of(exp.column("dt"), SQL_TYPES[case.spelling], case.partitioning)
        for partition in case.partitions[1:4]:
            holds, unclear = column.holds(partition), column.unclear(partition) or exp.false()
            both = f"list(id order by id) filter ({holds.sql('duckdb')}), bool_or({unclear.sql('duckdb')})"
            ids, refused = connection.execute(f"select {both} from t{number}").fetchone()
            assert (refused and not case.must_work(partition)) or (ids, refused) == (case.ids(partition), False), case


def test_every_time_on_the_clock_has_a_partition_even_if_the_clock_skips_it():
    connection = duckdb.connect()
    for case in (each for each in CASES if each.spelling == "wall"):
        connection.execute(f"set timezone = '{case.moment[0]}'")
        column, middle = PartitionColumn.of(exp.column("dt"), "TIMESTAMP", case.partitioning), case.partitions[2]
        first, last = (each.replace(tzinfo=None) for each in (middle.start - timedelta(1), middle.end + timedelta(1)))
        inside = f"dt::timestamptz >= '{middle.start}' and dt::timestamptz < '{middle.end}'"
        clear = f"not ({(column.unclear(middle) or exp.false()).sql('duckdb')})"
        wrong = f"({inside}) <> ({column.holds(middle).sql('duckdb')}) and {clear}"
        walls = f"range(timestamp '{first}', timestamp '{last}', interval 5 minute) as t(dt)"
        assert connection.execute(f"select dt from {walls} where {wrong}").fetchall() == [], case


def check_source(conn_id, table, case):
    asset = AssetRef(id="any", partitioning=case.partitioning, store="unused")
    for partition in case.partitions[1:4]:
        try:
            rows = source_rows(RowSource(conn_id=conn_id, table=table), asset, partition).fetch().read_all()
        except UsageError as error:
            assert not case.must_work(partition), (case, error)
            assert "'dt'" in str(error) and table in str(error)
        else:
            assert sorted(rows["id"].to_pylist()) == case.ids(partition), case


def test_a_source_table_gives_all_of_a_partitions_rows_or_is_refused(shop):
    for number, case in enumerate(drawn(shop.kind, 4)):
        if case.spelling != "instant" or shop.kind == "postgres":
            kind = "datetime" if (case.spelling, shop.kind) == ("wall", "mariadb") else None
            case.create_in(shop.run, f"t{number}", kind)
            check_source("shop", f"t{number}", case)


def test_a_source_table_on_trino_gives_all_of_a_partitions_rows_or_is_refused(lakehouse):
    kinds = {"instant": "timestamp(6) with time zone", "wall": "timestamp(6)", "key": "varchar", "digits": "bigint"}
    for number, (spelling, kind) in enumerate(kinds.items()):
        case = Case(GRAINS[number + 1], MOMENTS[3], spelling)
        values = ", ".join(f"({row['id']}, cast({literal(row['dt'])} as {kind}))" for row in case.all_rows)
        lakehouse.run(f"create table t{number} as select * from (values {values}) as t(id, dt)")
        check_source("lakehouse", f"t{number}", case)


def served(asset, partitions):
    """The ids of each partition for this package's readers. Outside readers must see those, and no others."""
    ours, backend = {}, asset.backend
    for partition in partitions:
        context, _ = asset.open(partition.key)
        live = context.log(partition).live()
        ours[partition] = sorted(context.store.read(live).read_all()["id"].to_pylist()) if live else []
    if backend.kind.startswith("postgres"):
        table = asset.contract.asset.store.table
        exists = backend.database.run(f"select to_regclass('{table}')") != [(None,)]
        outside = [id for (id,) in backend.database.run(f"select id from {table}")] if exists else []
    else:
        outside = [row["id"] for each in partitions for row in backend.outside(asset.contract, each.key)]
    assert sorted(outside) == sorted(id for ids in ours.values() for id in ids)
    return ours


@on_every_store
def test_neighbours_published_in_any_order_each_read_as_exactly_their_rows(stored_asset, backend, database):
    rng = random.Random(backend.kind)
    cases = drawn(backend.kind, 2 if backend.kind == "postgres_table" else 1)
    for number, case in enumerate(cases[1:2] if backend.kind == "iceberg" else cases):
        case.create_in(database.run, f"source{number}")
        asset = stored_asset(name=f"a{number}", asset={"partitioning": case.partitioning.model_dump(exclude_none=True)})
        order = rng.sample(case.partitions[1:4], 3)
        expected = {each: [] for each in order}
        for turn, partition in enumerate([*order, order[0]]):
            # The republish has a row fewer, so that a row that stayed behind would show.
            rows, from_table = case.rows(partition)[turn // 3 :], turn < 3 and rng.random() < 0.5
            given = {"source": {"conn_id": "warehouse", "table": f"source{number}"}} if from_table else {}
            try:
                status = publish(asset.contract, partition.key, **given or {"frame": pa.Table.from_pylist(rows)}).status
            except UsageError as error:
                status = str(error)
            if status == "published":
                expected[partition] = [row["id"] for row in rows]
            else:
                assert not case.must_work(partition), (case, status)
        assert served(asset, order) == expected, case


@on_every_store
def test_an_asset_without_a_grain_is_replaced_whole_whatever_its_column_holds(stored_asset, backend, database):
    case = Case("day", MOMENTS[0], "date")
    case.create_in(database.run, "source")
    asset = stored_asset(asset={"partitioning": {"grain": "none"}})
    asset.publish([case.all_rows[0] | {"id": 99}], "all")
    publish(asset.contract, source={"conn_id": "warehouse", "table": "source"})
    assert asset.ids("all") == [row["id"] for row in case.all_rows]


@pytest.mark.parametrize("backend", ["folder", "postgres"], indirect=True)
def test_hours_with_a_column_of_dates_lose_nothing_where_the_store_keeps_them_apart(stored_asset):
    case, asset = Case("hour", MOMENTS[0], "date"), stored_asset(asset={"partitioning": {"grain": "hour"}})
    for partition in case.partitions[2:]:
        asset.publish(case.rows(partition), partition.key)
    assert served(asset, case.partitions[2:]) == {each: case.ids(each) for each in case.partitions[2:]}
