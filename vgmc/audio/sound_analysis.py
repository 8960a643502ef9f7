"""The arousal that a source's sound adds to its image's: the model's prediction, less the source's own average."""

import math
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from vgmc.audio.arousal_model import WINDOW_SECONDS, FeatureExtractor, load_arousal_model
from vgmc.audio.feedback_guard import FeedbackGuard
from vgmc.audio.track_decoder import TrackReader
from vgmc.mood.types import READINGS_PER_SECOND

SOUND_AROUSAL = 0.5  # the limit of the arousal that sound adds or subtracts
_LIVE_HISTORY_COUNT = 600 * READINGS_PER_SECOND
_MAX_SILENCE_COUNT = 10 * READINGS_PER_SECOND
_PREDICTION_RANGE = 1.2  # about 30 dB


def analyze_track(path: Path, times: Sequence[float]) -> list[float] | None:
    """Return the sound's arousal offset at each of the increasing `times` of the file `path`, or None with no track."""
    extractor = FeatureExtractor()
    predictions = []
    with closing(TrackReader(path)) as reader:
        if not reader.has_track:
            return None
        for seconds in times:
            extractor.add_samples(reader.read_until(min(seconds + WINDOW_SECONDS / 2, times[-1])))
            predictions.append(_predict_arousal(extractor.compute_features()))
    reference = _compute_reference(np.array(predictions))
    return [_compute_offset(prediction, reference) for prediction in predictions]


class SoundMeter:
    """Measures a live signal once per reading, against its last ten minutes."""

    def __init__(self, guard: FeedbackGuard | None = None) -> None:
        """Give a `guard` if the signal may contain vgmc's own music."""
        self._guard = guard
        self._extractor = FeatureExtractor()
        self._predictions = np.zeros(0)

    def update(self, samples: np.ndarray, now_seconds: float) -> float:
        """Add the `samples` since the last reading, and return the arousal offset. `now_seconds` is for the guard."""
        self._extractor.add_samples(samples)
        if not self._extractor.is_ready:
            return 0.0
        features = self._extractor.compute_features()
        prediction = _predict_arousal(features)
        self._predictions = np.append(self._predictions, prediction)[-_LIVE_HISTORY_COUNT:]
        offset = _compute_offset(prediction, _compute_reference(self._predictions))
        if self._guard is None or features is None:
            return offset
        return self._guard.filter_offset(offset, level_db=features[0], now_seconds=now_seconds)


def _predict_arousal(features: np.ndarray | None) -> float:
    """Return the model's prediction, or -inf for silence."""
    return -math.inf if features is None else load_arousal_model().predict_arousal(features)


def _compute_reference(predictions: np.ndarray) -> float:
    """Return the average of `predictions`, in which -inf is silence.

    A prediction counts as at most _PREDICTION_RANGE below the loud passages, and a silence for at most
    _MAX_SILENCE_COUNT readings. So a lone sound stands out from silence, but a long mute does not bias what follows.
    """
    is_audible = np.isfinite(predictions)
    if not is_audible.any():
        return 0.0
    indices = np.arange(len(predictions))
    silence_counts = indices - np.maximum.accumulate(np.where(is_audible, indices, -1))
    min_prediction = np.percentile(predictions[is_audible], 95) - _PREDICTION_RANGE
    return float(np.maximum(predictions[silence_counts <= _MAX_SILENCE_COUNT], min_prediction).mean())


def _compute_offset(prediction: float, reference: float) -> float:
    return SOUND_AROUSAL * math.tanh(prediction - reference) if math.isfinite(prediction) else 0.0
