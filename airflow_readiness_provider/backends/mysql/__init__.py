"""MySQL and MariaDB as a store."""

from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.ledger.ports import Store
from airflow_readiness_provider.sql.settings import TableStorePlugin


class MySqlSettings(TableStorePlugin):
    """A store whose versions and ledger are in one MySQL or MariaDB database. Its gates run on the worker."""

    kind = "mysql"

    def open(self, asset: AssetRef) -> Store:
        connect = self.connector("mysql", "mysql", "Name a connection to MySQL or MariaDB, or change the store's type.")
        from airflow_readiness_provider.backends.mysql.store import MySqlStore

        return MySqlStore(asset, self.table, connect)
