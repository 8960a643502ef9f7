"""Mood change detection: algorithms 5.1 and 5.2 of Zumerle's thesis, with three modifications.

The thesis reports a change when a one-second step exceeds a percentile of that axis's steps. Here the percentile is a
running one unless the whole curve is known, `min_change` suppresses noise, and `max_drift` detects a slow drift.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from vgmc.mood.types import Mood, MoodSettings

_WINDOW_SECONDS = 300
_CONTINUOUS_THRESHOLD = 0.01

Step = tuple[float, float]


def compute_percentile(values: Sequence[float], percentile: float) -> float:
    """Return the `percentile` (0 to 100) of `values` by the nearest-rank method."""
    return sorted(values)[max(0, math.ceil(percentile * len(values) / 100) - 1)]


def _compute_step(previous: Mood, current: Mood) -> Step:
    return abs(current.valence - previous.valence), abs(current.arousal - previous.arousal)


def _compute_step_percentiles(steps: Sequence[Step], percentile: float) -> Step:
    valence, arousal = zip(*steps, strict=True)
    return compute_percentile(valence, percentile), compute_percentile(arousal, percentile)


def compute_thresholds(samples: Sequence[Mood], percentile: float) -> Step:
    """Return the thesis's valence and arousal thresholds for a whole video's `samples`, taken one second apart."""
    return _compute_step_percentiles([(0.0, 0.0), *(_compute_step(*pair) for pair in pairwise(samples))], percentile)


@dataclass(frozen=True, slots=True)
class ChangeDecision:
    distance: float  # from the held mood
    parameter_name: str  # of the threshold that decided
    is_change: bool


class ChangeDetector:
    """Takes one sample per second. `held` is the mood at the last change; fixed `thresholds` replace running ones."""

    def __init__(self, initial_mood: Mood, thresholds: Step | None = None) -> None:
        self.held = initial_mood
        self.decision: ChangeDecision | None = None  # on the latest sample
        self._previous = initial_mood
        self._held_seconds = 0
        self._fixed_thresholds = thresholds
        self._steps = deque([(0.0, 0.0)], maxlen=_WINDOW_SECONDS)

    def add_sample(self, mood: Mood, settings: MoodSettings) -> bool:
        """Add this second's `mood`, and return whether it is a change."""
        step = _compute_step(self._previous, mood)
        self._held_seconds += 1
        distance = self.held.compute_distance(mood)
        parameter_name, is_change = self._find_deciding_parameter(step, distance, settings)
        self.decision = ChangeDecision(distance, parameter_name, is_change)
        self._previous = mood
        self._steps.append(step)
        if is_change:
            self.held = mood
            self._held_seconds = 0
        return is_change

    def _find_deciding_parameter(self, step: Step, distance: float, settings: MoodSettings) -> tuple[str, bool]:
        """Return the name of the parameter that decides this sample, and whether it is a change."""
        if settings.follow == "continuous":
            return "follow", distance >= _CONTINUOUS_THRESHOLD
        if distance < settings.min_change:
            return "min_change", False
        if self._held_seconds < settings.min_duration:
            return "min_duration", False
        if settings.max_drift is not None and distance >= settings.max_drift:
            return "max_drift", True
        valence, arousal = self._fixed_thresholds or _compute_step_percentiles(self._steps, settings.percentile)
        return "percentile", step[0] > valence or step[1] > arousal
