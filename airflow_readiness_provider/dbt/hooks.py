"""Keeps a model's hooks from writing to production: by their text beforehand, and by their locks before dbt commits."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.quoting import literal
from airflow_readiness_provider.sql.names import TableName

Hooks = Literal["check", "skip", "run"]
STRAY_WRITE = "the staged build wrote outside its scratch schema"

_THIS = re.compile(r"\{\{-?\s*this\s*-?\}\}")
_VALUE = re.compile(r"\{\{-?\s*((var|env_var|ref|source)\([^(){}]*\)|(this|target)\.\w+)\s*-?\}\}")
_BRANCH = re.compile(r"\{%-?\s*(if\s+(not\s+)?is_incremental\(\)|else|endif)\s*-?%\}")
_ON_THIS = re.compile(
    r"set\s.*"
    r"|alter\s+table\s+<this>\s+(add|alter|drop|enable|force|replica|set\s*\().*"
    r"|(delete\s+from|update|insert\s+into|truncate(\s+table)?|analy[sz]e|vacuum(\s+\w+)*|cluster|comment\s+on\s+table"
    r"|(create\s+(unique\s+)?index|create\s+policy|grant|revoke)\b[^<]*\bon(\s+table)?)\s+<this>(?!\s*,)([\s(].*)?",
    re.IGNORECASE | re.DOTALL,
)


def is_confined(hook: str) -> bool:
    """Whether the text alone shows that each of the hook's statements changes `{{ this }}` and nothing else."""
    text = _VALUE.sub("value", _THIS.sub("<this>", hook))
    statements = [each.strip() for each in _BRANCH.sub(";", text).split(";")]
    if any("{{" in each or "{%" in each for each in statements):
        return False
    return all(_ON_THIS.fullmatch(each) for each in statements if each)


def hooks_of(model: Mapping[str, Any]) -> list[str]:
    config = model["config"]
    return [each["sql"] for each in (*config.get("pre-hook", ()), *config.get("post-hook", ()))]


def hooks_to_skip(model: Mapping[str, Any], choice: Hooks, production: TableName) -> list[str]:
    """The hooks to leave out. Raises ContractError for one that may neither run nor be left out."""
    doubtful = [hook for hook in hooks_of(model) if not is_confined(hook)]
    if choice == "skip":
        return doubtful
    for hook in doubtful:
        named = f"The hook `{' '.join(hook.split())[:200]}` of the model {model['name']}"
        if names_table(hook, production):
            raise ContractError(
                f"{named} names {production.plain}, which only the publish may change. Write {{{{ this }}}} in its "
                "place, or pass hooks='skip' to leave the hook out."
            )
        if choice == "check":
            raise ContractError(
                f"{named} may change production before the tests have passed. Pass hooks='skip' to leave it out, or "
                "hooks='run' if it is safe beside a build that may never go live."
            )
    return []


def names_table(sql: str, table: TableName) -> bool:
    """Whether the text has the table's name with its schema, quoted or not."""
    parts = (f'"?{re.escape(each)}"?' for each in (*table.place[-1:], table.name))
    return re.search(r"(?<![\w$])" + r"\s*\.\s*".join(parts) + r"(?![\w$])", sql, re.IGNORECASE) is not None


def guard_sql(scratch: str, choice: Hooks, production: TableName) -> str:
    """A statement that fails, and so undoes its transaction, if that holds the lock of a write where it must not."""
    forbidden = f"nspname not in ({literal(scratch)}, 'pg_catalog') and relpersistence <> 't'"
    if choice == "run":
        forbidden = f"nspname = {literal(production.place[-1])} and relname = {literal(production.name)}"
    written = (
        "select nspname || '.' || relname from pg_locks join pg_class c on c.oid = relation "
        "join pg_namespace n on n.oid = relnamespace where pid = pg_backend_pid() and relkind in ('r', 'p', 'v', 'm') "
        f"and mode in ('RowExclusiveLock', 'AccessExclusiveLock') and {forbidden} limit 1"
    )
    refuse = f"raise exception using message = {literal(f'{STRAY_WRITE}, to ')} || written"
    return "do " + literal(f"declare written text := ({written}); begin if written > '' then {refuse}; end if; end")
