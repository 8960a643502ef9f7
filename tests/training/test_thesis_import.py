"""`vgmc models import`, on the authors' own outputs and on checkpoints made here, and playing the result."""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pretty_midi
import pytest
from typer.testing import CliRunner

from vgmc.cli import build_app
from vgmc.compose.registry import open_composer
from vgmc.compose.thesis.inference import GRAPH_FILENAME, ModelConfig, load_model
from vgmc.compose.thesis.tokenizer import VOCABULARY
from vgmc.errors import UserError
from vgmc.models import store
from vgmc.mood.types import Mood

torch = pytest.importorskip("torch")
from vgmc.training.thesis import checkpoint  # noqa: E402
from vgmc.training.thesis.checkpoint import read_checkpoint  # noqa: E402
from vgmc.training.thesis.export import measure_accuracy  # noqa: E402
from vgmc.training.thesis.network import Network  # noqa: E402


def run_vgmc(*arguments):
    return CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False).output


def write_checkpoint(directory, mood_width=8):
    """Write a checkpoint with shuffled token indices, which only its mappings file records."""
    torch.manual_seed(0)
    directory.mkdir()
    names = random.Random(0).sample(list(VOCABULARY), len(VOCABULARY))
    events = sorted({name.split()[0] for name in names})
    tokens = [(events.index(name.split()[0]), int(name.split()[1])) if " " in name else name for name in names]
    sizes = {"n_layer": 2, "d_model": 32, "n_head": 2, "d_inner": 48, "d_condition": mood_width or -1, "tgt_len": 300}
    torch.save(sizes | {"conditioning": "continuous_concat" if mood_width else "none"}, directory / "model_config.pt")
    torch.save({"idx2event": dict(enumerate(events)), "idx2tuple": dict(enumerate(tokens))}, directory / "mappings.pt")
    torch.save(Network(ModelConfig(2, 32, 2, 48, mood_width)).state_dict(), directory / "model.pt")
    return directory


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_checkpoint(tmp_path / "tiny")


def read_notes(path, start=0.0, end=np.inf):
    track_notes = ((track.name, note) for track in pretty_midi.PrettyMIDI(path).instruments for note in track.notes)
    return sorted((round(note.start, 4), name, note.pitch) for name, note in track_notes if start <= note.start < end)


def test_logits_match_reference_implementation(shared_data):
    directory = shared_data / "thesis-checkpoint"
    expected = np.load(directory / "expected.npz")
    indices = expected["tokens"].tolist()
    mood = Mood(*expected["valence_arousal"].tolist())
    run_vgmc("models", "import", directory, "--name", "exact", "--fp32")
    model = load_model(store.find_model("music", "exact"))
    tokens = [model.tokens[index] for index in indices]
    results = [read_checkpoint(directory)[0].compute_uncached_logits(indices, mood.valence, mood.arousal).numpy()]
    for size in (1, 7, 200):
        model.length = 0
        results.append(
            np.concatenate([model.append_tokens(tokens[start : start + size], mood) for start in range(0, 200, size)])
        )
    for logits in results:
        np.testing.assert_allclose(logits[expected["positions"]], expected["logits"], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("mood_width", "flags", "tolerance"), [(8, ["--fp32"], 1e-4), (0, ["--fp32"], 1e-4), (8, [], 0.2)]
)
def test_cached_logits_match_torch_after_cache_reuse(tmp_path, mood_width, flags, tolerance):
    source = write_checkpoint(tmp_path / "tiny", mood_width)
    assert ("unconditioned" in run_vgmc("models", "import", source, *flags)) == (not mood_width)
    (network, names) = read_checkpoint(source)
    model = load_model(store.find_model("music", "tiny"))
    assert model.tokens == [VOCABULARY[name] for name in names] != list(VOCABULARY.values())
    model.append_tokens(model.tokens[:300], Mood(1, 1))
    assert measure_accuracy(network, model, model.tokens[300:], Mood(-0.3, 0.7)).max_logit_error < tolerance


@pytest.mark.parametrize(("mood_width", "transition"), [(8, "flow"), (8, "restart"), (0, "flow")])
def test_imported_model_renders_and_redoes(source, mood_width, transition):
    run_vgmc("models", "import", write_checkpoint(Path("other"), mood_width))
    Path("curve.csv").write_text("time,valence,arousal\n0,-0.7,-0.8\n6,0.7,0.9\n15,0.7,0.9\n")
    options = "--primer", "waltz", "--seed", 3, "--set", "composer=other", "--set", f"transition={transition}"
    for name in ("a.mid", "b.mid"):
        run_vgmc("render", "curve.csv", "-o", name, *options)
    assert Path("a.mid").read_bytes() == Path("b.mid").read_bytes()
    assert pretty_midi.PrettyMIDI("a.mid").get_end_time() == pytest.approx(15, abs=0.01)
    run_vgmc("render", "curve.csv", "-o", "b.mid", "--redo", "4-11", "--seed", 1)
    for start, end, is_kept in ((0, 4, True), (4, 11, False), (11, 15, True)):
        assert read_notes("b.mid", start, end)
        assert (read_notes("a.mid", start, end) == read_notes("b.mid", start, end)) == is_kept


