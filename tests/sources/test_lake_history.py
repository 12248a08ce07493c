"""Which commits to a Delta or Iceberg input count as a change, and what is read when its past is cleaned up."""

import json
import random
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pytest

from airflow_readiness_provider import check, publish, read, status
from airflow_readiness_provider.errors import AccessError, InputChangedError
from airflow_readiness_provider.files.lakes.history import steps_back
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.readiness.pinned import open_inputs, verify_pins
from tests.support.lake_inputs import FORMATS, NEXT_DAY, events
from tests.support.project import DAY
from tests.support.waiting import needs_of, outcome, report_on

each_format = pytest.mark.parametrize("format", FORMATS)


def pinned_rows(keys, pins):
    (pinned,) = open_inputs(needs_of(keys), pins, Wiring())
    return pinned.rows.fetch().read_all()


def is_changed(keys, pins):
    try:
        verify_pins(needs_of(keys), pins, Wiring())
    except InputChangedError:
        return True
    return False


def amounts(rows):
    return sorted(zip(rows["id"].to_pylist(), rows["amount"].to_pylist(), strict=True))


@each_format
@pytest.mark.parametrize(("seed", "by"), [(1, ["dt"]), (3, [])])
def test_a_pin_changes_exactly_when_its_partitions_rows_do(producer, format, seed, by):
    """Without partitions, a compaction puts both days into one file, which every later change rewrites."""
    chance, table = random.Random(seed), producer(format, by)
    keys = table.keys | ({} if by else {"time_column": "ts"})
    model, serial = {DAY: {}, NEXT_DAY: {}}, iter(range(1, 1000))

    def fresh(day, *ids):
        amount = next(serial)
        model[day] |= dict.fromkeys(ids, amount)
        return events(*ids, day=day, amount=amount)

    def overwrite(day):
        ids = list(model[day])
        table.overwrite(fresh(day, *ids), day)

    def delete(day):
        table.append(fresh(day, next(serial)))
        table.delete(id := min(model[day]))
        del model[day][id]

    changes = [
        lambda day: table.append(fresh(day, next(serial), next(serial))),
        lambda day: table.update(fresh(day, chance.choice(list(model[day])))),
        lambda day: table.merge(fresh(day, chance.choice(list(model[day])), next(serial))),
        overwrite,
        delete,
    ]
    steps = [(each, day) for each in changes for day in model]
    steps += [(table.compact,)] * 4 + [(table.vacuum,), (table.forget,), (table.leave_uncommitted, events(0))]
    chance.shuffle(steps)
    for day in [*model, *model]:
        changes[0](day)
    taken = []
    for action, *arguments in steps:
        pins = report_on(keys).pins
        assert pins.inputs[0].snapshots[0].snapshot_id == table.version
        taken.append((pins, sorted(model[DAY].items())))
        action(*arguments)
        for pins, rows in [taken[-1], chance.choice(taken)]:
            changed = rows != sorted(model[DAY].items())
            assert is_changed(keys, pins) == changed
            try:
                assert amounts(pinned_rows(keys, pins)) == rows
            except InputChangedError as error:
                assert changed
                assert "That version is gone" in str(error)


def test_the_search_of_a_history_finds_what_a_walk_would():
    chance = random.Random(0)
    for _ in range(300):
        kinds = chance.choices(["other", "compacts", "changes"], [8, 2, 1], k=chance.randint(1, 60))
        oldest, opened = chance.randrange(len(kinds)) * chance.randint(0, 1), set()
        states = [f"s{sum(each != 'other' for each in kinds[: index + 1])}" for index in range(len(kinds))]
        expected = []
        for version in range(len(kinds) - 1, oldest - 1, -1):
            if kinds[version] != "other" or version == oldest:
                expected.append(version)
                if kinds[version] == "changes":
                    break

        def state(version, states=states, oldest=oldest, opened=opened):
            opened.add(version)
            return states[version] if version >= oldest else None

        found = steps_back(range(len(kinds)), state, lambda version, kinds=kinds: kinds[version] == "compacts")
        assert [each.version for each in found] == expected
        assert len(opened) <= 13 * len(expected)


@each_format
def test_a_publish_outlasts_upkeep_and_goes_stale_only_by_its_own_rows(project, producer, after_gates, format):
    table = producer(format)
    table.append(events(1))
    table.append(events(2))
    contract = project.contract(dependencies=[{"name": "events", **table.keys}])
    after_gates(lambda: (table.append(events(3, day=NEXT_DAY)), table.compact(), table.forget()))
    assert publish(contract, DAY).status == "published"
    table.add_column("note")
    table.compact()
    assert not status(contract, DAY).stale
    table.update(events(2, amount=7))
    assert "events 2025-09-13 has changed" in status(contract, DAY).model_dump_json()
    after_gates(lambda: table.update(events(2, amount=8)))
    with pytest.raises(InputChangedError, match="Input 'events' changed at 2025-09-13"):
        publish(contract, DAY)
    assert amounts(read(contract, DAY).table) == [(1, 1), (2, 1)]
    table.delete(1)
    table.delete(2)
    assert not status(contract, DAY).stale, "a partition that was cleaned up has not changed"


