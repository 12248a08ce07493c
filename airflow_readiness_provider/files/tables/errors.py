"""The errors of deltalake, PyIceberg and the libraries behind them, as ours."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from airflow_readiness_provider.errors import AccessError, ReadinessError, StoreError

_DENIED = re.compile(r"Forbidden|Unauthorized|OAuthError|Access_?Denied|Permission ?(denied|Error)", re.IGNORECASE)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")


class LostRaceError(StoreError):
    """Another writer changed the table after it was loaded."""


@contextmanager
def library_errors(table: object, secrets: Sequence[str], races: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """Each catalog has a driver with errors of its own, so all are caught. A message can quote the `secrets`."""
    try:
        yield
    except ReadinessError:
        raise
    except races:
        raise LostRaceError(f"Other writers keep changing {table} first. Run fewer at once.") from None
    except Exception as error:
        cause = " ".join(_COLOUR.sub("", f"{type(error).__name__}: {error}").split())
        for secret in secrets:
            cause = cause.replace(secret, "***")
        cause = _LOGIN.sub("***@", cause)
        if _DENIED.search(cause):
            raise AccessError(f"Access to {table} is denied ({cause:.300}). Check the keys and their grants.") from None
        raise StoreError(f"A request to {table} failed ({cause:.300}).") from None
