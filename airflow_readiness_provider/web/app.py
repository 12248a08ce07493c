"""The web application. Everything in it needs Airflow's login."""

from pathlib import Path
from typing import Any

from airflow.api_fastapi.core_api.security import get_user
from fastapi import Depends, FastAPI, HTTPException, Response
from fastapi.responses import FileResponse

from airflow_readiness_provider import __version__
from airflow_readiness_provider.runtime.addresses import TITLE, served_at
from airflow_readiness_provider.web.routes import router

_FILES = {each.name: each for each in Path(__file__).with_name("static").iterdir()}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'self'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}


def _guard(response: Response) -> None:
    response.headers.update(_HEADERS)


app = FastAPI(
    title=TITLE,
    version=__version__,
    description="Whether a partition can be trusted. Send a token from Airflow's /auth/token as a bearer token.",
    servers=[{"url": served_at().rstrip("/")}],
    openapi_url=None,
    dependencies=[Depends(get_user), Depends(_guard)],
)
app.include_router(router, prefix="/api/v1")


@app.get("/api/v1/openapi.json", include_in_schema=False)
def openapi() -> dict[str, Any]:
    return app.openapi()


@app.get("/", include_in_schema=False)
def page() -> FileResponse:
    return static("index.html")


@app.get("/static/{name}", include_in_schema=False)
def static(name: str) -> FileResponse:
    if name not in _FILES:
        raise HTTPException(404, "The page has no such file.")
    return FileResponse(_FILES[name], headers=_HEADERS)
