"""Resolves a curve's rows into the settings, moods and compose requests in force at each time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from vgmc.compose.protocol import ComposeRequest
from vgmc.errors import UserError
from vgmc.mood.curve import Curve, Point
from vgmc.mood.pipeline import MoodPipeline
from vgmc.mood.types import AXES, Mood
from vgmc.pipeline.configs import build_compose_request, load_selected_primer, load_selected_theme
from vgmc.score.primer import Primer
from vgmc.settings.parameters import Settings


@dataclass(frozen=True)
class Scene:
    """What the composer is asked for, from `seconds` until the next scene."""

    seconds: float
    settings: Settings
    request: ComposeRequest


@dataclass(frozen=True, slots=True)
class ResolvedRow:
    point: Point
    expression: Mood  # with any override
    scene: Scene


def resolve_rows(curve: Curve, settings: Settings, primer: Primer | None) -> Iterator[ResolvedRow]:
    """Yield a row for time 0, then each row of `curve` before its end. `primer` is the one that `settings` selects."""
    pipeline = MoodPipeline(settings)
    for axis in AXES:
        pipeline.set_override(axis, settings.get(axis), 0.0)
    theme = load_selected_theme(settings)
    scene = None
    end_seconds = curve.end_seconds
    for point in (Point(0.0, curve.points[0].mood), *curve.points):
        if scene and point.seconds >= end_seconds:
            break
        pipeline.set_curve_point(point)
        state = pipeline.advance(point.seconds)
        previous_settings = settings
        if point.cue.values:
            settings = _apply_row(settings, point)
            if any(name.startswith("primer") for name in settings.get_differences(previous_settings)):
                primer = load_selected_primer(settings)
            if settings.theme != previous_settings.theme:
                theme = load_selected_theme(settings)
        if scene is None or settings is not previous_settings:
            scene = Scene(point.seconds, settings, build_compose_request(settings, state.held, primer, theme=theme))
        elif state.held != scene.request.mood:
            scene = Scene(point.seconds, settings, replace(scene.request, mood=state.held))
        yield ResolvedRow(point, state.expression, scene)


def _apply_row(settings: Settings, point: Point) -> Settings:
    try:
        new_settings = settings.with_values(dict(point.cue.values))
        if new_settings.active_tracks != settings.active_tracks:
            raise UserError("the melody track cannot be added or removed. Give melody_track with --set.")
    except UserError as error:
        raise UserError(f"Cannot apply the curve's row at {point.seconds:g} s: {error}") from None
    return new_settings
