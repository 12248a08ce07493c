"""Where an asset's versions and ledger lie: what all types of store share."""

import os
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny

from airflow_readiness_provider.contract.templates import template_in
from airflow_readiness_provider.contract.types import Address, Typed
from airflow_readiness_provider.contract.variables import expand, expand_value
from airflow_readiness_provider.models import Place, mistake


class StoreSettings(Typed):
    """The value of `asset.store`. Its `type` chooses the back end, whose settings class has the other keys."""

    group = "readiness.stores"
    keys_of_built_in: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "folder": ("path", "delta", "iceberg"),
        "s3": ("path", "glue", "delta", "iceberg"),
        "postgres": ("table", "mode"),
        "iceberg": ("table", "ledger"),
    }
    variable_keys: ClassVar[Mapping[str, Callable[[str], str]]] = dict.fromkeys(
        ("conn_id", "path", "glue", "iceberg", "table", "ledger"), expand
    )

    @classmethod
    def expanded(cls, data: Any, place: Place = ()) -> Any:
        if isinstance(data, Mapping):
            return super().expanded(data, place)
        return expand_value(data, place, expand)

    @classmethod
    def infer_type(cls, data: Mapping[str, Any]) -> str:
        if (data.get("path") is None) == (data.get("table") is None):
            raise mistake("give a folder, an s3:// prefix, or {conn_id, table}.")
        if data.get("table") is None:
            return "s3" if str(data["path"]).startswith("s3://") else "folder"
        return "postgres" if data.get("ledger") is None else "iceberg"

    @property
    def ledger_address(self) -> Address:
        """Where the ledger lies, if that is apart from the rows."""
        return self.address

    def __str__(self) -> str:
        return self.address.path or f"{self.address.table or self.kind} at {self.conn_id}"


def _accept_path_alone(data: Any) -> Any:
    return {"path": os.fspath(data)} if isinstance(data, str | os.PathLike) else data


def _fixed_name(name: str) -> str:
    if template := template_in(name):
        raise ValueError(
            f"{template} is not filled in here, since one store holds all partitions and lays them out itself. "
            "Remove it; `readiness status` and `read` find a partition."
        )
    return name


AnyStore = Annotated[SerializeAsAny[StoreSettings], BeforeValidator(_accept_path_alone)]
"""A field for the settings of any store. A plain string stands for a path."""

FixedName = Annotated[str, Field(min_length=1), AfterValidator(_fixed_name)]
"""A field for a store's path or table, in which a placeholder is a mistake."""
