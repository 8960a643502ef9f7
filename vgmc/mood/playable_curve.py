"""Prepares a curve file for playback: every change is marked, and the last point gives the duration."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from vgmc.errors import UserError
from vgmc.mood.curve import NO_CUE, Cue, Curve, Point
from vgmc.mood.curve_file import ParameterColumns, read_curve
from vgmc.mood.pipeline import mark_changes
from vgmc.mood.timecode import Timebase
from vgmc.mood.types import MoodSettings

MAX_DURATION_SECONDS = 24 * 3600
_LAST_ROW_SECONDS = 8.0  # duration of the last row, if it starts something
_SILENCE = Cue("silence")


def load_playable_curve(
    path: Path,
    settings: MoodSettings,
    timebase: Timebase | None = None,
    parameter_columns: ParameterColumns | None = None,
) -> Curve:
    """Read and mark the curve at `path`. `timebase` and `parameter_columns` are as for `read_curve`."""
    source = read_curve(
        path, lambda seconds: _validate_duration(seconds, str(path)), timebase or Timebase(), parameter_columns
    )
    curve = mark_changes(source, settings)
    if source.is_readings:
        curve = merge_cues(curve, source)
    last_point = curve.points[-1]
    is_typed = not (source.is_marked or source.is_readings)
    starts_music = (is_typed and last_point.change) or last_point.cue.values or last_point.cue.event == "hit"
    is_open_ended = curve.seconds <= 0 or (starts_music and last_point.cue.event not in ("end", "silence"))
    curve = resize_curve(curve, curve.seconds + (_LAST_ROW_SECONDS if is_open_ended else 0.0))
    return replace(curve, has_moods=source.has_moods)


def resize_curve(curve: Curve, seconds: float) -> Curve:
    """Truncate `curve` to `seconds`, or extend it by holding its last mood."""
    _validate_duration(seconds, "The score")
    points = [point for point in curve.points if point.seconds < seconds] or [replace(curve.points[0], seconds=0.0)]
    last_cue = curve.at(seconds).cue if curve.at(seconds).seconds == seconds else NO_CUE
    last_cue = Cue(None if last_cue.event == "hit" else last_cue.event, last_cue.label)  # nothing can start here
    return Curve((*points, Point(seconds, points[-1].mood, cue=last_cue)))


def merge_cues(curve: Curve, sheet: Curve) -> Curve:
    """Return the moods of `curve`, which has no cues, with the cues of `sheet`."""
    silences = sheet.find_silences()
    cues = [(point.seconds, point.cue) for point in sheet.points if point.cue]
    cues += [(end_seconds, NO_CUE) for _, end_seconds in silences]
    points = list(curve.points)
    for seconds, cue in cues:
        index = bisect_right(points, seconds, key=lambda point: point.seconds)
        if not index or points[index - 1].seconds != seconds or (cue and points[index - 1].cue):
            points.insert(index, Point(seconds, curve.at(seconds).mood, cue=cue))
        elif cue:
            points[index - 1] = replace(points[index - 1], cue=cue)
    return mark_silences(points, silences)


def mark_silences(points: Iterable[Point], silences: list[tuple[float, float]]) -> Curve:
    """Return a curve of the sorted `points` in which no added point ends one of `silences` early."""
    marked = []
    for point in points:
        index = bisect_right(silences, (point.seconds, 0.0))
        is_silent = index and point.seconds < silences[index - 1][1]
        marked.append(replace(point, cue=_SILENCE) if is_silent and not point.cue else point)
    return Curve(tuple(marked))


def _validate_duration(seconds: float, name: str) -> None:
    if seconds > MAX_DURATION_SECONDS:
        raise UserError(f"{name} would last more than 24 hours. Give times in seconds, or render it in parts.")
