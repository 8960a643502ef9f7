"""The network's inputs: one event for each note or bar line, and the conditions under which events are composed.

All music is transposed to the tonic C. An event has the fields of `Event`, and its conditions those of `Condition`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from vgmc.compose.form import FormPosition
from vgmc.score.harmony import NO_CHORD
from vgmc.score.notes import MAX_BAR_STEPS, Metre, Style
from vgmc.score.quantized import KIT, NOTE, Part, QuantizedScore
from vgmc.score.transposition import estimate_chords

type EventRow = tuple[int, int, int, int, int]

STYLES: tuple[Style, ...] = get_args(Style)
LENGTHS = np.array([1, 2, 3, 4, 5, 6, 8, 9, 12, 15, 18, 24, 30, 36, 48, 72, 96])  # steps
VELOCITIES = np.array([48, 60, 68, 74, 80, 86, 92, 104])
COUNTS = np.array([0, 1, 2, 3, 4, 6, 8, 11, 15, 20, 28, 40, 56])  # notes of one part in a bar
ECHO_THRESHOLDS = np.array([0.25, 0.55, 0.9])  # of a bar's overlap with one of the ECHO_BARS before it
ECHO_BARS = 8
BAR_LINE = MAX_BAR_STEPS  # the onset that ends a bar
NO_PART = len(Part)
PITCH_COUNT = 104  # drums use their index in KIT, which is below the lowest bass note
NO_PITCH = len(KIT)
BAR_TICKS = 5040  # in a bar of any metre, for attention that counts in bars
MASKED = -1e4  # added to a logit, it excludes that value
HEAD_SIZE, KV_HEADS = 64, 2
# (clock, period) of each rotary pair, for the clocks of steps, bar ticks and events. Other pairs are not rotated.
_ROTARY_PAIRS = (
    *((0, steps) for steps in (6, 12, 24)),
    *((1, int(BAR_TICKS * bars)) for bars in (0.5, 1, 1, 2, 2, 4, 4, 8, 16, 64)),
    *((2, events) for events in (4, 9, 20, 50, 128, 512, 2048)),
)
ROTARY_CLOCKS, ROTARY_PERIODS = np.array([*_ROTARY_PAIRS, *[(0, 1)] * (HEAD_SIZE // 2 - len(_ROTARY_PAIRS))]).T
_COSINE_AND_SINE_PHASES = np.array([[np.pi / 2], [0]])


class Event(IntEnum):
    ONSET = 0
    PART = 1
    PITCH = 2
    LENGTH = 3
    VELOCITY = 4


class Condition(IntEnum):
    """The fields before METRE are the plan, which the network samples at each bar line. The rest are given."""

    CHORD = 0
    SECOND_CHORD = 1
    ECHO = 2
    COUNT = 3  # one for each part
    METRE = 9
    MINOR = 10
    FORM_POSITION = 11
    STYLE = 12
    HALF = 13  # the step of the second chord


EVENT_SIZES = (BAR_LINE + 1, NO_PART + 1, PITCH_COUNT, len(LENGTHS), len(VELOCITIES))
PLAN_SIZES = (NO_CHORD + 1, NO_CHORD + 1, len(ECHO_THRESHOLDS) + 1, *[len(COUNTS)] * len(Part))
ANY_STYLE = len(STYLES)
GIVEN_SIZES = (30, 2, len(FormPosition), ANY_STYLE + 1)
CONDITION_COUNT = Condition.HALF + 1
BAR_EVENT: EventRow = (BAR_LINE, NO_PART, NO_PITCH, 0, 0)
MIDI_PITCHES = np.array([*KIT, *range(len(KIT), PITCH_COUNT)])
KIT_INDICES = np.array([KIT.index(pitch) if pitch in KIT else 0 for pitch in range(128)])


@dataclass(frozen=True, eq=False, kw_only=True)
class EncodedBars:
    events: np.ndarray  # [events, 5]; each bar starts with BAR_EVENT
    offsets: np.ndarray  # [bars + 1], the index of each bar's first event
    conditions: np.ndarray  # [bars, CONDITION_COUNT]
    steps: np.ndarray  # [bars]


def quantize(values: ArrayLike, levels: np.ndarray) -> np.ndarray:
    """Return the index of the nearest of `levels` to each value."""
    return np.searchsorted((levels[1:] + levels[:-1]) / 2, values, side="right")


def encode_metre(metre: Metre) -> int:
    return -(-metre.steps // 6) + 15 * (metre.pulse_beats != 1)


def encode_continuous_conditions(moods: np.ndarray, bpms: np.ndarray) -> np.ndarray:
    """Return [n, 4]: valence, arousal, a flag that they are known, and tempo. Zeros in 0..2 hide the mood."""
    return np.column_stack([moods, np.ones(len(bpms)), np.clip(np.log2(bpms / 115), -1.5, 1.5)]).astype(np.float32)


def compute_signature(events: ArrayLike) -> frozenset[int]:
    """Return the onset, part and pitch of each of a bar's pitched notes, packed into one integer."""
    rows = np.asarray(events, np.int64).reshape(-1, len(Event))
    return frozenset((rows[rows[:, Event.PITCH] > NO_PITCH, :3] @ [1024, 128, 1]).tolist())


