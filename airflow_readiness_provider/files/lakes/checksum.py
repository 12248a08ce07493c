"""A checksum of rows that does not depend on their order, or on the files that hold them."""

import pyarrow as pa

from airflow_readiness_provider import quoting
from airflow_readiness_provider.engine.session import Session, reading
from airflow_readiness_provider.models import digest
from airflow_readiness_provider.schema.rows import FrameRows


def checksum_of(name: str, rows: pa.RecordBatchReader) -> str:
    """A NULL adds nothing, so a column that is added later leaves it as it is. Raises InputError for an odd type."""
    with Session("UTC") as session, reading(f"input '{name}'"):
        query = session.query(FrameRows(rows), name) or ""
        parts = []
        for column, kind in sorted(session.describe(query).items()):
            value = quoting.name(column)
            if kind == "TIMESTAMP WITH TIME ZONE":
                value = f"epoch_us({value})"
            text = f"cast({value} as varchar)"
            # The text "1" is not the number, while a number that was widened is the same.
            label = f" {column} text " if kind == "VARCHAR" else f" {column} "
            parts.append(f"{quoting.literal(label)} || strlen({text}) || ' ' || {text}")
        total = f"select count(*), sum(md5_number_lower(concat({', '.join(parts)}))) from ({query})"
        return digest(session.connection.execute(total).fetchall())
