"""Prefills the network's context with a primer, and keeps the music near the primer's pitch classes and rhythm."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from vgmc.compose.form import SECTION_BARS, FormPosition
from vgmc.compose.labeller import load_shipped_labeller
from vgmc.compose.transformer.bar_state import BarState
from vgmc.compose.transformer.encoding import (
    BAR_LINE,
    BAR_TICKS,
    STYLES,
    Condition,
    EncodedBars,
    Event,
    EventRow,
    compute_clocks,
    encode_continuous_conditions,
    encode_score,
)
from vgmc.compose.transformer.inference import Network
from vgmc.score.notes import Style
from vgmc.score.primer import Primer
from vgmc.score.quantized import Part
from vgmc.score.transposition import transpose_to_c

_MAX_EVENTS = 768  # bounds the time that a prefill takes
_PRIOR_WEIGHT = 0.8
_FEEDBACK_WEIGHT = 2.0


def prefill_primer(network: Network, primer: Primer, style: Style, clock: tuple[int, int]) -> tuple[int, int]:
    """Append the last bars of `primer` at `clock`, in steps and bar ticks, and return the clock after them."""
    encoded, continuous = _encode_primer(primer)
    first_bar = int(np.searchsorted(encoded.offsets[:-2], encoded.offsets[-1] - min(network.window, _MAX_EVENTS)))
    events = encoded.events[encoded.offsets[first_bar] :].astype(np.int64)
    steps = encoded.steps[first_bar:]
    conditions = encoded.conditions[first_bar:].astype(np.int64)
    conditions[:, Condition.STYLE] = STYLES.index(style)
    conditions[0, Condition.FORM_POSITION] = FormPosition.FIRST
    network.append_events(
        events=events,
        conditions=np.repeat(conditions, np.diff(encoded.offsets[first_bar:]), axis=0),
        continuous=np.repeat(continuous, len(events), axis=0),
        clocks=compute_clocks(events, steps)[:, :2] + clock,
    )
    return clock[0] + int(steps.sum()), clock[1] + len(steps) * BAR_TICKS


def compute_primer_biases(state: BarState, history: Sequence[BarState]) -> tuple[np.ndarray, np.ndarray]:
    """Return logit biases for pitch classes and onsets. Without them, the mood soon outweighs the prefilled primer."""
    primer = state.request.primer
    class_bias, onset_bias = np.zeros(12), np.zeros(BAR_LINE)
    if primer is None:
        return class_bias, onset_bias
    encoded, _ = _encode_primer(primer)
    classes, onsets = _compute_histograms(encoded.events)
    events = [event for bar in history[-SECTION_BARS:] if bar.bar.key == state.bar.key for event in bar.events]
    recent_classes, recent_onsets = _compute_histograms(np.array(events, int).reshape(-1, len(Event)))
    if state.bar.key.intervals == primer.key.intervals:  # in another mode, the bias would undo what valence asks for
        class_bias = 0.6 * _compute_bias(classes, recent_classes, smoothing=0.04)
    if state.bar.metre.steps in encoded.steps:
        onset_bias = _compute_bias(onsets, recent_onsets, smoothing=0.025)
    return class_bias, onset_bias


def find_quoted_pitches(primer: Primer, events: Sequence[EventRow]) -> list[int]:
    """Return each pitch that, after the first two melody notes in a bar's `events`, would replay a bar of `primer`."""
    melody = [(onset, pitch) for onset, part, pitch, *_ in events if part == Part.MELODY]
    return [bar[2][1] for bar in _list_melody_bars(primer) if len(bar) > 2 and bar[:2] == melody]


def _compute_histograms(events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    notes = events[events[:, Event.ONSET] != BAR_LINE]
    classes = np.bincount(notes[notes[:, Event.PART] != Part.DRUMS, Event.PITCH] % 12, minlength=12)
    return classes / max(1, classes.sum()), np.bincount(notes[:, Event.ONSET], minlength=BAR_LINE) / max(1, len(notes))


def _compute_bias(target: np.ndarray, recent: np.ndarray, smoothing: float) -> np.ndarray:
    """Return logits toward the distribution `target`, and away from the error of `recent`. They average 0 over it."""
    bias = _PRIOR_WEIGHT * np.log(target + smoothing)
    if recent.any():
        bias += _FEEDBACK_WEIGHT * np.log((target + smoothing) / (recent + smoothing))
    return bias - target @ bias


@lru_cache(maxsize=8)
def _list_melody_bars(primer: Primer) -> list[list[tuple[int, int]]]:
    encoded, _ = _encode_primer(primer)
    bars = np.split(encoded.events, encoded.offsets[1:-1])
    return [[(onset, pitch) for onset, part, pitch, *_ in bar.tolist() if part == Part.MELODY] for bar in bars]


@lru_cache(maxsize=8)
def _encode_primer(primer: Primer) -> tuple[EncodedBars, np.ndarray]:
    bar_count = len(primer.score.metres)
    score, _ = transpose_to_c(primer.score, np.full(bar_count, primer.key.tonic))
    mood = load_shipped_labeller().estimate_mood(score)
    continuous = encode_continuous_conditions(np.array([[mood.valence, mood.arousal]]), np.array([primer.bpm]))
    return encode_score(score, np.full(bar_count, bool(primer.key.minor))), continuous
