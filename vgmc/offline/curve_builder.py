"""Builds the curve that a render plays, with marked changes, the video's cuts and a last point at its end."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vgmc.errors import UserError
from vgmc.mood.curve import Curve, Point
from vgmc.mood.pipeline import mark_changes
from vgmc.mood.playable_curve import mark_silences, merge_cues, resize_curve
from vgmc.mood.segmentation import merge_similar_segments, split_drifting_segments
from vgmc.mood.timecode import Timebase
from vgmc.mood.types import Mood
from vgmc.outputs import Notify
from vgmc.parsing import parse_number
from vgmc.pipeline.configs import build_vision_settings
from vgmc.pipeline.cue_sheet import has_cue_sheet, load_cue_sheet
from vgmc.progress import ProgressCallback
from vgmc.redaction import redact_secrets
from vgmc.settings.parameters import Settings
from vgmc.vision.source import Source, validate_source

if TYPE_CHECKING:
    from vgmc.vision.offline_analysis import Analysis


def parse_mood(value: str | Sequence[float]) -> Mood:
    text = redact_secrets(",".join(map(str, value)) if np.ndim(value) else str(value))
    try:
        valence, arousal = map(parse_number, text.strip("()[] ").split(","))
    except UserError, ValueError:
        raise UserError(f"--mood={text} is not a valence and an arousal. Write it like --mood=-0.5,0.8.") from None
    if max(abs(valence), abs(arousal)) > 1:
        raise UserError(f"--mood={text} is out of range: valence and arousal must each be from -1 to 1.")
    return Mood(valence, arousal)


def load_input_curve(
    source: Source | None,
    mood_input: Path | Mood | None,
    frame_rate: Fraction | None,
    settings: Settings,
    notify: Notify,
) -> Curve | None:
    """Return the curve that `mood_input` or a curve `source` gives, or None. `frame_rate` overrides the video's."""
    if source and source.kind == "curve":
        if mood_input is not None:
            raise UserError(f"{source.label} already gives the mood. Leave out --mood and --curve, or give a video.")
        mood_input = source.path
    if not isinstance(mood_input, Path):
        return Curve((Point(0.0, mood_input, change=True),)) if mood_input else None
    timebase = Timebase()
    if source and source.kind == "file":
        from vgmc.vision.inputs.decoder import VideoFile  # a curve alone needs no video library

        validate_source(source)
        timebase = VideoFile(source.path).timebase
    return load_cue_sheet(mood_input, settings, notify, replace(timebase, frame_rate=frame_rate or timebase.frame_rate))


def build_render_curve(
    source: Source | None,
    input_curve: Curve | None,
    seconds: float | None,
    settings: Settings,
    progress: ProgressCallback,
    notify: Notify,
) -> Curve:
    """Use the moods of `input_curve`, or else of `source`. The duration is `seconds`, or else the input's."""
    curve = input_curve
    if source and source.kind == "file" and curve and curve.has_moods and any(point.cut for point in curve.points):
        from vgmc.vision.offline_analysis import measure_duration

        seconds = _limit_duration(seconds, measure_duration(source))
    elif source and source.kind != "curve":
        analysis = analyze_with_settings(source, settings, progress, moods=not (curve and curve.has_moods))
        seconds = _limit_duration(seconds, analysis.duration)
        if curve is None:
            curve = segment_analysis(analysis, settings)
        elif not curve.has_moods:
            curve = merge_cues(segment_analysis(analysis, settings), resize_curve(curve, seconds or curve.seconds))
        elif not any(point.cut for point in curve.points):
            curve = add_cuts(resize_curve(curve, max(seconds or 0, curve.seconds)), _round_cuts(analysis))
    if curve is None:
        raise UserError("There is nothing to score. Give a video or a curve, or --mood=V,A with --duration S.")
    if not curve.has_moods:
        notify("The curve gives no valence or arousal, so the mood is neutral. Give them, or a video as INPUT.")
    if not (seconds or curve.seconds):
        raise UserError("An image or a --mood has no duration. Add --duration, in seconds.")
    curve = resize_curve(curve, seconds or curve.seconds)
    if input_curve:
        _report_late_cues(input_curve, curve.end_seconds, notify)
    return curve


def _limit_duration(seconds: float | None, video_seconds: float | None) -> float | None:
    return min(filter(None, (seconds, video_seconds and round(video_seconds, 3))), default=None)


def _report_late_cues(curve: Curve, end_seconds: float, notify: Notify) -> None:
    points = (point for point in curve.points if point.seconds >= end_seconds)
    if late := [point for point in points if point.cue.values or point.cue.event == "hit"]:
        notify(f"The music ends at {end_seconds:g} s, so the cues from {late[0].seconds:g} s on are not played.")


