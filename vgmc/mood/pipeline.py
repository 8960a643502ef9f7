"""The pipeline from a reading to the music: calibration, smoothing, change detection and override."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from vgmc.mood.calibration import Calibrator, calibrate_curve
from vgmc.mood.change_detection import ChangeDecision, ChangeDetector, Step, compute_thresholds
from vgmc.mood.curve import Curve, Point
from vgmc.mood.types import AXES, Axis, Mood, MoodSettings


def _smooth(current: Mood, target: Mood, elapsed_seconds: float, smoothing_seconds: float) -> Mood:
    """Move `current` toward `target` exponentially, with the time constant `smoothing_seconds`."""
    remaining = math.exp(-elapsed_seconds / smoothing_seconds) if smoothing_seconds else 0.0
    return Mood(
        target.valence + remaining * (current.valence - target.valence),
        target.arousal + remaining * (current.arousal - target.arousal),
    )


def _mix(base_value: float, value: float, weight: float) -> float:
    """Return a weighted mean that is exactly `value` at a `weight` of 1."""
    return value * weight + base_value * (1 - weight)


class _AxisOverride:
    """The manual override of one axis. It applies at once, and fades out after its release."""

    def __init__(self) -> None:
        self.value: float | None = None
        self._set_seconds = 0.0
        self._released: tuple[float, float] | None = None  # the last value, and the time of its release

    def set_value(self, value: float, seconds: float) -> None:
        self.value = min(1.0, max(-1.0, value))
        self._set_seconds = seconds

    def release(self, seconds: float) -> None:
        if self.value is not None:
            self._released = self.value, seconds
            self.value = None

    def release_if_expired(self, seconds: float, settings: MoodSettings) -> None:
        deadline_seconds = self._set_seconds + settings.override_timeout
        if settings.override_timeout and seconds >= deadline_seconds:
            self.release(deadline_seconds)

    def apply(self, base_value: float, settings: MoodSettings) -> float:
        return base_value if self.value is None else _mix(base_value, self.value, settings.override_mix)

    def apply_with_fade(self, base_value: float, seconds: float, settings: MoodSettings) -> float:
        """Like `apply`, but for `override_release` seconds after a release, fade back to `base_value`."""
        if self.value is not None or self._released is None:
            return self.apply(base_value, settings)
        value, released_seconds = self._released
        if seconds >= released_seconds + settings.override_release:
            return base_value
        remaining = 1 - (seconds - released_seconds) / settings.override_release
        return _mix(base_value, value, settings.override_mix * remaining * remaining * (3 - 2 * remaining))


_MARKED_ROWS_PER_SECOND = 10
_MAX_CATCH_UP_SECONDS = 60
_NEUTRAL = Mood()


@dataclass(frozen=True, slots=True)
class MoodState:
    video: Mood | None = None  # calibrated, without smoothing or override; None before the first reading
    expression: Mood = _NEUTRAL  # smoothed, with the override: for velocity, controllers and /vgmc/va
    held: Mood = _NEUTRAL  # the last change, with the override: for the composer
    manual: tuple[float | None, float | None] = (None, None)  # each axis's override; None once released or timed out
    change: Literal["video", "override"] | None = None  # what changed `held` since the previous state
    decision: ChangeDecision | None = field(default=None, compare=False)  # the detector's latest; None for a curve


class MoodPipeline:
    """Turns readings, curve points and overrides into a `MoodState`, which does not depend on how often it is polled.

    Times are seconds on any monotonic clock. `settings` may be assigned at any time.
    """

    def __init__(self, settings: MoodSettings, thresholds: Step | None = None) -> None:
        self.settings = settings
        self._thresholds = thresholds
        self._overrides = {axis: _AxisOverride() for axis in AXES}
        self._video: Mood | None = None
        self._smoothed = self._held = self._previous_held = Mood()
        self._has_changed = False
        self._seconds = self._sample_seconds = -math.inf
        self.reset_source()

    def reset_source(self) -> None:
        """Discard the source's calibration and step history. Its last mood holds until the next reading."""
        self.reset_calibration()
        self._detector: ChangeDetector | None = None

    def reset_calibration(self) -> None:
        """Fit `auto` again from the next reading, as is needed when the estimator changes."""
        self._calibrator = Calibrator(self.settings.calibration)

    def add_reading(self, reading: Mood, seconds: float, calibrate: bool = True, example_weight: float = 0.0) -> None:
        """Add an estimator's `reading`, made at `seconds`.

        Pass `calibrate=False` for one that is already calibrated. For `example_weight`, see `Calibrator.update`.
        """
        self._run_until(seconds, inclusive=False)
        if self.settings.calibration != self._calibrator.setting:
            self.reset_calibration()
        self._video = (self._calibrator.update(reading, example_weight) if calibrate else reading).clip()
        if self._detector is None:
            self._smoothed = self._held = self._video
            self._detector = ChangeDetector(self._video, self._thresholds)
            self._has_changed = True
            self._sample_seconds = seconds + 1

    def set_curve_point(self, point: Point) -> None:
        """Apply a `point` from `mark_changes` unmodified. `held` follows only the points marked as changes."""
        self._detector = None
        if point.change or self._video is None:
            self._held = point.mood
            self._has_changed = True
        self._video = self._smoothed = point.mood

    def set_override(self, axis: Axis, value: float | None, seconds: float) -> None:
        """Override `axis` with `value`, or release it with None. Repeating a value restarts the timeout."""
        if value is None:
            self._overrides[axis].release(seconds)
        else:
            self._overrides[axis].set_value(value, seconds)

    def advance(self, seconds: float) -> MoodState:
        """Run the pipeline up to `seconds`, and return its state."""
        self._run_until(seconds, inclusive=True)
        settings = self.settings
        valence, arousal = self._overrides.values()
        valence.release_if_expired(seconds, settings)
        arousal.release_if_expired(seconds, settings)
        expression = Mood(
            valence.apply_with_fade(self._smoothed.valence, seconds, settings),
            arousal.apply_with_fade(self._smoothed.arousal, seconds, settings),
        )
        held = Mood(valence.apply(self._held.valence, settings), arousal.apply(self._held.arousal, settings))
        state = MoodState(
            video=self._video,
            expression=expression,
            held=held,
            manual=(valence.value, arousal.value),
            decision=self._detector.decision if self._detector else None,
        )
        if held != self._previous_held:
            state = replace(state, change="video" if self._has_changed else "override")
        self._previous_held = held
        self._has_changed = False
        return state

    def _run_until(self, seconds: float, inclusive: bool) -> None:
        if self._detector is not None:
            # After a long suspend, the skipped samples would all be equal.
            self._sample_seconds += max(0, math.floor(seconds - self._sample_seconds) - _MAX_CATCH_UP_SECONDS)
            while self._sample_seconds < seconds or (inclusive and self._sample_seconds == seconds):
                self._smooth_until(self._sample_seconds)
                self._sample_seconds += 1
                if self._detector.add_sample(self._smoothed, self.settings):
                    self._held = self._detector.held
                    self._has_changed = True
            self._smooth_until(seconds)
        self._seconds = max(self._seconds, seconds)

    def _smooth_until(self, seconds: float) -> None:
        if self._video is not None and seconds >= self._seconds:
            self._smoothed = _smooth(self._smoothed, self._video, seconds - self._seconds, self.settings.smoothing)
            self._seconds = seconds


