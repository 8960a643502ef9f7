"""Remixes songs and holds their mood labels, so that training data changes mood as live music does."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from vgmc.compose.labeller import DESCRIPTORS, Labeller
from vgmc.compose.transformer.encoding import BAR_LINE, COUNTS, LENGTHS, NO_PART, Condition, Event, quantize
from vgmc.score.notes import PHRASE_BARS, STEPS_PER_BEAT
from vgmc.score.quantized import Part
from vgmc.training.music.corpus import Corpus

_SONG_START_PROBABILITY = 0.15
_REMIX_PROBABILITY = 0.35  # for each excerpt; the next three are for each of its segments
_JUMP_PROBABILITY = 0.45
_THINNING_PROBABILITY = 0.4
_MID_BAR_PROBABILITY = 0.35
_MAX_SEGMENTS = 12
_MAX_SEGMENT_BARS = 16
_MAX_THIN_SEGMENT_BARS = 8
_KEEP_PROBABILITIES = (0.25, 0.5, 0.3, 0.3, 0.4, 0.7, 1.0)  # for each part, and for bar lines
_CONSTANT_LABEL_PROBABILITY = 0.4
_ONSET_RATE, _NOTE_RATE, _TEMPO, _PITCH, _LENGTH = map(
    DESCRIPTORS.index, ("onset rate", "note rate", "tempo", "pitch", "length")
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Segment:
    """Consecutive bars of one song. The first and the last may be partial."""

    events: np.ndarray
    bar_indices: np.ndarray  # for each event, its row in the arrays below
    conditions: np.ndarray
    steps: np.ndarray
    bpms: np.ndarray
    descriptors: np.ndarray
    is_opening: bool = False


def generate_excerpt(
    corpus: Corpus, labeller: Labeller, bar: int, rng: np.random.Generator, augment: bool
) -> Iterator[Segment]:
    """Yield a song from the phrase that contains `bar`, or from its start. A remix has several segments."""
    song_start, song_stop = corpus.song_offsets[corpus.song_indices[bar] :][:2].tolist()
    start = song_start if rng.random() < _SONG_START_PROBABILITY else bar - (bar - song_start) % PHRASE_BARS
    base_octaves = rng.uniform(-0.15, 0.15) if augment else 0.0
    if not augment or rng.random() >= _REMIX_PROBABILITY:
        yield replace(_scale_tempo(_slice_bars(corpus, start, song_stop), base_octaves), is_opening=True)
        return
    start_onset = 0
    for segment_index in range(_MAX_SEGMENTS):
        is_thin = rng.random() < _THINNING_PROBABILITY
        bar_count = int(rng.integers(3, _MAX_THIN_SEGMENT_BARS if is_thin else _MAX_SEGMENT_BARS, endpoint=True))
        stop = min(start + bar_count, song_stop)
        cut_onset = STEPS_PER_BEAT * int(rng.integers(1, 4))
        if stop == song_stop or cut_onset >= corpus.steps[stop] or rng.random() >= _MID_BAR_PROBABILITY:
            cut_onset = 0
        segment = _slice_bars(corpus, start, stop + 1 if cut_onset else stop)
        if is_thin:
            segment = _drop_parts(segment, rng)
        segment = _scale_tempo(segment, base_octaves + (rng.uniform(-0.6, 0.1) if is_thin else rng.uniform(-0.15, 0.3)))
        yield replace(_crop_bars(segment, start_onset, cut_onset), is_opening=segment_index == 0)
        if stop == song_stop:
            return
        start = _find_contrasting_bar(corpus, labeller, stop, rng) if rng.random() < _JUMP_PROBABILITY else stop
        start_onset = cut_onset


def sample_piecewise_labels(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Make each bar's mood, [bars, 2], constant or piecewise constant, as the change rule does.

    With a new label for every window, an unchanged label would tell the network that the bars repeat exactly.
    """
    if len(labels) <= _MAX_SEGMENT_BARS + 1 or rng.random() < _CONSTANT_LABEL_PROBABILITY:
        return np.tile(labels.mean(0), (len(labels), 1))
    threshold = rng.uniform(0.2, 0.7)
    points = (labels @ [1, 1j]).tolist()
    held_indices = [0]
    for index in range(1, len(points)):
        held_indices.append(index if abs(points[index] - points[held_indices[-1]]) > threshold else held_indices[-1])
    return labels[held_indices]


