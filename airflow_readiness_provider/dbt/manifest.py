"""What dbt's manifest says of one model: where it would be built, how, and which tests are its own."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

from airflow_readiness_provider.dbt.hooks import hooks_of
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.messages import suggest

Node = Mapping[str, Any]
_JINJA = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_BUILT_IN = ("dbt", "dbt_postgres")


@dataclass(frozen=True)
class Model:
    """One model in the manifest of the overlay, where it lies in the scratch schema."""

    manifest: Mapping[str, Any]
    node: Node

    @classmethod
    def find(cls, manifest: Mapping[str, Any], name: str, scratch: str) -> Model:
        """Raises ContractError unless there is one such model, which can be built and tested in `scratch`."""
        if (adapter := manifest["metadata"]["adapter_type"]) != "postgres":
            raise ContractError(f"dbt's target has the type '{adapter}'. Choose one of the type 'postgres'.")
        models = [each for each in manifest["nodes"].values() if each["resource_type"] == "model"]
        found = [each for each in models if PurePath(each["path"]).name == f"{name}.sql"]
        if not found:
            known = suggest(name, (PurePath(each["path"]).stem for each in models))[:300]
            raise ContractError(f"The dbt project has no enabled model in a file {name}.sql. {known}")
        if len(found) > 1:
            raise ContractError(f"Several dbt packages have a model in a file {name}.sql. Rename or disable one.")
        model = cls(manifest, found[0])
        model._check(scratch)
        return model

    @property
    def config(self) -> Mapping[str, Any]:
        config: Mapping[str, Any] = self.node["config"]
        return config

    @property
    def selector(self) -> str:
        """A bare name would also select the models in any folder of that name."""
        return f"package:{self.node['package_name']},file:{PurePath(self.node['path']).name},resource_type:model"

    @property
    def is_incremental(self) -> bool:
        return bool(self.config["materialized"] == "incremental")

    @property
    def is_microbatch(self) -> bool:
        return self.is_incremental and self.config.get("incremental_strategy") == "microbatch"

    @property
    def unique_key(self) -> list[str]:
        """SQL for each part of the key by which dbt replaces rows."""
        key = self.config.get("unique_key")
        if not key or not self.is_incremental or self.config.get("incremental_strategy") == "append":
            return []
        return [key] if isinstance(key, str) else list(key)

    @property
    def has_predicates(self) -> bool:
        """Whether dbt looks for a key in only a part of the table."""
        return bool(self.config.get("incremental_predicates") or self.config.get("predicates"))

    def keeps(self, column: str) -> bool:
        """Whether a merge leaves this column of a matching row as it is."""
        updated, excluded = (
            [each.strip('"').lower() for each in self.config.get(f"merge_{which}_columns") or ()]
            for which in ("update", "exclude")
        )
        return column.lower() in excluded or bool(updated and column.lower() not in updated)

    def mentions(self, word: str) -> bool:
        """Whether the word stands in the Jinja of the model, or of a macro that it may call."""
        return word in self._words

    @cached_property
    def _words(self) -> set[str]:
        # The manifest lists only the macros that parsing reached, which never enters an is_incremental() branch.
        macros: dict[str, str] = {}
        for macro in self.manifest["macros"].values():
            if macro["package_name"] not in _BUILT_IN:
                name = re.sub("^(default|postgres)__", "", macro["name"])
                macros[name] = macros.get(name, "") + macro["macro_sql"]
        code = self.node["raw_code"]
        for hook in hooks_of(self.node):
            code = code.replace(hook, "")
        words: set[str] = set()
        texts = [code]
        while texts:
            new = set(re.findall(r"\w+", " ".join(_JINJA.findall(texts.pop())))) - words
            words |= new
            texts += [macros[word] for word in new if word in macros]
        return words

    @cached_property
    def tests(self) -> list[Node]:
        """Its generic and unit tests, and the singular ones that read it and no table or view that is built from it."""
        return [each for each in self._readers_tests if self._is_own(each)]

    @property
    def others_tests(self) -> list[Node]:
        """The tests that read it, and judge another node."""
        return [each for each in self._readers_tests if not self._is_own(each)]

    @cached_property
    def _readers_tests(self) -> list[Node]:
        tests = [each for each in self.manifest["nodes"].values() if each["resource_type"] == "test"]
        tests += self.manifest.get("unit_tests", {}).values()
        enabled = (each for each in tests if each["config"].get("enabled", True))
        own_id = self.node["unique_id"]
        return [each for each in enabled if own_id in (*self._relations_read(each), each.get("attached_node"))]

    def _is_own(self, test: Node) -> bool:
        if test.get("test_metadata"):
            return bool(test.get("attached_node") == self.node["unique_id"])
        if test["resource_type"] == "unit_test":
            return self.node["unique_id"] in _parents(test) and self._descendants.isdisjoint(_parents(test))
        return self._descendants.isdisjoint(self._relations_read(test))

    def _relations_read(self, node: Node) -> set[str]:
        """Its parents. An ephemeral one becomes a part of its query, so that one's parents count in its place."""
        seen: set[str] = set()
        relations: set[str] = set()
        waiting = set(_parents(node))
        while waiting:
            seen.add(name := waiting.pop())
            parent = self.manifest["nodes"].get(name)
            if parent and parent["config"].get("materialized") == "ephemeral":
                waiting |= set(_parents(parent)) - seen
            else:
                relations.add(name)
        return relations

    @cached_property
    def _descendants(self) -> set[str]:
        found: set[str] = set()
        waiting = [self.node["unique_id"]]
        while waiting:
            children = set(self.manifest["child_map"].get(waiting.pop(), ())) - found
            found |= children
            waiting += children
        return found

    def _check(self, scratch: str) -> None:
        name, kind = self.node["name"], self.config["materialized"]
        if kind not in ("table", "incremental"):
            raise ContractError(
                f"The model {name} is materialized as '{kind}', so it has no rows of its own to hold back. Make it a "
                "table or incremental."
            )
        storing = [test for test in self.tests if test["config"].get("store_failures")]
        for node in (self.node, *storing):
            if node["schema"] != scratch:
                raise ContractError(
                    f"dbt would write {node['name']} to the schema '{node['schema']}' and not to a scratch schema, as "
                    f"the package {node['package_name']} has its own generate_schema_name. Move that macro to the "
                    "root project."
                )


def _parents(node: Node) -> Iterable[str]:
    parents: Iterable[str] = node["depends_on"].get("nodes", ())
    return parents
