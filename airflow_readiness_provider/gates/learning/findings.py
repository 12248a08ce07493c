"""What moved, in words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

MAX_SHOWN = 8


@dataclass(frozen=True)
class Finding:
    """One sentence. `with_values` is the same with values of rows in it, where it has any."""

    words: str
    with_values: str | None = None


def in_words(findings: Sequence[Finding], *, with_values: bool = True) -> str:
    sentences = [(with_values and each.with_values) or each.words for each in findings[:MAX_SHOWN]]
    if rest := len(findings[MAX_SHOWN:]):
        sentences.append(f"{rest:,} more {'columns' if rest > 1 else 'column'} moved")
    return ". ".join(sentences)


def column(name: str) -> str:
    shown = (each if each.isprintable() else repr(each)[1:-1] for each in name.replace("`", "'"))
    return f"`{''.join(shown)}`"


def quoted(value: str) -> str:
    """In backticks too, as it may hold a full stop."""
    return column(f"'{value}'")


def percent(share: float, *, in_words: bool = True) -> str:
    if share < 5e-6:
        return "none" if in_words else "0%"
    if share > 1 - 5e-6:
        return "all" if in_words else "100%"
    # Two digits, of the share or of what it lacks.
    places = max(1 - math.floor(math.log10(100 * min(share, 1 - share))), 0)
    return f"{float(f'{100 * share:.{places}f}'):g}%"


def about(number: float) -> str:
    """To four digits, and a whole number in full."""
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:.4g}"
