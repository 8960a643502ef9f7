import pytest

from vgmc.mood.curve import Curve, Point
from vgmc.mood.types import Mood
from vgmc.offline.curve_builder import add_cuts, segment_readings
from vgmc.settings.parameters import DEFAULTS

CALM = Mood(0.6, -0.7)
TENSE = Mood(-0.6, 0.8)
READINGS = Curve(tuple(Point(row / 10, TENSE if 124 <= row < 260 else CALM) for row in range(400)))


def get_changes(curve):
    return [point for point in curve.points if point.change]


def test_segment_readings_moves_change_to_cut():
    curve = segment_readings(add_cuts(READINGS, {12.37: 0.9, 25.96: 0.8}), DEFAULTS.with_values({"calibration": "off"}))
    changes = get_changes(curve)
    assert [point.seconds for point in changes] == [0, 12.37, 25.96]
    for point, mood in zip(changes, (CALM, TENSE, CALM), strict=True):
        assert (point.mood.valence, point.mood.arousal) == pytest.approx((mood.valence, mood.arousal), abs=0.12)


def test_segment_readings_without_max_drift_keeps_times():
    settings = DEFAULTS.with_values({"calibration": "off", "max_drift": "off", "smoothing": 0})
    curve = segment_readings(add_cuts(READINGS, {12.37: 0.9}), settings)
    assert [point.seconds for point in get_changes(curve)] == [0, 13, 26]


def test_segment_readings_drops_change_in_last_seconds():
    readings = Curve(tuple(Point(row / 10, TENSE if row < 185 else CALM) for row in range(200)))
    assert len(get_changes(segment_readings(readings, DEFAULTS))) == 1
