"""Airflow's names that tests use beyond those in `compat`, on every supported version."""

from datetime import UTC, datetime

from airflow_readiness_provider.compat import sdk
from airflow_readiness_provider.compat.sdk import Asset as Asset
from airflow_readiness_provider.compat.version import AIRFLOW

if AIRFLOW >= (3,):
    from airflow.providers.standard.operators.empty import EmptyOperator as EmptyOperator
    from airflow.sdk import BaseNotifier as BaseNotifier
    from airflow.sdk import TaskGroup as TaskGroup
    from airflow.sdk import task as task
else:
    from airflow.decorators import task as task
    from airflow.notifications.basenotifier import BaseNotifier as BaseNotifier
    from airflow.operators.empty import EmptyOperator as EmptyOperator
    from airflow.utils.task_group import TaskGroup as TaskGroup

if AIRFLOW >= (3, 2):
    from airflow.sdk import CronDataIntervalTimetable, CronTriggerTimetable, DeltaTriggerTimetable, EventsTimetable
else:
    from airflow.timetables.events import EventsTimetable as EventsTimetable
    from airflow.timetables.interval import CronDataIntervalTimetable as CronDataIntervalTimetable
    from airflow.timetables.trigger import CronTriggerTimetable as CronTriggerTimetable
    from airflow.timetables.trigger import DeltaTriggerTimetable as DeltaTriggerTimetable


def DAG(dag_id, **arguments):
    """Airflow 2 wants a start date."""
    return sdk.DAG(dag_id, **{"start_date": datetime(2010, 1, 1, tzinfo=UTC)} | arguments)


def asset_or_time(timetable, assets):
    if AIRFLOW >= (3, 2):
        from airflow.sdk import AssetOrTimeSchedule
    elif AIRFLOW >= (3,):
        from airflow.timetables.assets import AssetOrTimeSchedule
    else:
        from airflow.timetables.datasets import DatasetOrTimeSchedule

        return DatasetOrTimeSchedule(timetable=timetable, datasets=assets)
    return AssetOrTimeSchedule(timetable=timetable, assets=assets)
