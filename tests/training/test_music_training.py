import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from vgmc.compose.labeller import load_shipped_labeller
from vgmc.compose.protocol import ComposeRequest
from vgmc.compose.transformer.encoding import BAR_LINE, STYLES, Condition, Event, decode_bars, encode_score
from vgmc.errors import UserError
from vgmc.files import get_bundled_directory
from vgmc.models import store
from vgmc.mood.types import Mood
from vgmc.score.primer import load_primer
from vgmc.training.music.augmentation import generate_excerpt, sample_piecewise_labels
from vgmc.training.music.corpus import encode_songs, list_songs, load_corpus
from vgmc.training.music.dataloader import SequenceSampler, convert_to_tensors
from vgmc.training.music.evaluation.originality import find_longest_shared_runs
from vgmc.training.music.evaluation.samples import generate_piece
from vgmc.training.music.network import MusicTransformer, NetworkShape
from vgmc.training.music.trainer import ProcessGroup, TrainingConfig, compute_validation_loss, train_network


@pytest.fixture(scope="module")
def sampler():
    return SequenceSampler.create(
        encode_songs(list_songs(get_bundled_directory("primers")))[0], load_shipped_labeller(), 1024
    )


@pytest.fixture
def probe(sampler):
    return [convert_to_tensors(sampler.sample_batch(np.random.default_rng(0), 2))]


def test_encoding_round_trips():
    score = load_primer("anthem").score
    encoded = encode_score(score, np.zeros(8, bool))
    bars = [bar[1:] for bar in np.split(encoded.events, encoded.offsets[1:-1])]
    columns = ["step", "part", "pitch"]
    assert decode_bars(bars, score.metres, 100).notes[columns].tolist() == score.notes[columns].tolist()


def test_sequences_keep_time_and_hide_next_bar(sampler):
    batch = sampler.sample_batch(np.random.default_rng(0), 24)
    assert (np.diff(batch["clocks"], axis=1) >= 0).all()
    ends_bar = batch["next_events"][..., Event.ONSET] == BAR_LINE
    present, upcoming = (batch[name][ends_bar][:, : Condition.STYLE] for name in ("conditions", "next_conditions"))
    np.testing.assert_array_equal(upcoming, present)


def test_remixed_segments_have_matching_counts(sampler):
    rng = np.random.default_rng(0)
    excerpts = [list(generate_excerpt(sampler.corpus, sampler.labeller, 0, rng, augment=True)) for _ in range(60)]
    segments = [segment for excerpt in excerpts for segment in excerpt]
    assert any(len(excerpt) > 1 for excerpt in excerpts)
    assert any(segment.events[0, Event.ONSET] != BAR_LINE for segment in segments)
    assert len({tuple(np.unique(segment.events[:, Event.PART])) for segment in segments}) > 3
    for segment in segments:
        is_note = segment.events[:, Event.ONSET] != BAR_LINE
        assert segment.conditions[segment.bar_indices[is_note], Condition.COUNT + segment.events[is_note, 1]].all()


def test_held_labels_ignore_small_changes():
    labels = np.repeat([[0.0, 0.0], [0.1, 0.0], [0.9, 0.9], [0.9, 0.8]], 8, axis=0)
    results = {
        np.unique(sample_piecewise_labels(labels, np.random.default_rng(seed)), axis=0).round(3).tobytes()
        for seed in range(12)
    }
    assert results == {labels[[0, 16]].tobytes(), labels.mean(0).round(3).tobytes()}


def test_manifests_set_style_and_split_across_directories(tmp_path):
    for style, split in (("cinematic", "train"), ("game", "validation")):
        (tmp_path / style).mkdir()
        shutil.copy(get_bundled_directory("primers") / "anthem.mid", tmp_path / style)
        (tmp_path / style / "manifest.csv").write_text(f"path,split,style,on_grid\nanthem.mid,{split},{style},1\n")
    corpus, _ = load_corpus([tmp_path / "cinematic", tmp_path / "game"], print)
    assert [STYLES[index] for index in corpus.conditions[corpus.song_offsets[:-1], Condition.STYLE]] == [
        "cinematic",
        "game",
    ]
    assert corpus.is_validation.tolist() == [False, True]


def test_training_resumes_from_checkpoint(sampler, probe, tmp_path):
    torch.manual_seed(0)
    first, second = (MusicTransformer(NetworkShape(128, (64, 128))) for _ in range(2))
    untrained_loss = compute_validation_loss(first, probe).sum()
    config = TrainingConfig(minutes=10, batch_size=1, learning_rate_scale=2, max_notes=15_000)
    arguments = {
        "sampler": sampler,
        "checkpoint_path": tmp_path / "state.pt",
        "group": ProcessGroup(0, 1, torch.device("cpu")),
        "on_checkpoint": lambda *_: None,
    }
    early = train_network(first, config=config, **arguments)
    late = train_network(second, config=replace(config, max_notes=20_000), **arguments)
    assert early.steps < late.steps < early.steps + 8
    assert (
        compute_validation_loss(second, probe).sum()
        < compute_validation_loss(first, probe).sum()
        < 0.9 * untrained_loss
    )


def test_two_processes_fine_tune_playable_model(tmp_path, probe):
    directory = shutil.copytree(get_bundled_directory("primers"), tmp_path / "my songs")
    (directory / "broken.MID").write_bytes(b"MThd")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    command = ["--nproc-per-node", "2", "-m", "vgmc", "train", "music", "--from", directory, "--minutes", "0.1"]
    result = subprocess.run([*torchrun, *command], capture_output=True, text=True, timeout=500)
    assert result.returncode == 0, result.stderr
    assert "2 × cpu" in result.stdout or "2 × cuda" in result.stdout
    assert "broken.MID is cut short" in result.stdout
    tuned, base = (store.find_model("music", name) for name in ("my songs", "transformer"))
    tuned_loss, base_loss = (
        compute_validation_loss(MusicTransformer.load(path), probe).sum() for path in (tuned, base)
    )
    assert tuned_loss < base_loss
    assert store.read_manifest(tuned, "notes_seen") > store.read_manifest(base, "notes_seen")
    assert store.read_manifest(tuned, "base") == ["transformer"]
    assert len(generate_piece("my songs", 0, 5, ComposeRequest(Mood())).score.notes) > 20


def test_directory_without_midi_is_refused(tmp_path):
    with pytest.raises(UserError, match="no MIDI files"):
        list_songs(tmp_path)


def test_shared_runs_are_counted_in_notes():
    references = [np.array([5, 6, 7, 8]), np.array([9, 1, 2])]
    melodies = [np.array([3, 6, 7, 8, 9, 1]), np.array([4, 4]), np.array([9, 1, 2])]
    assert find_longest_shared_runs(melodies, references).tolist() == [4, 1, 4]


def test_labeller_separates_lament_from_anthem():
    lament, anthem = (load_shipped_labeller().estimate_mood(load_primer(name).score) for name in ("lament", "anthem"))
    assert lament.valence < -0.3 < 0 < anthem.valence
    assert lament.arousal < -0.3 < 0 < anthem.arousal
