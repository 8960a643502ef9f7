"""Exports the network as one ONNX graph that updates its KV cache in place, and measures the graph's accuracy."""

import io
import json
import logging
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn

from vgmc.compose.thesis.inference import CachedModel, build_position_inputs, get_cache_names
from vgmc.compose.thesis.tokenizer import VOCABULARY, Token
from vgmc.mood.types import Mood
from vgmc.training.thesis.network import Network, attend_uncached, compute_relative_scores

_COMPARED_TOKEN_COUNT = 200
_CALIBRATION_TOKEN_COUNT = 128  # at each corner of the V-A plane
_CACHE_HEADROOM = 1.5  # over the largest key or value in calibration
_INT8_CACHE = {"k_quant_type_s": "PER_TENSOR", "v_quant_type_s": "PER_TENSOR", "kv_cache_bit_width_i": 8}


class FusedAttention(torch.autograd.Function):
    """Exports as onnxruntime's causal attention, which appends to the cache and reads only its used part.

    The weights evict the CPU cache at every step, so each operation starts cold. This one replaces twenty.
    """

    @staticmethod
    def forward(_: Any, heads: int, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Tracing needs only the shapes."""
        return inputs[0].clone(), inputs[3].clone(), inputs[4].clone()

    @staticmethod
    def symbolic(graph: Any, heads: int, *inputs: Any) -> tuple[Any, ...]:
        queries, _, _, past_keys, past_values, _, _, bias, *scales = inputs
        absent = graph.op("prim::Constant").setType(torch.OptionalType.ofTensor())
        arguments = *inputs[:7], absent, absent, absent, bias, absent, *scales  # no rotary positions or sink
        attributes = {"num_heads_i": heads, "kv_num_heads_i": heads, "scale_f": 1.0} | (_INT8_CACHE if scales else {})
        outputs = graph.op("com.microsoft::GroupQueryAttention", *arguments, **attributes, outputs=3)
        templates = queries, past_keys, past_values
        return tuple(output.setType(template.type()) for output, template in zip(outputs, templates, strict=True))


class CachedNetwork(nn.Module):
    def __init__(self, network: Network, cache_scales: list[Tensor]) -> None:
        """`cache_scales` has a scale for each tensor of an int8 cache, and is empty for a cache in fp32."""
        super().__init__()
        self.network = network
        self.cache_scales = cache_scales

    def forward(
        self, tokens: Tensor, mood: Tensor, positions: Tensor, rows: Tensor, last: Tensor, total: Tensor, *cache: Tensor
    ) -> tuple[Tensor, ...]:
        """`cache` is each layer's keys and values, [1, heads, window, head size]. Returns the logits, and the cache."""
        config = self.network.config
        last_rows = rows[-1]
        new_count = tokens.shape[0]
        updated_cache = []

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor, table: Tensor) -> Tensor:
            by_head = queries.reshape(-1, config.heads, config.head_size).transpose(0, 1)
            relative = compute_relative_scores(by_head, table[last_rows], config.heads, new_count)[None]
            pair = slice(2 * layer, 2 * layer + 2)
            mixed, *present = FusedAttention.apply(
                config.heads, queries, keys, values, *cache[pair], last, total, relative, *self.cache_scales[pair]
            )
            updated_cache.extend(present)
            return mixed

        return self.network(tokens, positions, mood, attend), *updated_cache


