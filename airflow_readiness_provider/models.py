"""The two kinds of pydantic model: `Spec` for what users write, and `Record` for what this package stores."""

import hashlib
import json
import os
from collections.abc import Collection, Iterable
from typing import Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.messages import suggest

Place = tuple[str | int, ...]
ACCEPTS_PATHS = BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value)
S = TypeVar("S", bound=BaseModel)


class Spec(BaseModel):
    """Something that a user writes. An unknown key is an error that suggests the nearest one."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, coerce_numbers_to_str=True, hide_input_in_errors=True
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        check_keys(data, cls.model_fields)
        # A YAML key with nothing after it means the same as no key.
        return {key: value for key, value in data.items() if value is not None}


class Record(BaseModel):
    """Something that this package stores or sends. Fields from a later release are ignored."""

    model_config = ConfigDict(
        frozen=True, extra="ignore", defer_build=True, validate_by_name=True, serialize_by_alias=True
    )


def validated(model: type[S], given: object, what: str) -> S:
    """A task's or a command's arguments as a model. Raises ContractError with each mistake."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        lines = (": ".join(filter(None, (what, format_place(place), message))) for place, message in mistakes(error))
        raise ContractError("\n".join(lines)) from None


def mistake(message: str, *place: str | int, others: Iterable[tuple[Place, str]] = ()) -> PydanticCustomError:
    """A validation error at `place` below the model that raises it. It can carry `others` that were found with it."""
    found = [(place, message), *others]
    text = "\n".join(f"{format_place(where)}: {what}" if where else what for where, what in found)
    return PydanticCustomError("mistake", "{text}", {"found": found, "text": text})


def mistakes(error: ValidationError) -> list[tuple[Place, str]]:
    """Each mistake's place and what to do about it."""
    found: list[tuple[Place, str]] = []
    for item in error.errors():
        place = item["loc"]
        if item["type"] == "mistake":
            found += [((*place, *below), message) for below, message in item["ctx"]["found"]]
            continue
        if item["type"] == "missing":
            message = "this key is required; add it."
        elif item["type"] == "value_error":
            message = item["msg"].removeprefix("Value error, ")
        elif item["type"] == "model_type":
            message = f"expected keys and values here, not {item['input']!r:.60}."
        elif item["type"] == "tuple_type":
            message = f"expected a list here, as in [a, b], not {item['input']!r:.60}."
        else:
            message = f"{item['msg']}, not {item['input']!r:.60}."
        found.append((place, message))
    return found


def format_place(place: Place) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")


def check_keys(given: Iterable[Any], known: Collection[str]) -> None:
    for key in given:
        if key not in known:
            raise mistake(f"unknown key '{key}'. {suggest(str(key), known)}", str(key))


def digest(*parts: object) -> str:
    """A short, stable hash of values that JSON or `str` can represent."""
    return hashlib.sha256(json.dumps(parts, default=str, sort_keys=True).encode()).hexdigest()[:20]
