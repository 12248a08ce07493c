"""Locations with placeholders: `{partition}`, `{start:%Y-%m-%d}` and `{end:%H}`."""

import os
from datetime import tzinfo
from string import Formatter
from urllib.parse import unquote

from airflow_readiness_provider.messages import suggest
from airflow_readiness_provider.partitioning.partitions import Partition

_PLACEHOLDERS = ("partition", "start", "end")


def placeholders(template: str) -> set[str]:
    """The placeholders that the template uses. Raises ValueError for any that is malformed."""
    try:
        fields = [(name, spec, cast) for _, name, spec, cast in Formatter().parse(template) if name is not None]
    except ValueError:
        raise ValueError(
            f"'{template}' has an unmatched brace. Close it, or double it to mean the brace itself."
        ) from None
    for name, spec, cast in fields:
        if name not in _PLACEHOLDERS and f"${{{name}" in template:
            raise ValueError(
                f"${{{name}}} is filled in only in a contract. In a task's arguments, use os.environ or Jinja."
            )
        if name not in _PLACEHOLDERS:
            raise ValueError(f"'{{{name}}}' is no placeholder. {suggest(name, _PLACEHOLDERS)}")
        if cast or bool(spec) == (name == "partition") or "{" in (spec or ""):
            raise ValueError("write {partition} without a format, and start or end with one, as in {start:%Y-%m-%d}.")
    return {name for name, _, _ in fields}


def render(template: str, partition: Partition, zone: tzinfo) -> str:
    return template.format(
        partition=partition.key, start=partition.start.astimezone(zone), end=partition.end.astimezone(zone)
    )


def is_url(location: str) -> bool:
    return "://" in location


def joined(folder: str, name: str) -> str:
    """`name` below `folder`, where it may climb with `../` or be a whole location of its own."""
    if is_url(name) or name.startswith("/"):
        return name
    while name.startswith("../"):
        folder, name = folder.rpartition("/")[0], name[3:]
    return f"{folder}/{name}"


def anchored(location: str, folder: str, *, template: bool = False) -> str:
    """A local location made absolute against `folder`, whose own braces stay text."""
    if is_url(location):
        return location.removeprefix("file://")
    if template:
        folder = folder.replace("{", "{{").replace("}", "}}")
    return os.path.normpath(os.path.join(folder, os.path.expanduser(location)))


def folder_columns(path: str) -> tuple[tuple[str, str], ...]:
    """The names and values of the `name=value` folders in a file's path."""
    pairs = (each.partition("=") for each in path.split("/")[:-1] if "=" in each)
    return tuple((unquote(name), unquote(value)) for name, _, value in pairs)
