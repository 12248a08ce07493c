"""The on-call console in Chromium: under a path prefix, with FAB's roles by DAG, on a folder, S3 and PostgreSQL."""

import json
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pytest
from playwright.sync_api import expect

from airflow_readiness_provider import publish, read, status
from airflow_readiness_provider.errors import ReadinessError
from tests.support.browser import menu_entry
from tests.support.processes import until
from tests.support.project import Project, cli, orders
from tests.support.shop_team import BIG_ID, dag_file, day, land, lay_out, on_feed

expect.set_options(timeout=60_000)
STORES = ("folder", "s3", "postgres")
IN_PYTHON = """
from airflow_readiness_provider import Contract

in_python = build_dag(
    Contract(
        asset=dict(id="mart.in_python", owner="pricing", partitioning="day", store={store!r}, sql="select 1"),
        quality_gates={{"hard": [{{"name": "some_rows", "expression": "row_count > 0"}}]}},
    ),
    schedule=None,
)
"""


@pytest.fixture(scope="module")
def team(console, minio, postgres):
    """The project, with its contracts by name under `assets`. `ada` may edit every DAG."""
    project, bucket = Project(console.home / "contracts"), minio.new_bucket()
    connections = {"lake": minio.connection(), "warehouse": postgres.new_database().connection()}
    places = {
        "folder": lambda name: f"warehouse/{name}",
        "s3": lambda name: {"path": f"s3://{bucket}/{name}", "conn_id": "lake"},
        "postgres": lambda name: {"table": f"public.{name}", "conn_id": "warehouse"},
    }
    with pytest.MonkeyPatch.context() as patch:
        for conn_id, connection in connections.items():
            console.add_connection(conn_id, connection)
            patch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", connection)
        assets = lay_out(project, {"revenue": places["s3"]("revenue"), "board": places["postgres"]("board")}, days=3)
        for store in STORES:
            name, settings = f"on_{store}", {"store": places[store](f"on_{store}")}
            assets[name] = on_feed(project, name, name, (2, 1), "row_count < 7", owner="stores", asset=settings)
        hourly = project.contract(
            name="hourly", asset={"partitioning": {"grain": "hour", "timezone": "America/New_York"}}
        )
        publish(hourly, "2025-11-01T20-0400", frame=pa.table({"id": [1]}))
        dags = [each.asset.id for each in assets.values() if each.asset.sql]
        console.add_dags(dag_file(assets) + IN_PYTHON.format(store=str(project.root / "none")), *dags, "mart.in_python")
        console.add_user("ada", edit=[*dags, "mart.in_python"])
        console.add_user("finn", read=["mart.revenue", "mart.payroll"], logs=False)
        console.add_user("gil", edit=["mart.margins"], runs=False)
        project.assets = assets
        yield project


def test_the_first_screen_tells_trouble_apart_groups_it_and_filters_it(visit, team, console):
    ada = visit(framed=True)
    ada.page.goto(f"{console.url}/")
    menu_entry(ada.page).click()
    words = {"orders": "Blocked", "prices": "Late", "sessions": "Stale", "stock": "Held", "payroll": "To promote"}
    for name, word in (words | {"customers": "Healthy", "in_python": "Cannot tell"}).items():
        expect(ada.row(name).locator(".badge")).to_have_text(re.compile(f"{word}$"))
    card = ada.frame.locator(".card", has_text="mart.orders explains 2 assets")
    expect(card.locator("h4")).to_have_text(["mart.orders", "mart.board", "mart.revenue"])
    expect(ada.row("orders")).to_contain_text("Affects mart.revenue, mart.board, finance_dashboard, board_pack")
    expect(ada.frame.locator(".card", has_text="fx_rates/dt={partition} explains").locator("h4")).to_have_count(2)
    expect(ada.row("stock").locator(".recent a")).to_have_text(["✓", "‖", "✓"])
    expect(ada.frame.locator("#as-of")).to_have_text(re.compile(r"As of \d\d:\d\d:\d\d"))

    ada.frame.get_by_label("Owner").select_option("finance")
    ada.frame.get_by_role("button", name="Late").click()
    expect(ada.frame.locator("h4")).to_have_text(["mart.board", "mart.revenue"])
    ada.row("revenue").get_by_role("link", name=day(1), exact=True).click()
    expect(ada.panel).to_contain_text("A run would not help yet, since orders is not ready")
    ada.page.go_back()
    expect(ada.frame.locator("h4")).to_have_text(["mart.board", "mart.revenue"])
    expect(ada.row("revenue").locator("h4 a")).to_be_focused()
    expect(ada.page).to_have_url(re.compile("owner=finance&state=late$"))
    ada.row("revenue").locator("h4 a").click()
    ada.panel.locator("section", has_text="Waiting for").get_by_role("link", name="mart.orders").click()
    expect(ada.panel.locator("header")).to_have_text(re.compile(f"{day(1)}.*Blocked"))


