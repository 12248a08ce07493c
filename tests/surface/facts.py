"""The public surface of whichever release is imported, as sets of one-line facts. It uses nothing but that surface."""

import dataclasses
import inspect
import json
import re
from collections.abc import Mapping
from enum import Enum
from functools import cache
from importlib import import_module
from pathlib import Path

import typer
from pydantic import BaseModel
from typer.testing import CliRunner

import airflow_readiness_provider as package
from airflow_readiness_provider import cli

PACKAGE = package.__name__
AIRFLOW_BASES = ("BaseOperator", "BaseSensorOperator", "BaseTrigger")
DAY = "2025-09-13"
CONTRACT = """
asset:
  id: mart.orders
  owner: shop-data
  partitioning: day
  store: store/orders
  sla: 8h
  consumers: [finance]
  sql: select * from orders
dependencies:
  - {name: orders, path: "landing/dt={partition}", marker: _SUCCESS}
quality_gates:
  hard:
    - {name: one_row_per_order, dimension: uniqueness, expression: "duplicate_count(id) = 0"}
  soft:
    - {name: large_amounts, expression: "violation_count(amount > 8) = 0"}
fallback: {max_age: 2d}
"""
# The 12th is sound, the 13th has a duplicate, and the 14th has not landed. `deliver` lands the 12th again.
SESSION = """
validate orders.yaml
init landing/dt=2025-09-12 --name drafted --into drafts
check orders.yaml -p 2025-09-13..2025-09-14
publish orders.yaml -p 2025-09-12..2025-09-14
status orders.yaml -p 2025-09-12..2025-09-13
alerts orders.yaml
ack orders.yaml -p 2025-09-13 --reason seen
incident orders.yaml -p 2025-09-13
drill orders.yaml -p 2025-09-12
audit orders.yaml
waive orders.yaml -p 2025-09-13 --gate one_row_per_order --reason agreed --until 1d
promote orders.yaml -p 2025-09-13
hold orders.yaml -p 2025-09-13 --reason disputed
release orders.yaml -p 2025-09-13 --reason settled
feedback orders.yaml -p 2025-09-12 --column amount --reason odd
deliver
impact orders.yaml
recompute orders.yaml
diff orders.yaml -p 2025-09-12
rollback orders.yaml -p 2025-09-12
rules orders.yaml
replay orders.yaml
history orders.yaml -p 2025-09-12..2025-09-13
sweep orders.yaml --lookback 3d
adopt orders.yaml -p 2025-09-11 --from landing/dt={partition}
gc orders.yaml --retention 0s
"""


def exports():
    """Everything that is public, by its name below the package."""
    found = {name: getattr(package, name) for name in package.__all__}
    for name in ("sensors", "operators", "triggers", "errors"):
        module = import_module(f"{PACKAGE}.{name}")
        classes = [key for key, each in vars(module).items() if inspect.isclass(each)]
        found |= {f"{name}.{key}": getattr(module, key) for key in getattr(module, "__all__", classes)}
    return found


def is_ours(kind):
    return kind.__module__.startswith(PACKAGE)


def parameters(thing):
    """Those of a function, or those that a class and our classes above it take."""
    functions = [thing]
    if inspect.isclass(thing):
        functions = [each.__init__ for each in thing.__mro__ if is_ours(each) and "__init__" in vars(each)]
    found = {}
    for function in functions:
        found = dict(inspect.signature(function).parameters) | found
    return {name: each for name, each in found.items() if name != "self"}


def land(folder, key, *ids):
    place = folder / f"landing/dt={key}"
    place.mkdir(parents=True, exist_ok=True)
    (place / "part-0.csv").write_text("id,amount\n" + "".join(f"{each},{each + 6}.5\n" for each in ids))
    (place / "_SUCCESS").touch()


def lay_out(folder):
    land(folder, "2025-09-11", 1, 2)
    land(folder, "2025-09-12", 1, 2, 3)
    land(folder, DAY, 1, 2, 2)
    (folder / "orders.yaml").write_text(CONTRACT)


def app():
    return cli.load_app() if hasattr(cli, "load_app") else cli.app


