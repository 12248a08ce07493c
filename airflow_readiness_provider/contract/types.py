"""Stores and dependencies have a `type`, which names a settings class in an entry-point group."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution, entry_points
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

from pydantic import Field, ModelWrapValidatorHandler, ValidationInfo, model_validator

from airflow_readiness_provider.contract.variables import WithVariables, expand, expand_value
from airflow_readiness_provider.messages import suggest
from airflow_readiness_provider.models import Place, check_keys, mistake


@dataclass(frozen=True)
class Address:
    """Where data lies, as other tools would name it: a `path`, or a `table` behind a connection."""

    path: str | None = None
    table: str | None = None
    conn_id: str | None = None


class Typed(WithVariables):
    """Settings whose class is chosen by their `type`. The class that sets `group` builds one of its subclasses."""

    group: ClassVar[str]
    """The entry-point group of the subclasses."""
    kind: ClassVar[str]
    """A subclass's name in that group."""
    keys_of_built_in: ClassVar[Mapping[str, tuple[str, ...]]]
    """The own keys of each type that can be inferred."""
    variable_keys: ClassVar[Mapping[str, Callable[[str], str]]]
    """The built-in keys that may hold `${NAME}`, each with the function that fills it in."""
    verbatim_keys: ClassVar[tuple[str, ...]] = ()
    """Those of a plug-in's own keys in which `${NAME}` stays text, such as a query. It is filled in in all others."""

    type: str | None = Field(None, description="The kind of back end. Default: inferred from the other keys.")
    conn_id: str | None = Field(None, description="The Airflow connection, for a table or for remote files.")

    def __new__(cls, /, **data: Any) -> Self:
        if not hasattr(cls, "kind") and "group" not in vars(cls):
            # A subclass that was written for release 0.1 supplies defaults to the class of the type.
            root = next(each for each in cls.__mro__ if "group" in vars(each))
            defaults = {name: field.default for name, field in cls.model_fields.items() if not field.is_required()}
            return cast(Self, root(**defaults | data))
        # The validator reports a type that cannot be chosen.
        with suppress(ValueError):
            if "group" in vars(cls):
                cls = cls._class_for(cls.expanded(data))
        return object.__new__(cls)

    @classmethod
    def expanded(cls, data: Any, place: Place = ()) -> Any:
        if not isinstance(data, Mapping):
            return data
        chosen = cls
        # A store's type may be known only afterwards. The validator reports one that cannot be chosen even then.
        with suppress(ValueError):
            if "group" in vars(cls):
                chosen = cls._class_for(data)
        filled = dict(data)
        for key, expand_text in chosen._expanders().items():
            if key in data:
                filled[key] = expand_value(data[key], (*place, key), expand_text)
        return filled

    @classmethod
    def _expanders(cls) -> dict[str, Callable[[str], str]]:
        root = next(each for each in cls.__mro__ if "group" in vars(each))
        built_in = {*cast(type[Typed], root).model_fields, *cls._built_in_keys()}
        own = {key: expand for key in cls.model_fields if key not in built_in}
        return {key: each for key, each in {**own, **cls.variable_keys}.items() if key not in cls.verbatim_keys}

    @classmethod
    def infer_type(cls, data: Mapping[str, Any]) -> str:
        """The type that keys without a `type` stand for."""
        raise NotImplementedError

    @classmethod
    def registered(cls, name: str) -> Any:
        """The settings class of a type."""
        try:
            found = _load(cls.group, name)
        except Exception as error:
            raise mistake(
                f"the type '{name}' cannot be loaded ({error!r}). Repair or install its package.", "type"
            ) from None
        if found is None:
            hint = suggest(name, entry_points(group=cls.group).names)
            raise mistake(f"no installed package has the type '{name}'. {hint}", "type")
        if getattr(found, "kind", None) != name or not issubclass(found, Typed) or found.group != cls.group:
            raise mistake(f"the entry point '{name}' in {cls.group} must name a plug-in with that `kind`.", "type")
        if lacking := sorted(found.__abstractmethods__):
            raise mistake(f"the plug-in for the type '{name}' lacks the method '{lacking[0]}'.", "type")
        return found

    @classmethod
    def _class_for(cls, data: Mapping[str, Any]) -> Any:
        if data.get("type") is not None:
            return cls.registered(str(data["type"]).strip().lower())
        check_keys(data, [*cls.model_fields, *cls._built_in_keys()])
        return cls.registered(cls.infer_type(data))

    @classmethod
    def _built_in_keys(cls) -> list[str]:
        return [key for keys in cls.keys_of_built_in.values() for key in keys]

    @model_validator(mode="wrap")
    @classmethod
    def _choose_class(cls, data: Any, handler: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Any:
        if not isinstance(data, Mapping):
            return handler(data)
        if "group" in vars(cls):
            return cls._class_for(data).model_validate(data, context=info.context)
        # Release 0.1 had one class for all types, and stored the other types' keys as nulls.
        foreign = [key for key in cls._built_in_keys() if key in data and key not in cls.model_fields]
        for key in foreign:
            if data[key] is not None:
                raise mistake(f"'{key}' has no meaning for the type '{cls.kind}'. Remove it.", key)
        own = {key: value for key, value in data.items() if key not in foreign}
        # A type that can be inferred is not stored, so that a triggerer of release 0.1 can still read it.
        return handler(own | {"type": None if cls.kind in cls.keys_of_built_in else cls.kind})

    @property
    def address(self) -> Address:
        """For lineage. Without one, the type and the name stand in."""
        return Address()

    def anchored(self, folder: str) -> Self:
        """These settings, with local paths made absolute against the contract's folder."""
        return self

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """Programs for release 0.1 may read any built-in type's keys."""
            if name in self._built_in_keys():
                return None
            return super().__getattr__(name)


@cache
def _load(group: str, name: str) -> Any:
    """This package's own entry points are read first, since a search of all packages would slow every DAG's parse."""
    found = distribution("airflow-readiness-provider").entry_points.select(group=group, name=name)
    for entry_point in found or entry_points(group=group, name=name):
        return entry_point.load()
    return None
