"""Calibration: widens the narrow range of a source's readings.

`auto` has one gain per axis and no offset, so it keeps the sign and the order of the readings.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from vgmc.mood.change_detection import compute_percentile
from vgmc.mood.curve import Curve
from vgmc.mood.types import Calibration, Mood, Range

SETTLING_READING_COUNT = 600  # one minute of a live source
_PEAK_PERCENTILE = 95
_TARGET_PEAK = 0.7
_MAX_GAIN = 2.5  # more would amplify an estimator's frame-to-frame noise into changes of mode
_MAX_EXAMPLE_WEIGHT = 0.5  # a reading that comes mostly from labelled examples says nothing of the estimator's range


@dataclass(frozen=True, slots=True)
class _Gains:
    """The slope of each axis's transfer curve at 0."""

    valence: float = 1.0
    arousal: float = 1.0


class Calibrator:
    """Calibrates a live source. `auto` is fitted on the first `SETTLING_READING_COUNT` readings, and then frozen."""

    def __init__(self, setting: Calibration = "auto") -> None:
        self.setting = setting
        self._readings: list[Mood] = []
        self._gains = _Gains()

    def update(self, mood: Mood, example_weight: float = 0.0) -> Mood:
        """Return `mood` calibrated, except for its fraction `example_weight` (0 to 1) from labelled examples."""
        is_settling = self.setting == "auto" and len(self._readings) < SETTLING_READING_COUNT
        if is_settling and example_weight < _MAX_EXAMPLE_WEIGHT:
            self._readings.append(mood)
            self._gains = _fit_gains(self._readings)
        return _calibrate_mood(mood, self.setting, self._gains, example_weight)


def calibrate_curve(readings: Curve, setting: Calibration) -> Curve:
    """Return `readings` calibrated by one mapping. For a `setting` of `auto`, it is fitted on all of them."""
    moods = [point.mood for point in readings.points if point.example_weight < _MAX_EXAMPLE_WEIGHT]
    gains = _fit_gains(moods) if moods else _Gains()
    return Curve(
        tuple(
            replace(point, mood=_calibrate_mood(point.mood, setting, gains, point.example_weight))
            for point in readings.points
        )
    )


def _fit_gains(moods: Sequence[Mood]) -> _Gains:
    return _Gains(_fit_gain([mood.valence for mood in moods]), _fit_gain([mood.arousal for mood in moods]))


def _fit_gain(values: Sequence[float]) -> float:
    """Return the gain, from 1 to _MAX_GAIN, with which `_expand` maps the peak of `values` nearest to _TARGET_PEAK."""
    peak = max(1e-6, compute_percentile([abs(value) for value in values], _PEAK_PERCENTILE))
    return min(_MAX_GAIN, max(1.0, _TARGET_PEAK * (1 - peak) / (peak * (1 - _TARGET_PEAK))))


def _calibrate_mood(mood: Mood, setting: Calibration, gains: _Gains, example_weight: float) -> Mood:
    if setting == "off":
        return mood.clip()
    if setting == "auto":
        scaled = Mood(_expand(mood.valence, gains.valence), _expand(mood.arousal, gains.arousal)).clip()
    else:
        scaled = Mood(_normalize(mood.valence, setting[0]), _normalize(mood.arousal, setting[1])).clip()
    return Mood(
        scaled.valence + (mood.valence - scaled.valence) * example_weight,
        scaled.arousal + (mood.arousal - scaled.arousal) * example_weight,
    )


def _expand(value: float, gain: float) -> float:
    """Apply a curve with slope `gain` at 0 and fixed points at -1, 0 and 1, so that no later reading clips."""
    return gain * value / (1 + (gain - 1) * abs(value))


def _normalize(value: float, input_range: Range) -> float:
    low, high = input_range
    return 2 * (value - low) / (high - low) - 1
