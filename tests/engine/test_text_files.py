"""CSV and JSON Lines as people and programs write them."""

import gzip
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_readiness_provider import check, publish, read
from airflow_readiness_provider.errors import InputError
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
