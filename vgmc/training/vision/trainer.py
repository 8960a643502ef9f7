"""The ResNet's training loops, distillation and fine-tuning. They use a GPU if there is one."""

import copy
import math
from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from vgmc.progress import ProgressCallback
from vgmc.training.precision import create_autocast_context
from vgmc.training.vision import linear_probe
from vgmc.training.vision.augmentation import crop_and_flip
from vgmc.training.vision.dataset import Sample, select_holdout
from vgmc.training.vision.resnet import FEATURE_COUNT, ResNet

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_FROZEN_BLOCKS = 4  # they hold generic low-level filters, and are half of the computation
_DISTILL_BATCH_SIZE = 32
_DISTILL_LEARNING_RATE = 0.01
_MOOD_WEIGHT = 0.3
_PENALTY = 1.0
_UPDATE_FRACTION = 0.6  # of each weight's change, so that a few thousand images do not outweigh ImageNet
_FITTED_VIEWS = 4000
_TUNE_BATCH_SIZE = 8
_TUNE_LEARNING_RATE = 0.001


class _RmsScaling(nn.Module):
    """Parametrises each filter relative to its RMS, as folding batch norm leaves very different magnitudes."""

    scale: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.register_buffer("scale", weight.detach().square().mean(dim=(1, 2, 3), keepdim=True).sqrt() + 1e-8)

    def forward(self, raw: Tensor) -> Tensor:
        return raw * self.scale

    def right_inverse(self, weight: Tensor) -> Tensor:
        return weight / self.scale


class _Trainer:
    """AdamW with warm-up and cosine decay. `learning_rate` is relative to each filter's RMS."""

    def __init__(self, network: ResNet, heads: Iterable[nn.Parameter], learning_rate: float, step_count: int) -> None:
        trained = [(name, value) for name, value in network.blocks.named_parameters() if value.requires_grad]
        groups = [
            {"params": [value for name, value in trained if not name.endswith("bias")], "lr": learning_rate},
            {"params": [value for name, value in trained if name.endswith("bias")], "lr": learning_rate / 30},
            {"params": list(heads), "lr": learning_rate / 100},
        ]
        step_count = max(1, step_count)
        self._optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0, fused=True)
        self._schedule = torch.optim.lr_scheduler.LambdaLR(
            self._optimizer,
            lambda step: min((step + 1) / (0.08 * step_count), (1 + math.cos(math.pi * step / step_count)) / 2),
        )

    def step(self, loss: Tensor) -> None:
        loss.backward()
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._schedule.step()


@contextmanager
def _prepare_training(network: ResNet) -> Generator[None]:
    """Move `network` to `DEVICE` and freeze its first half. On exit it is on the CPU, ready for export."""
    cast(Any, network).to(DEVICE, memory_format=torch.channels_last)  # torch's stubs lack this overload
    network.stem.requires_grad_(False)
    network.blocks[:_FROZEN_BLOCKS].requires_grad_(False)
    filters = [module for module in network.blocks[_FROZEN_BLOCKS:].modules() if isinstance(module, nn.Conv2d)]
    for module in filters:
        parametrize.register_parametrization(module, "weight", _RmsScaling(module.weight))
    try:
        yield
    finally:
        for module in filters:
            parametrize.remove_parametrizations(module, "weight")
        cast(Any, network).to("cpu", memory_format=torch.contiguous_format)


def _compute_features(network: ResNet, pixels: np.ndarray, frame_count: int = 1) -> Tensor:
    """Return the features at the last frame of each clip of `frame_count` frames in `pixels`."""
    with create_autocast_context(DEVICE):
        return network(torch.tensor(np.ascontiguousarray(pixels), device=DEVICE), frame_count)[
            frame_count - 1 :: frame_count
        ]


@torch.no_grad()
def _compute_all_features(network: ResNet, batches: Iterable[np.ndarray], frame_count: int = 1) -> np.ndarray:
    return torch.cat([_compute_features(network, pixels, frame_count) for pixels in batches]).cpu().numpy()


def _standardize_features(network: ResNet, features: np.ndarray) -> np.ndarray:
    """Set the network's feature mean and scale from `features`, and return them standardised."""
    centre = features.mean(axis=0)
    spread = features.std(axis=0)
    spread = spread + 0.05 * spread.mean() + 1e-6
    network.centre += network.spread * torch.tensor(centre, device=DEVICE)
    network.spread *= torch.tensor(spread, device=DEVICE)
    return (features - centre) / spread


def _load_linear(layer: nn.Linear, linear: tuple[np.ndarray, np.ndarray]) -> None:
    layer.load_state_dict({"weight": torch.tensor(linear[0].T), "bias": torch.tensor(linear[1])})


