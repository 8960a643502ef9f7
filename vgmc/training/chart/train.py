"""Trains and installs a chart model from a directory of osu! charts or of MIDI files."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from vgmc.audio.soundfont import find_soundfont
from vgmc.errors import UserError
from vgmc.files import get_user_directory
from vgmc.models import store
from vgmc.outputs import write_output_directory
from vgmc.progress import ProgressCallback, ProgressFactory
from vgmc.score.primer import MIDI_SUFFIXES
from vgmc.training.chart.dataset import Example, find_chart_files, load_songs
from vgmc.training.chart.export import export_model, load_network
from vgmc.training.chart.network import AutoOsu
from vgmc.training.chart.synthetic_data import load_synthetic_examples
from vgmc.training.chart.trainer import compute_perplexities, fit_network

_FINE_TUNING_LEARNING_RATE_SCALE = 0.3
_TRAINING_SONGS_PER_VALIDATION_SONG = 9


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    directory: Path
    name: str
    base: str | None  # the model to fine-tune; None trains from scratch
    steps: int
    max_songs: int
    soundfonts: tuple[Path, ...] = ()
    is_control: bool = False  # the paper's ablation, whose action GRU receives no audio
    overwrite: bool = False


def train(config: TrainingConfig, create_progress: ProgressFactory, log: Callable[[str], None]) -> None:
    model_directory = store.get_new_model_directory("chart", config.name)
    torch.manual_seed(0)
    actions_use_audio = not config.is_control
    if config.base:
        network = load_network(store.find_model("chart", config.base), actions_use_audio)
    else:
        network = AutoOsu(actions_use_audio)
    with create_progress("Loading songs") as progress:
        examples, validation_examples = _load_examples(config, progress, log)
    run_key = ascii((config, [example.stars.tolist() for example in examples]))
    run_id = hashlib.sha256(run_key.encode()).hexdigest()[:16]
    checkpoint_path = get_user_directory("training") / "chart" / f"{run_id}.pt"
    chart_count = sum(len(example.stars) for example in examples)
    log(f"{'Resuming' if checkpoint_path.exists() else 'Training'} on {chart_count:,} charts")

    def log_perplexities(label: str) -> None:
        if validation_examples:
            onset, action = compute_perplexities(network, validation_examples)
            log(f"{label}: held-out perplexity {onset:.3f} for onsets, {action:.2f} for actions")

    log_perplexities("Before")
    with create_progress("Training") as progress:
        fit_network(
            network,
            examples,
            step_count=config.steps,
            learning_rate_scale=_FINE_TUNING_LEARNING_RATE_SCALE if config.base else 1,
            checkpoint_path=checkpoint_path,
            progress=progress,
        )
    log_perplexities("After")
    with write_output_directory(model_directory, config.overwrite, log) as directory:
        export_model(network, directory, {"base": config.base, "steps": config.steps, "charts": chart_count})
    checkpoint_path.unlink(missing_ok=True)
    log(f"Saved in {model_directory}. Use it with vgmc chart --model {config.name}")


def _load_examples(
    config: TrainingConfig, progress: ProgressCallback, log: Callable[[str], None]
) -> tuple[list[Example], list[Example]]:
    """Return the training examples and the validation examples."""
    directory = config.directory
    remedy = "Give osu!'s Songs directory, with 4-key mania charts in it, or a directory of MIDI files."
    if not directory.is_dir():
        raise UserError(f"{directory} is not a directory. {remedy}")
    training: list[Example] = []
    validation: list[Example] = []
    if chart_paths := find_chart_files(directory):
        for index, examples in enumerate(load_songs(chart_paths, config.max_songs, progress, log)):
            is_validation = index % (_TRAINING_SONGS_PER_VALIDATION_SONG + 1) == 3
            (validation if is_validation else training).extend(examples)
    elif any(path.suffix.lower() in MIDI_SUFFIXES for path in directory.rglob("*")):
        fonts = [find_soundfont(path) for path in (*config.soundfonts, None)]
        validation_count = config.max_songs // _TRAINING_SONGS_PER_VALIDATION_SONG
        training = load_synthetic_examples(directory, config.max_songs, fonts, progress, is_validation=False)
        validation = load_synthetic_examples(directory, validation_count, fonts, progress, is_validation=True)
    if not training:
        raise UserError(f"{directory} has no usable training data. {remedy}")
    return training, validation
