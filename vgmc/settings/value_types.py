"""The types of parameter values: how each is parsed, serialised, formatted and described."""

import difflib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from vgmc.errors import UserError
from vgmc.parsing import parse_number, parse_seconds, parse_switch
from vgmc.redaction import quote_value


def suggest_name(word: str, known_names: Iterable[str], fallback: str = "") -> str:
    """Return a sentence naming the closest of `known_names` to `word`, or else `fallback` or the full list."""
    names = tuple(known_names)
    matches = _find_close_matches(word.lower()[:100], names)
    return f"Did you mean {matches[0]}?" if matches else fallback or f"Choose from: {', '.join(names)}."


@lru_cache(maxsize=256)  # a misconfigured controller repeats a misspelling many times per second
def _find_close_matches(word: str, names: tuple[str, ...]) -> list[str]:
    return difflib.get_close_matches(word, names, n=1)


def to_text(value: object) -> str:
    """Convert a scalar to text, so that values from YAML, OSC and the command line are parsed by the same rules."""
    if isinstance(value, list | dict):
        raise UserError("it takes a single value, not a list.")
    return str(value).strip()


class ValueType:
    """`parse` accepts text, a YAML or OSC value, or its own result, and raises UserError for an invalid one."""

    def parse(self, value: object) -> Any:
        raise NotImplementedError

    def describe(self) -> str:
        raise NotImplementedError

    def serialize(self, value: Any) -> Any:
        """Return `value` as plain data for YAML."""
        return value

    def format(self, value: Any) -> str:
        """Return `value` as text that `parse` accepts."""
        return str(self.serialize(value))


@dataclass(frozen=True)
class NumberType(ValueType):
    minimum: float
    maximum: float
    unit: str = ""
    is_integer: bool = False

    def parse(self, value: object) -> float:
        text = to_text(value).lower().removesuffix(self.unit.lower())
        try:
            number = parse_seconds(text) if self.unit == "s" else parse_number(text)
        except UserError:
            number = None
        if number is None or not self.minimum <= number <= self.maximum or (self.is_integer and number % 1):
            expected = "a whole number" if self.is_integer else "a number"
            raise UserError(f"{quote_value(value)} is not {expected} from {self.describe()}.")
        return int(number) if self.is_integer else number

    def describe(self) -> str:
        return f"{self.minimum:g} to {self.maximum:g} {self.unit}".strip()

    def serialize(self, value: float) -> float:
        return value if value % 1 else int(value)

    def clip(self, number: float) -> float:
        """Return the valid value closest to `number`. Rounding removes the error of OSC's 32-bit floats."""
        clipped = min(self.maximum, max(self.minimum, number))
        return round(clipped) if self.is_integer else round(clipped, 4) + 0.0


class BooleanType(ValueType):
    choices = ("on", "off")

    def parse(self, value: object) -> bool:
        return parse_switch(to_text(value))

    def describe(self) -> str:
        return ", ".join(self.choices)

    def format(self, value: bool) -> str:
        return "on" if value else "off"


class ChoiceType(ValueType):
    def __init__(self, *choices: str) -> None:
        self.choices = choices

    def parse(self, value: object) -> str:
        word = to_text(value).lower()
        if word not in self.choices:
            raise UserError(f"there is no {quote_value(value)}. {suggest_name(word, self.choices)}")
        return word

    def describe(self) -> str:
        return ", ".join(self.choices)


@dataclass(frozen=True)
class TextType(ValueType):
    """One line of text, passed through `convert`. `str` must be the inverse of `convert`."""

    description: str
    convert: Callable[[str], Any] = str

    def parse(self, value: object) -> Any:
        text = to_text(value)
        is_unexpected_url = "://" in text and not isinstance(self, PathType)  # its password would be displayed
        if not text or re.search(r"[\0-\x1f\ufffd]", text) or len(text) > 4096 or is_unexpected_url:
            raise UserError(f"{quote_value(value)} is not {self.description}.")
        return self.convert(text)

    def describe(self) -> str:
        return self.description

    def serialize(self, value: Any) -> str:
        return str(value)


class NameType(TextType):
    """A name without a directory, such as a model's."""

    def parse(self, value: object) -> str:
        if not is_plain_name(to_text(value)):
            raise UserError(f"{quote_value(value)} is not {self.description}.")
        return to_text(value)


