"""The asset that a contract publishes."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, SkipValidation, WithJsonSchema, field_validator, model_validator

from airflow_readiness_provider.contract.store import AnyStore, StoreSettings
from airflow_readiness_provider.contract.variables import WithVariables, is_standing_in
from airflow_readiness_provider.models import Place, Spec, mistake
from airflow_readiness_provider.partitioning.durations import Duration
from airflow_readiness_provider.partitioning.partitions import Partitioning, PartitioningLike

if TYPE_CHECKING:
    from airflow_readiness_provider.expressions.tokens import Engine


@dataclass(frozen=True)
class Swap:
    """A version that went live, as an `on_publish` callback gets it. It may get the same one more than once.

    >>> def refresh(swap: Swap) -> None:
    ...     print(f"{swap.asset_id} {swap.partition} now has {swap.rows} rows")

    :param asset_id: the asset's id
    :param partition: the partition's key
    :param version: the version that is now live
    :param kind: the kind of ledger entry that made it live, such as `published` or `promoted`
    :param rows: how many rows it has
    :param degraded: whether a fallback or a partial window stood in for an input
    """

    asset_id: str
    partition: str
    version: str
    kind: str
    rows: int
    degraded: bool


STAND_IN = '"(stand-in)"'
OnPublish = str | Callable[[Swap], object]


class AssetRef(WithVariables):
    """All that is needed to find and read an asset's published partitions."""

    id: str = Field(pattern=r"^\w[\w.-]*$", max_length=200, description="Also the name of the Airflow asset.")
    partitioning: Partitioning = Field(description="How time is cut into partitions: a grain, or {grain, timezone}.")
    store: AnyStore = Field(description="A folder relative to the contract, s3://…, or {conn_id, table, …}.")
    partition_column: str = Field("dt", min_length=1, description="Holds the key; added when the rows lack it.")

    @classmethod
    def expanded(cls, data: Any, place: Place = ()) -> Any:
        if not isinstance(data, Mapping) or "store" not in data:
            return data
        store = StoreSettings.expanded(data["store"], (*place, "store"))
        if is_standing_in() and store != data["store"]:
            # Stand-ins need not fit together as the real values do.
            is_native_table = data.get("dialect") == "native" and isinstance(store, Mapping) and "table" in store
            store = {"conn_id": "stand-in", "table": STAND_IN} if is_native_table else "stand-in"
        return {**data, "store": store}

    @property
    def hidden_columns(self) -> frozenset[str]:
        """The sensitive columns, in lower case. Only the whole asset knows them."""
        return frozenset()

    @property
    def declared_columns(self) -> dict[str, str]:
        """The schema contract's types, by column. Only the whole asset knows them."""
        return {}

    @property
    def declared_types(self) -> dict[str, str]:
        """The same, by column in lower case."""
        return {name.lower(): kind for name, kind in self.declared_columns.items()}

    def anchored(self, folder: str) -> Self:
        return self.model_copy(update={"store": self.store.anchored(folder)})


class Column(Spec):
    """One column of the schema contract. A plain string stands for `{type: …}`."""

    type: str = Field(description="In DuckDB's dialect, such as BIGINT, VARCHAR or DECIMAL(12,2).")
    sensitive: bool = Field(False, description="Its values never appear in samples.")
    description: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _accept_type_alone(cls, data: Any) -> Any:
        return {"type": data} if isinstance(data, str) else data


