import numpy as np
import pytest

from vgmc.audio.arousal_model import ANALYSIS_RATE, FeatureExtractor, load_arousal_model

NOISE = np.random.default_rng(0).normal(0, 0.05, ANALYSIS_RATE)


def compute_features(samples, block_length=ANALYSIS_RATE):
    extractor = FeatureExtractor()
    for start in range(0, len(samples), block_length):
        extractor.add_samples(samples[start : start + block_length])
    return extractor.compute_features()


def test_features_gain_changes_only_level():
    assert compute_features(NOISE) - compute_features(NOISE / 10) == pytest.approx([20] + [0] * 9, abs=1e-6)


def test_features_level_is_mean_square():
    sine = np.sin(2 * np.pi * 1000 * np.arange(ANALYSIS_RATE) / ANALYSIS_RATE)
    assert compute_features(sine)[0] == pytest.approx(-3.01, abs=0.05)


def test_features_ignore_block_length():
    assert compute_features(NOISE, block_length=333) == pytest.approx(compute_features(NOISE))


@pytest.mark.parametrize("value", [0, 0.2, np.nan, np.inf])
def test_features_constant_signal_is_silence(value):
    assert compute_features(np.full(ANALYSIS_RATE, value, float)) is None


def test_model_louder_sound_has_higher_arousal():
    quiet, loud = (load_arousal_model().predict_arousal(compute_features(NOISE * gain)) for gain in (0.1, 1))
    assert loud - quiet > 0.5
