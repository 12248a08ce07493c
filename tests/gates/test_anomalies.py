"""What `anomaly_count` says of each kind of fault, and that it is silent on clean rows."""

import copy
import json

import pytest

from airflow_readiness_provider.gates.learning import contents
from airflow_readiness_provider.ledger.details import without_values
from tests.support.learning import Pupil, day, orders_sql

TAUGHT = 15
FAULTS = [
    ("country", "if(i % 100 < 3, null, {})", "3% of `country` is NULL; usually none"),
    (
        "country",
        "if(i % 50 = 0, 'XX', {})",
        "2% of `country` is a value never seen before, such as `'XX'`",
    ),
    ("country", "replace({}, 'JP', 'US')", "The share of `'JP'` in `country` is 0%; usually"),
    ("note", "coalesce({}, 'gift')", "None of `note` is NULL; usually"),
    ("amount", "{} * 100", "The typical size of `amount` is 2,"),
    ("amount", "if(i = 7, 1e6, {})", "The largest size of `amount` is 1,000,000"),
    ("amount", "if(i % 20 = 0, -{}, {})", "5% of `amount` is negative; usually none"),
    ("amount", "if(i % 20 = 0, 0, {})", "5% of `amount` is 0; usually none"),
    ("amount", "if(i % 20 = 0, 'nan'::double, {})", "5% of `amount` is NaN or infinite"),
    ("amount", "{}::varchar", "`amount` holds texts; usually numbers"),
    ("amount", None, "`amount` is missing"),
    ("id", "{} - i % 2", "50% of `id` repeats an earlier value"),
    ("sku", "if(i % 20 = 0, replace({}, '-', ''), {})", "5% of `sku` has an unusual form, such as `'a9'`"),
    ("sku", "lower({})", "None of the values of `sku` hold a capital letter; usually all"),
    ("title", "if(i % 20 = 0, 'N/A', {})", "of `title`"),
    ("title", "replace({}, 'é', 'Ã©')", "of the values of `title` look wrongly encoded"),
    ("title", "{} || ' '", "All of the values of `title` begin or end with a space"),
    ("title", "{} || 'abcdefghij'", "The typical length of `title` is 20; usually 10"),
    ("seen_at", "{} - interval 1 day", "All of `seen_at` lies before the partition; usually none"),
    ("seen_at", "if(i % 20 = 0, timestamp '1970-01-01', {})", "5% of `seen_at` lies before 1970-01-03 or after 2059"),
    ("seen_at", "if(i % 20 = 0, timestamp '9999-12-31', {})", "5% of `seen_at` lies before 1970-01-03 or after 2059"),
    ("seen_at", "({} - interval 1 day)::timestamp_ns", "All of `seen_at` lies before the partition"),
    ("id", "-{}", "All of `id` is negative"),
    ("id", "if(i = 0, 0, {}) * (i % 100 > 0)::int", "of `id`"),
    ("token", "if(i % 10 = 0, left({}, 8), {})", "`token`"),
    *(
        ("title", f"if(i % 20 = 0, '{word.encode().decode(codec)}' || {{}}, {{}})", "of `title` look wrongly encoded")
        for word, codec in (("東京", "latin-1"), ("서울", "cp1252"), ("αβγ", "latin-1"), ("سلام", "latin-1"))
    ),
    ("country", "if(i % 10 = 0, 'a' || chr(10) || '`b', {})", "such as `'a\\n'b'`"),
    ("paid", "false", "in `paid` is "),
]


def taught(pupil, days=TAUGHT, rows=600):
    pupil.said = [pupil.judge(day(n), orders_sql(n, rows), teach=True) for n in range(days)]
    return pupil


@pytest.fixture(scope="module")
def shared_pupil():
    return taught(Pupil())


@pytest.fixture
def pupil(shared_pupil):
    own = copy.copy(shared_pupil)
    own.taught = list(own.taught)
    return own


pytestmark = pytest.mark.xdist_group("anomalies")


def test_ids_times_and_a_new_year_raise_no_alarm(pupil):
    assert [each.status for each in pupil.said] == ["SKIPPED"] * 7 + ["PASS"] * (TAUGHT - 7)
    assert pupil.said[6].actual == "too little history: 6 of the 7 earlier partitions that it needs"


@pytest.mark.parametrize(("column", "change", "words"), FAULTS)
def test_a_fault_is_named_and_no_other_column_is(pupil, column, change, words):
    result = pupil.judge(day(TAUGHT), orders_sql(TAUGHT, **{column: change}))
    assert (result.status, result.value) == ("WARN", 1), result.actual
    assert words in result.actual
    assert f"`{column}`" in without_values(result).actual
    assert "`'" not in without_values(result).actual


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("from ({0}) limit 400", "400 rows; usually 600"),
        ("from ({0}) limit 0", "0 rows; usually 600"),
        ("from ({0}) where id % 50 > 0 union all from ({0}) where id % 50 = 1", "2% of the rows repeat another"),
    ],
)
def test_a_fault_of_whole_rows_is_named(pupil, sql, words):
    assert words in pupil.judge(day(TAUGHT), sql.format(orders_sql(TAUGHT))).actual


