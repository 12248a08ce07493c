"""The Iceberg table that a job fills. A write commits under the table's name, so none lands once that has changed."""

from collections.abc import Mapping

from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.trino.session import Trino
from airflow_readiness_provider.backends.trino.types import to_duckdb, to_trino
from airflow_readiness_provider.backends.trino.warehouse import columns_in
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import ContractError, InputError
from airflow_readiness_provider.expressions.statements import statements_of
from airflow_readiness_provider.files.ports import Texts
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.schema.trees import type_tree
from airflow_readiness_provider.schema.types import storable
from airflow_readiness_provider.sql.column_types import in_microseconds
from airflow_readiness_provider.sql.names import TableName
from airflow_readiness_provider.sql.store.noted_places import NotedPlaces
from airflow_readiness_provider.sql.store.places import SealsTables
from airflow_readiness_provider.sql.store.versions import Versions
from airflow_readiness_provider.sql.store.warehouse import Relation, Warehouse, reraise_as, with_tables


class IcebergPlaces(NotedPlaces, SealsTables):
    """The `Places` port on Trino."""

    def __init__(self, asset: AssetRef, name: TableName, notes: Texts, versions: Versions, trino: Trino) -> None:
        super().__init__(asset, name, notes, versions)
        self._trino = trino

    def create(self, table: TableName, partition: Partition) -> None:
        found = columns_in(self._trino, self.name)
        columns = {name: kind for name, kind in found.items() if not name.startswith("_readiness_")}
        with reraise_as(ContractError, f"asset.columns does not fit {self.name.plain}"):
            columns |= {name: to_trino(kind) for name, kind in self.declared(columns).items()}
        if columns:
            items = ", ".join(f"{quoting.name(name)} {kind}" for name, kind in columns.items())
            self._trino.execute(f"create table {table} ({items}) with (format_version = 2)")

    def rows_in(self, table: TableName) -> int:
        return int(self._trino.execute(f"select count(*) from {table}").rows[0][0])

    def rename(self, table: TableName, to: TableName) -> None:
        self._trino.execute(f"alter table {table} rename to {to}")

    def remove(self, table: TableName, kind: str) -> None:
        self._trino.execute(f"drop {kind} if exists {table}")

    def named_like(self, table: TableName) -> dict[str, str]:
        catalog, schema = self._place()
        found = self._trino.execute(
            f"select table_name, if(table_type = 'VIEW', 'view', 'table') from {quoting.name(catalog)}."
            f"information_schema.tables where table_schema = {quoting.literal(schema)} "
            f"and starts_with(table_name, {quoting.literal(table.name)})"
        )
        return {row[0]: row[1] for row in found.rows}

    def spelled(self, table: TableName) -> str:
        catalog, schema = self._place()
        return exp.table_(table.name, schema, catalog).sql("trino")

    def written(self, warehouse: Warehouse, table: TableName) -> Relation:
        return _exactly(warehouse, f"select * from {table}")

    def built(self, warehouse: Warehouse, partition: Partition, sql: str, inputs: Mapping[str, str]) -> Relation:
        return _exactly(warehouse, with_tables(inputs, statements_of(sql, "trino")[0].text))

    def _place(self) -> tuple[str, str]:
        """The catalog and the schema, from the connection as far as the table's name lacks them."""
        place = self.name.place
        if len(place) < 2:
            defaults = self._trino.execute("select current_catalog, current_schema").rows[0]
            place = (*(each or "" for each in defaults[: 2 - len(place)]), *place)
        return place[0], place[1]


def _exactly(warehouse: Warehouse, sql: str) -> Relation:
    """The rows of a query, in types that Iceberg has. Reading them fails at a time that would be rounded."""
    found = warehouse.execute(f"select * from ({sql}) limit 0")
    columns, items = {}, []
    for index, (name, own) in enumerate(zip(found.names, found.types, strict=True)):
        if name in columns:
            raise InputError(f"Two columns of the rows to publish are named '{name}'. Rename one of them.")
        columns[name] = storable(to_duckdb(own))
        if type_tree(columns[name]).has("JSON"):
            raise InputError(f"Column '{name}' is {own}, which Iceberg lacks. Make it text with json_format().")
        items.append(in_microseconds(f"c{index}", own, f"Column '{name}' of the rows to publish"))
    return Relation(f"select {', '.join(items)} from {Relation(sql, columns).named()}", columns)