@each_format
def test_without_a_checksum_the_history_alone_decides(producer, monkeypatch, format):
    monkeypatch.setenv("AIRFLOW__READINESS__CHECKSUM_MEGABYTES", "0")
    table = producer(format)
    table.append(events(1))
    table.append(events(2))
    pins = report_on(table.keys).pins
    for id in (3, 4):
        table.compact()
        table.append(events(id, day=NEXT_DAY))
    assert not is_changed(table.keys, pins)
    table.forget()
    assert is_changed(table.keys, pins)
    with pytest.raises(InputChangedError, match=r"is gone.* or cannot be proven the same"):
        pinned_rows(table.keys, pins)


@each_format
def test_a_version_that_stands_in_has_the_pinned_columns(producer, format):
    table = producer(format)
    table.append(events(1))
    table.append(events(2))
    pins, columns = report_on(table.keys).pins, events().column_names
    table.add_column("note")
    table.compact()
    assert pinned_rows(table.keys, pins).column_names == columns
    table.forget()
    assert pinned_rows(table.keys, pins).column_names == columns
    assert pinned_rows(table.keys, report_on(table.keys).pins).column_names == [*columns, "note"]


def test_a_stand_in_with_a_renamed_column_is_refused(producer):
    table = producer("iceberg")
    table.append(events(1))
    pins = report_on(table.keys).pins
    table.table.update_schema().rename_column("amount", "cents").commit()
    table.append(events(2, day=NEXT_DAY).rename_columns({"amount": "cents"}))
    assert pinned_rows(table.keys, pins)["amount"].to_pylist() == [1]
    table.forget()
    with pytest.raises(InputChangedError, match="its columns have changed"):
        pinned_rows(table.keys, pins)


@each_format
def test_a_name_that_goes_to_another_column_is_a_change(producer, format):
    rows = pa.concat_tables([events(1, amount=5), events(2, day=NEXT_DAY)]).append_column("cents", [[500, 100]])
    table = producer(format, schema=rows.schema, **{"delta.columnMapping.mode": "name"})
    table.append(rows)
    pins = report_on(table.keys).pins

    def rename(old, new):
        if format == "iceberg":
            table.table.update_schema().rename_column(old, new).commit()
            table.append(events(3, day=NEXT_DAY).drop_columns("amount"))
            return
        logs = sorted(Path(table.root, "_delta_log").glob("*.json"))
        actions = [json.loads(line) for log in logs for line in log.read_text().splitlines()]
        *_, metadata = (each["metaData"] for each in actions if "metaData" in each)
        renamed = metadata["schemaString"].replace(f'"name":"{old}"', f'"name":"{new}"')
        table.commit({"metaData": metadata | {"schemaString": renamed}})

    rename("amount", "old_amount")
    assert not is_changed(table.keys, pins)
    rename("cents", "amount")
    assert is_changed(table.keys, pins)
    assert amounts(pinned_rows(table.keys, pins)) == [(1, 5)]
    if format == "iceberg":
        table.forget()
        assert is_changed(table.keys, pins)


@each_format
def test_a_load_that_is_repeated_with_the_same_rows_is_no_change(producer, format):
    table = producer(format)
    table.append(events(1, 2))
    pins = report_on(table.keys).pins
    table.overwrite(events(2, 1))
    assert not is_changed(table.keys, pins)
    if format == "delta":
        table.append(events(1, 2).set_column(1, "amount", [["1", "1"]]), "overwrite", schema_mode="overwrite")
        assert is_changed(table.keys, pins)


@each_format
def test_a_new_file_with_only_the_days_around_is_no_change_even_without_a_checksum(producer, monkeypatch, format):
    monkeypatch.setenv("AIRFLOW__READINESS__CHECKSUM_MEGABYTES", "0")
    table = producer(format, by=[])
    keys = table.keys | {"time_column": "ts"}
    table.append(events(1))
    pins = report_on(keys).pins
    table.append(pa.concat_tables([events(2, day="2025-09-12"), events(3, day=NEXT_DAY)]))
    assert not is_changed(keys, pins)
    table.update(events(1, amount=2))
    assert is_changed(keys, pins)


