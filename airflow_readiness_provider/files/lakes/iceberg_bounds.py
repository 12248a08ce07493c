"""The least and greatest value of a column in Iceberg's manifests and files, from partitions and from metrics."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, cast

import pyarrow as pa
from pyiceberg.conversions import from_bytes
from pyiceberg.manifest import DataFile, ManifestFile
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.transforms import HourTransform, IdentityTransform, MonthTransform, TimeTransform, YearTransform
from pyiceberg.types import IntegerType, LongType, NestedField, PrimitiveType
from pyiceberg.utils.datetime import date_to_days

from airflow_readiness_provider.files.lakes.filters import Bounds

_Known = tuple[Any, Any, bool | None]
"""One row of `Bounds`. Dates and times are whole numbers, as Iceberg keeps them."""
_UNKNOWN: _Known = (None, None, None)
_A_DAY = {"us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def sets_apart(field: PartitionField) -> bool:
    """Whether its value bounds the column's. That of a bucket does not."""
    return isinstance(field.transform, IdentityTransform | TimeTransform)


@dataclass(frozen=True)
class ColumnBounds:
    """Finds the bounds of one column, whose type in Arrow is `kind`."""

    field: NestedField
    kind: pa.DataType
    specs: Mapping[int, PartitionSpec]

    def of_manifests(self, manifests: Sequence[ManifestFile]) -> Bounds:
        return self._as_arrays([self._of_manifest(each) for each in manifests])

    def of_files(self, files: Sequence[DataFile]) -> Bounds:
        return self._as_arrays([self._of_file(each) for each in files])

    def _of_manifest(self, manifest: ManifestFile) -> _Known:
        for position, by in self._partition_fields(manifest.partition_spec_id):
            summary = manifest.partitions[position] if manifest.partitions else None
            if summary and summary.lower_bound is not None and summary.upper_bound is not None:
                kind = by.transform.result_type(self.field.field_type)
                low, high = _decoded(kind, summary.lower_bound), _decoded(kind, summary.upper_bound)
                return self._span(by, low)[0], self._span(by, high)[1], None
        return _UNKNOWN

    def _of_file(self, file: DataFile) -> _Known:
        """Metrics are narrowed to the partition, by which manifests were chosen."""
        number, kind = self.field.field_id, self.field.field_type
        low, high = (_decoded(kind, (each or {}).get(number)) for each in (file.lower_bounds, file.upper_bounds))
        nulls = (file.null_value_counts or {}).get(number)
        filled = {file.record_count: False, 0: True, None: None}.get(nulls)
        for position, by in self._partition_fields(file.spec_id):
            if (value := file.partition[position]) is None:
                return None, None, False
            first, last = self._span(by, value)
            low = first if low is None else max(low, first)
            high = last if high is None else min(high, last)
            filled = True
        return low, high, filled

    def _partition_fields(self, spec_id: int) -> Iterator[tuple[int, PartitionField]]:
        for position, each in enumerate(self.specs[spec_id].fields):
            if each.source_id == self.field.field_id and sets_apart(each):
                yield position, each

    def _span(self, by: PartitionField, value: Any) -> tuple[Any, Any]:
        """The first and the last value of the column that have this partition value."""
        if isinstance(by.transform, IdentityTransform):
            return value, value
        day = _A_DAY[self.kind.unit] if pa.types.is_timestamp(self.kind) else 1
        if isinstance(by.transform, HourTransform):
            return value * day // 24, (value + 1) * day // 24 - 1
        days = [value, value + 1]
        if isinstance(by.transform, MonthTransform | YearTransform):
            months = 1 if isinstance(by.transform, MonthTransform) else 12
            days = [_first_day(each * months) for each in days]
        return days[0] * day, days[1] * day - 1

    def _as_arrays(self, known: Sequence[_Known]) -> Bounds:
        low, high, filled = ([each[part] for each in known] for part in range(3))
        return Bounds(pa.array(low, self.kind), pa.array(high, self.kind), pa.array(filled, pa.bool_()))


def _first_day(months: int) -> int:
    """From months since 1970 to days. A year of 9999 stands for "never" in many tables, and has none after it."""
    year, month = divmod(months, 12)
    if 1970 + year > date.max.year:
        return date_to_days(date.max) + 1
    return date_to_days(date(1970 + year, month + 1, 1))


def _decoded(kind: Any, value: bytes | None) -> Any:
    if value is None:
        return None
    # A column that was widened keeps the bounds that were written before.
    if isinstance(kind, LongType) and len(value) == 4:
        kind = IntegerType()
    return from_bytes(cast(PrimitiveType, kind), value)
