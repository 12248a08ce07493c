"""Finds the marks of a template in a contract's texts, where nothing would fill them in."""

import re

# Only Airflow's own variables count: other double braces are as likely to be JSON, an array or a text to match.
_VARIABLES = (
    r"(?:(?:prev|next|yesterday|tomorrow)_)?(?:ds|ts|execution_date|logical_date|data_interval_(?:start|end))"
    r"(?:_nodash(?:_with_tz)?|_success)?|partition(?:_key|_date|_start|_end)?"
    r"|params|var|conn|macros|dag|dag_run|run_id|task|task_instance|ti"
)
_JINJA = re.compile(rf"\{{\{{-?\s*(?:{_VARIABLES})\s*(?:\}}\}}|[.|(\[+-])|\{{%-?\s*(?:if|for|set)\s")
_PLACEHOLDER = re.compile(r"\{(?:partition\}|(?:start|end):%)")
_QUOTED_OR_COMMENT = re.compile(r"""('[^']*'|"[^"]*")|--[^\n]*|/\*.*?(?:\*/|\Z)""", re.DOTALL)


def jinja_in(text: str) -> str | None:
    """The first Jinja expression or statement, for a message."""
    return _shown(_JINJA.search(text))


def template_in(text: str) -> str | None:
    """The first piece of Jinja, or else the first of the placeholders that a path may hold."""
    return jinja_in(text) or _shown(_PLACEHOLDER.search(text))


def template_in_sql(sql: str) -> str | None:
    return template_in(_QUOTED_OR_COMMENT.sub(lambda found: found[1] or " ", sql))


def not_filled_in(
    template: str, instead: str = "partition_key, partition_start or partition_end, with no quotes"
) -> str:
    return f"{template} is not filled in here, and would be taken as plain text. Write {instead}."


def _shown(found: re.Match[str] | None) -> str | None:
    if found is None:
        return None
    rest = found.string[found.start() :][:60]
    whole = re.match(r".*?\}+", rest)
    return whole[0] if whole else rest
