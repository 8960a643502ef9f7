"""osu!mania's star rating: a weighted sum of the peak per-key and overall strain in each section of a chart."""

import math

import numpy as np

from vgmc.chart.encoding import KEY_COUNT

_KEY_DECAY_PER_SECOND = 0.125
_OVERALL_DECAY_PER_SECOND = 0.3
_SECTION_MS = 400
_SECTION_WEIGHT = 0.9
_STARS_PER_STRAIN = 0.018


def compute_star_rating(hits: np.ndarray) -> float:
    if len(hits) < 2:
        return 0.0
    starts = [0] * KEY_COUNT
    ends = [0] * KEY_COUNT
    key_strains = [0.0] * KEY_COUNT
    row_strain = 0.0  # the maximum key strain among simultaneous notes
    overall_strain = 1.0
    previous_ms = int(hits["ms"][0])
    peaks: dict[int, float] = {}
    for ms, key, end_ms in hits[1:].tolist():
        current_section = math.ceil(ms / _SECTION_MS)
        for section in range(math.ceil(previous_ms / _SECTION_MS) + 1, current_section + 1)[:20]:
            seconds = ((section - 1) * _SECTION_MS - previous_ms) / 1000
            decayed_row_strain = row_strain * _KEY_DECAY_PER_SECOND**seconds
            peaks[section] = decayed_row_strain + overall_strain * _OVERALL_DECAY_PER_SECOND**seconds
        hold_ends = [end for start, end in zip(starts, ends, strict=True) if end > ms + 1 and ms > start + 1]
        hold_factor = 1.25 if any(end > end_ms + 1 for end in hold_ends) else 1.0
        release_bonus = 0.0
        if any(end_ms > end + 1 for end in hold_ends):  # a release is harder unless it coincides with another
            release_bonus = 1 / (1 + math.exp(0.27 * (30 - min(abs(end_ms - end) for end in (ms, *ends)))))
        key_strains[key] = key_strains[key] * _KEY_DECAY_PER_SECOND ** ((ms - starts[key]) / 1000) + 2 * hold_factor
        row_strain = max(row_strain, key_strains[key]) if ms - previous_ms <= 1 else key_strains[key]
        overall_strain *= _OVERALL_DECAY_PER_SECOND ** ((ms - previous_ms) / 1000)
        overall_strain += (1 + release_bonus) * hold_factor
        starts[key] = previous_ms = ms
        ends[key] = end_ms
        peaks[current_section] = max(peaks.get(current_section, 0.0), row_strain + overall_strain)
    sorted_peaks = np.sort(list(peaks.values()))[::-1]
    return float(sorted_peaks @ _SECTION_WEIGHT ** np.arange(len(sorted_peaks)) * _STARS_PER_STRAIN)
