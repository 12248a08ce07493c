"""Where the ledger and the files of a store with a Delta table lie."""

from typing import Any

from airflow_readiness_provider.files.ports import Blobs
from airflow_readiness_provider.ledger.asset_state import ASSET_LOG


class DeltaHome:
    """Stands for the `Blobs` in the folder that VACUUM passes over, or for those of a store that began without Delta.

    Which of the two is found out at the first use, since opening a store must not connect.
    """

    def __init__(self, hidden: Blobs, plain: Blobs) -> None:
        self._hidden, self._plain = hidden, plain
        self._found: Blobs | None = None

    def __getattr__(self, name: str) -> Any:
        if self._found is None:
            if self._hidden.read(f"ledger/{ASSET_LOG}/hint.json") is not None:
                self._found = self._hidden
            elif self._plain.folders("ledger"):
                self._found = self._plain
        return getattr(self._found or self._hidden, name)
