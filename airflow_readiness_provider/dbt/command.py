"""Calls dbt's executable, and reads the results of that one call."""

import json
import logging
import os
import re
import shutil
import signal
import subprocess
import uuid
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from airflow_readiness_provider.errors import ContractError, SourceError
from airflow_readiness_provider.messages import may_quote_rows

log = logging.getLogger("airflow.task.readiness")

# Settings that would change which nodes dbt runs, which rows they see, or what it reports.
_NOT_INHERITED = re.compile(
    r"DBT_(ENGINE_)?(DEFER.*|FAVOR_STATE.*|(ARTIFACT_)?STATE.*|EMPTY|SAMPLE|EVENT_TIME_.*|FULL_REFRESH|FAIL_FAST"
    r"|(EXCLUDE_)?RESOURCE_TYPES|INDIRECT_SELECTION|PARTIAL_PARSE.*|(NO_)?PRINT|QUIET|WRITE_JSON"
    r"|STORE_FAILURES|SEND_ANONYMOUS_USAGE_STATS)"
)
_SECRET = re.compile("SECRET|PASSWORD|PASSWD|_PASS$|TOKEN", re.IGNORECASE)
_PROGRESS = re.compile(r"[\d:]+ +(\d+ of \d+ (START|OK|PASS|ERROR|SKIP) |Done\. )")
_ERROR = re.compile(r"(Database|Compilation|Runtime|Parsing) Error|Encountered an error")
_LINES_KEPT = 2000
_SHORTEST_SECRET = 4
_SECONDS_TO_CANCEL = 10
_CALL = "READINESS_CALL"
FACT = "readiness-fact: "
"""Begins a line that our macros print for us, which is not logged."""


@dataclass(frozen=True)
class Call:
    """One call that has ended. `results` are by node, and None if dbt wrote none. `complaint` is in dbt's words."""

    code: int
    results: dict[str, dict[str, Any]] | None
    facts: list[Any]
    complaint: str


@dataclass
class Dbt:
    """dbt in one folder, which holds the project's stand-in and all that dbt writes.

    :param options: those that every call gets, such as `--target`
    :param discreet: of a command that reads rows, log only the progress, as an error may quote a row
    """

    executable: str
    folder: Path
    options: list[str]
    env: Mapping[str, str]
    discreet: bool = False
    _process: subprocess.Popen[str] | None = field(default=None, init=False)

    @property
    def project(self) -> Path:
        return self.folder / "project"

    def manifest(self) -> Any:
        return json.loads((self.folder / "target/manifest.json").read_bytes())

    def call(self, command: str, *arguments: str, env: Mapping[str, str] | None = None) -> Call:
        """Run one command to its end, with its output in the log. Raises SourceError if a signal ends it."""
        call_id = uuid.uuid4().hex
        environment = {name: value for name, value in {**os.environ, **self.env}.items() if _is_inherited(name)}
        environment |= {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false", f"DBT_ENV_CUSTOM_ENV_{_CALL}": call_id}
        environment |= env or {}
        secrets = _secrets(environment)
        facts: list[Any] = []
        said: deque[str] = deque(maxlen=_LINES_KEPT)
        with self._start([command, *arguments], environment) as process:
            self._process = process
            try:
                for line in process.stdout or ():
                    if line.startswith(FACT):
                        facts.append(json.loads(line.removeprefix(FACT)))
                    elif text := _masked(line, secrets).rstrip():
                        said.append(text)
                        if not self.discreet or command == "parse" or _PROGRESS.match(text):
                            log.info("dbt: %s", text)
            except BaseException:
                self.stop()
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=_SECONDS_TO_CANCEL)
                process.kill()
                raise
        if process.returncode < 0:
            raise SourceError(f"`dbt {command}` was ended by signal {-process.returncode}. Run the task again.")
        return Call(process.returncode, self._results(call_id), facts, _complaint(said))

    def stop(self) -> None:
        """Interrupt the call under way. dbt then cancels its queries. This may be called from a signal handler."""
        if self._process is not None:
            self._process.send_signal(signal.SIGINT)

    def _start(self, arguments: list[str], environment: Mapping[str, str]) -> subprocess.Popen[str]:
        program = shutil.which(self.executable, path=environment.get("PATH"))
        if program is None:
            raise ContractError(
                f"There is no program '{self.executable}'. Install the extra 'dbt', or set dbt_executable to the dbt "
                "of another environment."
            )
        places = {"project-dir": self.project, "target-path": self.folder / "target", "log-path": self.folder / "logs"}
        output = ["--no-use-colors", "--log-format=text", "--log-level-file=none", "--print", "--write-json"]
        return subprocess.Popen(
            [os.path.abspath(program), *arguments, *self.options, *output, *(f"--{k}={v}" for k, v in places.items())],
            cwd=self.project,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )

    def _results(self, call_id: str) -> dict[str, dict[str, Any]] | None:
        """dbt copies the call's id into its results, so those that any other call left do not count."""
        try:
            found = json.loads((self.folder / "target/run_results.json").read_bytes())
        except (OSError, ValueError):
            return None
        if found["metadata"].get("env", {}).get(_CALL) != call_id:
            return None
        return {each["unique_id"]: each for each in found["results"]}


def _complaint(lines: Iterable[str]) -> str:
    """dbt's words from its first error on, or else its last ones."""
    text = " ".join(" ".join(lines).split())
    first = _ERROR.search(text)
    return may_quote_rows(text[first.start() :][:600] if first else text[-600:])


def _is_inherited(name: str) -> bool:
    return _NOT_INHERITED.fullmatch(name) is None


def _secrets(environment: Mapping[str, str]) -> list[str]:
    """The values of variables that are named like secrets, longest first."""
    values = (value for name, value in environment.items() if _SECRET.search(name))
    return sorted((value for value in values if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)


def _masked(line: str, secrets: list[str]) -> str:
    for secret in secrets:
        line = line.replace(secret, "***")
    return line
