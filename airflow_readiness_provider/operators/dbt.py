"""The task that builds a dbt model's partition out of sight, and publishes it if the model's tests pass."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.compat.sdk import Context, XComArg
from airflow_readiness_provider.contract.contract import ContractLike
from airflow_readiness_provider.dbt.hooks import Hooks
from airflow_readiness_provider.dbt.settings import DbtSettings
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.gates.outside import JudgedResult, StagedVersion
from airflow_readiness_provider.operators.publish import OnBlocked, PublishOperator
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.partitioning.runs import WhenNoneEnded
from airflow_readiness_provider.publishing.outcome import Outcome
from airflow_readiness_provider.publishing.publish import LateRows
from airflow_readiness_provider.readiness.pins import Pins
from airflow_readiness_provider.runtime.arguments import PartitionKeys, SensorOutputs
from airflow_readiness_provider.runtime.notify import OnAlert
from airflow_readiness_provider.runtime.tasks import check_choice
from airflow_readiness_provider.sources.results import ResultsLike

if TYPE_CHECKING:
    from airflow_readiness_provider.dbt.build import DbtBuild


class DbtPublishOperator(PublishOperator):
    """An operator that builds and tests a dbt model in a scratch schema, and swaps a partition into its table.

    >>> store = {"conn_id": "warehouse", "table": "marts.orders", "mode": "table"}
    >>> contract = Contract(
    ...     asset=Asset(id="mart.orders", owner="shop-data", partitioning="day", store=store),
    ...     quality_gates=QualityGates(hard=[Gate(name="a_full_day", expression="row_count > 1000")]),
    ... )
    >>> orders = DbtPublishOperator(task_id="orders", contract=contract, project_dir="shop", model="orders")

    :param contract: a `Contract`, or the path of its YAML file
    :param project_dir: the folder of `dbt_project.yml`, with its packages installed. It is only read.
    :param model: the model's file, without `.sql`. Its relation must be the contract's store.
    :param dbt_executable: dbt's name or path, which may lie in another environment
    :param profiles_dir: the folder of `profiles.yml`; default: where dbt looks for it
    :param profile: default: the project's
    :param target: the production target; default: the profile's
    :param vars: dbt's variables, whose texts may hold `{partition}`, `{start:%Y-%m-%d}` and `{end:%H}`. No secrets.
    :param env: further environment variables for dbt, such as those that its profile reads
    :param hooks: for a hook that may change more than `{{ this }}`: `check` refuses it, or `skip` or `run` it
    :param full_refresh: build an incremental model's partition as on its first run, and keep none of its live rows
    :param inputs: the output of a sensor, or a list of outputs; default: the inputs are checked before dbt runs
    :param partition: a key, a range or a list, built in order; default: the sensor's partitions, or else the run's
    :param results: further results, of engines other than this run of dbt
    :param when_none_ended: `skip` the task, or take the `latest` partition, when none ends in the run's interval
    :param on_blocked: `fail` without retries, or `skip`
    :param on_alert: notifiers or callbacks, which find the alert under `alert` in their context
    :param shadow: True always writes a shadow and False never; default: when a backfill would replace a live version
    :param force: let a degraded version replace a sound one
    :param native_partitions: also key the asset event, which then starts partitioned DAGs only
    :param kwargs: Airflow's own, such as `task_id`, `retries` and `trigger_rule`
    """

    template_fields: Sequence[str] = (
        *PublishOperator.template_fields,
        *("project_dir", "dbt_executable", "profiles_dir", "profile", "target", "vars"),
    )

    def __init__(
        self,
        *,
        contract: ContractLike,
        project_dir: str | os.PathLike[str],
        model: str,
        dbt_executable: str | os.PathLike[str] = "dbt",
        profiles_dir: str | os.PathLike[str] | None = None,
        profile: str | None = None,
        target: str | None = None,
        vars: Mapping[str, Any] | None = None,
        env: Mapping[str, str] | None = None,
        hooks: Hooks = "check",
        full_refresh: bool = False,
        inputs: SensorOutputs = (),
        partition: PartitionKeys | None = None,
        results: ResultsLike | XComArg | Sequence[ResultsLike | XComArg] = (),
        when_none_ended: WhenNoneEnded = "skip",
        on_blocked: OnBlocked = "fail",
        on_alert: OnAlert = None,
        shadow: bool | None = None,
        force: bool = False,
        native_partitions: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            contract=contract,
            inputs=inputs,
            partition=partition,
            results=results,
            when_none_ended=when_none_ended,
            on_blocked=on_blocked,
            on_alert=on_alert,
            shadow=shadow,
            force=force,
            native_partitions=native_partitions,
            **kwargs,
        )
        check_choice("hooks", hooks, Hooks)
        if not re.fullmatch(r"\w[\w.-]*", model):
            raise ContractError(f"model={model!r} is not the name of one model. Give each model a task of its own.")
        self.project_dir = os.fspath(project_dir)
        self.model = model
        self.dbt_executable = os.fspath(dbt_executable)
        self.profiles_dir = None if profiles_dir is None else os.fspath(profiles_dir)
        self.profile = profile
        self.target = target
        self.vars = vars
        # Airflow stores and shows a template field as it was filled in, so this one is filled in when it is used.
        self.env = env
        self.hooks = hooks
        self.full_refresh = full_refresh
        self._build: DbtBuild | None = None

    def _check_rows(self) -> None:
        asset = self.contract.asset
        if self.source is not None or self.takes_staged or asset.sql is not None:
            raise ContractError(f"{self.task_id} takes its rows from dbt. Remove source=, staged= and asset.sql.")
        if asset.store.kind != "postgres":
            raise ContractError(
                f"{self.task_id} swaps a partition into the relation that ref() reads, so the contract's store must be "
                "that relation on PostgreSQL: {conn_id, table, mode: table}."
            )
        for gate in self.contract.quality_gates.all:
            if gate.on_failure == "quarantine":
                raise ContractError(
                    f"The gate '{gate.name}' would set rows aside after dbt's tests have judged them. Filter those "
                    "rows in the model, or give the gate another on_failure."
                )

    def rows(self, context: Context, partition: Partition) -> LateRows:
        assert self._build is not None
        return self._build.rows

    def _publish(self, context: Context, asset: AssetContext, partition: Partition, pins: Pins | None) -> Outcome:
        from airflow_readiness_provider.dbt.build import DbtBuild

        shadow = self._shadow_for(context)
        build = self._build = DbtBuild(asset, self._settings(context), partition, pins, shadow)

        def dbt_tests(staged: StagedVersion) -> list[JudgedResult]:
            return [JudgedResult.of(gate) for gate in build.gates]

        self.result_checks.append(dbt_tests)
        try:
            with closing(build):
                outcome = super()._publish(context, asset, partition, pins)
        finally:
            self.result_checks.remove(dbt_tests)
            self._build = None
        return outcome.model_copy(update={"notes": (*outcome.notes, *build.notes)})

    def _settings(self, context: Context) -> DbtSettings:
        env = self.render_template(dict(self.env or {}), context)
        return DbtSettings(
            project_dir=self.project_dir,
            model=self.model,
            executable=self.dbt_executable,
            profiles_dir=self.profiles_dir,
            profile=self.profile,
            target=self.target,
            vars=self.vars or {},
            env={name: str(value) for name, value in env.items()},
            hooks=self.hooks,
            full_refresh=self.full_refresh,
        )