def test_the_page_refreshes_itself_and_says_when_it_cannot(visit, team):
    ada = visit()
    ada.page.clock.install()
    expect(ada.open(q="customers").row("customers")).to_have_attribute("data-state", "normal")
    cli("hold", team.assets["customers"].file, "--reason", "audit")

    def tick_until(locator, text):
        for _ in range(60):
            ada.page.clock.fast_forward(30_000)
            ada.page.wait_for_timeout(500)
            if text in locator.inner_text():
                return
        pytest.fail(locator.inner_text())

    tick_until(ada.row("customers"), "Frozen by")
    cli("release", team.assets["customers"].file, "--reason", "done")
    ada.page.route("**/readiness/api/**", lambda route: route.abort())
    tick_until(ada.frame.locator("#notice"), "Airflow cannot be reached")
    ada.page.unroute("**/readiness/api/**")
    tick_until(ada.row("customers"), "Healthy")
    expect(ada.frame.locator("#notice")).to_be_empty()
    ada.stall()
    tick_until(ada.frame.locator("#notice"), "Airflow gave no answer")
    ada.drop_stalled()


def test_a_cell_agrees_with_its_panel_and_is_not_green_before_its_inputs_are_read(visit, team):
    contract, ada = team.assets["sessions"], visit()
    ada.stall(re.compile("/partitions.*stale=true"))
    ada.open(asset="mart.sessions", partition=day(1))
    expect(ada.panel.locator("header")).to_contain_text("Checking")
    expect(ada.cell(day(2))).to_have_accessible_name(f"{day(2)}: checking")
    expect(ada.frame.locator(".cell.normal")).to_have_count(0)

    # The answers that wait are from before the hold, and arrive after it.
    expect(ada.panel.get_by_role("button", name="Hold")).to_be_visible()
    answers = [(route, route.fetch()) for route in ada.stalled[:]]
    del ada.stalled[: len(answers)]
    cli("hold", contract.file, "-p", day(3), "--reason", "wrong")
    ada.cell(day(3)).click()
    expect(ada.panel.locator("header")).to_contain_text("Held")
    for route, response in answers:
        route.fulfill(response=response)
    expect(ada.cell(day(1))).to_have_accessible_name(f"{day(1)}: normal")
    expect(ada.cell(day(2))).to_have_accessible_name(re.compile("stale"))
    expect(ada.cell(day(3))).to_have_accessible_name(f"{day(3)}: unavailable, held")
    cli("release", contract.file, "-p", day(3), "--reason", "right")

    ada.stall()
    ada.cell(day(1)).click()
    expect(ada.panel).to_have_text(f"{day(1)}Reading the ledger…")
    ada.drop_stalled()


def test_an_action_that_fails_after_its_dialog_was_closed_is_reported(visit, team):
    ada = visit().open(asset="mart.on_folder", partition=day(2))
    expect(ada.frame.get_by_role("button", name="Freeze the asset")).to_be_visible()
    ada.stall(re.compile(r"/actions\?$"))
    ada.begin("Hold")
    ada.dialog.get_by_label("Reason").fill("wrong")
    ada.page.keyboard.press("Enter")
    expect(ada.dialog).to_contain_text("Waiting for Airflow")
    ada.page.keyboard.press("Escape")
    expect(ada.dialog).to_have_count(0)
    ada.drop_stalled()
    expect(ada.frame.locator("#notice")).to_contain_text(
        re.compile(f"Hold, mart.on_folder {day(2)}.*may have been done")
    )
    expect(ada.frame.get_by_role("button", name="Freeze the asset")).to_be_disabled()
    ada.drop_stalled()


