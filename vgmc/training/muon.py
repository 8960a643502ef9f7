"""Muon (Keller Jordan and others, 2024): orthogonalised momentum for a network's weight matrices."""

import math
from collections import defaultdict

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from vgmc.training.precision import create_autocast_context

_MOMENTUM = 0.95
_COEFFICIENTS = (3.4445, -4.775, 2.0315)  # five Newton-Schulz iterations bring each singular value near 1


class Muon(torch.optim.Optimizer):
    """Replaces `torch.optim.Muon`, which always uses bfloat16 and so takes seconds per step on a CPU without it."""

    def __init__(self, matrices: ParamsT, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for matrix in group["params"]:
                by_shape[matrix.shape].append(matrix)
            for (row_count, column_count), matrices in by_shape.items():
                with create_autocast_context(matrices[0].device):
                    updates = _orthogonalize(torch.stack([self._update_momentum(matrix) for matrix in matrices]))
                learning_rate = group["lr"] * math.sqrt(max(1, row_count / column_count))
                for matrix, update in zip(matrices, updates, strict=True):
                    matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=learning_rate)

    def _update_momentum(self, matrix: Tensor) -> Tensor:
        """Update the momentum buffer of `matrix`, and return its Nesterov update."""
        assert matrix.grad is not None
        state = self.state[matrix]
        if not state:
            state["momentum_buffer"] = torch.zeros_like(matrix)
        return matrix.grad.lerp(state["momentum_buffer"].lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM)


def _orthogonalize(matrices: Tensor) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize(matrices.mT).mT
    linear, cubic, quintic = _COEFFICIENTS
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x
