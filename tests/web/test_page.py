"""The page, in Chromium, inside the Airflow that `make ui` starts."""

import re
from urllib.parse import quote

import httpx
import pyarrow as pa
import pytest
from playwright.sync_api import expect

from airflow_readiness_provider import publish, status
from airflow_readiness_provider.web.app import app
from tests.support.browser import logged_in, menu_entry
from tests.support.demo_run import demo_ui
from tests.support.project import Project, cli

MARKUP = "<img src=x onerror=document.title=1><b>bold</b>"
HOUR = "2025-09-13T05"
ODD_DAY = "2025-09-16"
expect.set_options(timeout=60_000)


def publish_until_odd_day(project):
    """Fifteen like days. On the next, the rows triple, and half of each of eight columns is NULL."""
    contract = project.contract("anomaly_count() = 0", soft=["within_band(row_count, 'auto')"], name="learner")
    for day in range(1, 17):
        rows = 600 if day == 16 else 200 + day * 7 % 11
        values = [None if day == 16 and index % 2 else index % 5 for index in range(rows)]
        names = ["No. <b>1</b>", *"abcdefg"]
        publish(contract, f"2025-09-{day:02}", frame=pa.table(dict.fromkeys(names, values)))
    cli("mark", contract.file, "-p", "2025-09-12", "--as", "incident", "--reason", MARKUP)


@pytest.fixture(scope="module")
def url(demo):
    project = Project(demo.home / "dags")
    gate = {"name": MARKUP, "expression": "violation_count(length(note) < 5) = 0", "impact": MARKUP}
    about = {"id": "zoo.markup", "owner": MARKUP, "description": MARKUP, "partitioning": "hour"}
    contract = project.contract(gate, name="markup", asset=about)
    publish(contract, HOUR, source={"path": project.write("markup.csv", [{"note": MARKUP}]), "whole": True})
    cli("waive", contract.file, "--gate", MARKUP, "--reason", MARKUP, "--until", "1d")
    publish_until_odd_day(project)
    project.write("broken.yaml", f"asset: {{id: '{MARKUP}'}}")
    with demo_ui(demo.home) as url:
        yield url


@pytest.fixture(scope="module")
def browser(url):
    with logged_in(url) as page:
        yield page


@pytest.fixture
def page(browser, url):
    """Afterwards, nothing has been loaded from outside, and no script of the page has failed."""
    requests, errors = [], []
    browser.on("request", lambda request: requests.append(request.url))
    browser.on("pageerror", lambda error: errors.append(error.stack))
    browser.emulate_media(color_scheme="light")
    yield browser
    assert [each for each in requests if not each.startswith((url, "data:", "blob:"))] == []
    assert [each for each in errors if "/readiness/" in each] == []


def test_anonymous_requests_get_401_on_every_route(url):
    for route in ("/", "/api/v1/openapi.json", *app.openapi()["paths"]):
        path = route.format(asset_id="mart.flights_daily", key="2013-02-12")
        assert httpx.get(f"{url}/readiness{path}", trust_env=False, timeout=60).status_code == 401


