"""Installed into a clean environment outside the checkout, as a newcomer would install it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.demo_run import ROOT
from tests.support.processes import start, stop, until
from tests.support.project import DAY, orders

UV = Path(sys.executable).with_name("uv")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
    return done.stdout


def packaged(kind, folder):
    """The working tree's files, as a wheel or in a repository of their own."""
    source = folder / "source"
    shutil.copytree(ROOT / "airflow_readiness_provider", source / "airflow_readiness_provider")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    if kind == "wheel":
        run(UV, "build", "--wheel", "--python", sys.executable, "--out-dir", folder, source)
        return next(folder.glob("*.whl"))
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.org", *step, cwd=source)
    return f"git+{source.as_uri()}"


def install(kind, folder, *options):
    venv = folder / "venv"
    run(UV, "venv", "--python", sys.executable, venv)
    run(UV, "pip", "install", "--python", venv, *options, packaged(kind, folder))
    return venv


def test_an_install_from_git_has_the_files_and_the_metadata_of_the_wheel(tmp_path):
    def installed(kind):
        (packages,) = install(kind, tmp_path / kind, "--no-deps").glob("lib/*/site-packages")
        patterns = ("airflow_readiness_provider/**/*.*", "*.dist-info/METADATA", "*.dist-info/entry_points.txt")
        return {path.relative_to(packages): path.read_bytes() for each in patterns for path in packages.glob(each)}

    from_git = installed("git")
    assert {"page.js", "METADATA", "entry_points.txt"} <= {path.name for path in from_git}
    assert from_git == installed("wheel")


def test_airflow_lists_the_provider_and_the_dag_of_init_waits_and_publishes(project):
    home = project.root / "airflow"
    venv = install("wheel", project.root, "--constraint", ROOT / "constraints.txt")
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    options = {"env": env | {"AIRFLOW_HOME": str(home)}, "cwd": project.root}
    airflow, readiness = venv / "bin" / "airflow", venv / "bin" / "readiness"

    assert "airflow-readiness-provider" in run(airflow, "providers", "list", "--output", "json", **options)
    assert list(venv.glob("lib/*/site-packages/airflow_readiness_provider/web/static/page.js"))
    sample = project.write(f"landing/orders/dt={DAY}/part-0.csv", orders(30))
    made = json.loads(run(readiness, "init", sample, "--into", home / "dags", "--json", **options))
    dag = Path(made["dag"])
    dag.write_text(dag.read_text().replace("poke_interval=60", "poke_interval=1"))
    run(airflow, "db", "migrate", **options)
    late = sample.rename(project.root / "late.csv")

    log = project.root / "run.log"
    process = start([airflow, "dags", "test", "orders", "2025-09-14T06:00:00Z"], log, **options)
    try:
        until(lambda: "Waiting until" in log.read_text(), lambda: log.read_text()[-3000:])
        assert process.poll() is None
        late.rename(sample)
        assert process.wait(120) == 0, log.read_text()[-3000:]
    finally:
        stop(process)
    found = json.loads(run(readiness, "status", made["contract"], "-p", DAY, "--json", **options))
    assert (found["state"], found["serving"]["rows"]) == ("normal", 30)
