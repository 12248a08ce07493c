"""Each kind of store, for the tests that all of them must pass.

Every module here has `make(request)`, which gives an object with:

- `store(name)`: the value of `asset.store` for a new, empty store
- `outside(contract, key)`: the partition's rows as dicts, read as a program without this package would read them
"""

import pkgutil
from importlib import import_module

import pytest

KINDS = [each.name for each in pkgutil.iter_modules(__path__)]


@pytest.fixture(params=KINDS)
def backend(request):
    return import_module(f"{__name__}.{request.param}").make(request)
