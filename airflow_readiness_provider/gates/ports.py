"""What the gates need of an engine."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from sqlglot import exp


class Engine(Protocol):
    """Runs the gates' queries over the tables `staged` and the inputs, in the asset's time zone."""

    def columns(self, table: str) -> Mapping[str, str]:
        """Names and DuckDB types. An input that is proven empty and has no schema has no columns."""

    def fetch(self, query: exp.Query) -> list[dict[str, Any]]:
        """Run a query that has DuckDB's meaning. Raises QueryError if the query is at fault, else StoreError."""
