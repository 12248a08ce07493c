import pytest

from tests.support.backends import s3
from tests.support.backends._lake import DeltaBackend


def make(request):
    pytest.importorskip("deltalake")
    return DeltaBackend(s3.make(request), request.getfixturevalue("minio"))
