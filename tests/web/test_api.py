"""The status API, behind Airflow's own tokens and an auth manager that gives rights by DAG."""

import threading

import pytest

from airflow_readiness_provider import build_dag, publish
from airflow_readiness_provider.files.ledger import FileLedger
from airflow_readiness_provider.web import assets
from airflow_readiness_provider.web.app import app
from tests.support.project import DAY, ORDERS, cli, orders

ASSET = "/api/v1/assets/mart.web_daily"
ROUTES = [
    path.format(asset_id="mart.web_daily", key=DAY) + f"?partition={DAY}"
    for path in app.openapi()["paths"]
    if path.startswith("/api/v1/assets/")
]


@pytest.fixture
def daily(airflow, project):
    """Published on 09-11 and 09-12 and rejected on 09-13, by the DAG `finance`. The DAG `board` builds on it."""
    settings = {"dependencies": [ORDERS], "fallback": {"max_age": "1d"}, "asset": {"consumers": ["cash"]}}
    contract = project.contract("violation_count(amount < 13) = 0", name="web_daily", **settings)
    report = project.contract(name="web_report", dependencies=[{"name": "daily", "contract": "web_daily.yaml"}])
    for key, count in (("2025-09-11", 2), ("2025-09-12", 3), (DAY, 4)):
        project.land(orders(count), key)
        publish(contract, key)
    airflow.register(build_dag(contract, dag_id="finance"))
    airflow.register(build_dag(report, dag_id="board"))
    return contract


def test_a_status_is_the_one_that_the_command_line_gives(get, daily):
    found = get(f"{ASSET}/partitions/{DAY}")
    assert found == cli("status", daily.file, "-p", DAY, "--json").json
    assert (found["state"], found["serving"]["partition"]) == ("degraded", "2025-09-12")
    assert get(f"{ASSET}/partitions/2025-09-14/inputs")["inputs"][0]["partitions"][0]["reasons"][0]["code"] == "missing"
    assert get(ASSET)["last_partition"] == DAY


def test_every_route_needs_a_login_and_the_right_to_a_publishing_dag(get, daily):
    for route in (*ROUTES, "/api/v1/overview", "/api/v1/assets", "/api/v1/openapi.json", "/", "/static/page.js"):
        get(route, None, 401)
    assert len(ROUTES) >= 8
    for route in ROUTES:
        get(route, "finance")
        refusal = get(route, "board", 403)
        assert refusal == get(route.replace("web_daily", "no_such_asset"), "board", 403)
        assert "may not read" in refusal["detail"]
    get("/api/v1/assets", "nobody", 403)
    get("/api/v1/overview", "nobody", 403)
    get("/api/v1/assets/no_such_asset", code=404)


def test_lists_lineage_and_samples_hold_only_what_the_caller_may_see(get, daily, project):
    project.write("broken.yaml", "asset: {id: secret_plans}")
    listed = get("/api/v1/assets", "board")
    assert ([each["id"] for each in listed["assets"]], listed["total"], listed["broken"]) == (
        ["mart.web_report"],
        1,
        [],
    )
    assert "web_daily" not in str(get("/api/v1/assets/mart.web_report/lineage", "board"))
    assert get("/api/v1/assets/mart.web_report/lineage")["upstream_assets"] == ["mart.web_daily"]
    lineage = get(f"{ASSET}/lineage")
    assert (lineage["downstream_assets"], lineage["dags"]) == (["mart.web_report"], ["finance"])
    assert get(f"{ASSET}/lineage", "finance")["downstream_assets"] == []

    for user, amounts in (("admin", [13]), ("finance", [])):
        (version,) = get(f"{ASSET}/partitions/{DAY}/versions", user)["versions"]
        entry = get(f"{ASSET}/partitions/{DAY}/history", user)["entries"][0]
        for check in (version["checks"][0], entry["results"][0]):
            assert [each["amount"] for each in check["samples"]] == amounts


def test_lineage_names_only_those_that_read_the_asset_directly(get, daily, project):
    project.contract(name="web_slides", dependencies=[{"name": "report", "contract": "web_report.yaml"}])
    assert get(f"{ASSET}/lineage")["downstream_assets"] == ["mart.web_report"]


