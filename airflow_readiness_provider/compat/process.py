"""What kind of process this is, from the marks that Airflow leaves on it. Importing this module loads no Airflow."""

import os
import sys

_DATABASE = ("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", "AIRFLOW__CORE__SQL_ALCHEMY_CONN")
_FORBIDDEN = "airflow-db-not-allowed"


def database_is_forbidden() -> bool:
    """Whether this is a task of Airflow 3, or a process that one started."""
    return _FORBIDDEN in os.environ.get(_DATABASE[0], "")


def keep_airflow_importable() -> None:
    """Below a task, the database's address is one that crashes `import airflow`. This one is as closed, and parses."""
    if database_is_forbidden() and "airflow" not in sys.modules:
        os.environ.update(dict.fromkeys(_DATABASE, f"sqlite:///{os.devnull}/{_FORBIDDEN}"))


def ask_the_database_for_connections() -> None:
    """As Airflow's own commands do. It holds for the whole process, since hooks make look-ups of their own."""
    os.environ.setdefault("_AIRFLOW_PROCESS_CONTEXT", "server")


def is_task_pod() -> bool:
    """Whether the Kubernetes executor made this container for one task."""
    return os.environ.get("AIRFLOW_IS_K8S_EXECUTOR_POD", "").lower() == "true"