def compute_echo(signature: frozenset[int], previous: Sequence[frozenset[int]]) -> int:
    """Return the level, from 0 to 3, of the largest Jaccard overlap of `signature` with one of `previous`."""
    overlap = max((len(signature & other) / len(signature | other) for other in previous if other), default=0.0)
    return int(np.searchsorted(ECHO_THRESHOLDS, overlap))


def encode_score(score: QuantizedScore, minor: np.ndarray) -> EncodedBars:
    """Encode a score on the tonic C, as the middle of a piece in any style. `minor` has each bar's mode."""
    notes = score.notes
    bar_count = len(score.metres)
    offsets = np.searchsorted(score.note_bar_indices, np.arange(bar_count + 1)) + np.arange(bar_count + 1)
    events = np.full((len(notes) + bar_count, len(Event)), BAR_EVENT, np.uint8)
    events[np.arange(len(notes)) + score.note_bar_indices + 1] = np.column_stack(
        [
            notes["step"] - score.barline_steps[score.note_bar_indices],
            notes["part"],
            np.where(notes["part"] == Part.DRUMS, KIT_INDICES[notes["pitch"]], notes["pitch"]),
            quantize(notes["steps"], LENGTHS),
            quantize(notes["velocity"], VELOCITIES),
        ]
    )
    signatures = [compute_signature(events[start:stop]) for start, stop in pairwise(offsets)]
    counts = np.bincount(score.note_bar_indices * len(Part) + notes["part"], minlength=bar_count * len(Part))
    conditions = np.column_stack(
        [
            estimate_chords(score, minor),
            [compute_echo(signatures[bar], signatures[max(0, bar - ECHO_BARS) : bar]) for bar in range(bar_count)],
            quantize(counts.reshape(bar_count, -1), COUNTS),
            [encode_metre(metre) for metre in score.metres],
            minor,
            np.full(bar_count, FormPosition.WITHIN),
            np.full(bar_count, ANY_STYLE),
            [metre.second_chord_step for metre in score.metres],
        ]
    )
    steps = np.diff(score.barline_steps).astype(np.uint8)
    return EncodedBars(events=events, offsets=offsets, conditions=conditions.astype(np.uint8), steps=steps)


def decode_bars(bars: Sequence[ArrayLike], metres: Sequence[Metre], bpm: float) -> QuantizedScore:
    """Decode each bar's note events."""
    arrays = [np.asarray(bar, np.int64).reshape(-1, len(Event)) for bar in bars]
    onsets, parts, pitches, lengths, velocities = np.concatenate(arrays).T
    score = QuantizedScore(np.zeros(len(onsets), NOTE), tuple(metres), np.full(len(metres), bpm))
    score.notes["step"] = onsets + np.repeat(score.barline_steps[:-1], [len(bar) for bar in arrays])
    score.notes["part"] = parts
    score.notes["pitch"] = MIDI_PITCHES[pitches]
    score.notes["steps"] = LENGTHS[lengths]
    score.notes["velocity"] = VELOCITIES[velocities]
    return score


def compute_clocks(events: np.ndarray, bar_steps: np.ndarray) -> np.ndarray:
    """Return each event's time in steps, bar ticks and events: [events, 3]. The first event must be a bar line."""
    is_bar_line = events[:, Event.ONSET] == BAR_LINE
    bar = np.cumsum(is_bar_line) - 1
    onsets = np.where(is_bar_line, 0, events[:, Event.ONSET]).astype(np.int64)
    steps = bar_steps.astype(np.int64)
    ticks = bar * BAR_TICKS + onsets * BAR_TICKS // steps[bar]
    return np.column_stack([(np.cumsum(steps) - steps)[bar] + onsets, ticks, np.arange(len(bar))])


def compute_rotation(clocks: np.ndarray) -> np.ndarray:
    """Return rotary cosines and sines, [events, 2, HEAD_SIZE / 2]. Integer periods keep them exact at any time."""
    angles = clocks[:, None, ROTARY_CLOCKS] % ROTARY_PERIODS * (2 * np.pi / ROTARY_PERIODS)
    return np.sin(angles + _COSINE_AND_SINE_PHASES, dtype=np.float32)
