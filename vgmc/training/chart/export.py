"""A chart model's directory: three ONNX graphs, half-precision weights for fine-tuning, and a manifest."""

import json
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vgmc.chart.encoding import CONTEXT_OFFSETS_SECONDS, KEY_STATE_SIZE
from vgmc.chart.model import GRAPH_FILE_NAMES
from vgmc.chart.spectrogram import BAND_COUNT, WINDOW_SIZES
from vgmc.files import write_atomically
from vgmc.models.store import MANIFEST
from vgmc.training.chart.network import ACTION_SIZE, AUDIO_FEATURE_SIZE, GRU_LAYER_COUNT, AutoOsu
from vgmc.training.weights import load_weights, save_weights


def export_model(network: AutoOsu, directory: Path, metadata: dict[str, Any]) -> None:
    """Write `network` to `directory`. The manifest is written last, so that an incomplete model is not listed."""
    directory.mkdir(parents=True, exist_ok=True)
    network.eval()
    for name, module, inputs in zip(GRAPH_FILE_NAMES, network.children(), _build_dummy_inputs(), strict=True):
        dynamic_axes = {} if module is network.actions else {input_name: {1: "length"} for input_name in inputs}
        with write_atomically(directory / name) as temporary_path, warnings.catch_warnings(action="ignore"):
            # The tracing exporter emits ONNX's GRU operator, which accepts any sequence length.
            torch.onnx.export(
                module,
                tuple(inputs.values()),
                temporary_path,
                input_names=list(inputs),
                dynamic_axes=dynamic_axes,
                dynamo=False,
            )
    save_weights(network, directory)
    manifest = {"version": 1, "actions_hear": network.onsets.actions_use_audio, **metadata}
    with write_atomically(directory / MANIFEST) as temporary_path:
        temporary_path.write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def load_network(directory: Path, actions_use_audio: bool = True) -> AutoOsu:
    network = AutoOsu(actions_use_audio)
    network.load_state_dict(load_weights(directory))
    return network.eval()


def _build_dummy_inputs() -> list[dict[str, Tensor]]:
    steps = torch.zeros(1, 9, dtype=torch.int64)
    return [
        {"spectra": torch.zeros(1, 9, len(WINDOW_SIZES), BAND_COUNT)},
        {
            "sound": torch.zeros(1, 9, len(CONTEXT_OFFSETS_SECONDS) * AUDIO_FEATURE_SIZE),
            "numbers": steps,
            "phases": steps.clone(),
            "levels": torch.zeros(1, 9, 2),
        },
        {
            "context": torch.zeros(1, 1, ACTION_SIZE),
            "previous": steps[:, :1],
            "fingers": torch.zeros(1, 1, KEY_STATE_SIZE),
            "is_onset": torch.zeros(1, 1),
            "state": torch.zeros(GRU_LAYER_COUNT, 1, ACTION_SIZE),
        },
    ]
