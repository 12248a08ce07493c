"""Each action applies to what was seen, once, and the advice names what mends a partition."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pyarrow as pa
import pytest

from airflow_readiness_provider import Contract, publish, status
from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.errors import ConflictError
from airflow_readiness_provider.ledger.entries import Author
from airflow_readiness_provider.oncall import actions
from airflow_readiness_provider.oncall.actions import ActionRequest, act
from airflow_readiness_provider.oncall.advice import advise
from airflow_readiness_provider.oncall.offers import offers
from airflow_readiness_provider.oncall.ports import Dag
from airflow_readiness_provider.oncall.situation import Situation
from airflow_readiness_provider.publishing.callbacks import retry_callbacks
from airflow_readiness_provider.publishing.publish import Request
from airflow_readiness_provider.publishing.publish import publish as publish_in
from tests.support.project import cli, orders
from tests.support.shop_team import day, feed, land, on_asset, on_feed

KEY = day(1)
SWAPS = []


class Scheduler:
    """Stands in for Airflow, to count requests and to refuse them. tests/web/test_console.py has the real one."""

    def __init__(self):
        self.asked, self.states, self.refusal = [], {"earlier": "failed"}, None
        self.dag = Dag("own", is_paused=False, may_start=True, may_clear=True)

    def dags(self):
        return [self.dag]

    def state(self, dag_id, run_id):
        return self.states.get(run_id)

    def start(self, dag_id, run_id, partition, note):
        if self.refusal:
            raise ConflictError(self.refusal)
        self.asked.append(partition)
        self.states[run_id] = "queued"

    def clear(self, dag_id, run_id):
        self.start(dag_id, run_id, run_id, "")


class OnCall:
    def __init__(self, contract):
        self.contract, self.runs = contract, Scheduler()

    def context(self):
        return replace(open_asset(self.contract), author=Author(actor="ada", run_id="page"), runs_callbacks=False)

    def offer(self, action, keys=KEY):
        return next(each for each in offers(Situation.read(self.context(), keys), self.runs) if each.action == action)

    def take(self, offer):
        request = ActionRequest(action=offer.action, partition=offer.partition, seen=offer.seen, reason="because")
        return act(self.context(), request, self.runs)

    def do(self, action, keys=KEY):
        return self.take(self.offer(action, keys))

    def advice(self, keys=KEY):
        return advise(Situation.read(self.context(), keys), self.runs)


def rebuild(project, contract, rows, key=KEY, **options):
    land(project, "orders", key, orders(rows), version=f"v{rows}")
    context = replace(open_asset(contract), author=Author(actor="airflow", run_id="earlier", dag_id="own"))
    return publish_in(context, context.partition(key), Request(**options))


@pytest.fixture
def oncall(project):
    return OnCall(on_feed(project, "daily", "orders", [2], "row_count < 8"))


def ready_for(action, project, oncall):
    """Two versions that passed, and what else the action needs."""
    for rows in (2, 3):
        rebuild(project, oncall.contract, rows)
    if action in ("acknowledge", "waive"):
        rebuild(project, oncall.contract, 8)
    elif action == "promote":
        rebuild(project, oncall.contract, 4, shadow="always")
    elif action == "release":
        oncall.do("hold")
    return oncall.offer(action)


def recorded_by_ada(oncall):
    context = oncall.context()
    entries = [*context.asset_log.entries(), *context.log(context.partition(KEY)).entries()]
    return [each.kind for each in entries if each.author.actor == "ada" and each.reason == "because"]


KINDS = {
    "acknowledge": "ack", "waive": "waiver", "hold": "hold", "release": "release", "promote": "promoted",
    "rollback": "rolled_back", "start_run": "run", "clear_run": "run",
}  # fmt: skip


@pytest.mark.parametrize("action", KINDS)
def test_requests_at_once_act_once_under_the_users_name(project, oncall, monkeypatch, action):
    offer, before = ready_for(action, project, oncall), recorded_by_ada(oncall)
    all_have_looked = threading.Barrier(3)

    def offers_then_wait(*arguments):
        found = offers(*arguments)
        all_have_looked.wait(30)
        return found

    with monkeypatch.context() as patch, ThreadPoolExecutor(3) as pool:
        patch.setattr(actions, "offers", offers_then_wait)
        errors = [each.exception() for each in [pool.submit(oncall.take, offer) for _ in range(3)]]
    assert sorted(type(each).__name__ for each in errors) == ["ConflictError", "ConflictError", "NoneType"]
    with pytest.raises(ConflictError, match="already taken"):
        oncall.take(offer)
    assert recorded_by_ada(oncall) == [*before, KINDS[action]]
    assert len(oncall.runs.asked) == action.endswith("_run")


@pytest.mark.parametrize("action", KINDS)
@pytest.mark.parametrize("meanwhile", [False, True], ids=["before the request", "during it"])
def test_an_action_is_refused_once_another_version_is_live(project, oncall, monkeypatch, action, meanwhile):
    offer, before = ready_for(action, project, oncall), recorded_by_ada(oncall)
    if meanwhile:
        monkeypatch.setattr(actions, "offers", lambda *a: (offers(*a), rebuild(project, oncall.contract, 7))[0])
    else:
        rebuild(project, oncall.contract, 7)
    with pytest.raises(ConflictError):
        oncall.take(offer)
    assert (recorded_by_ada(oncall), oncall.runs.asked) == (before, [])
    assert cli("history", oncall.contract.file, "-p", KEY, "--json").json["entries"][-1]["content"]["rows"] == 7


@pytest.mark.parametrize("keys", [KEY, None])
def test_a_hold_that_is_repeated_after_its_release_does_nothing(project, oncall, keys):
    rebuild(project, oncall.contract, 2)
    offer, elsewhere = oncall.offer("hold", keys), oncall.offer("hold", day(2))
    oncall.take(offer)
    oncall.do("release", keys)
    for seen in (offer.seen, offer.seen.partition(".")[0]):
        with pytest.raises(ConflictError, match="already taken"):
            oncall.take(offer.model_copy(update={"seen": seen}))
    assert status(oncall.contract, KEY).hold is None
    if keys:
        oncall.take(elsewhere)
    oncall.do("hold", keys)


def test_a_waiver_that_is_repeated_after_it_was_revoked_does_nothing(project, oncall):
    offer = ready_for("waive", project, oncall)
    oncall.take(offer)
    cli("waive", oncall.contract.file, "-p", KEY, "--gate", offer.gate, "--until", "2020-01-01", "--reason", "no")
    with pytest.raises(ConflictError, match="already taken"):
        oncall.take(offer)
    oncall.do("waive")


def test_a_run_for_the_hour_that_comes_twice_is_started_once(project):
    oncall = OnCall(project.contract(asset={"partitioning": {"grain": "hour", "timezone": "Europe/Berlin"}}))
    offer = oncall.offer("start_run", "2025-10-26T02+0200..2025-10-26T02+0100")
    oncall.take(offer)
    with pytest.raises(ConflictError, match="already taken"):
        oncall.take(offer)
    assert "has not ended" in oncall.offer("start_run", "2025-10-26T02+0100").refusal
    assert oncall.offer("start_run", "2025-10-26T03+0100").refusal is None


def test_a_version_that_the_table_does_not_take_stops_no_other_action(project, postgres, monkeypatch):
    database = postgres.new_database()
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", database.connection())
    store = {"conn_id": "warehouse", "table": "public.daily", "mode": "table"}
    oncall = OnCall(on_feed(project, "daily", "orders", [1], asset={"store": store}))
    publish(oncall.contract, KEY, frame=pa.table({"id": [1], "amount": ["much"]}), shadow=True)
    assert "amount" in oncall.offer("promote").refusal and "amount" in oncall.advice().text
    oncall.do("hold")


def test_a_waiver_lets_only_the_version_that_was_seen_pass(project, oncall):
    rebuild(project, oncall.contract, 8)
    assert "waive that first" in oncall.offer("promote").refusal
    oncall.do("waive")
    assert oncall.advice().action == "promote"
    assert rebuild(project, oncall.contract, 9).status == "blocked"
    with pytest.raises(ConflictError, match="no waiver"):
        oncall.do("promote")
    oncall.do("waive")
    oncall.do("promote")
    assert status(oncall.contract, KEY).serving.rows == 9


def test_a_range_is_promoted_and_backfilled_at_once(project, oncall):
    for ago in (2, 1):
        rebuild(project, oncall.contract, 3, day(ago), shadow="always")
    assert [each.partition for each in oncall.offer("promote", f"{day(3)}..{KEY}").swaps] == [day(2), KEY]
    oncall.do("promote", f"{day(3)}..{KEY}")
    assert [status(oncall.contract, day(ago)).serving.rows for ago in (2, 1)] == [3, 3]
    oncall.do("start_run", f"{day(9)}..{day(3)}")
    assert oncall.runs.asked == [f"{day(9)}..{day(3)}"]
    assert "has not ended" in oncall.offer("start_run", day(5)).refusal and oncall.offer("start_run").refusal is None


def test_a_run_that_airflow_refuses_can_be_asked_for_again(oncall):
    offer, oncall.runs.refusal = oncall.offer("start_run"), "the DAG has import errors"
    with pytest.raises(ConflictError, match="import errors"):
        oncall.take(offer)
    oncall.runs.refusal = None
    oncall.take(offer)
    assert oncall.runs.asked == [KEY]


def test_a_swap_leaves_callbacks_to_the_sweep(project):
    contract = on_feed(project, "daily", "orders", [1])
    contract = Contract(**dict(contract) | {"asset": contract.asset.model_copy(update={"on_publish": (SWAPS.append,)})})
    rebuild(project, contract, 3)
    SWAPS.clear()
    OnCall(contract).do("rollback")
    assert SWAPS == []
    assert retry_callbacks(open_asset(contract)) == []
    assert [(each.kind, each.rows) for each in SWAPS] == [("rolled_back", 5)]


def test_the_advice_is_an_action_only_when_that_would_mend_it(project, oncall):
    def advised(asset=oncall, keys=KEY):
        advice = asset.advice(keys)
        return advice.action or advice.text

    assert advised(keys=day(2)) is None
    assert "would not help yet, since orders is not ready" in advised()
    land(project, "orders", KEY)
    assert advised() == "start_run"
    rebuild(project, oncall.contract, 8)
    assert "waive the gate" in advised()
    land(project, "orders", KEY, version="corrected")
    assert advised() == "start_run"
    oncall.do("hold", None)
    assert advised() == "release" and oncall.offer("release").partition is None
    assert "frozen" in oncall.offer("start_run").refusal
    oncall.do("release")
    publish(oncall.contract, KEY)

    report = OnCall(on_asset(project, "report", "daily", [1]))
    land(project, "orders", KEY, orders(2), version="restated")
    assert "upstream first" in advised(report)
    rebuild(project, oncall.contract, 2, shadow="always")
    assert advised() == "promote" and status(oncall.contract, KEY).next_command.split()[1] == "promote"
    oncall.do("promote")
    assert advised(report) == "start_run"
    oncall.do("rollback")
    assert "undone version" in advised()
    assert "Cannot tell" in advised(OnCall(on_feed(project, "unmounted", "orders", ())))


def test_a_degraded_day_is_run_again_only_once_its_input_has_come(project):
    land(project, "orders", day(2))
    late = feed("orders") | {"on_late": "previous", "max_age": "1d"}
    oncall = OnCall(project.contract(dependencies=[late]))
    assert publish(oncall.contract, KEY, past_deadline=True).degraded
    assert oncall.advice().action is None and "Ask its producer" in oncall.advice().text
    land(project, "orders", KEY)
    assert oncall.advice().action == "start_run"


def test_the_advice_names_what_would_keep_a_run_from_mending_it(project, oncall):
    land(project, "orders", KEY)
    oncall.runs.dag = replace(oncall.runs.dag, own_partition="{{ ds }}")
    assert oncall.advice().action is None and "{{ ds }}" in oncall.advice().text
    rebuild(project, oncall.contract, 2)
    folder = project.root / f"landing/orders/dt={KEY}"
    land(project, "orders", KEY, orders(3), version="restated")
    assert oncall.advice().action == "clear_run"

    oncall.runs.dag = replace(oncall.runs.dag, own_partition=None, is_paused=True)
    assert "unpause own" in oncall.advice().text
    oncall.do("start_run")
    assert "until own is unpaused" in oncall.advice().text

    oncall.runs.states.clear()
    land(project, "orders", day(3))
    (folder.with_name(f"dt={day(3)}") / "_manifest.json").write_text("{")
    assert oncall.advice(day(3)).action is None and "cannot inspect orders" in oncall.advice(day(3)).text


def test_a_sound_partition_has_advice_if_its_callback_failed_or_its_asset_is_frozen(project, oncall):
    oncall.do("hold", None)
    assert oncall.advice(day(2)).action == "release"
    contract = on_feed(project, "called", "orders", [2], asset={"on_publish": ["math:sqrt"]})
    assert "callback failed" in OnCall(contract).advice(day(2)).text


def test_the_advice_names_the_upstream_asset_and_the_dag_that_can_run(project, oncall):
    report = OnCall(on_asset(project, "report", "daily", [2]))
    assert "Mend mart.daily first" in report.advice().text
    report.runs.dags = list
    assert "No DAG that you may see" in report.advice().text
    report.runs.dags = lambda: [replace(report.runs.dag, dag_id="backfills", is_paused=True), report.runs.dag]
    assert report.offer("start_run").dag_id == "own"


@pytest.fixture
def unusual(project):
    """Its latest day has four times the usual rows. The argument says whether that blocks."""

    def make(hard):
        band = "within_band(row_count, 'recent', 0.2)"
        gates, soft = ([band], []) if hard else ([], [band])
        oncall = OnCall(on_feed(project, "daily", "orders", [4, 3, 2], *gates, soft=soft))
        rebuild(project, oncall.contract, 20)
        return oncall

    return make


def offered_marks(oncall, keys=KEY):
    found = offers(Situation.read(oncall.context(), keys), oncall.runs)
    return [each.action for each in found if each.action in ("mark_incident", "accept_new_normal", "unmark")]


def test_no_mark_is_offered_where_no_gate_would_read_it(oncall):
    assert offered_marks(oncall, day(2)) == []


def test_a_blocked_partition_is_marked_once_and_the_advice_follows(project, unusual):
    oncall = unusual(hard=True)
    assert offered_marks(oncall) == ["mark_incident", "accept_new_normal"]
    assert (offered_marks(oncall, None), offered_marks(oncall, day(0))) == ([], [])
    assert offered_marks(oncall, f"{day(2)}..{KEY}") == ["mark_incident"]
    assert all(words in oncall.advice().text for words in ("mark it as an incident", "accept it as the new normal"))

    incident = oncall.offer("mark_incident")
    oncall.take(incident)
    assert offered_marks(oncall) == ["accept_new_normal", "unmark"]
    assert "waive the gate and promote" in oncall.advice().text
    oncall.do("unmark")
    with pytest.raises(ConflictError, match="already taken"):
        oncall.take(incident)

    seen_before = oncall.offer("accept_new_normal")
    latest = rebuild(project, oncall.contract, 30)
    with pytest.raises(ConflictError, match="has changed"):
        oncall.take(seen_before)
    assert f"Version {latest.version} is the new normal" in oncall.do("accept_new_normal").message
    assert offered_marks(oncall) == ["mark_incident", "unmark"]
    assert (oncall.advice().action, status(oncall.contract, KEY).mark.by) == ("start_run", "ada")
    assert recorded_by_ada(oncall) == ["mark"] * 3


def test_the_advice_on_an_unusual_live_partition_names_both_marks(unusual):
    oncall = unusual(hard=False)
    assert all(words in oncall.advice().text for words in ("mark it as an incident", "accept it as the new normal"))
    oncall.do("accept_new_normal")
    assert "warning stays until it is built again" in oncall.advice().text