def test_render_does_not_import_torch(source):
    run_vgmc("models", "import", source)
    script = "import sys; sys.modules['torch'] = sys.modules['onnx'] = None; from vgmc.cli import main; main()"
    arguments = "render -o a.mid --mood=0,0 --duration 5 --set composer=tiny"
    subprocess.run([sys.executable, "-c", script, *arguments.split()], check=True, capture_output=True)
    assert read_notes("a.mid")
    result = subprocess.run([sys.executable, "-c", script, "models", "import", source], capture_output=True, text=True)
    assert (result.returncode, "from the train extra" in result.stderr) == (2, True)


def test_import_interrupted_keeps_existing_model(source, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    def read_files():
        return {path.name: path.read_bytes() for path in store.find_model("music", "tiny").iterdir()}

    run_vgmc("models", "import", source)
    original_files = read_files()
    with monkeypatch.context() as patched:
        patched.setattr(checkpoint, "measure_accuracy", interrupt)
        run_vgmc("models", "import", source, "--fp32", "--replace")
        run_vgmc("models", "import", source, "--name", "second")
    assert read_files() == original_files
    assert "second" not in run_vgmc("models")
    run_vgmc("models", "import", source, "--fp32", "--replace")
    unquantized_graph = read_files()[GRAPH_FILENAME]
    assert unquantized_graph != original_files[GRAPH_FILENAME]
    assert "tiny.1" not in store.list_models("music")
    run_vgmc("models", "import", source)
    assert (store.find_model("music", "tiny.1") / GRAPH_FILENAME).read_bytes() == unquantized_graph


@pytest.mark.parametrize("name", ["transformer", "metacompose", "../up", ""])
def test_import_invalid_name_raises(source, name):
    with pytest.raises(UserError, match="name"):
        run_vgmc("models", "import", source, "--name", name, "--replace")


def test_import_rejects_pickled_code(source):
    class PickledCall:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    torch.save({"conditioning": PickledCall()}, source / "model_config.pt")
    with pytest.raises(UserError, match=r"model_config\.pt.*no pickled code"):
        run_vgmc("models", "import", source)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model_config.pt", {"conditioning": "discrete_token"}, "'discrete_token', which vgmc cannot play"),
        ("model_config.pt", {"regression": True}, "'regression', which vgmc cannot play"),
        ("model_config.pt", {"n_head": 5}, "do not divide"),
        ("model_config.pt", {"d_model": "wide"}, "gives d_model as 'wide'"),
        ("model_config.pt", {"n_layer": 3}, r"does not fit.*enc_layers\.2"),
        ("model_config.pt", {"n_layer": 1}, r"does not fit.*enc_layers\.1"),
        ("mappings.pt", {"idx2tuple": {0: "<PAD>"}}, "does not list the 1,007 tokens"),
        ("mappings.pt", {"idx2event": None}, "does not list the 1,007 tokens"),
        ("model.pt", {"fc.bias": torch.full([1007], torch.nan)}, "not numbers"),
    ],
)
def test_import_invalid_checkpoint_names_cause(source, file, change, message):
    torch.save(torch.load(source / file) | change, source / file)
    with pytest.raises(UserError, match=message):
        run_vgmc("models", "import", source)
    assert "tiny" not in store.list_models("music")


def test_import_wrong_path_or_truncated_file_names_cause(source):
    for path in (source.parent, source / "model.pt"):
        with pytest.raises(UserError, match=r"Give .*tiny\.$"):
            run_vgmc("models", "import", path, "--name", "tiny")
    os.truncate(source / "model.pt", 5000)
    with pytest.raises(UserError, match=r"model\.pt is unreadable, cut short"):
        run_vgmc("models", "import", source)


def test_open_composer_incompatible_model_raises(source):
    run_vgmc("models", "import", source)
    directory = store.find_model("music", "tiny")
    shutil.copy(store.find_model("music", "transformer") / "plan.onnx", directory / GRAPH_FILENAME)
    with pytest.raises(UserError, match="not an imported checkpoint"):
        open_composer("tiny", 0)
    (directory / store.MANIFEST).write_text('{"kind": "thesis", "version": 2}')
    with pytest.raises(UserError, match="another version"):
        open_composer("tiny", 0)
