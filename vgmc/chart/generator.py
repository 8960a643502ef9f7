"""Constrained sampling from the model: a playable chart with a target star rating."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vgmc.chart.beat_grid import PHASE_TWELFTHS, GridSteps, Tempo, build_steps
from vgmc.chart.beat_tracking import estimate_lag
from vgmc.chart.difficulty import compute_star_rating
from vgmc.chart.encoding import (
    HOLD,
    KEY_COUNT,
    KEY_EVENTS,
    NONE,
    PRESS_COUNTS,
    RELEASE,
    TAP,
    decode_actions,
    encode_key_state,
)
from vgmc.chart.model import AudioEncoding, ChartModel
from vgmc.chart.spectrogram import FRAME_RATE, get_frame_indices

_MIN_ONSET_INTERVAL_SECONDS = 0.055
_MIN_KEY_INTERVAL_SECONDS = 0.1
_MAX_HOLD_SECONDS = 4.0
_MAX_HELD_KEYS = 2
_TEMPERATURE = 0.5  # focal loss makes the network underconfident
_TARGET_HOLD_FRACTION = 0.05  # approximately that of the harder training charts
_MAX_HOLD_BIAS = 8.0
_MAX_DENSITY_BIAS = 4.0
_MAX_SEARCH_ITERATIONS = 9
_STAR_TOLERANCE = 0.1

# For each action, a bit mask of its keys.
_KEY_BITS = 1 << np.arange(KEY_COUNT)
_PRESS_MASKS = np.isin(KEY_EVENTS, (TAP, HOLD)) @ _KEY_BITS
_HOLD_MASKS = (KEY_EVENTS == HOLD) @ _KEY_BITS
_RELEASE_MASKS = (KEY_EVENTS == RELEASE) @ _KEY_BITS


@dataclass(frozen=True, eq=False)
class Song:
    encoding: AudioEncoding
    steps: GridSteps  # in the chart's time
    lag_seconds: float  # the audio's delay relative to `steps`


def build_song(encoding: AudioEncoding, tempos: Sequence[Tempo]) -> Song:
    steps = build_steps(tempos, len(encoding.flux) / FRAME_RATE)
    return Song(encoding, steps, estimate_lag(encoding.flux, steps))


def generate_hits(model: ChartModel, song: Song, stars: float, seed: int = 0) -> np.ndarray:
    """Return hit objects rated close to `stars`. A density bias lowers the onset threshold and favours chords."""
    logits, contexts = compute_onset_logits(model, song, stars)

    def sample_with_bias(density_bias: float) -> np.ndarray:
        onsets = select_onsets(logits, song.steps, int(np.sum(logits + density_bias / 2 > 0)))
        return sample_hits(model, contexts, song.steps, onsets, density_bias=density_bias, seed=seed)

    return _search_density_bias(sample_with_bias, stars)


def compute_onset_logits(model: ChartModel, song: Song, stars: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the result of `model.predict_onsets`, with a logit of -inf for each step in silence."""
    steps = replace(song.steps, seconds=song.steps.seconds + song.lag_seconds)
    logits, contexts = model.predict_onsets(song.encoding, steps, stars)
    is_audible = song.encoding.is_audible[get_frame_indices(steps.seconds + 0.02, len(song.encoding.is_audible))]
    return np.where(is_audible, logits, -np.inf), contexts


def select_onsets(scores: np.ndarray, steps: GridSteps, count: int) -> np.ndarray:
    """Return a mask of the `count` playable steps with the highest `scores`. No beat mixes triplets and sixteenths."""
    onsets = np.zeros(len(steps), bool)
    twelfths = PHASE_TWELFTHS[steps.phases]
    beats = np.cumsum(twelfths == 0)
    is_triplet = twelfths % 3 > 0
    is_triplet_by_beat: dict[int, bool] = {}
    window_starts = np.searchsorted(steps.seconds, steps.seconds - _MIN_ONSET_INTERVAL_SECONDS)
    window_stops = np.searchsorted(steps.seconds, steps.seconds + _MIN_ONSET_INTERVAL_SECONDS)
    for step in np.argsort(-scores, kind="stable"):
        if count <= 0 or scores[step] == -np.inf:
            break
        if onsets[window_starts[step] : window_stops[step]].any():
            continue
        if twelfths[step] == 0 or is_triplet_by_beat.setdefault(beats[step], is_triplet[step]) == is_triplet[step]:
            onsets[step] = True
            count -= 1
    return onsets