def test_a_click_on_the_blocked_day_finds_the_wind_gate_in_light_and_dark(page):
    menu_entry(page).click()
    frame = page.frame_locator("iframe")
    frame.locator("article", has_text="Blocked by the gate plausible_wind").get_by_role(
        "link", name="2013-02-12"
    ).click()
    panel = frame.locator("aside")
    expect(panel.locator(".gates tbody tr").first).to_contain_text(
        re.compile("BLOCK.*plausible_wind.*peak_wind <= 200")
    )
    expect(panel).to_contain_text("Weather-related delay figures would be distorted.")
    expect(panel).to_contain_text("waive the gate")
    panel.get_by_label("Gate to plot").select_option("usual_departures")
    expect(panel.locator("rect.band").first).to_be_attached()
    panel.get_by_text("offending rows").click()
    expect(panel.get_by_text("1048.36058").first).to_be_visible()

    expect(frame.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(color_scheme="dark")
    expect(frame.locator("body")).to_have_css("color-scheme", "dark")

    frame.get_by_role("button", name="2013-02-21: degraded").click()
    expect(panel.locator("section", has_text="Waiting for")).to_contain_text("2013-02-21T05")
    panel.get_by_role("link", name="DAG run").click()
    expect(page).to_have_url(re.compile("/dags/mart.flights_daily/runs/"))
    expect(page.locator("iframe")).to_have_count(0)


def test_a_learning_gate_shows_its_band_and_what_moved_and_its_partition_can_be_marked(page, url, demo):
    page.goto(f"{url}/readiness/?asset=mart.learner&partition={ODD_DAY}")
    panel, dialog = page.locator("aside"), page.locator("dialog")
    expect(panel).to_contain_text("accept it as the new normal")
    expect(panel.locator(".moved li:visible")).to_have_count(5)
    expect(panel.locator(".moved code", has_text="No. <b>1</b>")).to_have_count(1)
    expect(panel.locator(".plot circle.block title")).to_contain_text(re.compile(r"measures moved.*NULL", re.DOTALL))
    panel.get_by_label("Gate to plot").select_option("s0")
    expect(panel).to_contain_text("The shaded band was learned")
    expect(panel.locator("rect.band")).to_have_count(9)
    expect(panel.locator(".plot .marked title")).to_contain_text([MARKUP])

    for action, marked, kind in (
        ("Mark as incident", "Marked as an incident", "incident"),
        ("Accept as the new normal", "Accepted as the new normal", "new_normal"),
    ):
        panel.get_by_role("button", name=action).click()
        dialog.get_by_label("Reason").fill("a new till")
        dialog.get_by_role("button", name=action).click()
        expect(panel.locator("dl")).to_contain_text(f"{marked}by admin: a new till")
        expect(panel.locator(".plot .marked")).to_have_count(2)
        assert status(demo.home / "dags/learner.yaml", ODD_DAY).mark.kind == kind
    panel.get_by_role("button", name="Remove the mark").click()
    dialog.get_by_label("Reason").fill("a mistake")
    dialog.get_by_role("button", name="Remove the mark").click()
    expect(panel.locator(".plot .marked")).to_have_count(1)


@pytest.mark.parametrize("task", ["wait", "publish"])
def test_a_task_links_to_its_partition(page, url, task):
    runs = f"{url}/api/v2/dags/mart.flights_daily/dagRuns"
    run = page.request.get(f"{runs}?order_by=logical_date").json()["dag_runs"][1]["dag_run_id"]
    links = page.request.get(f"{runs}/{quote(run)}/taskInstances/{task}/links?map_index=0").json()
    link = links["extra_links"]["Data readiness"]
    page.goto(link if link.startswith("http") else f"{url}{link}")
    expect(page.frame_locator("iframe").locator("aside")).to_contain_text(re.compile("^2013-02-08.*Warning.*912.5"))


def test_users_text_stays_text(page, url):
    page.goto(f"{url}/readiness/?asset=zoo.markup&partition={HOUR}")
    expect(page.get_by_role("button", name=f"{HOUR}: unavailable")).to_be_visible()
    expect(page.locator("aside section", has_text="Waivers")).to_contain_text(MARKUP)
    page.get_by_role("button", name="Promote").click()
    expect(page.locator("dialog")).to_contain_text("would be the first")
    assert page.locator("body").text_content().count(MARKUP) >= 6
    assert (page.locator("img").count(), page.title()) == (0, "Data readiness")
    page.goto(f"{url}/readiness/")
    expect(page.locator(".broken")).to_contain_text("broken.yaml does not load")
    expect(page.locator("article", has_text="zoo.markup")).to_contain_text(f"Blocked by the gate {MARKUP}")
    assert (page.locator("img").count(), page.title()) == (0, "Data readiness")
