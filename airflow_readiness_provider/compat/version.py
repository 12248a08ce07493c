"""Airflow's version, and what depends on it. Importing this module does not load Airflow."""

import re
import sys
from importlib.metadata import version

from airflow_readiness_provider.errors import ContractError

_INSTALLED: str = getattr(sys.modules.get("airflow"), "__version__", None) or version("apache-airflow")
AIRFLOW = tuple(map(int, re.findall(r"\d+", _INSTALLED)[:3]))

HAS_API_SERVER = AIRFLOW >= (3,)
"""Whether Airflow can host the status API and the page."""
HAS_LOGIN_COOKIE = AIRFLOW >= (3, 1, 1)
"""Whether a browser's own requests carry the login. Before, only those of a script do."""


def check_native_partitions(task_id: str, wanted: bool) -> None:
    if wanted and AIRFLOW < (3, 3):
        raise ContractError(
            f"{task_id}: native_partitions needs Airflow 3.3, and this is {_INSTALLED}. Remove it: the event still "
            "names its partitions in `extra`, where this package's tasks find them."
        )
