"""A version's files as one stream of record batches."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from airflow_readiness_provider.errors import StoreError
from airflow_readiness_provider.model.rows import FileRows


def read_files(rows: FileRows) -> pa.RecordBatchReader:
    """All files are opened before the first row is given, so a lost one is an error and not a short result."""
    with _errors():
        files = [ParquetFile(file.path, filesystem=rows.filesystem) for file in rows.files]

    def batches() -> Iterator[pa.RecordBatch]:
        for file in files:
            with _errors(), file:
                yield from file.iter_batches()

    return pa.RecordBatchReader.from_batches(files[0].schema_arrow, batches())


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise StoreError(f"A file of this version cannot be read: {error}. Read again, or publish again.") from None
