"""CSV and JSON Lines as people and programs write them."""

import gzip
import io
import re
import tempfile
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from botocore.client import BaseClient

from airflow_readiness_provider import FileFormat, check, publish, read
from airflow_readiness_provider.engine.session import Session
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.files.copies import Copies
from airflow_readiness_provider.formats.counting import count_rows
from airflow_readiness_provider.schema.rows import SOURCE, FileRows, RowFile
from tests.support.project import DAY, ORDERS, cli

CLEAN = "id,city,price,sold\n1,Köln,1234.5,2025-09-13\n2,Rome,0.25,2025-09-01\n"
ROWS = [
    {"id": 1, "city": "Köln", "price": 1234.5, "sold": date(2025, 9, 13)},
    {"id": 2, "city": "Rome", "price": 0.25, "sold": date(2025, 9, 1)},
]


def published(project, content, name="a.csv", key=DAY, asset=None, **options):
    contract = project.contract("row_count > 0", asset=asset)
    publish(contract, key, source={"path": str(project.write(name, content)), "whole": True, "format": options})
    return read(contract, key).table.drop_columns("dt")


def dates(first, second):
    return CLEAN.replace("2025-09-13", first).replace("2025-09-01", second)


SAME = {
    "windows": b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
    "old mac": CLEAN.replace("\n", "\r"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("1234.5", "1.234,5").replace("0.25", "0,25"),
    "tabs": CLEAN.replace(",", "\t"),
    "sep line": "sep=|\n" + CLEAN.replace(",", "|"),
    "title": "Sales report\nExported today,,,\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n2,", "\n\n,,,\n  \n2,") + ",,\n\n",
    "spaces": CLEAN.replace(",", ", "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "thousands": CLEAN.replace("1234.5", '"1,234.50"'),
    "french thousands": CLEAN.replace(",", ";").replace("1234.5", "1\u202f234,5").replace("0.25", "0,25"),
    "spaced thousands": CLEAN.replace("1234.5", "1 234.5"),
    "swiss thousands": CLEAN.replace("1234.5", "1'234.5"),
    "dotted dates": dates("13.09.2025", "01.09.2025"),
    "us dates": dates("9/13/2025", "9/1/2025"),
    "named months": dates("13-Sep-2025", "01-Sep-2025"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_gives_the_same_rows_and_count(project, content):
    assert published(project, content).to_pylist() == ROWS
    project.land(ROWS)
    project.write(f"landing/orders/dt={DAY}/part-0.csv", content)
    assert check(project.contract(dependencies=[ORDERS]), DAY).ready


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (CLEAN.encode("cp1252"), "set format.encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "set format.encoding", {"encoding": "utf-16"}),
        (
            dates("09/13/25", "09/01/25"),
            "row 1: column 'sold' holds '09/13/25'.*date_format",
            {"date_format": "%m/%d/%y"},
        ),
        (CLEAN.replace("1234.5", '"1234,5"').replace("0.25", '"0,25"'), "format.decimal", {"decimal": ","}),
        ("a,b,c,d,e\n" + CLEAN, "line 2, has 4 fields|format.skip_rows", {"skip_rows": 1}),
    ],
    ids=["cp1252", "utf-16", "short years", "decimal commas", "another table above"],
)
def test_an_unclear_file_names_the_option_that_settles_it(project, content, message, options):
    with pytest.raises(InputError, match=message):
        published(project, content)
    assert published(project, content, **options).to_pylist() == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (dates("01/02/2025", "03/04/2025"), "day, month and year are not clear"),
        ("id;n\n1;1,234\n", "decimal mark"),
        (CLEAN + CLEAN, "line 4, repeats the header"),
        ("id,ID\n1,2\n", "twice"),
        ("id,\n1,lost\n", "header does not name"),
        ('id,note\n1,"open\n2,next\n', "not valid CSV"),
        ("id\n" + "".join(f"{n}\n" for n in range(50_000)) + "12x\n", "row 50001: column 'id' holds '12x'"),
        ("id,sold\n1,2025-09-13\n2,2025-09-14\n3,2025-02-30\n", "row 3: column 'sold'"),
    ],
    ids=range(8),
)
def test_no_row_is_dropped_or_retyped_silently(project, content, message):
    with pytest.raises(InputError, match=message):
        published(project, content)


