"""Plans a score's tempo map: one tempo through a scene, and a bar line at each sync point.

Which rows are sync points depends on their times alone, so editing a mood changes no earlier tempo.
"""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Sequence
from copy import copy
from itertools import pairwise
from operator import attrgetter

import numpy as np

from vgmc.compose.registry import find_unmetred_tempo
from vgmc.compose.styles import compute_tempo
from vgmc.mood.curve import Curve
from vgmc.offline.scenes import Scene
from vgmc.offline.tempo_map import MIN_BAR_UNIT_BEATS, SYNC_TOLERANCE_SECONDS, Section, TempoChange, TempoMap
from vgmc.score.notes import Metre

# These take effect only at a bar line. The names are the last parts of the parameters' dotted names.
_BARLINE_PARAMETERS = frozenset(
    {"tempo", "key", "metre", "chords", "theme", "hold", "composer", "primer", "primer_start", "primer_bars"}
    | {"melody_track"}
)
_MIN_GAP_SECONDS = 2.5  # between optional sync points; a shorter span is about one bar, and would need its own tempo
_MIN_TEMPO_CHANGE = math.log(1.15)  # a smaller difference is left to the density of the notes
_CUT_DISTANCE_SECONDS = 0.1  # a row this near to a cut is at the cut
# Costs are in units of log tempo: 0.05 is as bad as a tempo that is 5% off.
_BAR_COSTS = ((0.25, 0.25), (0.5, 0.12))  # of a last bar that is a multiple of so many beats
_WHOLE_PULSES_COST = 0.05
_SHORTER_UNIT_COST = 0.4
_UNDER_HALF_BAR_COST = 0.02
_NUDGE_COST = 0.01  # of any tempo event that a scene's mood does not call for
_CUT_REWARD = 0.06  # if every cut falls on a downbeat; a third of it, on another beat
_ON_BEAT_SECONDS = 0.04
_MAX_CUT_COUNT = 8
_SEARCH_BEATS = 32
_get_seconds = attrgetter("seconds")


def plan_tempo_map(curve: Curve, scenes: Sequence[Scene]) -> TempoMap:
    """Return the tempo map for `scenes`, which are resolved from `curve`."""
    planner = _Planner(curve, scenes)
    for start_seconds, stop_seconds in pairwise([*select_sync_points(curve, scenes), math.inf]):
        planner.add_section(start_seconds, stop_seconds)
    return planner.tempo_map


def select_sync_points(curve: Curve, scenes: Sequence[Scene]) -> list[float]:
    """Return the times that get a bar line, from 0.

    Required ones are the ends of silences and changes of _BARLINE_PARAMETERS. Where the tempo is free and there is
    room, hits follow, and then changes, those at the strongest cuts first.
    """
    end_seconds = curve.end_seconds
    required = {0.0, *(seconds for _, seconds in curve.find_silences() if seconds < end_seconds)}
    for previous, scene in pairwise(scenes):
        names = scene.settings.get_differences(previous.settings) if scene.settings is not previous.settings else ()
        if any(name.rpartition(".")[2] in _BARLINE_PARAMETERS for name in names):
            required.add(scene.seconds)
    changes = [point for point in curve.points if (point.change or point.cue.values) and point.cue.event != "silence"]
    isolated_changes = [
        point
        for previous, point in pairwise([curve.points[0], *changes])
        if previous.seconds + _MIN_GAP_SECONDS <= point.seconds <= end_seconds - _MIN_GAP_SECONDS
    ]
    hits = [point for point in curve.points if point.cue.event == "hit" and point.seconds < end_seconds]
    times = sorted(required)
    for point in (*hits, *sorted(isolated_changes, key=lambda point: -point.cut)):
        index = bisect_right(times, point.seconds)
        has_room = all(abs(point.seconds - other) >= _MIN_GAP_SECONDS for other in times[index - 1 : index + 1])
        if has_room and _find_fixed_tempo(_find_scene(scenes, point.seconds)) is None:
            insort(times, point.seconds)
    return times


def _find_scene(scenes: Sequence[Scene], seconds: float) -> Scene:
    return scenes[bisect_right(scenes, seconds, key=_get_seconds) - 1]


def _find_fixed_tempo(scene: Scene) -> float | None:
    return scene.request.bpm or find_unmetred_tempo(scene.settings.composer, scene.request.primer)


def _round_tempo(bpm: float) -> float:
    """Round `bpm` to whole microseconds per beat, as the sequencer and a MIDI file do."""
    return 6e7 / round(6e7 / bpm)


