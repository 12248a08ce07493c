"""What the type system says of two types is held against DuckDB's casts of their extreme values."""

from itertools import product

import duckdb
import pytest

from airflow_readiness_provider.schema.trees import type_tree
from airflow_readiness_provider.schema.types import holds, nearest_type

EXTREMES = {
    **{
        name: [-(2 ** (bits - 1)), 2 ** (bits - 1) - 1, 2 ** (bits - 1) - 2]
        for name, bits in {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}.items()
    },
    "UTINYINT": [255],
    "UINTEGER": [2**32 - 1],
    "UBIGINT": [2**64 - 1],
    "DECIMAL(4,0)": ["-9999"],
    "DECIMAL(19,0)": ["-" + "9" * 19],
    "DECIMAL(38,2)": ["-" + "9" * 36 + ".99"],
    "DECIMAL(38,4)": ["-" + "9" * 34 + ".9999"],
    "FLOAT": ["1e38", "0.1"],
    "DOUBLE": ["1e300", "0.1"],
    "TIMESTAMP_MS": ["9999-01-01 00:00:00.001"],
    "TIMESTAMP": ["9999-01-01 00:00:00.000001"],
    "TIMESTAMP_NS": ["2000-01-01 00:00:00.000000001"],
}


def common_type(first, second):
    """A type that holds every value of both, or None if there is none."""
    found = nearest_type(first, second)
    return found if found and holds(found, first) and holds(found, second) else None


def test_a_type_that_holds_another_gives_back_its_extremes():
    connection = duckdb.connect()
    held = [(target, found) for target, found in product(EXTREMES, repeat=2) if holds(target, found)]
    held += [(common, each) for pair in product(EXTREMES, repeat=2) if (common := common_type(*pair)) for each in pair]
    assert len(set(held)) > 80
    for target, found in set(held):
        values = f"select unnest(?)::{found} as v"
        changed = f"from ({values}) where try_cast(try_cast(v as {target}) as {found}) is distinct from v"
        assert not connection.execute(changed, [list(map(str, EXTREMES[found]))]).fetchall(), (target, found)


@pytest.mark.parametrize(
    ("first", "second", "common", "nearest"),
    [
        ("INTEGER", "FLOAT", "DOUBLE", "DOUBLE"),
        ("BIGINT", "DOUBLE", None, "DOUBLE"),
        ("UBIGINT", "BIGINT", "DECIMAL(20,0)", "DECIMAL(20,0)"),
        ("DECIMAL(38,2)", "DECIMAL(38,4)", None, "DECIMAL(38,4)"),
        ('"NULL"[]', "VARCHAR[]", "VARCHAR[]", "VARCHAR[]"),
        ("MAP(VARCHAR, BIGINT)", "MAP(VARCHAR, DOUBLE)", None, "MAP(VARCHAR, DOUBLE)"),
        ("BIGINT", "VARCHAR", None, None),
        ("TIMESTAMP", "TIMESTAMP WITH TIME ZONE", None, None),
    ],
)
def test_where_two_types_meet(first, second, common, nearest):
    for pair in ((first, second), (second, first)):
        assert (common_type(*pair), nearest_type(*pair)) == (common, nearest)


@pytest.mark.parametrize(
    "text", ["int[3][]", 'struct("a, (""b""" timestamptz, c map(text, numeric(5))[])', "enum('a)', 'b,')[]", "bytea"]
)
def test_a_type_is_spelled_as_duckdb_spells_it(text):
    spelled = duckdb.sql(f"describe select null::{text}").fetchall()[0][1]
    assert str(type_tree(text)) == str(type_tree(spelled)) == spelled
