import random

import pytest

from vgmc.mood.change_detection import ChangeDetector, compute_percentile, compute_thresholds
from vgmc.mood.types import Mood
from vgmc.settings.parameters import DEFAULTS
from vgmc.settings.presets import load_named_preset


@pytest.fixture
def thesis():
    return load_named_preset("thesis").apply()


def find_changes(moods, settings, thresholds=None):
    detector = ChangeDetector(moods[0], thresholds)
    return [second for second, mood in enumerate(moods[1:], 1) if detector.add_sample(mood, settings)]


def generate_noise(seconds, size):
    rng = random.Random(1)
    return [Mood(rng.gauss(0, size), rng.gauss(0, size)) for _ in range(seconds)]


@pytest.mark.parametrize(("percentile", "value"), [(0, 15), (30, 20), (40, 20), (50, 35), (80, 40), (100, 50)])
def test_percentile_uses_nearest_rank(percentile, value):
    assert compute_percentile([50, 15, 40, 20, 35], percentile) == value


def test_thesis_large_step_changes_after_min_duration(thesis):
    valence = [0.0] * 4 + [0.5] * 1 + [0.9] * 15
    arousal = [0.0] * 12 + [-0.4] * 8
    moods = [Mood(*pair) for pair in zip(valence, arousal, strict=True)]
    assert find_changes(moods, thesis, compute_thresholds(moods, 80)) == [4, 12]


def test_fixed_thresholds_ignore_quiet_opening(thesis):
    moods = generate_noise(30, 0.05) + generate_noise(90, 0.4)
    assert min(find_changes(moods, thesis)) < 30 <= min(find_changes(moods, thesis, compute_thresholds(moods, 80)))


def test_running_percentile_drops_old_steps(thesis):
    moods = generate_noise(400, 0.5) + [Mood()] * 400 + [Mood(0.2, 0)]
    assert find_changes(moods, thesis)[-1] == 800


def test_min_change_suppresses_noise(thesis):
    assert len(find_changes(generate_noise(300, 0.015), thesis)) > 30
    assert find_changes(generate_noise(300, 0.015), DEFAULTS) == []


def test_max_drift_detects_slow_drift(thesis):
    moods = [Mood(-1 + second / 128, 0) for second in range(256)]
    thresholds = compute_thresholds(moods, 80)
    assert find_changes(moods, thesis, thresholds) == []
    assert find_changes(moods, DEFAULTS, thresholds) == [45, 90, 135, 180, 225]


def test_early_jump_is_detected_after_min_duration():
    assert find_changes([Mood()] + [Mood(0.8, 0.8)] * 9, DEFAULTS) == [3]


def test_continuous_reports_every_new_mood():
    moods = [Mood(), Mood(0.05, 0), Mood(0.05, 0), Mood(0.1, 0)]
    assert find_changes(moods, DEFAULTS.with_values({"follow": "continuous"})) == [1, 3]
