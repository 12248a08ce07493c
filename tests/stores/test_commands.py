"""The choices that `rollback`, `gc` and `diff` make. They are the same on every store, so the folder stands for all."""

import shutil
from collections import Counter
from datetime import timedelta

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_readiness_provider.engine.session import Session
from airflow_readiness_provider.files.ledger import FileLedger
from airflow_readiness_provider.governance.diff import RowDiff, shared_columns
from airflow_readiness_provider.publishing.commit import begin
from airflow_readiness_provider.recovery.gc import Retention, gc
from airflow_readiness_provider.schema.rows import FrameRows, Input
from tests.support.project import DAY, orders

on_folder = pytest.mark.parametrize("backend", ["folder"], indirect=True)


@on_folder
def test_each_rollback_goes_one_step_back_and_never_returns_to_what_was_undone(stored_asset):
    asset = stored_asset()
    assert "no live version" in asset.cli("rollback", "-p", DAY).err
    first = asset.publish(orders(1))
    asset.publish(orders(2))
    asset.publish(orders(3))
    assert (asset.cli("rollback", "-p", DAY).code, asset.ids()) == (0, [0, 1])
    asset.publish(orders(4))
    assert (asset.cli("rollback", "-p", DAY).code, asset.ids()) == (0, [0, 1])
    assert (asset.cli("rollback", "-p", DAY, "--reason", "bad join").code, asset.ids()) == (0, [0])
    assert "is its first" in asset.cli("rollback", "-p", DAY).err
    assert asset.cli("rollback", "-p", DAY, "--to", first.version, "--json").json["status"] == "unchanged"
    last = asset.cli("history", "-p", DAY, "--json").json["entries"][-1]
    assert (last["kind"], last["reason"], last["metrics"]) == ("rolled_back", "bad join", {"row_count": 1})


@on_folder
def test_gc_takes_abandoned_staging_data_and_shadows_only_when_asked(stored_asset):
    asset = stored_asset()
    live, shadow = asset.publish(orders(1)), asset.publish(orders(2), shadow="always")
    context, partition = asset.open(shift=timedelta(days=-2))
    dead, _ = begin(context, partition, context.log(partition).head().inputs)
    with context.store.workspace(partition, [], {}) as workspace:
        workspace.stage(dead, FrameRows(pa.table({"id": [1]})))
    kinds = asset.kinds()
    assert dead in asset.cli("gc", "--dry-run").out
    assert (asset.kinds(), asset.stored()) == (kinds, {live.version, shadow.version, dead})
    asset.cli("gc", "--retention", "0s")
    assert asset.stored() == {live.version, shadow.version}
    asset.cli("gc", "--retention", "0s", "--shadows")
    assert asset.stored() == {live.version}
    assert asset.cli("gc", "--retention", "soon").code == 2


@on_folder
def test_gc_leaves_versions_that_a_restored_ledger_does_not_know(stored_asset, backend, tmp_path):
    asset, ledger = stored_asset(), backend.root / "daily/ledger"
    first = asset.publish(orders(1))
    shutil.copytree(ledger, tmp_path / "backup")
    second = asset.publish(orders(2))
    shutil.rmtree(ledger)
    shutil.copytree(tmp_path / "backup", ledger)
    assert "damaged" in asset.cli("gc", "--retention", "0s").err
    # Without the pointer, nothing names the entries that the backup lacks.
    shutil.rmtree(backend.root / "daily/current")
    assert asset.cli("gc", "--retention", "0s", "--json").json["unknown"] == [second.version]
    assert asset.stored() == {first.version, second.version}


@on_folder
def test_a_version_that_is_served_again_while_gc_decides_gets_a_new_retention(stored_asset, monkeypatch):
    asset, append = stored_asset(), FileLedger.append
    first, second = (asset.publish(orders(count), shift=timedelta(days=-30)) for count in (1, 2))

    def overtaken(*arguments):
        monkeypatch.setattr(FileLedger, "append", append)
        for version in (first.version, second.version):
            assert asset.cli("rollback", "-p", DAY, "--to", version).code == 0
        return append(*arguments)

    monkeypatch.setattr(FileLedger, "append", overtaken)
    assert gc(*asset.open(), Retention()).collected == ()
    assert (asset.stored(), asset.kinds()[-1]) == ({first.version, second.version}, "rolled_back")


@on_folder
def test_diff_prefers_a_waiting_version_and_explains_itself_to_people(stored_asset):
    asset = stored_asset("row_count < 3")
    assert asset.cli("diff", "-p", DAY).code == 1
    live = asset.publish([{"id": 1, "unit price": 1}])
    assert asset.cli("diff", "-p", DAY, "--json").json["rows"]["added"] == 1
    rejected = asset.publish([{"id": id, "unit price": "free"} for id in (1, 2, 3)])
    shown = asset.cli("diff", "-p", DAY, "--key", "ID").out
    for part in (
        f"{rejected.version} (rejected, 3 rows)",
        "column unit price: BIGINT -> VARCHAR",
        "gate g0: 1 -> 3",
        'changed {"id": 1} {"unit price": "1"} -> {"unit price": "free"}',
    ):
        assert part in shown
    found = asset.cli("diff", "-p", DAY, "--from", rejected.version, "--json").json
    assert (found["after"]["version"], found["key"], found["rows"]["removed"]) == (live.version, [], 3)
    assert "Did you mean 'id'?" in asset.cli("diff", "-p", DAY, "--key", "idd").err


@on_folder
def test_diff_shows_no_sensitive_key_and_no_gate_value_taken_from_a_sensitive_column(stored_asset):
    gates = ("duplicate_count(ssn) = 0", "max(ssn) > 0", "within_band(min(ssn), 'recent', 0.1)")
    asset = stored_asset(*gates, asset={"sensitive": ["SSN"]})
    for amount in (1, 2):
        asset.publish([{"ssn": 987654321, "amount": amount}])
    result = asset.cli("diff", "-p", DAY, "--json")
    assert result.json["samples"] == [{"change": "changed", "key": {}, "before": {"amount": 1}, "after": {"amount": 2}}]
    assert "987654321" not in result.out


ROWS = st.lists(st.tuples(st.sampled_from([1, 2, 3, None]), st.sampled_from([0.5, float("nan"), None])), max_size=8)


@settings(max_examples=25)
@given(ROWS, ROWS)
def test_row_counts_agree_with_counting_by_hand_over_nulls_nans_and_repeated_keys(before, after):
    schema, types = pa.schema({"id": pa.int64(), "x": pa.float64()}), {"id": "BIGINT", "x": "DOUBLE"}
    inputs = [
        Input(name, FrameRows(pa.Table.from_pylist([{"id": id, "x": x} for id, x in rows], schema)))
        for name, rows in (("before", before), ("after", after))
    ]
    columns = shared_columns(types, types)
    with Session("UTC", inputs) as session:
        found = RowDiff(columns, columns[:1], frozenset()).run(session, len(after), 10)
    old, new = (Counter((id, str(x)) for id, x in rows) for rows in (before, after))
    gone, come = (Counter(id for id, _ in rows.elements()) for rows in (old - new, new - old))
    assert dict(found.rows) == {
        "added": (come - gone).total(),
        "removed": (gone - come).total(),
        "changed": (gone & come).total(),
        "unchanged": (old & new).total(),
    }
    assert {each.key["id"] for each in found.samples} == {*gone, *come}
