"""A checksum of a table's rows that depends on their values alone, and not on their order or on how they are stored.

Each row is hashed, and the hashes are added, so that a second copy of a row counts. A row is its values other than
NULL, each tagged with its column's name. So neither the columns' order nor a new column of NULLs is a change.
Pins store these checksums: another spelling of a value here would make every output stale.
"""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from sqlglot import exp

from airflow_readiness_provider.models import digest
from airflow_readiness_provider.sql.database import Database
from airflow_readiness_provider.sql.reading import to_dialect

# A role or a client may set each of these otherwise, and they decide how a value is written as text.
_POSTGRES_TEXTS = (
    "set local datestyle = 'ISO'; set local intervalstyle = 'postgres'; set local extra_float_digits = 3; "
    "set local bytea_output = 'hex'"
)
_MYSQL_LONG = re.compile(r"\w*(text|blob|json)")
_TRINO_PLAIN = re.compile(r"boolean|\w*int|real|double|decimal|(var)?char|varbinary|date|time|uuid")
_TRINO_MAX_ITEMS = 254

Column = tuple[str, str, str]
"""A column's tag, its name in SQL, and its declared type."""


def checksum(database: Database, rows: exp.Select, declared: Mapping[str, str], seconds: float) -> tuple[int, int]:
    """The number of rows and their checksum, from one query. `rows` selects all columns of one table."""
    dialect, names = database.dialect, sorted(declared)
    columns = [(digest(name)[:8], exp.column(name, quoted=True).sql(dialect), declared[name]) for name in names]
    row_hash = _ROW_HASHES[dialect](columns) if dialect in _ROW_HASHES else None
    if row_hash is None:
        query = rows.select(*(exp.column(name, quoted=True) for name in names), append=False)
        return database.scan(to_dialect(query, dialect), partial(_add_up, [tag for tag, _, _ in columns]), seconds)
    query = rows.select("count(*)", exp.var(f"sum({row_hash})"), append=False)
    setup = _POSTGRES_TEXTS if dialect == "postgres" else None
    ((count, total),) = database.query(to_dialect(query, dialect), {}, seconds, setup=setup).rows
    return int(count), int(total or 0)


def _on_postgres(columns: Sequence[Column]) -> str:
    items = []
    for tag, name, kind in columns:
        value = name
        if re.fullmatch(r"timestamp.* with time zone", kind):
            value = f"{name} at time zone 'UTC'"
        items.append(f"'{tag}' || quote_literal(cast({value} as text))")
    row = f"array_to_string(array[{', '.join(items)}], '')"
    return f"cast(cast('x' || left(md5({row}), 16) as bit(64)) as bigint)"


def _on_mysql(columns: Sequence[Column]) -> str:
    items = []
    for tag, name, kind in columns:
        value = f"cast({name} as binary)"
        if kind.startswith("float"):
            # As text, it has six digits.
            value = f"cast({name} + 0e0 as binary)"
        elif kind.startswith("timestamp"):
            value = f"unix_timestamp({name})"
        elif _MYSQL_LONG.match(kind):
            # A text that is longer than max_allowed_packet would become NULL.
            value = f"sha2({name}, 256)"
        items.append(f"concat('{tag}', length({value}), ':', {value})")
    return f"cast(conv(left(sha2(concat_ws('', {', '.join(items)}), 256), 16), 16, 10) as unsigned)"


def _on_trino(columns: Sequence[Column]) -> str | None:
    """None if a column has no text. Trino's checksum() of a row misses values that two rows have exchanged."""
    if len(columns) > _TRINO_MAX_ITEMS or not all(_TRINO_PLAIN.match(kind) for _, _, kind in columns):
        return None
    items = []
    for tag, name, kind in columns:
        value = f"cast({name} as varchar)"
        if kind == "varbinary":
            value = f"to_hex({name})"
        elif kind == "real":
            # As text, it has six digits.
            value = f"cast(cast({name} as double) as varchar)"
        items.append(f"concat('{tag}', cast(length({value}) as varchar), ':', {value})")
    row = f"array_join(array[{', '.join(items)}], '')"
    return f"cast(from_big_endian_64(xxhash64(to_utf8({row}))) as decimal(38, 0))"


_ROW_HASHES: Mapping[str, Callable[[Sequence[Column]], str | None]] = {
    "postgres": _on_postgres,
    "mysql": _on_mysql,
    "trino": _on_trino,
}


def _add_up(tags: Sequence[str], rows: Iterator[Sequence[Any]]) -> tuple[int, int]:
    """The same in this process, for a database that has no hash function, or one that is not known."""
    count = total = 0
    for row in rows:
        text = "".join([tag + _as_text(value) for tag, value in zip(tags, row, strict=True) if value is not None])
        total += int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())
        count += 1
    return count, total


def _as_text(value: Any) -> str:
    """The `repr` of a driver's own object may be cut short, or hold an address."""
    if type(value) in (int, float, str, bytes):
        return ascii(value) + ","
    if isinstance(value, bytearray | memoryview):
        return _as_text(bytes(value))
    if isinstance(value, Mapping):
        return "{" + "".join(sorted(map(_as_text, value.items()))) + "}"
    if isinstance(value, list | tuple):
        return "[" + "".join(map(_as_text, value)) + "]"
    # NumPy's arrays, and Oracle's large objects.
    for method in ("tolist", "read"):
        if hasattr(value, method):
            return _as_text(getattr(value, method)())
    return f"<{str(value)!a}>"
