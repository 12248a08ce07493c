"""Parts of messages: suggestions, short lists of keys, and marks around words that may quote a row."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_MARKED = re.compile("«[^»]*(»|$)")


def may_quote_rows(text: str) -> str:
    """Mark an engine's own words about a value, which may quote a row. The marks outlast any wrapping."""
    return "«" + text.replace("«", "<").replace("»", ">") + "»"


def without_quotes(message: str) -> str:
    """The message without what `may_quote_rows` has marked in it."""
    return _MARKED.sub("(the engine's words are left out, as they may quote a row)", message)


def mentions(text: str, names: Iterable[str]) -> bool:
    """Whether one of the lower-case `names` stands in the text as a whole word."""
    return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text.lower()) for name in names)


def suggest(word: str, known: Iterable[str]) -> str:
    """The nearest known word as a question, or the whole list when none is near."""
    spellings = {name.lower(): name for name in known}
    if near := get_close_matches(word.lower(), spellings, n=1):
        return f"Did you mean '{spellings[near[0]]}'?"
    return f"Known: {', '.join(spellings.values()) or 'none'}."


def without_columns(table: str) -> str:
    return f"Input '{table}' is empty and has no file that names its columns. List them in format.types."


def format_keys(keys: list[str] | tuple[str, ...], *, span: bool = False) -> str:
    """A few keys in full, and many in short."""
    if span and len(keys) > 1:
        return f"{keys[0]}..{keys[-1]}"
    return ", ".join(keys[:3]) + (f" and {len(keys) - 3} more" if len(keys) > 3 else "")