class _Planner:
    """Extends `tempo_map` from a cursor, which is always on a bar line between calls."""

    def __init__(self, curve: Curve, scenes: Sequence[Scene]) -> None:
        self.tempo_map = TempoMap([], [])
        self._curve = curve
        self._scenes = scenes
        self._cuts = [point for point in curve.points if point.cut]
        self._end_seconds = curve.end_seconds
        self._beat = 0.0
        self._seconds = 0.0
        self._bpm = 0.0
        self._nominal_bpm = 0.0  # what the mood called for when the tempo was last changed
        self._scene_bpm = 0.0  # what the current mood calls for; a fitted tempo errs toward it

    def add_section(self, start_seconds: float, stop_seconds: float) -> None:
        """Plan from the sync point at `start_seconds` to the one at `stop_seconds`, or for infinity to the end."""
        scene = _find_scene(self._scenes, start_seconds)
        metre = scene.request.effective_metre
        self.tempo_map.sections.append(Section(self._beat, metre))
        if fixed_bpm := _find_fixed_tempo(scene):
            self._nominal_bpm = fixed_bpm
            self._advance(*self._fit_tempo(_round_tempo(fixed_bpm), stop_seconds, metre, is_fixed=True))
            return
        is_gradual = self._is_within_shot(start_seconds)
        limit_seconds = min(stop_seconds, self._end_seconds) - _MIN_GAP_SECONDS
        while True:
            preferred_bpm = self._bpm
            self._scene_bpm = compute_tempo(scene.request)
            if not self._bpm or self._needs_new_tempo(scene, self._bpm):
                self._nominal_bpm = self._scene_bpm
                preferred_bpm = _round_tempo(round(self._nominal_bpm))
                if is_gradual and self._bpm:
                    # The ramp aims at the tempo that will follow it, which a trial run finds.
                    trial = copy(self)
                    trial.tempo_map = TempoMap([], [])
                    trial._add_ramp(preferred_bpm, metre, limit_seconds)
                    target_bpm, _ = trial._fit_tempo(preferred_bpm, stop_seconds, metre, is_fixed=False)
                    self._add_ramp(target_bpm, metre, limit_seconds)
            bpm, beats = self._fit_tempo(preferred_bpm, stop_seconds, metre, is_fixed=False)
            # A large change that is not a sync point starts a ramp at the next bar line.
            bar_seconds = metre.beats * 60 / bpm
            bar_count = math.ceil(self._find_tempo_change_delay(scene, bpm, limit_seconds) / bar_seconds)
            if not bar_count or self._seconds + bar_count * bar_seconds > limit_seconds:
                self._advance(bpm, beats)
                return
            self._advance(bpm, bar_count * metre.beats)
            scene = _find_scene(self._scenes, self._seconds)
            is_gradual = True

    def _needs_new_tempo(self, scene: Scene, bpm: float) -> bool:
        """Return whether `scene` calls for a tempo far from `bpm`, and not only because `bpm` was fitted."""
        target_bpm = compute_tempo(scene.request)
        return all(abs(math.log(target_bpm / other)) >= _MIN_TEMPO_CHANGE for other in (bpm, self._nominal_bpm))

    def _find_tempo_change_delay(self, scene: Scene, bpm: float, limit_seconds: float) -> float:
        """Return the time from the cursor to the first scene after `scene` that needs a new tempo, or 0 for none."""
        start = bisect_right(self._scenes, scene.seconds, key=_get_seconds)
        for index in range(start, bisect_right(self._scenes, limit_seconds, key=_get_seconds)):
            if self._needs_new_tempo(self._scenes[index], bpm):
                return max(1e-3, self._scenes[index].seconds - self._seconds)
        return 0.0

    def _is_within_shot(self, seconds: float) -> bool:
        """Return whether the cuts are known, and neither a cut nor a cue is at `seconds`."""
        start, stop = (
            bisect_left(self._cuts, seconds + offset, key=_get_seconds)
            for offset in (-_CUT_DISTANCE_SECONDS, _CUT_DISTANCE_SECONDS)
        )
        follows_silence = self._curve.at(seconds - 1e-6).cue.event == "silence"
        return bool(self._cuts) and start == stop and not (self._curve.at(seconds).cue or follows_silence)

    def _add_ramp(self, target_bpm: float, metre: Metre, limit_seconds: float) -> None:
        """Move toward `target_bpm` pulse by pulse through one bar, if that bar ends before `limit_seconds`."""
        if self._seconds + metre.beats * 60 / min(self._bpm, target_bpm) > limit_seconds:
            return
        edges = [*np.arange(0, metre.beats, metre.pulse_beats).tolist(), metre.beats]
        tempos = np.geomspace(self._bpm, target_bpm, len(edges) + 1)[1:-1]
        for bpm, (start_beat, end_beat) in zip(tempos.tolist(), pairwise(edges), strict=True):
            self._advance(_round_tempo(round(bpm)), end_beat - start_beat)

    def _advance(self, bpm: float, beats: float) -> None:
        if bpm != self._bpm:
            self.tempo_map.tempos.append(TempoChange(self._beat, self._seconds, bpm))
        self._bpm = bpm
        self._beat += beats
        self._seconds += beats * 60 / bpm

    def _fit_tempo(
        self, preferred_bpm: float, stop_seconds: float, metre: Metre, *, is_fixed: bool
    ) -> tuple[float, float]:
        """Return the tempo and the number of beats from the cursor to a bar line at `stop_seconds`."""
        is_held = preferred_bpm == self._bpm
        if math.isinf(stop_seconds):
            if is_fixed or is_held:
                return preferred_bpm, 0.0
            tempos = np.arange(round(preferred_bpm * 0.95), round(preferred_bpm * 1.05) + 1.0)
            costs = np.abs(np.log(tempos / preferred_bpm)) - self._compute_cut_rewards(tempos, stop_seconds, metre)
            return _round_tempo(float(tempos[costs.argmin()])), 0.0
        span_seconds = stop_seconds - self._seconds
        exact_beats = span_seconds * preferred_bpm / 60
        if exact_beats < MIN_BAR_UNIT_BEATS / 2:
            return preferred_bpm, 0.0
        beats = np.arange(-_SEARCH_BEATS, _SEARCH_BEATS, MIN_BAR_UNIT_BEATS) + math.floor(exact_beats)
        beats = beats[beats > 0]
        errors = np.abs(beats - exact_beats) * 60 / preferred_bpm
        costs = _compute_last_bar_costs(beats, metre)
        if is_fixed:
            is_in_sync = errors <= max(SYNC_TOLERANCE_SECONDS, errors.min())
            return preferred_bpm, float(beats[np.where(is_in_sync, costs + errors, np.inf).argmin()])
        # The bar line is never early, so that no note of a scene precedes its cut.
        is_in_sync = (errors <= SYNC_TOLERANCE_SECONDS) & (beats >= exact_beats)
        tempos = np.where(is_in_sync, preferred_bpm, 6e7 / np.ceil(1e6 * span_seconds / beats))
        costs += np.abs(np.log(tempos / self._scene_bpm)) / 2 - self._compute_cut_rewards(tempos, stop_seconds, metre)
        if is_held:
            costs += np.abs(np.log(tempos / preferred_bpm)) + np.where(is_in_sync, 0.0, _NUDGE_COST)
        index = costs.argmin()
        return _round_tempo(float(tempos[index])), float(beats[index])

    def _compute_cut_rewards(self, tempos: np.ndarray, stop_seconds: float, metre: Metre) -> np.ndarray:
        """Return, for each of `tempos` from the cursor on, the reward for the strongest cuts that fall on beats."""
        start, stop = (
            bisect_left(self._cuts, seconds, key=_get_seconds)
            for seconds in (self._seconds + _CUT_DISTANCE_SECONDS, stop_seconds - _CUT_DISTANCE_SECONDS)
        )
        cuts = sorted(self._cuts[start:stop], key=lambda point: -point.cut)[:_MAX_CUT_COUNT]
        rewards = np.zeros(len(tempos))
        for cut in cuts:
            beats = (cut.seconds - self._seconds) * tempos / 60
            for unit_beats, weight in ((metre.beats, 2 / 3), (metre.pulse_beats, 1 / 3)):
                errors = np.abs(beats - np.round(beats / unit_beats) * unit_beats) * 60 / tempos
                rewards += np.where(errors <= _ON_BEAT_SECONDS, _CUT_REWARD * weight * cut.cut / len(cuts), 0.0)
        return rewards


def _compute_last_bar_costs(beats: np.ndarray, metre: Metre) -> np.ndarray:
    """Return the cost of the last bar of a section of each of `beats`. A whole bar is free."""
    remainders = beats % metre.beats
    costs = np.full(len(beats), _SHORTER_UNIT_COST)
    for unit_beats, cost in (*_BAR_COSTS, (metre.pulse_beats, _WHOLE_PULSES_COST)):
        costs[remainders % unit_beats == 0] = cost
    costs[remainders < metre.beats / 2] += _UNDER_HALF_BAR_COST
    return np.where(remainders == 0, 0.0, costs)