class ProgressionType(TextType):
    """Text, or a YAML list. Each item of a list is a bar, and may itself be a list of two chords."""

    def parse(self, value: object) -> Any:
        if isinstance(value, list):
            bars = [" ".join(map(to_text, bar)) if isinstance(bar, list) else to_text(bar) for bar in value]
            has_barlines = any(" " in bar for bar in bars) and "|" not in bars
            value = (" | " if has_barlines else " ").join(bars)
        elif isinstance(value, str):  # a YAML block scalar has a row of bars on each line
            value = (" | " if "|" in value else " ").join(line.strip() for line in value.strip().splitlines())
        return super().parse(value)


class PathType(TextType):
    """A name, a URL or a path. A preset stores a path relative to its own directory."""


def is_plain_name(text: str) -> bool:
    """Return whether `text` is a name with no directory part."""
    return re.fullmatch(r"\w[\w .+()'&-]{0,63}", text) is not None


@dataclass(frozen=True)
class ListType(ValueType):
    """A tuple of `item_type`. In text, commas separate the items and `off` is the empty tuple."""

    item_type: ValueType

    def parse(self, value: object) -> tuple[Any, ...]:
        items = value if isinstance(value, list | tuple) else to_text(value).split(",")
        enabled_items = (
            item for item in items if str(item).strip().lower() not in ("", "off", "none", "false", "null")
        )
        return tuple(dict.fromkeys(map(self.item_type.parse, enabled_items)))

    def describe(self) -> str:
        return f"off, or a list: {self.item_type.describe()}"

    def serialize(self, value: tuple[Any, ...]) -> list[Any]:
        return [self.item_type.serialize(item) for item in value]

    def format(self, value: tuple[Any, ...]) -> str:
        return ", ".join(self.item_type.format(item) for item in value) or "off"


class NoteMapType(ValueType):
    """Pairs of a MIDI note and its replacement, which is None to drop it. In YAML it may also be a mapping."""

    def parse(self, value: object) -> tuple[tuple[int, int | None], ...]:
        items = value.items() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
        texts = (f"{item[0]}={item[1]}" if isinstance(item, tuple) else to_text(item) for item in items)
        pairs: dict[int, int | None] = {}
        for text in filter(str.strip, re.split("[,;]", ",".join(texts).lower())):
            match = re.fullmatch(r"\s*(\d{1,3})\s*(?:=|:|->)\s*(?:(\d{1,3})|off|none|false)\s*", text)
            if not match or max(int(match[1]), int(match[2] or 0)) > 127:
                raise UserError(f"{quote_value(text.strip())} is not two notes from 0 to 127, like 36=60 or 42=off.")
            pairs[int(match[1])] = int(match[2]) if match[2] else None
        return tuple(sorted(pairs.items()))

    def describe(self) -> str:
        return "pairs of notes, like 36=60, 42=off"

    def serialize(self, value: tuple[tuple[int, int | None], ...]) -> str:
        return ", ".join(f"{note}={'off' if target_note is None else target_note}" for note, target_note in value)


class AxisRangesType(ValueType):
    """`((low, high), (low, high))`, from four numbers or from a range under each axis's name."""

    def parse(self, value: object) -> tuple[tuple[float, float], tuple[float, float]]:
        parts = [value.get("valence"), value.get("arousal")] if isinstance(value, dict) else value
        numbers = re.findall(r"-?\d*\.?\d+(?:e-\d+)?", str(parts).replace("..", " ").replace("−", "-"))
        if len(numbers) == 4:
            valence_min, valence_max, arousal_min, arousal_max = map(float, numbers)
            if -1 <= valence_min < valence_max <= 1 and -1 <= arousal_min < arousal_max <= 1:
                return (valence_min, valence_max), (arousal_min, arousal_max)
        raise UserError(f"{quote_value(value)} is not {self.describe()}.")

    def describe(self) -> str:
        return "a range for valence and one for arousal, like -0.2..0.4, 0..0.5"

    def serialize(self, value: tuple[tuple[float, float], ...]) -> str:
        return ", ".join(f"{low}..{high}" for low, high in value)


class RegionType(ValueType):
    """`(left, top, width, height)` as fractions of the frame. Text may give percentages."""

    def parse(self, value: object) -> tuple[float, ...]:
        parts = value if isinstance(value, list | tuple) else re.split(r"[\s,;]+", to_text(value))
        texts = [to_text(part) for part in parts]
        fractions = tuple(parse_number(text.rstrip("%")) / (100 if "%" in text else 1) for text in texts)
        if len(fractions) == 4:
            left, top, width, height = fractions
            if min(left, top) >= 0 and min(width, height) >= 0.01 and max(left + width, top + height) < 1.001:
                return fractions
        raise UserError(f"{quote_value(value)} is not a region of the frame. Give {self.describe()}.")

    def describe(self) -> str:
        return "left, top, width and height as fractions, like 0, 0.1, 1, 0.8"

    def serialize(self, value: tuple[float, ...]) -> str:
        return ", ".join(str(fraction).removesuffix(".0") for fraction in value)


