"""The beat grid: a song's timing points, and the steps on which notes may start."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

PHASE_TWELFTHS = np.array([0, 3, 4, 6, 8, 9])  # step offsets in twelfths of a beat: sixteenths and triplet eighths
MIN_BPM = 20
MAX_BPM = 400


@dataclass(frozen=True)
class Tempo:
    """An osu! timing point, which defines the grid until the next one."""

    seconds: float
    bpm: float
    beats_per_bar: int = 4
    beat_index: int = 0  # within its bar


@dataclass(frozen=True, eq=False, kw_only=True)
class GridSteps:
    """Parallel arrays with one element per grid step."""

    seconds: np.ndarray
    beat_indices: np.ndarray  # within the bar
    phases: np.ndarray  # indices into PHASE_TWELFTHS
    bpms: np.ndarray

    def __len__(self) -> int:
        return len(self.seconds)

    def __getitem__(self, index: slice | np.ndarray) -> GridSteps:
        return GridSteps(**{name: array[index] for name, array in vars(self).items()})

    def find_nearest(self, seconds: np.ndarray) -> np.ndarray:
        """Return the index of the step nearest to each of `seconds`."""
        return np.searchsorted((self.seconds[1:] + self.seconds[:-1]) / 2, seconds)


def shift_to_first_bar(tempo: Tempo) -> Tempo:
    """Move `tempo` by whole bars to the audio's first bar line, which may be up to 50 ms before its start."""
    bar_seconds = tempo.beats_per_bar * 60 / tempo.bpm
    return replace(tempo, seconds=tempo.seconds - (tempo.seconds + 0.05) // bar_seconds * bar_seconds)


def build_steps(tempos: Sequence[Tempo], duration_seconds: float) -> GridSteps:
    """Return every step between the first of `tempos` and `duration_seconds`, excluding negative times."""
    segments = []
    stops = [min(tempo.seconds, duration_seconds) for tempo in tempos[1:]] + [duration_seconds]
    for tempo, stop in zip(tempos, stops, strict=True):
        beat_seconds = 60 / tempo.bpm
        beat_range = np.arange(max(0, -tempo.seconds // beat_seconds), (stop - tempo.seconds) // beat_seconds + 1)
        beats = np.repeat(beat_range, len(PHASE_TWELFTHS))
        phases = np.arange(len(beats)) % len(PHASE_TWELFTHS)
        times = tempo.seconds + (beats + PHASE_TWELFTHS[phases] / 12) * beat_seconds
        beat_indices = (beats + tempo.beat_index) % tempo.beats_per_bar
        columns = np.stack([times, beat_indices, phases, np.full(len(times), tempo.bpm)])
        segments.append(columns[:, (times > -1e-6) & (times < stop - 0.005)])
    times, beat_indices, phases, bpms = np.concatenate(segments, 1)
    return GridSteps(
        seconds=times, beat_indices=beat_indices.astype(np.int64), phases=phases.astype(np.int64), bpms=bpms
    )
