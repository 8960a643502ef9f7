import math
import random

import pytest

from vgmc.mood.curve import Curve, Point
from vgmc.mood.curve_file import read_curve, write_curve
from vgmc.mood.pipeline import MoodPipeline, mark_changes
from vgmc.mood.types import Mood
from vgmc.settings.parameters import DEFAULTS
from vgmc.settings.presets import load_named_preset


def create_pipeline(mood, **values):
    pipeline = MoodPipeline(DEFAULTS.with_values({"calibration": "off"} | values))
    pipeline.add_reading(mood, 0)
    pipeline.advance(0)
    return pipeline


def generate_readings(seconds=240):
    rng = random.Random(2)
    points = []
    scene = Mood()
    for frame in range(seconds * 4):
        if cut := frame % 21 == 20:
            scene = Mood(rng.uniform(-0.8, 0.8), rng.uniform(-0.8, 0.8))
        reading = Mood(scene.valence + rng.gauss(0, 0.03), scene.arousal + rng.gauss(0, 0.03))
        points.append(Point(frame / 4, reading, cut=0.5 * cut))
    return Curve(tuple(points))


def test_first_reading_applies_at_once():
    pipeline = MoodPipeline(DEFAULTS.with_values({"calibration": "off"}))
    assert (pipeline.advance(5).video, pipeline.advance(5).held) == (None, Mood())
    pipeline.add_reading(Mood(0.4, -0.2), 6)
    state = pipeline.advance(6)
    assert (state.expression, state.held, state.change) == (Mood(0.4, -0.2), Mood(0.4, -0.2), "video")
    assert pipeline.advance(6.1).change is None


@pytest.mark.parametrize("ticks", [1, 7, 200])
def test_smoothing_is_independent_of_poll_rate(ticks):
    pipeline = create_pipeline(Mood(), smoothing=2)
    pipeline.add_reading(Mood(1, 0), 1)
    for tick in range(1, ticks + 1):
        state = pipeline.advance(1 + 2 * tick / ticks)
    assert state.video == Mood(1, 0)
    assert state.expression.valence == pytest.approx(1 - 1 / math.e)


def test_expression_moves_before_held():
    pipeline = create_pipeline(Mood(), smoothing=0)
    pipeline.add_reading(Mood(0.8, 0.8), 10.2)
    assert (pipeline.advance(10.3).expression, pipeline.advance(10.3).held) == (Mood(0.8, 0.8), Mood())
    assert pipeline.advance(11).held == Mood(0.8, 0.8)


def test_uncalibrated_reading_passes_through():
    pipeline = create_pipeline(Mood(0.25, 0.25), calibration="0..0.5, -0.5..0.5")
    assert pipeline.advance(0).video == Mood(0, 0.5)
    pipeline.add_reading(Mood(0.25, 0.25), 1, calibrate=False)
    assert pipeline.advance(1).video == Mood(0.25, 0.25)


def test_override_applies_to_one_axis_at_once():
    pipeline = create_pipeline(Mood(-0.5, -0.5))
    pipeline.set_override("arousal", 0.9, 0.5)
    state = pipeline.advance(0.5)
    assert state.expression == state.held == Mood(-0.5, 0.9)
    assert (state.video, state.manual, state.change) == (Mood(-0.5, -0.5), (None, 0.9), "override")


def test_override_mix_weights_override():
    pipeline = create_pipeline(Mood(-1, 0), override_mix=0.25)
    pipeline.set_override("valence", 1, 0)
    assert pipeline.advance(0).held.valence == -0.5


def test_release_fades_expression_with_one_change():
    pipeline = create_pipeline(Mood(-1, 0), override_release=2)
    pipeline.set_override("valence", 1, 0)
    pipeline.advance(0)
    pipeline.set_override("valence", None, 10)
    states = [pipeline.advance(10 + tenth / 10) for tenth in range(21)]
    fade = [state.expression.valence for state in states]
    assert (fade[0], fade[10], fade[20]) == (1, pytest.approx(0), -1)
    assert fade == sorted(fade, reverse=True)
    assert [state.change for state in states] == ["override"] + [None] * 20


def test_override_times_out_per_axis():
    pipeline = create_pipeline(Mood(), override_timeout=5)
    pipeline.set_override("valence", 0.5, 0)
    pipeline.set_override("arousal", 0.5, 0)
    pipeline.set_override("arousal", 0.5, 3)
    assert [pipeline.advance(seconds).manual for seconds in (4.9, 5, 8)] == [(0.5, 0.5), (None, 0.5), (None, None)]


def test_advance_after_long_suspend_catches_up():
    pipeline = create_pipeline(Mood())
    pipeline.add_reading(Mood(0.7, 0.7), 1)
    assert pipeline.advance(3e7).held.valence == pytest.approx(0.7, abs=0.15)


def test_mark_changes_sparse_curve_marks_new_moods():
    sparse = Curve((Point(0, Mood(-1, 0)), Point(1, Mood(-0.99, 0)), Point(9, Mood(-0.99, 0)), Point(30, Mood(1, 1))))
    played = mark_changes(sparse, DEFAULTS)
    assert [point.change for point in played.points] == [True, True, False, True]
    assert played.at(29.9).mood == Mood(-0.99, 0)


def test_held_follows_only_marked_points():
    pipeline = MoodPipeline(DEFAULTS)
    pipeline.set_curve_point(Point(0, Mood(0.1, 0.1), change=True))
    pipeline.set_curve_point(Point(1, Mood(0.9, 0.9)))
    assert (pipeline.advance(60).expression, pipeline.advance(60).held) == (Mood(0.9, 0.9), Mood(0.1, 0.1))


def test_mark_changes_keeps_cuts_and_round_trips(tmp_path):
    played = mark_changes(generate_readings(), DEFAULTS, calibrate=True)
    assert [point.seconds for point in played.points if point.cut] == [
        point.seconds for point in generate_readings().points if point.cut
    ]
    assert played.seconds == generate_readings().seconds
    write_curve(played, tmp_path / "played.csv")
    assert mark_changes(read_curve(tmp_path / "played.csv"), load_named_preset("installation").apply()) == played


def test_mark_changes_example_is_not_calibrated():
    readings = Curve((Point(0, Mood(0.25, 0.25), example_weight=1), Point(1, Mood(0.25, 0.25))))
    played = mark_changes(
        readings, DEFAULTS.with_values({"calibration": "0..0.5, 0..0.5", "smoothing": 0}), calibrate=True
    )
    assert (played.at(0.5).mood, played.at(1).mood) == (Mood(0.25, 0.25), Mood(0, 0))


def test_slow_presets_change_less_often():
    def count_changes(name):
        return sum(point.change for point in mark_changes(generate_readings(), load_named_preset(name).apply()).points)

    assert (
        1
        < count_changes("installation")
        < count_changes("open-world")
        < count_changes("film")
        < count_changes("default")
    )
