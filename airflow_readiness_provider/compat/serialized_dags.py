"""The DAGs as the DAG processor of Airflow 3 has stored them. They are read as JSON, so no code of theirs runs."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from airflow.models.dag import DagModel
from airflow.models.dag_version import DagVersion
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.session import create_session
from sqlalchemy import func, select
from sqlalchemy.orm import aliased

_BATCH = 100


class StoredDag(NamedTuple):
    """One state of a DAG. Airflow rewrites the row of a version that has not run, and then only its hash changes."""

    dag_id: str
    row_id: Any
    hash: str


def current_dags() -> list[StoredDag]:
    """The latest state of each DAG that still exists."""
    # These joins follow indexes. A search of the serialized DAGs by their age would read every version of each.
    stored, other = SerializedDagModel, aliased(DagVersion)
    latest = select(func.max(other.version_number)).where(other.dag_id == DagModel.dag_id).correlate(DagModel)
    is_latest = (DagVersion.dag_id == DagModel.dag_id) & (DagVersion.version_number == latest.scalar_subquery())
    query = (
        select(DagModel.dag_id, stored.id, stored.dag_hash)
        .select_from(DagModel)
        .join(DagVersion, is_latest)
        .join(stored, stored.dag_version_id == DagVersion.id)
        .where(~DagModel.is_stale)
    )
    with create_session(scoped=False) as session:
        return sorted(StoredDag(*row) for row in session.execute(query))


def task_fields(dags: Sequence[StoredDag], name: str) -> Iterator[tuple[StoredDag, list[Any]]]:
    """Each DAG, with the values of this field in those of its tasks that have it."""
    for start in range(0, len(dags), _BATCH):
        batch = {each.row_id: each for each in dags[start : start + _BATCH]}
        with create_session(scoped=False) as session:
            rows = session.scalars(select(SerializedDagModel).where(SerializedDagModel.id.in_(batch)))
            found = [(batch[row.id], _values(row.data or {}, name)) for row in rows]
        yield from found


def _values(data: dict[str, Any], name: str) -> list[Any]:
    values = []
    for wrapped in data.get("dag", {}).get("tasks", ()):
        task = wrapped.get("__var", wrapped)
        if value := task.get(name) or task.get("partial_kwargs", {}).get(name):
            values.append(value)
    return values
