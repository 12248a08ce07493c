"""What tasks take and hand on: the types of their arguments, and a sensor's XCom."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from typing import Any

from pydantic import ValidationError

from airflow_readiness_provider.compat.sdk import DagParam, XComArg
from airflow_readiness_provider.errors import ContractError, UsageError
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.readiness.pins import Pins

Templated = str | XComArg | DagParam | Callable[..., object]
"""A text, which may hold Jinja, or something else that Airflow resolves when the task runs."""
PartitionKeys = Templated | date | Iterable[Templated | date]
"""A key, a range `FIRST..LAST`, or a list of these."""
SensorOutputs = Templated | Mapping[str, object] | Sequence[Templated | Mapping[str, object]]
"""A readiness sensor's `output`, or a list of them."""
StageOutput = Templated | Mapping[str, object] | tuple[()]
"""A `StageOperator`'s `output`, or a version."""


def to_xcom(all_pins: Sequence[Pins]) -> dict[str, Any]:
    """A sensor's XCom. `partition` is the latest; `key` and `location` are of its first input's latest snapshot."""
    latest = all_pins[-1]
    chosen = latest.inputs[0].snapshots[-1] if latest.inputs else None
    snapshots = list(dict.fromkeys(snapshot for pins in all_pins for pin in pins.inputs for snapshot in pin.snapshots))
    return {
        "partition": latest.partition,
        "partitions": [pins.partition for pins in all_pins],
        "key": chosen.key if chosen else latest.partition,
        "location": chosen and chosen.location,
        "locations": list(dict.fromkeys(each for snapshot in snapshots for each in snapshot.locations)),
        "degraded": any(pins.degraded for pins in all_pins),
        "snapshots": [snapshot.model_dump(mode="json") for snapshot in snapshots],
        "pins": [pins.model_dump(mode="json", exclude_defaults=True) for pins in all_pins],
    }


def from_xcoms(xcoms: object) -> list[Pins] | None:
    """The pins of one sensor or of several, by partition. None if a sensor left nothing, as after a skip."""
    listed = list(xcoms) if isinstance(xcoms, Sequence) and not isinstance(xcoms, str) else [xcoms]
    if any(each is None for each in listed):
        return None
    try:
        sensors = [[Pins.model_validate(pins) for pins in _pins_of(each)] for each in listed]
    except (ValidationError, KeyError, TypeError):
        raise UsageError("inputs= is not a readiness sensor's output. Pass sensor.output, or a list of them.") from None
    keys = [[pins.partition for pins in sensor] for sensor in sensors]
    if other := next((each for each in keys if each != keys[0]), None):
        raise UsageError(
            f"The sensors waited for different partitions, {keys[0]} and {other}. Give them one partitioning."
        )
    return [
        Pins(partition=group[0].partition, inputs=tuple(pin for pins in group for pin in pins.inputs))
        for group in zip(*sensors, strict=True)
    ]


def _pins_of(xcom: object) -> Any:
    if not isinstance(xcom, Mapping):
        raise TypeError
    return xcom["pins"]


def pins_for(partition: Partition, handed: Sequence[Pins]) -> Pins | None:
    pins = next((each for each in handed if each.partition == partition.key), None)
    if handed and pins is None:
        raise ContractError(
            f"This task publishes {partition}, but its sensor waited for {handed[0].partition}. Pass partition= "
            "to the sensor alone."
        )
    return pins


def staged_keys(xcom: object) -> list[str]:
    """The partitions in a `StageOperator`'s output. A bare version names none."""
    if xcom is None or isinstance(xcom, str) or xcom in ((), []):
        return []
    return list(_versions(xcom))


def staged_version(xcom: object, partition: Partition) -> str:
    if isinstance(xcom, str):
        return xcom
    versions = _versions(xcom)
    if partition.key not in versions:
        raise ContractError(
            f"This task publishes {partition}, but {', '.join(versions)} was staged. Leave partition= out here."
        )
    return versions[partition.key]


def _versions(xcom: Any) -> dict[str, str]:
    try:
        return {each["partition"]: each["version"] for each in xcom.get("places") or [xcom]}
    except (AttributeError, KeyError, TypeError):
        raise UsageError("staged= is not a StageOperator's output. Pass stage.output.") from None
