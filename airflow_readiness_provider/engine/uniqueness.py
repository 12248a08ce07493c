"""Exact counts of duplicate keys that are faster, and need less memory, than a hash table of all keys."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_readiness_provider.expressions.terms import Measured
from airflow_readiness_provider.formats.libraries import arrow_reader

# A bitmap of this many bits takes 125 MB in each thread.
MAX_BITS = 1_000_000_000
# A map with a byte for each value takes up to 250 MB. Unlike DuckDB's bitmap, it stays quick past the CPU's cache.
MAX_BYTES = 250_000_000
# So many hashes are sorted in memory at once: 128 MB.
RUN = 16_000_000
# With more repeated hashes than this, the plain query is the cheaper way to count them.
MAX_SUSPECTS = 1_000_000
_BATCH = 500_000
_SPILL_BITS = 6
Hashes = NDArray[np.uint64]


def fits_bitmap(bounds: tuple[int, int], rows: int) -> bool:
    """A bitmap pays off while it is no larger than the keys themselves."""
    return bounds[1] - bounds[0] < min(MAX_BITS, 64 * rows)


def by_bitmap(connection: duckdb.DuckDBPyConnection, table: str, key: str, bounds: tuple[int, int]) -> Measured:
    """One bit for each possible value of an integer key."""
    low, high = (f"({each})::bigint" for each in bounds)
    query = f"select count({key}), bit_count(bitstring_agg({key}::bigint, {low}, {high})) from {table}"
    keyed, distinct = connection.execute(query).fetchall()[0]
    return Measured(keyed - distinct, keyed)


def fits_byte_map(bounds: tuple[int, int], rows: int) -> bool:
    return bounds[1] - bounds[0] < min(MAX_BYTES, 8 * rows)


def by_byte_map(
    connection: duckdb.DuckDBPyConnection, table: str, key: str, bounds: tuple[int, int]
) -> Measured | None:
    """One byte for each possible value of an integer key. None if a key lies outside the bounds."""
    seen, keyed = np.zeros(bounds[1] - bounds[0] + 1, np.bool_), 0
    query = f"select {key}::bigint - ({bounds[0]})::bigint from {table} where {key} is not null"
    for batch in arrow_reader(connection.sql(query), _BATCH):
        places = np.from_dlpack(batch.column(0)).view(np.int64)
        if places.view(np.uint64).max(initial=0) >= len(seen):
            return None
        seen[places] = True
        keyed += len(places)
    return Measured(keyed - int(np.count_nonzero(seen)), keyed)


def by_hashes(connection: duckdb.DuckDBPyConnection, table: str, keys: list[str], scratch: Path) -> Measured | None:
    """Equal keys have equal hashes, so only rows whose hash repeats are compared by their keys."""
    listed = ", ".join(keys)
    keyed_rows = f"from {table} where " + " and ".join(f"{key} is not null" for key in keys)
    ((threads,),) = connection.execute("select current_setting('threads')").fetchall()
    batches = arrow_reader(connection.sql(f"select {hash_of(listed)} {keyed_rows}"), _BATCH)
    keyed, repeated = 0, [np.empty(0, np.uint64)]
    arrays = (np.from_dlpack(batch.column(0)).view(np.uint64) for batch in batches)
    for hashes in sorted_parts(arrays, scratch, threads):
        keyed += len(hashes)
        repeated.append(np.unique(hashes[1:][hashes[1:] == hashes[:-1]]))
        if sum(map(len, repeated)) > MAX_SUSPECTS:
            return None
    suspects = np.concatenate(repeated)
    if not len(suspects):
        return Measured(0, keyed)
    connection.register("_readiness_suspects", pa.table({"hash": suspects}))
    among = f"{keyed_rows} and {hash_of(listed)} in (from _readiness_suspects)"
    query = f"select sum(n - 1) from (select count(*) as n {among} group by {listed})"
    return Measured(connection.execute(query).fetchall()[0][0], keyed)


def hash_of(keys: str) -> str:
    return f"hash({keys})"


def sorted_parts(batches: Iterator[Hashes], scratch: Path, threads: int) -> Iterator[Hashes]:
    """All hashes, in sorted arrays of which no two share a value. Past one run, they go to disk by their first bits."""
    run, filled = np.empty(RUN + _BATCH, np.uint64), 0
    while filled <= RUN:
        if (batch := next(batches, None)) is None:
            yield _sort(run[:filled], threads)
            return
        run[filled : filled + len(batch)] = batch
        filled += len(batch)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        files = [Path(folder, str(index)) for index in range(2**_SPILL_BITS)]
        for batch in chain(np.array_split(run[:filled], filled // _BATCH + 1), batches):
            for file, part in zip(files, _by_first_bits(batch), strict=True):
                with file.open("ab") as output:
                    output.write(part.data)
        for file in files:
            yield _sort(np.fromfile(file, np.uint64), threads)


def _sort(hashes: Hashes, threads: int) -> Hashes:
    """Sort in place. NumPy uses one core, so the lower and the upper half each get a thread."""
    if threads < 2 or len(hashes) < _BATCH:
        hashes.sort()
        return hashes
    middle = len(hashes) // 2
    hashes.partition(middle)
    with ThreadPoolExecutor(1, "readiness-sort") as other:
        lower = other.submit(_sort, hashes[:middle], threads // 2)
        _sort(hashes[middle:], threads // 2)
        lower.result()
    return hashes


def _by_first_bits(hashes: Hashes) -> list[Hashes]:
    first = (hashes >> np.uint64(64 - _SPILL_BITS)).astype(np.uint8)
    ends = np.bincount(first, minlength=2**_SPILL_BITS).cumsum()
    # For single bytes, numpy's stable sort is a radix sort.
    return np.split(hashes[np.argsort(first, kind="stable")], ends[:-1])
