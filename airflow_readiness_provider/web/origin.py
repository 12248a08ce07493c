"""Refuses a write that a page of another site has made the user's browser send."""

from urllib.parse import urlsplit

from fastapi import HTTPException, Request

from airflow_readiness_provider.compat.ui import base_url


def check_own_site(request: Request) -> None:
    """A bearer token is no exception, since a proxy in front of Airflow may add one to every request."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        is_own = site == "same-origin"
    elif origin := headers.get("origin"):
        # Over plain HTTP, a browser sends only this.
        is_own = origin.partition("://")[2] in filter(None, (headers.get("host"), urlsplit(base_url()).netloc))
    else:
        is_own = True
    if not is_own:
        raise HTTPException(403, "Actions are taken only from Airflow's own site. Check [api] base_url.")
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send the action as JSON, with Content-Type: application/json.")