def test_codes_stay_text_and_na_is_null_only_among_numbers(project):
    table = published(project, "zip,card,n,country\n01234,12345678901234567890,NA,NA\n99999,1,2,DE\n")
    assert table.to_pylist()[0] == {"zip": "01234", "card": "12345678901234567890", "n": None, "country": "NA"}
    assert published(project, "country,m\n-,-\nDE,1\n", null_values=["-"]).to_pylist()[0] == {
        "country": None,
        "m": None,
    }


@pytest.mark.parametrize(
    "content", ['n,x\n"1,500",0.5\n\N{MINUS SIGN}2,1\n', "n;x\n1.500;0,5\n-2;1\n", "n\n1\xa0500\n-2\n"]
)
def test_thousands_marks_leave_whole_numbers_whole(project, content):
    assert published(project, content)["n"] == pa.chunked_array([[1500, -2]])


@pytest.mark.parametrize(("decimal", "odd"), [(",", "1 234.567"), (".", "1 234,567"), (".", "1'234,567")])
def test_a_number_with_the_other_decimal_mark_is_not_read_as_thousands(project, decimal, odd):
    with pytest.raises(InputError, match="row 3: column 'n'"):
        published(project, f"id;n\n1;0{decimal}5\n2;1{decimal}5\n3;{odd}\n", decimal=decimal)


def test_digits_in_groups_with_plain_spaces_stay_text(project):
    assert published(project, "phone\n555 123 456\n")["phone"].to_pylist() == ["555 123 456"]


def test_json_lines_keep_an_empty_text_and_read_spelled_dates(project):
    rows = published(project, '{"s": "", "d": "13.09.2025"}\r{"s": "7", "d": null}\r', "a.jsonl").to_pylist()
    assert rows == [{"s": "", "d": date(2025, 9, 13)}, {"s": "7", "d": None}]


def test_a_type_holds_from_one_partition_to_the_next(project):
    first = published(project, "zip,price,note\n01234,1.5,3\n", key="2025-09-11")
    second = published(project, "ZIP,Price,Note\n99999,2,\n", key="2025-09-12")
    assert second.schema == first.schema
    with pytest.raises(InputError, match="column 'note' holds '007', which does not fit the column's type, BIGINT"):
        published(project, "zip,price,note\n1,1,007\n")


def test_whole_numbers_widen_once_and_say_so(project):
    contract = project.contract("row_count > 0")
    notes = [
        publish(contract, DAY, source=str(project.write(f"{DAY}.csv", f"rain\n{value}\n"))).notes
        for value in (0, 0.5, 1)
    ]
    assert [len(each) for each in notes] == [0, 1, 0]
    assert read(contract, DAY).table.schema.field("rain").type == pa.float64()


def test_declared_types_are_exact(project):
    assert published(project, "x\n0.10\n", asset={"columns": {"x": "DECIMAL(5,2)"}})["x"].to_pylist() == [
        Decimal("0.10")
    ]
    for value, kind in (("0.125", "DECIMAL(5,2)"), ("1.5", "INTEGER"), ("2025-09-13 10:00", "DATE")):
        with pytest.raises(InputError, match="does not fit"):
            published(project, f"x\n{value}\n", types={"x": kind})


def test_the_command_line_takes_format_options(project):
    contract, file = project.contract().file, project.write("a.csv", "7:é:-\n".encode("cp1252"))
    options = ["delimiter=:", "encoding=cp1252", "header=id,name,rest", "null_values=-", "types.id=VARCHAR"]
    assert cli("publish", contract, "-p", DAY, "--from", file, *(f"--format={each}" for each in options)).code == 0
    assert read(contract, DAY).table.drop_columns("dt").to_pylist() == [{"id": "7", "name": "é", "rest": None}]


