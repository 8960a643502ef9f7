"""A score on a grid of 12 steps per beat, split into six parts by role: the format of training data and primers."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from vgmc.score.notes import STEPS_PER_BEAT, Metre, Note


class Part(IntEnum):
    """The five tracks, and the melody, which a pitched track plays in addition to its own part."""

    DRUMS = 0
    BASS = 1
    PIANO = 2
    GUITAR = 3
    STRINGS = 4
    MELODY = 5

    @classmethod
    def from_note(cls, note: Note) -> Part:
        return cls.MELODY if note.is_melody else cls[note.track.name]


# Kick, rim, snare, hats, toms, crash and ride: the General MIDI notes that drum plug-ins agree on.
KIT = (36, 37, 38, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 53)
NOTE = np.dtype(
    [("step", "i4"), ("part", "i2"), ("pitch", "i2"), ("steps", "i4"), ("velocity", "i2"), ("program", "i2")]
)


@dataclass(frozen=True, eq=False)
class QuantizedScore:
    notes: np.ndarray  # of NOTE, sorted by step, part and pitch
    metres: tuple[Metre, ...]  # one for each bar
    bpms: np.ndarray  # one for each bar

    @cached_property
    def barline_steps(self) -> np.ndarray:
        """The step of each bar line, including the final one."""
        return np.cumsum([0, *(metre.steps for metre in self.metres)])

    @cached_property
    def note_bar_indices(self) -> np.ndarray:
        return np.searchsorted(self.barline_steps, self.notes["step"], side="right") - 1

    @property
    def pitched_notes(self) -> np.ndarray:
        return self.notes[self.notes["part"] != Part.DRUMS]

    @property
    def seconds(self) -> float:
        return float(np.sum(np.diff(self.barline_steps) / STEPS_PER_BEAT * 60 / self.bpms))

    def slice_bars(self, start: int, stop: int) -> QuantizedScore:
        """Return bars `start` to `stop` (exclusive), with the notes that start in them, timed from step 0."""
        start_index, stop_index = np.searchsorted(self.note_bar_indices, [start, stop])
        notes = self.notes[start_index:stop_index].copy()
        notes["step"] -= self.barline_steps[start]
        return QuantizedScore(notes, self.metres[start:stop], self.bpms[start:stop])

    def with_notes(self, notes: np.ndarray) -> QuantizedScore:
        return replace(self, notes=notes[np.lexsort((notes["pitch"], notes["part"], notes["step"]))])

    def count_sounding_notes(self, part: Part | None = None) -> np.ndarray:
        """Return the number of notes of `part`, or of all pitched parts, by step and pitch class: [steps, 12]."""
        notes = self.pitched_notes if part is None else self.notes[self.notes["part"] == part]
        step_count = self.barline_steps[-1]
        starts = notes["step"] * 12 + notes["pitch"] % 12
        ends = np.minimum(notes["step"] + notes["steps"], step_count) * 12 + notes["pitch"] % 12
        deltas = np.bincount(starts, minlength=12 * step_count + 12) - np.bincount(ends, minlength=12 * step_count + 12)
        return deltas.reshape(-1, 12).cumsum(0)[:-1].astype(np.float32)

    def compute_chroma(self, divisions: int = 1, part: Part | None = None) -> np.ndarray:
        """Return each pitch class's duration in steps, by bar or half bar (`divisions` 2): [bars × divisions, 12]."""
        starts = self.barline_steps[:-1]
        if divisions == 2:
            starts = np.column_stack([starts, starts + [metre.second_chord_step for metre in self.metres]]).ravel()
        return np.add.reduceat(self.count_sounding_notes(part), starts)
