"""Every export says what it is, shows an example that runs, and documents each argument with a real type."""

import ast
import doctest
import inspect
import re
import textwrap
from collections.abc import Mapping
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

import pytest
from airflow.sdk import DAG, task
from pydantic import BaseModel

from airflow_readiness_provider import Dependency, publish
from airflow_readiness_provider.operators import DbtPublishOperator, PublishOperator
from airflow_readiness_provider.operators.decorator import publish_task
from tests.surface import facts

EXPORTS = {name.rpartition(".")[2]: each for name, each in facts.exports().items()}
ERRORS = {name: each for name, each in EXPORTS.items() if inspect.isclass(each) and issubclass(each, Exception)}
OTHERS = {name: each for name, each in EXPORTS.items() if name not in ERRORS} | {"task.publish": publish_task}
MODELS = {name: each for name, each in OTHERS.items() if inspect.isclass(each) and issubclass(each, BaseModel)}
CALLABLES = {name: each for name, each in OTHERS.items() if name not in MODELS}
# The sensors only give these of Airflow's own arguments another default.
AIRFLOWS_OWN = {"multiple_outputs"}


def each_of(things):
    return pytest.mark.parametrize("thing", things.values(), ids=things)


def is_vague(hint):
    """Whether any value would do for it, or for its items. A mapping's values and a callable's result may be free."""
    origin = get_origin(hint)
    if origin is Annotated:
        return is_vague(get_args(hint)[0])
    if origin in (Union, UnionType) or (
        origin and origin.__name__ != "Callable" and not issubclass_of(origin, Mapping)
    ):
        return any(map(is_vague, get_args(hint)))
    return hint in (Any, object)


def issubclass_of(kind, base):
    return inspect.isclass(kind) and issubclass(kind, base)


def argument_faults(thing):
    function = thing.__init__ if inspect.isclass(thing) else thing
    own, hints = inspect.signature(function).parameters, get_type_hints(function)
    taken = set(own) - {"self"}
    if thing is publish_task:
        taken |= set(facts.parameters(PublishOperator)) - {"source", "staged"}
    elif "kwargs" in own:
        # `_CatalogOperator` builds its `catalog` from `contracts`.
        hidden = set(facts.parameters(thing)) - taken - AIRFLOWS_OWN - {"catalog"}
        if thing is DbtPublishOperator:
            hidden -= {"source", "staged"}
        yield from (f"{name} is not in the signature" for name in sorted(hidden))
    documented = set(re.findall(r"^ *:param (\w+): \S", thing.__doc__, re.MULTILINE))
    yield from (f"{name} is not documented" for name in sorted(taken - documented))
    yield from (f"{name} is not taken" for name in sorted(documented - taken))
    for name, each in own.items():
        if name != "self" and each.kind is not each.VAR_KEYWORD and is_vague(hints.get(name, Any)):
            yield f"{name} has no real type"


def declared_arguments(model):
    """The annotations of the `__init__` that a model declares for type checkers, if it declares one."""
    nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(model))))
    stub = next((each for each in nodes if isinstance(each, ast.FunctionDef) and each.name == "__init__"), None)
    return stub and {each.arg: ast.unparse(each.annotation) for each in stub.args.kwonlyargs}


@each_of(ERRORS | OTHERS)
def test_it_begins_with_a_sentence(thing):
    assert re.fullmatch(r"[A-Z`].{15,}\.", (thing.__doc__ or "").partition("\n")[0])


@each_of(OTHERS)
def test_its_example_runs(thing, tmp_path, monkeypatch):
    """Examples may use all exports, and `orders.yaml`, of which the 12th is published and the 13th has landed."""
    monkeypatch.chdir(tmp_path)
    facts.lay_out(tmp_path)
    facts.land(tmp_path, facts.DAY, 4, 5)
    if "2025-09-12" in thing.__doc__:
        publish("orders.yaml", "2025-09-12")
    example = doctest.DocTestParser().get_doctest(thing.__doc__, EXPORTS | {"task": task}, thing.__name__, None, 0)
    name = "@task.publish" if thing is publish_task else thing.__name__
    assert any(name in each.source for each in example.examples)
    with DAG("example", schedule="@daily"):
        doctest.DebugRunner(verbose=False).run(example)


@each_of(CALLABLES)
def test_each_argument_is_shown_documented_and_typed(thing):
    assert list(argument_faults(thing)) == []


@each_of(MODELS)
def test_each_field_is_described_and_typed(thing):
    fields = dict(thing.model_fields)
    assert [name for name, each in fields.items() if not each.description or is_vague(each.annotation)] == []
    if thing is Dependency:
        for kind in Dependency.keys_of_built_in:
            own = Dependency.registered(kind).model_fields.keys() - Dependency.model_fields.keys()
            assert [key for key in (kind, *own) if f"`{key}`" not in thing.__doc__] == []
            fields |= dict.fromkeys(own)
    if declared := declared_arguments(thing):
        assert declared.keys() == fields.keys()
        assert [name for name, hint in declared.items() if re.search(r"\bAny\b|^object", hint)] == []


@each_of({name: each for name, each in CALLABLES.items() if name.endswith("Sensor")})
def test_a_sensor_keeps_the_inherited_defaults_and_hands_on_what_it_is_given(thing, tmp_path):
    facts.lay_out(tmp_path)
    needed = {
        "ReadinessSensor": {"contract": tmp_path / "orders.yaml"},
        "S3ReadinessSensor": {"path": "s3://lake/{partition}", "marker": "_SUCCESS"},
        "SqlReadinessSensor": {"conn_id": "shop", "table": "t", "partition_column": "dt", "condition": "row_count > 0"},
        "ExternalIntervalSensor": {"external_dag_id": "ingest", "external_schedule": "@hourly"},
    }[thing.__name__]
    own, inherited = facts.parameters(thing), facts.parameters(thing.__base__)
    names = inherited.keys() - AIRFLOWS_OWN - {"kwargs"}
    assert {name: own[name].default for name in names} == {name: inherited[name].default for name in names}

    given = {"partition": "{{ ds }}", "deadline": "2h", "when_none_ended": "latest", "on_alert": print}
    given |= {
        "deferrable": False,
        "name": "a",
        "lookback": "1d",
        "offset": -1,
        "partitioning": EXPORTS["Partitioning"](grain="hour"),
    }
    policies = [{"on_late": "previous", "max_age": "2d"}, {"on_late": "partial", "min_share": 0.5}]
    assert names <= {*given, *policies[0], *policies[1]}
    for policy in policies:
        values = {name: each for name, each in (given | policy).items() if name in names}
        with DAG("direct", schedule="@daily"):
            direct = thing(task_id="wait", **needed, **values)
            mapped = thing.partial(task_id="mapped", **needed, **values).expand(timeout=[5]).unmap({"timeout": 5})
        with DAG("by_default", schedule="@daily", default_args=values):
            by_default = thing(task_id="wait", **needed)
            by_both = thing.partial(task_id="mapped", **needed).expand(timeout=[5]).unmap({"timeout": 5})
        for sensor in (direct, mapped, by_default, by_both):
            assert {name: getattr(sensor, name) for name in values} == values


def test_these_checks_catch_mistakes():
    def careless(a: Any, b: list[Any] | None, c: Mapping[str, Any], d):
        """Do something.

        :param a: the first
        :param b: the second
        :param d: the fourth
        :param e: long gone
        """

    assert list(argument_faults(careless)) == [
        *("c is not documented", "e is not taken"),
        *("a has no real type", "b has no real type", "d has no real type"),
    ]
