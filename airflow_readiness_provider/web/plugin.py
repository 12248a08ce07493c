"""The Airflow plugin. Every Airflow process loads it, so only the API server imports the API."""

from contextlib import suppress
from importlib import import_module
from typing import Any

from airflow.plugins_manager import AirflowPlugin

from airflow_readiness_provider import preload
from airflow_readiness_provider.runtime.addresses import PREFIX, ROUTE, TITLE, served_at

_APP_MODULE = "airflow_readiness_provider.web.app"
HOST_APP = "readiness.host_app"
"""The key under which a request's scope keeps Airflow's own app."""


class LazyApp:
    """An ASGI app that stands for the real one, without importing it."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        scope[HOST_APP] = scope.get("app")
        await import_module(_APP_MODULE).app(scope, receive, send)


class _Apps:
    """The plugin's `fastapi_apps`. The API server reads them as it starts, and so spares its first user the import."""

    def __get__(self, plugin: object, owner: type) -> list[dict[str, Any]]:
        if plugin is not None:
            # A fault here must not stop Airflow. The first request meets it again, and reports it.
            with suppress(Exception):
                import_module(_APP_MODULE)
        return [{"name": TITLE, "app": LazyApp(), "url_prefix": PREFIX}]


class ReadinessPlugin(AirflowPlugin):
    """Adds the API and its page to Airflow's API server, where there is one, and makes parsing cheap."""

    name = "readiness"
    listeners = [preload]  # noqa: RUF012
    fastapi_apps: Any = _Apps()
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
