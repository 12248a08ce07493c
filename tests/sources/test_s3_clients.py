"""What the sensor can see, the trigger sees and the publish reads, whatever stands between them and MinIO."""

import asyncio
import io
import random
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from airflow_readiness_provider import publish, read
from airflow_readiness_provider.backends.s3.client import prepare_client
from airflow_readiness_provider.backends.s3.files import AsyncS3Files, S3Files
from airflow_readiness_provider.errors import AccessError, ContractError, SourceError, StoreError
from airflow_readiness_provider.schema.formats import FileFormat
from airflow_readiness_provider.schema.rows import RowFile
from tests.support.project import DAY, orders
from tests.support.s3_proxy import Answer, proxy_to, refusal
from tests.support.waiting import outcome, parquet, report_on

FOLDER = f"events/dt={DAY}"


@pytest.fixture
def connect(minio, lake, monkeypatch):
    """Gives the connection `lake` an endpoint and other extras. The SDK tries each request once."""

    def connect(endpoint, config=None, **extra):
        config = {"retries": {"total_max_attempts": 1}} | (config or {})
        extra |= {"endpoint_url": endpoint, "region_name": "us-east-1", "config_kwargs": config}
        monkeypatch.setenv("AIRFLOW_CONN_LAKE", minio.connection(extra=extra))

    return connect


@pytest.fixture
def proxy(minio, connect):
    with proxy_to(minio) as proxy:
        connect(proxy.endpoint)
        yield proxy


@pytest.fixture
def contract(lake, project, monkeypatch):
    """From S3 to S3. Every Parquet file counts as large, so Arrow reads it in ranges for DuckDB."""
    monkeypatch.setattr("airflow_readiness_provider.formats.parquet_files.COPY_BYTES", 0)
    lake.land(count=3)
    store = {"path": f"s3://{lake.bucket}/mart", "conn_id": "lake"}
    return project.contract(asset={"store": store}, dependencies=[lake.input(name="events")])


def in_triggerer(look):
    client = prepare_client("lake")

    async def run():
        async with client as entered:
            return await look(AsyncS3Files(entered))

    return asyncio.run(run())


def assert_all_work(lake, contract):
    manifest = f"s3://{lake.bucket}/{FOLDER}/_manifest.json"
    assert in_triggerer(lambda files: files.stat(manifest)).path == "_manifest.json"
    assert b"COMPLETE" in in_triggerer(lambda files: files.fetch(manifest, 1000)).content
    assert publish(contract, DAY).status == "published"
    assert read(contract, DAY).table["id"].to_pylist() == [0, 1, 2]


def test_a_bucket_in_another_region(lake, contract, proxy):
    moved = refusal(301, "PermanentRedirect", **{"x-amz-bucket-region": "eu-west-1"})
    proxy.answer = lambda request: None if request.signs("/eu-west-1/") else moved
    assert_all_work(lake, contract)


@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
def test_a_certificate_is_checked_unless_the_connection_says_not_to(lake, contract, minio, connect, tmp_path):
    with proxy_to(minio, tmp_path) as proxy:
        connect(proxy.endpoint)
        assert outcome(report_on(lake.input())).startswith("UNKNOWN")
        # The proxy takes no chunked body, in which the SDK would send its checksums.
        connect(proxy.endpoint, {"request_checksum_calculation": "when_required"}, verify=False)
        assert_all_work(lake, contract)


def test_a_server_that_only_the_connections_proxy_reaches(lake, contract, proxy, connect):
    connect("http://127.0.0.1:9", {"proxies": {"http": proxy.endpoint}})
    assert_all_work(lake, contract)


def test_the_connection_is_looked_up_only_by_this_package(lake, monkeypatch):
    hook = "airflow.providers.amazon.aws.hooks.base_aws.AwsBaseHook"
    monkeypatch.setattr(f"{hook}.get_connection", lambda *given: pytest.fail("The hook looked it up."))
    assert in_triggerer(lambda files: files.stat(f"s3://{lake.bucket}/a")) is None
    assert outcome(report_on(lake.input())) == "BLOCK missing"


