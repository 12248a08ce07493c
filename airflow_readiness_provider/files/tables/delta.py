"""A Delta table at the store's path, written through deltalake."""

import json
import os
import re
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import CommitProperties, DeltaTable, Schema, TableFeatures, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction

from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.files.ports import Blobs
from airflow_readiness_provider.files.tables.columns import TypeRules
from airflow_readiness_provider.files.tables.errors import library_errors
from airflow_readiness_provider.files.tables.ports import (
    OWNER,
    Access,
    Bounds,
    ListedFile,
    PartitionValue,
    S3Access,
    TableFile,
)

_EPOCH = datetime(1970, 1, 1)
_OPTIONS = {
    "ServerSideEncryption": "aws_server_side_encryption",
    "SSEKMSKeyId": "aws_sse_kms_key_id",
    "BucketKeyEnabled": "aws_sse_bucket_key_enabled",
    "RequestPayer": "aws_request_payer",
}


@dataclass(frozen=True)
class Delta:
    """The Delta table at `path`, in or below which lie the `blobs` of the asset `owner`."""

    owner: str
    path: str
    blobs: Blobs
    access: Access
    rules = TypeRules()

    def __str__(self) -> str:
        return f"the Delta table {self.path}"

    @property
    def bad_in_names(self) -> re.Pattern[str]:
        if self.path.startswith("s3://"):
            # There, Polars also fails on whatever a URL's path has to escape.
            return re.compile(r'[^!-~]|["<>^`{}]')
        return re.compile(r"[\x00-\x1f\x7f]")

    @property
    def prefix(self) -> str:
        """What leads from the table's root to the store's names."""
        return self.blobs.location("data").removeprefix(f"{self.path}/").removesuffix("data")

    def load(self) -> "_Snapshot | None":
        access = self.access()
        with self.errors(access):
            try:
                table = DeltaTable(self.path, storage_options=storage_options(access))
            except TableNotFoundError:
                return None
            self._check(table)
        return _Snapshot(self, table, access)

    def _check(self, table: DeltaTable) -> None:
        properties = table.metadata().configuration
        if properties.get(OWNER) != self.owner:
            raise ContractError(
                f"{self.path} already is a Delta table, which {self.owner} did not make, so nothing is written to it. "
                "Give the store a new path."
            )
        if rule := _unkept_rule(table):
            raise ContractError(
                f"Someone gave {self} {rule}, which files that are listed as they are cannot honour. Undo that, or "
                "delete its _delta_log and run `readiness gc`, which makes it anew."
            )

    def create(self, schema: pa.Schema, partitioned_by: list[str]) -> None:
        properties = {OWNER: self.owner}
        if not self.prefix:
            # The ledger lies in plain sight of VACUUM, which deletes only what is older than this.
            properties["delta.deletedFileRetentionDuration"] = "interval 36500 days"
        access = self.access()
        with self.errors(access):
            try:
                DeltaTable.create(
                    self.path,
                    schema,
                    partition_by=partitioned_by,
                    configuration=properties,
                    storage_options=storage_options(access),
                    commit_properties=CommitProperties(max_commit_retries=0),
                    raise_if_key_not_exists=False,
                )
            except DeltaError as error:
                if "already exists" in str(error):
                    raise CommitFailedError from None
                raise

    def expire_snapshots(self, older_than: timedelta) -> None:
        """deltalake trims the log whenever it writes a checkpoint."""

    def errors(self, access: S3Access | None) -> AbstractContextManager[None]:
        return library_errors(self, access.secrets if access else (), races=(CommitFailedError,))