def test_a_delta_table_that_was_made_anew_is_not_taken_for_the_pinned_one(producer):
    table, wiring = producer("delta"), Wiring()
    table.append(events(1))
    pins = report_on(table.keys, wiring=wiring).pins
    shutil.rmtree(table.root)
    producer("delta").append(events(1, amount=2))
    assert report_on(table.keys, wiring=wiring).pins == report_on(table.keys).pins != pins
    with pytest.raises(InputChangedError, match="is gone"):
        pinned_rows(table.keys, pins)


def test_a_table_that_is_made_anew_by_another_column_is_not_taken_for_cleaned_up(producer):
    table = producer("delta")
    table.append(events(1))
    pins = report_on(table.keys).pins
    shutil.rmtree(table.root)
    producer("delta", by=["amount"]).append(events(1))
    with pytest.raises(AccessError, match="'amount' holds values that are no key"):
        verify_pins(needs_of(table.keys), pins, Wiring())


@each_format
def test_rows_that_a_vector_or_a_delete_file_masks_are_gone(producer, format):
    table = producer(format, **{"delta.enableDeletionVectors": "true"})
    table.append(pa.concat_tables([events(1, 2, 3), events(4, 5, day=NEXT_DAY)]))
    pins = report_on(table.keys).pins
    table.mask(4)
    assert not is_changed(table.keys, pins)
    table.mask(2)
    masked = report_on(table.keys).pins
    assert (is_changed(table.keys, pins), masked.inputs[0].snapshots[0].rows) == (True, 2)
    assert [pinned_rows(table.keys, each)["id"].to_pylist() for each in (pins, masked)] == [[1, 2, 3], [1, 3]]


@each_format
@pytest.mark.parametrize("by", [["dt"], []])
def test_a_later_partitions_rows_from_before_this_one_ended_show_nothing(producer, format, by):
    table = producer(format, by)
    keys = table.keys | {"partition_column": "dt", "next_partition": True}
    table.append(pa.concat_tables([events(1), events(2, day=NEXT_DAY)]))
    table.append(pa.concat_tables([events(3, day=NEXT_DAY), events(4, day="2025-09-20")]))
    table.age(datetime.now(UTC) - datetime(2025, 9, 13, 23, tzinfo=UTC))
    assert outcome(report_on(keys)) == "BLOCK not_moved_on"
    table.append(events(5))
    table.compact()
    assert outcome(report_on(keys)) == "BLOCK not_moved_on"
    table.append(events(6, day=NEXT_DAY))
    assert outcome(report_on(keys)) == "PASS"
    both = report_on(keys | {"lookback": "1d"}, key=NEXT_DAY).inputs[0].findings
    assert [(each.key, each.verdict) for each in both] == [(DAY, "PASS"), (NEXT_DAY, "BLOCK")]
    table.forget()
    assert outcome(report_on(keys)) == "PASS"


@each_format
def test_a_streams_proofs_and_freshness_go_by_commits_that_changed_the_partition(producer, format):
    table = producer(format)
    quiet, moved = table.keys | {"quiet_for": "15m"}, table.keys | {"next_partition": True}
    fresh = table.keys | {"partitioning": "none", "freshness": "30m"}

    def outcomes():
        reports = [report_on(quiet), report_on(moved), report_on(fresh, key="all", partitioning="none")]
        return [outcome(each).split()[-1] for each in reports]

    assert outcomes() == ["missing"] * 3
    table.append(events(1))
    table.append(events(2))
    table.append(pa.concat_tables([events(8, day="2025-09-12"), events(9, day="9999-12-30")]))
    assert outcomes() == ["not_quiet", "not_moved_on", "PASS"]
    table.age(timedelta(hours=1))
    table.compact()
    assert outcomes() == ["PASS", "not_moved_on", "too_old"]
    table.append(events(3, day="2025-11-01"))
    assert outcomes() == ["PASS"] * 3
    assert not report_on(quiet).pins.inputs[0].snapshots[0].verified
    table.delete(1)
    assert outcome(report_on(quiet)) == "BLOCK not_quiet"


@each_format
def test_a_dimension_is_read_as_pinned_and_restates_only_if_asked(project, producer, world, format):
    table = producer(format, by=[])
    table.append(events(1))
    whole = {"name": "customers", **table.keys, "partitioning": {"grain": "none"}}
    sql = {"sql": "select id from customers"}
    kept = project.contract(dependencies=[whole], asset=sql)
    restated = project.contract(name="restated", dependencies=[whole | {"on_change": "restate"}], asset=sql)
    pins = check(kept, DAY).pins
    publish(restated, DAY)
    table.delete(1)
    assert world.publish(kept, pins=pins).rows == 1
    assert [status(each, DAY).stale for each in (kept, restated)] == [False, True]
