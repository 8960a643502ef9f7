import hashlib
import os
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.hub import encode_safetensors, randomize_tower, serve_checkpoint
from vgmc.training.vision.export import replace_initializers
from vgmc.training.vision.recipe import write_graph
from vgmc.training.vision.towers import ClipTower

SITE_CUSTOMIZE = """
import pathlib, sys
if "vgmc" in sys.orig_argv:  # workers install nothing
    from vgmc.models import catalog, installer
    object.__setattr__(catalog.CLIP, "sha256", {sha256!r})
    installer.get_recipe_directory = lambda _: pathlib.Path(__file__).parent
"""


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    """A one-layer CLIP that reads every image as (0.5, -0.5). With its directory on PYTHONPATH, vgmc accepts it."""
    directory = tmp_path_factory.mktemp("recipe")
    write_graph("clip", ClipTower(layer_count=1), directory)
    replace_initializers(directory / "model.onnx", {"readout.bias": np.array([0.5, -0.5])})
    checkpoint = encode_safetensors(randomize_tower(ClipTower(layer_count=1)))
    (directory / "sitecustomize.py").write_text(SITE_CUSTOMIZE.format(sha256=hashlib.sha256(checkpoint).hexdigest()))
    return SimpleNamespace(directory=directory, checkpoint=checkpoint)


@pytest.fixture
def hub(tiny_clip, tmp_path, monkeypatch):
    """A mock hub with `tiny_clip`, which vgmc subprocesses use."""
    with serve_checkpoint(tiny_clip.checkpoint) as server:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("PYTHONPATH", str(tiny_clip.directory), prepend=os.pathsep)
        yield server
