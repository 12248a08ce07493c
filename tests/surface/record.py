"""Records a release's surface in `releases/VERSION`, by running that release's own code. From the repository's root:

    release=$(mktemp -d)
    git archive COMMIT airflow_readiness_provider | tar -x -C "$release"
    PYTHONPATH="$release:." .venv/bin/python -P -m tests.surface.record

The entry points are the installed ones, so record a release when it is made. A recording is never changed.
"""

import json
import os
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import tests.conftest  # noqa: F401  It gives Airflow a home of its own, before Airflow is imported.
from tests.support import inline
from tests.surface import facts
from tests.surface.waits import SENSORS, STATES, Waits

RELEASES = Path(__file__).resolve().with_name("releases")
PROJECT = "$PROJECT"
"""Stands for the project's folder in what is recorded."""


def record(target, scratch):
    def write(name, text):
        (target / name).write_text(text.replace(str(scratch / "waits"), PROJECT) + "\n")

    for name, part in facts.PARTS.items():
        (scratch / name).mkdir()
        with chdir(scratch / name):
            write(f"{name}.txt", "\n".join(sorted(set(part(scratch / name)))))
    waits = Waits(inline.airflow.__wrapped__(), scratch / "waits")
    run = waits.run()
    assert run.states == STATES, run.states
    write("tasks.txt", "\n".join(sorted(set(waits.facts(run)))))
    write("deferrals.json", json.dumps(waits.deferrals, indent=1))
    write("xcoms.json", json.dumps({name: run.xcom(name) for name in (*SENSORS, "publish")}, indent=1))
    shutil.copytree(waits.folder / "store/prices", target / "prices")


if __name__ == "__main__":
    release = RELEASES / facts.package.__version__
    if release.exists():
        sys.exit(f"{release} is already recorded.")
    os.environ["LOGNAME"] = "recorder"
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as recorded:
        record(Path(recorded), Path(scratch))
        shutil.copytree(recorded, release)
    print(f"Recorded {Path(facts.package.__file__).parent} in {release}.")