@pytest.mark.parametrize("wrap", [bytes, lambda raw: b"\xef\xbb\xbf" + raw.replace(b"\n", b"\r\n\r\n"), gzip.compress])
def test_json_lines_keep_strings_zones_nesting_and_late_keys(project, wrap):
    lines = (
        b'{"zip": "01234", "at": "2025-09-13T10:00:00+02:00", "tags": [1]}\n' * 3000 + b'{"zip": "5", "late": 1.5}\n'
    )
    rows = published(project, wrap(lines), "a.jsonl.gz" if wrap is gzip.compress else "a.jsonl").to_pylist()
    assert rows[0] == {"zip": "01234", "at": datetime(2025, 9, 13, 8, tzinfo=UTC), "tags": [1], "late": None}
    assert (len(rows), rows[-1]["zip"], rows[-1]["late"]) == (3001, "5", 1.5)


def test_json_lines_take_an_encoding_and_a_byte_order_mark_inside_gzip(project):
    line = '{"city": "Köln"}\n'
    with pytest.raises(InputError, match=r"format\.encoding"):
        published(project, line.encode("cp1252"), "a.jsonl")
    assert published(project, line.encode("cp1252"), "a.jsonl", encoding="cp1252")["city"].to_pylist() == ["Köln"]
    assert published(project, gzip.compress(line.encode("utf-8-sig")), "a.jsonl.gz")["city"].to_pylist() == ["Köln"]


def test_a_late_odd_value_in_json_lines_is_named(project):
    with pytest.raises(InputError, match=r"a\.jsonl, row 4: column 'n' holds 'many'"):
        published(project, '{"n": 1}\n' * 3 + '{"n": "many"}\n', "a.jsonl")


def test_files_of_one_input_must_agree(project):
    contract = project.contract("row_count > 0")
    project.write(f"csv/{DAY}/a.csv", "id,amount\n1,2\n")
    project.write(f"csv/{DAY}/b.csv", "id,amont\n1,2\n")
    with pytest.raises(InputError, match=r"b\.csv lacks the column 'amount'"):
        publish(contract, DAY, source=f"{project.root}/csv/{{partition}}")
    for name, value in (("a", 1), ("b", "x")):
        pq.write_table(pa.table({"id": [value]}), project.root / f"{DAY}-{name}.parquet")
    with pytest.raises(InputError, match=r"'id' is BIGINT in .* and VARCHAR in"):
        publish(contract, DAY, source=f"{project.root}/{{partition}}-*.parquet")


def as_read(project, content, name="a.csv", known=None, **options):
    """The rows as a publish reads them, which must be as many as a sensor counts."""
    path, options = str(project.write(name, content)), FileFormat(**options)
    with Session("UTC", known_types={SOURCE: known or {}}) as session:
        table = session.stream(session.query(FileRows((RowFile(path),), options))).read_all()
    assert count_rows(path, options) == table.num_rows
    return table.to_pydict()


