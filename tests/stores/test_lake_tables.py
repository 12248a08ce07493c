"""A Delta or an Iceberg table among other writers: ours that race or die, and other engines' upkeep."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_readiness_provider import publish, read, stage, status
from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.contract.store import StoreSettings
from airflow_readiness_provider.errors import (
    AccessError,
    ConflictError,
    ContractError,
    DamagedLedgerError,
    InputError,
    StoreError,
)
from airflow_readiness_provider.publishing import publish as publishing
from airflow_readiness_provider.recovery.gc import Retention, gc
from airflow_readiness_provider.recovery.promote import promote
from airflow_readiness_provider.recovery.rollback import rollback
from airflow_readiness_provider.schema.rows import QueryRows
from airflow_readiness_provider.testing.project import Published
from tests.support.lake import all_ids, listed, on_delta, on_folders, on_iceberg, on_s3, table_of, whole
from tests.support.project import DAY, orders

NEXT_DAY = "2025-09-14"


def home_of(asset):
    return Path(open_asset(asset.contract).store.blobs.location(""))


def snapshot_class(asset):
    store = asset.open()[0].store
    return sys.modules[type(store.open_table()).__module__]._Snapshot


def rows_for(asset, ids, day=DAY):
    rows = [{"id": id, "amount": 0, "dt": day and date.fromisoformat(day)} for id in ids]
    return pa.Table.from_pylist(rows, whole(asset).schema)


def append(asset, ids, day=DAY):
    """As another engine would."""
    if asset.contract.asset.store.delta:
        from deltalake import write_deltalake

        write_deltalake(table_of(asset), rows_for(asset, ids, day), mode="append")
    else:
        table_of(asset).append(rows_for(asset, ids, day))


def compact(asset):
    if asset.contract.asset.store.delta:
        table_of(asset).optimize.z_order(["id"])
    else:
        table_of(asset).overwrite(whole(asset))


@pytest.fixture
def before_commit(monkeypatch):
    """Runs an action once, when a writer has read both the table and the ledger, and is about to commit."""

    def arrange(asset, action):
        snapshot = snapshot_class(asset)
        replace = snapshot.replace

        def act_first(*arguments):
            monkeypatch.setattr(snapshot, "replace", replace)
            action()
            replace(*arguments)

        monkeypatch.setattr(snapshot, "replace", act_first)

    return arrange


def die():
    raise KeyboardInterrupt


@on_folders
def test_racing_writers_leave_each_reader_one_whole_version(stored_asset):
    asset, days = stored_asset(), [DAY, DAY, NEXT_DAY, "2025-09-15"]

    def write(writer):
        for turn in range(2):
            try:
                asset.publish(orders(3, start=100 * writer + 10 * turn), days[writer])
            except ConflictError:
                assert days[writer] == DAY

    with ThreadPoolExecutor(len(days)) as threads:
        list(threads.map(write, range(len(days))))
    assert all_ids(asset) == [*asset.ids(), 210, 211, 212, 310, 311, 312]
    table, days_so_far = table_of(asset), set()
    if asset.contract.asset.store.delta:
        past = (table.load_as_version(each) or pa.table(table.scan()) for each in range(table.version() + 1))
    else:
        past = (table.scan(snapshot_id=each.snapshot_id).to_arrow() for each in table.snapshots())
    for rows in past:
        found = rows.group_by("dt").aggregate([("id", "count"), ("id", "min"), ("id", "max")]).to_pylist()
        assert all((each["id_count"], each["id_max"] - each["id_min"]) == (3, 2) for each in found)
        assert days_so_far <= (days_so_far := {each["dt"] for each in found})
    assert len(days_so_far) == 3


@on_folders
@pytest.mark.parametrize("meanwhile", ["publish", "rollback", "empty", "append", "compact"])
def test_a_slow_writer_neither_moves_the_table_back_nor_keeps_what_it_missed(stored_asset, before_commit, meanwhile):
    asset, seen = stored_asset(asset={"allow_empty": True}), []
    asset.publish(orders(2))
    if not asset.contract.asset.store.delta:
        table_of(asset).transaction().set_properties({"write.delete.isolation-level": "snapshot"}).commit_transaction()
    action, expected = {
        "publish": (lambda: asset.publish(orders(1, start=9)), [9]),
        "rollback": (lambda: asset.cli("rollback", "-p", DAY), [0, 1]),
        "empty": (lambda: asset.publish(pa.table({"id": pa.array([], pa.int64())})), []),
        "append": (lambda: append(asset, [77]), [5]),
        "compact": (lambda: compact(asset), [5]),
    }[meanwhile]
    before_commit(asset, lambda: (action(), seen.append(commits(asset))))
    asset.publish(orders(1, start=5))
    assert asset.ids() == expected
    assert commits(asset) - seen[0] == (meanwhile in ("append", "compact"))


def commits(asset):
    table = table_of(asset)
    return table.version() if asset.contract.asset.store.delta else len(table.snapshots())


@on_folders
def test_gc_first_catches_up_after_a_death_and_a_replay_commits_nothing(stored_asset, before_commit):
    asset = stored_asset()
    asset.publish(orders(1))
    before_commit(asset, die)
    with pytest.raises(KeyboardInterrupt):
        asset.publish(orders(2, start=5))
    assert (all_ids(asset), read(asset.contract, DAY).table.num_rows) == ([0], 2)
    assert len(asset.cli("gc", "--retention", "0s", "--json").json["collected"]) == 1
    before = commits(asset)
    assert (asset.cli("gc").code, commits(asset), asset.ids()) == (0, before, [5, 6])


@on_folders
def test_a_compaction_stays_and_other_changes_to_a_partition_are_undone(stored_asset):
    asset = stored_asset()
    asset.publish(orders(2))
    asset.publish(orders(2, start=5))
    own = listed(asset)
    append(asset, [77])
    append(asset, [88], NEXT_DAY)
    assert (asset.cli("gc").code, all_ids(asset)) == (0, [5, 6, 88])
    compact(asset)
    compacted = listed(asset)
    assert (asset.cli("gc").code, listed(asset), own[0] in compacted) == (0, compacted, False)
    table_of(asset).delete("id = 5")
    assert (asset.cli("gc").code, all_ids(asset)) == (0, [5, 6, 88])
    compact(asset)
    assert (asset.cli("rollback", "-p", DAY).code, all_ids(asset)) == (0, [0, 1, 88])


@on_folders
def test_gc_deletes_no_file_to_which_someone_has_restored_the_table(stored_asset):
    asset = stored_asset()
    asset.publish(orders(2))
    earlier = table_of(asset)
    asset.publish(orders(2, start=5))
    if asset.contract.asset.store.delta:
        table_of(asset).restore(earlier.version())
    else:
        table_of(asset).manage_snapshots().rollback_to_snapshot(earlier.current_snapshot().snapshot_id).commit()
    assert all_ids(asset) == [0, 1]
    assert (asset.cli("gc", "--retention", "0s").code, asset.ids(), len(asset.stored())) == (0, [5, 6], 1)


@on_delta
@pytest.mark.parametrize("grain", ["day", "week"])
def test_no_vacuum_touches_the_ledger_or_a_staged_or_kept_version(stored_asset, grain):
    asset, key = stored_asset(asset={"partitioning": grain}), "2025-09-08"
    asset.publish(orders(1), key)
    asset.publish(orders(2), key)
    Path(stage(asset.contract, key).location, "a.parquet").write_bytes(b"being written")
    (stray := Path(asset.contract.asset.store.path, "stray.parquet")).touch()
    before = set(home_of(asset).rglob("*"))
    for full in (False, True):
        table_of(asset).vacuum(0, dry_run=False, enforce_retention_duration=False, full=full)
    assert (stray.exists(), set(home_of(asset).rglob("*"))) == (False, before)
    assert (asset.cli("rollback", "-p", key).code, all_ids(asset)) == (0, [0])


@on_iceberg
def test_gc_expires_snapshots_with_their_manifests_and_no_data_file(stored_asset):
    asset = stored_asset()
    asset.publish(orders(1, start=9), NEXT_DAY)
    for count in (1, 2):
        asset.publish(orders(count))
    assert (asset.cli("gc", "--expire-snapshots").code, commits(asset)) == (0, 3)
    assert (asset.cli("gc", "--expire-snapshots", "--retention", "0s").code, commits(asset)) == (0, 1)
    table = table_of(asset)
    needed = 1 + len(table.current_snapshot().manifests(table.io))
    assert (len(list(home_of(asset).rglob("*.avro"))), all_ids(asset)) == (needed, [0, 1, 9])


@on_iceberg
def test_reruns_leave_readers_no_growing_list_of_manifests(stored_asset, monkeypatch):
    monkeypatch.setattr("airflow_readiness_provider.files.tables.iceberg.MAX_SPENT_MANIFESTS", 1)
    asset, counts = stored_asset(), []
    for start in range(5):
        asset.publish(orders(1, start))
        table = table_of(asset)
        counts.append(len(table.current_snapshot().manifests(table.io)))
    assert (max(counts), all_ids(asset)) == (2, [4])


@on_folders
def test_turning_it_on_brings_in_every_partition_that_fits(project, backend, stored_asset, caplog):
    plain = Published(project.contract(asset={"store": backend.place.store("daily")}), backend.place)
    plain.publish(orders(1), "2025-09-10")
    plain.publish([{"id": 1, "amount": "text"}], "2025-09-11")
    for start in (2, 3):
        plain.publish(orders(1, start=start), "2025-09-12")
    asset = stored_asset()
    asset.publish(orders(1, start=4))
    assert all_ids(asset) == [0, 3, 4]
    (told,) = [each.getMessage() for each in caplog.records if each.levelname == "ERROR"]
    assert told.startswith("2025-09-11 is missing from the new table")
    refused = asset.cli("gc")
    assert refused.code != 0
    assert "lack the live version, which `readiness status` does not show. Column 'amount'" in refused.err
    asset.publish(orders(1, start=1), "2025-09-11")
    assert (asset.cli("rollback", "-p", "2025-09-12").code, all_ids(asset)) == (0, [0, 1, 2, 4])
    if asset.contract.asset.store.delta:
        assert table_of(asset).vacuum(full=True) == []
        with pytest.raises(Exception, match="minimum retention"):
            table_of(asset).vacuum(168, full=True)
        home = home_of(asset)
        shutil.rmtree(home / "_delta_log")
        for name in ("ledger", "current", "data"):
            shutil.move(home / name, home / "_readiness" / name)
    else:
        backend.catalog.drop_table(asset.contract.asset.store.iceberg.table)
    assert (asset.cli("gc", "-p", DAY).code, all_ids(asset)) == (0, [0, 1, 2, 4])


@on_folders
def test_a_contract_without_the_key_reads_and_writes_nothing_until_the_table_is_gone(project, backend, stored_asset):
    store = {"store": backend.place.store("daily")}
    stale = project.contract(asset=store)
    for count in (1, 2):
        publish(stale, DAY, frame=pa.Table.from_pylist(orders(count)))
    publish(stale, DAY, frame=pa.Table.from_pylist(orders(3)), shadow="always")
    place = stage(stale, DAY)
    pq.write_table(pa.table({"id": [7]}), f"{place.location}/a.parquet")
    asset = stored_asset()

    def turn_on():
        asset.publish(orders(1, start=5), NEXT_DAY)
        return QueryRows("select 8 as id")

    context = open_asset(stale)
    day = context.partition(DAY)
    with pytest.raises(ContractError, match="keeps a table"):
        publishing.publish(context, day, publishing.Request(rows=turn_on))
    own = asset.contract.asset.store
    other = {"path": own.path, "delta": not own.delta}
    before = asset.kinds()
    for write in (
        lambda: publish(stale, DAY, frame=pa.Table.from_pylist(orders(1))),
        lambda: publish(project.contract(asset={"store": other}), DAY, frame=pa.Table.from_pylist(orders(1))),
        lambda: stage(stale, DAY),
        lambda: rollback(open_asset(stale), day),
        lambda: list(promote(open_asset(stale), [day])),
        lambda: gc(open_asset(stale), day, Retention(retention="0s")),
    ):
        with pytest.raises(ContractError, match=r"Give asset\.store `(delta: true|iceberg: \{catalog: lake, )"):
            write()
    assert asset.kinds() == before
    with pytest.raises(ContractError, match="keeps a table") as error:
        publish(stale, DAY, staged=place.version)
    assert (status(stale, DAY).state, read(stale, DAY).table.num_rows, all_ids(asset)) == ("normal", 2, [0, 1, 5])
    shutil.rmtree(str(error.value).rpartition("delete ")[2].removesuffix("."))
    assert publish(stale, DAY, staged=place.version).status == "published"


@on_delta
def test_a_store_that_began_with_delta_gives_it_up(project, stored_asset):
    asset = stored_asset()
    asset.publish(orders(1))
    path = Path(asset.contract.asset.store.path)
    shutil.rmtree(path / "_delta_log")
    for name in ("ledger", "current", "data"):
        shutil.move(path / "_readiness" / name, path / name)
    plain = project.contract(asset={"store": str(path)})
    assert (read(plain, DAY).table.num_rows, publish(plain, DAY, frame=pa.Table.from_pylist(orders(2))).status) == (
        1,
        "published",
    )


@on_delta
def test_a_column_changes_its_type_by_shadows_and_a_new_table(stored_asset):
    asset = stored_asset()
    for day in (DAY, NEXT_DAY):
        asset.publish(pa.table({"id": [1], "x": [1], "n": pa.array([1], pa.int32())}), day)
    asset = stored_asset(asset={"columns": {"n": "BIGINT"}})
    for day in (DAY, NEXT_DAY):
        asset.publish([{"id": 2, "x": "text", "n": 2**40}], day, shadow="always")
    shutil.rmtree(Path(asset.contract.asset.store.path, "_delta_log"))
    assert asset.cli("promote", "-p", f"{DAY}..{NEXT_DAY}").code == 0
    assert whole(asset).select(["x", "n"]).to_pylist() == [{"x": "text", "n": 2**40}] * 2


@on_folders
def test_a_table_that_is_ahead_of_a_restored_ledger_stops_gc_until_the_repair(stored_asset, tmp_path):
    asset = stored_asset()
    asset.publish(orders(1))
    for name in ("ledger", "current"):
        shutil.copytree(home_of(asset) / name, tmp_path / "backup" / name)
    asset.publish(orders(2))
    home = home_of(asset)
    for name in ("ledger", "current"):
        shutil.rmtree(home / name)
        shutil.copytree(tmp_path / "backup" / name, home / name)
    with pytest.raises(DamagedLedgerError, match=r"table .* shows it"):
        asset.publish(orders(3))
    assert (asset.cli("repair-ledger").code, asset.cli("gc", "--retention", "0s").code) == (0, 0)
    assert all_ids(asset) == [0, 1]
    asset.publish(orders(3))
    assert asset.ids() == [0, 1, 2]


@on_folders
def test_a_foreign_table_is_not_written(stored_asset, backend, tmp_path):
    asset, rows = stored_asset(), pa.table({"id": [7], "dt": [date.fromisoformat(DAY)]})
    store = asset.contract.asset.store
    if store.delta:
        from deltalake import write_deltalake

        write_deltalake(store.path, rows, partition_by=["dt"])
    else:
        backend.catalog.create_namespace(backend.namespace)
        backend.catalog.create_table(store.iceberg.table, rows.schema, f"file://{tmp_path}/theirs").append(rows)
    before = commits(asset)
    with pytest.raises(ContractError, match="nothing is written to it"):
        asset.publish(orders(1))
    assert (asset.kinds(), all_ids(asset), commits(asset)) == ([], [7], before)


@on_folders
def test_a_rule_that_nobody_would_check_stops_the_publish(stored_asset):
    asset = stored_asset()
    asset.publish(orders(1))
    if asset.contract.asset.store.delta:
        table_of(asset).alter.add_constraint({"small": "id < 5"})
    else:
        table_of(asset).update_spec().add_identity("id").commit()
    with pytest.raises(ContractError, match="Undo"):
        asset.publish(orders(1, start=9))
    assert all_ids(asset) == [0]


@on_folders
def test_readers_need_no_extra_and_a_writer_is_told_which(stored_asset, backend, project, monkeypatch):
    asset, extra = stored_asset(), backend.kind.removeprefix("folder_")
    for count in (3, 2):
        asset.publish(orders(count))
    monkeypatch.delitem(sys.modules, f"airflow_readiness_provider.files.tables.{extra}")
    monkeypatch.setitem(sys.modules, {"delta": "deltalake", "iceberg": "pyiceberg"}[extra], None)
    downstream = project.contract(name="next", dependencies=[{"name": "daily", "contract": "daily.yaml"}])
    assert (status(asset.contract, DAY).state, publish(downstream, DAY).rows) == ("normal", 2)
    with pytest.raises(ContractError, match=rf"Install 'airflow-readiness-provider\[{extra}\]'"):
        asset.publish(orders(1))


@on_folders
def test_a_library_that_is_too_old_is_refused_before_anything_is_stored(stored_asset, backend, monkeypatch):
    asset = stored_asset()
    if asset.contract.asset.store.delta:
        monkeypatch.delitem(sys.modules, "airflow_readiness_provider.files.tables.delta", raising=False)
        monkeypatch.delattr("deltalake.transaction.RemoveAction")
    else:
        monkeypatch.setattr("pyiceberg.__version__", "0.9.1")
    with pytest.raises(ContractError, match=r"too old\. Install"):
        asset.publish(orders(1))
    assert asset.kinds() == []


@on_delta
def test_a_delta_store_is_taken_for_neither_a_plain_store_nor_a_folder_of_files(stored_asset, project):
    asset = stored_asset()
    asset.publish(orders(1))
    path = asset.contract.asset.store.path
    with pytest.raises(InputError, match="is a Delta table"):
        publish(project.contract(name="copy"), DAY, source={"path": path, "whole": True})
    with pytest.raises(ContractError, match="delta: true"):
        status(project.contract(asset={"store": path}), DAY)


@pytest.mark.parametrize(
    ("store", "message"),
    [
        ({"path": "a", "delta": True, "iceberg": {"catalog": "c", "table": "n.t"}}, "only one of delta and iceberg"),
        ({"path": "s3://b/a", "delta": True, "glue": {"database": "d", "table": "t"}}, "only one of glue and delta"),
        ({"path": "a%20b", "delta": True}, "without %"),
        ({"path": "a", "iceberg": {"catalog": "c", "table": "t"}}, "lacks its namespace"),
        ({"path": "a", "iceberg": {"catalog": "postgresql://me:word@host", "table": "n.t"}}, "pyiceberg.yaml"),
        ({"conn_id": "c", "table": "t", "delta": True}, "no meaning for the type 'postgres'"),
    ],
)
def test_mistakes_in_the_settings(project, store, message):
    with pytest.raises(ContractError, match=message):
        project.contract(asset={"store": store})


def test_the_table_goes_along_to_a_store_root_on_s3(project, monkeypatch):
    monkeypatch.setenv("AIRFLOW__READINESS__STORE_ROOT", "s3://bucket/root")
    store = project.contract(asset={"store": {"path": "daily", "delta": True}}).asset.store
    assert (store.path, store.delta) == ("s3://bucket/root/daily", True)
    assert StoreSettings.model_validate(store.model_dump()) == store


@on_iceberg
def test_a_catalog_that_is_unknown_or_down_stops_the_publish_without_its_password(stored_asset, monkeypatch):
    asset = stored_asset()
    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__URI", "sqlite://me:hunter2@127.0.0.1:9/lake")
    with pytest.raises(StoreError, match="the Iceberg table") as error:
        asset.publish(orders(1))
    assert "hunter2" not in str(error.value)
    monkeypatch.delenv("PYICEBERG_CATALOG__LAKE__URI")
    with pytest.raises(ContractError, match="PYICEBERG_CATALOG__LAKE__URI"):
        asset.publish(orders(1))
    assert asset.kinds() == []


@on_s3
def test_the_connections_keys_alone_are_used_and_none_is_written_or_told(stored_asset, backend, monkeypatch, capfd):
    asset, minio = stored_asset(), backend.minio
    monkeypatch.setenv("AWS_SESSION_TOKEN", "of-another-role")
    asset.publish(orders(1))
    monkeypatch.delenv("AWS_SESSION_TOKEN")
    assert asset.ids() == [0]
    bucket = backend.place.bucket
    for each in minio.client.list_objects_v2(Bucket=bucket)["Contents"]:
        assert minio.password.encode() not in minio.client.get_object(Bucket=bucket, Key=each["Key"])["Body"].read()
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", minio.connection(login="AKIAWRONG", password="wrong-secret"))
    with pytest.raises(AccessError) as error:
        asset.open()[0].store.open_table().load()
    told = "".join((str(error.value), *capfd.readouterr()))
    assert [each for each in ("AKIAWRONG", "wrong-secret", minio.password) if each in told] == []


@on_s3
def test_the_connections_encryption_is_applied_or_refused(stored_asset, backend, monkeypatch):
    asset, minio = stored_asset(), backend.minio
    extra = json.loads(minio.connection())["extra"]
    extra["service_config"] = {"s3": {"extra_args": {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "lake"}}}
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", minio.connection(extra=extra))
    if not asset.contract.asset.store.delta:
        with pytest.raises(ContractError, match="cannot send ServerSideEncryption"):
            asset.publish(orders(1))
        return
    asset.publish(orders(1))
    commit = minio.client.head_object(Bucket=backend.place.bucket, Key=f"stores/daily/_delta_log/{1:020}.json")
    assert commit["ServerSideEncryption"] == "aws:kms"
