"""pandera on Polars, its fastest backend."""

import pandera.polars as pa
import polars as pl

from benchmarks.gates import workload as w


def total(expression):
    return pa.Check(lambda data: data.lazyframe.select(expression), error=str(expression))


checks = {name: [] for name in (*w.NOT_NULL, *w.RANGES)}
for name, (low, high) in w.RANGES.items():
    checks[name].append(pa.Check.in_range(low, high))
for name, values in w.SETS.items():
    checks[name].append(pa.Check.isin(values))
checks[w.PATTERN[0]].append(pa.Check.str_matches(w.PATTERN[1]))
SCHEMA = pa.DataFrameSchema(
    {
        name: pa.Column(checks=each, nullable=name not in w.NOT_NULL, unique=name == w.KEY)
        for name, each in checks.items()
    },
    checks=[
        total(pl.col(w.PAIR[0]) >= pl.col(w.PAIR[1])),
        total(pl.len() > 0),
        total(pl.col(w.SUM).cast(pl.Int64).sum() > 0),
        total(pl.col(w.MEAN[0]).mean().is_between(*w.MEAN[1:])),
    ],
)
DECLARED = len(w.NOT_NULL) + 1 + sum(map(len, checks.values())) + len(SCHEMA.checks)


def run(path):
    """pandera reports only what fails."""
    failed = 0
    try:
        SCHEMA.validate(pl.read_parquet(path), lazy=True)
    except pa.errors.SchemaErrors as errors:
        failed = len(errors.schema_errors)
    return [False] * failed + [True] * (DECLARED - failed)


w.report(run)
