"""Real Airflow in the test's own process, through `dag.test()`: quick, but with no scheduler or triggerer."""

import os
import uuid
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import patch

import pytest

from airflow_readiness_provider.compat.version import AIRFLOW

MORNING = datetime(2025, 9, 14, 6, tzinfo=UTC)


@dataclass
class InlineRun:
    run: object

    @property
    def states(self):
        """By task id. A mapped task has a list."""
        found = {}
        for each in sorted(self.run.get_task_instances(), key=lambda each: each.map_index):
            found[each.task_id] = each.state if each.map_index < 0 else [*found.get(each.task_id, []), each.state]
        return found

    def xcom(self, task_id, key="return_value"):
        task = next(each for each in self.run.get_task_instances() if each.task_id == task_id)
        return task.xcom_pull(task_ids=task_id, key=key)

    @property
    def events(self):
        """The `extra` of each asset event that the run emitted."""
        from airflow.utils.session import create_session
        from sqlalchemy import select

        AssetEvent = resolve_name(
            "airflow.models." + ("asset:AssetEvent" if AIRFLOW >= (3,) else "dataset:DatasetEvent")
        )
        query = select(AssetEvent).filter_by(source_dag_id=self.run.dag_id, source_run_id=self.run.run_id)
        with create_session() as session:
            return [event.extra for event in session.scalars(query.order_by(AssetEvent.id))]


class InlineAirflow:
    def dag(self, schedule="0 6 * * *", **arguments):
        from airflow_readiness_provider.compat.sdk import DAG

        arguments.setdefault("start_date", datetime(2010, 1, 1, tzinfo=UTC))
        return DAG(f"dag_{uuid.uuid4().hex[:8]}", schedule=schedule, **arguments)

    def run(self, dag, logical_date=MORNING, backfill=False, **arguments):
        """By default, the run whose daily partition is 2025-09-13."""
        creator = "airflow.models." + (
            "dagrun.get_or_create_dagrun" if AIRFLOW >= (3, 1) else "dag._get_or_create_dagrun"
        )
        create = resolve_name(creator)

        def as_backfill(**fields):
            """`dag.test()` makes only manual runs."""
            run = create(**fields)
            run.run_type = "backfill"
            fields["session"].commit()
            return run

        self.register(dag)
        with patch(creator, as_backfill) if backfill else nullcontext():
            return InlineRun(
                dag.test(**{"logical_date" if AIRFLOW >= (3,) else "execution_date": logical_date}, **arguments)
            )

    def register(self, dag):
        bags = resolve_name("airflow.dag_processing.dagbag" if AIRFLOW >= (3, 2) else "airflow.models.dagbag")
        bag = bags.DagBag(os.devnull, collect_dags=False)
        if AIRFLOW < (3,):
            bag.bag_dag(dag, dag)
            bag.sync_to_db()
        else:
            dag.relative_fileloc = "inline.py"
            bag.bag_dag(dag)
            (bags.sync_bag_to_db if AIRFLOW >= (3, 1) else bags.DagBag.sync_to_db)(bag, "dags-folder", None)
        assert not bag.import_errors


@pytest.fixture(scope="session")
def airflow():
    from airflow.utils.db import initdb

    (Path(os.environ["AIRFLOW_HOME"]) / "dags").mkdir(exist_ok=True)
    initdb()
    if AIRFLOW >= (3,):
        resolve_name("airflow.dag_processing.bundles.manager:DagBundlesManager")().sync_bundles_to_db()
    return InlineAirflow()
