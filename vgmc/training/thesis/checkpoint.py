"""Imports the authors' three checkpoint files as a playable model, without running any pickled code."""

import json
import pickle
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from vgmc.compose.thesis.inference import FORMAT_VERSION, GRAPH_FILENAME, MAX_DISTANCE, CachedModel, ModelConfig
from vgmc.compose.thesis.tokenizer import VOCABULARY, encode_primer
from vgmc.errors import UserError
from vgmc.files import get_bundled_directory, write_atomically
from vgmc.models import store
from vgmc.mood.types import Mood
from vgmc.outputs import write_output_directory
from vgmc.score.primer import load_primer
from vgmc.training.thesis.export import ExportAccuracy, export_network, measure_accuracy
from vgmc.training.thesis.network import Network

_WEIGHTS, _CONFIG, _MAPPINGS = _FILES = "model.pt", "model_config.pt", "mappings.pt"
_DOWNLOAD_HINT = "Download the checkpoint again, and keep its three files together."
_MIN_WINDOW = 16


def read_checkpoint(directory: Path) -> tuple[Network, list[str]]:
    """Return the network in `directory`, and its token names by index. Raises UserError for an invalid file."""
    if missing := [name for name in _FILES if not (directory / name).is_file()]:
        candidates = [path.parent for path in sorted(directory.glob(f"*/{_CONFIG}"))]
        candidates = [directory.parent] if directory.name in _FILES else candidates
        hint = (
            f"Give {' or '.join(map(str, candidates))}."
            if candidates
            else f"Give the directory that contains {', '.join(_FILES)}."
        )
        cause = f"has no {' or '.join(missing)}" if directory.is_dir() else "is not a directory"
        raise UserError(f"{directory} {cause}. {hint}")
    model_config = _load_config(directory / _CONFIG)
    names = _load_token_names(directory / _MAPPINGS)
    return _load_network(directory / _WEIGHTS, model_config), names


def _load_dictionary(path: Path) -> dict[Any, Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise UserError(
            f"{path} is not tensors and plain data, and vgmc runs no pickled code. {_DOWNLOAD_HINT}"
        ) from error
    except Exception as error:  # a damaged file can raise almost anything
        raise UserError(f"{path} is unreadable, cut short or not a torch file. {_DOWNLOAD_HINT}") from error
    if not isinstance(content, dict):
        raise UserError(
            f"{path} holds a {type(content).__name__}, where a checkpoint has a dictionary. {_DOWNLOAD_HINT}"
        )
    return content


def _load_config(path: Path) -> ModelConfig:
    config = _load_dictionary(path)
    conditioning = "regression" if config.get("regression") else config.get("conditioning")
    if conditioning not in ("continuous_concat", "none"):
        raise UserError(
            f"{path} is of the kind {conditioning!r}, which vgmc cannot play."
            " Import the continuous_concat model, or the unconditioned one."
        )

    def get_size(name: str, minimum: int = 1, maximum: int = 2**16) -> int:
        value = config.get(name)
        if not isinstance(value, int) or not minimum <= value <= maximum:
            raise UserError(
                f"{path} gives {name} as {value!r}, where {minimum} to {maximum} is needed. {_DOWNLOAD_HINT}"
            )
        return value

    config.setdefault("tgt_len", ModelConfig.window)
    width = get_size("d_model")
    mood_width = 0 if conditioning == "none" else get_size("d_condition", maximum=width - 1)
    layers = get_size("n_layer", maximum=256)
    window = get_size("tgt_len", _MIN_WINDOW, MAX_DISTANCE)
    heads = get_size("n_head", maximum=width)
    if width % (8 * heads):  # onnxruntime's attention takes no other size of head
        raise UserError(
            f"{path} gives {heads} heads, which do not divide {width} into multiples of 8. {_DOWNLOAD_HINT}"
        )
    return ModelConfig(
        layers=layers, width=width, heads=heads, inner_width=get_size("d_inner"), mood_width=mood_width, window=window
    )


def _load_token_names(path: Path) -> list[str]:
    mappings = _load_dictionary(path)
    try:
        events = mappings["idx2event"]
        tokens = mappings["idx2tuple"]
        ordered = (tokens[index] for index in range(len(tokens)))
        names = [token if isinstance(token, str) else f"{events[token[0]]} {token[1]}" for token in ordered]
    except LookupError, TypeError:
        names = []
    if sorted(names) != sorted(VOCABULARY):
        raise UserError(f"{path} does not list the {len(VOCABULARY):,} tokens of the published model. {_DOWNLOAD_HINT}")
    return names


def _load_network(path: Path, model_config: ModelConfig) -> Network:
    weights = _load_dictionary(path)
    with torch.device("meta"):  # so that no memory goes on weights that are about to be replaced
        network = Network(model_config)
    expected_shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    for name in expected_shapes | weights:
        tensor = weights.get(name)
        if not isinstance(tensor, torch.Tensor) or tensor.shape != expected_shapes.get(name):
            raise UserError(
                f"{path} does not fit {_CONFIG}: {name} is missing, extra or of another size. {_DOWNLOAD_HINT}"
            )
        if not tensor.isfinite().all():
            raise UserError(f"{path} has values in {name} that are not numbers. {_DOWNLOAD_HINT}")
    network.load_state_dict({name: tensor.float() for name, tensor in weights.items()}, assign=True)
    return network.eval()


def import_checkpoint(source: Path, name: str, int8: bool, overwrite: bool, log: Callable[[str], None]) -> Path:
    model_directory = store.get_new_model_directory("music", name)
    network, token_names = read_checkpoint(source)
    kind = "conditioned" if network.config.mood_width else "unconditioned"
    precision = "int8" if int8 else "fp32"
    millions = sum(map(torch.numel, network.parameters())) / 1e6
    log(f"Converting the {kind} model, of {millions:.1f}M parameters, to {precision}.")
    with write_output_directory(model_directory, overwrite, log) as directory:
        log(f"Compared with the checkpoint, on a primer: {save_model(network, token_names, directory, int8)}.")
    return model_directory


def save_model(network: Network, token_names: list[str], directory: Path, int8: bool) -> ExportAccuracy:
    """Export `network` to `directory`. The graph is run before it replaces a file, and the manifest is written last."""
    tokens = encode_primer(load_primer(get_bundled_directory("primers") / "anthem.mid"))
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with (
            write_atomically(directory / store.MANIFEST) as manifest,
            write_atomically(directory / GRAPH_FILENAME) as graph,
        ):
            manifest.write_text(json.dumps({"version": FORMAT_VERSION, "kind": "thesis"}) + "\n", encoding="utf-8")
            export_network(network, token_names, graph, int8, tokens)
            return measure_accuracy(network, CachedModel(graph), tokens, Mood(0.5, 0.5))
    except OSError as error:
        raise UserError(
            f"Cannot write {directory}: {error.strerror}. Free some space there, or set VGMC_HOME."
        ) from error
