"""The short forms find the same rows on every store, whatever the column's type."""

from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa

from airflow_readiness_provider import publish
from tests.support.project import DAY

ROWS = pa.table(
    {
        "id": [1, 2, 2],
        "order": ["007", "7", "it's"],
        "unit price": pa.array([Decimal("0.10"), Decimal("9.99"), None], pa.decimal128(12, 2)),
        "ok": [True, True, False],
        "day": [date(2025, 9, 12), date(2025, 9, 13), None],
        "seen": [datetime(2025, 9, 13, 5), datetime(2025, 9, 13, 7), None],
    }
)
ONE_BAD_ROW = [
    {"columns": ["id", "unit price"]},
    {"unique": "id"},
    {"column": "order", "accepted_values": ["007", "it's"]},
    {"column": "id", "accepted_values": [2, 3]},
    {"column": "unit price", "accepted_values": [0.1]},
    {"column": "ok", "accepted_values": ["true"]},
    {"column": "day", "accepted_values": ["2025-09-13"]},
    {"column": "id", "min": 1.4},
    {"column": "unit price", "min": 0.1, "max": 9.98},
    {"column": "day", "min": "2025-09-13"},
    {"column": "seen", "min": "2025-09-13", "max": "2025-09-13 06:00:00"},
    {"column": "order", "pattern": r"\d+"},
]


def test_each_finds_its_one_bad_row(stored_asset):
    checks = stored_asset(soft=ONE_BAD_ROW).publish(ROWS).checks
    assert [(each.status, each.actual) for each in checks] == [("WARN", "1")] * len(ONE_BAD_ROW)


def test_a_short_form_sets_rows_aside(project):
    contract = project.contract({"column": "id", "min": 2, "on_failure": "quarantine", "max_share": 0.5})
    outcome = publish(contract, DAY, frame=ROWS)
    assert (outcome.quarantined, outcome.rows) == (1, 2)