IDS = "id\n123456789012345678\n123456789012345679\n"
FINE = "t\n2025-09-13 10:00:00.1234567\n2025-09-13 10:00:00.1234568\n"
STRAY = 'a\tb\n1\t"open\n2\tx\n3\t5"\n4\ty\n'
SPARK = 'a,b\n1,"say \\"hi\\", \\\\"\n2,C:\\dir\n'
REFUSED = {
    "ids beside an exponent": (IDS + "1.23457E+17\n", {}, "row 1: column 'id' .* DOUBLE.*format.types"),
    "ids after a day of fractions": (IDS, {"known": {"id": "DOUBLE"}}, "row 1: column 'id'"),
    "ids declared DOUBLE": (IDS, {"types": {"id": "DOUBLE"}}, "row 1: column 'id'"),
    "a long decimal": ("x\n0.5\n12345678901234567.89\n", {}, "row 2: column 'x'"),
    "too small for a double": ("x\n1e-400\n", {}, "row 1: column 'x'"),
    "too long for a float": ("x\n0.1\n16777217\n", {"types": {"x": "FLOAT"}}, "row 2: column 'x'"),
    "a decimal's last place": ("x\n1234567890123456.789\n", {"types": {"x": "DECIMAL(20,2)"}}, "row 1: column 'x'"),
    "fine times after a day of others": (FINE, {"known": {"t": "TIMESTAMP"}}, "row 1: column 't'"),
    "a fraction of a second": ("t\n2025-09-13 10:00:00.5\n", {"types": {"t": "TIMESTAMP_S"}}, "column 't'"),
    "a fine time of day": ("t\n10:00:00.1234567\n", {"types": {"t": "TIME"}}, "column 't'"),
    "a fraction in a list": ("x\n[1.5]\n", {"types": {"x": "INTEGER[]"}}, "column 'x'"),
    "a short year": ("d\n13/09/25\n", {"date_format": "%d/%m/%Y"}, "column 'd'"),
    "phones after a day of numbers": ("p\n+14155550100\n", {"known": {"p": "BIGINT"}}, "column 'p'"),
    "points beside decimal commas": ("kg;eur\n1.234;0,5\n2.345;1,5\n", {}, "column 'kg' .*format.decimal"),
    "commas beside decimal points": ("kg\teur\n1,234\t0.5\n", {}, "column 'kg' .*format.decimal"),
    "both decimal marks": ("kg;eur\n1.5;0,5\n", {}, "column 'kg' .*format.decimal"),
    "a header without its first name": (",city\nann,paris\nbob,rome\n", {}, "line 2, .*header does not name"),
    "a header without its last name": ("name,,\nann,paris,fr\nbob,rome,it\n", {}, "line 2, .*header does not name"),
    "no header": ("2025-09-13,5\n2025-09-14,6\n", {}, "line 1 is the header.*format.header"),
    "no header and one row": ("ann,2025-09-13,5.5\n", {}, "line 1 is the header.*format.header"),
    "no header, and addresses": ("ann@x.org,paris\nbob@x.org,rome\n", {}, "line 1 is the header.*format.header"),
    "no header, and UUIDs": (f"{UUID(int=10**38)},ann\n{UUID(int=3**80)},bob\n", {}, "line 1 is the header"),
    "a comment or a header": ("# of items,name\nfew,ann\nmany,bob\n", {}, "line 2 is the header.*format.skip_rows"),
    "one column with bare commas": ("name\nLee, Ann\nRay, Bob\n", {}, "line 2 is the header.*format.skip_rows"),
    "a stray quote": (STRAY, {}, "line 2, has a quote that joins 3 lines.*format.quote"),
    "quotes as Spark escapes them": (SPARK, {}, "line 2, .*format.escape"),
    "a second file's header": ("\ufeffa,b\nx,y\n\ufeffa,b\nz,w\n", {}, "line 3, repeats the header"),
    "a second header of one column": ("\ufeffa\nx\n\ufeffa\nz\n", {}, "line 3, repeats the header"),
    "a column called rowid": ("rowid\n7\n8\nx\n", {}, "row 3: column 'rowid'"),
    "a key twice": ('{"a": 1}\n{"n": {"k": 1, "k": 2}}', {}, "line 2, has the key .*k.* twice"),
    "a key in two cases": ('{"userId": "a", "userID": "b"}', {}, "has column 'userId' twice"),
    "a nested id beside a fraction": ('{"n": {"v": [0.5, 9007199254740993]}}', {}, r"row 1: column 'n\.v\[\]'"),
    "a long JSON decimal": ('{"n": 0.12345678901234567890123}', {}, "row 1: column 'n'"),
    "a key that its type lacks": ('{"n": {"v": 1, "w": 2}}', {"types": {"n": "STRUCT(v INT)"}}, "column 'n' has keys"),
    "a nested type that changes": ('{"n": {"v": "x"}}', {"known": {"n": "STRUCT(v BIGINT)"}}, r"column 'n\.v'"),
    "half a character": ('{"a": "\\ud83d"}', {}, "half a character"),
    "objects cut short": ('{"a": 1}{"a": ', {}, "line 1, is not one whole JSON object"),
    "deep nesting": ('{"a": ' + "[" * 70 + "]" * 70 + "}", {}, "more than 64 deep"),
    "endless nesting": ('{"a": ' + "[" * 100_000, {}, "more than 64 deep"),
}


@pytest.mark.parametrize(("content", "options", "message"), REFUSED.values(), ids=REFUSED)
def test_what_would_change_is_refused_in_the_terms_of_the_file(project, content, options, message):
    name = "a.jsonl" if content.startswith("{") else "a.csv"
    with pytest.raises(InputError, match=message) as refusal:
        as_read(project, content, name, **options)
    assert str(refusal.value).startswith(str(project.root / name))


