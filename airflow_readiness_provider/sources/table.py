"""The type `table`: a table or a view in a database behind a common-sql hook."""

from airflow_readiness_provider.plugins import SourcePlugin, Wiring
from airflow_readiness_provider.readiness.ports import Source
from airflow_readiness_provider.sql.database import open_database
from airflow_readiness_provider.sql.settings import TableSettings


class TableDependency(TableSettings, SourcePlugin):
    """A dependency on a table. One behind Trino is pinned by its Iceberg snapshot."""

    kind = "table"

    def open(self, wiring: Wiring) -> Source:
        from airflow_readiness_provider.backends.trino.source import IcebergSource
        from airflow_readiness_provider.sql.source import SqlSource
        from airflow_readiness_provider.sql.watermark import WatermarkSource

        database = open_database(wiring, self.conn_id or "")
        source = IcebergSource(self, database) if database.dialect == "trino" else SqlSource(self, database)
        return WatermarkSource(self, database, source) if self.watermark else source
