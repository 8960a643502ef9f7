"""The repetition penalty, on chords, bars and lines that have repeated for longer than they do in real songs."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from vgmc.compose.form import FormPosition
from vgmc.compose.transformer.bar_state import BarState
from vgmc.compose.transformer.encoding import ECHO_BARS, PITCH_COUNT, Condition, Event, compute_echo, compute_signature
from vgmc.score.harmony import NO_CHORD
from vgmc.score.quantized import Part

MAX_REPEATED_NOTES = 6  # of one pitch in the melody; transcribed vocals give each syllable a note
_FREE_CHORD_BARS = 2  # the corpus spends 85% of its time on chords that last at most this long
_CHORD_PENALTY = 1.4  # nats for each further bar
_MAX_LOOP_REPEATS = 5
_MIN_LOOP_BARS, _MAX_LOOP_BARS = 8, 40
_STATIC_LINE_BARS = {Part.BASS: 6, Part.MELODY: 2}
_STATIC_LINE_FRACTION = 0.8
_STATIC_LINE_PENALTY = 5.0  # nats


def is_looping(history: Sequence[BarState]) -> bool:
    """Return whether the latest bars, since the last new material, repeat a few distinct bars too many times."""
    distinct_signatures: list[frozenset[int]] = []
    for bar_count, bar in enumerate(reversed(history[-_MAX_LOOP_BARS:]), 1):
        if compute_echo(signature := compute_signature(bar.events), distinct_signatures) < 2:
            distinct_signatures.append(signature)
        if bar_count >= max(_MIN_LOOP_BARS, _MAX_LOOP_REPEATS * len(distinct_signatures)):
            return True
        if bar.conditions[Condition.FORM_POSITION] == FormPosition.FIRST:
            break
    return False


def compute_chord_penalties(history: Sequence[BarState]) -> np.ndarray:
    """Return a penalty for each chord index, which is positive for a chord that has been held for too long."""
    chords = [chord for bar in history[-ECHO_BARS:] for chord in bar.conditions[: Condition.ECHO].tolist()]
    held_chords = list(takewhile(lambda chord: chord == chords[-1], reversed(chords)))
    return _CHORD_PENALTY * (np.bincount(held_chords, minlength=NO_CHORD) / 2 - _FREE_CHORD_BARS).clip(0)


def compute_pitch_penalties(history: Sequence[BarState]) -> np.ndarray:
    """Return [parts + 1, pitches], which is positive for a pitch class that the bass or the melody has kept to."""
    penalties = np.zeros((len(Part) + 1, PITCH_COUNT), np.float32)
    for part, bar_count in _STATIC_LINE_BARS.items():
        pitches = [event[Event.PITCH] % 12 for bar in history[-bar_count:] for event in bar.events if event[1] == part]
        counts = np.bincount(pitches, minlength=12)
        if len(history) >= bar_count and counts.max() > max(_STATIC_LINE_FRACTION * len(pitches), bar_count):
            penalties[part, counts.argmax() :: 12] = _STATIC_LINE_PENALTY
    return penalties
