"""A causal (2+1)D ResNet-18: ImageNet's spatial filters, with a temporal filter in each block."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from vgmc.models.catalog import HubRevision
from vgmc.models.hub import download_file, read_safetensors

IMAGENET = HubRevision("timm/resnet18.tv_in1k", "bbd144b3e5565108aad885f145491d11bc6ce807")
_IMAGENET_STATISTICS = ((123.7, 116.3, 103.5), (58.4, 57.1, 57.4))
WIDTHS = (64, 64, 128, 128, 256, 256, 512, 512)
FEATURE_COUNT = sum(WIDTHS[1::2])


class Block(nn.Module):
    def __init__(self, input_width: int, width: int) -> None:
        super().__init__()
        stride = width // input_width
        self.first = nn.Conv2d(input_width, width, 3, stride, 1)
        # Depthwise, over this frame and the last. Its two taps sum to 1, so it starts as the identity,
        # and a still image always passes through it unchanged.
        self.temporal = nn.Parameter(torch.zeros(width, 1, 1))
        self.second = nn.Conv2d(width, width, 3, 1, 1)
        self.shortcut = nn.Conv2d(input_width, width, 1, stride) if stride > 1 else nn.Identity()

    def begin_block(self, x: Tensor) -> Tensor:
        return self.first(x).relu_()

    def finish_block(self, x: Tensor, current: Tensor, delta: Tensor | None) -> Tensor:
        """Complete the block. `delta` is the previous frame's `begin_block` output minus `current`, or None."""
        return (self.second(current if delta is None else current + self.temporal * delta) + self.shortcut(x)).relu_()

    def forward(self, x: Tensor, frame_count: int = 1) -> Tensor:
        """x: (clips × frames, channels, height, width), each clip's frames in order."""
        current = self.begin_block(x)
        if frame_count == 1:
            return self.finish_block(x, current, None)
        clips = current.unflatten(0, (-1, frame_count))
        past = torch.cat([clips[:, :1], clips[:, :-1]], dim=1).flatten(0, 1)
        return self.finish_block(x, current, past - current)


class ResNet(nn.Module):
    """Batch norm is folded into the filters, as no set of rated clips is large enough to re-estimate it."""

    centre: Tensor
    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 64, 7, 2, 3)
        self.blocks = nn.ModuleList(map(Block, (64, *WIDTHS), WIDTHS, strict=False))
        self.register_buffer("centre", torch.zeros(FEATURE_COUNT))
        self.register_buffer("spread", torch.ones(FEATURE_COUNT))
        self.readout = nn.Linear(FEATURE_COUNT, 2)
        nn.init.zeros_(self.readout.weight)

    def get_blocks(self) -> list[Block]:
        return [block for block in self.blocks if isinstance(block, Block)]

    def run_stem(self, pixels: Tensor) -> Tensor:
        """pixels: (images, height, width, 3) RGB bytes."""
        width = int(pixels.shape[2])  # onnxruntime is slow to broadcast three numbers, and quick with a row
        mean, deviation = (torch.tensor([values] * width, device=pixels.device) for values in _IMAGENET_STATISTICS)
        x = (pixels.float() - mean) / deviation
        return nn.functional.max_pool2d(self.stem(x.permute(0, 3, 1, 2)).relu_(), 3, 2, 1)

    def pool_features(self, outputs: list[Tensor]) -> Tensor:
        """Return the standardised mean of each stage. The early stages carry colour and light, which predict mood."""
        means = torch.cat([nn.functional.adaptive_avg_pool2d(x, 1).flatten(1) for x in outputs[1::2]], dim=1)
        return (means.float() - self.centre) / self.spread

    def forward(self, pixels: Tensor, frame_count: int = 1) -> Tensor:
        """(clips × frames, height, width, 3) to (clips × frames, FEATURE_COUNT), ready for `readout`."""
        outputs = [self.run_stem(pixels)]
        for block in self.blocks:
            outputs.append(block(outputs[-1], frame_count))
        return self.pool_features(outputs[1:])


def load_pretrained(revision: HubRevision = IMAGENET) -> ResNet:
    tensors = read_safetensors(download_file(revision))
    network = ResNet()
    _fold_batch_norm(network.stem, tensors, "conv1", "bn1")
    for index, block in enumerate(network.get_blocks()):
        name = f"layer{index // 2 + 1}.{index % 2}"
        _fold_batch_norm(block.first, tensors, f"{name}.conv1", f"{name}.bn1")
        _fold_batch_norm(block.second, tensors, f"{name}.conv2", f"{name}.bn2")
        if isinstance(block.shortcut, nn.Conv2d):
            _fold_batch_norm(block.shortcut, tensors, f"{name}.downsample.0", f"{name}.downsample.1")
    return network


def _fold_batch_norm(
    convolution: nn.Module, tensors: Mapping[str, np.ndarray], convolution_name: str, norm_name: str
) -> None:
    gain = tensors[f"{norm_name}.weight"] / np.sqrt(tensors[f"{norm_name}.running_var"] + 1e-5)
    weight = tensors[f"{convolution_name}.weight"] * gain[:, None, None, None]
    bias = tensors[f"{norm_name}.bias"] - tensors[f"{norm_name}.running_mean"] * gain
    convolution.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
