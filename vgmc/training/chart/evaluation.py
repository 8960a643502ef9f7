"""Onset F1 against a reference chart."""

import numpy as np

from vgmc.chart.beat_grid import GridSteps
from vgmc.chart.generator import select_onsets

_TOLERANCE_SECONDS = 0.03


def compute_onset_f1(predicted: np.ndarray, reference: np.ndarray) -> float:
    """Compare two increasing arrays of onset times in seconds. Each onset is matched at most once."""
    match_count = index = 0
    for seconds in reference:
        index = max(index, int(np.searchsorted(predicted, seconds - _TOLERANCE_SECONDS)))
        if index < len(predicted) and predicted[index] <= seconds + _TOLERANCE_SECONDS:
            match_count += 1
            index += 1
    return 2 * match_count / max(1, len(predicted) + len(reference))


def compute_f1_at_equal_density(scores: np.ndarray, steps: GridSteps, reference: np.ndarray) -> float:
    """Return the F1 of the `len(reference)` steps with the highest `scores` within the span of `reference`."""
    onsets = select_onsets(np.where(is_within_span(steps, reference), scores, -np.inf), steps, len(reference))
    return compute_onset_f1(steps.seconds[onsets], reference)


def is_within_span(steps: GridSteps, reference: np.ndarray) -> np.ndarray:
    """Return whether each step lies between the first and last onsets of `reference`."""
    return (steps.seconds > reference[0] - _TOLERANCE_SECONDS) & (steps.seconds < reference[-1] + _TOLERANCE_SECONDS)
