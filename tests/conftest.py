"""Settings that must be in place before Airflow or an AWS client is imported."""

import atexit
import gc
import os
import pkgutil
import shutil
import tempfile
from pathlib import Path

from hypothesis import settings

for name in [name for name in os.environ if name.startswith(("AIRFLOW", "AWS_"))]:
    del os.environ[name]
home = tempfile.mkdtemp(prefix="readiness-airflow-")
atexit.register(shutil.rmtree, home, ignore_errors=True)
os.environ.update(
    AIRFLOW_HOME=home,
    AIRFLOW__CORE__LOAD_EXAMPLES="false",
    # The defaults of Airflow 3, so that one test means the same on Airflow 2.
    AIRFLOW__SCHEDULER__CREATE_CRON_DATA_INTERVALS="false",
    AIRFLOW__SCHEDULER__CREATE_DELTA_DATA_INTERVALS="false",
    AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL="1",
    AIRFLOW__API_AUTH__JWT_SECRET="a-secret-for-tests-" * 4,
    AIRFLOW__OPENLINEAGE__DISABLED="true",
    # A client that a test forgot to point at a server finds a closed loopback port, and nothing else.
    AWS_ACCESS_KEY_ID="unused",
    AWS_SECRET_ACCESS_KEY="unused",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
)

# With Airflow loaded, Python's default of 700 spends a tenth of a test's time on looking for cycles.
gc.set_threshold(50_000)
# It also takes a sixth of the time in which an Airflow process starts.
startup = str(Path(__file__).with_name("support") / "startup")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), startup)))

# The servers write some gigabytes in small files, which a disk is slow to flush and to delete.
if os.path.isdir("/dev/shm") and shutil.disk_usage("/dev/shm").free > 10 * 2**30:
    os.environ.setdefault("READINESS_SERVER_DATA", "/dev/shm")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

pytest_plugins = [
    f"tests.support.{each.name}" for each in pkgutil.iter_modules([str(Path(__file__).with_name("support"))])
]
