"""The sequencer's output events and its position. Each has a time in seconds and a musical position in beats."""

import math
from dataclasses import dataclass
from typing import Literal

from vgmc.mood.types import Mood
from vgmc.score.harmony import Chord
from vgmc.score.notes import Bar, Style, Track


@dataclass(frozen=True, slots=True)
class MidiEvent:
    """A MIDI message, before routing assigns its port and channel."""

    seconds: float
    beat: float
    track: Track
    kind: Literal["on", "off", "control"]
    number: int  # pitch or controller
    value: int


@dataclass(frozen=True, slots=True, kw_only=True)
class PulseEvent:
    """The start of a passage. The tempo, the bar and `composed_mood` change only at these events."""

    seconds: float
    beat: float
    bpm: float
    bar: Bar | None
    bar_number: int  # 1-based count of the bars played
    composed_mood: Mood
    expression_mood: Mood  # drives velocity and the controllers
    vamp: bool = False  # the composer was late, so this passage repeats the previous bar
    is_bpm_provisional: bool = False  # a MIDI clock has just started, and its tempo is not measured yet
    style: Style = "band"  # selects the programs of a MIDI file
    # The marker texts that are in force, or None where they are disabled or unknown.
    chord_marker: str | None = None
    section_marker: str | None = None


@dataclass(frozen=True, slots=True)
class FinishedEvent:
    """The last note of the final passage has ended."""

    seconds: float
    beat: float


Event = MidiEvent | PulseEvent | FinishedEvent


@dataclass(frozen=True, slots=True)
class Position:
    """The playback position at time `seconds`."""

    seconds: float = 0.0
    beat: float = 0.0
    bpm: float = 120.0
    running: bool = False
    bar: Bar | None = None
    bar_number: int = 0

    def extrapolate(self, seconds: float) -> Position:
        """Return the position at time `seconds`, assuming a constant tempo. It is exact until the next pulse."""
        beat = self.beat + (seconds - self.seconds) * self.bpm / 60 if self.running else self.beat
        return Position(
            seconds=seconds, beat=beat, bpm=self.bpm, running=self.running, bar=self.bar, bar_number=self.bar_number
        )

    @property
    def pulse(self) -> int:
        """The 1-based counted beat within the bar: 6/8 has two."""
        if self.bar is None:
            return int(self.beat) % 4 + 1
        return int((self.beat - self.bar.start_beat + 1e-6) % self.bar.metre.beats / self.bar.metre.pulse_beats) + 1

    @property
    def chord(self) -> Chord | None:
        return self.bar.get_chord(self.beat) if self.bar else None

    @property
    def chord_symbol(self) -> str | None:
        """The current chord, spelt for the bar's key."""
        chord = self.chord
        return chord.format_symbol(self.bar.key) if chord and self.bar else None


def ceil_to_grid(beat: float, spacing: float, origin: float = 0.0) -> float:
    """Return the smallest `origin + n * spacing` that is at or after `beat`."""
    return origin + math.ceil((beat - origin) / spacing - 1e-9) * spacing


def get_next_barline(beat: float, bar: Bar | None) -> float:
    """Return the first bar line at or after `beat` in the metre of `bar`, or the next integer beat if it is None."""
    return ceil_to_grid(beat, bar.metre.beats, bar.start_beat) if bar else ceil_to_grid(beat, 1.0)
