"""A request that repeats the SDK's gets the SDK's answer, in one request, whatever the connection asks for."""

import pytest

from airflow_readiness_provider.backends.s3.client import prepare_client
from airflow_readiness_provider.backends.s3.files import AsyncS3Files
from airflow_readiness_provider.errors import AccessError, SourceError
from tests.support.s3_proxy import Answer, proxy_to, refusal
from tests.triggers.waits import in_hub

NAMES = ["plain", "a b+c%20&?#=/金~", "empty"]


@pytest.fixture
def served(lake, minio, monkeypatch):
    """Runs a test of a client and the proxy through which it reaches `NAMES`. The SDK tries each request once."""
    for name in NAMES:
        lake.put(name, b"" if name == "empty" else name.encode())

    def run(test, **extra):
        config = {"retries": {"total_max_attempts": 1}}
        extra |= {"endpoint_url": proxy.endpoint, "region_name": "us-east-1", "config_kwargs": config}
        monkeypatch.setenv("AIRFLOW_CONN_LAKE", minio.connection(extra=extra))
        client = prepare_client("lake")

        async def enter(shared):
            async with client as entered:
                await test(entered, proxy)

        in_hub(enter)

    with proxy_to(minio) as proxy:
        yield run


def test_answers_are_the_sdks_in_another_region_and_with_a_payer(lake, served, requests):
    def demand(request):
        if not request.signs("/eu-west-1/"):
            return refusal(301, "PermanentRedirect", **{"x-amz-bucket-region": "eu-west-1"})
        return None if request.headers["x-amz-request-payer"] else refusal(403, "AccessDenied")

    async def test(client, proxy):
        proxy.answer, calls = demand, []
        client.meta.events.register("before-call.s3", lambda **_: calls.append(1))
        repeating = AsyncS3Files(client)
        await repeating.stat(f"s3://{lake.bucket}/x"), await repeating.fetch(f"s3://{lake.bucket}/x y", 1)
        for path in (f"s3://{lake.bucket}/{name}" for name in [*NAMES, "absent"]):
            first = AsyncS3Files(client)
            expected = await first.stat(path), await first.fetch(path, 100)
            requests.clear(), calls.clear()
            assert (await repeating.stat(path), await repeating.fetch(path, 100)) == expected
            assert (len(requests), calls, expected[0] is None) == (2, [], path.endswith("absent"))
        assert (await repeating.fetch(f"s3://{lake.bucket}/plain", 3)).content == b"pla"

    served(test, service_config={"s3": {"requester_pays": True}})


def test_no_fault_is_taken_for_an_absent_file(lake, served, requests):
    def cut(request):
        answer = request.forward()
        answer.cut = True
        return answer

    faults = [
        (lambda request: refusal(503, "SlowDown"), SourceError),
        (lambda request: refusal(403, "AccessDenied"), AccessError),
        (lambda request: refusal(404, "NoSuchBucket"), AccessError),
        (lambda request: Answer(404, b"<html>No such page</html>"), SourceError),
        (cut, Exception),
    ]

    async def test(client, proxy):
        files, path = AsyncS3Files(client), f"s3://{lake.bucket}/plain"
        for fault, error in faults:
            for look in (lambda: files.stat(path), lambda: files.fetch(path, 100)):
                proxy.answer = lambda request: None
                assert await look()
                proxy.answer = fault
                requests.clear()
                for _ in range(2):
                    with pytest.raises(error):
                        await look()
                # Only the first fault is met twice.
                assert len(requests) == 3

    served(test)


def test_a_server_that_takes_only_the_sdks_own_requests_gets_no_others(lake, served, requests):
    async def test(client, proxy):
        proxy.answer = lambda request: None if request.headers["amz-sdk-request"] else refusal(403, "AccessDenied")
        files = AsyncS3Files(client)
        for _ in range(5):
            assert await files.stat(f"s3://{lake.bucket}/plain")
        assert len(requests) == 6

    served(test)
