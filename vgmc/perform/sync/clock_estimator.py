"""Estimates the phase and tempo of a MIDI clock whose ticks arrive with jitter."""

import math
from collections import deque
from itertools import pairwise

TICKS_PER_QUARTER = 24
_MIN_PERIOD_SECONDS = 60 / TICKS_PER_QUARTER / 999
_MAX_PERIOD_SECONDS = 60 / TICKS_PER_QUARTER / 20
_MAX_FIT_TICKS = 80
_MIN_QUADRATIC_TICKS = 16  # fewer cannot distinguish a tempo ramp from jitter
_MAX_OUTLIER_COUNT = 4  # this many consecutive outliers restart the fit
_AVERAGE_TICKS = 384
_MAX_BLOCK_SECONDS = 0.045  # an audio block of 2048 frames


class ClockEstimator:
    """A recursive least-squares fit of time against tick index: linear at first, then quadratic, which follows a tempo
    ramp without lag. The window shrinks while the errors are biased, and the fit restarts after repeated outliers."""

    def __init__(self, bpm: float | None = None) -> None:
        self.seconds = -math.inf  # the fitted time of the last tick
        self.steady_bpm = bpm  # a long average, with hysteresis
        self._period = 60 / TICKS_PER_QUARTER / (bpm or 120)
        self._period_slope = 0.0  # per tick
        self._fit_count = 0
        self._tick_count = 0
        self._jitter_seconds = 0.002
        self._bias_seconds = 0.0
        self._fitted_times: deque[float] = deque(maxlen=_AVERAGE_TICKS)  # since the last tempo change
        self._arrival_times: deque[float] = deque(maxlen=6)
        self._block_seconds = 0.0
        self._block_expiry_tick = 0
        self._outliers: list[tuple[float, float]] = []  # time and error

    @property
    def bpm(self) -> float:
        return 60 / TICKS_PER_QUARTER / self._period

    def add_tick(self, seconds: float, is_relocated: bool = False) -> None:
        """Add a tick received at `seconds`. `is_relocated` means a start or a jump, which may shift the phase."""
        self._detect_block_size(seconds, is_relocated)
        error = seconds - self._predicted_seconds
        threshold = max(0.001, 4 * self._jitter_seconds, 1.5 * self._block_seconds)
        if error > 4 * _MAX_PERIOD_SECONDS:
            self._restart_fit([seconds])
        elif is_relocated and abs(error) > threshold:
            self.seconds = seconds
            self._fit_count = min(self._fit_count, _MIN_QUADRATIC_TICKS // 2)
            self._outliers = []
            self._fitted_times.clear()
        elif abs(error) <= threshold or self._fit_count < _MAX_OUTLIER_COUNT:
            self._outliers = []
            self._update_fit(error)
        else:
            # In a burst of delayed ticks the error shrinks at each tick, so such outliers do not accumulate.
            self._outliers = [
                (outlier_seconds, outlier_error)
                for outlier_seconds, outlier_error in self._outliers
                if outlier_error * error > 0 and abs(outlier_error) < abs(error) + threshold
            ]
            self._outliers.append((seconds, error))
            if len(self._outliers) >= _MAX_OUTLIER_COUNT:
                self._restart_fit([outlier_seconds for outlier_seconds, _ in self._outliers])
            else:
                self._update_fit(math.copysign(threshold, error) if len(self._outliers) > 1 else 0.0)
        self._tick_count += 1
        window_ticks = min(self._tick_count + 4, _MAX_FIT_TICKS)
        self._jitter_seconds += (min(abs(error), threshold) - self._jitter_seconds) / window_ticks
        self._fitted_times.append(self.seconds)
        if len(self._fitted_times) >= _MIN_QUADRATIC_TICKS:
            self._update_steady_bpm()

    @property
    def _predicted_seconds(self) -> float:
        return self.seconds + self._period + self._period_slope / 2

    def _detect_block_size(self, seconds: float, is_relocated: bool) -> None:
        """Detect ticks quantized to audio blocks, so that the occasional one-block step counts as jitter. Otherwise
        they resemble a perfect clock at the wrong tempo: at 1024 frames and 48 kHz, 120 BPM appears as 117.2."""
        if is_relocated:
            self._arrival_times.clear()
        self._arrival_times.append(seconds)
        intervals = [later - earlier for earlier, later in pairwise(self._arrival_times)]
        if len(intervals) == 5:
            step_seconds = abs(intervals.pop(2) - sum(intervals) / 4)
            if max(0.002, 8 * (max(intervals) - min(intervals))) < step_seconds < _MAX_BLOCK_SECONDS:
                self._block_seconds = step_seconds
                self._block_expiry_tick = self._tick_count + _AVERAGE_TICKS
        if self._tick_count > self._block_expiry_tick:
            self._block_seconds = 0.0

    def _restart_fit(self, times: list[float]) -> None:
        self.seconds = times[0]
        self._period_slope = 0.0
        self._bias_seconds = 0.0
        self._fit_count = 1
        self._outliers = []
        self._fitted_times.clear()
        for seconds in times[1:]:
            self._update_fit(seconds - self._predicted_seconds)

    def _update_fit(self, error: float) -> None:
        """Apply one step of an expanding-memory polynomial filter to the prediction `error`, in seconds."""
        self._bias_seconds += (error - self._bias_seconds) / 4
        is_biased = abs(self._bias_seconds) > max(0.0002, self._jitter_seconds, 0.6 * self._block_seconds)
        if is_biased and self._fit_count > _MIN_QUADRATIC_TICKS + 4:
            self._fit_count = max(_MIN_QUADRATIC_TICKS, self._fit_count * 3 // 4)
        n = self._fit_count
        if n < _MIN_QUADRATIC_TICKS:
            scaled_error = error / ((n + 1) * (n + 2))
            gains = (4 * n + 2, 6, 0)
        else:
            scaled_error = error / ((n + 1) * (n + 2) * (n + 3))
            gains = (9 * n * n + 9 * n + 6, 36 * n + 18, 60)
        self.seconds = self._predicted_seconds + gains[0] * scaled_error
        period = self._period + self._period_slope + gains[1] * scaled_error
        self._period = min(_MAX_PERIOD_SECONDS, max(_MIN_PERIOD_SECONDS, period))
        self._period_slope += gains[2] * scaled_error
        self._fit_count = min(n + 1, _MAX_FIT_TICKS)

    def _update_steady_bpm(self) -> None:
        """Update the long average, restarting it if the tempo has changed by more than jitter can explain."""
        span_seconds = max(_MIN_PERIOD_SECONDS, self._fitted_times[-1] - self._fitted_times[0])
        mean_bpm = 60 / TICKS_PER_QUARTER * (len(self._fitted_times) - 1) / span_seconds
        jitter_seconds = max(self._jitter_seconds, self._block_seconds)
        if abs(mean_bpm / self.bpm - 1) > max(0.002, 60 * jitter_seconds / self._period / self._fit_count**1.5):
            self._fitted_times = deque(list(self._fitted_times)[1 - _MIN_QUADRATIC_TICKS :], _AVERAGE_TICKS)
            mean_bpm = self.bpm
        tolerance_bpm = 0.05 + mean_bpm * jitter_seconds / span_seconds
        if self.steady_bpm is None or abs(mean_bpm - self.steady_bpm) > tolerance_bpm:
            integer_bpm = round(mean_bpm)  # most songs have an integer tempo
            self.steady_bpm = float(integer_bpm) if abs(mean_bpm - integer_bpm) < tolerance_bpm else round(mean_bpm, 1)
