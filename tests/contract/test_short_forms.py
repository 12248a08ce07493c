"""Each short form is an ordinary gate once its contract has loaded. tests/stores/test_short_gates.py runs them."""

import pickle
from datetime import date
from decimal import Decimal
from enum import Enum

import pytest
from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB

from airflow_readiness_provider import Contract, Gate
from airflow_readiness_provider.contract.descriptions import describe
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.expressions.parse import Scope, parse_rule

CONTRACT = """
asset: {id: orders, owner: data, partitioning: day, store: warehouse/orders}
dependencies: [{name: shops, path: "shops/{partition}", marker: _SUCCESS}]
quality_gates:
  hard:
"""
FORMS = {
    "columns: [a, b]": ("a_b_not_null", "completeness", "null_count(a, b) = 0"),
    "columns: unit price": ("unit_price_not_null", "completeness", 'null_count("unit price") = 0'),
    "unique: [id, 007]": ("id_007_unique", "uniqueness", 'duplicate_count(id, "007") = 0'),
    "{column: code, accepted_values: [007, 1.10, 1:30, 2025-09-13, it's, 'no']}": (
        "code_accepted",
        "validity",
        "violation_count(code in ('007', '1.10', '1:30', '2025-09-13', 'it''s', 'no')) = 0",
    ),
    "{column: n, max: 1_000, min: -0.5}": ("n_in_range", "accuracy", "violation_count(n between -0.5 and 1000) = 0"),
    "{column: order, min: 0}": ("order_in_range", "accuracy", 'violation_count("order" >= 0) = 0'),
    "{column: born, max: 2025-09-13}": ("born_in_range", "accuracy", "violation_count(born <= '2025-09-13') = 0"),
    r"{column: zip, pattern: '\d{5}'}": (
        "zip_matches",
        "validity",
        r"violation_count(regexp_full_match(zip, '\d{5}')) = 0",
    ),
    "{column: shop, references: shops.a.b}": ("shop_in_shops", "consistency", 'orphan_count(shop, shops."a.b") = 0'),
    "row_count >= 10": ("row_count_at_least_10", None, "row_count >= 10"),
    "{expression: sum(a) = sum(b)}": ("sum_a_is_sum_b", None, "sum(a) = sum(b)"),
    "{name: mine, dimension: Accuracy, columns: a}": ("mine", "accuracy", "null_count(a) = 0"),
}


@pytest.fixture
def load(project):
    return lambda *gates: Contract.load(project.write("c.yaml", CONTRACT + "".join(f"    - {g}\n" for g in gates)))


def test_each_form_is_the_gate_that_it_stands_for_and_survives_a_journey(load, project):
    contract = load(*FORMS)
    assert [(each.name, each.dimension, each.expression) for each in contract.quality_gates.hard] == [*FORMS.values()]
    written_out = [Gate(name=name, dimension=kind, expression=text) for name, kind, text in FORMS.values()]
    assert list(contract.quality_gates.hard) == written_out
    (described,) = describe([contract], str)
    for copy in (
        Contract.model_validate(contract.model_dump()),
        described.restore(),
        pickle.loads(pickle.dumps(contract)),
    ):
        assert (copy.quality_gates, copy.rule_version) == (contract.quality_gates, contract.rule_version)
    assert contract.rules["gates"]["mine"] == {"expression": "null_count(a) = 0", "on_failure": "block_publish"}


def test_python_takes_its_own_values():
    status = Enum("status", {"NEW": "new"}, type=str)
    assert Gate(column="s", accepted_values=[*status, 7]).expression == "violation_count(s in ('new', '7')) = 0"
    assert Gate(columns={"b", "c", "a"}).expression == "null_count(a, b, c) = 0"
    assert "between 1e-07 and 0.10" in Gate(column="x", min=1e-7, max=Decimal("0.10")).expression
    assert ">= '2025-09-13'" in Gate(column="x", min=date(2025, 9, 13)).expression


def test_a_derived_name_outlasts_new_bounds_and_stays_short():
    assert Gate(column="x", min=0).name == Gate(column="x", min=1, max=2).name
    wide = [f"column_{index}" for index in range(1000)]
    names = {Gate(columns=wide).name, Gate(columns=wide[:-1]).name}
    assert len(names) == 2
    assert all(name.startswith("column_0_column_1_") and len(name) < 70 for name in names)


def test_any_word_of_sql_is_a_column_s_name():
    words = {*DuckDB.Tokenizer.KEYWORDS, *DuckDB.Parser.NO_PAREN_FUNCTION_PARSERS, "partition_key", "a.b", "x') or ('"}
    for word in words:
        (term,) = parse_rule(Gate(column=word.lower(), min=0).expression, Scope()).terms
        assert [each.name for each in term.args[0].find_all(exp.Column)] == [word.lower()]


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ("{column: country, accepted_values: [SE, NO]}", ".accepted_values[1]: this is read as the boolean false"),
        ("{column: a, accepted_values: [x, null]}", ".accepted_values[1]: this is read as NULL"),
        ("columns: [a, on]", ".columns[1]: this is read as the boolean true"),
        ("columns: []", ".columns: the list is empty"),
        ("columns: ''", ".columns[0]: a column's name cannot be empty"),
        ("column: a", ".column: say what to test"),
        ("{column: a, unique: true}", ".column: 'unique' names its columns itself"),
        ("{columns: [a, b], min: 0}", ".columns: 'min' tests one 'column'"),
        ("{column: a, min: 0, pattern: x}", ".pattern: 'min' and 'pattern' are two tests"),
        ("{columns: a, expression: row_count > 0}", ".expression: 'columns' and 'expression' are two tests"),
        ("max: 5", ".max: 'max' needs the 'column'"),
        ("{column: a, min: 10, max: 9}", ".max: it is below 'min'"),
        ("{column: a, min: 1, max: 2025-01-01}", ".max: give two numbers or two dates"),
        ("{column: a, min: 0 or true}", ".min: give a number, a date"),
        ("{column: a, max: 2025-02-30}", ".max: give a number, a date"),
        ("{column: a, pattern: [A-Z]}", ".pattern: expected one text or number"),
        ("{column: a, references: shops}", ".references: write INPUT.COLUMN"),
        ("{column: a, references: shop.id}", "'shop' is not an input with rows. Did you mean 'shops'?"),
        ("{column: a, accepted_value: [x]}", "Did you mean 'accepted_values'?"),
        ("sql: select * from staged", ".name: this key is required"),
        ("unique: id", ".name: the name 'id_unique' is taken"),
        ("id", "a gate is one comparison"),
    ],
)
def test_a_mistake_is_named_with_its_place(load, gate, message):
    with pytest.raises(ContractError, match=r"c\.yaml:7: quality_gates\.hard\[1\]") as raised:
        load("unique: id", gate)
    assert message in str(raised.value)
