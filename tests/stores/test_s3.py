"""What is particular to S3, on a real MinIO. The faults are put between the SDK and the wire."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from io import BytesIO
from pathlib import Path

import pytest
from botocore.awsrequest import AWSResponse
from botocore.httpsession import URLLib3Session
from urllib3 import HTTPResponse

from airflow_readiness_provider.errors import AccessError, ContractError, StoreError
from tests.support.project import DAY, orders

pytestmark = pytest.mark.parametrize("backend", ["s3"], indirect=True)


@pytest.fixture
def wire(monkeypatch):
    """Takes a function of a request and `send`, which gives the response. The SDK retries without waiting."""
    send = URLLib3Session.send
    monkeypatch.setattr("botocore.retryhandler.delay_exponential", lambda *given, **named: 0.001)

    def install(handle):
        monkeypatch.setattr(URLLib3Session, "send", lambda self, request: handle(request, partial(send, self)))

    return install


def refusal(request, status, code):
    body = f"<Error><Code>{code}</Code><Message>Key readiness-secret</Message></Error>".encode()
    return AWSResponse(request.url, status, {}, HTTPResponse(BytesIO(body), preload_content=False))


@pytest.mark.parametrize("header", ["If-None-Match", "If-Match"])
def test_a_server_that_ignores_a_condition_is_refused_before_anything_is_recorded(stored_asset, monkeypatch, header):
    from botocore.client import BaseClient

    call, ignored = BaseClient._make_api_call, header.replace("-", "")
    monkeypatch.setattr(
        BaseClient,
        "_make_api_call",
        lambda self, name, request: call(self, name, {k: v for k, v in request.items() if k != ignored}),
    )
    asset = stored_asset()
    with pytest.raises(AccessError, match="ignores conditional writes"):
        asset.publish(orders(1))
    assert (asset.kinds(), asset.stored()) == ([], set())


@pytest.mark.parametrize(
    ("status", "code", "lands"),
    [(409, "ConditionalRequestConflict", False), (503, "SlowDown", False), (500, "InternalError", True)],
)
def test_a_publish_rides_out_a_bad_answer_to_each_of_its_writes(stored_asset, wire, status, code, lands):
    asset, refused = stored_asset(), []

    def handle(request, send):
        conditional = any(name.startswith("If-") for name in request.headers)
        if request.method != "PUT" or request.url in refused[-1:] or not (conditional or status == 503):
            return send(request)
        refused.append(request.url)
        if lands:
            send(request)
        return refusal(request, status, code)

    wire(handle)
    assert [asset.publish(orders(count)).status for count in (1, 2)] == ["published"] * 2
    assert (asset.ids(), asset.kinds()) == ([0, 1], ["staged", "published"] * 2)
    assert len(refused) >= 6


def test_lasting_throttling_is_a_store_error_without_the_servers_words(stored_asset, wire):
    wire(lambda request, send: refusal(request, 503, "SlowDown"))
    with pytest.raises(StoreError, match="SlowDown") as caught:
        stored_asset().publish(orders(1))
    assert "secret" not in str(caught.value)


def test_a_commit_that_lands_just_before_access_ends_keeps_its_rows(stored_asset, wire):
    asset, denied = stored_asset(), []

    def handle(request, send):
        if request.method == "PUT" and request.url.endswith(f"{DAY}/0000000002.json"):
            denied.append(send(request))
            return refusal(request, 403, "AccessDenied")
        return send(request)

    wire(handle)
    with pytest.raises(AccessError):
        asset.publish(orders(2))
    assert asset.cli("gc").code == 0
    assert (len(denied), asset.ids()) == (1, [0, 1])


def test_a_refused_upload_says_so_and_is_recorded(stored_asset, wire):
    wire(lambda r, send: refusal(r, 403, "AccessDenied") if r.url.endswith(".parquet") else send(r))
    asset = stored_asset()
    with pytest.raises(AccessError, match="denies PutObject"):
        asset.publish(orders(1))
    assert asset.kinds() == ["staged", "failed"]


def test_wrong_keys_and_a_missing_bucket_are_not_taken_for_an_empty_store(stored_asset, minio, monkeypatch):
    absent = stored_asset(name="other", asset={"store": {"path": "s3://no-such-bucket/x", "conn_id": "lake"}})
    result = absent.cli("status", "-p", DAY)
    assert (result.code, "NoSuchBucket" in result.err) == (3, True)
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", minio.connection(password="not-the-secret"))
    result = stored_asset().cli("status", "-p", DAY)
    assert (result.code, "denies GetObject" in result.err, "not-the-secret" in result.err) == (3, True, False)


def test_listings_go_past_one_page(stored_asset, backend):
    names = [f"{number:04d}" for number in range(1005)]
    blobs = stored_asset().contract.asset.store.blobs()
    blobs.read("connect")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: blobs.replace(f"ledger/{name}/hint.json", "1"), names))
    assert blobs.folders("ledger") == names


def test_the_gates_read_the_local_copy_and_an_odd_prefix_works(stored_asset, backend, monkeypatch):
    asset = stored_asset(asset={"store": backend.store("a b+c/金额=1")})
    with monkeypatch.context() as patch:
        patch.delattr("airflow_readiness_provider.backends.s3.blobs.S3Prefix.parquet")
        asset.publish(orders(2))
    assert asset.ids() == [0, 1]


def test_aws_own_chain_serves_a_store_without_a_connection(stored_asset, backend, minio, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio.endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", minio.user)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", minio.password)
    asset = stored_asset(asset={"store": f"s3://{backend.bucket}"})
    version = asset.publish(orders(2)).version
    pointer = minio.client.get_object(Bucket=backend.bucket, Key=f"current/{DAY}.json")["Body"].read()
    assert json.loads(pointer)["version"] == version
    assert len(asset.cli("read", "-p", DAY).out.splitlines()) == 3


def test_adopt_lists_a_prefix_with_the_stores_connection(stored_asset, backend, minio):
    minio.client.put_object(Bucket=backend.bucket, Key=f"old/{DAY}/part.csv", Body=b"id\n4\n")
    asset = stored_asset()
    assert asset.cli("adopt", "--from", f"s3://{backend.bucket}/old/{{partition}}").code == 0
    assert asset.ids() == [4]


def test_the_documented_privileges_suffice_and_protect_the_ledger(stored_asset, backend, minio, monkeypatch):
    import boto3

    page = (Path(__file__).parents[2] / "docs/stores.md").read_text()
    policy = json.loads(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1].replace(":::lake", f":::{backend.bucket}"))
    policy["Statement"] = [each for each in policy["Statement"] if "glue" not in str(each["Action"])]
    sts = boto3.Session(minio.user, minio.password).client("sts", endpoint_url=minio.endpoint)
    role = {"RoleArn": "arn:minio:iam:::role/writer", "RoleSessionName": "writer", "Policy": json.dumps(policy)}
    keys = sts.assume_role(**role)["Credentials"]
    extra = {"endpoint_url": minio.endpoint, "region_name": "us-east-1", "aws_session_token": keys["SessionToken"]}
    limited = minio.connection(login=keys["AccessKeyId"], password=keys["SecretAccessKey"], extra=extra)
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", limited)
    asset = stored_asset(asset={"store": {"path": f"s3://{backend.bucket}/mart/orders", "conn_id": "lake"}})
    first, _ = asset.publish(orders(1)), asset.publish(orders(2))
    for command in (["diff", "-p", DAY], ["rollback", "-p", DAY], ["gc", "--retention", "0s"]):
        assert asset.cli(*command).code == 0
    assert (asset.ids(), asset.stored()) == ([0], {first.version})
    with pytest.raises(AccessError, match="denies DeleteObject"):
        asset.contract.asset.store.blobs().delete_folder("ledger")


@pytest.mark.parametrize("path", ["s3://", "s3://lake//a", "s3://lake/a/../b"])
def test_a_malformed_prefix_is_refused_at_load(stored_asset, path):
    with pytest.raises(ContractError, match="is no S3 prefix"):
        stored_asset(asset={"store": path})