def mark_changes(curve: Curve, settings: MoodSettings, calibrate: bool = False) -> Curve:
    """Return `curve` with every change marked, for `set_curve_point`. Idempotent, also through a CSV file.

    A marked curve is returned as it is. In a sparse curve, each new mood is a change. Readings run through the
    pipeline, with thresholds from the whole curve; pass `calibrate` if they come directly from a video.
    """
    if calibrate or curve.is_readings:
        curve = calibrate_curve(curve, settings.calibration) if calibrate else curve
        samples = [point.mood for point in _run_pipeline(curve, MoodPipeline(settings), rows_per_second=1)]
        pipeline = MoodPipeline(
            settings, compute_thresholds(samples[: math.floor(curve.seconds) + 1], settings.percentile)
        )
        return Curve(tuple(_run_pipeline(curve, pipeline, _MARKED_ROWS_PER_SECOND))).round_values()
    if curve.is_marked:
        return curve
    pairs = zip(curve.points, (None, *(point.mood for point in curve.points)), strict=False)
    return Curve(tuple(replace(point, change=point.mood != previous_mood) for point, previous_mood in pairs))


def _run_pipeline(curve: Curve, pipeline: MoodPipeline, rows_per_second: int) -> Iterator[Point]:
    """Yield a point on a grid of `rows_per_second`, at the exact time of each cut, and at the end."""
    cuts = {round(point.seconds, 3): point.cut for point in curve.points if point.cut}
    grid = (row / rows_per_second for row in range(math.floor(curve.seconds * rows_per_second) + 1))
    times = {*grid, round(curve.seconds, 3), *(cuts if rows_per_second > 1 else ())}
    pipeline.add_reading(curve.points[0].mood, 0.0, calibrate=False)
    next_index = 1
    for seconds in sorted(times):
        while next_index < len(curve.points) and (point := curve.points[next_index]).seconds <= seconds:
            pipeline.add_reading(point.mood, point.seconds, calibrate=False)
            next_index += 1
        state = pipeline.advance(seconds)
        yield Point(seconds, state.expression, seconds == 0 or state.change is not None, cuts.get(seconds, 0.0))
