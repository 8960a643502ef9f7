"""The training loop: Muon and AdamW for a set time, on one or more processes, resuming from its checkpoint."""

import math
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, distributed

from vgmc.compose.transformer.encoding import BAR_LINE, Event
from vgmc.files import write_atomically
from vgmc.training.muon import Muon
from vgmc.training.music.dataloader import Batch, SequenceSampler, load_batches
from vgmc.training.music.network import MusicTransformer
from vgmc.training.precision import create_autocast_context

_FIELD_WEIGHTS = (1.0, 1.0, 1.3, 0.6, 0.3)  # a wrong pitch is more audible than a wrong velocity
_PLAN_WEIGHT = 1.5
_CPU_MICRO_BATCH_EVENTS = 2048  # their activations still fit in the CPU's cache
_WARMUP_STEPS = 40
_DECAY_FRACTION = 0.75  # of the run, over which the learning rate falls
_CHECKPOINT_SECONDS = 120
_MAX_STEP_SECONDS = 60  # so that a suspended process does not use up the training time


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    minutes: float
    batch_size: int  # sequences in a step, over all processes
    learning_rate_scale: float = 1.0
    max_notes: float = math.inf
    dropout: float = 0.0
    weight_decay: float = 0.03  # of the matrices
    seed: int = 0


@dataclass(frozen=True)
class Progress:
    steps: int = 0
    seconds: float = 0.0
    notes: int = 0

    def compute_fraction(self, config: TrainingConfig) -> float:
        return max(self.seconds / (60 * config.minutes), self.notes / config.max_notes)


@dataclass(frozen=True)
class ProcessGroup:
    """This process among those that `torchrun` started, or alone."""

    rank: int
    size: int
    device: torch.device

    @classmethod
    def join(cls) -> ProcessGroup:
        has_gpu = torch.cuda.is_available()
        device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if has_gpu else "cpu")
        if has_gpu:
            torch.cuda.set_device(device)
        if not distributed.is_torchelastic_launched():
            return cls(0, 1, device)
        distributed.init_process_group("nccl" if has_gpu else "gloo")
        return cls(distributed.get_rank(), distributed.get_world_size(), device)

    def average_tensors(self, tensors: list[Tensor]) -> None:
        """Replace each tensor with its mean over the processes."""
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors]) / self.size
            distributed.all_reduce(flat)
            for tensor, mean in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(mean.view_as(tensor))

    def synchronize(self) -> None:
        if self.size > 1:
            distributed.barrier()

    def close(self) -> None:
        if self.size > 1:
            distributed.destroy_process_group()


@torch.no_grad()
def compute_validation_loss(network: MusicTransformer, batches: list[Batch]) -> Tensor:
    """Return nats an event for each of a note's five fields, and then for the bars' plans."""
    network.eval()
    return torch.stack([_compute_losses(network, batch, *network(batch)) for batch in batches]).mean(0)


