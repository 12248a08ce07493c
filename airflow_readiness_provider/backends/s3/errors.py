"""botocore's errors as ours, alike for inputs, stores and Glue. The SDK has already retried what passes quickly."""

from collections.abc import Iterator
from contextlib import contextmanager

from boto3.exceptions import S3UploadFailedError
from botocore import exceptions as boto
from urllib3.exceptions import HTTPError

from airflow_readiness_provider.errors import AccessError, ContractError, ReadinessError, StoreError

# AWS gives these the status of a refusal, but they pass without anyone's help.
_PASSING = {"ExpiredToken", "ExpiredTokenException", "RequestExpired", "RequestTimeTooSkewed", "TokenRefreshRequired"}
# These are refusals, though their status is that of any bad request.
_DENIED = {
    *("AccessDenied", "AccessDeniedException", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException"),
    *("InvalidArgument", "InvalidRequest", "InvalidToken", "UnrecognizedClientException"),
    *("KMS.DisabledException", "KMS.KMSInvalidStateException", "KMS.NotFoundException"),
}
_MISPLACED = {"NoSuchBucket", "InvalidBucketName", "EntityNotFoundException"}
_UNCONFIGURED = (boto.NoCredentialsError, boto.PartialCredentialsError, boto.NoRegionError, boto.ProfileNotFound)


def code_of(error: boto.ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))


def status_of(error: boto.ClientError) -> object:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")


@contextmanager
def aws_errors(place: str, failure: type[ReadinessError] = StoreError) -> Iterator[None]:
    """Raises AccessError or ContractError for what no retry mends, and `failure` for the rest."""
    try:
        yield
    except S3UploadFailedError as error:
        raise _explained(place, error.__context__ or error, failure) from None
    except (boto.ClientError, boto.BotoCoreError, HTTPError, OSError) as error:
        raise _explained(place, error, failure) from None


def _explained(place: str, error: BaseException, failure: type[ReadinessError]) -> ReadinessError:
    """The server's own message is left out, since it can quote the access key."""
    if isinstance(error, _UNCONFIGURED):
        return AccessError(f"Cannot reach {place}: {error}. Name a connection that has AWS credentials and a region.")
    if isinstance(error, boto.ParamValidationError):
        return ContractError(f"'{place}' is no S3 location. Write s3://bucket/prefix.")
    if isinstance(error, boto.PaginationError):
        return failure(f"The listing of {place} is cut, and its server does not say where it goes on.")
    if not isinstance(error, boto.ClientError):
        cause = getattr(error, "strerror", None) or type(error).__name__
        return failure(f"The request to {place} failed ({cause}).")
    code, operation = code_of(error), error.operation_name
    if code in _MISPLACED:
        missing = f"The bucket of {place}" if "Bucket" in code else place
        return AccessError(f"{missing} does not exist ({code}). Create its bucket or database, or correct the name.")
    if code in _DENIED or (status_of(error) in (301, 401, 403) and code not in _PASSING):
        return AccessError(
            f"Access is denied ({code}): {place} denies {operation}. Check the connection's keys, region and grants."
        )
    return failure(f"{place} failed in {operation} ({code}).")
