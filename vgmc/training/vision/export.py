"""Exports a ResNet to a model directory in static int8, and loads it back for further training."""

import json
import logging
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx.numpy_helper import to_array
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from torch import Tensor, nn

from vgmc.errors import UserError
from vgmc.files import write_atomically
from vgmc.models.store import MANIFEST
from vgmc.training.vision.resnet import ResNet
from vgmc.vision.estimator import FORMAT_VERSION, GRAPH

_INFERENCES_PER_SECOND = 4
_MANIFEST = {
    "version": FORMAT_VERSION,
    "network": "resnet",
    "looks_per_second": _INFERENCES_PER_SECOND,
    "likeness": [0.45, 0.75],
}


class _StreamingStep(nn.Module):
    """Processes one frame. A temporal filter that is still the identity is left out, with its state."""

    def __init__(self, network: ResNet) -> None:
        super().__init__()
        self.network = network
        self.temporal = [bool(block.temporal.any()) for block in network.get_blocks()]

    def forward(self, pixels: Tensor, carry: Tensor | None = None, *pasts: Tensor) -> tuple[Tensor, ...]:
        outputs = [self.network.run_stem(pixels)]
        next_states: list[Tensor] = []
        for block, is_temporal in zip(self.network.get_blocks(), self.temporal, strict=True):
            current = block.begin_block(outputs[-1])
            delta = None
            if is_temporal:
                delta = carry * (pasts[len(next_states)] - current) if carry is not None else None
                next_states.append(current)
            outputs.append(block.finish_block(outputs[-1], current, delta))
        features = self.network.pool_features(outputs[1:])
        return self.network.readout(features), features, *next_states


class _CalibrationInputs(CalibrationDataReader):
    def __init__(self, inputs: Iterator[dict[str, np.ndarray]]) -> None:
        self._inputs = inputs

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._inputs, None)


def export_onnx(
    module: nn.Module, inputs: dict[str, Tensor], outputs: list[str], path: Path, with_weights: bool = True
) -> None:
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter keeps each parameter's name, which `load_network` and the recipes look up.
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=outputs,
            export_params=with_weights,
            opset_version=20,
            do_constant_folding=False,
            dynamo=False,
        )


def replace_initializers(graph_path: Path, values: Mapping[str, np.ndarray]) -> None:
    """Replace the named tensors in the graph file at `graph_path`. Its external weights are not read."""
    model = onnx.load(graph_path, load_external_data=False)
    for tensor in model.graph.initializer:
        if tensor.name in values:
            tensor.CopyFrom(onnx.numpy_helper.from_array(values[tensor.name].astype(np.float32), tensor.name))
    graph_path.write_bytes(model.SerializeToString())


def save_network(network: ResNet, images: np.ndarray, directory: Path) -> None:
    """Write `network` to `directory`. Activation ranges are calibrated on `images`."""
    step = _StreamingStep(network)
    pixels = torch.tensor(images[:1])
    with torch.no_grad():
        pasts = {f"past{index}": past for index, past in enumerate(step(pixels)[2:])}
    state_inputs = {"carry": torch.tensor(0.0), **pasts} if pasts else {}
    samples = (
        {"pixels": image[None]} | {name: value.numpy() for name, value in state_inputs.items()} for image in images
    )
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary_directory, write_atomically(directory / GRAPH) as graph:
        float_path = Path(temporary_directory) / GRAPH
        export_onnx(
            step,
            {"pixels": pixels, **state_inputs},
            ["mood", "features", *(f"next_{name}" for name in pasts)],
            float_path,
        )
        nodes = onnx.load(float_path).graph.node
        logging.disable(logging.WARNING)  # the quantiser advises steps that this graph does not need
        try:
            quantize_static(
                float_path,
                graph,
                _CalibrationInputs(samples),
                per_channel=True,
                reduce_range=True,  # seven-bit weights: with eight, sums overflow on processors without VNNI
                activation_type=QuantType.QUInt8,
                op_types_to_quantize=["Conv", "Relu", "MaxPool", "Add", "GlobalAveragePool"],
                nodes_to_exclude=[node.name for node in nodes if _is_temporal(node, nodes)],
            )
        finally:
            logging.disable(logging.NOTSET)
    with write_atomically(directory / MANIFEST) as manifest:
        manifest.write_text(json.dumps(_MANIFEST, indent=2) + "\n")


def load_network(directory: Path) -> ResNet:
    """Dequantise the model in `directory`. No float copy is kept, as fine-tuning outweighs the rounding error."""
    graph = onnx.load(directory / GRAPH).graph
    stored = {tensor.name: to_array(tensor) for tensor in graph.initializer}
    # The exporter keeps equal tensors once.
    stored |= {node.output[0]: stored[node.input[0]] for node in graph.node if node.op_type == "Identity"}
    if "network.stem.weight_quantized" not in stored:
        raise UserError(f"{directory.name} is not a ResNet, and cannot be trained further. Start from builtin.")
    network = ResNet()
    for name, value in network.state_dict().items():
        name = f"network.{name}"
        if (quantized := stored.get(f"{name}_quantized")) is not None:
            scale = stored.get(f"{name}_scale", stored.get(f"{name}_quantized_scale"))
            value.copy_(torch.tensor((quantized.T * scale).T))
        elif not name.endswith("temporal") or name in stored:
            value.copy_(torch.tensor(stored[name]))
    return network


def _is_temporal(node: onnx.NodeProto, nodes: Iterable[onnx.NodeProto]) -> bool:
    products = {other.output[0] for other in nodes if other.op_type == "Mul"}
    return node.op_type == "Add" and node.input[1] in products
