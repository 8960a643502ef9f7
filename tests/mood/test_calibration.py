import math
import random

import pytest

from vgmc.mood.calibration import SETTLING_READING_COUNT, Calibrator, calibrate_curve
from vgmc.mood.curve import Curve, Point
from vgmc.mood.pipeline import MoodPipeline
from vgmc.mood.types import Mood
from vgmc.settings.parameters import DEFAULTS

NARROW_MOODS = [Mood(-0.1 + 0.2 * math.sin(step / 30), 0.3 + 0.12 * math.sin(step / 20)) for step in range(300)]


def calibrate_live(moods):
    return list(map(Calibrator("auto").update, moods))


def calibrate_file(moods):
    curve = Curve(tuple(Point(step / 10, mood) for step, mood in enumerate(moods)))
    return [point.mood for point in calibrate_curve(curve, "auto").points]


@pytest.mark.parametrize("calibrate", [calibrate_live, calibrate_file])
def test_auto_narrow_range_is_widened(calibrate):
    valences = [mood.valence for mood in calibrate(NARROW_MOODS)]
    assert max(valences) - min(valences) > 0.7


@pytest.mark.parametrize("calibrate", [calibrate_live, calibrate_file])
@pytest.mark.parametrize("centre", [-0.9, -0.3, 0.0, 0.35])
def test_auto_any_range_keeps_signs(calibrate, centre):
    rng = random.Random(0)
    moods = [Mood(rng.gauss(centre, 0.2), rng.gauss(-centre, 0.2)).clip() for _ in range(200)]
    for reading, mood in zip(moods, calibrate(moods), strict=True):
        assert 1 - 1e-9 <= mood.valence / reading.valence <= 2.5
        assert 1 - 1e-9 <= mood.arousal / reading.arousal <= 2.5


def test_auto_full_range_is_unchanged():
    moods = [Mood(step / 10, -step / 10) for step in range(-10, 11)]
    assert calibrate_file(moods) == moods


def test_auto_file_repeated_scene_has_same_mood():
    moods = calibrate_file([*NARROW_MOODS, *[Mood(0.6, -0.6)] * 100, *NARROW_MOODS])
    assert moods[:300] == moods[400:]


def test_auto_live_loop_repeats_moods():
    moods = calibrate_live(NARROW_MOODS * 4)
    assert max(map(Mood.compute_distance, moods[:300], moods[300:600], strict=True)) < 0.05
    assert moods[600:900] == moods[900:]


def test_auto_live_settled_mapping_is_fixed():
    empty_room = Mood(0.1, -0.48)
    moods = calibrate_live([empty_room] * SETTLING_READING_COUNT + [Mood(-0.9, 0.9)] * 36_000 + [empty_room])
    assert moods[-1] == moods[0]


def test_auto_live_stronger_scenes_do_not_clip():
    moods = calibrate_live([Mood(0.05, 0.05)] * SETTLING_READING_COUNT + [Mood(0.6, 0.6), Mood(0.9, 0.9)])
    assert 0.6 < moods[-2].arousal < moods[-1].arousal < 1


def test_auto_still_source_reports_no_changes():
    rng = random.Random(0)
    pipeline = MoodPipeline(DEFAULTS)
    change_count = 0
    for step in range(3000):
        pipeline.add_reading(Mood(rng.gauss(0.05, 0.02), rng.gauss(-0.4, 0.02)), step / 10)
        change_count += pipeline.advance(step / 10).change is not None
    assert change_count == 1  # the first reading


def test_example_weight_bypasses_calibration():
    calibrator = Calibrator("auto")
    assert calibrator.update(Mood(0.1, 0.2)).valence > 0.2
    mood = calibrator.update(Mood(0.1, 0.2), example_weight=1)
    assert (mood.valence, mood.arousal) == pytest.approx((0.1, 0.2))


def test_off_and_fixed_ranges_map_directly():
    assert Calibrator("off").update(Mood(0.25, 2)) == Mood(0.25, 1)
    assert Calibrator(((0, 0.5), (-0.5, 0))).update(Mood(0.375, -0.75)) == Mood(0.5, -1)
