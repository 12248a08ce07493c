"""The condition that keeps an input's rows within the output partition's span, on any engine."""

from collections.abc import Callable, Mapping, Sequence

from sqlglot import exp

from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.messages import suggest
from airflow_readiness_provider.partitioning.column import PartitionColumn
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning
from airflow_readiness_provider.schema.rows import Clip
from airflow_readiness_provider.schema.types import TIMES, family, find


def clip_condition(
    table: str,
    columns: Mapping[str, str],
    clip: Clip,
    *,
    format_name: Callable[[str], str],
    cast: Callable[[str, str], str],
    measure: Callable[[str], Sequence[int]],
) -> str:
    """SQL for the rows within the span. Raises InputError for a row whose time is NULL, or unclear at an edge.

    :param spell: gives a column's name in the engine's SQL
    :param cast: gives the SQL that casts a value to a DuckDB type
    :param measure: gives the values of a list of aggregates over the rows
    """
    name = find(clip.column, columns)
    if name is None:
        raise InputError(f"Input '{table}' has no time_column '{clip.column}'. {suggest(clip.column, columns)}")
    kind = family(columns[name])
    rows, timed = measure(f"count(*), count({format_name(name)})")
    if not rows:
        return "true"
    if rows != timed or kind not in TIMES:
        problem = f"is NULL in {rows - timed:,} rows" if rows != timed else f"is {columns[name]}, not a date or time"
        raise InputError(
            f"The time_column '{name}' of input '{table}' {problem}, so rows cannot be clipped. Correct it."
        )

    def with_engine_cast(node: exp.Expr) -> exp.Expr:
        return exp.var(cast(node.this.sql(), node.to.sql())) if isinstance(node, exp.Cast) else node

    zone = clip.timezone
    if kind == "date":
        # In the output's calendar, each date goes to exactly one of its days.
        zone = clip.output_timezone or zone
    column = PartitionColumn.of(exp.var(format_name(name)), columns[name], Partitioning(grain="day", timezone=zone))
    span = Partition(clip.start, clip.end, "")
    unclear = column.unclear(span)
    if unclear and measure(f"count(case when {unclear.transform(with_engine_cast).sql()} then 1 end)")[0]:
        raise InputError(
            f"The time_column '{name}' of input '{table}' {column.doubt}, so its rows cannot be clipped to the span "
            f"from {clip.start} to {clip.end}. Name a column of times with a zone, or set 'overlap: whole' instead."
        )
    return column.holds(span).transform(with_engine_cast).sql()
