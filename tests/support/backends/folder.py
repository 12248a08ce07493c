import json
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq


@dataclass
class FolderBackend:
    root: Path

    def store(self, name):
        return str(self.root / name)

    def outside(self, contract, key):
        root = Path(contract.asset.store.path)
        pointer = root / "current" / f"{key}.json"
        files = json.loads(pointer.read_text())["files"] if pointer.exists() else []
        return [row for file in files for row in pq.ParquetFile(root / file).read().to_pylist()]


def make(request):
    return FolderBackend(request.getfixturevalue("tmp_path") / "stores")
