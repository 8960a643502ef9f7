import numpy as np
import pytest

from vgmc.chart.audio import read_audio
from vgmc.chart.beat_grid import Tempo, build_steps
from vgmc.chart.encoding import KEY_COUNT, decode_actions, encode_hits
from vgmc.chart.generator import build_song, generate_hits, sample_hits, select_onsets
from vgmc.chart.spectrogram import SAMPLE_RATE, compute_spectrograms


class RandomModel:
    """Returns random logits, so that only the constraints keep the chart playable."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def predict_action(self, *_):
        return self.rng.normal(0, 9, 256), None


@pytest.mark.parametrize("seed", range(12))
def test_sample_hits_random_model_is_playable(seed):
    rng = np.random.default_rng(seed)
    tempos = [Tempo(start + rng.random(), rng.uniform(20, 400), 3) for start in (0, 5)]
    steps = build_steps(tempos, 10)
    onsets = select_onsets(rng.random(len(steps)), steps, int(rng.integers(5, len(steps))))
    hits = sample_hits(
        RandomModel(seed), np.zeros((len(steps), 1)), steps, onsets, density_bias=rng.uniform(-4, 4), seed=seed
    )
    assert len(hits) >= 5
    assert np.diff(np.unique(hits["ms"])).min() >= 54
    for key in range(KEY_COUNT):
        key_hits = hits[hits["key"] == key]
        assert np.all(key_hits["ms"][1:] - key_hits["end_ms"][:-1] >= 99)
    assert np.all((hits["ms"] <= hits["end_ms"]) & (hits["end_ms"] < 10_000))
    for ms in (*hits["ms"], *hits["end_ms"]):
        tempo = tempos[1] if ms >= round(tempos[1].seconds * 1000) else tempos[0]
        twelfth_ms = 5000 / tempo.bpm
        assert (ms - tempo.seconds * 1000 + 1) % twelfth_ms < 2
    assert np.array_equal(decode_actions(encode_hits(hits, steps), steps), hits)


def test_generate_hits_follows_audio(model, encoding):
    hits = generate_hits(model, build_song(encoding, [Tempo(0.3, 140)]), 4)
    sixteenths = np.round((np.unique(hits["ms"]) - 300) / (15_000 / 140)).astype(int)
    in_bar = sixteenths[(sixteenths % 2 == 1) & (sixteenths < 96)] % 16
    assert np.isin(in_bar, (5, 7)).mean() > 0.8  # the melody has sixteenths on the second beat only


def test_generate_hits_has_few_holds(model, encoding):
    hits = generate_hits(model, build_song(encoding, [Tempo(0.3, 140)]), 4)
    assert 0 < np.mean(hits["end_ms"] > hits["ms"]) < 0.25


def test_generate_hits_silence_has_no_notes(model, song_path):
    samples = read_audio(song_path)
    samples[4 * SAMPLE_RATE : 7 * SAMPLE_RATE] = 0
    ms = generate_hits(model, build_song(model.encode_audio(compute_spectrograms(samples)), [Tempo(0.3, 140)]), 4)["ms"]
    assert np.histogram(ms, [0, 4050, 6900, 12_000])[0].astype(bool).tolist() == [True, False, True]


def test_encode_audio_is_seamless_across_blocks(model, song_path):
    spectrograms = compute_spectrograms(read_audio(song_path))[:1000]
    probabilities = model.encode_audio(np.tile(spectrograms, (6, 1, 1))).beat_probabilities
    assert probabilities[3500:4500] == pytest.approx(probabilities[1500:2500], abs=1e-4)
