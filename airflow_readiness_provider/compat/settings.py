"""Airflow's settings, for code that must not load Airflow, such as a command on local files."""

import configparser
import json
import os
import sys
import tempfile
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from airflow_readiness_provider.errors import UsageError

_LOCAL_EXECUTORS = ("LocalExecutor", "SequentialExecutor", "DebugExecutor")


def setting(section: str, key: str) -> str | None:
    """From the environment or from airflow.cfg, as Airflow reads it. None if it is unset or empty."""
    value = os.environ.get(f"AIRFLOW__{section}__{key}".upper())
    if value is None:
        loaded = (getattr(sys.modules.get(f"airflow.{each}configuration"), "conf", None) for each in ("sdk.", ""))
        parser = next((each for each in loaded if each is not None), None)
        known = _config_file() if parser is None else parser
        value = known.get(section, key) if known.has_option(section, key) else None
    return os.path.expanduser(os.path.expandvars(value)) if value else None


def _config_file() -> configparser.ConfigParser:
    home = os.environ.get("AIRFLOW_HOME", "~/airflow")
    path = os.path.expanduser(os.environ.get("AIRFLOW_CONFIG", f"{home}/airflow.cfg"))
    return _parsed(path, os.path.getmtime(path) if os.path.exists(path) else 0)


@lru_cache(maxsize=1)
def _parsed(path: str, modified: float) -> configparser.ConfigParser:
    parser = configparser.ConfigParser(strict=False)
    try:
        parser.read(path, "utf-8")
    except (configparser.Error, UnicodeError) as error:
        raise UsageError(
            f"Airflow's settings in {path} cannot be read ({type(error).__name__}). Correct that file."
        ) from None
    return parser


def bundles_folder() -> str:
    """Where Airflow 3 keeps its copies of DAG bundles."""
    default = os.path.join(tempfile.gettempdir(), "airflow", "dag_bundles")
    return setting("dag_processor", "dag_bundle_storage_path") or default


def dags_folder() -> str:
    home = os.path.expanduser(os.environ.get("AIRFLOW_HOME", "~/airflow"))
    return setting("core", "dags_folder") or os.path.join(home, "dags")


def bundle_around(folder: Path) -> Path | None:
    """The real path of the DAGs folder, or of the one version of a DAG bundle, that holds this folder."""
    real, copies = folder.resolve(), Path(bundles_folder()).resolve()
    if copies in real.parents:
        name, *below = real.relative_to(copies).parts
        if below[:1] == ["versions"]:
            return copies.joinpath(name, *below[:2])
        if below[:1] == ["tracking_repo"]:
            return copies / name / "tracking_repo"
        return copies / name
    roots = [dags_folder()]
    # Airflow itself reports a list that is malformed.
    with suppress(ValueError, TypeError, AttributeError):
        for bundle in json.loads(setting("dag_processor", "dag_bundle_config_list") or "[]"):
            if path := bundle.get("kwargs", {}).get("path"):
                roots.append(os.fspath(path))
    known = {Path(each).resolve() for each in roots}
    return next((each.resolve() for each in (folder, *folder.parents) if each.resolve() in known), None)


def remote_executor() -> str | None:
    """A configured executor that runs tasks on other machines. Entries may have a team, an alias or a module."""
    entries = (setting("core", "executor") or "").replace(";", ",").split(",")
    names = (each.replace("=", ".").replace(":", ".").rpartition(".")[2].strip() for each in entries)
    return next((name for name in names if name and name not in _LOCAL_EXECUTORS), None)
