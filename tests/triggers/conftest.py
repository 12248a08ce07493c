import pytest
from aiobotocore.httpsession import AIOHTTPSession

from airflow_readiness_provider.triggers import watch


@pytest.fixture
def requests(monkeypatch):
    """The address of each request of an async client, by client."""
    sent, send = [], AIOHTTPSession.send
    monkeypatch.setattr(
        AIOHTTPSession, "send", lambda self, request: sent.append((self, request.url)) or send(self, request)
    )
    return sent


@pytest.fixture
def no_pauses(monkeypatch):
    """Rounds follow at once. Gives the count of faults in a row that each pause was asked for."""
    asked = []
    monkeypatch.setattr(watch, "seconds_to_next_round", lambda place, interval, faults, now: asked.append(faults) or 0)
    return asked
