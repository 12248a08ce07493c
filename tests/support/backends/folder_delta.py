import pytest

from tests.support.backends import folder
from tests.support.backends._lake import DeltaBackend


def make(request):
    pytest.importorskip("deltalake")
    return DeltaBackend(folder.make(request))
