"""S3 locations, and the buckets that cannot be used."""

from airflow_readiness_provider.errors import ContractError

# AWS reserves these endings for directory buckets and their access points.
_DIRECTORY_BUCKETS = ("--x-s3", "--xa-s3")


def bucket_problem(location: str) -> str | None:
    """Why the bucket of `s3://bucket/key` cannot be used, if it cannot."""
    bucket = location.partition("://")[2].partition("/")[0]
    if not bucket.endswith(_DIRECTORY_BUCKETS):
        return None
    return (
        f"'{bucket}' is a directory bucket (S3 Express One Zone), whose listings have no order and take only folders "
        "as prefixes. Use a general purpose bucket."
    )


def split(location: str) -> tuple[str, str]:
    """The bucket and the key. Raises ContractError for a bucket that cannot be used."""
    if problem := bucket_problem(location):
        raise ContractError(problem)
    bucket, _, key = location.partition("://")[2].partition("/")
    return bucket, key
