"""Parsers for numbers, times and switches as users type them. Each raises UserError for invalid text."""

import math
import re
from contextlib import suppress

from vgmc.errors import UserError
from vgmc.redaction import quote_value, redact_secrets

_TRUE_WORDS = ("1", "1.0", "on", "true", "yes", "y", "x")
_FALSE_WORDS = ("0", "0.0", "off", "false", "no", "n")
_ASCII_PUNCTUATION = str.maketrans("\u2212\u2013\uff0d\uff0b\uff0e\uff1a", "---+.:")  # minus, en dash, full-width forms


def parse_number(text: str) -> float:
    """Parse a finite number with a decimal point or comma."""
    try:
        number = float(text.translate(_ASCII_PUNCTUATION).replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise UserError(f"{quote_value(text)} is not a number. Write it like 0.5 or -1.")
    return number


def parse_seconds(text: str) -> float:
    """Parse `75.5`, `75.5 s`, `1:15.5` or `0:01:15.5`."""
    normalized = text.translate(_ASCII_PUNCTUATION).strip()
    match = re.fullmatch(r"(?:(?:(\d{1,4}):)?(\d{1,6}):)?(\+?[\d.,]+(?:[eE][-+]?\d+)?)\s*s?", normalized)
    if not match:
        raise UserError(f"{quote_value(text)} is not a time. Write seconds from the start, like 75.5 or 1:15.5.")
    return int(match[1] or 0) * 3600 + int(match[2] or 0) * 60 + parse_number(match[3])


def parse_duration(value: str | float | None) -> float | None:
    if value is None:
        return None
    with suppress(UserError):
        if (seconds := parse_seconds(str(value))) >= 0.1:
            return seconds
    raise UserError(
        f"--duration {redact_secrets(str(value))} is not a duration. Give 0.1 seconds or more, like 90 or 1:30."
    )


def parse_switch(text: str) -> bool:
    word = text.strip().lower()
    if word not in _TRUE_WORDS + _FALSE_WORDS:
        raise UserError(f"{quote_value(text)} is neither on nor off. Write 1 or 0.")
    return word in _TRUE_WORDS
