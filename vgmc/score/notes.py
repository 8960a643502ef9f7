"""Tracks, notes and bars. A beat is always a quarter note."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from vgmc.errors import UserError
from vgmc.score.harmony import Chord, Key

Style = Literal["band", "game", "cinematic", "ambient"]

STEPS_PER_BEAT = 12
MAX_BAR_STEPS = 84
PHRASE_BARS = 4
SUSTAIN_CC = 64
TEMPO_GLIDE_SECONDS = 1.5  # the default time constant of tempo changes


class Track(StrEnum):
    DRUMS = "drums"
    PIANO = "piano"
    STRINGS = "strings"
    BASS = "bass"
    GUITAR = "guitar"
    MELODY = "melody"  # exists only with `melody_track: separate`


DEFAULT_TRACKS: tuple[Track, ...] = tuple(track for track in Track if track != Track.MELODY)
CHANNELS = dict(zip(Track, (10, 1, 2, 3, 4, 5), strict=True))  # from 1
# General MIDI programs, from 0, in the order of Track. That of the drums selects a kit.
_STYLE_PROGRAM_ROWS: dict[Style, tuple[int, ...]] = {
    "band": (0, 0, 48, 33, 25, 73),  # standard kit, grand piano, strings, fingered bass, steel guitar, flute
    "game": (0, 1, 50, 38, 27, 80),  # standard kit, bright piano, synth strings, synth bass, clean guitar, square lead
    "cinematic": (16, 0, 48, 43, 46, 68),  # power kit, grand piano, strings, contrabass, harp, oboe
    "ambient": (0, 0, 89, 35, 24, 11),  # standard kit, grand piano, warm pad, fretless bass, nylon guitar, vibraphone
}
STYLE_PROGRAMS = {style: dict(zip(Track, row, strict=True)) for style, row in _STYLE_PROGRAM_ROWS.items()}
PROGRAMS = STYLE_PROGRAMS["band"]


@dataclass(frozen=True, slots=True)
class Note:
    track: Track
    pitch: int
    velocity: int
    start_beat: float
    beats: float
    is_melody: bool = False
    is_accent: bool = False  # part of a hit, which is not humanized


@dataclass(frozen=True, slots=True)
class Metre:
    numerator: int = 4
    denominator: int = 4

    @classmethod
    def parse(cls, text: str) -> Metre:
        match = re.fullmatch(r"\s*(\d{1,2})\s*/\s*(2|4|8|16)\s*", text)
        metre = cls(int(match[1]), int(match[2])) if match else None
        if metre is None or not STEPS_PER_BEAT <= metre.steps <= MAX_BAR_STEPS:
            raise UserError(f"{text!r} is not a metre of one to seven quarter notes. Write it like 4/4, 3/4 or 6/8.")
        return metre

    @property
    def steps(self) -> int:
        return self.numerator * 4 * STEPS_PER_BEAT // self.denominator

    @property
    def beats(self) -> float:
        return self.steps / STEPS_PER_BEAT

    @property
    def pulse_beats(self) -> float:
        """The duration of a pulse: a dotted quarter in 6/8, 9/8 and 12/8, and otherwise a quarter."""
        return 1.5 if self.denominator == 8 and self.numerator % 3 == 0 else 1.0

    @property
    def second_chord_step(self) -> int:
        """The step at which a bar's second chord starts: the first pulse at or after its middle."""
        pulse_steps = round(self.pulse_beats * STEPS_PER_BEAT)
        pulse_count = self.steps // pulse_steps
        return (pulse_count + 1) // 2 * pulse_steps if pulse_count > 1 else self.steps // 2

    def __str__(self) -> str:
        return f"{self.numerator}/{self.denominator}"


@dataclass(frozen=True, slots=True)
class Bar:
    number: int  # from 0
    start_beat: float
    metre: Metre
    key: Key
    chords: tuple[Chord | None, Chord | None]  # one for each half
    phrase_end_beat: float  # end of the phrase that contains this bar
    section: str | None = None  # the name of the section that contains this bar

    @property
    def end_beat(self) -> float:
        return self.start_beat + self.metre.beats

    def get_chord(self, beat: float) -> Chord | None:
        """Return the chord of the half that contains `beat`."""
        is_second_half = (beat + 1e-6 - self.start_beat) * STEPS_PER_BEAT >= self.metre.second_chord_step
        return self.chords[1 if is_second_half else 0]
