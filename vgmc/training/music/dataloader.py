"""Training sequences: excerpts of songs with held mood labels, some of them remixed, and their loading in batches."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from vgmc.compose.form import FormPosition
from vgmc.compose.labeller import Labeller
from vgmc.compose.transformer.encoding import (
    ANY_STYLE,
    BAR_EVENT,
    BAR_LINE,
    STYLES,
    Condition,
    Event,
    compute_clocks,
    compute_rotation,
    encode_continuous_conditions,
)
from vgmc.score.notes import STEPS_PER_BEAT
from vgmc.score.quantized import Part
from vgmc.training.music.augmentation import Segment, generate_excerpt, sample_piecewise_labels
from vgmc.training.music.corpus import Corpus

type Batch = dict[str, Tensor]

_STYLE_FRACTIONS = {"band": 0.55, "game": 0.12, "cinematic": 0.21, "ambient": 0.12}  # of excerpts
_MAX_OVERSAMPLING = 2.0  # with more, a long run overfits the few songs of a rare style
_TRIPLE_METRE_WEIGHT = 1.5
_LABEL_NOISE = 0.05
# The trunk often lacks the mood, so that the heads learn to use their own input; guidance needs the heads without it.
_CONDITION_DROPOUT = {"": 0.25, "next_": 0.12}
_MAX_WORKERS = 14


@dataclass(frozen=True, eq=False, kw_only=True)
class SequenceSampler:
    """Samples sequences of `length` events from the training songs, or without augmentation from the held-out ones."""

    corpus: Corpus
    labeller: Labeller
    length: int
    is_validation: bool
    cumulative_weights: np.ndarray  # for each bar, as the start of an excerpt

    @classmethod
    def create(
        cls, corpus: Corpus, labeller: Labeller, length: int, is_validation: bool = False, style: str | None = None
    ) -> SequenceSampler:
        styles = corpus.conditions[:, Condition.STYLE]
        weights = (corpus.is_validation[corpus.song_indices] == is_validation).astype(float)
        if style:
            weights *= styles == STYLES.index(style)
        if not is_validation:
            fractions = np.bincount(styles, weights, len(STYLES)) / weights.sum() + 1e-9
            weights *= np.minimum([_STYLE_FRACTIONS[name] for name in STYLES] / fractions, _MAX_OVERSAMPLING)[styles]
            weights[corpus.steps == 3 * STEPS_PER_BEAT] *= _TRIPLE_METRE_WEIGHT
        # Every excerpt runs to the end of its song, so late starts are made rarer to even out the bars.
        stop_bars = corpus.song_offsets[corpus.song_indices + 1]
        weights *= (stop_bars - np.arange(len(weights))) / corpus.song_bars[corpus.song_indices]
        return cls(
            corpus=corpus,
            labeller=labeller,
            length=length,
            is_validation=is_validation,
            cumulative_weights=weights.cumsum(),
        )

    def sample_batch(self, rng: np.random.Generator, batch_size: int) -> dict[str, np.ndarray]:
        sequences = [self._sample_sequence(rng) for _ in range(batch_size)]
        return {name: np.stack([sequence[name] for sequence in sequences]) for name in sequences[0]}

    def _sample_sequence(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        columns = []
        event_count = 0
        segments = self._generate_segments(rng)
        while event_count <= self.length:
            columns.append(self._encode_segment(next(segments), rng))
            event_count += len(columns[-1][0])
        events, conditions, continuous, steps = (
            np.concatenate(rows)[: self.length + 1] for rows in zip(*columns, strict=True)
        )
        is_bar_line = events[:, Event.ONSET] == BAR_LINE
        # The heads get the next note's conditions, but a bar line's would reveal that the bar ends.
        target_rows = np.arange(1, self.length + 1) - is_bar_line[1:]
        clocks = compute_clocks(events[:-1], steps[is_bar_line])
        sequence = {
            "events": events[:-1],
            "previous": np.vstack([np.array(BAR_EVENT, events.dtype), events[:-2]]),
            "conditions": conditions[:-1],
            "continuous": continuous[:-1],
            "clocks": clocks[:, :2],
            "rotation": compute_rotation(clocks),
            "latest": find_latest_notes(events[:-1]),
            "next_events": events[1:],
            "next_conditions": conditions[target_rows],
            "next_continuous": continuous[target_rows],
        }
        for prefix, dropout in _CONDITION_DROPOUT.items():
            hides_mood, hides_style = (rng.random(2) < dropout) & (not self.is_validation)
            if hides_mood:
                sequence[f"{prefix}continuous"][:, :3] = 0
            if hides_style:
                sequence[f"{prefix}conditions"][:, Condition.STYLE] = ANY_STYLE
        return sequence

    def _generate_segments(self, rng: np.random.Generator) -> Iterator[Segment]:
        while True:
            bar = int(self.cumulative_weights.searchsorted(rng.random() * self.cumulative_weights[-1], side="right"))
            yield from generate_excerpt(self.corpus, self.labeller, bar, rng, augment=not self.is_validation)

    def _encode_segment(self, segment: Segment, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Return the events, and for each its discrete conditions, continuous conditions and bar length."""
        labels = sample_piecewise_labels(self.labeller.predict_labels(segment.descriptors), rng)
        if not self.is_validation and rng.random() < 0.5:
            labels = labels + rng.normal(0, _LABEL_NOISE, labels.shape)
        conditions = segment.conditions.copy()
        if segment.is_opening:
            conditions[0, Condition.FORM_POSITION] = FormPosition.FIRST
        elif conditions[0, Condition.FORM_POSITION] == FormPosition.FIRST:
            conditions[0, Condition.FORM_POSITION] = FormPosition.WITHIN
        continuous = encode_continuous_conditions(labels, segment.bpms)
        return segment.events, *(column[segment.bar_indices] for column in (conditions, continuous, segment.steps))


