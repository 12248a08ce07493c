"""Which inputs are polled together."""

import re
from typing import NamedTuple, TypeGuard

from airflow_readiness_provider.contract.dependency import Dependency
from airflow_readiness_provider.files.settings import FilesSettings
from airflow_readiness_provider.sources.files import is_s3

# Jinja fills a date in before the trigger sees the path, so a path without a placeholder is cut at its year.
_UP_TO_YEAR = re.compile(r"\w+://[^/]*/.*?(?=(?<!\d)(?:19|20)\d\d)")


class Place(NamedTuple):
    """A table, whose waits wake together, and the `lane` in which its polls queue."""

    lane: str
    table: str


def is_on_s3(dependency: Dependency) -> TypeGuard[FilesSettings]:
    return isinstance(dependency, FilesSettings) and is_s3(dependency.path)


def place_of(dependency: Dependency) -> Place:
    """On S3 the table is the path up to its first date. A wrong guess can cost requests, but changes no verdict."""
    if not is_on_s3(dependency):
        return Place(f"{dependency.kind} {dependency.conn_id}", dependency.identity)
    table, placeholder, _ = dependency.path.partition("{")
    if not placeholder and (dated := _UP_TO_YEAR.match(table)):
        table = dated[0]
    return Place(f"s3 {dependency.conn_id}", table)
