"""Builds the shipped recipe of a downloadable estimator: its graph, weight layout, manifest and read-out.

Usage: python -m vgmc.training.vision.recipe clip|siglip RATED_DIRECTORY UNRATED_DIRECTORY
"""

import json
import math
import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch
import typer

from vgmc.models.catalog import CLIP, DOWNLOADABLE_MODELS
from vgmc.models.hub import download_file, read_safetensors
from vgmc.models.installer import LAYOUT, UNINSTALLED_MANIFEST, WEIGHTS, get_recipe_directory, write_model
from vgmc.training.vision import linear_probe
from vgmc.training.vision.dataset import read_images, read_ratings
from vgmc.training.vision.export import export_onnx, replace_initializers
from vgmc.training.vision.text_axis import blend_arousal, compute_intensity_axis
from vgmc.training.vision.towers import ClipTower, ImageTower, SiglipTower
from vgmc.vision.estimator import FORMAT_VERSION, GRAPH, Estimator
from vgmc.vision.offline_analysis import list_media_files
from vgmc.vision.preprocessing import SQUARE_SIDE, resize_to_square

TOWERS = {"clip": ClipTower, "siglip": SiglipTower}
_MANIFESTS = {
    "clip": {"looks_per_second": 1, "likeness": [0.4, 0.7]},
    "siglip": {"looks_per_second": 1, "likeness": [0.5, 0.8]},
}
_FITTED_TENSORS = ("centre", "readout.weight", "readout.bias")
_PAGE_BYTES = 4096


def write_graph(name: str, tower: ImageTower, directory: Path) -> None:
    """Write the graph of `tower`, its weight layout and the manifest of the model `name` to `directory`.

    The graph contains only the centre and the read-out, as zeros. Every other tensor is an offset in the weights file.
    """
    directory.mkdir(parents=True, exist_ok=True)
    for value in tower.state_dict().values():
        value.view(-1)[:16].random_(-60, 60)  # the exporter would merge tensors that are equal
    pixels = torch.zeros(1, SQUARE_SIDE, SQUARE_SIDE, 3, dtype=torch.uint8)
    export_onnx(tower, {"pixels": pixels}, ["mood", "features"], directory / GRAPH, with_weights=False)
    model = onnx.load(directory / GRAPH)
    del model.graph.input[1:]
    layout = {}
    offset = 0
    for tensor_name, value in tower.state_dict().items():
        if tensor_name in _FITTED_TENSORS:
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.zeros(value.shape, np.float32), tensor_name))
            continue
        tensor = model.graph.initializer.add(
            name=tensor_name,
            dims=value.shape,
            data_type=onnx.helper.np_dtype_to_tensor_dtype(value.numpy().dtype),
            data_location="EXTERNAL",
        )
        for key, entry in {"location": WEIGHTS, "offset": offset, "length": value.nbytes}.items():
            tensor.external_data.add(key=key, value=str(entry))
        layout[tensor_name] = offset
        offset += math.ceil(value.nbytes / _PAGE_BYTES) * _PAGE_BYTES
    manifest = {"version": FORMAT_VERSION, "network": name} | _MANIFESTS[name]
    (directory / GRAPH).write_bytes(model.SerializeToString())
    (directory / LAYOUT).write_text(json.dumps(layout) + "\n")
    (directory / UNINSTALLED_MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")


def build_recipe(name: str, rated_directory: Path, unrated_directory: Path) -> None:
    """Replace the shipped recipe of the model `name`, and print its metrics, cross-validated by theme.

    The read-out is fitted to the still images in `rated_directory`. The centre also covers `unrated_directory`.
    """
    model = DOWNLOADABLE_MODELS[name]
    directory = get_recipe_directory(model)
    ratings = read_ratings(rated_directory)
    paths = [*ratings.paths, *list_media_files(unrated_directory)]
    tensors = read_safetensors(download_file(model.revision))
    axis = None
    if model is CLIP:
        axis = compute_intensity_axis(tensors, json.loads(download_file(model.revision, "vocab.json").read_bytes()))
    write_graph(name, TOWERS[name](), directory)
    with tempfile.TemporaryDirectory() as model_directory:
        write_model(directory, tensors, Path(model_directory))
        embeddings = _embed_images(Estimator(Path(model_directory)), paths)
    centre = embeddings.mean(axis=0)
    rated_features = embeddings[: len(ratings.paths)] - centre

    def fit_readout(features: np.ndarray, targets: np.ndarray, themes: np.ndarray) -> linear_probe.Linear:
        ridge = linear_probe.fit_tuned_ridge(features, targets, themes)
        return ridge if axis is None else blend_arousal(ridge, axis, features)

    weight, bias = fit_readout(rated_features, ratings.moods, ratings.themes)
    replace_initializers(directory / GRAPH, {"centre": centre, "readout.weight": weight.T, "readout.bias": bias})
    for title, fit in (("Shipped read-out", fit_readout), ("Ridge alone", linear_probe.fit_tuned_ridge)):
        predictions = linear_probe.cross_validate(rated_features, ratings.moods, ratings.themes, fit)
        print(f"{title}: {linear_probe.compute_metrics(predictions, ratings.moods)}")


def _embed_images(estimator: Estimator, paths: list[Path]) -> np.ndarray:
    return np.array([estimator.predict_mood(resize_to_square(read_images(path)[-1])).features for path in paths])


if __name__ == "__main__":
    typer.run(build_recipe)
