"""Runs the imported network in onnxruntime, with a KV cache of one context window."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnxruntime import OrtValue

from vgmc.compose.thesis.tokenizer import VOCABULARY, Token
from vgmc.errors import UserError
from vgmc.models.onnx_session import get_cache_dtype, open_session
from vgmc.models.store import read_manifest
from vgmc.mood.types import Mood

FORMAT_VERSION = 1
GRAPH_FILENAME = "network.onnx"  # its metadata holds its config and tokens, so that replacing a model is one rename
MAX_DISTANCE = 2048  # rows in each layer's table of relative attention; the last is for a distance of 0
THREAD_COUNT = 2  # one core alone cannot saturate the memory bandwidth
_PREFILL_CHUNK_SIZE = 96  # fewer tokens read the weights too often, and more overflow the CPU cache


@dataclass(frozen=True)
class ModelConfig:
    """The defaults are the published size. The field names are keys in the graph's metadata."""

    layers: int = 20
    width: int = 768
    heads: int = 16
    inner_width: int = 3072
    mood_width: int = 192  # 0 in the unconditioned model
    window: int = 1216

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    @property
    def cache_shape(self) -> tuple[int, ...]:
        """The shape of one layer's keys, or of its values."""
        return 1, self.heads, self.window, self.head_size


def get_cache_names(config: ModelConfig) -> dict[str, str]:
    """Return the output name of each cache tensor, by its input name."""
    names = (f"{kind}{layer}" for layer in range(config.layers) for kind in ("keys", "values"))
    return {name: f"grown_{name}" for name in names}


def build_position_inputs(past_count: int, new_count: int) -> dict[str, np.ndarray]:
    """Return the new tokens' positions, and the relative attention table's row for each query and key.

    A graph that skews its scores reads only the last query's rows. Those imported with 0.5.0 read them all.
    """
    total = past_count + new_count
    positions = np.arange(past_count, total)
    return {
        "positions": positions,
        "rows": MAX_DISTANCE - 1 - np.maximum(positions[:, None] - np.arange(total), 0),
        "last": np.array([total - 1], np.int32),
        "total": np.array(total, np.int32),
    }


def load_model(directory: Path) -> CachedModel:
    (version,) = read_manifest(directory, "version")
    if version != FORMAT_VERSION:
        raise UserError(f"The model in {directory} was imported by another version of vgmc. Import it again.")
    return CachedModel(directory / GRAPH_FILENAME)


class CachedModel:
    """Positions are absolute, so the cache cannot slide. Lower `length` to roll back, or set it to 0 to clear."""

    def __init__(self, graph_path: Path) -> None:
        self._session = open_session(graph_path, THREAD_COUNT)
        metadata = self._session.get_modelmeta().custom_metadata_map
        try:
            self.config = config = ModelConfig(**json.loads(metadata["shape"]))
            self.tokens = [VOCABULARY[name] for name in json.loads(metadata["tokens"])]
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{graph_path} is not an imported checkpoint. Import that model again.") from error
        self.length = 0
        self.indices = {token: index for index, token in enumerate(self.tokens)}
        # The graph's input and output are the same memory, so the cache is never copied.
        self._binding = self._session.io_binding()
        dtype = get_cache_dtype(self._session)
        self._cache = [
            OrtValue.ortvalue_from_numpy(np.zeros(config.cache_shape, dtype)) for _ in get_cache_names(config)
        ]
        for (input_name, output_name), tensor in zip(get_cache_names(config).items(), self._cache, strict=True):
            self._binding.bind_ortvalue_input(input_name, tensor)
            self._binding.bind_ortvalue_output(output_name, tensor)

    def append_tokens(self, tokens: Sequence[Token], mood: Mood) -> np.ndarray:
        """Append `tokens` to the cache, and return the logits that follow each: [tokens, vocabulary]."""
        assert self.length + len(tokens) <= self.config.window
        indices = np.array([self.indices[token] for token in tokens], np.int64)
        chunks = (indices[start : start + _PREFILL_CHUNK_SIZE] for start in range(0, len(indices), _PREFILL_CHUNK_SIZE))
        return np.concatenate([self._run_chunk(chunk, mood) for chunk in chunks])

    def _run_chunk(self, indices: np.ndarray, mood: Mood) -> np.ndarray:
        inputs = {"tokens": indices, **build_position_inputs(self.length, len(indices))}
        if self.config.mood_width:
            inputs["mood"] = np.array([mood.valence, mood.arousal], np.float32)
        for name, array in inputs.items():
            self._binding.bind_cpu_input(name, array)
        logits = np.empty((len(indices), len(self.tokens)), np.float32)
        self._binding.bind_ortvalue_output("logits", OrtValue.ortvalue_from_numpy(logits))
        self._session.run_with_iobinding(self._binding)
        self.length += len(indices)
        return logits
