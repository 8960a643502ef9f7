"""A score's tempos and bar lines, and the conversions between seconds and beats."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

from vgmc.score.notes import STEPS_PER_BEAT, Metre

SYNC_TOLERANCE_SECONDS = 0.016  # under one frame at 60 frames per second
MIN_BAR_UNIT_BEATS = 1 / 16  # a 64th note, the shortest unit of a time signature that DAWs accept
_EPSILON_BEATS = 1e-6
_get_beat = attrgetter("beat")


@dataclass(frozen=True, slots=True)
class TempoChange:
    beat: float
    seconds: float
    bpm: float


@dataclass(frozen=True, slots=True)
class Section:
    """Bars of `metre` from `beat` on. The next section may truncate the last one."""

    beat: float
    metre: Metre


@dataclass(frozen=True, slots=True)
class BarSpan:
    start_beat: float
    end_beat: float
    metre: Metre

    @property
    def dropped_beats(self) -> float:
        """How much shorter than its metre the bar is."""
        return self.start_beat + self.metre.beats - self.end_beat


@dataclass(frozen=True)
class TempoMap:
    """Both lists are sorted, and start at beat 0."""

    tempos: list[TempoChange]
    sections: list[Section]

    def get_tempo(self, beat: float) -> TempoChange:
        return self.tempos[max(0, bisect_right(self.tempos, beat + _EPSILON_BEATS, key=_get_beat) - 1)]

    def get_tempo_beats(self, bar: BarSpan) -> list[float]:
        """Return the beats in `bar` at which the tempo changes, after its bar line."""
        start, stop = (bisect_right(self.tempos, beat, key=_get_beat) for beat in (bar.start_beat, bar.end_beat))
        return [tempo.beat for tempo in self.tempos[start:stop]]

    def convert_to_seconds(self, beat: float) -> float:
        tempo = self.get_tempo(beat)
        return tempo.seconds + (beat - tempo.beat) * 60 / tempo.bpm

    def convert_to_beat(self, seconds: float) -> float:
        tempo = self.tempos[max(0, bisect_right(self.tempos, seconds, key=attrgetter("seconds")) - 1)]
        return tempo.beat + (seconds - tempo.seconds) * tempo.bpm / 60

    def snap_to_barline(self, seconds: float) -> float:
        """Return the beat at `seconds`, or a bar line that lies within the tolerance of a planned one."""
        beat = self.convert_to_beat(seconds)
        bar = self.find_bar(beat)
        barline_beat = min((bar.start_beat, bar.end_beat), key=lambda barline_beat: abs(barline_beat - beat))
        bpm = self.get_tempo(barline_beat - MIN_BAR_UNIT_BEATS).bpm
        tolerance_seconds = max(SYNC_TOLERANCE_SECONDS, MIN_BAR_UNIT_BEATS / 2 * 60 / bpm) + 1e-3
        return barline_beat if abs(self.convert_to_seconds(barline_beat) - seconds) <= tolerance_seconds else beat

    def snap_to_step(self, seconds: float) -> float:
        """Return the beat nearest to `seconds` at which a composer can start a note."""
        beat = self.snap_to_barline(seconds)
        bar = self.find_bar(beat)
        return min(bar.end_beat, bar.start_beat + round((beat - bar.start_beat) * STEPS_PER_BEAT) / STEPS_PER_BEAT)

    def find_next_section_beat(self, beat: float) -> float:
        """Return the start of the first section after `beat`, or infinity."""
        index = bisect_right(self.sections, beat + _EPSILON_BEATS, key=_get_beat)
        return self.sections[index].beat if index < len(self.sections) else math.inf

    def find_bar(self, beat: float) -> BarSpan:
        section = self.sections[max(0, bisect_right(self.sections, beat + _EPSILON_BEATS, key=_get_beat) - 1)]
        bar_beats = section.metre.beats
        start_beat = section.beat + (beat + _EPSILON_BEATS - section.beat) // bar_beats * bar_beats
        return BarSpan(start_beat, min(start_beat + bar_beats, self.find_next_section_beat(beat)), section.metre)

    def iter_bars(self) -> Iterator[BarSpan]:
        """Yield every bar from beat 0, without end."""
        bar = self.find_bar(0.0)
        while True:
            yield bar
            bar = self.find_bar(bar.end_beat)
