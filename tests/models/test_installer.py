import json
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import torch
from huggingface_hub import try_to_load_from_cache

from tests.support.hub import randomize_tower
from vgmc.errors import UserError
from vgmc.models.catalog import CLIP, DOWNLOADABLE_MODELS
from vgmc.models.installer import LAYOUT, get_recipe_directory, install_model, is_installed, write_model
from vgmc.models.store import find_model, find_vision_model, get_download_hint
from vgmc.training.vision.augmentation import sample_views
from vgmc.training.vision.recipe import TOWERS, write_graph
from vgmc.training.vision.text_axis import blend_arousal
from vgmc.training.vision.train import TrainingConfig, train_estimator
from vgmc.vision.estimator import Estimator
from vgmc.vision.preprocessing import resize_to_square


def run_get_clip():
    return subprocess.run([sys.executable, "-m", "vgmc", "models", "get", "clip"], capture_output=True, text=True)


def copy_builtin(home, name, **manifest_values):
    directory = shutil.copytree(find_model("vision", "builtin"), home / "models" / "vision" / name)
    manifest = json.loads((directory / "model.json").read_text())
    (directory / "model.json").write_text(json.dumps(manifest | manifest_values))
    return directory


def test_get_interrupted_download_installs_nothing(hub, home):
    hub.is_truncating = True
    result = run_get_clip()
    assert (result.returncode, "Traceback" in result.stderr) == (2, False)
    assert "vgmc: Cannot download laion/CLIP" in result.stderr
    assert not [path for path in home.rglob("*") if path.is_file() and path.stat().st_size]


def test_get_keeps_trained_model_named_clip(hub, home, monkeypatch):
    monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "1500000000")
    directory = copy_builtin(home, "clip", started_from="builtin")
    assert find_vision_model("clip") == directory != find_vision_model("auto")
    result = run_get_clip()
    assert result.returncode == 0, result.stderr
    assert "clip.1" in result.stdout
    assert (find_vision_model("clip.1") / "model.onnx").stat().st_size > 10**7
    assert find_vision_model("auto") == directory and is_installed(CLIP)


def test_install_wrong_checksum_is_refused(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"something else")
    with pytest.raises(UserError, match="is not the model"):
        install_model(CLIP, tmp_path / "model.safetensors")
    assert (tmp_path / "model.safetensors").exists()
    assert get_download_hint() and not is_installed(CLIP)


def test_auto_prefers_clip_then_siglip(home):
    for name in ("siglip", "clip"):
        assert copy_builtin(home, name) == find_vision_model("auto")
        assert not get_download_hint()


@pytest.mark.parametrize("model", DOWNLOADABLE_MODELS.values(), ids=list(DOWNLOADABLE_MODELS))
def test_shipped_recipe_matches_tower(model):
    with torch.device("meta"):
        expected_shapes = {name: list(value.shape) for name, value in TOWERS[model.name]().state_dict().items()}
    directory = get_recipe_directory(model)
    tensors = onnx.load(directory / "model.onnx", load_external_data=False).graph.initializer
    assert {tensor.name: list(tensor.dims) for tensor in tensors} == expected_shapes
    embedded = {tensor.name: tensor.raw_data for tensor in tensors if not tensor.external_data}
    assert embedded.keys() == expected_shapes.keys() - json.loads((directory / LAYOUT).read_text()).keys()
    assert all(map(any, embedded.values())), "the centre or the read-out is not fitted"


@pytest.mark.parametrize("name", DOWNLOADABLE_MODELS)
def test_write_model_matches_float_tower_and_retrains(tmp_path, home, scenes, name):
    """With one layer of random weights, against the same network in full precision."""
    reference = TOWERS[name](layer_count=1)
    write_graph(name, TOWERS[name](layer_count=1), tmp_path)
    directory = home / "models" / "vision" / name
    directory.mkdir(parents=True)
    write_model(tmp_path, randomize_tower(reference), directory)
    image = resize_to_square(scenes[0])
    expected_features = reference(torch.tensor(image[None]))[1][0].numpy(force=True)
    assert Estimator(directory).predict_mood(image).features @ expected_features > 0.99

    rows = ["path,valence,arousal"]
    rng = np.random.default_rng(0)
    for index, view in enumerate(sample_views(scenes[0], 6, rng) + sample_views(scenes[2], 6, rng)):
        cv2.imwrite(str(tmp_path / f"{index}.png"), view[..., ::-1])
        rows.append(f"{index}.png,{-0.7 if index < 6 else 0.7},{index / 20}")
    (tmp_path / "ratings.csv").write_text("\n".join(rows))
    trained_directory, scores = train_estimator(
        TrainingConfig(ratings_directory=tmp_path, name="mine", base_model=name),
        lambda _: nullcontext(lambda *_: None),
    )
    assert scores["cross-validated (12)"]["valence"]["r"] > 0.5
    assert Estimator(trained_directory).predict_mood(image).mood.valence < -0.3


def test_blend_arousal_is_mean_of_ridge_and_rescaled_axis():
    rng = np.random.default_rng(0)
    features = rng.normal(1, 1, (50, 8))
    readout = (rng.normal(size=(8, 2)), rng.normal(size=2))
    axis = rng.normal(0, 100, 8)
    valence, arousal = (features @ readout[0] + readout[1]).T
    scores = features @ axis
    rescaled = (scores - scores.mean()) / scores.std() * arousal.std() + arousal.mean()
    weight, bias = blend_arousal(readout, axis, features)
    assert features @ weight + bias == pytest.approx(np.column_stack([valence, (arousal + rescaled) / 2]))


@pytest.mark.parametrize("model", DOWNLOADABLE_MODELS.values(), ids=list(DOWNLOADABLE_MODELS))
def test_published_weights_rank_demo_scenes(scenes, model):
    cached = try_to_load_from_cache(model.revision.repository, "model.safetensors", revision=model.revision.commit)
    if not isinstance(cached, str):
        pytest.skip(f"it needs a large file: run `hf download {model.revision.repository} model.safetensors` first")
    estimator = Estimator(install_model(model, Path(cached)))
    meadow, fireworks, blaze, rain = (estimator.predict_mood(resize_to_square(scene)).mood for scene in scenes)
    assert min(meadow.valence, fireworks.valence) > 0.2 > 0 > max(blaze.valence, rain.valence)
    assert min(fireworks.arousal, blaze.arousal) > meadow.arousal