def distill(
    network: ResNet,
    views: np.ndarray,
    teacher_features: np.ndarray,
    readout: linear_probe.Linear,
    epochs: int,
    progress: ProgressCallback,
) -> None:
    """Train `network` to predict the `teacher_features` of `views`, and the moods that `readout` maps them to."""
    rng = np.random.default_rng(0)
    moods = linear_probe.apply_linear(readout, teacher_features)
    # Scaled so that each term of the loss is the fraction of its variance left unexplained.
    targets = np.hstack(
        [teacher_features / np.sqrt(teacher_features.var(axis=0).mean()), moods / moods.std(axis=0)]
    ).astype(np.float32)
    fitted_rows = np.sort(rng.permutation(len(views))[:_FITTED_VIEWS])
    batch_count = max(1, len(views) // _DISTILL_BATCH_SIZE)
    initial_state = copy.deepcopy(network.blocks.state_dict())
    with _prepare_training(network):
        head = nn.Linear(FEATURE_COUNT, targets.shape[1], device=DEVICE)
        # A head that starts fitted sends no noisy gradients into the pretrained filters.
        _load_linear(
            head,
            linear_probe.fit_ridge(_standardize_on_views(network, views, fitted_rows), targets[fitted_rows], _PENALTY),
        )
        trainer = _Trainer(network, head.parameters(), _DISTILL_LEARNING_RATE, epochs * batch_count)
        for epoch in range(epochs):
            for index, rows in enumerate(np.array_split(rng.permutation(len(views)), batch_count)):
                predictions = head(_compute_features(network, crop_and_flip(views[rows], rng)))
                errors = (predictions - torch.tensor(targets[rows], device=DEVICE)).square()
                trainer.step(errors[:, :-2].mean() + _MOOD_WEIGHT * errors[:, -2:].mean())
                progress(epoch * batch_count + index + 1, epochs * batch_count)
    trained_state = network.blocks.state_dict()
    network.blocks.load_state_dict(
        {name: value.lerp(trained_state[name], _UPDATE_FRACTION) for name, value in initial_state.items()}
    )
    with _prepare_training(network):
        _load_linear(
            network.readout,
            linear_probe.fit_ridge(_standardize_on_views(network, views, fitted_rows), moods[fitted_rows], _PENALTY),
        )


def _standardize_on_views(network: ResNet, views: np.ndarray, rows: np.ndarray) -> np.ndarray:
    batches = (views[rows[start : start + _DISTILL_BATCH_SIZE]] for start in range(0, len(rows), _DISTILL_BATCH_SIZE))
    return _standardize_features(network, _compute_all_features(network, batches))


def fine_tune(
    network: ResNet,
    samples: Sequence[Sample],
    moods: np.ndarray,
    themes: np.ndarray,
    epochs: int,
    progress: ProgressCallback,
) -> np.ndarray:
    """Refit the read-out, then train the second half on MSE, keeping the epoch that validates best.

    Returns the mask of the `samples` held out for validation.
    """
    rng = np.random.default_rng(0)
    is_validation = select_holdout(themes, 1 / 9)
    train_rows = np.flatnonzero(~is_validation)
    validation_rows = np.flatnonzero(is_validation)
    targets = moods - np.array([sample.motion_offset for sample in samples])
    batch_count = max(1, len(train_rows) // _TUNE_BATCH_SIZE)

    def extract_features(rows: np.ndarray) -> np.ndarray:
        clips = (samples[row].images for row in rows)
        return np.concatenate([_compute_all_features(network, [images], len(images)) for images in clips])

    def predict(rows: np.ndarray) -> np.ndarray:
        return network.readout(torch.tensor(rows, device=DEVICE)).numpy(force=True)

    def compute_validation_error() -> float:
        return float(np.square(predict(extract_features(validation_rows)) - targets[validation_rows]).mean())

    with _prepare_training(network):
        # The ratings fit only the read-out's residual, so that a few of them do not erase it.
        initial_features = extract_features(train_rows)
        if network.readout.weight.any():
            weight, bias = linear_probe.fit_tuned_ridge(
                initial_features, targets[train_rows] - predict(initial_features), themes[train_rows]
            )
            old_weight = network.readout.weight.numpy(force=True).T
            old_bias = network.readout.bias.numpy(force=True)
            _load_linear(network.readout, (old_weight + weight, old_bias + bias))
        else:
            scaled = _standardize_features(network, initial_features)
            _load_linear(network.readout, linear_probe.fit_tuned_ridge(scaled, targets[train_rows], themes[train_rows]))
        min_error = compute_validation_error()
        best_state = copy.deepcopy(network.state_dict())
        trainer = _Trainer(network, network.readout.parameters(), _TUNE_LEARNING_RATE, epochs * batch_count)
        for epoch in range(epochs):
            for index, rows in enumerate(np.array_split(rng.permutation(train_rows), batch_count)):
                clips = [samples[row].images for row in rows.tolist()]
                frame_count = max(map(len, clips))  # in a batch with clips, an image is repeated
                pixels = np.concatenate([images.repeat(frame_count // len(images), axis=0) for images in clips])
                predictions = network.readout(_compute_features(network, crop_and_flip(pixels, rng), frame_count))
                trainer.step((predictions - torch.tensor(targets[rows], device=DEVICE)).square().mean())
                progress(epoch * batch_count + index + 1, epochs * batch_count)
            if (error := compute_validation_error()) < min_error:
                min_error = error
                best_state = copy.deepcopy(network.state_dict())
        network.load_state_dict(best_state)
    return is_validation
