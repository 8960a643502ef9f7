"""Transposes a quantized score to the tonic C, and estimates its chords there."""

import numpy as np

from vgmc.score.harmony import MODE_TONES, estimate_bar_keys, match_chords
from vgmc.score.quantized import Part, QuantizedScore


def compute_transposition[T: (int, np.ndarray)](tonic: T) -> T:
    """Return the semitones from C to the pitch class `tonic`, from -5 to 6."""
    return (tonic + 5) % 12 - 5


def transpose_to_c(score: QuantizedScore, keys: np.ndarray | None = None) -> tuple[QuantizedScore, np.ndarray]:
    """Return `score` transposed bar by bar, and each bar's key index, which is estimated unless `keys` is given."""
    keys = estimate_bar_keys(score.compute_chroma()) if keys is None else keys
    notes = score.notes.copy()
    notes["pitch"] -= np.where(notes["part"] == Part.DRUMS, 0, compute_transposition(keys[score.note_bar_indices] % 12))
    return score.with_notes(notes), keys


def estimate_chords(score: QuantizedScore, minor: np.ndarray) -> np.ndarray:
    """Return [bars, 2] chord indices of a score on the tonic C."""
    halves = score.compute_chroma(2)
    # A fraction of the other half keeps both halves of an arpeggio on one chord.
    halves = halves + 0.2 * halves.reshape(-1, 2, 12)[:, ::-1].reshape(-1, 12)
    return match_chords(
        halves, score.compute_chroma(2, Part.BASS), MODE_TONES[np.repeat(minor.astype(int), 2)]
    ).reshape(-1, 2)
