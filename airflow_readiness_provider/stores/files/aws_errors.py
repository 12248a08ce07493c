"""botocore's errors as ours. The SDK has already retried what passes quickly, such as throttling."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from boto3.exceptions import S3UploadFailedError
from botocore import exceptions as boto

from airflow_readiness_provider.errors import AccessError, StoreError

_DENIED = {
    *("403", "AccessDenied", "AccessDeniedException", "AllAccessDisabled", "ExpiredToken", "ExpiredTokenException"),
    *("InvalidAccessKeyId", "InvalidToken", "SignatureDoesNotMatch", "UnrecognizedClientException"),
}
_MISPLACED = {"NoSuchBucket", "InvalidBucketName", "PermanentRedirect", "EntityNotFoundException"}
_UNCONFIGURED = (
    boto.NoCredentialsError,
    boto.PartialCredentialsError,
    boto.NoRegionError,
    boto.ProfileNotFound,
    boto.ParamValidationError,
)


def code_of(error: boto.ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))


@contextmanager
def aws_errors(place: str) -> Iterator[None]:
    try:
        yield
    except S3UploadFailedError as error:
        raise _ours(place, error.__context__ or error) from None
    except (boto.ClientError, boto.BotoCoreError, OSError) as error:
        raise _ours(place, error) from None


def _ours(place: str, error: BaseException) -> AccessError | StoreError:
    if isinstance(error, _UNCONFIGURED):
        return AccessError(f"Cannot reach {place}: {error}. Check the store's conn_id and that connection.")
    if not isinstance(error, boto.ClientError):
        return StoreError(f"{place} failed: {error}. Run again.")
    code, operation = code_of(error), error.operation_name
    if code in _DENIED:
        return AccessError(f"{place} denies {operation} ({code}). Check the connection's credentials and privileges.")
    if code in _MISPLACED:
        return AccessError(f"{place} does not exist ({code}). Create its bucket or database, or correct the store.")
    # Only the code is passed on, since the server's message can quote the access key.
    return StoreError(f"{place} failed in {operation} ({code}). Run again.")
