"""The number of rows in one file. Text is counted with the standard library, so that a poll loads no engine."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.formats.csv_files import CsvRows, read_layout
from airflow_readiness_provider.formats.json_rows import json_rows
from airflow_readiness_provider.schema.formats import FileFormat


def count_rows(path: str, options: FileFormat) -> int:
    """Count the rows of a local file. Raises InputError for one that is cut short or is not of its kind."""
    parquet = options.kind_of(path) == "parquet"
    with open(path, "rb") as file:
        return count_parquet(file, path) if parquet else count_text(file, path, options)


def count_text(file: IO[bytes], name: str, options: FileFormat) -> int:
    with as_text(file, name, options.encoding) as text:
        if options.kind_of(name) == "jsonl":
            return sum(1 for _ in json_rows(text, name, check_keys=False))
        rows = CsvRows(name, read_layout(text, name, options), options)
        return sum(count for _, count in rows.blocks(text))


@contextmanager
def as_text(file: IO[bytes], name: str, encoding: str) -> Iterator[IO[str]]:
    """Open a file as text. Gzip is known by its first bytes, since Firehose gives its files no ending."""
    file.seek(0)
    zipped = file.read(2) == b"\x1f\x8b" or name.lower().endswith(".gz")
    file.seek(0)
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    text = io.TextIOWrapper(gzip.GzipFile(fileobj=file) if zipped else file, codec, newline="")
    try:
        yield text
    except UnicodeError:
        raise InputError(f"{name} is not {encoding} text. Save it as UTF-8, or set format.encoding.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{name} is not a whole gzip file. Have it written again.") from None
    finally:
        text.detach()


def count_parquet(file: IO[bytes], name: str) -> int:
    """Count the rows by the footer alone, so `file` may hold just the end of the object."""
    import pyarrow
    import pyarrow.parquet

    try:
        return int(pyarrow.parquet.read_metadata(file).num_rows)
    except (pyarrow.ArrowException, OSError):
        raise not_parquet(name) from None


def not_parquet(name: str) -> InputError:
    return InputError(f"{name} is not a whole Parquet file. Have it written again, or give it its real ending.")
