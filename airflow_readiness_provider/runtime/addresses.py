"""Where the page lies, on an Airflow that may be served below a path."""

from urllib.parse import urlencode, urlsplit

from airflow_readiness_provider.compat.ui import base_url, framed_url

TITLE = "Data readiness"
PREFIX = "/readiness"
ROUTE = "data-readiness"


def served_at() -> str:
    return f"{urlsplit(base_url()).path}{PREFIX}/"


def page_url(**chosen: str | None) -> str:
    query = urlencode({name: value for name, value in chosen.items() if value})
    return framed_url(ROUTE, served_at()) + (f"?{query}" if query else "")
