"""`readiness schema` agrees with the loader."""

import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from airflow_readiness_provider import Contract, ReadinessError
from tests.support.project import cli

SHORT = """
asset:
  id: orders
  owner: 42
  partitioning: day
  store: warehouse/orders
  sla: 8h
  consumers:
  on_publish: team.caches:refresh
  calendar: {promotion: [2025-11-28]}
  columns: {id: BIGINT, mail: {type: VARCHAR, sensitive: true}}
dependencies:
  - {name: a, path: "a/{partition}", marker: _SUCCESS, format: {null_values: [NULL, -999, NA]}}
  - {name: b, path: "b/{partition}", marker: _SUCCESS, format: {null_values: NA},
     partitioning: {grain: day, days: weekdays}}
  - {name: c, external_dag_id: up, external_schedule: "@daily", external_task_ids: load, allowed_states: success}
quality_gates:
  tolerances: {cents: 0.01}
  hard: [{name: g, dimension: Completeness, expression: "null_count(id) = 0"}]
  soft:
    - row_count > 10
    - columns: [id, 2024]
    - {column: id, min: 0.5}
    - {column: mail, accepted_values: [a, 7]}
"""


@pytest.fixture(scope="module")
def mistakes():
    schema = json.loads(cli("schema").out)
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema)
    return lambda text: [
        e.message for e in validator.iter_errors(json.loads(json.dumps(yaml.safe_load(text), default=str)))
    ]


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[2] / "dags").rglob("*.yaml")), ids=lambda p: p.name)
def test_the_examples_fit(mistakes, path):
    assert mistakes(path.read_text()) == []


def test_the_short_forms_fit(mistakes, project):
    Contract.load(project.write("short.yaml", SHORT))
    assert mistakes(SHORT) == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("sla:", "slo:"), ("  owner: 42\n", ""), ("Completeness", "Complete"), ("warehouse/orders", "{folder: x}")],
)
def test_what_the_loader_refuses_is_marked(mistakes, project, right, wrong):
    with pytest.raises(ReadinessError):
        Contract.load(project.write("wrong.yaml", SHORT.replace(right, wrong)))
    assert mistakes(SHORT.replace(right, wrong))
