"""The linear model of a sound's arousal, and its features. `vgmc/models/sound/README.md` is its card."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from vgmc.models.store import MANIFEST, SHIPPED_DIRECTORY

ANALYSIS_RATE = 16_000
WINDOW_SECONDS = 1.0
FEATURE_NAMES = (
    "level_db",
    "mean_frame_level",
    "frame_level_deviation",
    "mean_flux",
    "flux_deviation",
    "centroid",
    "low_level",
    "low_mid_level",
    "high_mid_level",
    "high_level",
)
MODEL_PATH = SHIPPED_DIRECTORY / "sound" / MANIFEST

_FRAME_LENGTH = 400
_WINDOW_FRAME_COUNT = round(WINDOW_SECONDS * ANALYSIS_RATE / _FRAME_LENGTH)
_MIN_FRAME_COUNT = _WINDOW_FRAME_COUNT // 2
_TAPER = np.hanning(_FRAME_LENGTH)
_POWER_SCALE = 2 / (_FRAME_LENGTH * np.square(_TAPER).sum())  # the bands of a frame sum to its mean square
_BAND_STARTS = np.unique(np.geomspace(1, _FRAME_LENGTH // 2, 25).round().astype(int))[:-1]  # 21 bands from 40 Hz
_SILENCE_POWER = 1e-9  # -90 dB of full scale, just above the dither of 16-bit audio
_MAX_AMPLITUDE = 1e3  # float audio may exceed 1; damaged audio may hold anything


class FeatureExtractor:
    """Computes `FEATURE_NAMES` for the last `WINDOW_SECONDS` of a mono signal at `ANALYSIS_RATE`."""

    def __init__(self) -> None:
        self._remainder = np.zeros(0, np.float32)
        self._band_powers = np.zeros((0, len(_BAND_STARTS)))  # [frames, bands]

    @property
    def is_ready(self) -> bool:
        """Whether enough samples have been added for `compute_features`."""
        return len(self._band_powers) >= _MIN_FRAME_COUNT

    def add_samples(self, samples: np.ndarray) -> None:
        samples = np.concatenate([self._remainder, samples])
        length = len(samples) // _FRAME_LENGTH * _FRAME_LENGTH
        self._remainder = samples[length:]
        frames = samples[:length].reshape(-1, _FRAME_LENGTH)[-_WINDOW_FRAME_COUNT:]
        frames = np.where(np.abs(frames) < _MAX_AMPLITUDE, frames, 0)
        spectra = np.fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * _TAPER)
        band_powers = np.add.reduceat(np.square(np.abs(spectra)), _BAND_STARTS, axis=1) * _POWER_SCALE
        self._band_powers = np.concatenate([self._band_powers, band_powers])[-_WINDOW_FRAME_COUNT:]

    def compute_features(self) -> np.ndarray | None:
        """Return the features, or None for silence. Only the first, `level_db`, depends on the signal's gain."""
        frame_powers = self._band_powers.sum(axis=1)
        if not self.is_ready or (power := frame_powers.mean()) < _SILENCE_POWER:
            return None
        relative_powers = self._band_powers / power
        band_levels = 10 * np.log10(relative_powers + 1e-6)
        frame_levels = 10 * np.log10(frame_powers / power + 1e-4)
        flux = np.maximum(np.diff(band_levels, axis=0), 0).mean(axis=1)
        return np.array(
            [
                10 * np.log10(power),
                frame_levels.mean(),
                frame_levels.std(),
                flux.mean(),
                flux.std(),
                relative_powers.mean(axis=0) @ np.arange(len(_BAND_STARTS)),
                *(levels.mean() for levels in np.array_split(band_levels.mean(axis=0), 4)),
            ]
        )


@dataclass(frozen=True, kw_only=True)
class ArousalModel:
    """Each array has one value for each of `FEATURE_NAMES`."""

    weights: np.ndarray
    bias: float
    min_values: np.ndarray
    max_values: np.ndarray

    def predict_arousal(self, features: np.ndarray) -> float:
        """Return the arousal on the ratings' scale, unclipped, so that a change of gain only adds a constant.

        The features other than the level are limited to their range in training, which a test tone would leave.
        """
        limited_features = np.clip(features, self.min_values, self.max_values)
        limited_features[0] = features[0]
        return float(limited_features @ self.weights + self.bias)


@cache
def load_arousal_model(path: Path = MODEL_PATH) -> ArousalModel:
    manifest = json.loads(path.read_bytes())
    weights, min_values, max_values = (
        np.array([manifest["features"][name][key] for name in FEATURE_NAMES]) for key in ("weight", "min", "max")
    )
    return ArousalModel(weights=weights, bias=manifest["bias"], min_values=min_values, max_values=max_values)
