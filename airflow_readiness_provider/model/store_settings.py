"""Where an asset's versions and ledger lie."""

from __future__ import annotations

import os
from typing import Any

from pydantic import Field, model_validator

from airflow_readiness_provider.model.base import Spec, mistake
from airflow_readiness_provider.model.paths import anchored, is_url


class StoreSettings(Spec):
    """A plain string stands for `{path: …}`."""

    path: str = Field(min_length=1, description="A folder, relative to the contract.")

    @model_validator(mode="before")
    @classmethod
    def _accept_path_alone(cls, data: Any) -> Any:
        return {"path": os.fspath(data)} if isinstance(data, str | os.PathLike) else data

    @model_validator(mode="after")
    def _check_path(self) -> StoreSettings:
        if is_url(self.path) and not self.path.startswith("file://"):
            raise mistake(f"'{self.path}' is no kind of store that this release has. Give a folder.")
        return self

    @property
    def engine(self) -> str:
        """The sqlglot dialect of the engine that runs this store's gates."""
        return "duckdb"

    def anchored(self, folder: str) -> StoreSettings:
        return self.model_copy(update={"path": anchored(self.path, folder)})

    def __str__(self) -> str:
        return self.path
