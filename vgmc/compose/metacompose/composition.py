"""A composition: eight bars of chords, melody and accompaniment, in scale degrees, with no key, mode or tempo."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vgmc.compose.metacompose.rhythm import Rhythm
from vgmc.score.notes import Metre

BAR_COUNT = 8
# Indices into the chord's notes, from the lowest.
_ARPEGGIOS = (
    (0, 1, 2, 3, 4, 3, 2, 1),
    (0, 2, 1, 2, 3, 2, 1, 2),
    (0, 2, 3, 4, 2, 3, 1, 2),
    (0, 1, 2, 1, 3, 1, 2, 1),
    (3, 2, 1, 0, 2, 1, 3, 2),
    (0, 3, 1, 3, 2, 3, 1, 3),
    (0, 2, 4, 1, 3, 2, 4, 3),
)
# Indices into (root, fifth, octave).
_BASS_LINES = ((0, 0, 1, 0), (0, 1, 2, 1), (0, 0, 0, 2), (0, 2, 1, 2), (0, 0, 2, 0, 1))
TONIC, SUPERTONIC, MEDIANT, SUBDOMINANT, DOMINANT, SUBMEDIANT = range(6)
# A chord is its root's scale degree. These weigh the transition from each row's chord to each column's.
TRANSITION_WEIGHTS = np.array(
    [
        [0, 2, 1, 3, 2, 3, 1],
        [0.5, 0, 1.5, 1, 4, 0.5, 0],
        [0, 1, 0, 3, 0, 3, 0],
        [2, 2, 0.5, 0, 3, 0, 1],
        [3, 0, 1, 1, 0, 3, 0],
        [0, 3, 1, 3, 1.5, 0, 1],
        [2, 0, 2, 0, 0, 1, 0],
    ]
)
_BACKTRACKING_WEIGHT = 0.2  # scales a return to the previous chord, so that walks do not oscillate


@dataclass(frozen=True)
class Accompaniment:
    arpeggio: tuple[int, ...]
    bass_line: tuple[int, ...]
    rotation: float  # from 0 to 1: which rotation of each Euclidean rhythm it prefers
    density_offset: float  # from -1 to 1: an onset fewer or more than arousal asks for

    @classmethod
    def sample(cls, rng: np.random.Generator) -> Accompaniment:
        arpeggio, bass_line = (patterns[rng.integers(len(patterns))] for patterns in (_ARPEGGIOS, _BASS_LINES))
        return cls(arpeggio, bass_line, rng.random(), rng.uniform(-1, 1))


@dataclass(frozen=True, kw_only=True)
class Composition:
    metre: Metre
    form: str  # a letter for each bar; those that share one share a motif
    chords: tuple[tuple[int, int], ...]  # for each half of each bar
    rhythms: tuple[Rhythm, ...]  # of the melody, for each bar
    melody: tuple[int, ...]  # scale degrees, with the tonic as 0 and 7
    accompaniment: Accompaniment

    @cached_property
    def onsets(self) -> np.ndarray:
        """The step of each melody note, from the start of the composition."""
        return np.array([bar * self.metre.steps + step for bar, rhythm in enumerate(self.rhythms) for step in rhythm])

    def get_note_slice(self, bar: int) -> slice:
        start = sum(len(rhythm) for rhythm in self.rhythms[:bar])
        return slice(start, start + len(self.rhythms[bar]))


def sample_progression(
    first: int, last: int, move_count: int, temperature: float, rng: np.random.Generator
) -> list[int]:
    """Sample a random walk from chord `first` that reaches `last` in exactly `move_count` moves (at least 2)."""
    probabilities = TRANSITION_WEIGHTS ** (1 / temperature)
    probabilities /= probabilities.sum(1, keepdims=True)
    chords = [first]
    for remaining_count in reversed(range(move_count)):
        weights = probabilities[chords[-1]] * np.linalg.matrix_power(probabilities, remaining_count)[:, last]
        weights[chords[-2:-1]] *= _BACKTRACKING_WEIGHT
        chords.append(int(rng.choice(len(TRANSITION_WEIGHTS), p=weights / weights.sum())))
    return chords


def is_in_chord(degrees: np.ndarray, roots: np.ndarray | int) -> np.ndarray:
    """Return whether each of `degrees`, in any octave, is the root, third or fifth of the chord on `roots`."""
    intervals = (degrees - roots) % 7
    return (intervals % 2 == 0) & (intervals < 6)
