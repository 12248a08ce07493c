"""What `stage` and `publish(staged=)` promise on every store."""

from datetime import timedelta
from functools import partial
from itertools import count

import pytest

from airflow_readiness_provider import publish, stage, status
from airflow_readiness_provider.errors import (
    ConflictError,
    FrozenError,
    InputChangedError,
    UnavailableError,
    UsageError,
)
from airflow_readiness_provider.publishing import publish as publishing
from airflow_readiness_provider.publishing.stage import Staged
from airflow_readiness_provider.recovery.gc import Retention, gc
from airflow_readiness_provider.testing.faults import Fault, attempt
from airflow_readiness_provider.testing.scenarios import GATE, Witness, ids_of
from tests.stores.taps import TAPS
from tests.support.jobs import add_ids
from tests.support.project import DAY, ORDERS, orders

on_every_store = pytest.mark.parametrize(
    "backend", ["folder", "s3", "postgres", "postgres_table", "iceberg", "mysql"], indirect=True
)
on_folder = pytest.mark.parametrize("backend", ["folder"], indirect=True)
COLUMNS = {"columns": {"id": "BIGINT", "dt": "DATE"}}


def job(asset, ids, **options):
    place = stage(asset.contract, DAY, **options)
    add_ids(asset, place, ids)
    return place.version


@on_every_store
def test_a_good_version_goes_live_a_bad_one_does_not_and_an_abandoned_one_is_collected(stored_asset):
    asset = stored_asset(GATE, asset=COLUMNS)
    place, (context, partition) = stage(asset.contract, DAY), asset.open()
    good, places = place.version, context.store.places
    add_ids(asset, place, [7])
    assert places.count(partition, good) == 1
    places.empty(partition, good)
    assert places.count(partition, good) == 0
    add_ids(asset, place, [1, 2])
    assert asset.ids() == []
    for _ in range(2):
        outcome = publish(asset.contract, DAY, staged=good)
        assert (outcome.status, outcome.version, outcome.rows) == ("published", good, 2)
    bad, abandoned = job(asset, [-1, 3]), job(asset, [4])
    assert publish(asset.contract, DAY, staged=bad).status == "blocked"
    assert asset.ids() == [1, 2]

    assert gc(*asset.open(), Retention()).collected == ()
    assert asset.stored() == {good, bad, abandoned}
    gc(*asset.open(shift=timedelta(days=8)), Retention())
    assert asset.stored() == {good}
    with pytest.raises(UsageError, match="gc has collected it"):
        publish(asset.contract, DAY, staged=abandoned)


@pytest.mark.parametrize("backend", ["folder", "s3", "postgres", "mysql"], indirect=True)
def test_a_rejected_version_is_gated_again_from_all_of_the_jobs_rows(stored_asset):
    aside = {"expression": GATE, "on_failure": "quarantine", "max_share": 0.5}
    asset = stored_asset(aside, "row_count > 5", asset=COLUMNS)
    version = job(asset, [-1, 1, 2])
    assert publish(asset.contract, DAY, staged=version).status == "blocked"

    asset = stored_asset(aside, "row_count > 1", asset=COLUMNS)
    outcome = publish(asset.contract, DAY, staged=version)
    assert (outcome.status, outcome.rows, outcome.quarantined) == ("published", 2, 1)
    assert asset.ids() == [1, 2]


@pytest.mark.parametrize("backend", ["folder", "s3", "postgres_table"], indirect=True)
def test_two_publishes_of_one_version_both_succeed_with_each_row_once(stored_asset, after_gates):
    asset = stored_asset({"expression": GATE, "on_failure": "quarantine", "max_share": 0.5}, asset=COLUMNS)
    version = job(asset, [-1, 1, 2])
    after_gates(lambda: publish(asset.contract, DAY, staged=version))
    assert publish(asset.contract, DAY, staged=version).status == "published"
    assert (asset.ids(), asset.kinds()) == ([1, 2], ["staged", "published"])