@pytest.mark.parametrize("store", STORES)
def test_a_blocked_version_is_taken_waived_promoted_rolled_back_and_held(visit, team, store):
    contract, key = team.assets[f"on_{store}"], day(1)
    land(team, f"on_{store}", key, orders(8), version="v2")
    publish(contract, key)
    ada = visit().open(asset=contract.asset.id, partition=key)
    expect(ada.cell(key)).to_have_accessible_name(f"{key}: warning, blocked")
    ada.do("Acknowledge")
    expect(ada.panel).to_contain_text("taken by ada")
    ada.do("Waive")
    expect(ada.panel.locator("button.primary")).to_have_text("Promote")
    ada.begin("Promote")
    expect(ada.dialog.locator(".diff tbody tr").first.locator("td")).to_have_text([key, "5 → 8", "3", "0", "0", "5"])
    ada.confirm("the owner agrees")
    expect(ada.panel).to_contain_text("8 rows")
    assert read(contract, key).table.num_rows == 8

    ada.begin("Roll back")
    expect(ada.dialog).to_contain_text("8 → 5")
    ada.confirm("it was wrong after all")
    expect(ada.panel).to_contain_text("ada rolled it back to this version: it was wrong after all")
    ada.do("Hold")
    expect(ada.cell(key)).to_have_accessible_name(f"{key}: unavailable, held")
    ada.do("Release")
    expect(ada.panel).to_contain_text("5 rows")
    timeline = cli("incident", contract.file, "-p", key, "--json").json["actions"]
    assert [(each["kind"], each["by"]) for each in timeline] == [
        (kind, "ada") for kind in ("ack", "waiver", "promoted", "rolled_back", "hold", "release")
    ]


def test_an_action_on_a_version_that_has_since_been_replaced_does_nothing(visit, team):
    contract, key = team.assets["on_folder"], day(2)
    ada = visit().open(asset=contract.asset.id, partition=key)
    ada.begin("Hold")
    publish(contract, key)
    ada.dialog.get_by_label("Reason").fill("too late")
    ada.page.keyboard.press("Enter")
    expect(ada.dialog.get_by_role("alert")).to_contain_text("has changed since you saw it")
    assert status(contract, key).hold is None


def test_runs_are_started_and_cleared_by_keyboard_alone_at_960_px_in_the_dark(visit, team, console):
    contract, key = team.assets["sessions"], day(2)
    ada = visit(framed=True, width=960, height=700, color_scheme="dark").open(state="stale")
    expect(ada.frame.locator("body")).to_have_css("color-scheme", "dark")
    ada.press_until(ada.row("sessions").get_by_role("link", name="mart.sessions"))
    ada.page.keyboard.press("Enter")
    ada.press_until(ada.cell(day(1)))
    ada.page.keyboard.press("ArrowLeft")
    ada.page.keyboard.press("Enter")
    expect(ada.panel.locator("h2")).to_have_text(key)

    def by_keyboard(action, rows):
        button = ada.panel.locator("button:not(.refused)", has_text=action)
        expect(button).to_be_in_viewport()
        ada.press_until(button)
        ada.page.keyboard.press("Enter")
        ada.page.keyboard.type("the feed was sent again")
        ada.page.keyboard.press("Enter")
        expect(ada.frame.locator("#notice")).to_contain_text("The run")
        (run,) = console.runs("mart.sessions")
        console.wait_for("mart.sessions", run["dag_run_id"], "publish", "success")
        assert status(contract, key).serving.rows == rows
        return run

    expect(ada.panel.locator("button.primary")).to_have_text("Start a run")
    run = by_keyboard("Start a run", 6)
    assert (run["conf"], run["triggering_user_name"]) == ({"partition": key}, "ada")
    assert run["note"] == "ada: the feed was sent again"
    until(lambda: console.runs("mart.sessions")[0]["state"] == "success", "the run to end")
    land(team, "sessions", key, orders(7), version="v3")
    ada.page.reload()
    by_keyboard("Clear its run", 7)
    assert ada.frame.locator("body").evaluate("body => body.scrollWidth <= innerWidth")


def test_a_reader_sees_only_their_assets_no_rows_and_no_actions(visit, team):
    cli("hold", team.assets["orders"].file, "-p", day(1), "--reason", "suspected fraud")
    finn = visit("finn").open()
    expect(finn.row("revenue")).to_contain_text("It waits for orders")
    expect(finn.frame.locator("h4")).to_have_text(["mart.revenue", "mart.payroll"])
    finn.open(asset="mart.revenue", partition=day(1))
    expect(finn.panel.locator("section", has_text="Waiting for")).to_contain_text("not ready")
    assert not re.search("fraud|mart.orders|mart.board", finn.frame.locator("body").inner_html())
    finn.open(asset="mart.payroll", partition=day(3))
    expect(finn.panel.get_by_role("button", name="Promote")).to_be_disabled()
    expect(finn.panel).to_contain_text("You may not edit the DAG")
    expect(finn.open(asset="mart.orders").frame.get_by_role("alert")).to_contain_text("You may not read")
    cli("release", team.assets["orders"].file, "-p", day(1), "--reason", "cleared")