TIMES = {"t": [pd.Timestamp(text) for text in FINE.splitlines()[1:]]}
EXACT = {
    "doubles as programs print them": (
        "x\n0.30000000000000004\n1E+22\n0.10000000000000001\n9007199254740992\n",
        {},
        {"x": [0.1 + 0.2, 1e22, 0.1, 2.0**53]},
    ),
    "a declared long decimal": (
        "x\n12345678901234567.89\n",
        {"types": {"x": "DECIMAL(38,2)"}},
        {"x": [Decimal("12345678901234567.89")]},
    ),
    "fine times": (FINE, {}, TIMES),
    "declared fine times": (FINE, {"types": {"t": "TIMESTAMP_NS"}}, TIMES),
    "phones and signs": (
        "p,n\n+14155550100,+12345678\n4155550100,-5\n",
        {},
        {"p": ["+14155550100", "4155550100"], "n": [12345678, -5]},
    ),
    "nothing but NA": ("id,country\n1,NA\n", {}, {"id": [1], "country": ["NA"]}),
    "nothing but a database's NULLs": ("id,a,b\n1,\\N,NULL\n", {}, {"id": [1], "a": [None], "b": [None]}),
    "a settled decimal mark": ("kg;eur\n1.234;0,5\n", {"decimal": ","}, {"kg": [1234], "eur": [0.5]}),
    "years as names": ("land,2023,2024\nde,5,6\n", {}, {"land": ["de"], "2023": [5], "2024": [6]}),
    "falling years as names": ("land,2024,2023\nde,5,6\n", {}, {"land": ["de"], "2024": [5], "2023": [6]}),
    "an address as a name": ("task,a@x.org\nsort,5\n", {}, {"task": ["sort"], "a@x.org": [5]}),
    "a header like a comment": ("# of items,name\n1,ann\n2,bob\n", {}, {"# of items": [1, 2], "name": ["ann", "bob"]}),
    "a comment as wide as the table": ("# sent, once\nid,name\n1,ann\n", {}, {"id": [1], "name": ["ann"]}),
    "nested texts like dates": (
        '{"n": {"a": "03/04/2025", "b": "13/04/2025", "c": ["2025-01-01", "x", "2025-01-02"]}}',
        {},
        {"n": [{"a": "03/04/2025", "b": "13/04/2025", "c": ["2025-01-01", "x", "2025-01-02"]}]},
    ),
    "nested dates in a given format": (
        '{"n": ["03/04/2025"]}',
        {"date_format": "%d/%m/%Y"},
        {"n": [[date(2025, 4, 3)]]},
    ),
    "a settled header": ("1,2\n3,4\n", {"skip_rows": 0}, {"1": [3], "2": [4]}),
    "a title above texts": ("Our people\nname,city\nann,rome\n", {}, {"name": ["ann"], "city": ["rome"]}),
    "NULLs in one column": ('x\n1\n""\n\n""\n', {}, {"x": [1, None, None]}),
    "plain quotes": (STRAY, {"quote": ""}, {"a": [1, 2, 3, 4], "b": ['"open', "x", '5"', "y"]}),
    "enclosing quotes": (STRAY, {"quote": '"'}, {"a": [1, 4], "b": ["open\n2\tx\n3\t5", "y"]}),
    "another quote": ("a,b\n'x,''y',\"\n", {"quote": "'"}, {"a": ["x,'y"], "b": ['"']}),
    "Spark's escapes": (SPARK, {"escape": "\\"}, {"a": [1, 2], "b": ['say "hi", \\', "C:\\dir"]}),
    "keys in two cases": ('{"userId": "a"}\n{"userID": "b"}', {}, {"userId": ["a", "b"]}),
    "nested keys in two cases": ('{"n": {"k": 1}}\n{"n": {"K": 2}}', {}, {"n": ['{"k":1}', '{"K":2}']}),
    "nested values": (
        '{"n": {"v": "25-11-24", "d": "2025-11-24", "id": [123456789012345678901234567890]}}',
        {},
        {"n": [{"v": "25-11-24", "d": date(2025, 11, 24), "id": ["123456789012345678901234567890"]}]},
    ),
    "declared nesting": (
        '{"n": {"v": "2025-11-24", "w": 1.10}, "j": {"x": 1.10}, "m": {"a": 1, "A": 2}}',
        {"types": {"n": "STRUCT(w DECIMAL(5,2), v VARCHAR)", "j": "JSON", "m": "MAP(VARCHAR, INT)"}},
        {"n": [{"w": Decimal("1.10"), "v": "2025-11-24"}], "j": ['{"x":1.10}'], "m": [[("a", 1), ("A", 2)]]},
    ),
    "JSON's own decimal point": ('{"x": 1.234}', {"decimal": ","}, {"x": [1.234]}),
}


