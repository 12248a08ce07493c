"""The names that DAG authors use, from wherever this Airflow keeps them."""

from typing import TYPE_CHECKING

from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_readiness_provider.compat.version import AIRFLOW

if TYPE_CHECKING or AIRFLOW >= (3,):
    from airflow.sdk import (
        DAG,
        Asset,
        AssetAny,
        BaseOperator,
        BaseOperatorLink,
        BaseSensorOperator,
        Connection,
        Context,
        ObjectStoragePath,
        TaskGroup,
        Variable,
        XComArg,
    )
    from airflow.sdk.definitions.param import DagParam
else:
    from airflow.io.path import ObjectStoragePath
    from airflow.models import DAG, BaseOperator, BaseOperatorLink, Connection, Variable
    from airflow.models.param import DagParam
    from airflow.models.xcom_arg import XComArg
    from airflow.providers.common.compat.assets import Asset, AssetAny
    from airflow.sensors.base import BaseSensorOperator
    from airflow.utils.context import Context
    from airflow.utils.task_group import TaskGroup

if TYPE_CHECKING or AIRFLOW >= (3, 1):
    from airflow.sdk import BaseHook
    from airflow.sdk.io import get_fs, has_fs
else:
    from airflow.hooks.base import BaseHook
    from airflow.io import get_fs, has_fs

if TYPE_CHECKING or AIRFLOW >= (3, 2):
    from airflow.sdk import conf
    from airflow.sdk.exceptions import (
        AirflowFailException,
        AirflowNotFoundException,
        AirflowRescheduleException,
        AirflowSensorTimeout,
        AirflowSkipException,
    )
else:
    from airflow.configuration import conf
    from airflow.exceptions import (
        AirflowFailException,
        AirflowNotFoundException,
        AirflowRescheduleException,
        AirflowSensorTimeout,
        AirflowSkipException,
    )

__all__ = [
    "AirflowFailException",
    "AirflowNotFoundException",
    "AirflowRescheduleException",
    "AirflowSensorTimeout",
    "AirflowSkipException",
    "Asset",
    "AssetAny",
    "BaseHook",
    "BaseOperator",
    "BaseOperatorLink",
    "BaseSensorOperator",
    "BaseTrigger",
    "Connection",
    "Context",
    "DAG",
    "DagParam",
    "ObjectStoragePath",
    "TaskGroup",
    "TriggerEvent",
    "Variable",
    "XComArg",
    "conf",
    "get_fs",
    "has_fs",
]
