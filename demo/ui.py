"""Starts Airflow on the demo's results, on this machine alone: `python -m demo.ui [FOLDER] [--port PORT]`."""

import argparse
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

PASSWORD = "readiness-secret"
COMPONENTS = (["api-server"], ["scheduler", "--skip-serve-logs"], ["dag-processor"], ["triggerer", "--skip-serve-logs"])


def environment(home: Path) -> dict[str, str]:
    """Airflow's settings for the demo. Those of an Airflow that the user already has are left out."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
    return kept | {"AIRFLOW_HOME": str(home), "AIRFLOW__CORE__LOAD_EXAMPLES": "false", "FLIGHTS_WAIT_SECONDS": "4"}


def set_password(home: Path) -> None:
    """Of `admin`, the one user that Airflow's own login has by default."""
    (home / "simple_auth_manager_passwords.json.generated").write_text(json.dumps({"admin": PASSWORD}))


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def serve(home: Path, port: int) -> None:
    url, log = f"http://127.0.0.1:{port}", home / "ui.log"
    settings = {"HOST": "127.0.0.1", "PORT": str(port), "BASE_URL": url}
    env = environment(home) | {f"AIRFLOW__API__{name}": value for name, value in settings.items()}
    env |= {"AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(64), "AIRFLOW__CORE__PARALLELISM": "4"}
    airflow = Path(sys.executable).with_name("airflow")
    with log.open("w") as output:
        started = [subprocess.Popen([airflow, *each], env=env, stdout=output, stderr=output) for each in COMPONENTS]
    print("Starting Airflow…", flush=True)
    try:
        announced = False
        while all(each.poll() is None for each in started):
            if not announced and (announced := is_listening(port)):
                print(f"Open {url}/plugin/data-readiness as admin, with {PASSWORD}. Ctrl-C stops it.", flush=True)
            time.sleep(0.5)
        sys.exit(f"A part of Airflow has stopped. Its log is {log}.")
    finally:
        for each in started:
            each.terminate()
        for each in started:
            each.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", nargs="?", type=Path, default=Path(".demo"), metavar="FOLDER")
    parser.add_argument("--port", type=int, default=8080)
    given = parser.parse_args()
    if not (given.home / "airflow.db").exists():
        sys.exit(f"{given.home} holds no demo. Run `make demo` first.")
    if is_listening(given.port):
        sys.exit(f"Port {given.port} is in use. Choose another, as in `make ui PORT={given.port + 1}`.")
    set_password(given.home)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        serve(given.home.absolute(), given.port)


if __name__ == "__main__":
    main()
