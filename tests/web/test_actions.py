"""Who may act, and from where. What the actions do is in tests/oncall."""

import json

import pytest

from airflow_readiness_provider import build_dag, status
from airflow_readiness_provider.contract.notifications import Alert
from airflow_readiness_provider.operators import PublishOperator, SweepOperator
from airflow_readiness_provider.runtime.notify import Notify
from airflow_readiness_provider.sensors import ReadinessSensor
from tests.support.shop_team import day, on_feed

ACTIONS = "/api/v1/assets/mart.acted_on/actions"


@pytest.fixture
def contract(airflow, project):
    contract = on_feed(project, "acted_on", "orders", [1])
    airflow.register(build_dag(contract, dag_id="own"))
    return contract


@pytest.fixture
def hold(get, contract):
    offer = next(each for each in get(ACTIONS, partition=day(1))["offers"] if each["action"] == "hold")
    return {"action": "hold", "partition": day(1), "seen": offer["seen"], "reason": "in doubt"}


def test_an_action_needs_the_right_to_edit_the_assets_own_dag(airflow, send, get, contract, hold):
    with airflow.dag() as sweep:
        SweepOperator(task_id="sweep", contracts=contract)
    airflow.register(sweep)
    send("POST", ACTIONS, None, 401, json=hold)
    for user in ("own", "own+logs", f"{sweep.dag_id}+edit"):
        assert "may not edit" in send("POST", ACTIONS, user, 403, json=hold)["detail"]
        assert "may not edit" in get(ACTIONS, user)["refusal"]
    send("POST", ACTIONS, "another+edit", 403, json=hold)
    assert status(contract, day(1)).hold is None
    assert send("POST", ACTIONS, "own+edit", json=hold)["by"] == status(contract, day(1)).hold.by == "own+edit"
    assert "already taken" in send("POST", ACTIONS, "own+edit", 409, json=hold)["detail"]
    (asset,) = get("/api/v1/overview", "own")["assets"]
    assert asset["counts"] == {"held": 1}


def test_another_site_cannot_act(send, contract, hold):
    for headers in (
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Origin": "http://testserver"},
        {"Origin": "http://testserver.example.com"},
        {"Origin": "http://testserver:81"},
        {"Origin": "null"},
    ):
        send("POST", ACTIONS, code=403, headers=headers, json=hold)
    send("POST", ACTIONS, code=415, headers={"Content-Type": "text/plain"}, json=hold)
    assert status(contract, day(1)).hold is None
    send("POST", ACTIONS, headers={"Origin": "http://testserver"}, json=hold)


@pytest.mark.parametrize("value", ["False", "off", "Flase"])
def test_a_setting_turns_all_actions_off(send, get, contract, hold, monkeypatch, value):
    monkeypatch.setenv("AIRFLOW__READINESS__ACTIONS", value)
    assert "turned off" in send("POST", ACTIONS, code=403, json=hold)["detail"]
    assert "turned off" in get(ACTIONS)["refusal"]
    assert status(contract, day(1)).hold is None


def test_a_malformed_request_changes_nothing(send, contract, hold):
    for change, code in (
        ({"reason": "  "}, 400),
        ({"reason": None}, 422),
        ({"reason": "x" * 2001}, 422),
        ({"seen": None}, 422),
        ({"action": "delete"}, 422),
        ({"partition": "yesterday"}, 400),
        ({"partition": "2001-01-01..2020-01-01"}, 400),
        ({"partition": None}, 409),
        ({"until": "1d"}, 400),
        ({"by": "someone else"}, 422),
    ):
        send("POST", ACTIONS, code=code, json=hold | change)
    half_a_character = json.dumps(hold | {"reason": "\ud800"})
    send("POST", ACTIONS, code=422, headers={"Content-Type": "application/json"}, content=half_a_character)
    assert status(contract, day(1)).hold is None


def test_no_run_is_started_for_a_dag_that_chooses_its_own_partition(airflow, project, get):
    contract, dags = on_feed(project, "migrated", "orders", [1]), {}
    for template in (None, "{{ ds }}", "{{ dag_run.conf.get('partition', ds) }}"):
        with airflow.dag() as dags[template]:
            wait = ReadinessSensor(task_id="wait", contract=contract, partition=template)
            PublishOperator(task_id="publish", contract=contract, inputs=wait.output)
        airflow.register(dags[template])
    offers = get("/api/v1/assets/mart.migrated/actions", partition=day(1))["offers"]
    refusals = {each["dag_id"]: each["refusal"] for each in offers if each["action"] == "start_run"}
    assert "partition='{{ ds }}'" in refusals.pop(dags["{{ ds }}"].dag_id)
    assert list(refusals.values()) == [None, None]


def test_an_alert_links_to_its_partition_on_the_page(monkeypatch):
    alert = Alert(id="a1", subject="mart.orders", partition=day(1), cause="late", severity="critical", reason="late")
    told = []
    for base_url in ("https://airflow.example.com/ops", ""):
        monkeypatch.setenv("AIRFLOW__API__BASE_URL", base_url)
        Notify({}, lambda context: told.append(context["alert"].message))(alert)
    page = "https://airflow.example.com/ops/plugin/data-readiness/ops/readiness/"
    assert f"Page: {page}?asset=mart.orders&partition={day(1)}" in told[0]
    assert "Page:" not in told[1]
