"""PNG plots of an analysis. OpenCV draws them, so that the base install needs no plotting library."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from vgmc.mood.curve import Curve
from vgmc.mood.types import Mood
from vgmc.vision.frame import Clip, resize
from vgmc.vision.preprocessing import FrameCropper
from vgmc.vision.types import Reading, Region

Color = tuple[int, int, int]
_BACKGROUND_COLOR = (255, 255, 255)
_GRID_COLOR = (226, 226, 226)
_TEXT_COLOR = (50, 50, 50)
_CHANGE_COLOR = (150, 150, 150)
_AXIS_COLORS = {"valence": ((0, 114, 178), (150, 198, 226)), "arousal": ((213, 94, 0), (240, 188, 148))}
_SOUND_COLOR = (0, 158, 115)
_MARGIN = 56
_WIDTH = 1440
_PANEL_HEIGHT = 220
_STRIP_HEIGHT = 90
_TICK_SECONDS = (0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200)


def build_thumbnail_strip(clip: Clip, duration: float, region: Region | None) -> np.ndarray:
    """Return a strip as wide as the plot, with each thumbnail from the middle of its time span."""

    def read_image(seconds: float) -> np.ndarray:
        with closing(clip.iter_frames(seconds)) as frames:
            frame = next(frames, None)
            return FrameCropper(region).crop(frame) if frame else np.zeros((9, 16, 3), np.uint8)

    height, width = read_image(duration / 2).shape[:2]
    count = min(24, max(4, round(_WIDTH / (_STRIP_HEIGHT * width / height))))
    cells = [
        resize(read_image((cell + 0.5) / count * duration), (_WIDTH // count, _STRIP_HEIGHT)) for cell in range(count)
    ]
    return resize(np.hstack(cells), (_WIDTH, _STRIP_HEIGHT))


def plot_curve(
    path: Path, *, raw: Curve, played: Curve, readings: Sequence[Reading], duration: float, strip: np.ndarray
) -> None:
    """Plot each axis of `raw` and `played` above `strip`, with each change, and the sound's part of `readings`."""
    bottom = 40 + 2 * (_PANEL_HEIGHT + 20)
    canvas = np.full((bottom + _STRIP_HEIGHT + 34, _WIDTH + 2 * _MARGIN, 3), _BACKGROUND_COLOR, np.uint8)
    canvas[bottom : bottom + _STRIP_HEIGHT, _MARGIN:-_MARGIN] = strip

    def to_x(seconds: float) -> int:
        return _MARGIN + round(seconds / duration * _WIDTH)

    def draw_steps(values: Sequence[tuple[float, float]], zero_y: int, color: Color, thickness: int) -> None:
        """Draw each (seconds, value) of `values` as a level that holds until the next."""
        stops = [*(seconds for seconds, _ in values[1:]), duration]
        vertices = [
            (to_x(seconds), round(zero_y - value * _PANEL_HEIGHT / 2))
            for (start, value), stop in zip(values, stops, strict=True)
            for seconds in (start, stop)
        ]
        cv2.polylines(canvas, [np.array(vertices, np.int32)], False, color, thickness, cv2.LINE_AA)

    changes = [point for point in played.points if point.change]
    sound = [(reading.seconds, reading.sound) for reading in readings if reading.sound is not None]
    legend = "Pale: as read.   Bold: the mood that the music is composed for.   Grey lines: where it changes"
    _draw_text(canvas, f"{legend} ({len(changes) - 1} times).", _MARGIN, 16)
    for point in changes[1:]:
        cv2.line(canvas, (to_x(point.seconds), 40), (to_x(point.seconds), bottom - 1), _CHANGE_COLOR)
    for panel, (axis, (bold, pale)) in enumerate(_AXIS_COLORS.items()):
        middle = 40 + panel * (_PANEL_HEIGHT + 20) + _PANEL_HEIGHT // 2
        for level in (-1, 0, 1):
            y = middle - level * _PANEL_HEIGHT // 2
            cv2.line(canvas, (_MARGIN, y), (_MARGIN + _WIDTH, y), _GRID_COLOR)
            _draw_text(canvas, f"{level:2}", _MARGIN - 28, y + 5)
        if axis == "arousal" and sound:
            draw_steps(sound, middle, _SOUND_COLOR, 1)
            _draw_text(canvas, "the sound's part", _MARGIN + 76, middle - _PANEL_HEIGHT // 2 - 5, _SOUND_COLOR)
        for points, color, thickness in ((raw.points, pale, 1), (changes, bold, 2)):
            draw_steps([(point.seconds, getattr(point.mood, axis)) for point in points], middle, color, thickness)
        _draw_text(canvas, axis, _MARGIN + 6, middle - _PANEL_HEIGHT // 2 - 5, bold)
    step = next((step for step in _TICK_SECONDS if duration / step <= 16), _TICK_SECONDS[-1])
    for tick in range(int(duration / step) + 1):
        minutes, seconds = divmod(tick * step, 60)
        x = to_x(tick * step)
        y = bottom + _STRIP_HEIGHT
        cv2.line(canvas, (x, y), (x, y + 5), _TEXT_COLOR)
        _draw_text(canvas, f"{minutes:.0f}:{'0' if seconds < 10 else ''}{seconds:g}", x - 14, y + 22)
    _save_png(canvas, path)


def plot_plane(path: Path, thumbnails: Sequence[tuple[Mood, np.ndarray]]) -> None:
    """Plot each of `thumbnails` at its mood."""
    half = 500
    middle = 500 + _MARGIN
    canvas = np.full((2 * middle, 2 * middle, 3), _BACKGROUND_COLOR, np.uint8)
    cv2.rectangle(canvas, (_MARGIN, _MARGIN), (middle + half, middle + half), _GRID_COLOR)
    cv2.drawMarker(canvas, (middle, middle), _GRID_COLOR, cv2.MARKER_CROSS, 2 * half)
    for label, x, y in (("sad", -half - 40, 5), ("happy", half + 6, 5), ("excited", -24, -half - 12)):
        _draw_text(canvas, label, middle + x, middle + y)
    _draw_text(canvas, "calm", middle - 16, middle + half + 24)
    for mood, image in thumbnails:
        height, width = image.shape[:2]
        left = round(middle + mood.valence * half - width / 2)
        top = round(middle - mood.arousal * half - height / 2)
        canvas[top : top + height, left : left + width] = image
    _save_png(canvas, path)


def _draw_text(canvas: np.ndarray, text: str, x: int, y: int, color: Color = _TEXT_COLOR) -> None:
    cv2.putText(canvas, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.5, color, 1, cv2.LINE_AA)


def _save_png(canvas: np.ndarray, path: Path) -> None:
    path.write_bytes(cv2.imencode(".png", cv2.cvtColor(canvas, cv2.COLOR_RGB2BGR))[1].tobytes())
