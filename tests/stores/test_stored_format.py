"""Every release must open the stores under `samples/`. Add a sample for a new format, and never change an old one."""

import json
import shutil
from pathlib import Path

import pytest

from airflow_readiness_provider import publish, read
from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.model.ledger import FORMAT
from tests.support.project import DAY, cli, orders

SAMPLES = Path(__file__).with_name("samples")


@pytest.fixture(params=range(1, FORMAT + 1))
def sample(request, project):
    shutil.copytree(SAMPLES / f"format_{request.param}", project.root, dirs_exist_ok=True)
    return project.root / "daily.yaml"


def entries(sample, log=DAY):
    return sorted((sample.parent / "store/ledger" / log).glob("0*.json"))


def holds(read_back, stored):
    """Whether all that was stored is read back. A later release may add fields."""
    if isinstance(stored, dict):
        return all(name in read_back and holds(read_back[name], each) for name, each in stored.items())
    if isinstance(stored, list):
        return len(read_back) == len(stored) and all(map(holds, read_back, stored))
    return read_back == stored


def test_every_stored_field_of_every_kind_of_entry_is_read(sample):
    found = cli("history", sample, "-p", DAY, "--json").json["entries"]
    assert len({each["kind"] for each in found}) >= 10
    assert holds(found, [json.loads(each.read_text()) for each in entries(sample)])
    found = [each.model_dump(mode="json") for each in open_asset(sample).asset_log.entries()]
    assert len({each["kind"] for each in found}) >= 18
    assert holds(found, [json.loads(each.read_text()) for each in entries(sample, "_asset")])


def test_the_sample_is_served_and_its_history_goes_on(sample, project):
    pointer = sample.parent / f"store/current/{DAY}.json"
    before = json.loads(pointer.read_text())
    served = read(sample, DAY)
    assert (served.status.state, served.status.serving.version) == ("warning", before["version"])
    assert served.table["id"].to_pylist() == [0, 1, 2]
    project.land(orders(2), version="v4")
    assert publish(sample, DAY).status == "published"
    assert cli("rollback", sample, "-p", DAY, "--json").json["version"] == before["version"]
    assert holds(json.loads(pointer.read_text()), {name: before[name] for name in ("version", "rows", "files")})
    assert len(cli("gc", sample, "--retention", "0s", "--json").json["collected"]) == 2


def test_the_sample_in_postgres_is_served_and_its_history_goes_on(sample, project, database):
    database.run(sample.with_name("postgres.sql").read_text())
    sample.write_text(sample.read_text().replace("store: store", "store: {conn_id: warehouse, table: public.daily}"))

    def in_view():
        return [id for (id,) in database.run("select id from daily order by id")]

    served = read(sample, DAY)
    assert (served.status.state, served.table["id"].to_pylist(), in_view()) == ("warning", [0, 1, 2], [0, 1, 2])
    assert cli("read", sample, "-p", DAY, "--quarantined").out.splitlines()[1] == f"3,13,{DAY},g1"
    project.land(orders(2), version="v4")
    assert (publish(sample, DAY).status, in_view()) == ("published", [0, 1])
    assert cli("rollback", sample, "-p", DAY, "--json").json["version"] == served.status.serving.version
    assert len(cli("gc", sample, "--retention", "0s", "--json").json["collected"]) == 2
    assert in_view() == [0, 1, 2]


@pytest.mark.parametrize("command", ["status", "publish", "rollback", "gc"])
def test_a_newer_format_is_refused_by_name_and_nothing_is_changed(sample, project, command):
    entries(sample)[-1].write_text(json.dumps({"format": FORMAT + 1, "all": "else is new"}))
    project.land(orders(2))
    before = sorted(sample.parent.rglob("*"))
    result = cli(command, sample, "-p", DAY)
    assert result.code == 3
    assert f"has format {FORMAT + 1}, and this release reads up to format {FORMAT}" in result.err
    assert sorted(sample.parent.rglob("*")) == before


def test_a_field_from_a_later_release_is_passed_over_and_a_damaged_entry_is_named(sample):
    head = entries(sample)[-1]
    head.write_text(json.dumps(json.loads(head.read_text()) | {"added_later": 1}))
    assert cli("status", sample, "-p", DAY).code == 0
    head.write_text(head.read_text()[:50])
    assert "is damaged" in cli("status", sample, "-p", DAY).err
