"""mypy accepts typical user code, and refuses wrong types. Like most users' mypy, it has no pydantic plugin here."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
# Only what the program's types come from is read, since all of Airflow would take half a minute.
CONFIG = """
[mypy]
strict = True
cache_dir = .mypy_cache/as_a_user
follow_imports = skip
[mypy-airflow_readiness_provider.*,airflow,airflow.sdk.*,pydantic.*,pydantic_core.*,duckdb.*]
follow_imports = silent
"""


def test_mypy_accepts_a_users_program_and_refuses_its_mistakes(tmp_path):
    (config := tmp_path / "mypy.ini").write_text(CONFIG)
    options = ["--config-file", config]
    program = Path(__file__).with_name("typed_program.py")
    done = subprocess.run([sys.executable, "-m", "mypy", *options, program], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
