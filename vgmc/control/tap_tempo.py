"""Estimates a tempo from taps."""

from collections import deque
from statistics import linear_regression

_MAX_TAP_COUNT = 8
_MIN_TAP_COUNT = 3
_MAX_INTERVAL_SECONDS = 2.2  # slightly slower than the minimum tempo
_MAX_INTERVAL_ERROR = 0.3  # an interval that differs from the previous one by this fraction starts a new series


class TapTempo:
    def __init__(self) -> None:
        self._tap_seconds: deque[float] = deque(maxlen=_MAX_TAP_COUNT)

    def add_tap(self, seconds: float) -> float | None:
        """Record a tap at `seconds`. Return the taps per minute, or None until there are three even taps."""
        taps = self._tap_seconds
        if taps and not 0 < seconds - taps[-1] <= _MAX_INTERVAL_SECONDS:
            taps.clear()
        elif len(taps) > 1 and abs((seconds - taps[-1]) / (taps[-1] - taps[-2]) - 1) > _MAX_INTERVAL_ERROR:
            while len(taps) > 1:
                taps.popleft()
        taps.append(seconds)
        return 60 / linear_regression(range(len(taps)), taps).slope if len(taps) >= _MIN_TAP_COUNT else None
