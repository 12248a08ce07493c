"""The workload as files, which stay in a folder for the next run."""

import shutil

import duckdb
import pyarrow.parquet as pq

from airflow_readiness_provider.formats.libraries import arrow_reader
from benchmarks.gates import workload


def _rows(rows, key, faulty):
    query = workload.rows_query(rows, key)
    if faulty:
        query += f" union all (select * replace ('lost' as status) from ({query}) limit 1)"
    return duckdb.connect().execute("set enable_progress_bar = false").sql(query)


def data(folder, rows, key, *, faulty=False):
    """The faulty file has one doubled row with an unknown status, which every contender must report twice."""
    path = folder / f"{key}-{rows}{'-faulty' * faulty}.parquet"
    if not path.exists():
        _rows(rows, key, faulty).write_parquet(str(partial := path.with_suffix(".partial")))
        partial.rename(path)
    return path


def job_output(folder, rows, key, files):
    """The same rows in several files, as pyarrow writes them by default."""
    path = folder / f"{key}-{rows}-in-{files}"
    if not path.exists():
        shutil.rmtree(partial := path.with_suffix(".partial"), ignore_errors=True)
        partial.mkdir()
        for index, batch in enumerate(arrow_reader(_rows(rows, key, False), rows // files)):
            with pq.ParquetWriter(partial / f"{index:05}.parquet", batch.schema) as writer:
                writer.write_batch(batch)
        partial.rename(path)
    found = sorted(path.iterdir())
    assert len(found) == files
    return found
