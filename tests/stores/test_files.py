"""What the folder and S3 have in common: the race to append, the pointer, and versions that are no longer whole."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path
from threading import Barrier

import pytest

from airflow_readiness_provider import read
from airflow_readiness_provider.errors import ContractError, StoreError
from airflow_readiness_provider.files.store import FileStore
from airflow_readiness_provider.testing.faults import Fault, attempt
from tests.stores.taps import TAPS
from tests.support.project import DAY, orders

pytestmark = pytest.mark.parametrize("backend", ["folder", "s3"], indirect=True)


def test_one_of_many_writers_wins_each_entry(stored_asset):
    ledger, start = stored_asset().open()[0].store.ledger, Barrier(6)
    assert ledger.head("race") is None

    def append(number, writer):
        start.wait()
        return ledger.append("race", number, str(writer))

    with ThreadPoolExecutor(6) as pool:
        for number in range(1, 11):
            won = list(pool.map(partial(append, number), range(6)))
            assert (sum(won), ledger.head("race")) == (1, str(won.index(True)))


@pytest.mark.parametrize("hint", ["1", "-1", "Infinity", "", "{"])
def test_the_head_is_found_when_the_hint_lags_or_is_unreadable(stored_asset, hint):
    store = stored_asset().open()[0].store
    for number in (1, 2, 3):
        store.ledger.append("log", number, f"entry {number}")
    store.blobs.replace("ledger/log/hint.json", hint)
    assert store.ledger.head("log") == "entry 3"


def test_a_writer_that_pauses_at_any_step_never_moves_the_pointer_back(stored_asset):
    asset = stored_asset()
    context, _ = asset.open()
    blobs, newest = context.store.blobs, count(1)
    for at in count(1):
        ledger, seen = [next(newest)], []

        def latest(ledger=ledger, seen=seen):
            # The ledger answers first and the pointer is read second, so a pause can lie between the two.
            answer = ledger[-1]
            if len(ledger) > 1 and seen:
                seen.append(blobs.read(f"current/{DAY}.json"))
            else:
                blobs.read("a call to pause at")
            return answer, str(answer)

        def overtake(ledger=ledger, seen=seen, latest=latest):
            ledger.append(next(newest))
            blobs.point(DAY, latest)
            seen.append(blobs.read(f"current/{DAY}.json"))

        fault = Fault("pause", at, overtake)
        attempt(context, TAPS[context.asset.store.kind], lambda _, latest=latest: blobs.point(DAY, latest), fault)
        assert {*seen, blobs.read(f"current/{DAY}.json")} == {str(ledger[-1])}
        if not fault.fired:
            break
    assert at > 3


def test_gc_moves_outside_readers_on_before_it_deletes_their_version(stored_asset, monkeypatch):
    asset, delete, seen = stored_asset(), FileStore.delete, []
    asset.publish(orders(1))

    def fail(store, key):
        raise StoreError("It is down.")

    with monkeypatch.context() as patch, pytest.raises(StoreError, match="is committed, but readers"):
        patch.setattr(FileStore, "sync_readers", fail)
        asset.publish(orders(2))
    assert len(asset.backend.outside(asset.contract, DAY)) == 1
    monkeypatch.setattr(FileStore, "delete", lambda *given: (delete(*given), seen.append(asset.ids())))
    assert asset.cli("gc", "--retention", "0s").code == 0
    assert seen == [[0, 1]]


def test_a_version_with_a_lost_file_is_neither_read_nor_rolled_back_to(stored_asset):
    asset = stored_asset()
    first, second = asset.publish(orders(1)), asset.publish(orders(2))
    store = asset.open()[0].store
    store.delete(DAY, first.version)
    assert "is not whole" in asset.cli("rollback", "-p", DAY).err
    assert asset.ids() == [0, 1]
    store.delete(DAY, second.version)
    with pytest.raises(StoreError, match="is not whole"):
        read(asset.contract, DAY)
    asset.publish(orders(3))
    assert asset.ids() == [0, 1, 2]


def test_two_assets_cannot_share_a_store(stored_asset, backend):
    stored_asset().publish(orders(1))
    with pytest.raises(ContractError, match=r"belongs to mart\.daily"):
        stored_asset(name="other", asset={"store": backend.store("daily")}).publish(orders(2))


def test_the_documented_reader_gets_the_live_version(stored_asset, minio, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", minio.user)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", minio.password)
    page, names, asset = (Path(__file__).parents[2] / "docs/stores.md").read_text(), {}, stored_asset()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    for rows in (orders(1), orders(2)):
        asset.publish(rows)
    store = asset.contract.asset.store
    server = f"?region=us-east-1&scheme=http&endpoint_override={minio.endpoint.removeprefix('http://')}"
    assert names["read_partition"](store.path + server * (store.kind == "s3"), DAY)["id"].to_pylist() == [0, 1]