_LOCAL_HOST = "127.0.0.1"


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Address:
        """Parse `HOST:PORT`, or `PORT` for localhost."""
        match = re.fullmatch(r"(?:([\w.-]{1,253})?:)?(\d{1,5})", text.strip())
        if not match or not 0 < int(match[2]) < 2**16:
            raise UserError(
                f"{quote_value(text)} is not an address. Write HOST:PORT or PORT, with a port from 1 to 65535."
            )
        return cls(match[1] or _LOCAL_HOST, int(match[2]))

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


DEFAULT_OSC_IN = Address(_LOCAL_HOST, 9001)
DEFAULT_OSC_OUT = Address(_LOCAL_HOST, 9000)


_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MINUTES_PER_DAY = 24 * 60
_RANGE_SEPARATOR = r" ?(?:-|–|—|\bto\b) ?"
_TIME = r"(\d\d?)(?:[:.]([0-5]\d))? ?(am|pm)?"
_OPENING_HOURS = re.compile(
    rf"(?:([a-z]{{3,}})(?:{_RANGE_SEPARATOR}([a-z]{{3,}}))?:? )?{_TIME}{_RANGE_SEPARATOR}{_TIME}"
)


@dataclass(frozen=True, kw_only=True)
class OpeningHours:
    """Such as `Tue-Sun 10:00-18:00`. A range that passes midnight belongs to the day on which it starts."""

    first_day: int  # Monday is 0
    day_count: int
    start_minute: int
    duration_minutes: int

    @classmethod
    def parse(cls, text: str) -> OpeningHours:
        match = _OPENING_HOURS.fullmatch(" ".join(text.lower().split()))
        if not match:
            raise UserError(f"{quote_value(text)} is not a range of hours, like 10:00-18:00 or Tue-Sun 10:00-18:00.")
        first_day, last_day = (_parse_day(match[1]), _parse_day(match[2] or match[1])) if match[1] else (0, 6)
        start_minute = _parse_minute(*match.group(3, 4, 5))
        end_minute = _parse_minute(*match.group(6, 7, 8))
        if bool(match[5]) != bool(match[8]) or (
            not match[5] and 0 < end_minute < start_minute < 13 * 60 and match[6][0] != "0"
        ):
            raise UserError(f"{text!r} is ambiguous between am and pm. Use the 24-hour clock, like 09:00-17:00.")
        return cls(
            first_day=first_day,
            day_count=(last_day - first_day) % 7 + 1,
            start_minute=start_minute % _MINUTES_PER_DAY,
            duration_minutes=(end_minute - start_minute - 1) % _MINUTES_PER_DAY + 1,
        )

    def contains(self, moment: datetime) -> bool:
        minute_of_week = (moment.weekday() * 24 + moment.hour) * 60 + moment.minute
        day, elapsed_minutes = divmod(minute_of_week - self.start_minute, _MINUTES_PER_DAY)
        return (day - self.first_day) % 7 < self.day_count and elapsed_minutes < self.duration_minutes

    def __str__(self) -> str:
        names = dict.fromkeys(
            _DAY_NAMES[day % 7][:3].title() for day in (self.first_day, self.first_day + self.day_count - 1)
        )
        minutes = (self.start_minute, (self.start_minute + self.duration_minutes) % _MINUTES_PER_DAY)
        times = "-".join(f"{minute // 60:02}:{minute % 60:02}" for minute in minutes)
        return times if (self.first_day, self.day_count) == (0, 7) else f"{'-'.join(names)} {times}"


def _parse_day(word: str) -> int:
    for number, name in enumerate(_DAY_NAMES):
        if name.startswith(word):
            return number
    raise UserError(f"{quote_value(word)} is not a day. Use Mon, Tue, Wed, Thu, Fri, Sat or Sun.")


def _parse_minute(hour: str, minute: str | None, meridiem: str | None) -> int:
    total = int(hour) * 60 + int(minute or 0)
    if total > _MINUTES_PER_DAY or (meridiem and not 1 <= int(hour) <= 12):
        raise UserError(f"{hour}:{minute or '00'}{meridiem or ''} is not a time of day. Use 00:00 to 24:00.")
    if not meridiem:
        return total
    return total % (12 * 60) + (12 * 60 if meridiem == "pm" else 0)