def test_ranges_are_paged_both_ways_and_bounded(get, daily):
    def page(**query):
        found = get(f"{ASSET}/partitions", limit=2, **query)
        return found["earlier"], [each["partition"][-2:] for each in found["partitions"]], found["later"]

    assert page(last=DAY) == ("2025-09-11", ["12", "13"], "2025-09-14")
    assert page(last="2025-09-11") == (None, ["11"], "2025-09-12")
    assert page(first="2025-09-11", last=DAY) == (None, ["11", "12"], DAY)
    assert page(first=DAY, last=DAY) == ("2025-09-12", ["13"], None)
    assert page()[2] is None and get(f"{ASSET}/partitions")["partitions"][-1]["state"] == "pending"
    assert len(get(f"{ASSET}/partitions", first="1901-01-01", last="8999-01-01", limit=400)["partitions"]) == 400
    get(f"{ASSET}/partitions", code=422, limit=401)
    assert "backwards" in get(f"{ASSET}/partitions", code=400, first=DAY, last="2025-09-11")["detail"]
    assert "Write it like" in get(f"{ASSET}/partitions/13.09.2025", code=400)["detail"]

    first = get(f"{ASSET}/partitions/{DAY}/history", limit=1)
    second = get(f"{ASSET}/partitions/{DAY}/history", limit=1, last=first["earlier"])
    assert [each["kind"] for each in first["entries"] + second["entries"]] == ["rejected", "staged"]
    assert second["earlier"] is None
    assert [each["id"] for each in get("/api/v1/assets", limit=1, offset=1)["assets"]] == ["mart.web_report"]


def test_quality_events_and_staleness(get, daily, project):
    events = get(f"{ASSET}/events", last=DAY)["events"]
    assert [(each["outcome"], each["rows"], each["score"]) for each in events] == [
        *(("published", 2, 1), ("published", 3, 1), ("rejected", 4, 0))
    ]
    project.land(orders(1), "2025-09-11", version="v2")
    for stale, expected in ((True, (True, "warning")), (False, (None, "normal"))):
        (found,) = get(f"{ASSET}/partitions", last="2025-09-11", stale=stale)["partitions"]
        assert (found["stale"], found["state"]) == expected


def test_a_broken_contract_and_a_lost_or_hanging_store_take_down_only_themselves(get, daily, project, monkeypatch):
    project.write("broken.yaml", "asset: {id: a}")
    project.contract(name="web_lost", asset={"store": {"conn_id": "no_such_connection", "table": "t"}})
    hanging = project.contract(name="web_hanging")
    over, head = threading.Event(), FileLedger.head

    def hangs(ledger, log):
        if str(ledger.blobs.root) == hanging.asset.store.path:
            over.wait(60)
        return head(ledger, log)

    monkeypatch.setattr(FileLedger, "head", hangs)
    listed = get("/api/v1/assets")
    assert (listed["total"], [each["file"] for each in listed["broken"]]) == (4, [str(project.root / "broken.yaml")])
    assert "no_such_connection" in get("/api/v1/assets/mart.web_lost", code=503)["detail"]
    try:
        with monkeypatch.context() as patch:
            patch.setattr(assets, "PATIENCE_SECONDS", 0.05)
            for _ in range(5):
                assert "no answer" in get("/api/v1/assets/mart.web_hanging", code=503)["detail"]
        assert get(f"{ASSET}/partitions/2025-09-12")["state"] == "normal"
    finally:
        over.set()


def test_an_asset_on_s3_and_one_without_a_grain(get, project, bucket):
    store = {"path": f"s3://{bucket}/daily", "conn_id": "lake"}
    project.land(orders(2))
    publish(project.contract(name="web_s3", dependencies=[ORDERS], asset={"store": store}), DAY)
    publish(project.contract(name="web_all", asset={"partitioning": "none"}), source=project.write("a.csv", orders(2)))
    found = get("/api/v1/assets/mart.web_s3/partitions", last="2025-09-15")["partitions"]
    assert [each["state"] for each in found] == ["normal", "unavailable", "unavailable"]
    assert [each["partition"] for each in get("/api/v1/assets/mart.web_all/partitions")["partitions"]] == ["all"]


def test_a_page_around_a_key_has_its_whole_day(get, project):
    zoned = {"partitioning": {"grain": "hour", "timezone": "America/New_York"}}
    contract = project.contract(name="web_hourly", asset=zoned)
    publish(contract, "2025-11-01T22-0400", source={"path": project.write("a.csv", orders(1)), "whole": True})
    for key in ("2025-11-02T01-0500", "2025-11-01T23-0400", "2025-10-30T03-0400"):
        found = get("/api/v1/assets/mart.web_hourly/partitions", around=key, limit=48, stale=False)["partitions"]
        keys = [each["partition"] for each in found]
        assert key in keys and any(each.startswith(f"{key[:10]}T23") for each in keys)


def test_a_token_that_is_not_valid_gets_words_for_a_person(send):
    refusal = send("GET", "/api/v1/assets", None, 403, {"Authorization": "Bearer nonsense"})
    assert "Log in again" in refusal["detail"]


def test_the_schema_types_and_describes_every_route_and_only_actions_write(get):
    for path, methods in get("/api/v1/openapi.json")["paths"].items():
        assert list(methods) == (["get", "post"] if path.endswith("/actions") else ["get"])
        for route in methods.values():
            assert route["description"]
            assert "$ref" in route["responses"]["200"]["content"]["application/json"]["schema"]
