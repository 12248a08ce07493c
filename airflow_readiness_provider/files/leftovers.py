"""Files that an earlier partition left under a path that comes again, as `{start:%m%d}` does each year."""

from datetime import datetime, timedelta
from functools import lru_cache

from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.files.ports import Files
from airflow_readiness_provider.files.settings import FilesSettings
from airflow_readiness_provider.files.survey import Survey
from airflow_readiness_provider.messages import format_keys
from airflow_readiness_provider.partitioning import paths
from airflow_readiness_provider.partitioning.partitions import Partitioning
from airflow_readiness_provider.partitioning.reuse import reuse_of
from airflow_readiness_provider.readiness import manifests
from airflow_readiness_provider.readiness.evidence import Absent, Fault, Manifest


def left_over(dependency: FilesSettings, files: Files, wanted: InputPartition, found: Survey) -> Absent | None:
    """What is awaited, if any of what was found is an earlier partition's."""
    if isinstance(found.signal, Manifest):
        name, written = dependency.manifest or "", found.signal.written
        if not written or not _is_old(written, f"{dependency.path}/{name}", wanted):
            return None
        path = paths.joined(found.folder, paths.render(name, wanted.partition, wanted.zone))
        # Redshift's manifest names no partition. Another that has come so far names this one.
        alone = manifests.parse_manifest(files.read(path, manifests.MAX_BYTES), path, found.folder, written)
        if isinstance(alone, Manifest) and alone.partition:
            return None
        return _awaited(wanted, [path], written)
    if isinstance(found.files, Fault):
        return None
    if old := [file for file in found.files if _is_old(file.modified, dependency.path, wanted)]:
        return _awaited(wanted, [file.path for file in old], max(file.modified for file in old))
    return None


def _is_old(written: datetime, template: str, wanted: InputPartition) -> bool:
    """Whether it is nearer to the end of the last partition that had this path than to the start of this one."""
    if (cycle := _cycle(template, wanted.partitioning)) is None:
        return False
    start, end = wanted.partition.start, wanted.partition.end
    return written < start - (cycle - (end - start)) / 2


@lru_cache(maxsize=1024)
def _cycle(template: str, own: Partitioning) -> timedelta | None:
    if not own.partitioned:
        return None
    return reuse_of(lambda each: paths.render(template, each, own.zone), own).cycle


def _awaited(wanted: InputPartition, names: list[str], written: datetime) -> Absent:
    return Absent(
        f"{format_keys(names)}, of {written:%Y-%m-%d %H:%M %Z}, is left from an earlier partition with the same path "
        f"and must be replaced or removed; a delivery for {wanted.key} alone"
    )
