"""How a task tells the API server of its contracts: in one more field of its serialized form."""

import base64
import os
import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from airflow_readiness_provider.compat.sdk import BaseOperator
from airflow_readiness_provider.compat.version import HAS_API_SERVER
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.contract.descriptions import Description, describe
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.runtime.schedules import encode_timetable

FIELD = "readiness_contracts"
# Airflow keeps every version of a DAG, and a sweep may hold hundreds of contracts that are much alike.
COMPRESSED_FROM = 8192


class TaskContracts(Record):
    """The value of the field: a task's contracts, and the id of the asset that it builds, if it builds one."""

    contracts: tuple[Description, ...]
    builds: str | None = None

    def encode(self) -> str:
        text = self.model_dump_json(exclude_defaults=True)
        if len(text) < COMPRESSED_FROM:
            return text
        return base64.b64encode(zlib.compress(text.encode())).decode()

    @classmethod
    def decode(cls, text: str) -> Self:
        """Raises ValueError for a text that `encode` did not make."""
        if text.startswith("{"):
            return cls.model_validate_json(text)
        try:
            return cls.model_validate_json(zlib.decompress(base64.b64decode(text)))
        except zlib.error as error:
            raise ValueError(str(error)) from None


class ContractTask(BaseOperator):
    """The base of the tasks that hold contracts. It describes them when Airflow serializes the DAG."""

    builds_asset: ClassVar[bool] = False
    contract: Contract

    def __init__(self, **kwargs: Any) -> None:
        # A mapped task keeps the field among its arguments.
        kwargs.pop(FIELD, None)
        super().__init__(**kwargs)

    def _held_contracts(self) -> list[Contract]:
        return [self.contract]

    @property
    def readiness_contracts(self) -> str:
        return self._encode(self._held_contracts())

    @classmethod
    def _encode(cls, contracts: list[Contract]) -> str:
        builds = contracts[0].asset.id if cls.builds_asset else None
        return TaskContracts(contracts=tuple(describe(contracts, encode_timetable)), builds=builds).encode()

    @classmethod
    def get_serialized_fields(cls) -> frozenset[str]:
        fields: frozenset[str] = super().get_serialized_fields()  # type: ignore[no-untyped-call]
        return fields | {FIELD} if HAS_API_SERVER else fields

    if not TYPE_CHECKING:

        @classmethod
        def partial(cls, **kwargs: Any) -> Any:
            """Airflow's `partial`. A mapped task is not constructed until it runs, so it is described here."""
            partial = super().partial(**kwargs)
            partial.kwargs.update(cls.mapped_fields(partial.kwargs))
            return partial

    @classmethod
    def mapped_fields(cls, arguments: Mapping[str, Any]) -> dict[str, str]:
        """The field for a mapped task with these arguments, or nothing if its contract is known only when it runs."""
        if not HAS_API_SERVER:
            return {}
        try:
            contracts = cls._contracts_among(arguments)
        except ContractError:
            return {}
        return {FIELD: cls._encode(contracts)} if contracts else {}

    @classmethod
    def _contracts_among(cls, arguments: Mapping[str, Any]) -> list[Contract]:
        given = arguments.get("contract")
        return [Contract.of(given)] if isinstance(given, Contract | str | os.PathLike) else []
