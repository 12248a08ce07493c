"""The Airflow plugin. Every Airflow process loads it, so the API is imported only when it gets a request."""

from importlib import import_module
from typing import Any

from airflow.plugins_manager import AirflowPlugin

from airflow_readiness_provider import preload
from airflow_readiness_provider.runtime.addresses import PREFIX, ROUTE, TITLE, served_at

HOST_APP = "readiness.host_app"
"""The key under which a request's scope keeps Airflow's own app."""


class LazyApp:
    """An ASGI app that imports the real one on its first request."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        scope[HOST_APP] = scope.get("app")
        await import_module("airflow_readiness_provider.web.app").app(scope, receive, send)


class ReadinessPlugin(AirflowPlugin):
    """Adds the API and its page to Airflow's API server, where there is one, and makes parsing cheap."""

    name = "readiness"
    listeners = [preload]  # noqa: RUF012
    fastapi_apps = [{"name": TITLE, "app": LazyApp(), "url_prefix": PREFIX}]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        {
            # The menu has room for one word.
            "name": "Readiness",
            "href": served_at(),
            "url_route": ROUTE,
            "destination": "nav",
            "nav_top_level": True,
            "icon": f"{served_at()}static/icon.svg",
        }
    ]