@pytest.mark.parametrize(("content", "options", "columns"), EXACT.values(), ids=EXACT)
def test_what_can_be_kept_is_kept_exactly(project, content, options, columns):
    assert as_read(project, content, "a.jsonl" if content.startswith("{") else "a.csv", **options) == columns


def test_one_files_decimal_point_does_not_settle_the_comma_of_a_file_with_semicolons(project):
    project.write(f"{DAY}/a.csv", "id;x\n1;1,500\n")
    project.write(f"{DAY}/b.csv", "id,x\n2,2.5\n")
    with pytest.raises(InputError, match=r"a\.csv, row 1: column 'x'.*format\.decimal"):
        publish(project.contract(), DAY, source=f"{project.root}/{{partition}}")


def test_a_column_of_empty_objects_is_text_as_in_release_0_1(project):
    assert published(project, '{"m": {}}', "a.jsonl")["m"] == pa.chunked_array([["{}"]])


def test_nested_uuids_and_times_of_day_keep_the_types_of_release_0_1(project):
    key = UUID(int=255)
    content = f'{{"top": "{key}", "u": ["{key}"], "t": ["10:00:00"], "long": ["25:00:00"]}}'
    rows = published(project, content, "a.jsonl").to_pylist()
    assert rows == [{"top": str(key), "u": [key], "t": [time(10)], "long": ["25:00:00"]}]


def test_values_that_the_sample_misses_still_decide_the_type(project):
    rows = [f"{n},{n},{n},01/02/2025,2025-09-13,\n" for n in range(9000)]
    rows[4001] = "0.5,NA,+14155550100,13/02/2025,2025-09-13 10:00,7\n"
    found = as_read(project, "a,b,c,d,e,f\n" + "".join(rows))
    odd = [0.5, None, "+14155550100", date(2025, 2, 13), datetime(2025, 9, 13, 10), 7]
    assert [column[4001] for column in found.values()] == odd
    assert found["d"][0] == date(2025, 2, 1)


def test_a_comma_that_the_sample_misses_is_not_taken_for_a_thousands_mark(project):
    rows = ["1'000;x\n"] * 9000
    rows[4001] = "1,234;x\n"
    with pytest.raises(InputError, match=r"row 4002: column 'n'.*format\.decimal"):
        as_read(project, "n;s\n" + "".join(rows))


def test_firehose_files_have_no_line_breaks_and_no_ending(project):
    content = gzip.compress(b'{"id": 1}{"id": 2}') + gzip.compress(b'{"id": 3}')
    assert as_read(project, content, "stream-1-2025-09-13", kind="jsonl") == {"id": [1, 2, 3]}


def test_the_limit_is_on_one_row_and_not_on_a_line_of_objects(project):
    text = "x" * 9_000_000
    assert as_read(project, f'{{"a": "{text}"}}' * 2, "a.jsonl") == {"a": [text, text]}
    assert as_read(project, f'a,b\n1,"{text}"\n2,"\n{text}"\n')["b"] == [text, f"\n{text}"]
    for name, content in (("a.jsonl", f'{{"a": "{text * 2}"}}\n'), ("a.csv", f"a\n{text * 2}\n")):
        with pytest.raises(InputError, match=r"line \d, .*the limit of 16"):
            count_rows(str(project.write(name, content)), FileFormat())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "secret,secret\nann,bob\n"),
        ("a.csv", "a,b\nx,y\nsecret\n"),
        ("a.csv", 'a,b\nx,"secret"y\n'),
        ("a.csv", "secret,5\nx,6\n"),
        ("a.csv.gz", "secret"),
        ("a.jsonl", '{"secret": 1, "secret": 2}\n{"a": secret}'),
    ],
)
def test_a_failed_count_holds_no_value(project, name, content):
    with pytest.raises(InputError) as refusal:
        count_rows(str(project.write(name, content)), FileFormat())
    assert not re.search(r"secret|b'se", str(refusal.value))


