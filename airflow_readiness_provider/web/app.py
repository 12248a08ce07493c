"""The web application: the API and the page. All data in it needs Airflow's login."""

import json
import pathlib
from typing import Any

from fastapi import BackgroundTasks, Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse

from airflow_readiness_provider import __version__
from airflow_readiness_provider.compat.api_server import get_user
from airflow_readiness_provider.compat.version import HAS_LOGIN_COOKIE
from airflow_readiness_provider.runtime.addresses import TITLE, served_at
from airflow_readiness_provider.web import views
from airflow_readiness_provider.web.routes import actions, assets, overview
from airflow_readiness_provider.web.warm_up import warm_up

_FILES = {each.name: each for each in pathlib.Path(__file__).with_name("static").iterdir()}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'self'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}
_PROBLEMS = {
    400: "A key, a range or an argument is malformed.",
    401: "The caller is not logged in to Airflow.",
    403: "The caller lacks the right to the asset's DAG.",
    404: "No contract has this id.",
    503: "The asset's store or an input cannot be read.",
}


def _guard(response: Response) -> None:
    response.headers.update(_HEADERS)


app = FastAPI(
    title=TITLE,
    version=__version__,
    description="Whether a partition can be trusted. Send a token from Airflow's /auth/token as a bearer token.",
    servers=[{"url": served_at().rstrip("/")}],
    openapi_url=None,
    dependencies=[Depends(_guard)],
)
_LOGIN = [Depends(get_user)]
# Without a cookie, a browser cannot log in for the page's own files, which hold no data.
_LOGIN_FOR_FILES = _LOGIN if HAS_LOGIN_COOKIE else []
_RESPONSES: dict[int | str, Any] = {
    code: {"model": views.Problem, "description": why} for code, why in _PROBLEMS.items()
}
for routes in (overview, assets, actions):
    app.include_router(routes.router, prefix="/api/v1", dependencies=_LOGIN, responses=_RESPONSES)


@app.exception_handler(HTTPException)
def _explain(request: Request, error: HTTPException) -> JSONResponse:
    detail = error.detail
    if detail in ("Invalid JWT token", "Token Expired"):
        detail = "Your Airflow login has ended, or its token is not valid. Log in again."
    return JSONResponse({"detail": detail}, error.status_code, {**_HEADERS, **(error.headers or {})})


@app.exception_handler(RequestValidationError)
def _explain_malformed(request: Request, error: RequestValidationError) -> Response:
    """FastAPI's own answer repeats the input, and fails on one that UTF-8 cannot hold."""
    detail = [{name: each[name] for name in ("type", "loc", "msg")} for each in error.errors()]
    return Response(json.dumps({"detail": detail}), 422, _HEADERS, "application/json")


@app.get("/api/v1/openapi.json", include_in_schema=False, dependencies=_LOGIN)
def openapi() -> dict[str, Any]:
    return app.openapi()


@app.get("/", include_in_schema=False, dependencies=_LOGIN_FOR_FILES)
def page() -> FileResponse:
    return static("index.html")


@app.get("/static/icon.svg", include_in_schema=False, dependencies=_LOGIN_FOR_FILES)
def icon(tasks: BackgroundTasks) -> FileResponse:
    """Airflow's menu asks for it, which is the moment to get ready for the page."""
    tasks.add_task(warm_up)
    return static("icon.svg")


@app.get("/static/{name}", include_in_schema=False, dependencies=_LOGIN_FOR_FILES)
def static(name: str) -> FileResponse:
    if name not in _FILES:
        raise HTTPException(404, "The page has no such file.")
    return FileResponse(_FILES[name], headers=_HEADERS)
