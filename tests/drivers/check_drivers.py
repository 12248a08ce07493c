"""Databases of which only the driver can be had: its own code takes our values, and makes the errors that we judge.

The suite does not collect this file. Install Airflow's google, databricks, oracle, microsoft-mssql and snowflake
providers, and run `pytest tests/drivers/check_drivers.py`. Every server here is a stand-in on loopback.
"""

import json
import struct
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler
from socketserver import BaseRequestHandler, ThreadingTCPServer
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from airflow_readiness_provider.errors import AccessError, SourceError
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.sql.database import open_database
from airflow_readiness_provider.sql.errors import is_lasting
from tests.support.project import DAY
from tests.support.waiting import report_on

SQL = "select 1 from loads where name like '%s%d 5% :partition' and dt = :partition"


@pytest.fixture
def database(monkeypatch):
    def open_with(conn_type, **fields):
        login = {"conn_type": conn_type, "host": "127.0.0.1", "port": 9, "login": "user", "password": "dummy"}
        monkeypatch.setenv("AIRFLOW_CONN_SHOP", json.dumps(login | fields))
        return open_database(Wiring(), "shop")

    return open_with


@pytest.fixture
def cursor(monkeypatch):
    """Takes the name of a driver's `connect`, and gives the cursor of the connections that it then makes."""

    def replace(connect):
        connection = MagicMock()
        connection.cursor.return_value.description = None
        monkeypatch.setattr(connect, lambda *given, **named: connection)
        return connection.cursor.return_value

    return replace


@contextmanager
def serving(handler):
    with ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@pytest.fixture
def bigquery(database, monkeypatch):
    api = SimpleNamespace(requests=[], status=200, answer={})

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            api.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response_only(api.status)
            self.end_headers()
            self.wfile.write(json.dumps(api.answer).encode())

    with serving(Handler) as port:
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", f"http://127.0.0.1:{port}")
        monkeypatch.setenv("NO_GCE_CHECK", "true")
        api.database = database("gcpbigquery", extra={"is_anonymous": True, "project": "shop"})
        assert f"http://127.0.0.1:{port}" == api.database.connect()._client._connection.API_BASE_URL
        yield api


def test_bigquery_gets_standard_sql_and_parameters_and_gives_times(bigquery):
    schema = {"fields": [{"name": "published_at", "type": "TIMESTAMP"}]}
    bigquery.answer = {"jobComplete": True, "schema": schema, "rows": [{"f": [{"v": "1000001"}]}], "totalRows": "1"}
    answer = bigquery.database.query(SQL, {"partition": DAY}, 20)
    assert answer.records == [{"published_at": datetime(1970, 1, 1, 0, 0, 1, 1, UTC)}]
    sent = bigquery.requests[-1]
    assert (sent["query"], sent["useLegacySql"]) == (SQL.removesuffix(":partition") + "?", False)
    assert [each["parameterValue"]["value"] for each in sent["queryParameters"]] == [DAY]
    bigquery.database.query("select '%%'", {}, 20)
    assert bigquery.requests[-1]["query"] == "select '%%'"


@pytest.mark.parametrize(
    ("status", "reason", "error"),
    [
        (403, "accessDenied", AccessError),
        (404, "notFound", AccessError),
        (400, "invalidQuery", AccessError),
        (403, "quotaExceeded", SourceError),
    ],
)
def test_bigquery_refusals(bigquery, status, reason, error):
    bigquery.status = status
    bigquery.answer = {"error": {"code": status, "message": reason, "errors": [{"reason": reason}]}}
    with pytest.raises(error, match=reason):
        bigquery.database.query("select 1", {}, 20)


def test_a_revoked_google_key_lasts():
    from google.auth.exceptions import RefreshError, TransportError

    errors = (RefreshError("invalid_grant"), RefreshError("busy", retryable=True), TransportError("reset"))
    assert list(map(is_lasting, errors)) == [True, False, False]


