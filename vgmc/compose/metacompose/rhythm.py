"""Rhythms, as onsets in steps from the bar line: Euclidean rhythms for accompaniment, and motifs for the melody."""

from functools import cache

import numpy as np

from vgmc.score.notes import STEPS_PER_BEAT, Metre

Rhythm = tuple[int, ...]
EIGHTH = STEPS_PER_BEAT // 2
SIXTEENTH = STEPS_PER_BEAT // 4
# Weighted onset patterns for one pulse, by its length in steps. _TIES may follow a pulse that has only its first onset.
_CELLS = {12: {(0,): 5.0, (0, 6): 4.0, (0, 9): 0.6}, 18: {(0,): 3.0, (0, 12): 4.0, (0, 6, 12): 3.0}}
_TIES = {12: {(): 3.0, (6,): 4.0}, 18: {(): 0.5, (6, 12): 1.5}}


def get_pulse_steps(metre: Metre) -> int:
    return round(metre.pulse_beats * STEPS_PER_BEAT)


def round_second_chord_step(metre: Metre) -> int:
    """Return the step at which a bar's second chord starts, rounded up to an eighth."""
    return -(-metre.second_chord_step // EIGHTH) * EIGHTH


def compute_euclidean_slots(onset_count: int, slot_count: int) -> list[int]:
    """Return the indices of `onset_count` maximally even onsets among `slot_count` slots."""
    return [slot for slot in range(slot_count) if slot * onset_count % slot_count < onset_count]


@cache
def _list_rotations(onset_count: int, metre: Metre) -> list[Rhythm]:
    """Return each rotation of a Euclidean rhythm of eighths that starts on the bar line, least syncopated first."""
    slot_count = -(-metre.steps // EIGHTH)
    pattern = compute_euclidean_slots(onset_count, slot_count)
    rotations = {tuple(sorted((slot - first) % slot_count * EIGHTH for slot in pattern)) for first in pattern}
    pulse = get_pulse_steps(metre)
    half = round_second_chord_step(metre)
    return sorted(
        rotations, key=lambda rotation: (sum(step % pulse > 0 for step in rotation), half not in rotation, rotation)
    )


def build_euclidean_rhythm(density: float, metre: Metre, syncopation: float) -> Rhythm:
    """Return onsets on the fraction `density` of the bar's eighths. `syncopation`, 0 to 1, selects the rotation."""
    slot_count = -(-metre.steps // EIGHTH)
    rotations = _list_rotations(min(slot_count, max(1, round(density * slot_count))), metre)
    return rotations[min(len(rotations) - 1, int(syncopation * len(rotations)))]


def sample_motif(metre: Metre, temperature: float, rng: np.random.Generator) -> Rhythm:
    """Sample one bar of melody rhythm. A bar of equal durations is not memorable, so it is resampled once."""
    first, second = (_sample_cells(metre, temperature, rng) for _ in range(2))
    return first if len(set(np.diff([*first, metre.steps]))) > 1 else second


def _sample_cells(metre: Metre, temperature: float, rng: np.random.Generator) -> Rhythm:
    """Sample a cell for each pulse. A note is tied only from a pulse, where the harmony supports it."""
    pulse = get_pulse_steps(metre)
    onsets = list[int]()
    for start in range(0, metre.steps, pulse):
        cells = _CELLS[pulse] | (_TIES[pulse] if onsets and onsets[-1] == start - pulse else {})
        weights = np.array(list(cells.values())) ** (1 / temperature)
        onsets += [start + step for step in list(cells)[rng.choice(len(cells), p=weights / weights.sum())]]
    return tuple(step for step in onsets if step < metre.steps)


def end_with_long_note(rhythm: Rhythm, metre: Metre) -> Rhythm:
    """Return the first half of `rhythm`, followed by one long note."""
    final_onset = metre.steps // get_pulse_steps(metre) // 2 * get_pulse_steps(metre)
    return (*(step for step in rhythm if step < final_onset), final_onset)


def add_ornaments(rhythm: Rhythm, metre: Metre, rng: np.random.Generator) -> Rhythm:
    """Add passing notes on half of the free eighths of `rhythm`, or remove a note if none is free."""
    free_steps = [step for step in range(0, metre.steps, EIGHTH) if not {step, step + SIXTEENTH} & set(rhythm)]
    if not free_steps:
        return rhythm[:1] + rhythm[2:]
    return tuple(sorted((*rhythm, *rng.choice(free_steps, (len(free_steps) + 1) // 2, replace=False).tolist())))
