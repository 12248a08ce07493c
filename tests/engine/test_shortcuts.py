"""Every shortcut gives exactly what the plain query gives."""

import math
import tempfile
from contextlib import contextmanager
from unittest.mock import Mock, patch

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_readiness_provider import Partitioning
from airflow_readiness_provider.engine import shortcuts, uniqueness
from airflow_readiness_provider.engine.session import Session
from airflow_readiness_provider.expressions.parse import Scope, parse_rule
from airflow_readiness_provider.expressions.terms import Measured
from airflow_readiness_provider.gates.measure import Meter, scan
from airflow_readiness_provider.partitioning.partitions import ALL
from airflow_readiness_provider.schema.rows import FileRows, RowFile

SCHEMA = pa.schema({"n": pa.int64(), "wide": pa.int64(), "u": pa.uint32(), "x": pa.float64(), "s": pa.string()})
TERMS = {
    "nulls": [
        "null_count(n)",
        "null_count(x)",
        "null_count(n, s)",
        "null_count(n + wide)",
        "count(s)",
        "count(distinct s)",
    ],
    "ranges": [
        "violation_count(n between -3 and 9)",
        "violation_count(n > -3 and n < 9)",
        "violation_count(n >= 0)",
        "violation_count(n <> 4)",
        "violation_count(n <= -3 or n >= 9)",
        "violation_count(u < 100)",
        "violation_count(n > 0 and wide > 0)",
        "violation_count(n between 0 and wide)",
        "violation_count(x between -5 and 5)",
    ],
    "values": [
        "violation_count(s in ('a', 'b'))",
        "violation_count(s in ('a', null))",
        "violation_count(regexp_matches(s, '^[ab]$'))",
        "violation_count(coalesce(s, '') <> '')",
    ],
    "keys": [f"duplicate_count({key})" for key in ("n", "wide", "u", "x", "s", "n, s", "x, s", "lower(s)")],
}
BY_TEXT = {text: parse_rule(f"{text} = 0", Scope()).terms[0] for texts in TERMS.values() for text in texts}


def column(*values):
    return st.sampled_from([None, *values])


rows = st.fixed_dictionaries(
    {
        "n": column(-3, 0, 4, 8, 9, 10),
        "wide": column(-(2**62), 0, 2**62),
        "u": column(0, 7, 2**32 - 1),
        "x": column(0.0, -0.0, 1.5, 7.0, math.nan, math.inf),
        "s": column("a", "A", "b", "", "é"),
    }
)
# Rows are repeated so that a dictionary pays off, as it does in large files.
tables = st.builds(
    lambda listed, times: pa.Table.from_pylist(listed * times, SCHEMA),
    st.lists(rows, min_size=1, max_size=6),
    st.sampled_from([1, 150]),
)
writers = st.sampled_from(["duckdb", "arrow", "no statistics", "some statistics"])


def write(table, path, writer):
    if writer == "duckdb":
        with duckdb.connect() as connection:
            connection.from_arrow(table).write_parquet(path)
    else:
        statistics = {"arrow": True, "no statistics": False, "some statistics": ["n", "x"]}[writer]
        pq.write_table(table, path, write_statistics=statistics, row_group_size=max(2, table.num_rows // 2))


@contextmanager
def staged(*parts):
    with tempfile.TemporaryDirectory() as folder, Session("UTC") as session, patch.object(shortcuts, "MIN_ROWS", 0):
        for index, (table, writer) in enumerate(parts):
            write(table, f"{folder}/{index}.parquet", writer)
        session.define("staged", FileRows(tuple(RowFile(f"{folder}/{index}.parquet") for index in range(len(parts)))))
        meter = Meter(session, ALL, Partitioning(grain="none"))
        yield session, {text: meter.bind(term) for text, term in BY_TEXT.items()}


def assert_exact(session, terms):
    quick = session.shortcuts("staged", list(terms.values()))
    plain = scan(session, "staged", list(terms.values()))
    assert {str(term): found for term, found in quick.items()} == {str(term): plain[term] for term in quick}
    return quick, plain


@settings(max_examples=40)
@given(st.lists(st.tuples(tables, writers), min_size=1, max_size=2), st.sampled_from([0, uniqueness.MAX_BYTES]))
def test_shortcuts_equal_the_plain_query_and_nan_is_never_skipped(parts, byte_map):
    with staged(*parts) as (session, terms), patch.object(uniqueness, "MAX_BYTES", byte_map):
        _, plain = assert_exact(session, terms)
    floats = [x for table, _ in parts for x in table["x"].to_pylist() if x is not None]
    expected = Measured(sum(not -5 <= x <= 5 for x in floats), len(floats))
    assert plain[terms["violation_count(x between -5 and 5)"]] == expected


def test_a_condition_compares_the_rows_for_which_it_has_an_answer():
    table = pa.Table.from_pylist([{"n": 4, "x": 1.5, "s": "b"}, {"n": -9, "wide": 1, "s": "a"}, {"u": 1}], SCHEMA)
    with staged((table, "arrow")) as (session, terms):
        for term in (term for term in terms.values() if term.kind == "violation_count"):
            query = f"select count({term.args[0].sql('duckdb')}) from staged"
            assert [(scan(session, "staged", [term])[term].compared,)] == session.connection.execute(query).fetchall()


@settings(max_examples=12)
@given(tables, st.sampled_from(["hash({})", "hash({}) % 3"]))
def test_hashes_that_spill_or_collide_still_count_exactly(table, hashed):
    small = patch.multiple(uniqueness, RUN=2, _BATCH=100, hash_of=lambda keys: f"({hashed.format(keys)})::ubigint")
    with staged((table, "arrow")) as (session, terms), small:
        keys = {text: terms[text] for text in TERMS["keys"]}
        assert len(assert_exact(session, keys)[0]) == len(keys)


@pytest.mark.parametrize("writer", ["duckdb", "arrow"])
def test_each_shortcut_is_taken_where_it_applies(writer, monkeypatch):
    table = pa.Table.from_pylist(
        [{"n": n % 9, "wide": n // 2 * 40, "u": 1, "x": 1.0, "s": "ab"[n % 2]} for n in range(900)], SCHEMA
    )
    ways = {name: Mock(wraps=getattr(uniqueness, name)) for name in ("by_byte_map", "by_bitmap")}
    for name, way in ways.items():
        monkeypatch.setattr(uniqueness, name, way)
    with staged((table, writer)) as (session, terms):
        quick, _ = assert_exact(session, terms)
    taken = {text for text, term in terms.items() if term in quick}
    assert taken >= {"null_count(n, s)", "count(s)", *TERMS["ranges"][:3], *TERMS["values"], *TERMS["keys"]}
    assert [[call.args[2] for call in way.call_args_list] for way in ways.values()] == [['("n")'], ['("wide")']]


@pytest.mark.parametrize("bounds", [(1, 4), (0, 3)])
def test_wrong_statistics_give_no_answer_from_the_byte_map(bounds):
    assert uniqueness.by_byte_map(duckdb.connect(), "range(5)", "range", bounds) is None
