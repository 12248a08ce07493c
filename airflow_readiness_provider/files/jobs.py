"""The folder `data/KEY/VERSION/job`, to which a job writes, and the seal that lists what it wrote."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydantic import ValidationError

from airflow_readiness_provider.errors import InputError, LostRowsError
from airflow_readiness_provider.files.commits import Listing, Surroundings, committed_files, is_scratch
from airflow_readiness_provider.files.ledger import FileLedger
from airflow_readiness_provider.files.ports import Blobs
from airflow_readiness_provider.ledger.logs import PartitionLog
from airflow_readiness_provider.ledger.ports import Place
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.readiness.evidence import DataFile
from airflow_readiness_provider.schema.formats import FileFormat, is_data
from airflow_readiness_provider.schema.rows import Content, FileRows, StoredFile

MAX_FILES = 100_000
_MARKER = "_SUCCESS"
_SPARK_FILE = re.compile(r"part-\d{5,}-([0-9a-f-]{36})[-.]c\d{3}")


class Seal(Record):
    """The files that count, fixed before any gate reads them."""

    files: tuple[StoredFile, ...]


def job_folder(key: str, version: str) -> str:
    return f"data/{key}/{version}/job"


def _seal_name(key: str, version: str) -> str:
    return f"data/{key}/{version}/seal.json"


def sealed_files(blobs: Blobs, key: str, version: str) -> tuple[StoredFile, ...]:
    try:
        return Seal.model_validate_json(blobs.read(_seal_name(key, version)) or "").files
    except ValidationError:
        raise LostRowsError(f"The seal of version {version} of {key} is lost. Stage the partition again.") from None


def stored_rows(blobs: Blobs, versions: Sequence[tuple[str, Content]]) -> FileRows:
    """The files of versions, each given with its partition's key. A job's files may have any name, and lack the key."""
    rows = blobs.parquet([file for _, content in versions for file in content.files])
    constants = []
    for key, content in versions:
        name = content.key_column
        constants += [(name, key, content.columns[name]) if name else None] * len(content.files)
    files = (replace(file, constant=constant) for file, constant in zip(rows.files, constants, strict=True))
    return replace(rows, files=tuple(files), format=FileFormat(kind="parquet"))


@dataclass(frozen=True)
class FilePlaces:
    """The places of a folder or S3 store."""

    asset_id: str
    blobs: Blobs

    def open(self, partition: Partition, version: str) -> Place:
        folder = job_folder(partition.key, version)
        self.blobs.make_folder(folder)
        return Place(location=self.blobs.location(folder))

    def empty(self, partition: Partition, version: str) -> None:
        self.blobs.delete_folder(job_folder(partition.key, version))
        self.open(partition, version)

    def count(self, partition: Partition, version: str) -> int:
        location = self.blobs.location(job_folder(partition.key, version))
        return sum(is_data(file.path) for file in self.blobs.as_input().list(location))

    def is_sealed(self, partition: Partition, version: str) -> bool:
        return self.blobs.read(_seal_name(partition.key, version)) is not None

    def seal(self, partition: Partition, version: str) -> None:
        if self.is_sealed(partition, version):
            return
        folder = job_folder(partition.key, version)
        found = [replace(file, path=f"{folder}/{file.path}") for file in self._finished(self.blobs.location(folder))]
        seal = Seal(files=tuple(self.blobs.tagged(found)))
        self.blobs.create(_seal_name(partition.key, version), seal.model_dump_json())

    def release(self, partition: Partition, version: str) -> None:
        """Removes the job's files if they were converted or quarantined, and whatever an earlier try made of them."""
        entry = PartitionLog(FileLedger(self.blobs), self.asset_id, partition.key).describing(version)
        if entry is None or entry.content is None:
            return
        home = f"data/{partition.key}/{version}"
        files = (*entry.content.files, *entry.content.quarantine_files)
        used = {file.path.removeprefix(f"{home}/").partition("/")[0] for file in files}
        for name in set(self.blobs.folders(home)) - used:
            self.blobs.delete_folder(f"{home}/{name}")

    def _finished(self, location: str) -> list[DataFile]:
        """The data files in a place. Raises InputError unless they are the whole output of one job."""
        files = self.blobs.as_input()
        listed = sorted(files.list(location), key=lambda file: file.path)
        data = [file for file in listed if is_data(file.path)]
        if len(data) > MAX_FILES:
            raise InputError(f"The job wrote {len(data):,} files to {location}. Have it write at most {MAX_FILES:,}.")
        listing = Listing(location, listed, committed_files(files, Listing(location, listed, data)))
        around = Surroundings(files, above=False)
        around.refuse_tables(listing)
        marker = next((file for file in listed if file.path == _MARKER), None)
        leftovers = around.uncommitted(listing) if marker else [file.path for file in listed if is_scratch(file.path)]
        if leftovers:
            raise InputError(
                f"The job that wrote to {location} did not finish: it never committed {leftovers[0]}. Run it again, "
                "and have it overwrite the folder."
            )
        if not listing.chosen and not marker:
            raise InputError(
                f"The job wrote no file into {location}. Check that it ran before the publish, and that it took this "
                f"folder from the stage. A job that rightly has no rows says so with an empty file named {_MARKER}."
            )
        _check_spark(location, listing.chosen, marker)
        return list(listing.chosen)


def _check_spark(location: str, files: Sequence[DataFile], marker: DataFile | None) -> None:
    """Spark moves its files in one by one, each with its job's id in the name, and writes the marker last."""
    named = [(file, found[1]) for file in files if (found := _SPARK_FILE.match(posixpath.basename(file.path)))]
    # A row that was written twice has the same values, so both lie in the same `name=value` folder.
    writes = Counter(folder for folder, _ in {(posixpath.dirname(file.path), job) for file, job in named})
    for folder, jobs in writes.items():
        if jobs > 1:
            raise InputError(
                f"{posixpath.join(location, folder)} holds the files of {jobs} Spark writes, so a retry may have "
                'doubled its rows. Write once, with mode("overwrite").'
            )
    if named and (marker is None or any(file.modified > marker.modified for file, _ in named)):
        raise InputError(
            f"Spark wrote no {_MARKER} after its files in {location}, so it may have died half way. Run the job again. "
            "Spark leaves the marker out under spark.sql.sources.partitionOverwriteMode=dynamic, which a new place "
            "does not need, and if mapreduce.fileoutputcommitter.marksuccessfuljobs is false."
        )
