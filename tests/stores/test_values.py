"""What is published reads back exactly as it came in, or the publish is refused with the place, column and fix."""

import re
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_readiness_provider import publish, read
from airflow_readiness_provider.errors import InputError
from tests.support import arrow_values as values
from tests.support.arrow_values import ROWS, meanings
from tests.support.backends import on_every_store
from tests.support.project import DAY

FIX = re.compile(r"[.:] (Cast|Round|Write|Have|Give|Remove|Correct|Make|Check|Keep|Rename) ")
SEED = 11


def table_of(arrays, first_id=0):
    return pa.table({"id": range(first_id, first_id + ROWS)} | {f"v{index}": each for index, each in enumerate(arrays)})


def assert_reads_back(asset, *tables):
    found = read(asset.contract, DAY).table
    order = sorted(range(found.num_rows), key=found["id"].to_pylist().__getitem__)
    assert found.column_names == [*tables[0].column_names, "dt"]
    wrong = []
    for name in tables[0].column_names:
        given = [each for table in tables for each in meanings(table[name])]
        back = meanings(found[name])
        if [back[index] for index in order] != given:
            wrong.append((name, [str(table[name].type) for table in tables], str(found[name].type), given, back))
    assert not wrong, "\n".join(map(str, wrong))


def publish_what_is_taken(asset, send, *tables):
    """Leaves out each column that is refused, until the rest is published. Returns the names of those."""
    refused = []
    while True:
        try:
            send(*tables)
        except InputError as error:
            assert FIX.search(str(error)), error
            assert re.search(r"the frame|part-\d\.parquet|daily", str(error)), error
            (name,) = re.findall(r"Column '(v\d+)'", str(error))
            assert asset.open()[0].log(asset.open()[1]).live() is None
            refused.append(name)
            tables = [table.drop_columns(name) for table in tables]
        else:
            assert_reads_back(asset, *tables)
            return refused


def can_be_written(array):
    """An older Arrow writes no view to Parquet, and cannot write or read back a list of fixed length inside a NULL."""
    try:
        pq.write_table(pa.table({"v": array}), file := pa.BufferOutputStream())
        pq.read_table(pa.BufferReader(file.getvalue()))
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        assert values.ARROW < 27
        return False
    return True


def as_files(asset, project):
    def send(*tables):
        for index, table in enumerate(tables):
            pq.write_table(table, project.write(f"out/{DAY}/part-{index}.parquet", b""))
        publish(asset.contract, DAY, source=str(project.root / "out" / "{partition}"))

    return send


def ordinary_columns(random, backend):
    kinds = values.ORDINARY
    if backend.kind != "iceberg":
        kinds = kinds + values.BYTES + values.DURATIONS
    plain = [values.column(random, *each) for each in kinds + values.BYTES]
    # Arrow cannot write views inside other types to Parquet.
    nested = [values.nested(random, *each, random.randint(1, 3)) for each in kinds if "view" not in str(each[0])]
    if backend.kind == "iceberg":
        nested = [*random.sample(nested, 8), pa.array([{"userId": 1}] * ROWS)]
    return plain + nested + values.encoded(random)


@on_every_store
@pytest.mark.parametrize("way", ["frame", "parquet"])
def test_every_ordinary_type_reads_back_exactly(stored_asset, backend, project, way):
    columns = ordinary_columns(Random(f"{SEED} {backend.kind} {way}"), backend)
    asset, table = stored_asset(), table_of(columns if way == "frame" else filter(can_be_written, columns))
    (asset.publish if way == "frame" else as_files(asset, project))(table)
    assert_reads_back(asset, table)


@on_every_store
@pytest.mark.parametrize("way", ["frame", "parquet"])
def test_awkward_values_are_exact_or_refused(stored_asset, backend, project, way):
    random, asset = Random(f"{SEED} {backend.kind} {way}"), stored_asset()
    kinds = values.AWKWARD + (values.ONLY_IN_FRAMES if way == "frame" else [])
    if backend.kind == "iceberg":
        kinds = random.sample(kinds, 5)
    columns = [values.nested(random, *each, random.randrange(3)) for each in kinds]
    table = table_of(columns if way == "frame" else filter(can_be_written, columns))
    refused = publish_what_is_taken(asset, asset.publish if way == "frame" else as_files(asset, project), table)
    assert len(refused) < table.num_columns - 1


@on_every_store
def test_files_of_differing_types_are_exact_or_refused(stored_asset, backend, project):
    random, asset = Random(f"{SEED} {backend.kind}"), stored_asset()
    groups = random.sample(values.RELATED, 4) if backend.kind == "iceberg" else values.RELATED * 2
    files = [[], [], []]
    for index, related in enumerate(groups):
        depth, shape = index // len(values.RELATED) * random.randint(1, 2), random.random()
        for columns, kind in zip(files, random.sample(related, len(files)), strict=True):
            columns.append(values.nested(random, *kind, depth, shapes=Random(shape)))
    kept = [arrays for arrays in zip(*files, strict=True) if all(map(can_be_written, arrays))]
    tables = [table_of(columns, index * ROWS) for index, columns in enumerate(zip(*kept, strict=True))]
    assert len(publish_what_is_taken(asset, as_files(asset, project), *tables)) < len(kept)
