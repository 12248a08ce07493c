"""Each kind of store, for the tests that all of them must pass.

Every public module here has `make(request)`, which gives an object with:

- `store(name)`: the value of `asset.store` for a new, empty store
- `outside(contract, key)`: the partition's rows as dicts, read as a program without this package would read them

A test that uses `backend` or `stored_asset` runs on the four kinds of store. Marked `@on_every_store`, it also runs on
PostgreSQL with `mode: table`. `backend.kind` names the module. MySQL, whose gates run in DuckDB, is taken only where
a test names it. So are the `LAKES`, whose `outside` reads the Delta or Iceberg table that follows the store.
"""

from importlib import import_module

import pytest

EVERY_KIND = ["folder", "iceberg", "postgres", "postgres_table", "s3"]
LAKES = ["folder_delta", "folder_iceberg", "s3_delta", "s3_iceberg"]
KINDS = [each for each in EVERY_KIND if each != "postgres_table"]
on_every_store = pytest.mark.parametrize("backend", EVERY_KIND, indirect=True)


@pytest.fixture(params=KINDS)
def backend(request):
    made = import_module(f"{__name__}.{request.param}").make(request)
    made.kind = request.param
    return made
