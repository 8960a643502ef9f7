"""Exports the network as three ONNX graphs: the trunk with its KV cache, the note heads, and the plan heads."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any, cast

import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn

from vgmc.compose.transformer.encoding import CONDITION_COUNT, EVENT_SIZES, HEAD_SIZE, KV_HEADS, Event
from vgmc.compose.transformer.inference import (
    FORMAT_VERSION,
    GRAPH_FILES,
    OUTPUT_SUFFIX,
    get_cache_names,
    get_extent_names,
)
from vgmc.models.store import MANIFEST
from vgmc.score.quantized import Part
from vgmc.training.music.network import Layer, MusicTransformer, NoteHeads, Trunk
from vgmc.training.weights import save_weights

_INT8_CACHE: dict[str, Any] = {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR", "kv_cache_bit_width": 8}
_QUANTIZER_OPTIONS = {"DefaultTensorType": onnx.TensorProto.FLOAT}  # it cannot infer the type of attention's output


class TrunkGraph(nn.Module):
    """The trunk on onnxruntime's attention operator, which updates its cache in place. It runs only once exported."""

    def __init__(self, trunk: Trunk, int8: bool) -> None:
        super().__init__()
        self.trunk = trunk
        self.cache_names = [name for layer in range(len(trunk.windows)) for name in get_cache_names(layer)]
        self.extent_names = [name for window in dict.fromkeys(trunk.windows) for name in get_extent_names(window)]
        self._cache_attributes = _INT8_CACHE if int8 else {}
        layers = cast(list[Layer], trunk.layers)
        self._cache_scales = [_compute_cache_scales(layer) if int8 else [None, None] for layer in layers]

    def forward(
        self, events: Tensor, previous: Tensor, conditions: Tensor, continuous: Tensor, rotation: Tensor, *state: Tensor
    ) -> tuple[Tensor, ...]:
        """`state` is each cache, [1, KV_HEADS, rows, HEAD_SIZE], and then each window's extent."""
        cos, sin = rotation.unbind(2)
        state_by_name = dict(zip(self.cache_names + self.extent_names, state, strict=True))
        updated_caches: list[Tensor] = []

        def attend(index: int, queries_keys: Tensor, values: Tensor) -> Tensor:
            window = self.trunk.windows[index]
            head_count = queries_keys.shape[-1] // HEAD_SIZE - KV_HEADS
            rotated = torch.onnx.ops.rotary_embedding(queries_keys, cos, sin, num_heads=head_count + KV_HEADS)
            queries, keys = rotated.split([head_count * HEAD_SIZE, KV_HEADS * HEAD_SIZE], -1)
            cache = [state_by_name[name] for name in get_cache_names(index)]
            extent = [state_by_name[name] for name in get_extent_names(window)]
            attended, *caches = torch.onnx.ops.symbolic_multi_out(
                "com.microsoft::GroupQueryAttention",
                [queries, keys, values, *cache, *extent, *[None] * 5, *self._cache_scales[index]],
                {"num_heads": head_count, "kv_num_heads": KV_HEADS, "local_window_size": window, "scale": 1.0}
                | self._cache_attributes,
                dtypes=[tensor.dtype for tensor in (queries, *cache)],
                shapes=[tensor.shape for tensor in (queries, *cache)],
                version=1,
            )
            updated_caches.extend(caches)
            return attended

        return self.trunk(events, previous, conditions, continuous, attend), *updated_caches


def _compute_cache_scales(layer: Layer) -> list[Tensor]:
    """Return int8 scales at which no cached key or value clips. Both come from vectors whose mean square is 1."""
    value_weights = layer.qkv.weight.detach()[-KV_HEADS * HEAD_SIZE :]
    maxima = HEAD_SIZE**0.5, float(value_weights.norm(dim=1).max()) * value_weights.shape[1] ** 0.5
    return [torch.tensor([max(maximum, 1e-6) / 127]) for maximum in maxima]


