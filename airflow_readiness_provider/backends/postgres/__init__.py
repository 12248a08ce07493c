"""PostgreSQL as a store."""

from typing import ClassVar, Literal

from pydantic import Field

from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.ledger.ports import Store
from airflow_readiness_provider.sql.settings import TableStorePlugin

_ADVICE = "A store {conn_id, table} is on PostgreSQL. For Iceberg on Trino, add 'ledger'. Any other needs its 'type'."


class PostgresSettings(TableStorePlugin):
    """A store whose versions, ledger and gates are all in one PostgreSQL database."""

    kind = "postgres"
    native_engine: ClassVar[str] = "postgres"

    mode: Literal["view", "table"] | None = Field(None, description="On PostgreSQL, what `table` is. Default: a view.")

    def open(self, asset: AssetRef) -> Store:
        connect = self.connector("postgres", "psycopg", _ADVICE)
        from airflow_readiness_provider.backends.postgres.database import Database
        from airflow_readiness_provider.backends.postgres.store import PostgresStore

        database = Database(self.conn_id or "", connect, asset.partitioning.timezone)
        return PostgresStore(asset, self.table, database, as_table=self.mode == "table")
