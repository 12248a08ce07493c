from dataclasses import dataclass
from pathlib import Path

from tests.support.trino import Trino


@dataclass
class IcebergBackend:
    trino: Trino
    ledgers: Path

    def store(self, name):
        return {
            "conn_id": "lakehouse",
            "table": f'lake.{self.trino.schema}."{name}"',
            "ledger": str(self.ledgers / name),
        }

    def outside(self, contract, key):
        """PyIceberg reads the files itself, without Trino."""
        from pyiceberg.exceptions import NoSuchTableError

        name = contract.asset.store.table.rpartition(".")[2].strip('"')
        with self.trino.pyiceberg() as catalog:
            try:
                table = catalog.load_table((self.trino.schema, name))
            except NoSuchTableError:
                return []
            rows = table.scan(f"_readiness_partition = '{key}' and _readiness_empty is null").to_arrow()
        return rows.drop_columns([each for each in rows.column_names if each.startswith("_readiness_")]).to_pylist()


def make(request):
    return IcebergBackend(request.getfixturevalue("lakehouse"), request.getfixturevalue("tmp_path") / "ledgers")
