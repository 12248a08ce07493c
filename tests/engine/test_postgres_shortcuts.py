"""On PostgreSQL too, every shortcut gives exactly what the plain query gives."""

import random
import threading
from contextlib import contextmanager
from unittest.mock import patch

import pyarrow as pa
import pytest

from airflow_readiness_provider.backends.postgres import shortcuts
from airflow_readiness_provider.errors import StoreError
from airflow_readiness_provider.expressions.parse import Scope, parse_rule
from airflow_readiness_provider.expressions.terms import Unmeasured
from airflow_readiness_provider.gates.measure import Meter, scan
from airflow_readiness_provider.schema.rows import FrameRows
from tests.engine.test_shortcuts import SCHEMA, TERMS
from tests.support.processes import until
from tests.support.project import DAY

TEXTS = [*(text for texts in TERMS.values() for text in texts), "sum(n)", "avg(wide)", "violation_rate(s ilike 'a')"]
SOUND = {"n": 0, "wide": 0, "u": 7, "x": 1.5, "s": "a"}
OTHERS = {"n": [-3, 4, 10], "wide": [2**62], "u": [2**32 - 1], "x": [-0.0, 7.0, float("nan")], "s": ["A", "", "é"]}


@pytest.fixture
def staged(project, database, monkeypatch):
    monkeypatch.setattr(shortcuts, "MIN_ROWS", 0)
    asset = project.contract(asset={"store": {"conn_id": "warehouse", "table": "public.orders"}}).asset

    @contextmanager
    def staged(rows, texts):
        partition = asset.partitioning.parse(DAY)
        with asset.store.open(asset).workspace(partition, [], {}) as workspace:
            workspace.stage("20250913T000000-00000000", FrameRows(pa.Table.from_pylist(rows, SCHEMA)))
            meter = Meter(workspace, partition, asset.partitioning)
            yield meter, [meter.bind(parse_rule(f"{text} = 0", Scope()).terms[0]) for text in texts]

    return staged


def assert_exact(meter, terms):
    """Gives the terms that no shortcut answered."""
    quick, plain = meter.engine.shortcuts("staged", terms), scan(meter.engine, "staged", terms)
    assert {str(term): found for term, found in quick.items()} == {str(term): plain[term] for term in quick}
    return {str(term) for term in terms if term not in quick}


def test_rows_with_faults_and_nulls(staged):
    dice = random.Random(0)
    rows = [
        {name: dice.choice([None, *OTHERS[name]]) if dice.random() < 0.2 else value for name, value in SOUND.items()}
        for _ in range(200)
    ]
    with staged(rows, TEXTS) as (meter, terms):
        assert all(each.startswith("duplicate_count") for each in assert_exact(meter, terms))
        # With a list that holds NULL no row is sound, so the gates are also taken a few at a time.
        for _ in range(4):
            assert_exact(meter, dice.sample(terms, 6))


def test_sound_rows_with_unique_keys_and_hashes_that_collide(staged):
    rows = [SOUND | {"wide": index, "s": f"a{index}"} for index in range(50)] + [SOUND | {"wide": 50, "s": None}]
    keys = ["duplicate_count(s)", "duplicate_count(n, s)"]
    with staged(rows, ["null_count(n)", "violation_count(x < 2)", "duplicate_count(wide)", *keys]) as (meter, terms):
        assert assert_exact(meter, terms) == set()
        with patch.object(shortcuts, "hash_of", lambda values: f"length({values[-1]})"):
            assert len(assert_exact(meter, terms)) == len(keys)


def test_a_gate_that_fails_to_run_takes_no_other_with_it(staged):
    with staged([SOUND], ["null_count(n)", "violation_count(cast(s as integer) > 0)"]) as (meter, terms):
        assert [isinstance(each, Unmeasured) for each in meter.measure(terms).values()] == [False, True]


def test_a_cancel_reaches_the_count_of_keys(staged, database, monkeypatch):
    monkeypatch.setattr(shortcuts, "hash_of", lambda values: "pg_sleep(60)::text")
    sleeping = "select 1 from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()"
    with staged([SOUND], ["duplicate_count(s)"]) as (meter, terms):

        def cancel():
            until(lambda: database.run(sleeping), "the count to run")
            meter.engine._warehouse.cancel()

        threading.Thread(target=cancel).start()
        with pytest.raises(StoreError):
            meter.measure(terms)
