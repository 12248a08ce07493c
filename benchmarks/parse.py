"""What one DAG file costs to parse, with our S3 sensor, with `build_dag`, and with the stock `S3KeySensor`.

python -m benchmarks.parse
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

AIRFLOW = str(Path(sys.executable).with_name("airflow"))
README = (Path(__file__).parents[1] / "README.md").read_text()
FILES, PASSES, ROUNDS = 10, 2, 3
DAG = """
from datetime import datetime
from airflow.sdk import DAG
from {module} import {sensor}

with DAG("dag_NUMBER", schedule="0 6 * * *", start_date=datetime(2025, 1, 1)):
    {sensor}(task_id="wait", {arguments})
"""
SOURCES = {
    "S3KeySensor": DAG.format(
        module="airflow.providers.amazon.aws.sensors.s3",
        sensor="S3KeySensor",
        arguments='bucket_key="s3://lake/events/dt={{ ds }}/_SUCCESS", deferrable=True',
    ),
    "S3ReadinessSensor": DAG.format(
        module="airflow_readiness_provider.sensors",
        sensor="S3ReadinessSensor",
        arguments='path="s3://lake/events/dt={partition}", marker="_SUCCESS"',
    ),
    "build_dag": 'from airflow_readiness_provider import build_dag\nd = build_dag("orders.yaml", dag_id="dag_NUMBER")',
}
COLD = """
import runpy, sys, time
import airflow.sdk.execution_time.task_runner, airflow.dag_processing.dagbag
began = time.process_time()
runpy.run_path(sys.argv[1])
print(time.process_time() - began)
"""
# The processor's children are its own to wait for, so it reports their time, and its own, when it ends.
PROCESSOR = """
import atexit, os, sys
from airflow.__main__ import main
pid = os.getpid()
atexit.register(lambda: os.getpid() == pid and print("children", sum(os.times()[2:4])))
sys.argv[0] = "airflow"
main()
"""


def in_processor(env, passes):
    """The CPU seconds of the processes that parse."""
    command = [sys.executable, "-c", PROCESSOR, "dag-processor", "-n", str(passes)]
    output = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout
    return float(re.search(r"^children (\S+)", output, re.MULTILINE)[1])


def cold(env, file):
    return float(subprocess.check_output([sys.executable, "-c", COLD, file], env=env, text=True).split()[-1])


def main():
    with tempfile.TemporaryDirectory() as home:
        env = os.environ | {
            "AIRFLOW_HOME": home,
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "0",
            "AIRFLOW__DAG_PROCESSOR__PARSING_PROCESSES": "1",
            "PYTHONDONTWRITEBYTECODE": "",
        }
        subprocess.run([AIRFLOW, "db", "migrate"], env=env, check=True, capture_output=True)
        print("| DAG file | DAG processor | Without pre-imports | New process |\n|---|---|---|---|")
        for name, source in SOURCES.items():
            (folder := Path(home, name)).mkdir()
            (folder / "orders.yaml").write_text(re.search(r"```yaml\n(.*?)```", README, re.DOTALL)[1])
            for number in range(FILES):
                (folder / f"dag_{number}.py").write_text(source.replace("NUMBER", f"{name}_{number}"))
            env["AIRFLOW__CORE__DAGS_FOLDER"] = str(folder)
            each = statistics.median(in_processor(env, PASSES) for _ in range(ROUNDS)) / (FILES * PASSES)
            plain = in_processor(env | {"AIRFLOW__DAG_PROCESSOR__PARSING_PRE_IMPORT_MODULES": "false"}, 1) / FILES
            listed = subprocess.check_output([AIRFLOW, "dags", "list", "-o", "plain"], env=env, text=True)
            assert all(f"dag_{name}_{number}" in listed for number in range(FILES)), listed
            alone = statistics.median(cold(env, folder / "dag_0.py") for _ in range(ROUNDS + 2))
            print(f"| {name} | {each:.3f} s | {plain:.2f} s | {alone:.2f} s |", flush=True)


if __name__ == "__main__":
    main()
