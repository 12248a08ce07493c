"""The DAGs as the DAG processor of Airflow 3 has stored them. They are read as JSON, so no code of theirs runs."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from airflow.models.dag import DagModel
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.session import create_session
from sqlalchemy import func, select

_BATCH = 100


class StoredDag(NamedTuple):
    """One state of a DAG. Airflow rewrites the row of a version that has not run, and then only its hash changes."""

    dag_id: str
    row_id: Any
    hash: str


def current_dags() -> list[StoredDag]:
    """The latest state of each DAG that still exists."""
    stored = SerializedDagModel
    latest = select(stored.dag_id, func.max(stored.created_at).label("at")).group_by(stored.dag_id).subquery()
    query = (
        select(stored.dag_id, stored.id, stored.dag_hash)
        .join(latest, (latest.c.dag_id == stored.dag_id) & (latest.c.at == stored.created_at))
        .join(DagModel, DagModel.dag_id == stored.dag_id)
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
