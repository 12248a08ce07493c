from dataclasses import dataclass

from tests.support.mariadb import MariaDb


@dataclass
class MySqlBackend:
    database: MariaDb

    def store(self, name):
        return {"type": "mysql", "conn_id": "maria", "table": f'"{name}"'}

    def outside(self, contract, key):
        from pymysql import ProgrammingError

        asset = contract.asset
        table = asset.store.table.replace('"', "`")
        where = f"`{asset.partition_column}` = '{key}'" if asset.partitioning.partitioned else "true"
        try:
            return self.database.run(f"select * from {table} where {where}", as_dicts=True)
        except ProgrammingError as error:
            assert "doesn't exist" in str(error)
            return []


def make(request):
    database = request.getfixturevalue("mariadb").new_database()
    request.getfixturevalue("monkeypatch").setenv("AIRFLOW_CONN_MARIA", database.connection())
    return MySqlBackend(database)
