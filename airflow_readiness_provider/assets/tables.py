"""The Delta or Iceberg table that a store remembers, so that no writer leaves it behind."""

from typing import Protocol, runtime_checkable

from airflow_readiness_provider.ledger.asset_state import AssetState
from airflow_readiness_provider.ledger.ports import Store


@runtime_checkable
class KeepsTable(Protocol):
    """A store that one contract can open with a table, and another without."""

    def table_setting(self) -> str | None:
        """The key and value with which this contract names a table, as they stand in YAML."""

    def check_table_gone(self, setting: str) -> None:
        """Raise ContractError if the table that another contract named with `setting` still exists."""


def unclaimed_table(store: Store, state: AssetState) -> str | None:
    """This contract's table, if `state` does not have it yet. Raises ContractError if the store keeps another."""
    if not isinstance(store, KeepsTable) or store.table_setting() == state.table:
        return None
    if state.table:
        store.check_table_gone(state.table)
    return store.table_setting()