def run(*words):
    return CliRunner().invoke(app(), words, catch_exceptions=False)


def shape(value, place):
    """The keys in a JSON value, and the type under each."""
    yield place
    if isinstance(value, Mapping):
        for key, each in value.items():
            # Some objects are keyed by data, such as a partition or a hash.
            yield from shape(each, f"{place}.{'*' if any(map(str.isdigit, key)) else key}")
    elif isinstance(value, list):
        for each in value:
            yield from shape(each, f"{place}[]")
    elif value is not None:
        yield f"{place} is {({bool: 'a boolean', str: 'a text'}).get(type(value), 'a number')}"


def schema_facts(schema, place, root, above=()):
    """The keys, choices and defaults in a JSON Schema, by place and not by the names of its models."""
    if reference := schema.get("$ref"):
        target = root
        for part in reference.split("/")[1:]:
            target = target[part]
        if reference not in above:
            yield from schema_facts(target, place, root, (*above, reference))
    for choice in [*schema.get("enum", ()), *([schema["const"]] if "const" in schema else ())]:
        yield f"{place} may be {choice}"
    if schema.get("default") is not None:
        yield f"{place} defaults to {schema['default']!r}"
    for key, each in schema.get("properties", {}).items():
        yield f"{place}.{key}"
        yield from schema_facts(each, f"{place}.{key}", root, above)
    yield from (f"{place} requires {key}" for key in schema.get("required", ()))
    for each in schema.get("anyOf", ()):
        yield from schema_facts(each, place, root, above)
    for inner in ("items", "additionalProperties"):
        if isinstance(schema.get(inner), dict):
            yield from schema_facts(schema[inner], f"{place}[]", root, above)


@cache
def contract_schema():
    return json.loads(run("schema").stdout)


def contracts(folder):
    return schema_facts(contract_schema(), "contract", contract_schema())


def python(folder):
    from airflow.sdk import task

    decorated = task.publish(contract="unread.yaml")(print).operator_class
    more = {"task.publish": decorated, "Contract.load": package.Contract.load}
    for name, thing in (exports() | more).items():
        yield name
        if inspect.isclass(thing) and issubclass(thing, BaseModel):
            yield from _model_facts(name, thing)
            continue
        for base in getattr(thing, "__mro__", ())[1:]:
            if base.__name__ in AIRFLOW_BASES or issubclass(base, Exception):
                yield f"{name} extends {base.__name__}"
        yield from (f"{name} renders {each}" for each in getattr(thing, "template_fields", ()))
        for position, each in enumerate(parameters(thing).values()):
            if each.kind is each.VAR_KEYWORD:
                yield f"{name} takes other keywords"
                continue
            yield f"{name} takes {each.name}"
            if each.kind is each.POSITIONAL_OR_KEYWORD:
                yield f"{name} takes {each.name} at position {position}"
            if each.default is each.empty:
                yield f"{name} requires {each.name}"
            else:
                yield f"{name}: {each.name} defaults to {each.default!r}"


def _dependency_keys(dependency):
    """Those of all types, as far as they can be read from this one."""
    return [key for key in contract_schema()["$defs"]["Dependency"]["properties"] if hasattr(dependency, key)]


def _model_facts(name, model):
    keys = list(model.model_fields)
    if model is package.Dependency:
        example = model(name="a", path="/{partition}", marker="_SUCCESS")
        keys = _dependency_keys(example)
        yield from shape(example.model_dump(mode="json"), f"{name} as JSON")
    yield from (f"{name} takes {key}" for key in keys)
    yield from (f"{name} requires {key}" for key, field in model.model_fields.items() if field.is_required())