def train_network(
    network: MusicTransformer,
    *,
    sampler: SequenceSampler,
    config: TrainingConfig,
    checkpoint_path: Path,
    group: ProcessGroup,
    on_checkpoint: Callable[[Progress, float], None],
) -> Progress:
    """Train `network` in place. `on_checkpoint` gets the progress and the mean training loss since the last one."""
    network.to(group.device)
    network.set_dropout(config.dropout)
    optimizers = _create_optimizers(network, config.weight_decay)
    progress = _load_checkpoint(checkpoint_path, network, optimizers, group.device)
    is_gpu = group.device.type == "cuda"
    # Compiling takes a minute or two and a C++ compiler, and saves a fifth of each step on a CPU.
    should_compile = config.minutes > (3 if is_gpu else 20) and shutil.which("c++")
    forward = torch.compile(network, dynamic=False) if should_compile else network
    batch_size = max(1, config.batch_size // group.size)
    micro_batch_size = batch_size if is_gpu else min(batch_size, max(1, _CPU_MICRO_BATCH_EVENTS // sampler.length))
    micro_batch_count = batch_size // micro_batch_size
    batches = load_batches(sampler, micro_batch_size, [config.seed, group.rank, progress.steps], group.device)
    loss_weights = torch.tensor([*_FIELD_WEIGHTS, _PLAN_WEIGHT], device=group.device)
    recent_losses = []
    checkpoint_seconds = progress.seconds
    while progress.compute_fraction(config) < 1:
        start_time = time.perf_counter()
        network.train()
        totals = torch.zeros(3, device=group.device)  # loss, notes, seconds
        for _ in range(micro_batch_count):
            batch = next(batches)
            with create_autocast_context(group.device):
                losses = _compute_losses(network, batch, *forward(batch)) / micro_batch_count
            (losses @ loss_weights).backward()
            totals[0] += losses.sum().detach()
            totals[1] += (batch["next_events"][..., Event.ONSET] != BAR_LINE).sum() * group.size
        group.average_tensors([parameter.grad for parameter in network.parameters() if parameter.grad is not None])
        _step_optimizers(network, optimizers, _compute_learning_rate_scale(progress, config))
        totals[2] = min(time.perf_counter() - start_time, _MAX_STEP_SECONDS)
        group.average_tensors([totals])  # all processes count the same time, and so stop at the same step
        loss, notes, seconds = totals.tolist()
        progress = Progress(progress.steps + 1, progress.seconds + seconds, progress.notes + round(notes))
        recent_losses.append(loss)
        if progress.seconds >= checkpoint_seconds + _CHECKPOINT_SECONDS or progress.compute_fraction(config) >= 1:
            if group.rank == 0:
                _save_checkpoint(checkpoint_path, network, optimizers, progress)
                on_checkpoint(progress, float(np.mean(recent_losses)))
            recent_losses.clear()
            checkpoint_seconds = progress.seconds
    return progress


def _compute_losses(network: MusicTransformer, batch: Batch, hidden: Tensor, note_losses: Tensor) -> Tensor:
    plan_loss = network.compute_plan_loss(hidden, batch).sum() / note_losses[..., 0].numel()
    return torch.cat([note_losses.mean((0, 1)), plan_loss[None]])


def _create_optimizers(network: MusicTransformer, weight_decay: float) -> list[torch.optim.Optimizer]:
    matrices: list[Tensor] = []
    embeddings: list[Tensor] = []
    outputs: list[Tensor] = []
    for name, parameter in network.named_parameters():
        if name.endswith(("qkv.weight", "out.weight", "up.weight", "feed_forward.down.weight")):
            matrices.append(parameter)
        else:
            (outputs if "down" in name else embeddings).append(parameter)
    groups = [{"params": embeddings, "peak": 0.008}, {"params": outputs, "peak": 0.002}]
    return [
        Muon([{"params": matrices, "peak": 0.009}], weight_decay),
        torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.01, fused=True),
    ]


def _compute_learning_rate_scale(progress: Progress, config: TrainingConfig) -> float:
    decay = 0.02 + (1 - progress.compute_fraction(config)) / _DECAY_FRACTION
    return config.learning_rate_scale * min((progress.steps + 1) / _WARMUP_STEPS, 1, decay)


def _step_optimizers(network: MusicTransformer, optimizers: list[torch.optim.Optimizer], scale: float) -> None:
    torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = scale * group["peak"]
        optimizer.step()
        optimizer.zero_grad()


def _save_checkpoint(
    path: Path, network: MusicTransformer, optimizers: list[torch.optim.Optimizer], progress: Progress
) -> None:
    states = [optimizer.state_dict() for optimizer in optimizers]
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        torch.save({"network": network.state_dict(), "optimizers": states, "progress": asdict(progress)}, file)


def _load_checkpoint(
    path: Path, network: MusicTransformer, optimizers: list[torch.optim.Optimizer], device: torch.device
) -> Progress:
    if not path.exists():
        return Progress()
    checkpoint = torch.load(path, map_location=device, weights_only=True)
    network.load_state_dict(checkpoint["network"])
    for optimizer, state in zip(optimizers, checkpoint["optimizers"], strict=True):
        optimizer.load_state_dict(state)
    return Progress(**checkpoint["progress"])
