"""The paper's 256 actions (none, tap, hold or release on each of four keys), and the GRUs' inputs at each step."""

import numpy as np

from vgmc.chart.beat_grid import GridSteps
from vgmc.chart.spectrogram import get_frame_indices

KEY_COUNT = 4
NONE, TAP, HOLD, RELEASE = range(4)
HIT_DTYPE = np.dtype([("ms", "i8"), ("key", "i8"), ("end_ms", "i8")])  # an osu! hit object; for a tap, end_ms == ms
_KEY_RADIXES = 4 ** np.arange(KEY_COUNT)  # an action is a base-4 number with a digit per key
KEY_EVENTS = np.arange(4**KEY_COUNT)[:, None] // _KEY_RADIXES % 4  # [actions, keys]
PRESS_COUNTS = np.isin(KEY_EVENTS, (TAP, HOLD)).sum(1)  # [actions]
MAX_BEATS_PER_BAR = 8  # the embedding's size; later beats wrap around
CONTEXT_OFFSETS_SECONDS = np.array([-0.02, 0, 0.02])  # where audio features are sampled, relative to a step
KEY_STATE_SIZE = 2 * KEY_COUNT
_RECENCY_TIME_CONSTANT_SECONDS = 0.3
_SNAP_TOLERANCE_SECONDS = 0.02


def decode_actions(actions: np.ndarray, steps: GridSteps) -> np.ndarray:
    """Return the hit objects of `actions` in time order. Each hold must have a release."""
    events = KEY_EVENTS[actions]
    times = np.round(steps.seconds * 1000)
    rows, keys = np.nonzero(np.isin(events, (TAP, HOLD)))
    hits = np.zeros(len(rows), HIT_DTYPE)
    hits["ms"] = hits["end_ms"] = times[rows]
    hits["key"] = keys
    for key in range(KEY_COUNT):
        hits["end_ms"][(keys == key) & (events[rows, keys] == HOLD)] = times[events[:, key] == RELEASE]
    return hits


def encode_hits(hits: np.ndarray, steps: GridSteps) -> np.ndarray:
    """Return one action per step. Drops the `hits` that are off the grid, or on a key that is held."""
    events = np.zeros((len(steps), KEY_COUNT), np.int64)
    starts = steps.find_nearest(hits["ms"] / 1000)
    ends = steps.find_nearest(hits["end_ms"] / 1000)
    is_on_grid = np.abs(steps.seconds[starts] - hits["ms"] / 1000) < _SNAP_TOLERANCE_SECONDS
    previous_ends = [-1] * KEY_COUNT
    for start, key, end in zip(starts[is_on_grid], hits["key"][is_on_grid], ends[is_on_grid], strict=True):
        if start > previous_ends[key]:
            events[end, key] = RELEASE
            events[start, key] = HOLD if end > start else TAP
            previous_ends[key] = end
    return events @ _KEY_RADIXES


def get_context_frames(seconds: np.ndarray, frame_count: int) -> np.ndarray:
    """Return the frame indices around each of `seconds`: [steps, len(CONTEXT_OFFSETS_SECONDS)]."""
    return get_frame_indices(seconds[:, None] + CONTEXT_OFFSETS_SECONDS, frame_count)


def encode_rhythm(steps: GridSteps, stars: float) -> dict[str, np.ndarray]:
    """Return the onset graph's inputs for beat index, phase, and normalised difficulty and tempo, by ONNX name."""
    levels = np.stack([np.full(len(steps), stars - 2.5), 2 * np.log2(steps.bpms / 140)], 1).astype(np.float32)
    return {"numbers": steps.beat_indices % MAX_BEATS_PER_BAR, "phases": steps.phases, "levels": levels}


def encode_key_state(is_held: np.ndarray, idle_seconds: np.ndarray) -> np.ndarray:
    """Return which keys are held, and how recently each was used: [..., KEY_STATE_SIZE]."""
    return np.concatenate([is_held, np.exp(-idle_seconds / _RECENCY_TIME_CONSTANT_SECONDS)], -1, dtype=np.float32)


def compute_key_states(actions: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Return the encoded key state just before each of `actions`, which occur at `seconds`."""
    events = KEY_EVENTS[np.append(NONE, actions[:-1])]
    is_held = np.cumsum(events == HOLD, 0) - np.cumsum(events == RELEASE, 0)
    last_use_seconds = np.maximum.accumulate(np.where(events != NONE, np.roll(seconds, 1)[:, None], -np.inf))
    return encode_key_state(is_held, seconds[:, None] - last_use_seconds)
