"""A user's job: it writes rows to the place that a stage gave, with none of this package's code."""

import io
import re
import uuid
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

GUIDES = Path(__file__).parents[2] / "docs" / "guides"


def parquet(rows, **options):
    content = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows) if isinstance(rows, list) else rows, content, **options)
    return content.getvalue()


def put(backend, place, name, content):
    """Write one file below `place.location`."""
    if place.location.startswith("s3://"):
        bucket, _, prefix = place.location.removeprefix("s3://").partition("/")
        backend.minio.client.put_object(Bucket=bucket, Key=f"{prefix}/{name}", Body=content)
        return
    path = Path(place.location, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def add_ids(asset, place, ids):
    """Add rows to a place on any store. A table must have the column `id`."""
    if place.location:
        put(asset.backend, place, f"{uuid.uuid4().hex}.parquet", parquet(pa.table({"id": pa.array(ids, pa.int64())})))
        return
    from airflow_readiness_provider.compat.sdk import BaseHook

    values = ", ".join(f"({each}, date '{place.partition}')" for each in ids)
    hook = BaseHook.get_hook(asset.contract.asset.store.conn_id)
    hook.run(f"insert into {place.table} (id, dt) values {values}", handler=lambda cursor: cursor.description)


def guide_blocks(name, language):
    """The blocks of a guide that are in one language."""
    return re.findall(rf"^```{language}\n(.*?)^```", (GUIDES / name).read_text(), re.MULTILINE | re.DOTALL)
