"""Installs a downloadable estimator: quantises its published weights for the graph in its shipped recipe."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from filelock import FileLock

from vgmc.errors import UserError
from vgmc.files import get_user_directory
from vgmc.models.catalog import DownloadableModel
from vgmc.models.hub import download_file, read_safetensors
from vgmc.models.onnx_session import open_session
from vgmc.models.store import MANIFEST, SHIPPED_DIRECTORY, is_user_trained, list_downloaded_models
from vgmc.outputs import Notify, write_output_directory

LAYOUT = "layout.json"
WEIGHTS = "weights.bin"
UNINSTALLED_MANIFEST = "manifest.json"  # under its real name, the recipe would be listed as a model


def get_recipe_directory(model: DownloadableModel) -> Path:
    return SHIPPED_DIRECTORY / "vision" / f"{model.name}-recipe"


def is_installed(model: DownloadableModel) -> bool:
    """Return whether `model` exists and loads, so that a damaged one is installed again."""
    try:
        open_session(list_downloaded_models()[model.name] / "model.onnx")
    except KeyError, UserError:
        return False
    return True


def install_model(model: DownloadableModel, checkpoint_path: Path | None = None, notify: Notify = print) -> Path:
    """Install `model` atomically from `checkpoint_path`, or download it if that is None. Returns its directory.

    A model that the user trained under the same name is renamed to `NAME.1`, and `notify` is told.
    """
    models_directory = get_user_directory("models")
    directory = models_directory / "vision" / model.name
    download_directory = models_directory / f".{model.name}-download"
    try:
        models_directory.mkdir(parents=True, exist_ok=True)
        with FileLock(models_directory / f".{model.name}.lock"):  # another vgmc process may be installing it
            try:
                checkpoint_path = checkpoint_path or download_file(model.revision, directory=download_directory)
                _validate_checksum(model, checkpoint_path)
                with write_output_directory(directory, not is_user_trained(directory), notify) as staging_directory:
                    write_model(get_recipe_directory(model), read_safetensors(checkpoint_path), staging_directory)
            finally:
                shutil.rmtree(download_directory, ignore_errors=True)
    except OSError as error:
        raise UserError(f"Cannot install {model.name}: {error.strerror}: {error.filename or directory}.") from error
    return directory


def write_model(recipe_directory: Path, tensors: Mapping[str, np.ndarray], directory: Path) -> None:
    """Write the recipe's graph and manifest to `directory`, with those of `tensors` that the graph refers to."""
    offsets = json.loads((recipe_directory / LAYOUT).read_bytes())
    with (directory / WEIGHTS).open("wb") as file:
        for name, value in _iter_graph_tensors(tensors):
            if name not in offsets:  # such as the text tower's
                continue
            scale_name = name.removesuffix("weight") + "scale"
            arrays = _quantize(name, scale_name, value) if scale_name in offsets else {name: value}
            for tensor_name, array in arrays.items():
                file.seek(offsets[tensor_name])
                file.write(array.tobytes())
    shutil.copyfile(recipe_directory / "model.onnx", directory / "model.onnx")
    shutil.copyfile(recipe_directory / UNINSTALLED_MANIFEST, directory / MANIFEST)


def _validate_checksum(model: DownloadableModel, path: Path) -> None:
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != model.sha256:
            raise UserError(f"{path} is not the model.safetensors of {model.revision.repository}. Download it again.")


def _iter_graph_tensors(tensors: Mapping[str, np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield `tensors`, with the image tower's under the names that the graphs use."""
    for checkpoint_name, value in tensors.items():
        name = checkpoint_name.removeprefix("vision_model.")
        if "in_proj_" in name:  # SigLIP's pooling head keeps its three projections in one tensor
            for letter, projection in zip("qkv", np.split(value, 3), strict=True):
                yield name.replace("in_proj_", f"{letter}_proj."), projection
        else:
            yield name, value


def _quantize(name: str, scale_name: str, weight: np.ndarray) -> dict[str, np.ndarray]:
    # Seven bits, scaled per output: with eight, sums overflow on processors without VNNI.
    scale = np.maximum(np.abs(weight).max(axis=1), 1e-12) / 63
    return {name: np.round(weight.T / scale).astype(np.int8), scale_name: scale.astype(np.float32)}
