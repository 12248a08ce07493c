import pytest

from tests.support.backends import s3
from tests.support.backends._lake import iceberg_backend


def make(request):
    pytest.importorskip("pyiceberg")
    return iceberg_backend(request, s3.make(request), request.getfixturevalue("minio"))
