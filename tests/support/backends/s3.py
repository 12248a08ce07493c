import io
import json
from dataclasses import dataclass


@dataclass
class S3Backend:
    minio: object
    bucket: str

    def store(self, name):
        return {"path": f"s3://{self.bucket}/stores/{name}", "conn_id": "lake"}

    def outside(self, contract, key):
        import pyarrow.parquet as pq

        client, prefix = self.minio.client, contract.asset.store.path.split("/", 3)[3]

        def get(name):
            return client.get_object(Bucket=self.bucket, Key=f"{prefix}/{name}")["Body"].read()

        try:
            files = json.loads(get(f"current/{key}.json"))["files"]
        except client.exceptions.NoSuchKey:
            return []
        return [row for file in files for row in pq.ParquetFile(io.BytesIO(get(file))).read().to_pylist()]


def make(request):
    return S3Backend(request.getfixturevalue("minio"), request.getfixturevalue("bucket"))
