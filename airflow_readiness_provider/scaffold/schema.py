"""The contract's JSON Schema: that of the models, widened by the short forms that the loader accepts."""

from importlib.metadata import entry_points
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.contract.dependency import Dependency
from airflow_readiness_provider.contract.store import StoreSettings
from airflow_readiness_provider.contract.types import Typed

Schema = dict[str, Any]
_TEXT: Schema = {"type": "string"}
_TEXT_FOR_WHOLE = ("StoreSettings", "Partitioning", "Column", "Gate")
_ONE_FOR_LIST = {
    "Asset": ("on_publish",),
    "Dependency": ("external_task_ids", "allowed_states", "failed_states", "skipped_states"),
    "FileFormat": ("null_values",),
    "Partitioning": ("days",),
}


class _Generator(GenerateJsonSchema):
    """Pydantic's generator, without titles for fields, and with numbers allowed for texts."""

    def str_schema(self, schema: Any) -> Schema:
        # The loader keeps a number as the text that was written.
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def contract_schema() -> Schema:
    """The schema, which checks keys and types. Rules across keys, and gates' expressions, are left to the loader."""
    schema = Contract.model_json_schema(schema_generator=_Generator)
    models = schema["$defs"]
    for base in (Dependency, StoreSettings):
        _add_types(base, models)
    # In Python these also take objects, so their models do not name a type.
    models["Dependency"]["properties"]["contract"] |= _TEXT
    models["Asset"]["properties"]["on_publish"]["items"] = _TEXT
    # YAML reads a bare NULL as no value.
    _allow(models["FileFormat"]["properties"]["null_values"]["anyOf"][0]["items"], {"type": "null"})
    for name, keys in _ONE_FOR_LIST.items():
        for key in keys:
            _allow(models[name]["properties"][key], {"type": ["string", "number"]})
    for key in ("dimension", "on_failure"):
        choice = models["Gate"]["properties"][key]
        _allow(choice, _TEXT | {"pattern": _any_case(choice["anyOf"][0]["enum"])})
    for model in (schema, *models.values()):
        model["description"] = model.get("description", "").partition("\n\n>>>")[0]
        for key, field in model.get("properties", {}).items():
            if key not in model.get("required", ()):
                _allow(field, {"type": "null"})
    for name in _TEXT_FOR_WHOLE:
        _allow(models[name], _TEXT)
    return {"$schema": _Generator.schema_dialect, **schema}


def _add_types(base: type[Typed], models: Schema) -> None:
    """Give a dependency or a store the keys of every installed type."""
    keys, names = models[base.__name__]["properties"], sorted(entry_points(group=base.group).names)
    keys["type"]["anyOf"][0] = _TEXT | {"pattern": _any_case(names)}
    # The built-in types come first, so that their keys keep their descriptions.
    for name in dict.fromkeys([*base.keys_of_built_in, *names]):
        try:
            own = base.registered(name).model_json_schema(schema_generator=_Generator)
        except ValueError:
            continue  # A contract that names a broken plug-in is told so when it loads.
        for model, definition in own.get("$defs", {}).items():
            models.setdefault(model, definition)
        for key, field in own["properties"].items():
            if keys.setdefault(key, field) != field and key not in base.model_fields:
                _allow(keys[key], field)


def _allow(schema: Schema, other: Schema) -> None:
    """The description stays outermost, where editors look for it."""
    if "anyOf" not in schema:
        rules = {key: schema.pop(key) for key in list(schema) if key not in ("title", "description", "default")}
        schema["anyOf"] = [rules]
    if other not in schema["anyOf"]:
        schema["anyOf"].append(other)


def _any_case(words: list[str]) -> str:
    # JSON Schema's patterns have no flags.
    patterns = ("".join(f"[{letter}{letter.upper()}]" for letter in word) for word in words)
    return f"^({'|'.join(patterns)})$"
