"""Whatever the format lets a footer say, the gates find what they find in the same files without statistics."""

import importlib.util
import math
import random
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_readiness_provider import Partitioning
from airflow_readiness_provider.engine import shortcuts
from airflow_readiness_provider.engine.footers import Footers
from airflow_readiness_provider.engine.session import Session
from airflow_readiness_provider.expressions.parse import Scope, parse_rule
from airflow_readiness_provider.expressions.syntax import parse_sql
from airflow_readiness_provider.expressions.terms import Measured
from airflow_readiness_provider.gates.measure import Meter, scan
from airflow_readiness_provider.partitioning.partitions import ALL
from airflow_readiness_provider.schema.rows import FileRows, RowFile
from tests.support import footers

SPARK = sorted((Path(__file__).parents[1] / "data" / "spark_output").glob("dt=*/part-*.parquet"))
# In each column, signed and unsigned order differ, or bounds can be other than the values.
COLUMNS = {
    "n": (pa.int64(), [3, 9, 40]),
    "u": (pa.uint32(), [7, 9, 2**32 - 1]),
    "x": (pa.float64(), [3.0, 5.0, math.nan]),
    "y": (pa.float64(), [3.0, 5.0, 8.0]),
    "s": (pa.string(), ["abc", "aé", "éa"]),
    "d": (pa.decimal128(20, 2), [Decimal("1.27"), Decimal("1.28"), Decimal("-1")]),
}


def by_duckdb(table, path):
    with duckdb.connect() as connection:
        connection.from_arrow(table).write_parquet(str(path))


def by_polars(table, path):
    pytest.importorskip("polars").from_arrow(table).write_parquet(path, row_group_size=len(table) // 2)


def by_arrow(table, path):
    pq.write_table(table, path, row_group_size=len(table) // 2, write_page_index=True)


WRITERS = [by_arrow, by_duckdb, *([by_polars] if importlib.util.find_spec("polars") else [])]


def some_rows(dice):
    """A column has at most two values in a file, and they repeat, so that a dictionary pays off."""
    columns = {}
    for name, (kind, values) in COLUMNS.items():
        first, second = dice.sample(values, 2)
        columns[name] = pa.array([first, dice.choice([second, second, None])] * 60, kind)
    return pa.table(columns)


def findings(rows, oracle=False):
    """Each gate's term over each column, and the rows that filters keep."""
    with Session("UTC") as session:
        if any(file.columns for file in rows.files):
            session.define("staged", rows)
        else:
            session.define_lazily("staged", session.open_lazily(rows))
        terms, queries = ["row_count"], []
        for name, kind in session.columns("staged").items():
            terms += [f"{call}({name})" for call in ("null_count", "count", "min", "max", "duplicate_count")]
            texts = f"select distinct {name}::varchar from staged where {name} is not null"
            values = sorted(text for (text,) in session.connection.execute(texts).fetchall())
            literals = [text if "INT" in kind else f"'{text}'" for text in (values[0], values[-1])]
            terms += [f"violation_count({name} {test})" for test in (f">= {literals[1]}", f"in ({literals[0]})")]
            counts = (f"(select count(*) from staged where {name} = {each})" for each in literals)
            last = f"(select {name} from staged order by 1 desc limit 1)"
            queries += [*counts, last, f"(select max({name}) from staged)"]
        meter = Meter(session, ALL, Partitioning(grain="none"))
        parsed = [parse_rule(f"{text} = 0", Scope()).terms[0] for text in terms]
        found = meter.measure(parsed)
        if oracle:
            plain = scan(session, "staged", [meter.bind(term) for term in parsed])
            found = {term: plain[meter.bind(term)] for term in parsed}
        assert all(isinstance(each, Measured) for each in found.values())
        (kept,) = session.fetch(parse_sql("select " + ", ".join(f"{q} as q{n}" for n, q in enumerate(queries))))
        measured = {str(term): repr(found[term]) for term in parsed}
        return measured | {query: repr(kept[f"q{place}"]) for place, query in enumerate(queries)}


def assert_unmoved(paths, folder, **added):
    bare = [folder / f"bare-{index}.parquet" for index in range(len(paths))]
    for path, target in zip(paths, bare, strict=True):
        footers.rewrite(path, footers.absent, target)
    given, expected = (FileRows(tuple(RowFile(str(path), **added) for path in each)) for each in (paths, bare))
    assert findings(given) == findings(expected, oracle=True)


@pytest.fixture(autouse=True)
def every_shortcut(monkeypatch):
    monkeypatch.setattr(shortcuts, "MIN_ROWS", 0)


@pytest.mark.parametrize("writer", WRITERS)
def test_footers_as_their_writers_leave_them(writer, tmp_path):
    writer(some_rows(random.Random(1)), path := tmp_path / "one.parquet")
    assert_unmoved([path], tmp_path, constant=("dt", "2025-09-13", "DATE"))


@pytest.mark.parametrize("change", footers.CHANGES[1:])
def test_footers_as_the_format_allows_them(change, tmp_path):
    dice = random.Random(change.__name__)
    paths = [tmp_path / f"{writer.__name__}.parquet" for writer in WRITERS]
    for path, writer in zip(paths, WRITERS, strict=True):
        writer(some_rows(dice), path)
        footers.rewrite(path, change, chosen=lambda: dice.random() < 0.9)
    assert_unmoved(paths, tmp_path)


def test_sparks_footers_beside_a_column_from_a_folder(tmp_path):
    assert len(SPARK) == 4
    assert_unmoved(SPARK, tmp_path, columns=(("shop", "7"),))


def test_files_of_different_layouts(tmp_path):
    tables = [
        pa.table({"n": pa.array([-1, None], pa.int8()), "m": [1, 1]}),
        pa.table({"M": [2, None], "n": pa.array([7, 2**32 - 1], pa.uint32()), "added": [1, 2]}),
    ]
    paths = [tmp_path / f"{index}.parquet" for index in range(2)]
    for table, path in zip(tables, paths, strict=True):
        pq.write_table(table, path)
    footers.rewrite(paths[1], footers.ancient)
    assert_unmoved(paths, tmp_path)
    facts = Footers.read(paths, dict.fromkeys(("n", "m", "added"), "BIGINT")).columns
    assert {name: (each.nulls, each.bounds) for name, each in facts.items()} == {"n": (1, None)}