def analyze_with_settings(
    source: Source, settings: Settings, progress: ProgressCallback | None = None, moods: bool = True
) -> Analysis:
    from vgmc.vision.offline_analysis import analyze_source  # a curve or a mood needs no video library

    return analyze_source(source, build_vision_settings(settings), progress, moods)


def segment_analysis(analysis: Analysis, settings: Settings) -> Curve:
    """Return the curve that a render of the analysed video plays."""
    return segment_readings(add_cuts(analysis.build_curve(), _round_cuts(analysis)), settings)


def _round_cuts(analysis: Analysis) -> dict[float, float]:
    return {round(cut.seconds, 3): round(cut.strength, 3) for cut in analysis.cuts}


_MAX_DETECTION_DELAY_SECONDS = 2.5  # from smoothing and the change rule's sampling interval
_MIN_FINAL_SECONDS = 3.0  # a later change would only set the mode of the cadence
_SMOOTHING_LAG = 0.7  # time constants until a step response reaches one half


def add_cuts(curve: Curve, cuts: dict[float, float]) -> Curve:
    """Return `curve` with a point for each of `cuts`, which maps seconds to strength."""
    points = [replace(point, cut=cuts[point.seconds]) if point.seconds in cuts else point for point in curve.points]
    new_times = cuts.keys() - {point.seconds for point in points}
    points += [Point(seconds, curve.at(seconds).mood, cut=cuts[seconds]) for seconds in new_times]
    return mark_silences(sorted(points, key=lambda point: point.seconds), curve.find_silences())


def segment_readings(readings: Curve, settings: Settings) -> Curve:
    """Run `readings` through the mood pipeline, then refine its changes with lookahead.

    The smoothing lag is removed, each change moves back to the best split point, and each segment gets its median mood.
    A segment is split again where that median would hide a drift of `max_drift`.
    The thesis's rule, without `max_drift`, is not refined.
    """
    curve = mark_changes(readings, settings, calibrate=True)
    if settings.follow != "changes" or settings.max_drift is None:
        return curve
    lag_seconds = _SMOOTHING_LAG * settings.smoothing
    points = [replace(point, mood=curve.at(point.seconds + lag_seconds).mood, change=False) for point in curve.points]
    unsmoothed = mark_changes(readings, replace(settings, smoothing=0.0), calibrate=True)
    moods = np.array([(point.mood.valence, point.mood.arousal) for point in unsmoothed.points])
    detected_indices = [index for index, point in enumerate(curve.points) if point.change]
    starts = [0]
    for index, stop in pairwise([*detected_indices[1:], len(points)]):
        min_seconds = max(
            points[index].seconds - _MAX_DETECTION_DELAY_SECONDS, points[starts[-1]].seconds + settings.min_duration
        )
        rows = [row for row in range(starts[-1] + 1, index) if points[row].seconds >= min_seconds] + [index]
        gains = [_compute_split_gain(moods[starts[-1] : row], moods[row:stop]) * (1 + points[row].cut) for row in rows]
        start = rows[int(np.argmax(gains))]
        distance = np.linalg.norm(np.median(moods[starts[-1] : start], 0) - np.median(moods[start:stop], 0))
        if distance >= settings.min_change:
            starts.append(start)
    times = np.array([point.seconds for point in points])
    while len(starts) > 1 and times[-1] - times[starts[-1]] < min(settings.min_duration, _MIN_FINAL_SECONDS):
        starts.pop()
    starts = split_drifting_segments(moods, times, starts, settings.max_drift, settings.min_duration)
    starts = merge_similar_segments(moods, starts, settings.min_change)
    for start, stop in pairwise([*starts, len(points)]):
        points[start] = replace(points[start], mood=Mood(*np.median(moods[start:stop], 0).tolist()), change=True)
    return Curve(tuple(points)).round_values()


def _compute_split_gain(left: np.ndarray, right: np.ndarray) -> float:
    """Return the reduction in squared error from giving `left` and `right` separate means."""
    return float(np.sum((left.mean(0) - right.mean(0)) ** 2) / (1 / len(left) + 1 / len(right)))


def choose_curve_path(curve: Curve, score_path: Path, inputs: list[Path]) -> Path:
    """Return where the score's `curve` is saved: `NAME.csv`, or `NAME.played.csv` if that would change an input."""
    path = score_path.with_suffix(".csv")
    played_path = score_path.with_suffix(".played.csv")
    input_paths = [input_path.resolve() for input_path in inputs]
    if played_path.resolve() in input_paths or (path.resolve() in input_paths and not has_cue_sheet(path, curve)):
        return played_path
    return path


def find_score_path(curve: Path) -> Path:
    """Return the path of the score that `curve` was saved beside. It may not exist."""
    paths = [curve.with_name(curve.stem.removesuffix(".played") + suffix) for suffix in (".mid", ".midi")]
    return next(filter(Path.exists, paths), paths[0])
