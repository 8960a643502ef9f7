"""The actions, and mappings from MIDI controls and OSC addresses to parameters and actions."""

import re
from dataclasses import dataclass
from typing import Any

from vgmc.errors import UserError
from vgmc.parsing import parse_number, parse_switch
from vgmc.redaction import quote_value, redact_secrets
from vgmc.settings.value_types import ValueType, suggest_name, to_text

ACTIONS = {
    "play": "Start the music",
    "stop": "Stop the music at once",
    "pause": "Pause or resume the video; the music continues",
    "end": "Play a cadence, then fall silent",
    "panic": "Send note-off for every sounding note",
    "release": "Release the override: follow the video again",
    "record": "Start or finish a take",
    "keep": "Save the last five minutes as a take",
    "loop": "Start or stop looping the current phrase",
    "vary": "Play something else from here on, in the same mood",
    "hit": "Play an accented chord on the next beat",
    "tap": "Tap the tempo: three taps or more, one on each beat",
    "prime": "Make this phrase, or the bars just played in, the primer",
    "teach": "Teach that scenes like this one have the override's mood",
    "unteach": "Undo the last example taught",
    "preset": "Switch to a preset, by name",
    "report": "Send every parameter and the presets' names over OSC",
}
_FIELDS = ("from", "to", "range", "invert")
_EXAMPLE = "Write it like {from: cc 1, to: arousal}."


@dataclass(frozen=True, slots=True)
class Control:
    """A MIDI `cc`, `note` or `program` with its number, or an OSC address with the number of an argument."""

    kind: str  # for OSC, the address
    number: int = 1
    channel: int | None = None  # from 1; None for any

    @classmethod
    def parse(cls, text: str) -> Control:
        if osc := re.fullmatch(r"(/[^\s]{1,255})(?:\s+([1-9]))?", text):
            return cls(osc[1], int(osc[2] or 1))
        midi = re.fullmatch(r"(cc|note|program)\s*(\d{1,3})(?:\s*(?:ch|channel)\s*(\d{1,2}))?", text.lower())
        if not midi or int(midi[2]) > 127 or not 1 <= int(midi[3] or 1) <= 16:
            raise UserError(
                f"{quote_value(text)} is not a control. Write an OSC address, or cc, note or program with a number "
                "from 0 to 127, as in /fader1, cc 74 or note 36 channel 10."
            )
        return cls(midi[1], int(midi[2]), int(midi[3]) if midi[3] else None)

    @property
    def is_osc(self) -> bool:
        return self.kind.startswith("/")

    def matches(self, other: Control) -> bool:
        return (self.kind, self.number) == (other.kind, other.number) and self.channel in (None, other.channel)

    def __str__(self) -> str:
        if self.is_osc:
            return self.kind if self.number == 1 else f"{self.kind} {self.number}"
        return f"{self.kind} {self.number}" + (f" channel {self.channel}" if self.channel else "")


@dataclass(frozen=True, slots=True)
class ControlMapping:
    control: Control
    target: str  # a parameter, an action, `va`, or a parameter or `preset` followed by the value to set on a press
    range: tuple[float, float] | None = None  # the values at the control's ends, in the parameter's units
    invert: bool = False


class MappingType(ValueType):
    """In YAML, a mapping. In text, `cc 1 -> arousal`, optionally followed by `0..0.5` and `inverted`."""

    def parse(self, value: object) -> ControlMapping:
        if isinstance(value, ControlMapping):
            return value
        fields = value if isinstance(value, dict) else _split_mapping_text(to_text(value))
        for name in fields:
            if name not in _FIELDS:
                raise UserError(f"a mapping has no {quote_value(name)}. {suggest_name(name, _FIELDS)}")
        if not fields.get("from") or not fields.get("to"):
            raise UserError(f"a mapping needs both from and to. {_EXAMPLE}")
        value_range = _parse_range(fields["range"]) if "range" in fields else None
        invert = parse_switch(to_text(fields.get("invert", "off")))
        return ControlMapping(
            Control.parse(to_text(fields["from"])), redact_secrets(to_text(fields["to"])), value_range, invert
        )

    def describe(self) -> str:
        return "a control and its target, like cc 1 -> arousal"

    def serialize(self, value: ControlMapping) -> dict[str, Any]:
        fields = (str(value.control), value.target, value.range and list(value.range), value.invert)
        return {name: field for name, field in zip(_FIELDS, fields, strict=True) if field}

    def format(self, value: ControlMapping) -> str:
        value_range = " {}..{}".format(*value.range) if value.range else ""
        return f"{value.control} -> {value.target}{value_range}{' inverted' if value.invert else ''}"


def _split_mapping_text(text: str) -> dict[str, str]:
    control, arrow, rest = text.partition("->")
    if not arrow:
        raise UserError(f"{quote_value(text)} is not a mapping. Write it like cc 1 -> arousal.")
    words = rest.split()
    fields = {"from": control}
    if words and words[-1] == "inverted":
        fields["invert"] = "on"
        words = words[:-1]
    if words and ".." in words[-1]:
        fields["range"] = words.pop()
    return fields | {"to": " ".join(words)}


def _parse_range(value: object) -> tuple[float, float]:
    bounds = value if isinstance(value, list) else to_text(value).split("..")
    if len(bounds) != 2:
        raise UserError(f"{quote_value(value)} is not a range. Write it like [0, 0.5].")
    return parse_number(to_text(bounds[0])), parse_number(to_text(bounds[1]))
