"""Airflow's version, and what depends on it. Importing this module does not load Airflow."""

import re
import sys
from importlib.metadata import version

from airflow_readiness_provider.compat.settings import setting
from airflow_readiness_provider.errors import ContractError

_INSTALLED: str = getattr(sys.modules.get("airflow"), "__version__", None) or version("apache-airflow")
AIRFLOW = tuple(map(int, re.findall(r"\d+", _INSTALLED)[:3]))

HAS_API_SERVER = AIRFLOW >= (3,)
"""Whether Airflow can host the status API and the page."""
BACKFILLS_MAPPED_TASKS = AIRFLOW >= (3,)
"""The backfill command of Airflow 2 often misses the moment to expand a mapped task, and then hangs."""
HAS_LOGIN_COOKIE = AIRFLOW >= (3, 1, 1)
"""Whether a browser's own requests carry the login. Before, only those of a script do."""
IGNORE_FILE_SYNTAX = "glob" if AIRFLOW >= (3,) else "regexp"
"""That of `.airflowignore`, by default."""


def check_native_partitions(task_id: str, wanted: bool) -> None:
    if wanted and AIRFLOW < (3, 3):
        raise ContractError(
            f"{task_id}: native_partitions needs Airflow 3.3, and this is {_INSTALLED}. Remove it: the event still "
            "names its partitions in `extra`, where this package's tasks find them."
        )


def pre_imports_for_dags() -> bool:
    """Whether this process forks one for each DAG file, and may import modules for them. A scheduler of 2.x does."""
    commands = ("dag-processor",) if AIRFLOW >= (3,) else ("dag-processor", "scheduler")
    allowed = setting("dag_processor" if AIRFLOW >= (3,) else "scheduler", "parsing_pre_import_modules") or "true"
    return "".join(sys.argv[1:2]) in commands and allowed.lower() in ("true", "t", "1")
