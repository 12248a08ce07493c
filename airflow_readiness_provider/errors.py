"""Every error that this package raises. Each message names the cause and the fix."""

RECOVER = "Restore the ledger from a backup, or run `readiness repair-ledger`."
STAGE_AGAIN = "Stage the partition again, and run the job again; in Airflow, clear the stage task with its downstream."


class ReadinessError(Exception):
    """The root of this package's errors."""


class UsageError(ReadinessError):
    """What was asked for cannot work as asked. Trying again does not help."""


class ContractError(UsageError):
    """A contract, or a task's arguments, hold a mistake."""


class PartitionError(UsageError):
    """A key or a run does not identify a partition."""


class InputError(UsageError):
    """The rows to read or to publish are unreadable, or do not fit the contract."""


class AccessError(ReadinessError):
    """Access is denied, or a connection, bucket, table or DAG does not exist. Waiting does not help."""


class MissingConnectionError(AccessError):
    """Airflow finds no such connection. It says so too while a secrets back end is down, so a task tries again."""


class SourceError(ReadinessError):
    """An inspection of an input failed for a reason that may pass."""


class QueryError(ReadinessError):
    """An engine could not run a query."""


class StoreError(ReadinessError):
    """The store failed. Trying again is safe."""


class OutcomeUnknownError(StoreError):
    """An append to the ledger may or may not have happened, so nothing may be deleted."""


class FormatError(StoreError):
    """The store holds something that this release cannot read."""


class DamagedLedgerError(FormatError):
    """Entries of the ledger are lost, so what is live cannot be told. Nothing is served, written or deleted."""

    @classmethod
    def of(cls, place: str, number: int, witness: str) -> "DamagedLedgerError":
        return cls(f"The ledger is damaged: entry {number} of {place} is gone, though {witness}. {RECOVER}")


class LostRowsError(StoreError):
    """Rows that the ledger records are gone from the store, or have changed."""


class ConflictError(ReadinessError):
    """Another writer changed the partition first."""


class FrozenError(ConflictError):
    """The asset is on hold, so no new version may go live."""


class InputChangedError(ReadinessError):
    """A pinned input is no longer the version that was pinned."""

    @classmethod
    def of(cls, name: str, key: str) -> "InputChangedError":
        return cls(
            f"Input '{name}' changed at {key} after it was pinned, so nothing built on it is published. "
            "Clear the sensor to pin the new version."
        )


class UnavailableError(ReadinessError):
    """No version can be served for the partition."""
