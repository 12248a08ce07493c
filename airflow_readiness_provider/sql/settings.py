"""The keys of a dependency on a table, and of a store that keeps a table."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import cache
from importlib.util import find_spec
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from airflow_readiness_provider.contract.dependency import Dependency
from airflow_readiness_provider.contract.store import FixedName
from airflow_readiness_provider.contract.templates import not_filled_in, template_in_sql
from airflow_readiness_provider.contract.types import Address
from airflow_readiness_provider.errors import AccessError, ContractError
from airflow_readiness_provider.expressions.conditions import check_can_hold, parse_condition
from airflow_readiness_provider.messages import mentions
from airflow_readiness_provider.models import mistake
from airflow_readiness_provider.partitioning.durations import Duration
from airflow_readiness_provider.partitioning.partitions import Partitioning
from airflow_readiness_provider.plugins import StorePlugin
from airflow_readiness_provider.sql.drivers import hook_of

_GIVE_A_PROOF = (
    "give a proof that the rows are complete: a 'control' query, or the weaker 'watermark: updated_at' or "
    "'condition: row_count > 1000'."
)


class TableSettings(Dependency):
    """Rows that a control query, a condition on them or a watermark proves complete. A dimension needs no proof."""

    table: str = Field(min_length=1, description="A table or view, as name or schema.name.")
    partition_column: str | None = Field(None, description="Holds the key. Without it, time_column selects the rows.")
    control: str | None = Field(None, description="A query for a manifest's fields. It binds :partition, :start, :end.")
    version_column: str | None = Field(None, description="Every row must hold the control's version in it.")
    condition: str | None = Field(None, description="A gate expression. Weaker than a control query.")
    watermark: str | None = Field(None, min_length=1, description="A column whose maximum must reach the end.")
    query_timeout: Duration | None = Field(None, description="Bounds each query for evidence. Default: 60s.")

    @field_validator("query_timeout")
    @classmethod
    def _check_timeout(cls, timeout: Duration) -> Duration:
        if timeout == Duration():
            raise ValueError("no query could finish in no time. Give at least 1s.")
        return timeout

    @model_validator(mode="after")
    def _check_proof(self) -> Self:
        if not self.conn_id:
            raise mistake("a table needs its 'conn_id'.")
        if self.control and self.condition:
            raise mistake(
                "give either a 'control' query or the weaker 'condition'. Only 'watermark' combines with one."
            )
        if self.is_dimension and self.selecting_column:
            raise mistake(f"{_GIVE_A_PROOF} A dimension table needs none, and has no partition_column or time_column.")
        if re.search(r"\{(partition|start|end)\b|':(partition|start|end)'", self.control or ""):
            raise mistake("values are bound, not pasted. Write :partition, :start or :end, with no quotes.", "control")
        if not self.control and (self.version_column or self.freshness):
            place = "version_column" if self.version_column else "freshness"
            raise mistake("'version_column' and 'freshness' need a 'control' query.", place)
        try:
            if self.condition:
                rule = parse_condition(self.condition)
                if self.selecting_column and not self.partition_column:
                    check_can_hold(rule, self.selecting_column)
        except ValueError as error:
            raise mistake(str(error), "condition") from None
        return self

    @property
    def subject(self) -> str:
        return self.table

    @property
    def address(self) -> Address:
        return Address(table=self.table, conn_id=self.conn_id)

    @property
    def is_dimension(self) -> bool:
        """Only without any proof. `check_fits` allows that only under `grain: none`."""
        return not (self.control or self.condition or self.watermark)

    @property
    def is_checksummed(self) -> bool:
        """Whether a fingerprint covers every value. A control's or a condition's does so only on request."""
        if self.on_change:
            return self.on_change == "restate"
        return self.is_dimension or bool(self.watermark)

    @property
    def pins_its_rows(self) -> bool:
        return self.on_change != "keep"

    @property
    def selects_by_time(self) -> bool:
        return not self.partition_column

    @property
    def selecting_column(self) -> str | None:
        """The column that says which partition a row is in."""
        return self.partition_column or self.time_column or self.watermark

    @property
    def query_seconds(self) -> int:
        timeout = self.query_timeout or Duration(seconds=60)
        return timeout.days * 86_400 + timeout.seconds

    def measures_any(self, columns: Collection[str]) -> bool:
        return mentions(f"{self.condition or ''} {self.watermark or ''}", columns)

    def stray_templates(self) -> Iterator[tuple[str, str]]:
        if template := template_in_sql(self.control or ""):
            yield "control", not_filled_in(template, ":partition, :start or :end, with no quotes")
        if template := template_in_sql(self.condition or ""):
            yield "condition", not_filled_in(template)

    def check_fits(self, output: Partitioning, *, by_run: bool = False) -> None:
        partitioned = self.partitioned_by(output).partitioned
        if partitioned and self.is_dimension:
            raise ValueError(f"{_GIVE_A_PROOF} A dimension table needs none: give it the partitioning 'grain: none'.")
        if self.watermark and not partitioned:
            raise ValueError(
                "an input with 'grain: none' has no end for a 'watermark' to reach. Give it a grain or, for a "
                "dimension table, remove the watermark."
            )
        if partitioned and not self.selecting_column:
            raise ValueError("nothing selects a partition's rows. Give 'partition_column' or 'time_column'.")
        super().check_fits(output, by_run=by_run)


class TableStorePlugin(StorePlugin):
    """A store whose readers query a table."""

    table: FixedName = Field(description="What readers query.")

    @model_validator(mode="after")
    def _check_connection(self) -> Self:
        if not self.conn_id:
            raise mistake("a table needs its 'conn_id'.")
        return self

    @property
    def address(self) -> Address:
        return Address(table=self.table, conn_id=self.conn_id)

    def connector(self, extra: str, driver: str, advice: str) -> Callable[[], Any]:
        """A function that opens a DB-API connection. Raises ContractError if the extra is not installed.

        :param extra: also the connection's type, and the name of its Airflow provider
        :param driver: a module that the extra installs
        :param advice: what to say if the connection has another type
        """
        conn_id = self.conn_id or ""
        if not find_spec(driver) or not find_spec(f"airflow.providers.{extra}"):
            raise ContractError(
                f"The connection '{conn_id}' needs the extra '{extra}'. In this package's folder: "
                f"pip install '.[{extra}]'"
            )

        @cache
        def hook() -> Any:
            from airflow_readiness_provider.connections import connection

            if (found := connection(conn_id).conn_type) != extra:
                raise AccessError(f"The connection '{conn_id}' has the type '{found}', not '{extra}'. {advice}")
            return hook_of(conn_id)

        return lambda: hook().get_conn()
