"""Finds the longest run of a melody that a training song also has, in any key."""

import numpy as np

from vgmc.compose.transformer.encoding import Event
from vgmc.score.quantized import Part, QuantizedScore
from vgmc.training.music.corpus import Corpus

_MAX_GAP_STEPS = 96
_MAX_RUN_NOTES = 400
_HASH_BASE = 1_000_003


def extract_melody(score: QuantizedScore) -> np.ndarray:
    notes = score.notes[score.notes["part"] == Part.MELODY]
    return _encode_intervals(notes["step"], notes["pitch"])


def extract_corpus_melodies(corpus: Corpus, is_validation: bool) -> list[np.ndarray]:
    rows = np.flatnonzero(corpus.events[:, Event.PART] == Part.MELODY)
    bars = np.searchsorted(corpus.bar_offsets, rows, side="right") - 1
    steps = np.cumsum(corpus.steps, dtype=np.int64)[bars] - corpus.steps[bars] + corpus.events[rows, Event.ONSET]
    splits = np.searchsorted(corpus.song_indices[bars], np.arange(1, len(corpus.song_bars)))
    songs = zip(np.split(steps, splits), np.split(corpus.events[rows, Event.PITCH], splits), strict=True)
    return [
        _encode_intervals(song_steps, pitches)
        for index, (song_steps, pitches) in enumerate(songs)
        if corpus.is_validation[index] == is_validation and len(pitches) > 1
    ]


def find_longest_shared_runs(melodies: list[np.ndarray], references: list[np.ndarray]) -> np.ndarray:
    """Return each melody's longest run, in notes. Runs grow one interval at a time, while they are still shared."""
    intervals = np.concatenate([np.append(melody, -1) for melody in melodies])
    reference_intervals = np.concatenate([np.append(melody, -2) for melody in references])
    melody_indices = np.repeat(np.arange(len(melodies)), [len(melody) + 1 for melody in melodies])
    ends = np.arange(len(intervals))
    reference_ends = np.arange(len(reference_intervals))
    hashes = intervals
    reference_hashes = reference_intervals
    run_lengths = np.ones(len(melodies), int)
    for note_count in range(2, _MAX_RUN_NOTES + 1):
        is_shared = np.isin(hashes, reference_hashes)
        is_reference_shared = np.isin(reference_hashes, hashes)
        if not is_shared.any():
            break
        run_lengths[melody_indices[ends[is_shared]]] = note_count
        ends = ends[is_shared] + 1
        reference_ends = reference_ends[is_reference_shared] + 1
        hashes = hashes[is_shared] * _HASH_BASE + intervals[ends]
        reference_hashes = reference_hashes[is_reference_shared] * _HASH_BASE + reference_intervals[reference_ends]
    return run_lengths


def _encode_intervals(steps: np.ndarray, pitches: np.ndarray) -> np.ndarray:
    """Pack the pitch interval and the time between each pair of successive notes into one integer."""
    return (np.diff(pitches.astype(np.int64)) + 128) * 128 + np.minimum(np.diff(steps), _MAX_GAP_STEPS)
