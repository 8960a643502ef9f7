"""Trains a named, playable music model from directories of MIDI files."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch

from vgmc.compose.labeller import load_shipped_labeller
from vgmc.files import get_user_directory
from vgmc.models import store
from vgmc.outputs import write_output_directory
from vgmc.training.music.corpus import Corpus, load_corpus
from vgmc.training.music.dataloader import Batch, SequenceSampler, convert_to_tensors
from vgmc.training.music.export import export_model
from vgmc.training.music.network import MusicTransformer, NetworkShape
from vgmc.training.music.trainer import ProcessGroup, Progress, TrainingConfig, compute_validation_loss, train_network

_LARGE_CORPUS_EVENTS = 5_000_000
_SHORT_SEQUENCE_EVENTS = 1024
_GPU_STEP_EVENTS = 131_072
_CPU_STEP_EVENTS = 32_768
_CONTINUED_LEARNING_RATE_SCALE = 0.35  # with more, a short run is spent recovering from its first steps
_FINE_TUNING_LEARNING_RATE_SCALE = 0.15  # with more, a few songs cause catastrophic forgetting
_MAX_FINE_TUNING_EPOCHS = 8


def train_model(
    directories: Sequence[Path],
    *,
    name: str,
    base: str | None,
    minutes: float,
    overwrite: bool,
    log: Callable[[str], None],
) -> None:
    """Train the model `name` from the model `base`, or from scratch if that is None, for at most `minutes`."""
    output_directory = store.get_new_model_directory("music", name)
    torch.manual_seed(0)
    network = MusicTransformer.load(store.find_model("music", base)) if base else MusicTransformer(NetworkShape())
    base_note_count = store.read_manifest(store.find_model("music", base), "notes_seen")[0] if base else 0
    group = ProcessGroup.join()
    if group.rank == 0:  # it fills the cache for the others
        corpus, fingerprint = load_corpus(directories, log)
    group.synchronize()
    if group.rank != 0:
        corpus, fingerprint = load_corpus(directories, log)
    network.to(group.device)
    length, config = _configure_training(network, corpus, group, minutes, base_note_count)
    checkpoint_path = get_user_directory("training") / f"{name}-from-{base or 'scratch'}-{fingerprint}.pt"
    validation_batches = sample_validation_batches(corpus, length, event_count=8192, device=group.device)

    def format_validation_loss() -> str:
        return f"held out {compute_validation_loss(network, validation_batches).sum():.3f}"

    def log_progress(progress: Progress, loss: float) -> None:
        validation = f", {format_validation_loss()}" if validation_batches else ""
        log(f"{progress.seconds / 60:.1f} min, {progress.notes:,} notes: loss {loss:.3f}{validation} nats an event")

    if group.rank == 0:
        verb = "Resuming" if checkpoint_path.exists() else "Training"
        log(f"{verb} on {len(corpus.song_bars):,} songs, with {group.size} × {group.device.type}")
        if validation_batches and base and not checkpoint_path.exists():
            log(f"Before training: {format_validation_loss()} nats an event")
    progress = train_network(
        network,
        sampler=SequenceSampler.create(corpus, load_shipped_labeller(), length),
        config=config,
        checkpoint_path=checkpoint_path,
        group=group,
        on_checkpoint=log_progress,
    )
    group.close()
    if group.rank == 0:
        with write_output_directory(output_directory, overwrite, log) as directory:
            export_model(network, directory, {"notes_seen": base_note_count + progress.notes, "base": base})
        checkpoint_path.unlink()
        log(f"Saved in {output_directory}. Play it with --set composer={name}")


def upgrade_model(name: str, overwrite: bool, log: Callable[[str], None]) -> None:
    """Export the user's model `name` again from its weights, in the present format."""
    output_directory = store.get_new_model_directory("music", name)
    network = MusicTransformer.load(store.find_model("music", name))
    manifest = json.loads((output_directory / store.MANIFEST).read_bytes())
    with write_output_directory(output_directory, overwrite, log) as directory:
        export_model(network, directory, manifest)
    log(f"Saved in {output_directory}.")


def sample_validation_batches(
    corpus: Corpus, length: int, event_count: int, style: str | None = None, device: torch.device | str = "cpu"
) -> list[Batch]:
    """Return the same held-out sequences on every call, one to a batch, or none if no such song is held out."""
    sampler = SequenceSampler.create(corpus, load_shipped_labeller(), length, is_validation=True, style=style)
    if not sampler.cumulative_weights[-1]:
        return []
    rng = np.random.default_rng(0)
    return [convert_to_tensors(sampler.sample_batch(rng, 1), device) for _ in range(event_count // length)]


def _configure_training(
    network: MusicTransformer, corpus: Corpus, group: ProcessGroup, minutes: float, base_note_count: int
) -> tuple[int, TrainingConfig]:
    """Return the sequence length and the configuration. A trained network is fine-tuned on a small corpus."""
    if base_note_count and len(corpus.events) < _LARGE_CORPUS_EVENTS:
        return _SHORT_SEQUENCE_EVENTS, TrainingConfig(
            minutes=minutes,
            batch_size=4,
            learning_rate_scale=_FINE_TUNING_LEARNING_RATE_SCALE,
            max_notes=max(_MAX_FINE_TUNING_EPOCHS * len(corpus.events), 200_000),
            seed=base_note_count,
        )
    length = 2 * max(network.shape.windows)  # so that half of the events have a full window
    is_gpu = group.device.type == "cuda"
    return length, TrainingConfig(
        minutes=minutes,
        batch_size=(_GPU_STEP_EVENTS if is_gpu else _CPU_STEP_EVENTS) // length,
        learning_rate_scale=_CONTINUED_LEARNING_RATE_SCALE if base_note_count else 1.0,
        # Only a GPU gets through enough epochs to overfit.
        dropout=0.1 if is_gpu else 0.0,
        weight_decay=0.1 if is_gpu else 0.03,
        seed=base_note_count,
    )
