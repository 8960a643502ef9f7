"""Rule-derived charts from a score's notes: the targets that the network learns to predict from audio alone.

The rules follow charting conventions: strong beats first, then melody and drums; chords on accents; holds on long
notes; keys that follow the melody's contour. The weights are randomised for each chart.
"""

import numpy as np

from vgmc.chart.beat_grid import PHASE_TWELFTHS, GridSteps
from vgmc.chart.encoding import HIT_DTYPE, KEY_COUNT
from vgmc.score.notes import STEPS_PER_BEAT
from vgmc.score.quantized import Part

_PART_WEIGHTS = np.array([0.9, 0.45, 0.45, 0.45, 0.3, 1.0])  # in the order of Part
_DRUM_WEIGHTS = np.full(128, 0.8)
_DRUM_WEIGHTS[[36, 38, 49, 37, 42, 44, 46, 51, 53]] = 1.0, 1.1, 1.5, 0.5, 0.2, 0.1, 0.35, 0.25, 0.3
_PHASE_WEIGHTS = np.array([1.0, 0.0, 0.05, 0.45, 0.15, 0.05])  # in the order of PHASE_TWELFTHS
_MIN_ACCENT = 0.1
_MIN_HOLD_SECONDS = 0.3


def derive_hits(
    notes: np.ndarray, gains: np.ndarray, steps: GridSteps, difficulty: float, rng: np.random.Generator
) -> np.ndarray:
    """Return a chart for `notes`, whose beat 0 is `steps[0]`. `difficulty` is from 0 to 1; `gains` are by Part."""
    notes = notes[np.isin(notes["step"] % STEPS_PER_BEAT, PHASE_TWELFTHS)]
    notes = notes[_get_step_indices(notes["step"]) < len(steps)]
    accents = _compute_accents(notes, gains * rng.lognormal(0, 0.2, len(Part)), len(steps))
    metre_weights = _PHASE_WEIGHTS[steps.phases] + np.where((steps.phases == 0) & (steps.beat_indices == 0), 0.3, 0)
    scores = accents + rng.uniform(0.7, 1.4) * metre_weights + rng.normal(0, 0.03, len(steps))
    seconds = steps.seconds[-1] - steps.seconds[0]
    target_count = round(seconds * (1.2 + 7.3 * difficulty) * rng.lognormal(0, 0.1))
    onsets = np.sort(np.argsort(-scores)[:target_count])
    onsets = onsets[accents[onsets] > _MIN_ACCENT]
    # Where the music has too few onsets for `difficulty`, chords supply the remaining notes.
    extra = np.clip(seconds * (1.3 + 14 * difficulty) / max(1, len(onsets)) - 1, 0.05, 1.7)  # notes per onset
    ranks = np.argsort(np.argsort(accents[onsets] + 0.3 * metre_weights[onsets])) / max(1, len(onsets))
    thresholds = 1 - np.array([extra / (1 + extra**2 / 4), extra**2 / 4.5, extra**3 / 50])
    chord_sizes = 1 + np.count_nonzero(ranks[:, None] > thresholds, axis=1)
    return _assign_keys(onsets, chord_sizes, notes, steps, rng)


def _get_step_indices(twelfths: np.ndarray) -> np.ndarray:
    beats, offsets = np.divmod(twelfths, STEPS_PER_BEAT)
    return beats * len(PHASE_TWELFTHS) + np.searchsorted(PHASE_TWELFTHS, offsets)


def _compute_accents(notes: np.ndarray, gains: np.ndarray, step_count: int) -> np.ndarray:
    """Return each step's salience: 1 at the 80th percentile of the onsets, and 0 where no note starts."""
    weights = (_PART_WEIGHTS * gains)[notes["part"]] * notes["velocity"] / 80
    weights *= np.where(notes["part"] == Part.DRUMS, _DRUM_WEIGHTS[notes["pitch"]], 1)
    part_weights = np.zeros((step_count, len(Part)))
    np.maximum.at(part_weights, (_get_step_indices(notes["step"]), notes["part"]), weights)
    accents = np.linalg.norm(part_weights, 1.5, axis=1)
    return accents / np.percentile(accents[accents > 0], 80) if accents.any() else accents


def _extract_melody(notes: np.ndarray) -> dict[int, tuple[int, int]]:
    """Return, by step, the pitch and end step of the melody's note, or of the highest note where it rests."""
    pitched = notes[notes["part"] != Part.DRUMS]
    pitched = pitched[np.lexsort((pitched["pitch"], pitched["part"] == Part.MELODY))]
    ends = (pitched["step"] + pitched["steps"] + 1) // 6 * 6
    can_hold = (pitched["part"] == Part.MELODY) | (pitched["steps"] >= 1.5 * STEPS_PER_BEAT)
    values = zip(pitched["pitch"].tolist(), np.where(can_hold, _get_step_indices(ends), 0).tolist(), strict=True)
    return dict(zip(_get_step_indices(pitched["step"]).tolist(), values, strict=True))


def _assign_keys(
    onsets: np.ndarray, chord_sizes: np.ndarray, notes: np.ndarray, steps: GridSteps, rng: np.random.Generator
) -> np.ndarray:
    """Return hit objects at the step indices `onsets`, preferring idle keys and the melody's direction."""
    melody = _extract_melody(notes)
    step_ms = np.round(steps.seconds * 1000).astype(int)
    release_ms = np.full(KEY_COUNT, -1000)
    hits = []
    previous_key = int(rng.integers(KEY_COUNT))
    previous_pitch = 60
    direction = 1
    for step, chord_size in zip(onsets, chord_sizes, strict=True):
        ms = step_ms[step]
        pitch, end_step = melody.get(step, (previous_pitch, 0))
        direction = int(np.sign(pitch - previous_pitch)) or direction
        previous_pitch = pitch
        idle_ms = ms - release_ms
        scores = np.minimum(idle_ms, 450) / 150 + rng.gumbel(0, 0.3, KEY_COUNT)
        scores[(previous_key + direction) % KEY_COUNT] += 0.8
        keys = [int(key) for key in np.argsort(-scores) if idle_ms[key] > 110][:chord_size]
        end_ms = step_ms[min(end_step, len(step_ms) - 1)]
        is_hold = end_ms - ms >= 1000 * _MIN_HOLD_SECONDS and np.all(idle_ms >= 0)
        for index, key in enumerate(keys):
            release_ms[key] = end_ms if is_hold and index == 0 else ms
            hits.append((ms, key, release_ms[key]))
        previous_key = keys[0] if keys else previous_key
    return np.sort(np.array(hits, HIT_DTYPE), order=["ms", "key"])
