"""The exported graphs, through the sliding cache, against torch over complete sequences."""

import json

import numpy as np
import pytest
import torch

from vgmc.compose.labeller import load_shipped_labeller
from vgmc.compose.protocol import ComposeRequest
from vgmc.compose.transformer.encoding import BAR_TICKS, compute_rotation
from vgmc.compose.transformer.inference import Network
from vgmc.errors import UserError
from vgmc.files import get_bundled_directory
from vgmc.models import store
from vgmc.mood.types import Mood
from vgmc.training.music.corpus import Song, encode_songs, list_songs
from vgmc.training.music.dataloader import SequenceSampler, convert_to_tensors
from vgmc.training.music.evaluation.onnx_loss import compute_event_losses, compute_onnx_loss
from vgmc.training.music.evaluation.samples import generate_piece
from vgmc.training.music.export import export_model
from vgmc.training.music.network import MusicTransformer, NetworkShape
from vgmc.training.music.train import upgrade_model
from vgmc.training.weights import save_weights

SHIPPED = store.SHIPPED_DIRECTORY / "music" / "transformer"


@pytest.fixture
def small_network():
    torch.manual_seed(0)
    network = MusicTransformer(NetworkShape(128, (64, 640))).eval()
    for parameter in network.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)  # output layers start at zero
    return network


def sample_batch(songs, batch_size, length):
    sampler = SequenceSampler.create(encode_songs(songs)[0], load_shipped_labeller(), length)
    return convert_to_tensors(sampler.sample_batch(np.random.default_rng(0), batch_size))


@torch.no_grad()
def test_cache_matches_torch_through_slide_and_rollback(small_network, tmp_path):
    export_model(small_network, tmp_path, {"notes_seen": 0}, int8=False)
    batch = sample_batch(list_songs(get_bundled_directory("primers")), 2, 3904)
    network = Network(tmp_path)
    expected = small_network(batch)[1][0].numpy()
    sequence, other_sequence = ({name: tensor[row].numpy() for name, tensor in batch.items()} for row in range(2))

    def append_events(source, start, stop):
        network.append_events(*(source[name][start:stop] for name in ("events", "conditions", "continuous", "clocks")))

    def assert_losses(start, stop):
        losses = [compute_event_losses(network, sequence, index) for index in range(start, stop)]
        np.testing.assert_allclose(losses, expected[start:stop], atol=2e-3)

    assert_losses(0, 80)
    append_events(sequence, 80, network.window - 20)
    assert_losses(network.window - 20, network.window + 20)
    append_events(sequence, network.window + 20, 3600)
    position = network.position
    append_events(other_sequence, 3600, 3900)  # the cache slides during this
    network.roll_back(position)
    assert_losses(3600, 3900)
    position = network.position
    network.clear_context()
    append_events(sequence, 0, 5)
    assert_losses(5, 80)
    network.roll_back(position)
    assert_losses(3900, 3904)


@torch.no_grad()
@pytest.mark.parametrize("source", ["primers", "real songs"])
def test_int8_loss_increase_is_within_tolerance(source, request):
    if source == "primers":
        songs = list_songs(get_bundled_directory("primers"))
    else:
        songs = [
            Song(path, False) for path in sorted(request.getfixturevalue("shared_data").glob("ordinary-midi/*.mid"))
        ]
    batch = sample_batch(songs, 1, 2304)
    assert compute_onnx_loss(SHIPPED, batch) - MusicTransformer.load(SHIPPED)(batch)[1].sum(-1).mean() <= 0.03


def test_format_1_model_plays_after_export(small_network, home):
    directory = home / "models" / "music" / "early"
    directory.mkdir(parents=True)
    save_weights(small_network, directory)
    manifest = {"version": 1, "kind": "transformer", "width": 128, "windows": [64, 640], "notes_seen": 7}
    (directory / store.MANIFEST).write_text(json.dumps(manifest))
    with pytest.raises(UserError, match='vgmc train export "early"'):
        Network(directory)
    upgrade_model("early", overwrite=False, log=print)
    assert store.read_manifest(directory, "version", "notes_seen") == [2, 7]
    assert len(generate_piece("early", 0, 5, ComposeRequest(Mood())).score.notes) > 10


def test_later_format_asks_for_upgrade(tmp_path):
    (tmp_path / store.MANIFEST).write_text('{"version": 3, "width": 256, "windows": [64]}')
    with pytest.raises(UserError, match="newer vgmc"):
        Network(tmp_path)


def test_rotation_is_exact_after_a_year():
    clocks = np.array([[7, 420, 3]])
    later = clocks + np.array([48, BAR_TICKS, 9 * 25 * 2048]) * 64 * 300_000
    np.testing.assert_array_equal(compute_rotation(later), compute_rotation(clocks))


def test_shipped_weights_have_seen_enough_notes():
    assert store.read_manifest(SHIPPED, "notes_seen")[0] >= 1_000_000_000
