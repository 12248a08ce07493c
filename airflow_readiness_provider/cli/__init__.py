"""The `readiness` command. Each module of `commands` registers its own."""

import atexit
import gc
import os
import pkgutil
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import cast

from airflow_readiness_provider.cli import commands
from airflow_readiness_provider.cli.shell import app

for _module in pkgutil.iter_modules(commands.__path__):
    import_module(f"{commands.__name__}.{_module.name}")


def main() -> None:
    # As in Airflow's own command line, a connection may then come from the metadata database too.
    os.environ.setdefault("_AIRFLOW_PROCESS_CONTEXT", "server")
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")
    # Collecting the imported modules at exit would take a sixth of a `check`.
    atexit.register(gc.freeze)
    app()