def test_a_run_also_needs_airflows_own_right_to_start_one(team, console):
    route, login = "/readiness/api/v1/assets/mart.margins/actions", {"Authorization": f"Bearer {console.token('gil')}"}
    offers = console.client.get(route, params={"partition": day(1)}, headers=login).json()["offers"]
    (seen,) = [each["seen"] for each in offers if each["action"] == "start_run"]
    body = {"action": "start_run", "partition": day(1), "seen": seen, "reason": "late"}
    refused = console.client.post(route, json=body, headers=login)
    assert (refused.status_code, console.runs("mart.margins")) == (409, [])
    assert "may not start runs" in refused.json()["detail"]


def test_another_site_cannot_act_with_the_users_cookie(visit, team, console):
    """Another port of the same host is the same site, so the browser does send the cookie."""
    ada, route = visit(), f"{console.url}/readiness/api/v1/assets/mart.margins/actions"
    offer = next(each for each in ada.page.request.get(route).json()["offers"] if each["action"] == "hold")
    body = {"action": "hold", "seen": offer["seen"], "reason": "forged"}

    class OtherSite(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    script = "([url, body]) => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include', body})"
    with ThreadingHTTPServer(("127.0.0.1", 0), OtherSite) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        ada.page.goto(f"http://127.0.0.1:{site.server_port}/")
        with ada.page.expect_response(route) as refused:
            ada.page.evaluate(script, [route, json.dumps(body)])
        site.shutdown()
    assert refused.value.status == 403 and status(team.assets["margins"], day(2)).hold is None


def test_the_panel_shows_exact_rows_reasons_and_what_cannot_be_told(visit, team):
    ada = visit().open(asset="mart.orders", partition=day(1))
    ada.panel.get_by_text("offending row").click()
    expect(ada.panel.locator(".rows td")).to_contain_text(["NULL", f"{BIG_ID}"])
    expect(ada.panel.get_by_label("Gate to plot")).to_have_value("complete")
    ada.frame.get_by_label("Go to a partition").fill("13.09.2025")
    ada.page.keyboard.press("Enter")
    expect(ada.panel.get_by_role("alert")).to_contain_text("Write it like")
    expect(ada.cell(day(1))).to_be_visible()

    contract = team.assets["prices"]
    land(team, "fx_rates", day(1))
    with pytest.raises(ReadinessError):
        publish(contract, day(1), source={"path": team.write("bad.parquet", "no Parquet"), "whole": True})
    shutil.move(team.root / "landing/fx_rates", team.root / "unmounted")
    ada.open(asset="mart.prices", partition=day(1))
    expect(ada.panel.locator("section", has_text="Why the build failed")).to_contain_text("bad.parquet")
    expect(ada.cell(day(2))).to_have_accessible_name(f"{day(2)}: cannot tell")
    shutil.rmtree(team.root / f"unmounted/dt={day(1)}")
    shutil.move(team.root / "unmounted", team.root / "landing/fx_rates")


def test_the_calendar_reaches_the_present_and_tells_the_hour_that_comes_twice_apart(visit, team):
    admin = visit("admin").open(asset="mart.closing")
    expect(admin.frame.locator(".cell.unavailable").first).to_be_visible()
    admin.open(asset="mart.hourly", partition="2025-11-02T01-0500")
    hours = admin.frame.locator("section.strip", has_text="2025-11-02").locator(".cell span")
    expect(hours).to_have_count(25)
    expect(hours).to_contain_text(["00", "01 (-04)", "01 (-05)", "02"])
    expect(admin.cell("2025-11-02T01-0500")).to_be_in_viewport()

    admin.cell("2025-11-02T03-0500").click(modifiers=["Shift"])
    expect(admin.panel.locator("h2")).to_have_text("2025-11-02T01-0500 to 2025-11-02T03-0500")
    expect(admin.frame.locator("[aria-current=true] span")).to_have_text(["01 (-05)", "02", "03"])
    admin.frame.get_by_label("Go to a partition").fill("2025-11-20")
    admin.page.keyboard.press("Enter")
    expect(admin.panel.locator("h2")).to_have_text("2025-11-20T00-0500")

    admin.page.set_viewport_size({"width": 600, "height": 700})
    admin.open(asset="mart.hourly", partition="2025-11-03T00-0500..2025-12-01T00-0500")
    expect(admin.frame.locator(".cell").first).to_be_attached()
    expect(admin.panel.get_by_text("at most 400")).to_be_in_viewport()
    admin.panel.get_by_role("link", name="the rest").click()
    expect(admin.panel.locator("h2")).to_have_text("2025-11-19T16-0500 to 2025-12-01T00-0500")
