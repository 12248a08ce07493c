"""Where things lie in Airflow's UI, which may be served below a path."""

from urllib.parse import quote

from airflow_readiness_provider.compat.settings import setting
from airflow_readiness_provider.compat.version import AIRFLOW


def base_url() -> str:
    return (setting("api" if AIRFLOW >= (3,) else "webserver", "base_url") or "").rstrip("/")


def runs_url(dag_id: str) -> str:
    return f"{base_url()}/dags/{quote(dag_id, safe='')}/{'runs' if AIRFLOW >= (3,) else 'grid'}"


def framed_url(route: str, path: str) -> str:
    """A plugin's page inside the UI, which takes what follows the route as its frame's address, or else on its own."""
    if AIRFLOW >= (3, 3):
        return f"{base_url()}/plugin/{route}{path}"
    origin = "/".join(base_url().split("/")[:3]) if "://" in base_url() else ""
    return f"{origin}{path}"
