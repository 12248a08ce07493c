"""Where a folder store lies, and the places in which it would vanish with its data."""

import logging
import os
import re
from pathlib import Path

from airflow_readiness_provider.compat.process import is_task_pod
from airflow_readiness_provider.compat.settings import bundles_folder, remote_executor, setting
from airflow_readiness_provider.files.ledger import HIDDEN
from airflow_readiness_provider.partitioning import paths

log = logging.getLogger(__name__)
_EPHEMERAL = ("overlay", "tmpfs")
"""The file systems that end with a container."""
_COMMIT = re.compile(r"(rev-)?[0-9a-f]{40}")
FIX = (
    "Set [readiness] store_root to an s3:// prefix or to a volume that all of Airflow's machines share, or give the "
    "store such a place itself."
)


def home_of(path: str, contract_folder: str) -> str:
    """The store's absolute folder or, under a `store_root` on S3, its prefix. Raises ValueError with the fix.

    A store in a bundle that has a ledger is not refused, so that it can be read and moved.
    """
    place = paths.anchored(path, contract_folder)
    if root := root_of(path):
        place = _below(root, path, instead_of=place)
        if paths.is_url(place):
            return place
    elif not (paths.is_url(path) or os.path.isabs(path)) and (executor := remote_executor()):
        _check_shared(place, executor)
    if not _has_ledger(place) and (reason := why_it_vanishes(place)):
        raise ValueError(f"{reason} {FIX}")
    return place


def root_of(path: str) -> str | None:
    """The `store_root`, if one is set and the path is relative."""
    relative = not (paths.is_url(path) or os.path.isabs(os.path.expanduser(path)))
    return setting("readiness", "store_root") if relative else None


def _check_shared(place: str, executor: str) -> None:
    """A ledger may lie on a volume that the workers share, or may have been shipped with the DAGs."""
    danger = f"under {executor}, each worker would keep a store of its own in {place}, and lose it"
    if not _has_ledger(place) or _file_system_of(Path(place).resolve()) in _EPHEMERAL:
        raise ValueError(f"{danger}. {FIX}")
    log.warning("Unless all machines share the folder, %s. If they do, write its absolute path. %s", danger, FIX)


def why_it_vanishes(place: str) -> str | None:
    """A sentence on why this folder will be deleted with its data, if it will."""
    real = Path(place).resolve()
    if real.is_relative_to(Path(bundles_folder()).resolve()):
        return f"{place} lies in a copy of a DAG bundle, which Airflow replaces and later deletes with all its data."
    if any(_COMMIT.fullmatch(each.name) and (each / ".git").is_file() for each in real.parents):
        return f"{place} lies in a checkout that git-sync deletes, with all its data, at the next commit."
    if is_task_pod() and _file_system_of(real) in _EPHEMERAL:
        return f"{place} lies on no volume, so its data would end with this task's pod."
    return None


def _below(root: str, path: str, instead_of: str) -> str:
    name = os.path.normpath(path)
    if not (root.startswith("s3://") or os.path.isabs(root)):
        raise ValueError(f"[readiness] store_root is '{root}'. Make it an absolute folder or an s3:// prefix.")
    if name.split(os.sep)[0] in (os.curdir, os.pardir):
        raise ValueError(f"'{path}' names no folder below [readiness] store_root. Write one such as warehouse/orders.")
    place = f"{root.rstrip('/')}/{name}"
    if _has_ledger(instead_of) and os.path.realpath(instead_of) != os.path.realpath(place):
        raise ValueError(
            f"[readiness] store_root puts this store in {place}, but {instead_of} holds a ledger. If the first place "
            "is empty, move the second there. If not, compare them, and move the one that you give up out of the way."
        )
    return place


def _has_ledger(place: str) -> bool:
    return any(os.path.isdir(os.path.join(place, home, "ledger")) for home in ("", HIDDEN))


def _file_system_of(path: Path) -> str | None:
    import psutil

    kinds = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    return next((kinds[each] for each in (path, *path.parents) if each in kinds), None)