def test_pymssql_leaves_percent_signs_alone(database, cursor):
    from pymssql._mssql import substitute_params

    used = cursor("pymssql.connect")
    database("mssql").query(SQL, {"partition": DAY}, 20)
    assert substitute_params(*used.execute.call_args.args).decode() == SQL.removesuffix(":partition") + f"N'{DAY}'"


# In this order, since pymssql 2.3.7 repeats the gravest failure to connect that its process has met.
@pytest.mark.parametrize(("number", "severity", "error"), [(40613, 11, SourceError), (18456, 14, AccessError)])
def test_a_refused_sql_server_login_lasts_and_a_paused_database_does_not(database, number, severity, error):
    class Handler(BaseRequestHandler):
        def answer(self, body):
            self.request.recv(65536)
            self.request.sendall(struct.pack(">BBHI", 4, 1, len(body) + 8, 256) + body)

        def handle(self):
            # The answer to TDS's greeting: a version, and no encryption. Then an error, and the end.
            self.answer(bytes.fromhex("00000b0006 0100110001 ff 0f0007d00000 02"))
            message = struct.pack("<IBBH", number, 1, severity, 2) + "No".encode("utf-16-le") + bytes(6)
            self.answer(b"\xaa" + struct.pack("<H", len(message)) + message + b"\xfd\x02" + bytes(11))

    with serving(Handler) as port, pytest.raises(error, match=str(number)):
        database("mssql", port=port).query("select 1", {}, 20)


def test_oracle_gets_times_as_dates_and_reads_texts_as_iso(database, cursor):
    used = cursor("oracledb.connect")
    used.description, used.fetchmany.return_value = [("MADE",)], []
    database("oracle")
    control = "select * from loads where dt = :partition and made >= :start"
    report_on({"conn_id": "shop", "table": "orders", "time_column": "made", "control": control})
    assert "nls_date_format = 'YYYY-MM-DD" in used.execute.call_args_list[0].args[0]
    assert used.execute.call_args_list[1].args == (
        "select * from loads where dt = :1 and made >= :2",
        (DAY, datetime.fromisoformat(DAY)),
    )


def test_oracle_errors():
    from oracledb.errors import _Error

    errors = [_Error(f"ORA-{code:05}: no", code=code) for code in (1017, 942, 3113)]
    assert [is_lasting(each.exc_type(each)) for each in errors] == [True, True, False]


def test_databricks_gets_its_sql_hook_and_its_own_markers(database, cursor):
    from databricks.sql.client import Cursor
    from databricks.sql.parameters.native import ParameterStructure

    used = cursor("databricks.sql.connect")
    shop = database("databricks", login=None, extra={"http_path": "/sql/1"})
    shop.query(SQL + " and payload:partition = 1", {"partition": DAY}, 20)
    text, values = used.execute.call_args.args
    assert text == SQL.removesuffix(":partition") + "? and payload:partition = 1"
    real = Cursor.__new__(Cursor)
    (parameter,) = real._normalize_tparametercollection(values)
    assert real._determine_parameter_structure([parameter]) == ParameterStructure.POSITIONAL
    assert parameter.as_tspark_param(named=False).value.stringValue == DAY


def test_databricks_errors():
    from databricks.sql.exc import RequestError, ServerOperationError

    errors = [RequestError("no", {"http-code": code}) for code in (401, 403, 503)]
    errors.append(ServerOperationError("[TABLE_OR_VIEW_NOT_FOUND] The table cannot be found. SQLSTATE: 42P01"))
    assert list(map(is_lasting, errors)) == [True, True, False, True]


def test_snowflake_gets_its_values_and_its_percent_signs(database, cursor):
    used = cursor("snowflake.connector.connect")
    database("snowflake", extra={"account": "none"}).query(SQL, {"partition": DAY}, 20)
    text, values = used.execute.call_args.args
    assert text % values == SQL.removesuffix(":partition") + DAY


def test_snowflake_errors():
    from snowflake.connector.errors import DatabaseError

    texts = ("Incorrect username or password was specified.", "Service is unavailable.")
    assert [is_lasting(DatabaseError(text, 250001, "08001")) for text in texts] == [True, False]
