import pytest

from tests.support.backends import folder
from tests.support.backends._lake import iceberg_backend


def make(request):
    pytest.importorskip("pyiceberg")
    return iceberg_backend(request, folder.make(request))
