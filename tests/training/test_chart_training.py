import wave
from contextlib import nullcontext

import numpy as np
import pytest
import torch

from vgmc.audio.soundfont import find_soundfont
from vgmc.chart.beat_grid import Tempo
from vgmc.chart.encoding import HIT_DTYPE, PRESS_COUNTS
from vgmc.chart.model import DEFAULT_MODEL_NAME, ChartModel
from vgmc.chart.osu import Chart, format_osu
from vgmc.chart.spectrogram import SAMPLE_RATE
from vgmc.errors import UserError
from vgmc.files import get_bundled_directory
from vgmc.models import store
from vgmc.training.chart import trainer
from vgmc.training.chart.dataloader import sample_batch
from vgmc.training.chart.dataset import find_chart_files, load_songs
from vgmc.training.chart.evaluation import compute_onset_f1
from vgmc.training.chart.export import load_network
from vgmc.training.chart.network import AutoOsu
from vgmc.training.chart.synthetic_data import load_synthetic_examples
from vgmc.training.chart.train import TrainingConfig, train


def ignore(*_):
    pass


def create_silent_progress(_):
    return nullcontext(ignore)


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def songs(tmp_path):
    """Four songs of clicks on the beat, by an author who plays only between them, and only on the first key."""
    for number in range(4):
        (directory := tmp_path / "Songs" / f"{number} Clicks").mkdir(parents=True)
        seconds = np.arange(6 * SAMPLE_RATE) / SAMPLE_RATE
        clicks = np.random.default_rng(number).normal(0, 5000, len(seconds)) * np.exp(-60 * ((seconds - 0.03) % 0.5))
        with wave.open(str(directory / "Audio.wav"), "wb") as file:
            file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
            file.writeframes(clicks.astype("<i2").tobytes())
        hits = np.array([(ms, 0, ms) for ms in range(250, 6000, 500)], HIT_DTYPE)
        (directory / "a.osu").write_bytes(format_osu(Chart(hits, (Tempo(0, 120),), "audio.WAV")).encode())
    return tmp_path / "Songs"


@pytest.fixture
def examples(songs):
    return load_songs(find_chart_files(songs), 1, ignore, pytest.fail)[0]


def test_train_exported_model_matches_network(songs, examples):
    text = (songs / "0 Clicks" / "a.osu").read_text()
    (songs / "taiko.osu").write_text(text.replace("Mode: 3", "Mode: 1"))
    (songs / "lost.osu").write_text(text)
    messages = []
    train(
        TrainingConfig(directory=songs, name="mine", base=DEFAULT_MODEL_NAME, steps=8, max_songs=9),
        create_silent_progress,
        messages.append,
    )
    assert [line.split(":")[0] for line in messages[:4]] == ["Skipped", "Training on 3 charts", "Before", "After"]
    assert "lost.osu" in messages[0]
    base, mine = (load_network(store.find_model("chart", name)) for name in (DEFAULT_MODEL_NAME, "mine"))
    assert np.less(
        trainer.compute_perplexities(mine, examples, 1), trainer.compute_perplexities(base, examples, 1)
    ).all()

    model = ChartModel("mine")
    batch = sample_batch(examples, np.random.default_rng(0))
    encoding = model.encode_audio(examples[0].spectrograms)
    _, contexts = model.predict_onsets(encoding, examples[0].steps, 2)
    with torch.no_grad():
        features, _ = mine.listener(torch.from_numpy(examples[0].spectrograms)[None].float())
        inputs = [batch[name][:1, :2] for name in ("previous", "fingers", "is_onset")]
        expected, _ = mine.actions(torch.from_numpy(contexts)[None, :2], *inputs)
    assert encoding.features == pytest.approx(features[0].numpy(), abs=0.05)
    state = None
    for step in range(2):
        logits, state = model.predict_action(contexts[step], *(tensor[0, step].numpy() for tensor in inputs), state)
    assert logits == pytest.approx(expected[0, 1].numpy(), abs=0.05)


def test_load_songs_aligns_steps_with_audio(examples):
    (example,) = examples
    assert example.steps.seconds[example.actions[0] > 0][:2] == pytest.approx([0.28, 0.78], abs=0.012)


def test_fit_network_resume_gives_same_weights(examples, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "_CHECKPOINT_INTERVAL_STEPS", 2)
    uninterrupted = AutoOsu()
    resumed = AutoOsu()
    resumed_steps = []
    options = {"step_count": 3, "learning_rate_scale": 1, "checkpoint_path": tmp_path / "checkpoint.pt"}
    trainer.fit_network(uninterrupted, examples, progress=ignore, **options)
    trainer.fit_network(resumed, examples, progress=lambda step, _: resumed_steps.append(step), **options)
    assert resumed_steps == [2]
    torch.testing.assert_close(resumed.state_dict(), uninterrupted.state_dict())


@pytest.mark.parametrize("actions_use_audio", [True, False])
def test_control_actions_ignore_audio(examples, actions_use_audio):
    network = AutoOsu(actions_use_audio).eval()
    batch = sample_batch(examples, np.random.default_rng(0))
    with torch.no_grad():
        _, *loud = network(batch)
        _, *silent = network(batch | {"spectra": 0 * batch["spectra"]})
    assert [not torch.equal(*pair) for pair in zip(loud, silent, strict=True)] == [True, actions_use_audio]


def test_synthetic_charts_follow_notes_and_difficulty():
    examples = load_synthetic_examples(
        get_bundled_directory("primers"), 3, [find_soundfont()], ignore, is_validation=False
    )
    assert examples
    for example in examples:
        assert example.stars[-1] > example.stars[0] > 0
        frames = np.round(example.steps.seconds * 100).astype(int).clip(3, len(example.spectrograms) - 4)
        levels = example.spectrograms[:, 0].mean(1)
        rises = levels[frames + 2] - levels[frames - 2]
        is_onset = PRESS_COUNTS[example.actions[2]] > 0
        assert rises[is_onset].mean() > rises[~is_onset].mean() + 1


def test_train_without_data_raises(tmp_path):
    for directory in (tmp_path, tmp_path / "missing"):
        with pytest.raises(UserError, match="Songs directory"):
            train(
                TrainingConfig(directory=directory, name="mine", base=None, steps=1, max_songs=9),
                create_silent_progress,
                ignore,
            )


def test_onset_f1_matches_once_within_30_ms():
    assert compute_onset_f1(np.array([0.99, 1.01, 2.029, 3.031]), np.array([1.0, 2.0, 2.05, 3.0])) == 0.5
