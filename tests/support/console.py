"""Real Airflow with the FAB auth manager and roles by DAG, served below a path."""

import os
from contextlib import contextmanager

import pytest

from tests.support.cluster import PASSWORD, Cluster
from tests.support.postgres import postgres_server
from tests.support.processes import until

PREFIX = "/ops/airflow"
SETTINGS = {
    "CORE__AUTH_MANAGER": "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager",
    "CORE__LOAD_EXAMPLES": False,
    # By default, the sixth login in 40 seconds is refused.
    "FAB__AUTH_RATE_LIMITED": False,
}
TO_SEE_THE_MENU = [("can_read", "Plugins")]
TO_READ_LOGS = [("can_read", "Task Logs")]
# These hold only for the DAGs that the role may read or edit.
TO_SEE_RUNS = [("can_read", "DAG Runs"), ("can_read", "Task Instances")]
TO_START_AND_CLEAR_RUNS = [("can_create", "DAG Runs"), ("can_edit", "DAG Runs"), ("can_edit", "Task Instances")]


class FabCluster(Cluster):
    """Its one user is `admin`, until `add_user` makes more. All have the same password."""

    def __init__(self, home, database, settings=None):
        secrets = {"API__SECRET_KEY": os.urandom(32).hex(), "API_AUTH__JWT_SECRET": os.urandom(64).hex()}
        own = SETTINGS | secrets | {"DATABASE__SQL_ALCHEMY_CONN": database.url}
        super().__init__(home, own | (settings or {}), PREFIX)
        self.database = database

    def add_admin(self):
        """By SQL, since `airflow users create` takes as long as a start of the API server."""
        from werkzeug.security import generate_password_hash

        self.database.run(
            """
            with admin as (
                insert into ab_user (id, username, first_name, last_name, email, password, active)
                values (nextval('ab_user_id_seq'), 'admin', 'admin', 'admin', 'admin@example.com', %s, true)
                returning id
            )
            insert into ab_user_role (id, user_id, role_id)
            select nextval('ab_user_role_id_seq'), admin.id, ab_role.id from admin, ab_role where name = 'Admin'
            """,
            [generate_password_hash(PASSWORD)],
        )

    def add_user(self, name, read=(), edit=(), logs=True, runs=True):
        """A user with a role of their own. The DAGs must have been added, and `edit` includes `read`."""
        permissions = [*TO_SEE_THE_MENU]
        permissions += [("can_read", f"DAG:{each}") for each in sorted({*read, *edit})]
        permissions += [("can_edit", f"DAG:{each}") for each in edit]
        if logs:
            permissions += TO_READ_LOGS
        if edit and runs:
            permissions += TO_SEE_RUNS + TO_START_AND_CLEAR_RUNS
        self.add_role(f"role of {name}", permissions)
        names = {"username": name, "first_name": name, "last_name": name, "email": f"{name}@example.com"}
        self._create("users", names | {"password": PASSWORD, "roles": [{"name": f"role of {name}"}]})

    def add_role(self, name, permissions):
        """`permissions` are pairs of an action and a resource."""

        def missing():
            known = self.database.run(
                "select action.name, resource.name from ab_permission_view "
                "join ab_permission action on action.id = permission_id "
                "join ab_view_menu resource on resource.id = view_menu_id"
            )
            return set(permissions) - set(known)

        # Airflow lists a new DAG a moment before it has made the DAG's permissions.
        until(lambda: not missing(), lambda: f"the permissions {missing()}. Call add_dags first.", 20)
        actions = [{"action": {"name": action}, "resource": {"name": resource}} for action, resource in permissions]
        self._create("roles", {"name": name, "actions": actions})

    def _create(self, collection, body):
        response = self.client.post(f"/auth/fab/v1/{collection}", json=body)
        assert response.is_success, f"POST {collection}: {response.text}"


@contextmanager
def fab_cluster(home, settings=None):
    # On SQLite, Airflow refuses to start a backfill while another of its processes writes.
    with postgres_server() as database, FabCluster(home, database, settings).running() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    """Airflow uses CPU while idle, so it ends with the module."""
    with fab_cluster(tmp_path_factory.mktemp("console")) as cluster:
        yield cluster