def test_a_json_file_that_lacks_a_column_is_refused_unless_that_is_declared(project):
    contract, source = project.contract(), {"path": f"{project.root}/{{partition}}"}
    project.write(f"{DAY}/a.jsonl", '{"id": 1, "note": "x"}')
    project.write(f"{DAY}/b.jsonl", '{"id": 2}')
    with pytest.raises(InputError, match=r"b\.jsonl lacks the column 'note'.*format\.types"):
        publish(contract, DAY, source=source)
    publish(contract, DAY, source=source | {"format": {"types": {"note": "VARCHAR"}}})
    assert read(contract, DAY).table["note"].to_pylist() == ["x", None]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_folders_give_typed_columns_that_hold_from_day_to_day(project, kind):
    contract = project.contract()

    def columns(day, *folders, **types):
        for folder in folders:
            path = project.write(f"{day}/{folder}/a.{kind}", "id\n1\n")
            if kind == "parquet":
                pq.write_table(pa.table({"id": [1]}), path)
        publish(contract, day, source={"path": f"{project.root}/{{partition}}", "format": {"types": types}})
        return read(contract, day).table.drop_columns(["id", "dt"]).to_pydict()

    first = columns("2025-09-11", "hour=10/shop=1", "hour=8/shop=2", "hour=9/shop=web")
    assert first == {"hour": [10, 8, 9], "shop": ["1", "2", "web"]}
    assert columns("2025-09-12", "hour=__HIVE_DEFAULT_PARTITION__/shop=3") == {"hour": [None], "shop": ["3"]}
    with pytest.raises(InputError, match=r"hour=07/.*column 'hour'.*format\.types"):
        columns(DAY, "hour=07/shop=3")
    assert columns(DAY, hour="INTEGER") == {"hour": [7], "shop": ["3"]}


def test_a_file_on_s3_is_downloaded_once_for_its_count_and_its_rows(project, lake, monkeypatch):
    content = b"id,note\n" + b"".join(b"%d,%s\n" % (n, b"x" * 1000) for n in range(13_000))
    lake.put(f"events/dt={DAY}/a.csv", content)
    lake.put(f"events/dt={DAY}/b.csv", b"id,note\n-1,y\n")
    lake.put(f"events/dt={DAY}/_manifest.json", {"partition": DAY, "state": "COMPLETE", "version": "1", "rows": 13_001})
    keys, call = [], BaseClient._make_api_call

    def record(client, operation, arguments):
        if operation == "GetObject" and arguments["Key"].endswith(".csv"):
            keys.append(arguments["Key"].rpartition("/")[2])
        return call(client, operation, arguments)

    monkeypatch.setattr(BaseClient, "_make_api_call", record)
    contract = project.contract(dependencies=[{"name": "events", **lake.input()}])
    publish(contract, DAY)
    assert sorted(keys) == ["a.csv", "b.csv"]
    assert read(contract, DAY).table["id"].to_pylist() == [*range(13_000), -1]


def test_the_copy_that_a_count_keeps_has_no_name_that_could_outlive_the_process(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    copies = Copies()
    assert copies.count_rows(io.BytesIO(b"id\n1\n"), "s3://lake/a.csv", FileFormat()) == 1
    assert b"".join(copies.content("s3://lake/a.csv")()) == b"id\n1\n"
    assert list(tmp_path.iterdir()) == []


def test_a_decimal_comma_holds_from_one_partition_to_the_next(project):
    assert published(project, "id;n\n1;1,5\n", key="2025-09-11")["n"].to_pylist() == [1.5]
    with pytest.raises(InputError, match=r"column 'n' holds '1\.234'.*format\.decimal"):
        published(project, "id;n\n1;1.234\n2;7\n")
    for text, value in (("1,234", 1.234), ("7", 7), ("1.25", 1.25)):
        assert published(project, f"id;n\n1;{text}\n")["n"].to_pylist() == [value]