def find_latest_notes(events: np.ndarray) -> np.ndarray:
    """Return each part's most recent note after each event, or BAR_EVENT if it has had none: [events, parts, 5]."""
    row_numbers = np.arange(1, len(events) + 1)[:, None]
    latest_rows = np.maximum.accumulate(np.where(events[:, [Event.PART]] == np.arange(len(Part)), row_numbers, 0))
    return np.vstack([np.array(BAR_EVENT, events.dtype), events])[latest_rows]


def convert_to_tensors(batch: dict[str, np.ndarray] | Batch, device: torch.device | str = "cpu") -> Batch:
    """Move `batch` to `device`. Indices travel as bytes, and are widened there."""
    tensors = {name: torch.as_tensor(array).to(device, non_blocking=True) for name, array in batch.items()}
    return {name: tensor if tensor.is_floating_point() else tensor.long() for name, tensor in tensors.items()}


def load_batches(sampler: SequenceSampler, batch_size: int, seed: list[int], device: torch.device) -> Iterator[Batch]:
    """Yield batches endlessly. For a GPU, worker processes sample them."""
    is_gpu = device.type == "cuda"
    worker_count = min(_MAX_WORKERS, (os.process_cpu_count() or 1) - 1) if is_gpu else 0
    dataset = _BatchDataset(sampler, batch_size, seed)
    for batch in DataLoader(dataset, batch_size=None, num_workers=worker_count, pin_memory=is_gpu):
        yield convert_to_tensors(batch, device)


@dataclass
class _BatchDataset(IterableDataset[dict[str, np.ndarray]]):
    sampler: SequenceSampler
    batch_size: int
    seed: list[int]

    def __iter__(self) -> Iterator[dict[str, np.ndarray]]:
        worker = get_worker_info()
        rng = np.random.default_rng([*self.seed, worker.id if worker else 0])
        while True:
            yield self.sampler.sample_batch(rng, self.batch_size)
