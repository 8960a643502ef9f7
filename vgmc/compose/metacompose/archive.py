"""The archive of themes played so far, each with its scene, and the novelty of a composition relative to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from vgmc.compose.metacompose.composition import BAR_COUNT, Composition
from vgmc.mood.types import Mood
from vgmc.score.notes import Metre
from vgmc.score.primer import Primer

SCENE_RADIUS = 0.45  # on either axis
_HYSTERESIS = 0.1  # subtracted from the current scene's distance, so that a mood on a border does not alternate
_MAX_SCENES = 64  # more than fit on the plane in one context
_NEIGHBOUR_COUNT = 3
_PROFILE_POINTS = 8 * BAR_COUNT


@dataclass(frozen=True)
class ThemeContext:
    """The inputs of a theme other than mood. A theme is reused only in an equal context."""

    metre: Metre
    primer: Primer | None
    variation: int


@dataclass(frozen=True)
class Scene:
    """A region of the mood plane, centred on the `mood` at which it was first entered."""

    number: int
    mood: Mood
    context: ThemeContext
    theme: Composition


Archive = tuple[Scene, ...]  # least recently used first


def find_scene(archive: Archive, mood: Mood, context: ThemeContext) -> Scene | None:
    """Return the nearest scene within SCENE_RADIUS of `mood` that has `context`, or None."""
    distances = [
        (scene.mood.compute_distance(mood) - (_HYSTERESIS if scene is archive[-1] else 0), scene) for scene in archive
    ]
    matches = [
        (distance, scene) for distance, scene in distances if distance < SCENE_RADIUS and scene.context == context
    ]
    return min(matches, key=lambda pair: pair[0])[1] if matches else None


def touch_scene(archive: Archive, scene: Scene) -> Archive:
    """Return `archive` with `scene` as its most recently used entry."""
    return (*(other for other in archive if other is not scene), scene)[-_MAX_SCENES:]


def compute_novelty(composition: Composition, known: Sequence[Composition]) -> float:
    """Return the mean distance of `composition` from its nearest neighbours in `known`, from 0 (a copy) to 1."""
    if not known:
        return 1.0
    distances = np.minimum(
        1, np.abs(np.array([_compute_profile(other) for other in known]) - _compute_profile(composition))
    )
    return float(np.sort(distances.mean((1, 2)))[:_NEIGHBOUR_COUNT].mean())


@lru_cache(maxsize=2 * _MAX_SCENES)
def _compute_profile(composition: Composition) -> np.ndarray:
    """Return [3, points] of chord, onset flag and pitch in fifths, resampled so that metres are comparable."""
    steps = np.arange(_PROFILE_POINTS) * BAR_COUNT * composition.metre.steps / _PROFILE_POINTS
    note_indices = np.searchsorted(composition.onsets, steps, side="right") - 1
    chords = np.repeat(composition.chords, _PROFILE_POINTS // (2 * BAR_COUNT))
    return np.array([chords, np.diff(note_indices, prepend=-1) > 0, np.array(composition.melody)[note_indices] / 4])
