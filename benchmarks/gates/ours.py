"""The gates of a publish: from a Parquet file on disk to all results."""

import sys

from airflow_readiness_provider import Contract
from airflow_readiness_provider.engine import shortcuts
from airflow_readiness_provider.engine.session import Session
from airflow_readiness_provider.gates.run import GateRun
from airflow_readiness_provider.schema.rows import Content, FileRows, RowFile
from benchmarks.gates import workload as w

DAY = "2025-09-13"
EXPRESSIONS = [
    *(f"null_count({name}) = 0" for name in w.NOT_NULL),
    f"duplicate_count({w.KEY}) = 0",
    *(f"violation_count({name} between {low} and {high}) = 0" for name, (low, high) in w.RANGES.items()),
    *(f"violation_count({name} in ({w.listed(values)})) = 0" for name, values in w.SETS.items()),
    "violation_count(regexp_matches({}, '{}')) = 0".format(*w.PATTERN),
    "violation_count({} >= {}) = 0".format(*w.PAIR),
    "row_count > 0",
    f"sum({w.SUM}) > 0",
    "avg({}) between {} and {}".format(*w.MEAN),
]


def contract(store, expressions=EXPRESSIONS):
    gates = [{"name": f"g{index}", "expression": each} for index, each in enumerate(expressions)]
    asset = {"id": "orders", "owner": "benchmark", "partitioning": "day", "store": store}
    return Contract(asset=asset, quality_gates={"hard": gates})


def run(path):
    return run_on(FileRows((RowFile(path),)))


def run_on(rows):
    loaded = contract("unused")
    with Session("UTC") as session:
        files = session.open_lazily(rows)
        session.define_lazily("staged", files)
        content = Content(rows=files.rows, columns=dict(session.columns("staged")))
        gates = GateRun(loaded, loaded.asset.partitioning.parse(DAY), session, content, lambda season, metric: ())
        return [not each.failed for each in gates.run(lambda conditions: content).results]


if __name__ == "__main__":
    if "plain" in sys.argv[4:]:
        shortcuts.MIN_ROWS = sys.maxsize
    w.report(run)
