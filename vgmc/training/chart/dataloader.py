"""Batches of random, augmented crops of examples. Batch keys that are graph inputs have their ONNX names."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from vgmc.chart.encoding import NONE, PRESS_COUNTS, compute_key_states, encode_rhythm, get_context_frames
from vgmc.chart.spectrogram import BAND_COUNT, FRAME_RATE
from vgmc.training.chart.dataset import CROP_FRAMES, Example

_CROP_STEPS = 60
_SONGS_PER_BATCH = 10
_CHARTS_PER_SONG = 2
_JITTER_SECONDS = 0.012  # real grids are never exactly aligned with their audio
_BEAT_TARGET_DEVIATION_SECONDS = 0.015


def sample_batch(examples: Sequence[Example], rng: np.random.Generator) -> dict[str, Tensor]:
    lengths = np.array([len(example.spectrograms) for example in examples])
    example_indices = rng.choice(len(examples), _SONGS_PER_BATCH, p=lengths / lengths.sum()).tolist()
    songs = []
    charts = []
    for batch_index, example_index in enumerate(example_indices):
        example = examples[example_index]
        start = int(rng.integers(lengths[example_index] - CROP_FRAMES + 1))
        seconds = example.steps.seconds - start / FRAME_RATE
        spectrograms = _apply_random_eq(example.spectrograms[start : start + CROP_FRAMES], rng)
        songs.append({"spectra": spectrograms, "beats": _build_beat_targets(example, seconds)})
        for chart_index in rng.choice(len(example.stars), _CHARTS_PER_SONG).tolist():
            charts.append(_crop_chart(example, chart_index, seconds + rng.uniform(-1, 1) * _JITTER_SECONDS))
            charts[-1]["frames"] += batch_index * CROP_FRAMES
    return {
        name: torch.from_numpy(np.stack([row[name] for row in rows])) for rows in (songs, charts) for name in rows[0]
    }


def _apply_random_eq(spectrograms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    gains = np.interp(np.arange(BAND_COUNT), np.linspace(0, BAND_COUNT, 6), rng.normal(0, 13, 6)) + rng.normal(0, 6)
    return np.maximum(spectrograms + gains.astype(np.float32) * np.minimum(spectrograms / np.float32(32), 1), 0)


def _build_beat_targets(example: Example, seconds: np.ndarray) -> np.ndarray:
    """Return a Gaussian at each beat and at each downbeat: [frames, 2]. `seconds` are step times within the crop."""
    frame_seconds = np.arange(CROP_FRAMES) / FRAME_RATE
    is_beat = (example.steps.phases == 0) & (seconds > -1) & (seconds < frame_seconds[-1] + 1)
    masks = (is_beat, is_beat & (example.steps.beat_indices == 0))
    distances = np.stack([np.abs(frame_seconds[:, None] - seconds[mask]).min(1, initial=1) for mask in masks], 1)
    return np.exp(-0.5 * (distances / _BEAT_TARGET_DEVIATION_SECONDS) ** 2).astype(np.float32)


def _crop_chart(example: Example, chart_index: int, seconds: np.ndarray) -> dict[str, np.ndarray]:
    """Return inputs and targets for the steps from `seconds` 0. `mask` is 0 past the end of the crop or the song."""
    unclipped_indices = np.searchsorted(seconds, 0) + np.arange(_CROP_STEPS)
    indices = np.minimum(unclipped_indices, len(seconds) - 1)
    actions = example.actions[chart_index].astype(np.int64)
    return encode_rhythm(example.steps[indices], example.stars[chart_index]) | {
        "frames": get_context_frames(seconds[indices], CROP_FRAMES),
        "previous": np.append(NONE, actions)[indices],
        "fingers": compute_key_states(actions, seconds)[indices],
        "is_onset": (PRESS_COUNTS[actions[indices]] > 0).astype(np.float32),
        "actions": actions[indices],
        "mask": ((unclipped_indices == indices) & (seconds[indices] < CROP_FRAMES / FRAME_RATE)).astype(np.float32),
    }