def _slice_bars(corpus: Corpus, start: int, stop: int) -> Segment:
    return Segment(
        events=corpus.events[corpus.bar_offsets[start] : corpus.bar_offsets[stop]],
        bar_indices=np.repeat(np.arange(stop - start), corpus.sizes[start:stop]),
        conditions=corpus.conditions[start:stop],
        steps=corpus.steps[start:stop],
        bpms=corpus.bpms[start:stop],
        descriptors=corpus.descriptors[start:stop],
    )


def _scale_tempo(segment: Segment, octaves: float) -> Segment:
    factor = 2**octaves
    descriptors = segment.descriptors.copy()
    rates = [_ONSET_RATE, _NOTE_RATE]
    descriptors[:, rates] = np.log1p(factor * np.expm1(descriptors[:, rates]))
    descriptors[:, _TEMPO] += np.log(factor)
    descriptors[:, _LENGTH] -= np.log(factor)
    return replace(segment, bpms=segment.bpms * factor, descriptors=descriptors)


def _drop_parts(segment: Segment, rng: np.random.Generator) -> Segment:
    """Drop random parts, but keep the most sustained accompaniment, and recompute the counts and descriptors."""
    parts = segment.events[:, Event.PART]
    lengths = LENGTHS[segment.events[:, Event.LENGTH]]
    sustain = np.bincount(parts, lengths, NO_PART + 1) / np.sqrt(np.bincount(parts, minlength=NO_PART + 1) + 1)
    accompaniment = max((Part.PIANO, Part.GUITAR, Part.STRINGS), key=sustain.__getitem__)
    if not sustain[accompaniment]:
        return segment
    is_kept = (rng.random(NO_PART + 1) < _KEEP_PROBABILITIES)[parts] | (parts == accompaniment)
    events = segment.events[is_kept]
    bar_indices = segment.bar_indices[is_kept]
    counts = np.zeros((len(segment.steps), NO_PART + 1), int)
    np.add.at(counts, (bar_indices, events[:, Event.PART]), 1)
    conditions = segment.conditions.copy()
    conditions[:, Condition.COUNT : Condition.METRE] = quantize(counts[:, :NO_PART], COUNTS)
    is_pitched = ~np.isin(events[:, Event.PART], (Part.DRUMS, NO_PART))
    notes = events[is_pitched]
    seconds = np.sum(segment.steps / segment.bpms) * 60 / STEPS_PER_BEAT
    onset_count = len(np.unique(bar_indices[is_pitched] * BAR_LINE + notes[:, Event.ONSET]))
    descriptors = segment.descriptors.copy()
    descriptors[:, _ONSET_RATE] = np.log1p(onset_count / seconds)
    descriptors[:, _NOTE_RATE] = np.log1p(len(notes) / seconds)
    descriptors[:, _PITCH] = notes[:, Event.PITCH].mean()
    descriptors[:, _LENGTH] = np.log(LENGTHS[notes[:, Event.LENGTH]].mean() * seconds / segment.steps.sum(dtype=int))
    return replace(segment, events=events, bar_indices=bar_indices, conditions=conditions, descriptors=descriptors)


def _crop_bars(segment: Segment, start_onset: int, stop_onset: int) -> Segment:
    """Start the first bar at `start_onset`, and end the last at `stop_onset` unless that is 0."""
    onsets = segment.events[:, Event.ONSET] % BAR_LINE  # a bar event is at its bar's start
    is_kept = (segment.bar_indices > 0) | (onsets >= start_onset)
    if stop_onset:
        is_kept &= (segment.bar_indices < len(segment.steps) - 1) | (onsets < stop_onset)
    return replace(segment, events=segment.events[is_kept], bar_indices=segment.bar_indices[is_kept])


def _find_contrasting_bar(corpus: Corpus, labeller: Labeller, bar: int, rng: np.random.Generator) -> int:
    """Of five random bars with the song, metre and phrase position of `bar`, return the farthest from it in mood."""
    song_start, song_stop = corpus.song_offsets[corpus.song_indices[bar] :][:2].tolist()
    candidates = np.arange(song_start + (bar - song_start) % PHRASE_BARS, song_stop, PHRASE_BARS)
    candidates = rng.choice(candidates[corpus.steps[candidates] == corpus.steps[bar]], 5)
    labels = labeller.predict_labels(corpus.descriptors[[bar, *candidates]])
    return int(candidates[np.abs(labels[1:] - labels[0]).sum(1).argmax()])
