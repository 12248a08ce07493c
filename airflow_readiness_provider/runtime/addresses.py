"""Where the page lies, on an Airflow that may be served below a path."""

from urllib.parse import urlencode, urlsplit

from airflow.sdk import conf

TITLE = "Data readiness"
PREFIX = "/readiness"
ROUTE = "data-readiness"


def base_url() -> str:
    return (conf.get("api", "base_url", fallback="") or "").rstrip("/")


def served_at() -> str:
    return f"{urlsplit(base_url()).path}{PREFIX}/"


def page_url(**chosen: str | None) -> str:
    """The page inside Airflow's UI, which takes what follows the route as the address of its frame."""
    query = urlencode({name: value for name, value in chosen.items() if value})
    return f"{base_url()}/plugin/{ROUTE}{served_at()}" + (f"?{query}" if query else "")
