"""What a database driver's error means, alike for inputs and stores."""

import re

_LASTING_STATES = ("28", "3D", "3F", "42", "22007", "22008", "22P02")
_LASTING_MYSQL = (1044, 1045, 1049, 1054, 1064, 1142, 1143, 1146, 1305, 1698)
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
    if name := getattr(error, "error_name", None):
        return not str(name).endswith(_TRINO_WITHOUT_VALUES)
    # A driver that cannot decode a value raises an error of Python's own, or a DataError.
    return isinstance(error, ValueError) or type(error).__name__ == "DataError" or "decode" in str(error)


def is_lasting(error: Exception) -> bool:
    """Whether the cause is a login, a grant, a name or the statement, so that waiting does not help."""
    if (number := mysql_number(error)) is not None:
        return number in _LASTING_MYSQL
    if state := _sqlstate(error):
        return state.startswith(_LASTING_STATES)
    # A driver that is not installed, or a failure to connect, has no SQLSTATE.
    return isinstance(error, ImportError | RuntimeError) or bool(_LASTING_TEXT.search(str(error)))


def _sqlstate(error: Exception) -> str:
    return str(getattr(error, "sqlstate", None) or getattr(error, "pgcode", None) or "")
