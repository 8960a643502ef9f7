"""Passages scheduled for playback, and the timeline on which they can be replaced or repeated."""

from dataclasses import dataclass, replace

from vgmc.mood.types import Mood
from vgmc.score.harmony import Chord
from vgmc.score.notes import TEMPO_GLIDE_SECONDS, Bar, Note

_EPSILON_BEATS = 1e-6  # triplets are not exact as floats


@dataclass(frozen=True, slots=True)
class ScheduledPassage:
    """The notes that start in [start_beat, end_beat). It replaces whatever was scheduled for that span."""

    start_beat: float
    end_beat: float
    notes: tuple[Note, ...]
    bpm: float
    bar: Bar | None
    mood: Mood
    final: bool = False
    glide_seconds: float = TEMPO_GLIDE_SECONDS  # time constant of the change to `bpm`; 0 applies it immediately
    forced_chord: Chord | None = None  # the chord that the request imposed on it
    can_start_late: bool = False  # the first passage of a change, whose first notes are played late rather than dropped

    def slice(self, start_beat: float, end_beat: float) -> ScheduledPassage:
        start = max(start_beat, self.start_beat)
        end = min(end_beat, self.end_beat)
        notes = tuple(note for note in self.notes if start <= note.start_beat + _EPSILON_BEATS < end)
        return replace(self, start_beat=start, end_beat=end, notes=notes, final=self.final and end == self.end_beat)

    def shift(self, beats: float) -> ScheduledPassage:
        if not beats:
            return self
        notes = tuple(replace(note, start_beat=note.start_beat + beats) for note in self.notes)
        bar = self.bar and shift_bar(self.bar, beats)
        return replace(self, start_beat=self.start_beat + beats, end_beat=self.end_beat + beats, notes=notes, bar=bar)


def shift_bar(bar: Bar, beats: float) -> Bar:
    return replace(bar, start_beat=bar.start_beat + beats, phrase_end_beat=bar.phrase_end_beat + beats)


class PassageTimeline:
    """Non-overlapping passages, sorted by start beat."""

    def __init__(self) -> None:
        self.passages: list[ScheduledPassage] = []

    def splice(self, passage: ScheduledPassage) -> None:
        """Replace the span of `passage` with it. A final passage also removes everything after it."""
        later = [old for old in self.passages if old.end_beat > passage.end_beat + _EPSILON_BEATS and not passage.final]
        self.truncate(passage.start_beat)
        self.passages += [passage, *(old.slice(passage.end_beat, old.end_beat) for old in later)]

    def truncate(self, beat: float) -> None:
        """Drop everything from `beat` on."""
        while self.passages and self.passages[-1].start_beat > beat - _EPSILON_BEATS:
            self.passages.pop()
        if self.passages and self.passages[-1].end_beat > beat + _EPSILON_BEATS:
            self.passages[-1] = self.passages[-1].slice(self.passages[-1].start_beat, beat)

    def drop_before(self, beat: float) -> None:
        """Drop the passages that end before `beat`, except the last passage."""
        while len(self.passages) > 1 and self.passages[0].end_beat < beat:
            del self.passages[0]

    def find_unfinished(self, beat: float) -> ScheduledPassage | None:
        """Return the first passage that ends after `beat`."""
        return next((passage for passage in self.passages if passage.end_beat > beat + _EPSILON_BEATS), None)

    def get_first_from(self, beat: float) -> ScheduledPassage | None:
        """Return the first passage that ends after `beat`, without its part before `beat`."""
        passage = self.find_unfinished(beat)
        return passage and passage.slice(beat, passage.end_beat)

    def get_at(self, beat: float) -> ScheduledPassage | None:
        """Return the remainder of the passage that contains `beat`."""
        passage = self.get_first_from(beat)
        return passage if passage and passage.start_beat <= beat + _EPSILON_BEATS else None

    def get_last_before(self, beat: float) -> ScheduledPassage | None:
        """Return the last passage that starts before `beat`."""
        return next((old for old in reversed(self.passages) if old.start_beat < beat - _EPSILON_BEATS), None)

    def repeat_at(self, beat: float, period_beats: float) -> ScheduledPassage | None:
        """Return the passage at `beat - period_beats`, shifted to `beat`."""
        passage = self.get_at(beat - period_beats)
        return passage and replace(passage.shift(period_beats), final=False)
