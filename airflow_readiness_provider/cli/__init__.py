"""The `readiness` command. Each module of `commands` registers its own."""

import atexit
import gc
import pkgutil
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import cast

from typer import Typer

from airflow_readiness_provider.cli import commands
from airflow_readiness_provider.cli.shell import app


def load_app(command: str = "") -> Typer:
    """The app with all commands, or only with those of the module that is named after `command`, to start sooner."""
    modules = [each.name for each in pkgutil.iter_modules(commands.__path__)]
    for name in [command] if command in modules else modules:
        import_module(f"{commands.__name__}.{name}")
    return app


def main() -> None:
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")
    # Collecting the imported modules at exit would take a sixth of a `check`.
    atexit.register(gc.freeze)
    load_app("".join(sys.argv[1:2]))()
