"""Numbers as spreadsheets write them: 1234.5, 1,234.5, 1.234,5, 1 234,5 and 1.2345E+03."""

from __future__ import annotations

import re

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-"}
TRUTHS = {"false": 0.0, "true": 1.0}


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    separator = f"[{thousands} '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}]"
    grouped = rf"[1-9]\d{{0,2}}(?P<separator>{separator})\d{{3}}(?:(?P=separator)\d{{3}})*"
    plain = rf"(?:\d+(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"
    return re.compile(rf"[+-]?(?:{plain}|{grouped}(?:[{decimal}]\d+)?)", re.ASCII)


_PATTERNS = {".": _pattern(".", thousands=","), ",": _pattern(",", thousands=".")}


def parse(text: str, decimal: str) -> float | None:
    """The value of a cell with this decimal mark, or None if it is no number."""
    text = text.replace("\N{MINUS SIGN}", "-")
    match = _PATTERNS[decimal].fullmatch(text)
    if match is None:
        return None
    if match["separator"]:
        text = text.replace(match["separator"], "")
    return float(text.replace(decimal, "."))


def is_number(text: str) -> bool:
    return parse(text, ".") is not None or parse(text, ",") is not None


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING


def is_value(text: str) -> bool:
    """Whether a feature can be read from this cell."""
    return is_number(text) or text.lower() in TRUTHS


def is_gap(text: str) -> bool:
    """As `is_missing`, with the spellings that could be a class's name and so only count among numbers."""
    return is_missing(text) or text.lower() in ("none", "<na>", "-nan", ".", "--", "#div/0!", "#value!")
