"""What a database driver's error means, alike for inputs and stores."""

import re

_LASTING_STATES = ("28", "3D", "3F", "42", "22007", "22008", "22P02")
_LASTING_MYSQL = (1044, 1045, 1049, 1054, 1064, 1142, 1143, 1146, 1305, 1698)
_LASTING_MSSQL = (102, 156, 207, 208, 229, 230, 4104, 18456, 18486, 18487, 18488)
_LASTING_ORACLE = (900, 904, 923, 933, 936, 942, 1017, 1031, 1045, 1843, 1861, 28000, 28001)
_MYSQL_CLIENT = range(2000, 3000)
_STATES_WITHOUT_VALUES = ("08", "0A", "21", "23", "25", "28", "2B", "3D", "3F", "40", "42", "53", "54", "55", "57")
_TRINO_WITHOUT_VALUES = ("_NOT_FOUND", "SYNTAX_ERROR", "TYPE_MISMATCH", "PERMISSION_DENIED", "NOT_SUPPORTED")
_LASTING_TEXT = re.compile(
    r"authentication failed|no password supplied|does not exist|no pg_hba|permission denied|access denied"
    r"|no such (table|column|function)|syntax error|unable to open database|error 40[13]|type=USER_ERROR",
    re.IGNORECASE,
)


def primary_message(error: Exception) -> str:
    """The message on one line, without PostgreSQL's detail and context, which quote rows."""
    primary = getattr(getattr(error, "diag", None), "message_primary", None)
    return " ".join((primary or str(error)).split())


def mysql_number(error: Exception) -> int | None:
    number = next(iter(error.args), None)
    return number if isinstance(number, int) and "mysql" in type(error).__module__.lower() else None


def may_quote_a_value(error: Exception) -> bool:
    """False for what is known to speak only of a connection, a name or the statement."""
    if (number := mysql_number(error)) is not None:
        return number not in _LASTING_MYSQL and number not in _MYSQL_CLIENT
    if state := _sqlstate(error):
        return not state.startswith(_STATES_WITHOUT_VALUES)
    if type(error).__module__.partition(".")[0] in _LASTING_BY_DRIVER:
        return True
    if name := getattr(error, "error_name", None):
        return not str(name).endswith(_TRINO_WITHOUT_VALUES)
    # A driver that cannot decode a value raises an error of Python's own, or a DataError.
    return isinstance(error, ValueError) or type(error).__name__ == "DataError" or "decode" in str(error)


def is_lasting(error: Exception) -> bool:
    """Whether the cause is a login, a grant, a name or the statement, so that waiting does not help."""
    if (number := mysql_number(error)) is not None:
        return number in _LASTING_MYSQL
    if by_driver := _LASTING_BY_DRIVER.get(type(error).__module__.partition(".")[0]):
        return by_driver(error)
    if state := _sqlstate(error):
        return state.startswith(_LASTING_STATES)
    # A driver that is not installed, or a failure to connect, has no SQLSTATE.
    return isinstance(error, ImportError | RuntimeError) or bool(_LASTING_TEXT.search(str(error)))


def _lasts_on_mssql(error: Exception) -> bool:
    """A failed login has its number and its text in one argument."""
    number = next(iter(error.args), None)
    return (number[0] if isinstance(number, tuple) else number) in _LASTING_MSSQL


def _lasts_on_oracle(error: Exception) -> bool:
    return getattr(next(iter(error.args), None), "code", None) in _LASTING_ORACLE


def _lasts_on_snowflake(error: Exception) -> bool:
    """Older drivers give a refused login the state of any failure to connect."""
    refused = re.search("Incorrect username or password|JWT token is invalid|does not exist", str(error))
    return bool(refused) or _sqlstate(error).startswith(_LASTING_STATES)


def _lasts_on_databricks(error: Exception) -> bool:
    state = re.search(r"SQLSTATE: (\w{5})", str(error))
    if state:
        return state[1].startswith(_LASTING_STATES)
    return getattr(error, "context", {}).get("http-code") in (401, 403)


def _lasts_on_bigquery(error: Exception) -> bool:
    """The driver wraps the API's error. A quota or a rate limit has the status of a refusal too."""
    if type(error).__name__ in ("RefreshError", "DefaultCredentialsError"):
        return not getattr(error, "retryable", False)
    cause = error.args[0] if error.args and isinstance(error.args[0], Exception) else error
    reasons = {each.get("reason") for each in getattr(cause, "errors", ()) if isinstance(each, dict)}
    return getattr(cause, "code", None) == 401 or bool(reasons & {"accessDenied", "invalidQuery", "notFound"})


_LASTING_BY_DRIVER = {
    "pymssql": _lasts_on_mssql,
    "oracledb": _lasts_on_oracle,
    "snowflake": _lasts_on_snowflake,
    "databricks": _lasts_on_databricks,
    "google": _lasts_on_bigquery,
}


def _sqlstate(error: Exception) -> str:
    return str(getattr(error, "sqlstate", None) or getattr(error, "pgcode", None) or "")
