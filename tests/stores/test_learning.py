"""Every store's engine takes the same measures of a column as DuckDB does."""

import duckdb

from airflow_readiness_provider import publish
from airflow_readiness_provider.assets.details import with_details
from airflow_readiness_provider.expressions.parse import parse_rule
from airflow_readiness_provider.gates.learning import contents
from airflow_readiness_provider.publishing.past import Archive, Version
from tests.support.learning import Pupil, day, orders_sql
from tests.support.project import cli

GATE = "anomaly_count() = 0"
TEXTS = "['', ' a', 'N/A', 'Ã©', '<b>x</b>', '2025-01-02', 'it''s 5%', 'a\\b', '東京', '😀', null, 'A', 'a', 'a ', "
TEXTS += "repeat('é', 70)]"
ROWS = f"""
    select *, {TEXTS}[1 + (id % 15)::int] as "odd text", (id % 7 - 3)::decimal(12, 2) as "Price",
        [0, -1.5, 1e300, null][1 + (id % 4)::int]::double as ratio, date '1970-01-01' + (id % 3 * 10040)::int as born,
        timezone('Asia/Dubai', seen_at) as sent_at, null::text as empty
    from ({orders_sql(1, 280, loaded=None, token=None)})"""


def test_the_measures_are_those_of_duckdb(stored_asset, monkeypatch):
    pupil, asset = Pupil(), stored_asset(GATE)
    pupil.judge(day(1), ROWS, teach=True)
    assert asset.publish(duckdb.sql(ROWS).to_arrow_table(), day(1)).checks[0].status == "SKIPPED"
    context, partition = asset.open(day(1))
    entry = context.log(partition).live()
    assert plain(with_details(context, entry).metrics) == plain(pupil.taught[0].metrics)

    monkeypatch.setattr(contents, "SAMPLE_ROWS", 100)
    sampled = Archive(context).measure(Version(partition, entry), parse_rule(GATE, asset.contract.scope))
    assert 60 < sampled["counts(sku)"]["seen"] < 140
    assert (sampled["counts(id)"]["repeats"], sampled["counts(empty)"]) == (0, {"nulls": 280})


def plain(metrics):
    """Categories with equal counts come in any order."""
    return {
        name: {key: sorted(value) if key == "labels" else value for key, value in facts.items()}
        for name, facts in metrics.items()
        if name != "row_count"
    }


def test_postgresqls_own_types_are_learned_and_can_be_drilled(project, database):
    database.run(
        f"""create table rows as select date '{day(0)}' + d as dt, md5(d || '/' || i)::uuid as id, i::numeric as amount,
            jsonb_build_object('n', i) as tags, array[i] as list, (d + i % 2)::text::char(4) as code
        from generate_series(0, 9) d, generate_series(1, 200) i;
        update rows set amount = 'NaN' where amount <= 20 and dt = '{day(7)}'"""
    )
    source = {"name": "given", "conn_id": "warehouse", "table": "public.rows", "partition_column": "dt"}
    asset = {"store": {"conn_id": "warehouse", "table": "public.t"}, "dialect": "native", "sql": "select * from given"}
    contract = project.contract(soft=[GATE], asset=asset, dependencies=[source | {"condition": "row_count > 0"}])
    said = [publish(contract, day(number)).checks[0].actual for number in range(9)]
    assert said[7:] == [
        "10% of `amount` is NaN or infinite; usually none",
        "nothing unusual, after 8 earlier partitions",
    ]
    report = cli("drill", contract.file, "-p", day(8), "--fault", "nulls", "--column", "id", "--json").json
    assert (report["untestable"], report["missed"]) == ([], [])
