import subprocess
import sys
from datetime import date

import pytest

from airflow_readiness_provider import publish, read, status
from airflow_readiness_provider.errors import ContractError, InputError
from tests.support.gating import publish_rows
from tests.support.project import DAY, ORDERS, orders


@pytest.fixture
def live(project):
    """A contract with one live version, which must still be served, alone, when the test ends."""
    contract = project.contract()
    version = publish_rows(contract, id=[1, 2, 3]).version
    yield contract
    served = read(contract, DAY)
    assert (served.status.serving.version, served.table.num_rows) == (version, 3)
    assert [each.name for each in (project.root / "warehouse/daily/data" / DAY).iterdir()] == [version]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cut.parquet", b"PAR1\x15\x04", "not a whole Parquet file"),
        ("text.parquet", "id,amount\n1,2\n", "not a whole Parquet file"),
        ("binary.csv", b"PAR1\x15\x00\x04", "is not utf-8 text"),
        ("cut.csv", "id,amount,city\n1,2,Rome\n2,3", "line 3, has 2 fields"),
        ("cut.csv.gz", b"\x1f\x8b\x08\x00\x00", "not a whole gzip file"),
        ("cut.jsonl", '{"id": 1}\n{"id": ', "line 2, is not one whole JSON object"),
        ("odd.csv", "id,amount\n1,2\n2,3\n3,lots\n", "row 3: column 'amount' holds 'lots'"),
        ("orders.xlsx", b"PK", "does not end in"),
    ],
)
def test_a_bad_file_gives_one_clear_error(project, live, name, content, message):
    with pytest.raises(InputError, match=message) as caught:
        publish(live, DAY, source={"path": str(project.write(name, content)), "whole": True})
    assert name in str(caught.value)


def test_a_wrong_column_in_the_sql_is_named(project, live):
    project.land(orders(2))
    with pytest.raises(InputError, match=r'"amont".*"amount"'):
        publish(project.contract(dependencies=[ORDERS], asset={"sql": "select id, amont from orders"}), DAY)


@pytest.mark.parametrize("room", [200, 20_000], ids=["for the ledger", "for the rows"])
def test_a_full_disk_gives_one_clear_error(project, live, room):
    # The kernel's limit on the size of a file fails writes as a full disk does, and needs no mount.
    project.write("big.csv", orders(20_000))
    code = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}));"
    command = [sys.executable, "-c", code + "from airflow_readiness_provider.cli import main; main()"]
    done = subprocess.run(
        [*command, "publish", live.file, "-p", DAY, "--from", project.root / "big.csv"], capture_output=True, text=True
    )
    assert done.returncode == 3
    assert "Free some space" in done.stderr and "Traceback" not in done.stderr


def test_two_assets_cannot_share_a_store(project, live):
    with pytest.raises(ContractError, match=r"belongs to mart\.daily"):
        publish_rows(project.contract(name="other", asset={"store": "warehouse/daily"}), id=[9])


def test_rows_are_clipped_to_the_day_by_their_time_column(project):
    kolkata = {"grain": "day", "timezone": "Asia/Kolkata"}
    contract = project.contract(
        dependencies=[ORDERS | {"partitioning": "day", "time_column": "seen"}], asset={"partitioning": kolkata}
    )
    project.land([{"id": 1, "seen": "2025-09-12 18:29:59"}, {"id": 2, "seen": "2025-09-12 18:30:00"}], "2025-09-12")
    project.land([{"id": 3, "seen": "2025-09-13 18:29:59"}, {"id": 4, "seen": "2025-09-13 18:30:00"}])
    publish(contract, DAY)
    assert read(contract, DAY).table.select(["id", "dt"]).to_pylist() == [
        {"id": n, "dt": date(2025, 9, 13)} for n in (2, 3)
    ]


def test_the_repeated_autumn_hour_is_read_once(project):
    zone = {"timezone": "America/New_York"}
    hours = {
        "name": "orders",
        "path": "in/hr={start:%H}",
        "marker": "_SUCCESS",
        "partitioning": zone | {"grain": "hour"},
    }
    contract = project.contract(
        "duplicate_count(id) = 0", dependencies=[hours], asset={"partitioning": zone | {"grain": "day"}}
    )
    for hour in range(24):
        project.land(orders(1, start=hour), folder=f"in/hr={hour:02}", marker=True)
    outcome = publish(contract, "2025-11-02")
    assert (outcome.status, outcome.rows) == ("published", 24)


def test_an_asset_builds_on_its_own_previous_partition_after_a_seed(project):
    own = {"name": "yesterday", "contract": "daily.yaml", "offset": -1}
    contract = project.contract(
        dependencies=[own], asset={"sql": "select id + 1 as id, partition_key as day from yesterday; -- next"}
    )
    assert publish(contract, DAY).status == "not_ready"
    publish_rows(contract, "2025-09-12", id=[1])
    publish(contract, DAY)
    assert read(contract, DAY).table.select(["id", "day"]).to_pylist() == [{"id": 2, "day": DAY}]


def test_a_sum_of_integers_is_stored_exactly(project):
    project.land([{"id": 2**53}, {"id": 1}])
    publish(contract := project.contract(dependencies=[ORDERS], asset={"sql": "select sum(id) as id from orders"}), DAY)
    assert read(contract, DAY).table["id"].to_pylist() == [2**53 + 1]


def test_quotes_and_patterns_in_paths_are_only_text(project):
    contract = project.contract(asset={"store": "it's [a]*/dt=1999-01-01"})
    assert publish(contract, DAY, source=str(project.write(f"o'[1]/{DAY}.jsonl", '{"id": 1}\n'))).status == "published"
    assert read(contract, DAY).table.to_pylist() == [{"id": 1, "dt": date(2025, 9, 13)}]
    assert status(contract, DAY).state == "normal"
