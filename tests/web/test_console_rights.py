"""Rights by DAG under the FAB auth manager, on an Airflow that is served below a path."""

import httpx
import pytest

from tests.support.browser import menu_entry
from tests.support.project import ORDERS, Project

ASSETS = "/readiness/api/v1/assets"


@pytest.fixture(scope="module", autouse=True)
def users(console):
    project = Project(console.home / "contracts")
    names = ("rights_sales", "rights_wages")
    files = {name: str(project.contract(name=name, dependencies=[ORDERS]).file) for name in names}
    source = f"""
        from airflow_readiness_provider import build_dag

        for name, file in {files!r}.items():
            globals()[name] = build_dag(file, dag_id=name, schedule=None)
    """
    console.add_dags(source, *files)
    console.add_user("seller", read=["rights_sales"], logs=False)
    console.add_user("clerk", read=["rights_sales"], edit=["rights_wages"])


def request(console, user, method, path, body=None):
    headers = {"Authorization": f"Bearer {console.token(user)}"}
    return httpx.request(method, console.url + path, json=body, headers=headers, timeout=60, trust_env=False)


def ids(listed):
    return [each["id"] for each in listed["assets"]]


def test_a_user_gets_only_the_assets_of_their_dags_by_token_and_by_cookie(console, page_of):
    allowed = {"seller": ["mart.rights_sales"], "clerk": ["mart.rights_sales", "mart.rights_wages"]}
    pages = {user: page_of(user, width=960) for user in allowed}
    for user, page in pages.items():
        assert ids(request(console, user, "GET", ASSETS).json()) == allowed[user]
        assert ids(page.evaluate("async url => (await fetch(url)).json()", console.url + ASSETS)) == allowed[user]

    menu_entry(pages["seller"]).click()
    frame = pages["seller"].frame_locator("iframe")
    frame.get_by_text("mart.rights_sales").locator("visible=true").first.wait_for()
    assert "rights_wages" not in frame.locator("body").inner_html()


def test_a_role_starts_and_clears_runs_only_of_the_dags_that_it_may_edit(console):
    run = {"dag_run_id": "by_hand", "logical_date": None}
    assert request(console, "clerk", "POST", "/api/v2/dags/rights_sales/dagRuns", run).status_code == 403
    assert request(console, "clerk", "POST", "/api/v2/dags/rights_wages/dagRuns", run).status_code == 200
    clear = "/api/v2/dags/rights_wages/dagRuns/by_hand/clear"
    assert request(console, "seller", "POST", clear, {"dry_run": False}).status_code == 403
    assert request(console, "clerk", "POST", clear, {"dry_run": False}).status_code == 200
