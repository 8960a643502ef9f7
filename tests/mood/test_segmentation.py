import numpy as np
import pytest

from vgmc.mood.segmentation import split_drifting_segments

TIMES = np.arange(300) / 10


@pytest.mark.parametrize(
    ("stop", "arousal", "expected_starts"), [(140, 0.5, [0, 100, 140]), (140, 0.3, [0]), (110, 0.5, [0])]
)
def test_split_marks_only_large_sustained_excursion(stop, arousal, expected_starts):
    moods = np.zeros((300, 2))
    moods[100:stop, 1] = arousal
    assert split_drifting_segments(moods, TIMES, [0], max_drift=0.35, min_duration=3) == expected_starts


@pytest.mark.parametrize("min_duration", [0, 3, 100])
def test_split_noise_keeps_starts_and_min_duration(min_duration):
    moods = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    starts = split_drifting_segments(moods, TIMES, [0], max_drift=0, min_duration=min_duration)
    assert starts[0] == 0
    assert (np.diff(TIMES[starts]) >= max(1, min_duration) - 1e-9).all()
