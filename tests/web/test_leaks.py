"""What a caller may not see is in no field of any route."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from airflow_readiness_provider import build_dag, publish
from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.errors import ReadinessError
from airflow_readiness_provider.ledger.entries import Author
from airflow_readiness_provider.operators import SweepOperator
from airflow_readiness_provider.publishing.publish import Request
from airflow_readiness_provider.publishing.publish import publish as publish_in
from airflow_readiness_provider.web.app import app
from tests.support.project import cli, orders
from tests.support.shop_team import day, feed, land, on_asset, on_feed

VALUE = "4111-1111-SECRET"
ROUTES = [path for path, methods in app.openapi()["paths"].items() if "get" in methods]


@pytest.fixture
def everything(send):
    """All that the API tells a user of an asset's partitions, errors included, as one text."""

    def everything(asset_id, user, *keys):
        urls = {f"{path.format(asset_id=asset_id, key=key)}?partition={key}" for path in ROUTES for key in keys}
        answers = [send("GET", url, user, None) for url in urls]
        assert {each.status_code for each in answers} <= {200, 409, 503}
        return "\n".join(each.text for each in answers)

    return everything


def as_format_1(store, key, reason):
    """Release 0.1 recorded an engine's words as they were."""
    path = max(Path(store, "ledger", key).glob("0*.json"))
    entry = json.loads(path.read_text()) | {"format": 1}
    if entry["setback"]:
        entry["reason"] = entry["setback"]["reason"] = reason
    for result in entry["results"]:
        if result["status"] != "PASS":
            result["actual"] = reason
    path.write_text(json.dumps(entry))


@pytest.mark.parametrize("old_format", [False, True])
def test_values_of_rows_need_the_right_to_task_logs(airflow, project, everything, old_format):
    gates = ["violation_count(cast(card as integer) > 0) = 0", "max(card) = 'none'"]
    sql = "select * from cards where case when id = 7 then cast(card as integer) > 0 else true end"
    lenient = {"soft": [{"expression": each, "on_failure": "publish_with_warning"} for each in gates]}
    hard = on_feed(project, "leak_hard", "cards", (), *gates, asset={"sql": sql})
    soft = on_feed(project, "leak_soft", "cards", (), asset={"sql": sql}, **lenient)
    land(project, "cards", day(1), [{"id": 1, "card": VALUE}])
    land(project, "cards", day(2), [{"id": 7, "card": VALUE}])
    for contract in (hard, soft):
        airflow.register(build_dag(contract, dag_id=contract.asset.id))
        publish(contract, day(1))
        with pytest.raises(ReadinessError, match=VALUE):
            publish(contract, day(2))
    land(project, "cards", day(1), [{"id": 2, "card": VALUE}], version="v2")
    publish(soft, day(1), shadow=True)
    for contract in (hard, soft) if old_format else ():
        for ago in (1, 2):
            as_format_1(contract.asset.store.path, day(ago), reason=f"Could not convert string '{VALUE}' to INT32")
    for asset_id in ("mart.leak_hard", "mart.leak_soft"):
        assert VALUE in everything(asset_id, f"{asset_id}+logs", day(1))
        assert VALUE in everything(asset_id, f"{asset_id}+logs", day(2))
        assert re.findall(f".{{0,200}}{VALUE}", everything(asset_id, asset_id, day(1), day(2))) == []