@dataclass(frozen=True)
class _Snapshot:
    """No commit is retried by deltalake, which would keep another writer's files in the partition."""

    delta: Delta
    table: DeltaTable
    access: S3Access | None

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(self.table.schema().to_arrow())

    @cached_property
    def partitioned_by(self) -> list[str]:
        return self.table.metadata().partition_columns

    def shown(self, key: str) -> int:
        with self.delta.errors(self.access):
            return self.table.transaction_version(_application(key)) or 0

    def files(self, value: PartitionValue) -> list[ListedFile]:
        prefix = self.delta.prefix
        return [
            ListedFile(path.removeprefix(prefix) if path.startswith(prefix) else None, rows)
            for path, rows in self._rows_by_path(value).items()
        ]

    def _rows_by_path(self, value: PartitionValue) -> dict[str, int | None]:
        with self.delta.errors(self.access):
            actions = pa.table(self.table.get_add_actions())
        if not actions.num_rows:
            return {}
        if value is not None:
            actions = actions.filter(pc.equal(pc.struct_field(actions["partition"], [0]), value))
        return dict(zip(map(unquote, actions["path"].to_pylist()), actions["num_records"].to_pylist(), strict=True))

    def extend(self, columns: pa.Schema) -> None:
        with self.delta.errors(self.access):
            fields = Schema.from_arrow(columns).fields
            self.table.alter.add_columns(fields, commit_properties=CommitProperties(max_commit_retries=0))

    def replace(self, key: str, value: PartitionValue, number: int, files: Sequence[TableFile]) -> None:
        prefix, now, listed = self.delta.prefix, int(time.time() * 1000), self._rows_by_path(value)
        partition = dict.fromkeys(self.partitioned_by, str(value))
        wanted = {prefix + file.name: file for file in files}
        actions: list[AddAction | RemoveAction] = [
            AddAction(path, file.size, partition, now, data_change=True, stats=self._statistics(file))
            for path, file in wanted.items()
            if path not in listed
        ]
        mode, filters = "overwrite", [(name, "=", text) for name, text in partition.items()]
        if len(actions) < len(wanted):
            # An overwrite would add and remove the same path in one commit, which readers resolve in different ways.
            mode, filters = "append", []
            actions += [RemoveAction(path, True, now, None, dict(partition)) for path in listed if path not in wanted]
        properties = CommitProperties(
            custom_metadata={"readiness.partition": key, "readiness.entry": str(number)},
            max_commit_retries=0,
            app_transactions=[Transaction(_application(key), number)],
        )
        with self.delta.errors(self.access):
            self._shut_out_trino()
            self.table.create_write_transaction(
                actions, mode, self.table.schema(), self.partitioned_by, filters or None, commit_properties=properties
            )

    def _shut_out_trino(self) -> None:
        """Trino's vacuum spares no folder, and would delete the ledger.

        It refuses a table with a writer feature that it lacks. This one asks nothing of readers, nor, while no column
        is generated, of other writers.
        """
        if "generatedColumns" not in (self.table.protocol().writer_features or ()):
            self.table.alter.add_feature(
                TableFeatures.GeneratedColumns,
                allow_protocol_versions_increase=True,
                commit_properties=CommitProperties(max_commit_retries=0),
            )

    def _statistics(self, file: TableFile) -> str:
        statistics: dict[str, object] = {"numRecords": file.rows}
        if file.bounds and file.bounds.column not in self.partitioned_by:
            name = file.bounds.column
            low, high = _in_json(file.bounds, self.schema.field(name).type)
            statistics |= {"minValues": {name: low}, "maxValues": {name: high}, "nullCount": {name: 0}}
        return json.dumps(statistics)


def _in_json(bounds: Bounds, kind: pa.DataType) -> list[int] | list[str]:
    if pa.types.is_date(kind):
        return [str(_EPOCH.date() + timedelta(days)) for days in (bounds.low, bounds.high)]
    if not pa.types.is_timestamp(kind):
        return [bounds.low, bounds.high]
    # The log has milliseconds, so the bounds are rounded outwards.
    times = (_EPOCH + timedelta(milliseconds=each) for each in (bounds.low // 1000, -(-bounds.high // 1000)))
    return [each.isoformat(timespec="milliseconds") + ("Z" if kind.tz else "") for each in times]


def _application(key: str) -> str:
    """The id of the transaction whose version is the number of the partition's entry."""
    return f"readiness:{key}"


def _unkept_rule(table: DeltaTable) -> str | None:
    """A rule that deltalake would not check for files that it did not write."""
    for name, value in table.metadata().configuration.items():
        if name.startswith("delta.constraints.") or (name, value) == ("delta.appendOnly", "true"):
            return f"the property {name}"
        if name == "delta.columnMapping.mode" and value != "none":
            return "column mapping"
    for field in table.schema().fields:
        if not field.nullable or any(name.startswith("delta.") for name in field.metadata):
            return f"a rule for the column '{field.name}'"
    return None


def storage_options(access: S3Access | None) -> dict[str, str] | None:
    """The keys, region and endpoint, as deltalake takes them."""
    if access is None:
        return None
    options = {"aws_access_key_id": access.key, "aws_secret_access_key": access.secret, "aws_region": access.region}
    options |= {"aws_conditional_put": "etag"}
    if access.token or "AWS_SESSION_TOKEN" in os.environ:
        # Left out, the environment's token would be sent with the connection's keys.
        options["aws_session_token"] = access.token or ""
    if access.endpoint:
        options |= {"aws_endpoint_url": access.endpoint, "aws_allow_http": str(access.endpoint.startswith("http:"))}
    for name, value in access.arguments.items():
        if name not in _OPTIONS:
            raise ContractError(f"deltalake cannot send {name}. Remove it from the connection's service_config.s3.")
        options[_OPTIONS[name]] = "true" if name == "RequestPayer" else str(value)
    return options