class Asset(AssetRef):
    """What a contract publishes, where, and who answers for it.

    >>> asset = Asset(id="mart.orders", owner="shop-data", partitioning="day", store="warehouse/orders", sla="8h")
    """

    owner: str = Field(min_length=1, description="Who answers for it, as alerts and statuses name them.")
    description: str | None = Field(None, description="What it holds, for its DAG and the page.")
    schedule: str | None = Field(None, description="For build_dag, in the partitioning's time zone.")
    sla: Duration | None = Field(None, description="A partition is due this long after it ends.")
    consumers: tuple[str, ...] = Field((), description="Who is affected when a partition is late or wrong.")
    sql: str | None = Field(None, description="The query that builds a partition from the inputs.")
    dialect: Literal["duckdb", "native"] = Field(
        "duckdb", description="Of 'sql' and of sql gates: DuckDB's on every store, or that of the store's own engine."
    )
    allow_empty: bool = Field(False, description="Whether a partition without rows may be published.")
    columns: dict[str, Column] = Field(default_factory=dict, description="The schema contract.")
    sensitive: tuple[str, ...] = Field((), description="Sensitive columns, for an asset or input without 'columns'.")
    calendar: dict[str, tuple[date, ...]] = Field(
        default_factory=dict, description="Kinds of day, each compared only with its own kind."
    )
    on_publish: tuple[Annotated[OnPublish, SkipValidation, WithJsonSchema({})], ...] = Field(
        (),
        exclude=True,
        # Airflow stores a mapped task's contract as text, in which a function's address would change at each parse.
        repr=False,
        description="Functions to call after each swap, by import path, as in team.caches:refresh.",
    )
    _native_engine: "Engine | None" = PrivateAttr(None)

    if TYPE_CHECKING:  # The fields have the types that are kept, and these are the types that are accepted.

        def __init__(
            self, *, id: str, owner: str, partitioning: PartitioningLike,
            store: str | os.PathLike[str] | Mapping[str, object] | StoreSettings, partition_column: str = "dt",
            description: str | None = None, schedule: str | None = None, sla: str | timedelta | Duration | None = None,
            consumers: Sequence[str] = (), sql: str | None = None, allow_empty: bool = False,
            columns: Mapping[str, str | Column | Mapping[str, object]] = ..., sensitive: Sequence[str] = (),
            calendar: Mapping[str, Sequence[date | str]] = ..., on_publish: OnPublish | Sequence[OnPublish] = (),
            dialect: Literal["duckdb", "native"] = "duckdb",
        ) -> None: ...  # fmt: skip

    @model_validator(mode="after")
    def _find_native_engine(self) -> Self:
        if self.dialect == "native":
            self._native_engine = "duckdb" if self.store.address.path else getattr(self.store, "native_engine", None)
            if self._native_engine is None:
                raise mistake(
                    f"a store of the type '{self.store.kind}' runs no SQL of the contract's in its own engine. Remove "
                    "'dialect', and run your SQL as a job of its own between StageOperator and PublishOperator.",
                    "dialect",
                )
        return self

    @property
    def native_engine(self) -> "Engine | None":
        """The engine that its SQL is written for, under `dialect: native`. A copy with another store keeps it."""
        return self._native_engine

    @field_validator("on_publish", mode="before")
    @classmethod
    def _check_callbacks(cls, given: Any) -> tuple[Any, ...]:
        listed = tuple(given) if isinstance(given, list | tuple) else (given,)
        if not all(callable(each) or re.fullmatch(r"\w[\w.]*[.:][\w.]+", str(each)) for each in listed):
            raise ValueError("give functions by their import path, as in team.caches:refresh.")
        return listed

    @property
    def callbacks(self) -> dict[str, Any]:
        """`on_publish`, by the names under which the ledger knows them."""
        named: dict[str, Any] = {}
        for each in self.on_publish:
            name = each if isinstance(each, str) else getattr(each, "__qualname__", type(each).__qualname__)
            named[f"{name} ({len(named) + 1})" if name in named else name] = each
        return named

    @field_validator("calendar")
    @classmethod
    def _check_one_kind_a_day(cls, calendar: dict[str, tuple[date, ...]]) -> dict[str, tuple[date, ...]]:
        kinds: dict[date, str] = {}
        for kind, days in calendar.items():
            for day in days:
                if kinds.setdefault(day, kind) != kind:
                    raise ValueError(f"{day} is both '{kinds[day]}' and '{kind}'. Keep it in one of them.")
        return calendar

    @property
    def hidden_columns(self) -> frozenset[str]:
        marked = (name for name, column in self.columns.items() if column.sensitive)
        return frozenset(name.lower() for name in (*self.sensitive, *marked))

    @property
    def declared_columns(self) -> dict[str, str]:
        return {name: column.type for name, column in self.columns.items()}

    @property
    def ref(self) -> AssetRef:
        return AssetRef(**{name: getattr(self, name) for name in AssetRef.model_fields})