def test_a_repeated_fault_is_caught_again_and_a_lasting_one_is_learned(pupil):
    changed = {"country": "if(i % 10 = 0, null, {})", "amount": "{} * 3"}
    found = [pupil.judge(day(n), orders_sql(n, **changed), teach=True).value for n in range(TAUGHT, TAUGHT + 5)]
    assert found == [2, 2, 2, 2, 0]


def test_an_accepted_change_passes_at_once_and_other_faults_still_show(pupil):
    changed = {"country": "if(i % 10 = 0, 'BR', {})", "amount": "{} * 100", "note": None, "sku": "lower({})"}
    assert pupil.judge(day(TAUGHT), orders_sql(TAUGHT, **changed), teach=True, accepted=True).value == 4
    after = TAUGHT + 1
    assert pupil.judge(day(after), orders_sql(after, **changed)).actual.startswith("nothing unusual")
    assert pupil.judge(day(after), orders_sql(after, **changed | {"amount": "{}"})).value == 1
    assert pupil.judge(day(after), orders_sql(after, **changed | {"country": "if(i % 10 = 0, 'XX', {})"})).value == 1


def test_a_small_partition_has_a_wider_range():
    pupil = taught(Pupil(), rows=30)
    assert not any(each.failed for each in pupil.said)
    nulls = [f"if(i < {count}, null, {{}})" for count in (1, 15)]
    assert [pupil.judge(day(TAUGHT), orders_sql(TAUGHT, 30, sku=each)).value for each in nulls] == [0, 1]


def test_categories_that_come_and_go_and_names_with_the_month_raise_few_alarms():
    def sql(number):
        source = f"select 's' || i % 20 as source, 'export_{day(number)[:7]}.csv' as file from range(2000) numbers(i)"
        return f"from ({source}) where hash(source || '/{number}') % 100 >= 7"

    pupil = Pupil("anomaly_count(source, file) = 0")
    said = [pupil.judge(day(number), sql(number), teach=True).actual for number in range(30)]
    assert sum("`" in each for each in said) <= 2, said


def test_long_categories_are_told_apart_by_their_ends():
    def sql(ending):
        return f"select repeat('x', 80) || i % 3 || '{ending}' as url from range(100) numbers(i)"

    pupil = Pupil()
    for number in range(7):
        pupil.judge(day(number), sql("a"), teach=True)
    assert [pupil.judge(day(7), sql(ending)).value for ending in "ab"] == [0, 1]


def test_only_the_named_columns_are_watched(pupil):
    named = Pupil("anomaly_count(COUNTRY, sku) <= 1")
    named.taught = pupil.taught
    faults = {"amount": None, "title": "null::text", "country": "null::text"}
    results = [named.judge(day(TAUGHT), orders_sql(TAUGHT, **faults, sku=each)) for each in ("{}", "'x'", None)]
    assert [(each.status, each.value) for each in results] == [("PASS", 1), ("WARN", 2), ("UNKNOWN", None)]
    assert "no column 'sku'" in results[2].actual


def test_of_a_sensitive_column_only_counts_are_taken_and_watched():
    pupil = taught(Pupil(asset={"sensitive": ["country", "amount"]}), days=8)
    kept = pupil.taught[-1].metrics
    assert not {"values(country)", "values(amount)"} & kept.keys()
    assert "size" not in kept["counts(amount)"]
    result = pupil.judge(day(8), orders_sql(8, country="if(i % 2 = 0, 'secret' || i % 7, {})", amount="-{}"))
    assert result.value == 2
    assert "secret" not in result.model_dump_json()


def test_without_samples_no_category_is_kept_or_quoted():
    pupil = taught(Pupil("anomaly_count(country) = 0", samples=0), days=8)
    assert "JP" not in json.dumps(pupil.taught[-1].metrics)
    actual = pupil.judge(day(8), orders_sql(8, country="if(i % 10 = 0, 'XX', {})")).actual
    assert actual == "10% of `country` is a value never seen before; usually none"


def test_a_sample_finds_repeated_rows_and_a_key_is_counted_in_full(monkeypatch):
    monkeypatch.setattr(contents, "SAMPLE_ROWS", 500)
    pupil = taught(Pupil(), days=8, rows=10_000)
    assert 400 < pupil.taught[-1].metrics["counts(sku)"]["seen"] < 600
    assert pupil.said[-1].status == "PASS"
    found = pupil.judge(day(8), orders_sql(8, 10_000, id="{} - (i % 100 = 1)::int"))
    assert found.actual == "1% of `id` repeats an earlier value; usually none"
    twice = f"with t as ({orders_sql(8, 10_000)}) from t where id % 10 > 0 union all from t where id % 10 = 1"
    assert "of the rows repeat another" in pupil.judge(day(8), twice).actual


def test_the_allowance_is_shared_among_many_columns():
    def wide(number, times=1):
        factors = {c: f"{(5, 1000)[c % 2]} * {times if c == 57 else 1}" for c in range(60)}
        values = [f"hash(i || '/{number}/{c}') % {factor} as c{c}" for c, factor in factors.items()]
        return f"select {', '.join(values)} from range(200) numbers(i)"

    pupil = Pupil()
    assert not any(pupil.judge(day(n), wide(n), teach=True).failed for n in range(9))
    assert pupil.judge(day(9), wide(9, 100)).actual.startswith("The typical size of `c57` is")