def export_network(network: Network, token_names: list[str], path: Path, int8: bool, tokens: Sequence[Token]) -> None:
    """Write the graph to `path`. With `int8` the weights are quantised, and so is the cache, calibrated on `tokens`."""
    indices = {VOCABULARY[name]: index for index, name in enumerate(token_names)}
    cache_scales = _calibrate_cache_scales(network, [indices[token] for token in tokens]) if int8 else []
    graph = _trace_network(network, cache_scales)
    onnx.helper.set_model_props(graph, {"shape": json.dumps(asdict(network.config)), "tokens": json.dumps(token_names)})
    if not int8:
        onnx.save(graph, path)
        return
    logging.disable(logging.WARNING)
    try:  # in seven bits, which cannot saturate on processors without VNNI
        quantize_dynamic(graph, path, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
    finally:
        logging.disable(logging.NOTSET)


@torch.no_grad()
def _calibrate_cache_scales(network: Network, tokens: list[int]) -> list[Tensor]:
    """Return an int8 scale for each layer's keys and values, from an excerpt of `tokens` at each extreme mood."""
    maxima = torch.full((network.config.layers, 2), 1e-6)

    def record_maxima(layer: int, queries: Tensor, keys: Tensor, values: Tensor, table: Tensor) -> Tensor:
        maxima[layer] = maxima[layer].maximum(torch.stack([keys.abs().max(), values.abs().max()]))
        return attend_uncached(layer, queries, keys, values, table)

    length = min(_CALIBRATION_TOKEN_COUNT, network.config.window)
    starts = torch.linspace(0, network.config.window - length, 4).long()
    for start, mood in zip(starts, product((-1.0, 1.0), repeat=2), strict=True):
        positions = start + torch.arange(length)
        network(torch.tensor(tokens)[positions % len(tokens)], positions, torch.tensor(mood), record_maxima)
    return [scale.clone() for scale in (maxima.flatten() * _CACHE_HEADROOM / 127).split(1)]


def _trace_network(network: Network, cache_scales: list[Tensor]) -> onnx.ModelProto:
    config = network.config
    new_count = 3
    file = io.BytesIO()
    names = get_cache_names(config)
    cache = {name: torch.zeros(config.cache_shape, dtype=torch.int8 if cache_scales else None) for name in names}
    position_inputs = {name: torch.from_numpy(array) for name, array in build_position_inputs(7, new_count).items()}
    inputs = {"tokens": torch.zeros(new_count, dtype=torch.int64), "mood": torch.zeros(2), **position_inputs, **cache}
    dynamic_axes = {name: {0: "new"} for name in ("tokens", "positions", "logits")} | {"rows": {0: "new", 1: "all"}}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            CachedNetwork(network, cache_scales).eval(),
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]  # ty: ignore[invalid-argument-type]
            input_names=list(inputs),
            output_names=["logits", *names.values()],
            dynamic_axes=dynamic_axes,
            opset_version=18,
            dynamo=False,  # the newer exporter takes seconds for each layer
        )
    return onnx.load_from_string(file.getvalue())


@dataclass(frozen=True)
class ExportAccuracy:
    """How an exported network's predictions differ from those of torch in fp32."""

    max_logit_error: float
    total_variation: float  # mean total variation distance between the distributions
    top_token_agreement: float  # fraction of steps with the same argmax

    def __str__(self) -> str:
        return (
            f"logits differ by up to {self.max_logit_error:.2g},"
            f" the mean total variation is {self.total_variation:.1%},"
            f" and the most likely token is the same at {self.top_token_agreement:.1%} of steps"
        )


def measure_accuracy(network: Network, model: CachedModel, tokens: Sequence[Token], mood: Mood) -> ExportAccuracy:
    """Prefill all but the last _COMPARED_TOKEN_COUNT of `tokens`, then compare the rest step by step."""
    tokens = tokens[: network.config.window]
    model.length = 0
    prefill_length = max(1, len(tokens) - _COMPARED_TOKEN_COUNT)
    model.append_tokens(tokens[:prefill_length], mood)
    actual = torch.cat([torch.from_numpy(model.append_tokens([token], mood)) for token in tokens[prefill_length:]])
    expected = network.compute_uncached_logits([model.indices[token] for token in tokens], mood.valence, mood.arousal)[
        prefill_length:
    ]
    return ExportAccuracy(
        max_logit_error=float((actual - expected).abs().max()),
        total_variation=float((actual.softmax(1) - expected.softmax(1)).abs().sum(1).mean() / 2),
        top_token_agreement=float((actual.argmax(1) == expected.argmax(1)).float().mean()),
    )
