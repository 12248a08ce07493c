"""Random tables, written as CSV and JSON Lines, read back exactly or are refused. Ordinary ones are never refused."""

import csv
import io
import json
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from random import Random

import pandas as pd
import pytest

from airflow_readiness_provider import FileFormat, publish, read
from airflow_readiness_provider.engine.session import Session
from airflow_readiness_provider.errors import InputError, ReadinessError
from airflow_readiness_provider.formats import csv_files as csv_rows
from airflow_readiness_provider.formats.counting import count_rows
from airflow_readiness_provider.schema.rows import FileRows, RowFile
from tests.support.backends import on_every_store

DAYS = ("2025-09-11", "2025-09-12", "2025-09-13")
PIECES = ["a", "é", "😀", " ", ",", ";", "\t", '"', "'", "\\", "\n", "\r\n", "NA", "7", "{", "%s"]


class Number(str):
    """Digits that JSON writes without quotes."""


def digits(random, count):
    return str(random.randrange(10 ** (count - 1), 10**count))


def moment(random):
    return datetime(1990, 1, 1) + timedelta(microseconds=random.randrange(10**15))


ORDINARY = {
    "whole": lambda r: Number(r.choice([r.randint(-999, 999), 2**63 - 1, -(2**63), 2**53 + 1])),
    "money": lambda r: Number(f"{r.uniform(-1e6, 1e6):.2f}"),
    "double": lambda r: Number(repr(r.choice([r.random() * 10.0 ** r.randint(-300, 300), 5e-324, r.random()]))),
    "flag": lambda r: r.random() < 0.5,
    "day": lambda r: date.fromordinal(r.randint(1, date.max.toordinal())).isoformat(),
    "time": lambda r: moment(r).isoformat(r.choice("T ")),
    "instant": lambda r: moment(r).isoformat() + r.choice(["Z", "+02:00", "-03:30"]),
    "text": lambda r: "".join(r.sample(["x", *r.choices(PIECES, k=3)], 4)),
    "zip": lambda r: "0" + digits(r, 4),
    "phone": lambda r: "+" + digits(r, 11),
}
EXTREME = {
    "long id": lambda r: Number(digits(r, r.choice([18, 19, 20, 40]))),
    "spreadsheet id": lambda r: Number("1.23457E+17"),
    "long decimal": lambda r: Number(f"{digits(r, r.randint(1, 20))}.{digits(r, 20)}"),
    "past a double": lambda r: Number(r.choice(["1e400", "1e-400", "9007199254740993"])),
    "fine time": lambda r: moment(r).isoformat(timespec="microseconds") + digits(r, r.randint(1, 4)),
    "fine instant": lambda r: moment(r).isoformat(timespec="microseconds") + digits(r, 1) + "Z",
    "short date": lambda r: "25-11-24",
}


def nested(random, leaf, depth):
    """A function that draws values of one nesting."""
    form = random.choice(["leaf", "list", "struct"]) if depth else "leaf"
    if form == "leaf":
        return leaf
    inner = nested(random, leaf, depth - 1)
    if form == "list":
        return lambda r: [inner(r) for _ in range(r.randint(1, 3))]
    return lambda r: {"k": inner(r), "Other key": r.choice([None, ORDINARY["whole"](r)])}


def draw_column(random, kind, ordinary):
    """One that is not ordinary mixes two kinds of values, so that its files and days differ in type."""
    makers = [random.choice(list(ORDINARY.values()))]
    if not ordinary:
        makers = random.sample([*EXTREME.values(), *ORDINARY.values()], 2) + random.choices([*EXTREME.values()])
        makers = [makers[0]] * random.choice([1, 8]) + makers[1:][random.randint(0, 2) :]
    return nested(random, lambda r: r.choice(makers)(r), 2 if kind == "jsonl" else 0)


def as_json(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)}: {as_json(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_json, value)) + "]"
    return value if isinstance(value, Number) else json.dumps(value)


def written(random, rows, kind):
    if kind == "jsonl":
        return random.choice(["\n", "\r\n", ""]).join(map(as_json, rows))
    text = io.StringIO()
    quoting = random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.DictWriter(text, list(rows[0]), delimiter=random.choice(",;"), quoting=quoting)
    writer.writeheader()
    writer.writerows({name: json.dumps(v) if isinstance(v, bool) else v for name, v in row.items()} for row in rows)
    return text.getvalue()


