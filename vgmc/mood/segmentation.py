"""Binary segmentation of a whole curve, for the changes that a causal detector misses."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

_MIN_SEGMENT_SECONDS = 1.0  # the change rule's sampling interval


def split_drifting_segments(
    moods: np.ndarray, times: np.ndarray, starts: Sequence[int], max_drift: float, min_duration: float
) -> list[int]:
    """Add to `starts` until no span of `min_duration` is `max_drift` from the median of its segment.

    `moods` is [rows, 2], `times` is [rows] in seconds, and `starts` are row indices from 0.
    """
    output = []
    pending = list(pairwise([*starts, len(times)]))
    while pending:
        start, stop = pending.pop()
        offset = _find_split(moods[start:stop], times[start:stop], max_drift, max(min_duration, _MIN_SEGMENT_SECONDS))
        if offset is None:
            output.append(start)
        else:
            pending += [(start, start + offset), (start + offset, stop)]
    return sorted(output)


def merge_similar_segments(moods: np.ndarray, starts: Sequence[int], min_change: float) -> list[int]:
    """Return `starts` without those at which the median of `moods` moves by less than `min_change`."""
    output = [starts[0]]
    for start, stop in pairwise([*starts[1:], len(moods)]):
        if np.linalg.norm(np.median(moods[output[-1] : start], 0) - np.median(moods[start:stop], 0)) >= min_change:
            output.append(start)
    return output


def _find_split(moods: np.ndarray, times: np.ndarray, max_drift: float, min_seconds: float) -> int | None:
    """Return the row at which a split most reduces the squared error, or None if the segment needs or allows none."""
    rows = np.flatnonzero((times - times[0] >= min_seconds) & (times[-1] - times >= min_seconds))
    if not len(rows):
        return None
    sums = np.cumsum(np.vstack([np.zeros(2), moods - np.median(moods, axis=0)]), axis=0)
    span_starts = np.flatnonzero(times[-1] - times >= min_seconds)
    span_stops = np.searchsorted(times, times[span_starts] + min_seconds)
    drifts = (sums[span_stops] - sums[span_starts]) / (span_stops - span_starts)[:, None]
    if np.abs(drifts).max() < max_drift:
        return None
    right_counts = len(moods) - rows
    differences = sums[rows] / rows[:, None] - (sums[-1] - sums[rows]) / right_counts[:, None]
    return int(rows[np.argmax(np.square(differences).sum(axis=1) * rows * right_counts)])
