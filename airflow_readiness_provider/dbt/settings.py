"""Which model to build and how, and the variables and bounds that dbt gets for one partition."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from airflow_readiness_provider.dbt.hooks import Hooks
from airflow_readiness_provider.partitioning import paths
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning
from airflow_readiness_provider.readiness.pins import Pins

INPUT_PARTITIONS = "input_partitions"
_PLACEHOLDER = re.compile(r"(?<!\{)\{(partition|(start|end):[^{}]+)\}")


@dataclass(frozen=True)
class DbtSettings:
    """The arguments of `DbtPublishOperator` that concern dbt, with their templates filled in."""

    project_dir: str
    model: str
    executable: str
    profiles_dir: str | None
    profile: str | None
    target: str | None
    vars: Mapping[str, Any]
    env: Mapping[str, str]
    hooks: Hooks
    full_refresh: bool

    def options(self, partition: Partition, partitioning: Partitioning, pins: Pins | None) -> list[str]:
        """The options of every call. They are the same each time, so that dbt parses the project once."""
        variables: dict[str, Any] = {}
        if partitioning.partitioned:
            variables["partition"] = partition.key
            variables["partition_start"] = partition.start.astimezone(partitioning.zone).isoformat(" ")
            variables["partition_end"] = partition.end.astimezone(partitioning.zone).isoformat(" ")
        if pins is not None:
            variables[INPUT_PARTITIONS] = {pin.input: [each.key for each in pin.snapshots] for pin in pins.inputs}
        for name, value in self.vars.items():
            if isinstance(value, str):
                value = _PLACEHOLDER.sub(lambda found: paths.render(found[0], partition, partitioning.zone), value)
            variables[name] = value
        named = {
            "vars": json.dumps(variables, default=str, ensure_ascii=False),
            "profiles-dir": self.profiles_dir and os.path.abspath(os.path.expanduser(self.profiles_dir)),
            "profile": self.profile,
            "target": self.target,
        }
        return [f"--{name}={value}" for name, value in named.items() if value]


def event_times(partition: Partition, partitioning: Partitioning) -> list[list[datetime]]:
    """The two readings of the partition's start, and of its end, each in order and written as UTC.

    dbt compares an event time with bounds in UTC. A column without a zone may hold UTC or the asset's wall time.
    """
    edges = (partition.start, partition.end)
    return [sorted([edge, edge.astimezone(partitioning.zone).replace(tzinfo=UTC)]) for edge in edges]
