"""The types of the arguments that several tasks take."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date

from airflow.sdk import XComArg
from airflow.sdk.definitions.param import DagParam

Templated = str | XComArg | DagParam | Callable[..., object]
"""A text, which may hold Jinja, or something else that Airflow resolves when the task runs."""
PartitionKeys = Templated | date | Iterable[Templated | date]
"""A key, a range `FIRST..LAST`, or a list of these."""
SensorOutputs = Templated | Mapping[str, object] | Sequence[Templated | Mapping[str, object]]
"""A readiness sensor's `output`, or a list of them."""