def attributes(value, place, depth=3):
    """The public attributes of one of our objects, and those of the objects in its fields."""
    if isinstance(value, list | tuple):
        for each in value:
            yield from attributes(each, f"{place}[]", depth)
    elif is_ours(type(value)) and not isinstance(value, Enum) and depth:
        if isinstance(value, package.Dependency):
            fields = _dependency_keys(value)
        elif isinstance(value, BaseModel):
            fields = list(type(value).model_fields)
        else:
            fields = [each.name for each in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
        own = [name for kind in type(value).__mro__ if is_ours(kind) for name in vars(kind)]
        for name in {*fields, *own}:
            if not name.startswith(("_", "model_")):
                yield f"{place}.{name}"
                if name in fields:
                    yield from attributes(getattr(value, name), f"{place}.{name}", depth - 1)


def results(folder):
    """What the functions return, and what a callback and a Python check are given."""
    lay_out(folder)
    swaps, staged = [], []
    loaded = package.Contract.load(folder / "orders.yaml")
    asset = package.Asset(**dict(loaded.asset) | {"on_publish": [swaps.append]})
    outside = package.Gate(name="checked", source="python")
    gates = package.QualityGates(hard=loaded.quality_gates.hard, soft=[outside])
    contract = package.Contract(**dict(loaded) | {"asset": asset, "quality_gates": gates})
    for key in ("2025-09-12", DAY, "2025-09-14"):
        yield from attributes(package.check(contract, key), "check()", depth=4)
        outcome = package.publish(contract, key, results=lambda version: staged.append(version) or [])
        yield from attributes(outcome, "publish()")
        yield f"publish() of {key} is {outcome.status}"
        yield from attributes(package.status(contract, key), "status()")
    yield from attributes(package.read(contract, DAY), "read()", depth=1)
    yield from attributes(swaps, "on_publish")
    yield from attributes(staged, "results")


def commands(folder):
    for name, command in typer.main.get_command(app()).commands.items():
        yield name
        for position, each in enumerate(command.params):
            flags = [*each.opts, *each.secondary_opts] if each.opts[0].startswith("-") else [f"argument {position}"]
            yield from (f"{name} takes {flag}" for flag in flags)
            if each.required:
                yield f"{name} requires {flags[0]}"
            elif each.default is not None:
                yield f"{name}: {flags[0]} defaults to {each.default}"


def outputs(folder):
    """The exit codes and the JSON of a session on a small project. `folder` is the working directory."""
    lay_out(folder)
    for line in SESSION.strip().splitlines():
        name, *words = line.split()
        if name == "deliver":
            land(Path(), "2025-09-12", 1, 2, 3, 4)
            continue
        done = run(name, *words, "--json")
        assert done.stdout, f"{line}: {done.stderr}"
        yield f"{name} exits {done.exit_code}"
        for each in done.stdout.splitlines():
            yield from shape(json.loads(each), name)


def routes(folder):
    from airflow.plugins_manager import get_plugin_info

    (plugin,) = (each for each in get_plugin_info() if each["name"] == "readiness")
    yield f"served under {plugin['fastapi_apps'][0]['url_prefix']}"
    web = import_module(f"{PACKAGE}.web.app").app
    yield from (f"GET {each.path}" for each in web.routes if "GET" in getattr(each, "methods", ()))
    document = web.openapi()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield (route := f"{method.upper()} {path}")
            for each in operation.get("parameters", ()):
                yield f"{route} takes {each['name']}"
                yield from schema_facts(each["schema"], f"{route}: {each['name']}", document)
                if each["required"]:
                    yield f"{route} requires {each['name']}"
            answer = operation["responses"]["200"]["content"]["application/json"]["schema"]
            # A dependency's keys vary with its type, and "Dependency as JSON" holds them.
            passed_over = re.compile(r" requires | defaults to |\.origin\.dependency\.")
            given = schema_facts(answer, f"{route} gives ", document)
            yield from (each for each in given if not passed_over.search(each))


PARTS = {each.__name__: each for each in (python, results, contracts, commands, outputs, routes)}


def breaks(released, present):
    """The released facts that no longer hold, and what is now required of a caller that was not."""
    released, present = set(released), set(present)
    lost = [f"lost: {each}" for each in released - present if " requires " not in each]
    demands = [each for each in present - released if " requires " in each]
    known = [each for each in demands if each.partition(" requires ")[0].removesuffix("[]") in {*released, "contract"}]
    return sorted([*lost, *(f"new: {each}" for each in known)])
