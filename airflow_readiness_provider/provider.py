"""What Airflow asks of a provider."""

from typing import Any

from airflow_readiness_provider import __version__


def _option(description: str, example: str, default: str | None = None, *, since: str) -> dict[str, Any]:
    return {
        "description": description,
        "version_added": since,
        "type": "string",
        "example": example,
        "default": default,
    }


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "airflow-readiness-provider",
        "name": "Readiness",
        "description": "Wait for proven inputs, gate each partition, and publish it atomically.",
        "versions": [__version__],
        "task-decorators": [
            {"name": "publish", "class-name": "airflow_readiness_provider.operators.decorator.publish_task"}
        ],
        "extra-links": ["airflow_readiness_provider.runtime.links.UpstreamDagLink"],
        "config": {
            "readiness": {
                "description": "Settings of airflow-readiness-provider.",
                "options": {
                    "actions": _option(
                        "Whether the page and the API may acknowledge, waive, hold, release, promote, roll back and "
                        "start runs. Anything but True turns all of that off.",
                        "False",
                        "True",
                        since="0.2.0",
                    ),
                    "channels": _option(
                        "The import path of a dict from channel names to Airflow notifiers.",
                        "team.alerts.CHANNELS",
                        since="0.1.0",
                    ),
                    "contracts_folder": _option(
                        "The contracts that the page and the status API show. Default: the DAGs folder.",
                        "/opt/airflow/dags/contracts",
                        since="0.1.0",
                    ),
                    "store_root": _option(
                        "The home of stores with a relative path: a shared folder, or an s3:// prefix. Default: "
                        "beside each contract.",
                        "s3://lake/warehouse",
                        since="0.2.0",
                    ),
                    "store_conn_id": _option(
                        "The connection for a store_root on S3. Default: AWS's own chain of credentials.",
                        "lake",
                        since="0.2.0",
                    ),
                    "checksum_megabytes": _option(
                        "How much of a Delta or Iceberg input is read when it is pinned, so that a compaction can "
                        "be told from a change after the table's history is gone. 0 reads nothing.",
                        "2048",
                        "256",
                        since="0.2.0",
                    ),
                    "memory_limit": _option(
                        "DuckDB's memory for a publish, past which it spills.",
                        "4GB",
                        "1GB",
                        since="0.1.0",
                    ),
                },
            }
        },
    }
