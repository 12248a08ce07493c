"""`make demo`, run once, and `make ui` on its results."""

import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.processes import free_port, is_listening, running

ROOT = Path(__file__).parents[2]


@dataclass
class Demo:
    home: Path
    output: str


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    home = tmp_path_factory.mktemp("demo")
    done = subprocess.run([sys.executable, "-m", "demo", home], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return Demo(home, done.stdout)


@contextmanager
def demo_ui(home):
    """Gives Airflow's address."""
    port = free_port()
    command = [sys.executable, "-m", "demo.ui", home, "--port", str(port)]
    with running(command, home / "make-ui.log", ready=lambda: is_listening(port), stop_with=signal.SIGKILL, cwd=ROOT):
        yield f"http://127.0.0.1:{port}"
