from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vgmc.mood.curve import Cue, Curve, Point
from vgmc.mood.types import Mood
from vgmc.offline.scenes import resolve_rows
from vgmc.offline.tempo_planner import plan_tempo_map
from vgmc.settings.parameters import DEFAULTS


def change(seconds, arousal, **fields):
    return Point(seconds, Mood(0, arousal), change=True, **fields)


def plan(*points, end_seconds=60, **values):
    curve = Curve((*points, Point(end_seconds, points[-1].mood)))
    rows = resolve_rows(curve, DEFAULTS.with_values(values), None)
    return plan_tempo_map(curve, list({row.scene.seconds: row.scene for row in rows}.values()))


def test_plan_small_changes_keep_tempo():
    tempo_map = plan(change(0, 0), change(13.1, 0.3), change(29.7, -0.3), change(44.2, 0.2))
    assert [tempo.bpm for tempo in tempo_map.tempos] == pytest.approx([112] * len(tempo_map.tempos), rel=0.04)


def test_plan_cuts_within_scene_add_no_tempo():
    assert len(plan(change(0, 0), *(Point(seconds, Mood(), cut=0.9) for seconds in (9.1, 17.9, 33.3))).tempos) == 1


def test_plan_large_change_at_cut_is_one_step():
    slow, fast = plan(change(0, -0.8), change(32.8, 0.8, cut=0.7)).tempos
    assert (fast.seconds, fast.bpm / slow.bpm) == (pytest.approx(32.8, abs=0.016), pytest.approx(1.59, rel=0.08))


@pytest.mark.parametrize("points", [[Point(5, Mood(), cut=0.9), change(20, 0.8)], [change(1, 0.8)]])
def test_plan_large_change_elsewhere_is_one_bar_ramp(points):
    tempos = plan(change(0, -0.8), *points).tempos
    assert all(first.bpm < second.bpm for first, second in pairwise(tempos))
    assert [tempo.beat - tempos[1].beat for tempo in tempos[1:]] == [0, 1, 2, 3, 4]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.dictionaries(st.floats(0.1, 59).map(lambda seconds: round(seconds, 2)), st.floats(-1, 1), max_size=8),
    st.sampled_from(["auto", 60, 133, 300]),
    st.sampled_from(["4/4", "6/8", "7/8"]),
)
def test_plan_key_changes_fall_on_barlines(arousals, tempo, metre):
    rows = enumerate(sorted(arousals.items()))
    points = [change(*row, cue=Cue(values=(("key", "CD"[index % 2]),))) for index, row in rows]
    tempo_map = plan(change(0, 0), *points, tempo=tempo, metre=metre)
    assert tempo == "auto" or len(tempo_map.tempos) == 1
    for seconds in arousals:
        beat = tempo_map.snap_to_step(seconds)
        assert beat == tempo_map.find_bar(beat).start_beat
        assert tempo_map.convert_to_seconds(beat) == pytest.approx(seconds, abs=1 / 30)
