"""`NAME__ledger`: the ledger, the pointers and the versions' details, under the names that they have in a folder."""

from dataclasses import dataclass

from airflow_readiness_provider.backends.mysql.database import Database, DuplicateKeyError, literal
from airflow_readiness_provider.sql.names import TableName
from airflow_readiness_provider.sql.store.warehouse import NoTableError

_COLUMNS = "folder varchar(160), name varchar(64), content longtext not null, primary key (folder, name)"


@dataclass(frozen=True)
class TableTexts:
    """Named texts as rows. Reading creates nothing, so a user who may only select can ask for a status."""

    table: TableName
    database: Database

    def read(self, name: str, lock: str = "") -> str | None:
        found = self.database.if_made(f"select content from {self.table} where (folder, name) = ({_key(name)}) {lock}")
        return str(found[0][0]) if found else None

    def create(self, name: str, text: str) -> bool:
        try:
            self._insert(name, text)
        except DuplicateKeyError:
            return False
        return True

    def replace(self, name: str, text: str) -> None:
        self._insert(name, text, f"on duplicate key update content = {literal(text)}")

    def folders(self, name: str) -> list[str]:
        found = self.database.if_made(f"select distinct folder from {self.table} where {_below(name)}")
        return sorted({folder[len(name) + 1 :].partition("/")[0] for (folder,) in found})

    def files(self, name: str, after: str = "") -> list[str]:
        where = f"folder = {literal(name)} and name > {literal(after)}"
        return sorted(each for (each,) in self.database.if_made(f"select name from {self.table} where {where}"))

    def delete_folder(self, name: str) -> None:
        self.database.if_made(f"delete from {self.table} where folder = {literal(name)} or {_below(name)}")

    def _insert(self, name: str, text: str, otherwise: str = "") -> None:
        sql = f"insert into {self.table} values ({_key(name)}, {literal(text)}) {otherwise}"
        try:
            self.database.execute(sql)
        except NoTableError:
            self.database.ensure(self.table, _COLUMNS, {})
            self.database.execute(sql)


def _key(name: str) -> str:
    return ", ".join(map(literal, name.rsplit("/", 1)))


def _below(name: str) -> str:
    """In byte order, 0 follows the slash."""
    return f"folder > {literal(f'{name}/')} and folder < {literal(f'{name}0')}"