def publish_staged(context, *, version, batch):
    return publishing.publish(context, context.partition(DAY), publishing.Request(staged=version, reason=str(batch)))


@pytest.mark.parametrize(
    ("backend", "mode"), [("folder", "error"), ("folder", "kill"), ("s3", "outage")], indirect=["backend"]
)
def test_a_publish_that_is_stopped_at_any_call_needs_no_new_job(stored_asset, backend, mode):
    asset = stored_asset(GATE, asset=COLUMNS)
    context, _ = asset.open()
    witness = Witness(asset, context)
    for at in count(1):
        operation, fault = partial(publish_staged, version=job(asset, ids_of(at)), batch=at), Fault(mode, at)
        witness.check(attempt(context, TAPS[backend.kind], operation, fault))
        operation(context)
        assert witness.check() == ids_of(at)
        if not fault.fired:
            break
    assert at > 3
    witness.check_nothing_is_left_behind()


@on_folder
def test_the_pins_and_the_base_are_those_of_the_stage(stored_asset, project):
    asset = stored_asset(dependencies=[ORDERS])
    with pytest.raises(UnavailableError, match="inputs are not ready"):
        stage(asset.contract, DAY)
    assert asset.kinds() == ["not_ready"]

    project.land(orders(2))
    outdated = job(asset, [1])
    project.land(orders(3), version="v2")
    with pytest.raises(InputChangedError):
        publish(asset.contract, DAY, staged=outdated)

    slow, quick = job(asset, [2]), job(asset, [3])
    publish(asset.contract, DAY, staged=quick)
    with pytest.raises(ConflictError, match="Another writer"):
        publish(asset.contract, DAY, staged=slow)
    publish(asset.contract, DAY, staged=job(asset, [4]))
    with pytest.raises(ConflictError, match="is replaced"):
        publish(asset.contract, DAY, staged=quick)
    assert asset.ids() == [4]


@on_folder
def test_a_fallback_names_its_input_and_replaces_a_sound_version_only_by_force(stored_asset, project):
    asset = stored_asset(dependencies=[ORDERS | {"on_late": "previous", "max_age": "2d"}])
    earlier, today = project.land(orders(1), "2025-09-12"), project.land(orders(1))
    publish(asset.contract, DAY, staged=job(asset, [1]))
    (today / "_manifest.json").unlink()

    place = stage(asset.contract, DAY, past_deadline=True)
    add_ids(asset, place, [2])
    assert (place.degraded, place.inputs) == (True, {"orders": (str(earlier),)})
    assert (publish(asset.contract, DAY, staged=place).status, asset.ids()) == ("not_ready", [1])
    assert publish(asset.contract, DAY, staged=place, force=True).degraded
    assert (status(asset.contract, DAY).state, asset.ids()) == ("degraded", [2])


@on_folder
def test_the_commands_stage_and_publish_and_shadows_and_freezes_keep_their_meaning(stored_asset):
    asset = stored_asset()
    first = job(asset, [1])
    assert asset.cli("hold", "--reason", "audit").code == 0
    with pytest.raises(FrozenError):
        publish(asset.contract, DAY, staged=first)
    assert asset.cli("release", "--reason", "done").code == 0
    assert asset.cli("publish", "-p", DAY, "--staged", first, "--json").json["status"] == "published"

    place = asset.cli("stage", "-p", DAY, "--json").json
    add_ids(asset, Staged.model_validate(place), [2])
    assert (
        asset.cli("publish", "-p", DAY, "--staged", place["version"], "--shadow", "--json").json["status"] == "shadow"
    )
    assert asset.ids() == [1]
    assert asset.cli("promote", "-p", DAY).code == 0
    assert asset.ids() == [2]

    for wrong in (["-p", "2025-09-14", "--staged", first], ["-p", DAY, "--staged", asset.publish(orders(1)).version]):
        assert asset.cli("publish", *wrong).code == 2
