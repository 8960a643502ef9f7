"""The gain that keeps a score beneath a film's own sound."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vgmc.audio.soundfont import SAMPLE_RATE

BLOCK_FRAMES = SAMPLE_RATE // 20
_MIN_SOUND_DB = -45.0  # quieter blocks, such as room tone, count as silence
_LOUD_PERCENTILE = 90
_KNEE_DB = (-20.0, -8.0)  # relative to the film's loud level: where ducking starts, and where it is complete
_MAX_LEVELLING_DB = 24.0
_SCORE_OFFSET_DB = -2.0
_ATTACK_BLOCKS = 4  # ahead of the sound
_HOLD_BLOCKS = 10  # bridges the gaps between words
_RELEASE_BLOCKS = 20


def compute_block_levels(samples: np.ndarray) -> np.ndarray:
    """Return the RMS level in dBFS of each block of [frames, 2] `samples`."""
    powers = [
        np.mean(np.square(samples[start : start + BLOCK_FRAMES])) for start in range(0, len(samples), BLOCK_FRAMES)
    ]
    return 10 * np.log10(np.array(powers) + 1e-12)


def compute_ducking_gains(film_db: np.ndarray, score_db: np.ndarray, depth_db: float) -> np.ndarray:
    """Return the score's gain for each block, given the levels of both signals' blocks.

    The score is lowered to the film's loud level throughout, and by `depth_db` more wherever the film has sound.
    A score that is already quieter than the film is ducked that much less.
    """
    is_sound = film_db > _MIN_SOUND_DB
    if not (depth_db and is_sound.any()):
        return np.ones(len(film_db))
    loud_db = np.percentile(film_db[is_sound], _LOUD_PERCENTILE)
    excess_db = np.percentile(score_db, _LOUD_PERCENTILE) - (loud_db + _SCORE_OFFSET_DB)
    presence = np.interp(film_db - loud_db, _KNEE_DB, (0, 1)) * is_sound
    release = np.linspace(0, 1, _RELEASE_BLOCKS, endpoint=False)
    attack = np.linspace(1, 0, _ATTACK_BLOCKS + 1)
    window = np.concatenate([release, np.ones(_HOLD_BLOCKS + 1), attack])
    padded = np.pad(presence, (_RELEASE_BLOCKS + _HOLD_BLOCKS, len(attack)))
    envelope = (sliding_window_view(padded, len(window)) * window).max(axis=1)
    levelling_db = np.clip(excess_db, 0, _MAX_LEVELLING_DB)
    return 10 ** (-(levelling_db + np.clip(depth_db + excess_db, 0, depth_db) * envelope) / 20)
