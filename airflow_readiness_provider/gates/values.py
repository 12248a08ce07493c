"""Measured values as JSON and as text."""

from __future__ import annotations

import math
from datetime import date, time
from decimal import Decimal
from typing import Any

from pydantic import JsonValue

MAX_TEXT = 200


def to_json(value: Any) -> JsonValue:
    """JSON has no NaN or infinity, so these become text."""
    if value is None or isinstance(value, bool | int):
        return value
    if isinstance(value, float | Decimal):
        if not math.isfinite(value):
            return str(float(value))
        return int(value) if isinstance(value, Decimal) and value == int(value) else float(value)
    if isinstance(value, date | time):
        return value.isoformat()
    text = str(value)
    return text if len(text) <= MAX_TEXT else text[:MAX_TEXT] + "…"


def spell(value: Any) -> str:
    plain = to_json(value)
    if isinstance(plain, bool) or not isinstance(plain, int | float):
        return str(plain)
    return f"{plain:,}" if isinstance(plain, int) else f"{plain:,.12g}"