class NoteGraph(nn.Module):
    """Samples all five fields in one call. Row 0 of the conditions is conditional, and row 1 unconditional."""

    def __init__(self, heads: NoteHeads) -> None:
        super().__init__()
        self.heads = heads

    def forward(
        self,
        hidden: Tensor,
        conditions: Tensor,
        feeling: Tensor,
        latest: Tensor,
        mixes: Tensor,
        floors: Tensor,
        noise: Tensor,
        onset_bias: Tensor,
        part_bias: Tensor,
        pitch_bias: Tensor,
        length_bias: Tensor,
        now: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """For each field, `mixes` weights the two rows (guidance and temperature), and `floors` is the log of min-p.

        `noise` is Gumbel noise. `now` is the last event's onset, which selects the second half of `pitch_bias`.
        """
        samples: list[Tensor] = []
        all_logits: list[Tensor] = []
        field_noise = noise.split(list(EVENT_SIZES), 1)
        field_mixes = mixes.split(1)
        field_floors = floors.split(1)

        def choose(field: int, logits: Tensor) -> Tensor:
            all_logits.append(logits)
            conditional = logits[:1]
            scores = field_mixes[field] @ logits + field_noise[field]
            if field != Event.VELOCITY:
                if field == Event.PART:
                    bias = part_bias.index_select(0, samples[0])
                elif field == Event.PITCH:
                    bias = pitch_bias.index_select(0, samples[1] + (samples[0] == now) * EVENT_SIZES[Event.PART])
                else:
                    bias = onset_bias if field == Event.ONSET else length_bias
                conditional = conditional + bias
                scores = scores + bias
            # min-p comes before guidance, which would otherwise promote values that both rows find unlikely.
            is_unlikely = conditional < conditional.amax(1, keepdim=True) + field_floors[field]
            samples.append(torch.where(is_unlikely, -torch.inf, scores).argmax(1))
            return samples[-1].expand(2)

        self.heads(hidden, conditions, feeling, latest.expand(2, -1, -1), choose)
        return torch.cat(samples), torch.cat(all_logits, 1)


def export_model(network: MusicTransformer, directory: Path, metadata: dict[str, Any], int8: bool = True) -> None:
    """Write a playable model, with `metadata` in its manifest, into the existing `directory`."""
    network = network.cpu().eval()
    for name, graph in zip(GRAPH_FILES, _build_graphs(network, int8), strict=True):
        if int8 and name != GRAPH_FILES[-1]:  # the plan heads have stacked weights, which the quantiser skips
            logging.disable(logging.WARNING)
            # Seven-bit weights cannot saturate on processors without VNNI.
            quantize_dynamic(
                graph,
                directory / name,
                ["MatMul"],
                per_channel=True,
                reduce_range=True,
                extra_options=_QUANTIZER_OPTIONS,
            )
            logging.disable(logging.NOTSET)
        else:
            onnx.save(graph, directory / name)
    save_weights(network, directory)
    manifest = {**metadata, "version": FORMAT_VERSION, "kind": "transformer", **vars(network.shape)}
    (directory / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def _build_graphs(network: MusicTransformer, int8: bool) -> list[onnx.ModelProto]:
    event_count, cache_rows = 3, 7  # examples: both dimensions are dynamic

    def create_indices(*shape: int) -> Tensor:
        return torch.zeros(shape, dtype=torch.int64)

    trunk = TrunkGraph(network.trunk, int8)
    event_inputs = {
        "events": create_indices(1, event_count, len(Event)),
        "previous": create_indices(1, event_count, len(Event)),
        "conditions": create_indices(1, event_count, CONDITION_COUNT),
        "feeling": torch.zeros(1, event_count, 4),
        "rotation": torch.zeros(1, event_count, 2, HEAD_SIZE // 2),
    }
    cache_dtype = torch.int8 if int8 else torch.float32
    caches = {name: torch.zeros(1, KV_HEADS, cache_rows, HEAD_SIZE, dtype=cache_dtype) for name in trunk.cache_names}
    extents = {name: torch.zeros(1, dtype=torch.int32) for name in trunk.extent_names}
    dynamic = torch.export.Dim.DYNAMIC
    dynamic_shapes = *({1: dynamic} for _ in event_inputs), (*({2: dynamic} for _ in caches), *(None for _ in extents))
    plan_inputs = {
        "hidden": torch.zeros(1, network.shape.width),
        "conditions": create_indices(2, CONDITION_COUNT),
        "feeling": torch.zeros(2, 4),
    }
    onset_count, part_count, pitch_count, length_count, _ = EVENT_SIZES
    note_inputs = plan_inputs | {
        "latest": create_indices(1, len(Part), len(Event)),
        "mixes": torch.zeros(len(Event), 2),
        "floors": torch.zeros(len(Event)),
        "noise": torch.zeros(1, sum(EVENT_SIZES)),
        "onset_bias": torch.zeros(onset_count),
        "part_bias": torch.zeros(onset_count, part_count),
        "pitch_bias": torch.zeros(2 * part_count, pitch_count),
        "length_bias": torch.zeros(length_count),
        "now": create_indices(1),
    }
    trunk_outputs = ["hidden", *(name + OUTPUT_SUFFIX for name in caches)]
    return [
        _export_graph(trunk, event_inputs | caches | extents, dynamic_shapes, trunk_outputs),
        _export_graph(NoteGraph(network.note_heads), note_inputs),
        _export_graph(network.plan_heads, plan_inputs),
    ]


def _export_graph(
    module: nn.Module,
    inputs: dict[str, Tensor],
    dynamic_shapes: tuple[Any, ...] | None = None,
    output_names: list[str] | None = None,
) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=output_names,
            dynamic_shapes=dynamic_shapes,
            opset_version=23,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter records each node's source path, and shapes that the quantiser would contradict.
    graph = model.graph
    messages: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for message in messages:
        message.ClearField("metadata_props")
    graph.ClearField("value_info")
    return model
