"""Samples a bar's plan from the network: its two chords, its echo level and each part's note count."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from vgmc.compose.labeller import WINDOW_BARS, compute_descriptors, load_shipped_labeller
from vgmc.compose.styles import STYLE_SPECS, compute_tempo
from vgmc.compose.transformer.bar_state import BarState
from vgmc.compose.transformer.encoding import COUNTS, MASKED, PLAN_SIZES, Condition, Event, decode_bars, quantize
from vgmc.compose.transformer.inference import Network
from vgmc.compose.transformer.repetition import compute_chord_penalties
from vgmc.score.harmony import CHORD_TONES, NO_CHORD, compute_chord_fits
from vgmc.score.quantized import Part

_TEMPERATURE = 1.05
_LOG_MIN_P = np.log(0.01)
_FEEDBACK_GAIN = 0.3
_JUMP_GAINS = np.array([0.5, 0])  # arousal needs none: the tempo and the parts follow it at once
_MAX_MOOD_OFFSET = np.array([0.8, 0.3])  # more arousal than the tempo allows would only buy repeated notes
_HARMONIZATION_WEIGHT = 8.0  # nats, between a chord that contains all of the fixed notes and one that contains none


def compute_mood_offset(state: BarState, history: Sequence[BarState]) -> np.ndarray:
    """Integrate the labeller's error over the last bars in the present mood. The result is added to the mood input."""
    bars = list(takewhile(state.matches_mood, reversed(history[-WINDOW_BARS:])))[::-1]
    if not bars:  # after a jump, the context still pulls toward the previous mood
        jump = state.target_mood - history[-1].target_mood if history else np.zeros(2)
        return np.clip(_JUMP_GAINS * jump, -_MAX_MOOD_OFFSET, _MAX_MOOD_OFFSET)
    score = decode_bars([bar.events for bar in bars], [bar.bar.metre for bar in bars], compute_tempo(bars[-1].request))
    error = bars[-1].target_mood - load_shipped_labeller().predict_labels(compute_descriptors(score)[None])[0]
    return np.clip(bars[-1].mood_offset + _FEEDBACK_GAIN * error, -_MAX_MOOD_OFFSET, _MAX_MOOD_OFFSET)


def sample_plan(network: Network, state: BarState, history: Sequence[BarState], rng: np.random.Generator) -> None:
    """Fill in the planned fields of `state.conditions`, in order."""
    constraints = state.constraints
    rows, continuous = state.build_guidance_inputs()
    rest_probabilities: dict[int, float] = {}

    def sample_field(field: int, bias: np.ndarray) -> None:
        if np.count_nonzero(bias > MASKED / 2) == 1:
            rows[:, field] = bias.argmax()
            return
        if field >= Condition.COUNT:
            continuous[:, 0] = 0  # the labeller hears more notes as happier, so valence would raise the counts
        logits = network.run_plan_heads(state.cache_after_bar_event, rows, continuous)
        conditional, unconditional = logits[:, field, : len(bias)]
        scores = conditional + bias
        is_likely = scores >= scores.max() + _LOG_MIN_P
        if field - Condition.COUNT in constraints.anchor_parts:
            rest_probabilities[field] = scores[0] - np.logaddexp.reduce(scores)
        scores += state.request.guidance * (field != Condition.ECHO) * (conditional - unconditional)
        scores = scores / (_TEMPERATURE * state.request.temperature) + rng.gumbel(size=len(bias))
        rows[:, field] = np.where(is_likely, scores, -np.inf).argmax()

    chord_penalties = compute_chord_penalties(history)
    for field in (Condition.CHORD, Condition.SECOND_CHORD):
        sample_field(field, _build_chord_bias(state, field, chord_penalties))
    is_varied = any(bar.request.variation != state.request.variation for bar in history[-2:])
    sample_field(Condition.ECHO, MASKED * (is_varied & (np.arange(PLAN_SIZES[Condition.ECHO]) > 0)))
    for part in Part:
        sample_field(Condition.COUNT + part, _build_count_bias(state, part))
    if rest_probabilities and not rows[0, Condition.COUNT + np.array(list(constraints.anchor_parts))].any():
        sample_field(min(rest_probabilities, key=rest_probabilities.__getitem__), np.where(COUNTS > 0, 0, MASKED))
    state.conditions = rows[0]


def _build_chord_bias(state: BarState, half: int, penalties: np.ndarray) -> np.ndarray:
    """The network plans before it sees a bar's fixed notes, so a chord's fit to them is added here."""
    bias = np.full(NO_CHORD + 1, MASKED)
    if fixed_chord := state.constraints.chords[half]:
        bias[fixed_chord.to_index(state.transposition)] = 0
        return bias
    is_allowed = CHORD_TONES[:, state.bar.key.intervals].sum(1) == 3 if state.bar.key.church_mode else True
    bias[:NO_CHORD] = np.where(is_allowed, -penalties, MASKED)
    if state.constraints.fixed_events:
        chroma = decode_bars([state.constraints.fixed_events], [state.bar.metre], bpm=120).compute_chroma(2)[half]
        bias[:NO_CHORD] += _HARMONIZATION_WEIGHT * compute_chord_fits(chroma)
    return bias


def _build_count_bias(state: BarState, part: Part) -> np.ndarray:
    constraints = state.constraints
    if part in constraints.fixed_parts | constraints.silent_parts:
        note_count = sum(event[Event.PART] == part for event in constraints.fixed_events)
        return np.where(np.arange(len(COUNTS)) == quantize(note_count, COUNTS), 0, MASKED)
    min_count = 1 if part in constraints.required_parts else 0
    max_count = STYLE_SPECS[state.request.style].max_drum_notes if part == Part.DRUMS else np.inf
    return np.where((min_count <= COUNTS) & (max_count >= COUNTS), 0, MASKED)