def test_a_bucket_that_demands_a_payer_and_encryption(lake, contract, proxy, connect):
    def demand(request):
        if request.headers["x-amz-request-payer"] != "requester":
            return refusal(403, "AccessDenied")
        if request.command == "PUT" and request.headers["x-amz-server-side-encryption-aws-kms-key-id"] != "lake":
            return refusal(403, "AccessDenied")
        return None

    proxy.answer = demand
    with pytest.raises(AccessError, match="denied"):
        report_on(lake.input())
    encryption = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "lake"}
    connect(proxy.endpoint, service_config={"s3": {"requester_pays": True, "extra_args": encryption}})
    assert_all_work(lake, contract)
    assert lake.client.head_object(Bucket=lake.bucket, Key=f"mart/current/{DAY}.json")["SSEKMSKeyId"].endswith("lake")


@pytest.mark.parametrize("options", [{"requester_pays": "false"}, {"extra_args": {"KmsKey": "a"}}, {"extra_args": 1}])
def test_a_mistaken_option_is_refused(lake, minio, connect, options):
    connect(minio.endpoint, service_config={"s3": options})
    with pytest.raises(AccessError, match=r"service_config\.s3"):
        report_on(lake.input())


def empty_page(token):
    return Answer(200, f"<ListBucketResult><IsTruncated>true</IsTruncated>{token}</ListBucketResult>".encode())


def test_a_listing_may_begin_with_an_empty_page(lake, contract, proxy, minio):
    def empty_at_first(request):
        if "list-type" not in request.query:
            return None
        if "continuation-token" not in request.query:
            return empty_page("<NextContinuationToken>first</NextContinuationToken>")
        # The token is signed, so the request without it needs a signature of its own.
        url = minio.endpoint + request.path.replace("&continuation-token=first", "")
        S3SigV4Auth(Credentials(minio.user, minio.password), "s3", "us-east-1").add_auth(anew := AWSRequest("GET", url))
        request.path, request.headers = url, anew.headers
        return request.forward()

    proxy.answer = empty_at_first
    assert_all_work(lake, contract)
    assert in_triggerer(lambda files: files.may_hold_files(f"s3://{lake.bucket}/{FOLDER}"))
    assert not in_triggerer(lambda files: files.may_hold_files(f"s3://{lake.bucket}/nothing"))


@pytest.mark.parametrize("token", ["", "<NextContinuationToken>same</NextContinuationToken>"])
def test_a_listing_that_is_cut_for_good_is_not_taken_for_an_empty_one(lake, contract, proxy, token):
    proxy.answer = lambda request: empty_page(token) if "list-type" in request.query else None
    assert outcome(report_on(lake.input())) == "UNKNOWN manifest_unreadable data_unreadable"
    with pytest.raises(SourceError, match="is cut"):
        in_triggerer(lambda files: files.stat(f"s3://{lake.bucket}/{FOLDER}/_manifest.json"))
    with pytest.raises(StoreError, match="is cut"):
        contract.asset.store.blobs().files(f"ledger/{DAY}")


def test_a_directory_bucket_is_refused_before_any_request(lake, project):
    path = "s3://lake--use1-az4--x-s3/orders"
    for fields in ({"asset": {"store": path}}, {"dependencies": [lake.input(name="a", path=path + "/{partition}")]}):
        with pytest.raises(ContractError, match="is a directory bucket"):
            project.contract(**fields)
    with pytest.raises(ContractError, match="is a directory bucket"):
        publish(project.contract(), DAY, source={"path": path + "/{partition}", "conn_id": "lake"})


def dropped(request):
    answer = request.forward()
    answer.cut = True
    return answer


FAULTS = {
    "throttled": lambda request: refusal(503, "SlowDown"),
    "expired": lambda request: refusal(400, "ExpiredToken"),
    "dropped": dropped,
}


