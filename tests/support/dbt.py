"""Real dbt, from an environment of its own, and a project for it."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.support.postgres import Postgres
from tests.support.processes import SERVERS, program


def dbt_program():
    return program("dbt", SERVERS / "dbt/bin", package="dbt-postgres")


@dataclass
class DbtProject:
    """A project whose target `prod` builds in the schema `analytics`. Its password comes from `env`."""

    root: Path
    database: Postgres
    executable: str

    @classmethod
    def make(cls, root, database, **config):
        project = cls(root, database, dbt_program())
        login = {"user": database.user, "password": "{{ env_var('DBT_ENV_SECRET_PASSWORD') }}"}
        place = {"host": "127.0.0.1", "port": database.port, "dbname": database.database}
        prod = {"type": "postgres", "schema": "analytics", **place, **login}
        outputs = {"prod": prod, "dev": prod | {"schema": "dev"}}
        project.write({"profiles.yml": {"shop": {"target": "dev", "outputs": outputs}}})
        project.configure(**config)
        return project

    @property
    def env(self):
        return {"DBT_ENV_SECRET_PASSWORD": self.database.password, "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}

    @property
    def arguments(self):
        """Those that `DbtPublishOperator` needs for this project."""
        return {"project_dir": self.root, "dbt_executable": self.executable, "target": "prod", "env": self.env}

    def configure(self, **config):
        self.write({"dbt_project.yml": {"name": "shop", "profile": "shop", **config}})

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else yaml.safe_dump(content))

    def run(self, *arguments):
        """dbt as the user would call it."""
        command = [self.executable, *arguments, "--target=prod"]
        done = subprocess.run(command, cwd=self.root, env=os.environ | self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def files(self):
        return {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file()}

    def scratch_schemas(self):
        found = self.database.run("select nspname::text from pg_namespace where nspname like 'readiness_dbt_%'")
        return [name for (name,) in found]
