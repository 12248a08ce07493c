"""The API server's catalog, apart from the DAGs that other tests have left in the database."""

import pytest


@pytest.fixture
def fresh_catalog(airflow, monkeypatch):
    """The catalog knows only the DAGs that are registered from now on, and shows each change at once."""
    from airflow_readiness_provider.web import catalog

    remove_dags()
    monkeypatch.setattr(catalog, "_loader", catalog._Loader())
    monkeypatch.setattr(catalog, "RELOAD_SECONDS", 0)


def remove_dags(*dag_ids):
    """Mark these DAGs, or all, as Airflow does when their files are gone. Registering one brings it back."""
    from airflow.models.dag import DagModel
    from airflow.utils.session import create_session
    from sqlalchemy import update

    query = update(DagModel).values(is_stale=True)
    with create_session() as session:
        session.execute(query.where(DagModel.dag_id.in_(dag_ids)) if dag_ids else query)
