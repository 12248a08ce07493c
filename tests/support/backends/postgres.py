from dataclasses import dataclass

from tests.support.postgres import Postgres


@dataclass
class PostgresBackend:
    database: Postgres

    def store(self, name):
        return {"conn_id": "warehouse", "table": f'public."{name}"'}

    def outside(self, contract, key):
        from psycopg.errors import UndefinedTable
        from psycopg.rows import dict_row

        asset = contract.asset
        where = f"""cast("{asset.partition_column}" as text) = '{key}'""" if asset.partitioning.partitioned else "true"
        with self.database.connect() as connection:
            try:
                query = f"select * from {asset.store.table} where {where}"
                return connection.cursor(row_factory=dict_row).execute(query).fetchall()
            except UndefinedTable:
                return []


def make(request):
    return PostgresBackend(request.getfixturevalue("database"))
