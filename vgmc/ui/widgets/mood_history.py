"""Recent moods, and their chart."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from vgmc.mood.pipeline import MoodState
from vgmc.mood.types import AXES, MoodSettings
from vgmc.ui.theme import AROUSAL, GRID, MUTED, OVERRIDE, PANEL, TEXT, VALENCE, VIDEO
from vgmc.ui.widgets.canvas import Canvas, CanvasWidget

_MIN_DISTANCE_CHART_HEIGHT = 6
_MAX_SHORT_LABEL_WIDTH = 40
# Why a sample was or was not a change, by the deciding parameter and the outcome.
_REASONS = {
    ("min_change", False): "too close",
    ("min_duration", False): "too soon",
    ("percentile", False): "too gradual",
    ("percentile", True): "a step",
    ("max_drift", True): "drift",
    ("follow", False): "still",
    ("follow", True): "continuous",
}


class MoodHistoryChart(CanvasWidget):
    """Valence, arousal, and the video's distance from the held mood between its thresholds, with one dot per sample."""

    BORDER_TITLE = "History"
    _reason = ""

    def show(self, history: Sequence[MoodState], settings: MoodSettings) -> None:
        canvas = self.create_canvas()
        samples = list(history)[-2 * canvas.width :]
        is_wide = canvas.width > _MAX_SHORT_LABEL_WIDTH
        has_distances = canvas.height >= _MIN_DISTANCE_CHART_HEIGHT and any(sample.decision for sample in samples)
        has_divider = not has_distances or canvas.height > _MIN_DISTANCE_CHART_HEIGHT
        row_count = max(0, canvas.height - (1 if has_divider else 0)) // (3 if has_distances else 2)
        marker_y = 2 * row_count if has_distances else row_count
        for top, axis, foreground in zip(
            (0, row_count if has_distances else row_count + 1), AXES, (VALENCE, AROUSAL), strict=True
        ):
            values = [getattr(sample.expression, axis) for sample in samples]
            canvas.set_row_colour(top, row_count, foreground)
            _draw_level(canvas, top, row_count, 0.5, GRID)
            _draw_series(canvas, top, row_count, [(value + 1) / 2 for value in values], foreground)
            if values:
                canvas.write(0, top, f"{axis if is_wide else axis[0].upper()} {values[-1]:+.2f}", foreground)
        if has_divider:
            canvas.write(0, marker_y, "─" * canvas.width, GRID)
        if has_distances:
            _draw_distances(canvas, marker_y + 1 if has_divider else marker_y, samples, settings)
        for x, sample in enumerate(samples, 2 * canvas.width - len(samples)):
            if sample.change == "video":
                for backgrounds in canvas.backgrounds:
                    backgrounds[x // 2] = PANEL
            if sample.change:
                canvas.write(x // 2, marker_y, "◆", TEXT if sample.change == "video" else OVERRIDE)
        self.paint(canvas)
        reason = _format_reason(samples[-1], settings, is_wide) if samples else ""
        if reason != self._reason:
            self.border_subtitle = self._reason = reason

    def on_resize(self) -> None:
        self.border_title = f"History · {2 * self.size.width // SAMPLES_PER_SECOND} s"


def _locate_dot_row(top: int, row_count: int, fraction: float) -> int:
    return round(4 * top + (1 - min(1.0, fraction)) * max(0, 4 * row_count - 1))


def _draw_level(canvas: Canvas, top: int, row_count: int, fraction: float, foreground: str) -> int:
    """Draw a dotted line at `fraction` of the chart's height, and return its row."""
    row, dot_row = divmod(_locate_dot_row(top, row_count, fraction), 4)
    canvas.write(0, row, "⠁⠂⠄⡀"[dot_row] * canvas.width, foreground)
    return row


def _draw_series(canvas: Canvas, top: int, row_count: int, fractions: Sequence[float], foreground: str) -> None:
    """Draw `fractions` of the chart's height, ending at the right edge."""
    heights = [_locate_dot_row(top, row_count, fraction) for fraction in fractions]
    for index, y in enumerate(heights):
        x = 2 * canvas.width - len(heights) + index
        canvas.draw_line((x, heights[max(0, index - 1)]), (x, y), foreground)


def _draw_distances(canvas: Canvas, top: int, samples: Sequence[MoodState], settings: MoodSettings) -> None:
    """Draw the detector's distances. Below `min_change` there is no change, and from `max_drift` up there is one."""
    row_count = canvas.height - top
    is_wide = canvas.width > _MAX_SHORT_LABEL_WIDTH
    thresholds = (
        {"min_change": settings.min_change, "max_drift": settings.max_drift} if settings.follow == "changes" else {}
    )
    max_distance = 1.2 * max(settings.max_drift or 2 * settings.min_change, settings.min_change, 0.1)
    canvas.set_row_colour(top, row_count, VIDEO)
    labels = {
        _draw_level(canvas, top, row_count, value / max_distance, MUTED): f"{name if is_wide else name[:3]} {value:g}"
        for name, value in thresholds.items()
        if value is not None
    }
    distances = [sample.decision.distance if sample.decision else 0.0 for sample in samples]
    _draw_series(canvas, top, row_count, [distance / max_distance for distance in distances], VIDEO)
    for row, label in labels.items():
        canvas.write(0, row, label, MUTED)


def _format_reason(sample: MoodState, settings: MoodSettings, is_wide: bool) -> str:
    """Return why the latest sample did or did not change the music."""
    if None not in sample.manual and settings.override_mix == 1:
        return "overridden"
    if (decision := sample.decision) is None:
        return "◆ change"
    reason = _REASONS[decision.parameter_name, decision.is_change]
    if not is_wide:
        return f"◆ {reason}" if decision.is_change else f"held: {reason}"
    return f"{'◆ change' if decision.is_change else 'no change'}: {reason} ({decision.parameter_name})"


SAMPLES_PER_SECOND = 4
_HISTORY_SECONDS = 120


class MoodHistory:
    def __init__(self) -> None:
        self.samples: deque[MoodState] = deque(maxlen=_HISTORY_SECONDS * SAMPLES_PER_SECOND)
        self._sample_index: int | None = None

    def add_sample(self, state: MoodState, seconds: float) -> bool:
        """Append `state` if a sample is due at `seconds`, and return whether one was.

        The sample's `change` is the cause of any change in the held mood since the previous sample.
        """
        sample_index = int(seconds * SAMPLES_PER_SECOND)
        new_sample_count = (
            1
            if self._sample_index is None
            else min(sample_index - self._sample_index, _HISTORY_SECONDS * SAMPLES_PER_SECOND)
        )
        for _ in range(new_sample_count):
            previous = self.samples[-1] if self.samples else state
            if state.held == previous.held:
                self.samples.append(replace(state, change=None))
            else:
                self.samples.append(replace(state, change="video" if state.manual == previous.manual else "override"))
        self._sample_index = sample_index
        return new_sample_count > 0