def is_exact(found, given):
    if found is None or given is None:
        return found is given
    if isinstance(found, dict):
        return found.keys() == given.keys() and all(is_exact(found[key], given[key]) for key in given)
    if isinstance(found, list):
        return len(found) == len(given) and all(map(is_exact, found, given))
    if isinstance(found, str):
        return found in (given, as_json(given)) or is_same_json(found, given)
    if isinstance(found, bool) or isinstance(given, bool):
        return found is given
    if isinstance(found, int | float | Decimal):
        return Decimal(str(found)) == Decimal(given)
    if isinstance(found, datetime):
        # pandas would itself cut a tenth digit.
        whole = not re.search(r"\.\d{9}0*[1-9]", given)
        time = pd.Timestamp(given)
        return whole and found == (time.tz_localize(UTC) if found.tzinfo and not time.tzinfo else time)
    return found.isoformat() == given


def is_same_json(text, given):
    try:
        return as_json(json.loads(text, parse_int=Number, parse_float=Number)) == as_json(given)
    except ValueError:
        return False


def publish_days(project, contract, random, kind, columns, days=DAYS):
    """Publishes one or two files a day, checks every day that went live, and returns the refusals."""
    live, refusals = {}, []
    for day in days:
        rows = []
        for part in range(random.randint(1, 2)):
            some = [
                {"id": Number(len(rows) + index)}
                | {
                    name: draw(random) if index == 0 or random.random() < 0.8 else None
                    for name, draw in columns.items()
                }
                for index in range(random.randint(1, 4))
            ]
            project.write(f"{contract.asset.id}/{day}/part-{part}.{kind}", written(random, some, kind))
            rows += some
        try:
            publish(contract, day, source=f"{project.root}/{contract.asset.id}/{{partition}}")
            live[day] = rows
        except ReadinessError as error:
            refusals.append(str(error))
    for day, rows in live.items():
        found = sorted(read(contract, day).table.drop_columns("dt").to_pylist(), key=lambda row: row["id"])
        assert is_exact(found, rows), (found, rows)
    return refusals


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_every_value_reads_back_exactly_or_is_refused_with_the_place_and_the_fix(project, kind):
    refusals, seeds = [], range(25)
    for seed in seeds:
        random = Random(f"{kind} {seed}")
        columns = {name: draw_column(random, kind, ordinary=False) for name in ("a", "b")}
        refusals += publish_days(project, project.contract(name=f"t{seed}"), random, kind, columns)
    for refusal in refusals:
        assert re.search(rf"part-\d\.{kind}, row \d: column '[ab]\b.*format\.types", refusal)
    assert 0.2 < len(refusals) / (len(seeds) * len(DAYS)) < 0.8


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_ordinary_tables_are_never_refused(project, kind):
    for seed in range(3):
        random = Random(f"{kind} {seed}")
        columns = {f"c{place}": draw_column(random, kind, ordinary=True) for place in range(30)}
        assert publish_days(project, project.contract(name=f"t{seed}"), random, kind, columns) == []


@on_every_store
def test_every_store_keeps_what_was_read_or_refuses_it(project, stored_asset):
    random = Random(1)
    assert publish_days(project, stored_asset(name="plain").contract, random, "csv", ORDINARY, DAYS[:2]) == []
    for name, zone in (("fine", ""), ("zoned", "Z")):
        columns = {"a": lambda r, zone=zone: f"2025-09-13T10:00:00.1234567{zone}"}
        refusals = publish_days(project, stored_asset(name=name).contract, random, "jsonl", columns, DAYS[:1])
        assert all("'a'" in each for each in refusals)


def test_rows_are_split_and_counted_as_python_reads_them_wherever_a_block_ends(tmp_path, monkeypatch):
    options = FileFormat(delimiter=",", skip_rows=0, types={"x": "VARCHAR", "y": "VARCHAR"})
    path, refused = tmp_path / "a.csv", 0
    with Session("UTC") as session:
        for seed in range(150):
            random = Random(seed)
            monkeypatch.setattr(csv_rows, "_BLOCK", random.choice([1, 7, 1000]))
            cells = [
                "".join(random.choices(["a", " ", '"', ",", "\n", "\r"], k=random.randint(0, 3))) for _ in range(8)
            ]
            fields = ['"' + cell.replace('"', '""') + '"' if random.random() < 0.85 else cell for cell in cells]
            ends = random.choices(["\n", "\r\n", "\r", "\n\n"], k=4)
            body = "".join(f"{fields.pop()},{fields.pop()}{end}" for end in ends)
            path.write_bytes(f"x,y\n{body}".encode())
            try:
                rows = [row for row in csv.reader(io.StringIO(body, newline=""), strict=True) if "".join(row).strip()]
                expected = [(x or None, y or None) for x, y in rows]
            except (csv.Error, ValueError):
                refused += 1
                with pytest.raises(InputError, match=r"a\.csv, line \d+, "):
                    count_rows(str(path), options)
                continue
            query = session.query(FileRows((RowFile(str(path)),), options))
            assert session.connection.execute(query).fetchall() == expected, body
            assert count_rows(str(path), options) == len(expected)
    assert 10 < refused < 100
