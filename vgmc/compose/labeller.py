"""Estimates the mood of a few bars: a ridge regression on eight descriptors, fitted to listeners' ratings."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from vgmc.models.store import SHIPPED_DIRECTORY
from vgmc.mood.types import Mood
from vgmc.score.harmony import compute_chord_fits, compute_key_fits
from vgmc.score.notes import STEPS_PER_BEAT
from vgmc.score.quantized import QuantizedScore

WINDOW_BARS = 4
SHIPPED_LABELLER = SHIPPED_DIRECTORY / "music" / "labeller.json"
DESCRIPTORS = ("onset rate", "note rate", "tempo", "pitch", "length", "key mode", "chord mode", "dissonance")


def compute_descriptors(score: QuantizedScore) -> np.ndarray:
    """Return DESCRIPTORS, or NaN without pitched notes. Drums are ignored, since the rated music has none."""
    notes = score.pitched_notes
    seconds = score.seconds
    if not len(notes):
        return np.full(len(DESCRIPTORS), np.nan)
    step_seconds = seconds / score.barline_steps[-1]
    half_bar_chroma = score.compute_chroma(2)
    half_bar_chroma = half_bar_chroma[half_bar_chroma.any(1)]
    key_fits = compute_key_fits(half_bar_chroma.sum(0))
    chord_fits = compute_chord_fits(half_bar_chroma)
    return np.array(
        [
            np.log1p(len(np.unique(notes["step"])) / seconds),
            np.log1p(len(notes) / seconds),
            np.log(60 / STEPS_PER_BEAT / step_seconds),
            notes["pitch"].mean(),
            np.log(notes["steps"].mean() * step_seconds),
            key_fits[:12].max() - key_fits[12:].max(),
            np.mean(chord_fits[:, :12].max(1) - chord_fits[:, 12:24].max(1)),
            compute_semitone_fraction(score),
        ]
    )


def compute_semitone_fraction(score: QuantizedScore) -> float:
    """Return the fraction of steps at which two pitch classes a semitone apart sound."""
    sounding = score.count_sounding_notes() > 0
    return float((sounding & np.roll(sounding, 1, axis=1)).any(1).mean())


def compute_window_descriptors(score: QuantizedScore, bar_count: int = WINDOW_BARS) -> np.ndarray:
    return np.array(
        [
            compute_descriptors(score.slice_bars(start, start + bar_count))
            for start in range(0, len(score.metres), bar_count)
        ]
    )


@dataclass(frozen=True, eq=False)
class Labeller:
    limits: np.ndarray  # [2, 8]: descriptors are clipped to the range of the rated music
    weights: np.ndarray  # [8, 2]
    quantiles: np.ndarray  # [n, 2] of the regression's output over the corpus, which rank-scale it

    @classmethod
    def load(cls, path: Path) -> Labeller:
        stored = json.loads(path.read_text())
        return cls(*(np.array(stored[name]) for name in ("limits", "weights", "quantiles")))

    def regress(self, descriptors: np.ndarray) -> np.ndarray:
        return np.clip(descriptors, *self.limits) @ self.weights

    def predict_labels(self, descriptors: np.ndarray) -> np.ndarray:
        """Map [n, 8] `descriptors` to [n, 2] valence and arousal. Silence gives valence 0 and arousal -1."""
        predictions = self.regress(descriptors)
        ranks = np.linspace(-1, 1, len(self.quantiles))
        moods = np.column_stack([np.interp(predictions[:, axis], self.quantiles[:, axis], ranks) for axis in range(2)])
        return np.where(np.isnan(moods), [0.0, -1.0], moods)

    def estimate_mood(self, score: QuantizedScore) -> Mood:
        return Mood(*self.predict_labels(compute_window_descriptors(score)).mean(0).tolist())


@cache
def load_shipped_labeller() -> Labeller:
    return Labeller.load(SHIPPED_LABELLER)
