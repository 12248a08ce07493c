"""The errors of deltalake, PyIceberg and the libraries behind them, as ours."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from airflow_readiness_provider.errors import AccessError, ContractError, ReadinessError, SourceError, StoreError
from airflow_readiness_provider.messages import may_quote_rows

_DENIED = re.compile(r"Forbidden|Unauthorized|OAuthError|Access_?Denied|Permission ?(denied|Error)", re.IGNORECASE)
_GONE = re.compile(r"FileNotFoundError|File not found|Object at location .* not found|No table version found")
_UNSUPPORTED = re.compile(r"\bunsupported\b|\bnot (yet )?supported\b", re.IGNORECASE)
_EXTRAS = {"deltalake": "delta", "pyiceberg": "iceberg"}
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")


class LostRaceError(StoreError):
    """Another writer changed the table after it was loaded."""


class GoneError(SourceError):
    """A version of a table, or one of its files, has been cleaned up."""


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
        cause = _cause(table, error, secrets)
        raise StoreError(f"A request to {table} failed ({cause:.300}).") from None


@contextmanager
def input_errors(table: object, secrets: Sequence[str]) -> Iterator[None]:
    """As `library_errors`, for a table that is an input. Raises AccessError where waiting cannot help."""
    try:
        yield
    except ContractError as error:
        raise AccessError(str(error)) from None
    except StoreError as error:
        raise SourceError(str(error)) from None
    except ReadinessError:
        raise
    except Exception as error:
        cause = _cause(table, error, secrets)
        words = may_quote_rows(cause[:300])
        if _GONE.search(cause):
            raise GoneError(f"A file of {table} is gone: {words}") from None
        if _UNSUPPORTED.search(cause):
            raise AccessError(
                f"This process cannot read {table}: {words}. Upgrade its library, or read the table through a "
                "connection, with 'table' and 'conn_id'."
            ) from None
        raise SourceError(f"A request to {table} failed: {words}") from None


@contextmanager
def needing_extra(what: str, failure: type[ReadinessError]) -> Iterator[None]:
    """Around the import of a table format's library. `what` may name the `{extra}`."""
    try:
        yield
    except ImportError as error:
        if (extra := _EXTRAS.get((error.name or "").partition(".")[0])) is None:
            raise
        raise failure(
            f"{what.format(extra=extra)} needs a package that is missing or too old. "
            f"Install 'airflow-readiness-provider[{extra}]'."
        ) from None


def _cause(table: object, error: Exception, secrets: Sequence[str]) -> str:
    """The error's words, without secrets. Raises AccessError if they are a refusal."""
    cause = " ".join(_COLOUR.sub("", f"{type(error).__name__}: {error}").split())
    for secret in secrets:
        cause = cause.replace(secret, "***")
    cause = _LOGIN.sub("***@", cause)
    if _DENIED.search(cause):
        raise AccessError(f"Access to {table} is denied ({cause:.300}). Check the keys and their grants.") from None
    return cause
