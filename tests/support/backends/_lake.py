"""What the stores with a Delta or an Iceberg table share."""

import uuid
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

KEY_COLUMN = "_readiness_partition"


@dataclass
class Lake:
    """`place` is the folder's or S3's back end. `minio` is None for a folder."""

    place: object
    minio: object = None

    def store(self, name):
        store = self.place.store(name)
        return ({"path": store} if isinstance(store, str) else store) | self.option(name)

    def outside(self, contract, key):
        table = self.table(contract)
        if table is None:
            return []
        rows = self.scan(table, key)
        return rows.drop_columns([each for each in rows.column_names if each == KEY_COLUMN]).to_pylist()


class DeltaBackend(Lake):
    def option(self, name):
        return {"delta": True}

    @property
    def options(self):
        if self.minio is None:
            return None
        keys = {"aws_access_key_id": self.minio.user, "aws_secret_access_key": self.minio.password}
        return keys | {"aws_endpoint_url": self.minio.endpoint, "aws_region": "us-east-1", "aws_allow_http": "true"}

    def table(self, contract):
        from deltalake import DeltaTable
        from deltalake.exceptions import TableNotFoundError

        try:
            return DeltaTable(contract.asset.store.path, storage_options=self.options)
        except TableNotFoundError:
            return None

    def scan(self, table, key=None):
        columns = table.metadata().partition_columns if key else ()
        return pa.table(table.scan(predicate=" and ".join(f"\"{each}\" = '{key}'" for each in columns) or None))


@dataclass
class IcebergBackend(Lake):
    """`catalog` is what PyIceberg's configuration calls `lake`, with the keys that the connection gives the store."""

    catalog: object = None
    namespace: str = ""

    def option(self, name):
        return {"iceberg": {"catalog": "lake", "table": f"{self.namespace}.{name}"}}

    def table(self, contract):
        from pyiceberg.exceptions import NoSuchTableError

        try:
            return self.catalog.load_table(contract.asset.store.iceberg.table)
        except NoSuchTableError:
            return None

    def scan(self, table, key=None):
        from pyiceberg.expressions import AlwaysTrue, EqualTo

        fields = table.spec().fields if key else ()
        return table.scan(EqualTo(fields[0].name, key) if fields else AlwaysTrue()).to_arrow()


def iceberg_backend(request, place, minio=None, uri=None):
    """Its catalog is in SQLite, unless a `uri` is given."""
    from pyiceberg.catalog.sql import SqlCatalog

    uri = uri or f"sqlite:///{Path(request.getfixturevalue('tmp_path'), 'catalog.db')}"
    request.getfixturevalue("monkeypatch").setenv("PYICEBERG_CATALOG__LAKE__URI", uri)
    settings = {}
    if minio:
        settings = {"s3.endpoint": minio.endpoint, "s3.region": "us-east-1"}
        settings |= {"s3.access-key-id": minio.user, "s3.secret-access-key": minio.password}
    catalog = SqlCatalog("lake", uri=uri, **settings)
    request.addfinalizer(catalog.close)
    return IcebergBackend(place, minio, catalog, f"n{uuid.uuid4().hex[:12]}")