def sample_hits(
    model: ChartModel, contexts: np.ndarray, steps: GridSteps, onsets: np.ndarray, *, density_bias: float, seed: int
) -> np.ndarray:
    """Sample a playable action for each step, with presses only where the mask `onsets` is set."""
    rng = np.random.default_rng(seed)
    actions = np.zeros(len(steps), np.int64)
    is_held = np.zeros(KEY_COUNT, bool)
    last_use_seconds = np.full(KEY_COUNT, -np.inf)
    hold_counts = np.bitwise_count(_HOLD_MASKS)
    hold_deficit = 0.0
    state = None
    action = NONE
    for step, seconds in enumerate(steps.seconds):
        idle_seconds = seconds - last_use_seconds
        is_ready = idle_seconds >= _MIN_KEY_INTERVAL_SECONDS
        can_press = ~is_held & is_ready
        held_mask = is_held @ _KEY_BITS
        is_onset = bool(onsets[step] and can_press.any())
        key_state = encode_key_state(is_held, idle_seconds)
        logits, state = model.predict_action(contexts[step], action, key_state, is_onset, state)
        if not is_onset and not held_mask:
            action = NONE
            continue
        phase = steps.phases[step]
        must_release = is_held & ((idle_seconds >= _MAX_HOLD_SECONDS) & (phase == 0) | (step == len(steps) - 1))
        can_release = must_release | is_held & is_ready & (is_onset or PHASE_TWELFTHS[phase] % 3 == 0)
        is_allowed = (PRESS_COUNTS > 0) == is_onset
        is_allowed &= _is_subset(_PRESS_MASKS, can_press) & _is_subset(_RELEASE_MASKS, can_release)
        is_allowed &= (~_RELEASE_MASKS & must_release @ _KEY_BITS) == 0
        is_allowed &= np.bitwise_count(_HOLD_MASKS | held_mask & ~_RELEASE_MASKS) <= _MAX_HELD_KEYS
        if steps.seconds[-1] - seconds < _MIN_KEY_INTERVAL_SECONDS:  # too late for a hold to be released
            is_allowed &= _HOLD_MASKS == 0
        # Without the hold bias, the network produces almost no holds for a dense mix.
        bias = density_bias * PRESS_COUNTS + np.where(hold_counts > 0, min(max(0, hold_deficit), _MAX_HOLD_BIAS), 0)
        scores = logits / _TEMPERATURE + bias + rng.gumbel(size=len(KEY_EVENTS))
        actions[step] = action = int(np.where(is_allowed, scores, -np.inf).argmax())
        hold_deficit += _TARGET_HOLD_FRACTION * PRESS_COUNTS[action] - hold_counts[action]
        is_held ^= KEY_EVENTS[action] >= HOLD
        last_use_seconds[KEY_EVENTS[action] != NONE] = seconds
    return decode_actions(actions, steps)


def _is_subset(masks: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return whether each of `masks` has only bits that are set in the boolean array `keys`."""
    return (masks & ~(keys @ _KEY_BITS)) == 0


def _search_density_bias(sample: Callable[[float], np.ndarray], stars: float) -> np.ndarray:
    """Return the result of `sample` that is rated closest to `stars`: two linear steps, then bisection."""
    low = -_MAX_DENSITY_BIAS
    high = _MAX_DENSITY_BIAS
    bias = 0.0
    candidates = []
    for _ in range(_MAX_SEARCH_ITERATIONS):
        hits = sample(bias)
        error = compute_star_rating(hits) - stars
        candidates.append((abs(error), hits))
        if abs(error) < _STAR_TOLERANCE:
            break
        low, high = (low, bias) if error > 0 else (bias, high)
        estimate = bias - error  # one unit of bias adds about one star
        bias = estimate if low < estimate < high and len(candidates) < 3 else (low + high) / 2
    return min(candidates, key=lambda candidate: candidate[0])[1]
