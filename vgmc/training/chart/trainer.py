"""The training loop: joint training of both GRUs with focal loss."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from vgmc.files import write_atomically
from vgmc.progress import ProgressCallback
from vgmc.training.chart.dataloader import sample_batch
from vgmc.training.chart.dataset import Example
from vgmc.training.chart.network import AutoOsu
from vgmc.training.muon import Muon

_ONSET_GAMMA = 2
_ACTION_GAMMA = 3
_LOSS_WEIGHTS = (3.0, 8.0, 1.0)  # beats, onsets, actions
_WARM_UP_STEPS = 20
_CHECKPOINT_INTERVAL_STEPS = 100


def fit_network(
    network: AutoOsu,
    examples: Sequence[Example],
    *,
    step_count: int,
    learning_rate_scale: float,
    checkpoint_path: Path,
    progress: ProgressCallback,
) -> None:
    """Train `network` in place, resuming from `checkpoint_path` if it exists."""
    matrices = [
        parameter for name, parameter in network.named_parameters() if "gru.weight" in name or "flatten.0.w" in name
    ]
    others = [parameter for parameter in network.parameters() if all(parameter is not matrix for matrix in matrices)]
    optimizers = [Muon(matrices, weight_decay=0.02), torch.optim.AdamW(others, fused=True)]
    components: list[torch.nn.Module | torch.optim.Optimizer] = [network, *optimizers]
    start_step = 0
    if checkpoint_path.exists():
        start_step, states = torch.load(checkpoint_path, weights_only=True)
        for component, state in zip(components, states, strict=True):
            component.load_state_dict(state)
    network.train()
    for step in range(start_step, step_count):
        progress(step, step_count)
        batch = sample_batch(examples, np.random.default_rng(step))
        (_compute_losses(network, batch) @ torch.tensor(_LOSS_WEIGHTS)).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        schedule = learning_rate_scale * min((step + 1) / _WARM_UP_STEPS, 1, 0.02 + 1.5 * (1 - step / step_count))
        for optimizer, peak_learning_rate in zip(optimizers, (0.015, 0.005), strict=True):
            optimizer.param_groups[0]["lr"] = schedule * peak_learning_rate
            optimizer.step()
            optimizer.zero_grad()
        if (step + 1) % _CHECKPOINT_INTERVAL_STEPS == 0:
            with write_atomically(checkpoint_path) as temporary_path, temporary_path.open("wb") as file:
                torch.save((step + 1, [component.state_dict() for component in components]), file)
    network.eval()


@torch.no_grad()
def compute_perplexities(network: AutoOsu, examples: Sequence[Example], batch_count: int = 12) -> tuple[float, float]:
    """Return the perplexity of onsets, and of actions at onsets, on deterministic crops of `examples`."""
    network.eval()
    nats = torch.zeros(2)
    for seed in range(batch_count):
        batch = sample_batch(examples, np.random.default_rng(seed))
        _, onsets, actions = _compute_cross_entropies(network, batch)
        nats += torch.stack(
            [
                _compute_weighted_mean(onsets, batch["mask"]),
                _compute_weighted_mean(actions, batch["mask"] * batch["is_onset"]),
            ]
        )
    onset, action = (nats / batch_count).exp().tolist()
    return onset, action


def _compute_cross_entropies(network: AutoOsu, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    beats, onsets, actions = network(batch)
    return (
        binary_cross_entropy_with_logits(beats, batch["beats"]),
        binary_cross_entropy_with_logits(onsets, batch["is_onset"], reduction="none"),
        cross_entropy(actions.flatten(0, 1), batch["actions"].flatten(), reduction="none").view_as(onsets),
    )


def _compute_losses(network: AutoOsu, batch: dict[str, Tensor]) -> Tensor:
    beats, onsets, actions = _compute_cross_entropies(network, batch)
    pairs = ((onsets, _ONSET_GAMMA), (actions, _ACTION_GAMMA))
    focal = [_compute_weighted_mean((1 - torch.exp(-nats)) ** gamma * nats, batch["mask"]) for nats, gamma in pairs]
    return torch.stack([beats, *focal])


def _compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)