def fail_reads(proxy, fault, name, after):
    """Lets `after` reads of the file through, and fails the others. Gives the list of them all."""
    reads = []

    def answer(request):
        if request.command != "GET" or name not in request.path or "list-type" in request.query:
            return None
        reads.append(request.headers["Range"])
        return FAULTS[fault](request) if len(reads) > after else None

    proxy.answer = answer
    return reads


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", ["a.parquet", "a.csv"])
def test_a_fault_in_a_download_is_worth_a_retry(lake, project, proxy, fault, name):
    lake.put(f"{FOLDER}/{name}", parquet(3) if name == "a.parquet" else b"id\n1\n2\n3\n")
    fail_reads(proxy, fault, name, 0)
    with pytest.raises(SourceError, match=name):
        publish(project.contract(), DAY, source={"path": lake.path, "conn_id": "lake"})


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_a_scan_is_worth_a_retry(contract, proxy, fault):
    reads = fail_reads(proxy, fault, "part-0", 100)
    publish(contract, DAY)
    # The last read is Arrow's, for DuckDB.
    fail_reads(proxy, fault, "part-0", len(reads) - 1)
    with pytest.raises(SourceError, match=r"s3://.*part-0\.parquet failed"):
        publish(contract, DAY, force=True)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_reading_a_version_is_worth_a_retry(lake, project, proxy, fault):
    contract = project.contract(asset={"store": {"path": f"s3://{lake.bucket}/mart", "conn_id": "lake"}})
    publish(contract, DAY, frame=pa.Table.from_pylist(orders(20_000)))
    for after in (0, 1):
        fail_reads(proxy, fault, ".parquet", after)
        with pytest.raises(StoreError, match=r"s3://.*\.parquet failed"):
            assert read(contract, DAY).table


def test_ranges_give_an_objects_own_bytes_and_never_those_of_two_versions(lake, monkeypatch):
    monkeypatch.setattr("airflow_readiness_provider.files.remote._PART_BYTES", 300)
    chance = random.Random(1)
    lake.put("a b+c/金", content := chance.randbytes(1000))
    rows = S3Files.connect("", "lake").rows([RowFile(f"s3://{lake.bucket}/a b+c/金", size=1000)], FileFormat())
    with rows.filesystem.open_input_file(rows.files[0].path) as file:
        for start, size in [
            (0, 1000),
            (1000, 1),
            *((chance.randrange(1000), chance.randrange(999)) for _ in range(20)),
        ]:
            assert file.read_at(size, start) == content[start : start + size]
        lake.put("a b+c/金", content[::-1])
        with pytest.raises(SourceError, match="changed while it was read"):
            file.read_at(10, 0)


def test_only_the_columns_in_use_of_a_large_file_are_fetched(lake, project, contract, proxy):
    chance = random.Random(1)
    table = pa.table({"id": range(1000), "unused": [chance.randbytes(2000) for _ in range(1000)]})
    pq.write_table(table, content := io.BytesIO())
    lake.land(rows=1000)
    lake.put(f"{FOLDER}/part-0.parquet", content.getvalue())
    reads = fail_reads(proxy, "throttled", "part-0", 100)
    narrow = project.contract(asset={"sql": "select id from events"}, dependencies=[lake.input(name="events")])
    assert publish(narrow, DAY).rows == 1000
    spans = [each.removeprefix("bytes=").split("-") for each in reads]
    assert sum(int(last or content.tell()) - int(first) for first, last in spans) < content.tell() / 2


ENDS_WHILE_ARROW_READS_AHEAD = """
import io, time, duckdb, pyarrow, pyarrow.dataset, pyarrow.parquet
from airflow_readiness_provider.files.remote import arrow_filesystem
from airflow_readiness_provider.schema.rows import RowFile

def read(path, start, stop):
    time.sleep(0.005)
    return content.getvalue()[start:stop]

def first_row():
    remote = arrow_filesystem([RowFile(name, size=content.tell()) for name in "abc"], read)
    with duckdb.connect() as connection:
        connection.register("ids", pyarrow.dataset.dataset(list("abc"), filesystem=remote))
        return connection.execute("select id from ids limit 1").fetchall()

pyarrow.parquet.write_table(pyarrow.table({"id": range(200_000)}), content := io.BytesIO(), row_group_size=2000)
print(first_row())
"""


def test_a_process_ends_cleanly_while_arrow_still_reads_ahead():
    done = subprocess.run([sys.executable, "-c", ENDS_WHILE_ARROW_READS_AHEAD], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"[(0,)]\n", b"")