def test_what_release_0_1_recorded_of_a_sensitive_column_is_shown_to_nobody(project, everything):
    rows = [{"id": 1, "card": "none"}]
    contract = on_feed(project, "leak_old", "cards", (), "max(id) = 7", asset={"sensitive": ["card"]})
    land(project, "cards", day(1), rows)
    publish(contract, day(1))
    store = Path(contract.asset.store.path)
    as_format_1(store, day(1), reason=f"Could not convert string '{VALUE}' to INT32")
    for path in (store / "ledger" / day(1)).glob("0*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 1, "details": None}))
    context = open_asset(contract)
    context.record_event(
        "alert",
        lambda state: state.replace(alerts=tuple(each.model_copy(update={"reason": VALUE}) for each in state.alerts)),
    )
    told = everything("mart.leak_old", "admin", day(1))
    assert VALUE not in told and "may have quoted a sensitive column" in told

    cli("waive", contract.file, "--gate", "g0", "--until", "1d", "--reason", "fine")
    assert cli("promote", contract.file, "-p", day(1), "--json").json["status"] == "promoted"
    assert VALUE not in everything("mart.leak_old", "admin", day(1))


def test_nothing_of_a_hidden_dag_or_downstream_asset_shows(airflow, project, everything):
    waiting = project.contract(
        name="leak_waits", dependencies=[feed("bids"), {"name": "loaded", "external_dag_id": "merger_load"}]
    )
    source = on_feed(project, "leak_source", "bids", (2,), "row_count < 8")
    on_asset(project, "merger", "leak_source", ())
    end = on_asset(project, "leak_beyond", "merger", ())
    with airflow.dag() as dag:
        SweepOperator(task_id="sweep", contracts=[waiting, source, end])
    airflow.register(dag)
    land(project, "bids", day(1), orders(9))
    author = Author(actor="airflow", run_id="merger_1", dag_id="merger_fix", log_url="http://a/dags/merger_fix/runs/1")
    for contract in (source, waiting):
        context = replace(open_asset(contract), author=author)
        publish_in(context, context.partition(day(1)), Request())
    for asset_id, word in (("mart.leak_waits", "merger_load"), ("mart.leak_source", "merger_fix")):
        assert word in everything(asset_id, "admin", day(1))
        told = everything(asset_id, f"{dag.dag_id}+logs", day(1))
        assert re.findall(".{0,200}merger", told) == []
    assert '"downstream_assets":["mart.leak_beyond"]' not in told


@pytest.mark.parametrize("trouble", ["hold", "hold of 0.1", "restated", "damaged", "unreadable"])
def test_nothing_of_a_hidden_upstream_asset_shows(airflow, project, everything, trouble):
    secret = on_feed(project, "merger", "bids", (3, 2, 1), owner="the-board", asset={"consumers": ["lawyers"]})
    dependency = {"name": "source", "contract": "merger.yaml"}
    middle = project.contract(name="leak_middle", dependencies=[dependency])
    for ago in (3, 2):
        publish(middle, day(ago))
    end = on_asset(project, "leak_end", "leak_middle", (3, 2))
    airflow.register(build_dag(secret, dag_id="hidden"))
    with airflow.dag() as dag:
        SweepOperator(task_id="sweep", contracts=[middle, end])
    airflow.register(dag)
    store = Path(secret.asset.store.path)
    version = cli("status", secret.file, "-p", day(2), "--json").json["serving"]["version"]

    if trouble.startswith("hold"):
        cli("hold", secret.file, "-p", f"{day(2)}..{day(1)}", "--reason", "insider trading")
        publish(middle, day(1))
    if trouble == "hold of 0.1":
        reason = (
            f"source lacks {day(1)} (incomplete: the manifest's state is ON HOLD (withdrawn by x: insider trading))"
        )
        as_format_1(middle.asset.store.path, day(1), reason=reason)
    elif trouble == "restated":
        land(project, "bids", day(2), orders(9), version="v2")
    elif trouble == "damaged":
        shutil.rmtree(store / "data" / day(1))
        publish(middle, day(1))
        max((store / "ledger" / day(2)).glob("0*.json")).write_text("{")
    elif trouble == "unreadable":
        shutil.rmtree(store)
        store.write_text("no folder")
        publish(middle, day(1))
    cli("sweep", middle.file)

    words = ("merger", "insider", "bids", "the-board", "lawyers", version)
    keys = (day(2), day(1))
    assert any(each in everything("mart.leak_middle", "admin", *keys) for each in words)
    for asset_id in ("mart.leak_middle", "mart.leak_end"):
        told = everything(asset_id, f"{dag.dag_id}+logs", *keys)
        assert [each for each in words if each in told] == []
