"""The task that proves, after an outside job, that the inputs it read are still the pinned ones."""

from collections.abc import Sequence
from typing import Any

from airflow_readiness_provider.compat.sdk import AirflowSkipException, BaseOperator, Context
from airflow_readiness_provider.contract.contract import Contract, ContractLike
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.partitioning.partitions import Partitioning
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.readiness.check import InputRequirements
from airflow_readiness_provider.readiness.pinned import verify_pins
from airflow_readiness_provider.readiness.pins import Pins
from airflow_readiness_provider.runtime.arguments import SensorOutputs, from_xcoms
from airflow_readiness_provider.runtime.tasks import no_futile_retries


class VerifyPinsOperator(BaseOperator):
    """An operator that fails without retries, naming the input, if any pinned partition has changed.

    >>> wait = S3ReadinessSensor(task_id="wait", path="s3://lake/events/dt={partition}", marker="_SUCCESS")
    >>> verify = VerifyPinsOperator(task_id="verify", inputs=wait.output)

    :param inputs: the output of a sensor, or a list of outputs
    :param contract: needed for the output of a `ReadinessSensor`, whose pins do not repeat the contract
    :param kwargs: Airflow's own, such as `task_id`, `retries` and `trigger_rule`
    """

    template_fields: Sequence[str] = ("inputs",)

    def __init__(self, *, inputs: SensorOutputs, contract: ContractLike | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if inputs is None or (isinstance(inputs, list | tuple) and not inputs):
            raise ContractError(f"{self.task_id} has nothing to verify. Pass inputs=sensor.output.")
        self.inputs = inputs
        self.contract = None if contract is None else Contract.of(contract)

    def execute(self, context: Context) -> None:
        outputs = self.inputs if isinstance(self.inputs, Sequence) else [self.inputs]
        adapters = Wiring()
        with no_futile_retries():
            # Each is read alone, since sensors with different partitionings can feed one job.
            handed = [from_xcoms(each) for each in outputs]
            for pins in (pins for each in handed for pins in each or ()):
                verify_pins(self._needs(pins), pins, adapters)
                self.log.info("Unchanged for %s: %s", pins.partition, ", ".join(pin.input for pin in pins.inputs))
        if not any(handed):
            raise AirflowSkipException("No sensor left pins, so there is nothing to verify.")

    def _needs(self, pins: Pins) -> InputRequirements:
        bare = {pin.input for pin in pins.inputs if pin.origin is None}
        known = tuple(each for each in self.contract.dependencies if each.name in bare) if self.contract else ()
        if unknown := sorted(bare - {each.name for each in known}):
            raise ContractError(f"{self.task_id} cannot find input '{unknown[0]}'. Pass its sensor's contract=.")
        partitioning = self.contract.asset.partitioning if self.contract else Partitioning(grain="none")
        return InputRequirements(partitioning=partitioning, dependencies=known)
