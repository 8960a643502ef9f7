"""Estimates an instrument's role from its notes alone, with a multilayer perceptron of one hidden layer.

`benchmarks/primer_roles.py` fits its weights to General MIDI files, whose programs give the true roles. The weights
were learned from the corpus in the transformer's model card: mostly the Lakh MIDI Dataset (Colin Raffel, CC BY 4.0).
"""

import json
from functools import cache
from pathlib import Path

import numpy as np

from vgmc.score.harmony import SCALES
from vgmc.score.notes import STEPS_PER_BEAT

_WINDOW_STEPS = 4 * STEPS_PER_BEAT
_DRUM_GROUPS = {"kick": (35, 36), "snare": (37, 38, 39, 40), "cymbal": (42, 44, 46, 49, 51, 54, 57, 69, 70, 82)}
WEIGHTS_PATH = Path(__file__).with_name("role_classifier.json")


def compute_logits(note_arrays: list[np.ndarray]) -> np.ndarray:
    """Return the [instruments, 5] logits, in the order of Part, of one file's `note_arrays`."""
    weights = _load_weights()
    features = np.array([[row[name] for name in weights["features"]] for row in compute_features(note_arrays)])
    hidden = np.maximum(features @ weights["hidden_weights"] + weights["hidden_biases"], 0)
    return hidden @ weights["output_weights"] + weights["output_biases"]


@cache
def _load_weights() -> dict[str, np.ndarray]:
    return {name: np.array(values) for name, values in json.loads(WEIGHTS_PATH.read_bytes()).items()}


def compute_features(note_arrays: list[np.ndarray]) -> list[dict[str, float]]:
    """Return each instrument's features. `note_arrays` are all of one file, since harmony and register are relative."""
    window_count = max(notes["step"][-1] for notes in note_arrays) // _WINDOW_STEPS + 1
    total_chroma = sum(_compute_chroma(notes, window_count) for notes in note_arrays)
    median_pitches = [np.median(notes["pitch"]) for notes in note_arrays]
    sustained_pitches = [
        pitch for pitch, notes in zip(median_pitches, note_arrays, strict=True) if np.mean(notes["steps"]) > 3
    ]
    rows = []
    for notes, median_pitch in zip(note_arrays, median_pitches, strict=True):
        chroma = _compute_chroma(notes, window_count)
        features = {"is_lowest": float(median_pitch <= min(sustained_pitches, default=127))}
        features |= _compute_pitch_features(notes) | _compute_rhythm_features(notes)
        rows.append(features | _compute_harmony_features(chroma, total_chroma - chroma))
    return rows


def compute_monophony(notes: np.ndarray) -> float:
    """Return onsets per note, from 0 to 1, counting a note and its octave doublings once."""
    return len(np.unique(notes["step"])) / len(np.unique(notes["step"].astype(np.int64) * 12 + notes["pitch"] % 12))


def _compute_chroma(notes: np.ndarray, window_count: int) -> np.ndarray:
    """Return the total duration of each pitch class by the window of its onset: [window_count, 12]."""
    indices = notes["step"] // _WINDOW_STEPS * 12 + notes["pitch"] % 12
    return np.bincount(indices, np.minimum(notes["steps"], _WINDOW_STEPS), 12 * window_count).reshape(-1, 12)


def _compute_pitch_features(notes: np.ndarray) -> dict[str, float]:
    pitches = notes["pitch"]
    fractions = np.bincount(pitches, minlength=128) / len(pitches)
    median_pitch = np.median(pitches)
    groups = {name: fractions[list(group)].sum() for name, group in _DRUM_GROUPS.items()}
    is_chord_interval = np.diff(notes["step"]) == 0
    chord_intervals = np.diff(pitches)[is_chord_interval] % 12
    return {
        **{f"{name}_fraction": fraction for name, fraction in groups.items()},
        "kit_coverage": np.prod(list(groups.values())) ** (1 / 3),
        "kick_snare_coverage": np.sqrt(groups["kick"] * groups["snare"]),
        "below_kit_fraction": fractions[:35].sum(),
        "median_octave": (median_pitch - 60) / 12,
        "low_register": np.clip((54 - median_pitch) / 12, 0, 1),
        "below_guitar_fraction": fractions[:40].sum(),
        "high_fraction": fractions[77:].sum(),
        "pitch_deviation": np.std(pitches) / 12,
        "pitch_entropy": -np.sum(fractions * np.log(fractions + 1e-9)),
        "scale_fraction": (SCALES @ np.bincount(pitches % 12, minlength=12)).max() / len(pitches),
        "monophony": compute_monophony(notes),
        "doubling_fraction": np.sum(chord_intervals == 0) / len(pitches),
        "max_pitch_fraction": fractions.max(),
        "dissonance": np.isin(chord_intervals, (1, 2, 6, 11)).sum() / len(pitches),
        "third_fraction": np.isin(chord_intervals, (3, 4)).sum() / len(pitches),
        "fifth_fraction": np.isin(chord_intervals, (5, 7)).sum() / len(pitches),
    }


def _compute_rhythm_features(notes: np.ndarray) -> dict[str, float]:
    onset_steps, indices = np.unique(notes["step"], return_index=True)
    gap_steps = np.diff(onset_steps, append=onset_steps[-1] + _WINDOW_STEPS)
    durations = notes["steps"][indices]
    return {
        "log_duration": np.mean(np.log(durations / STEPS_PER_BEAT)),
        "short_fraction": np.mean(durations <= STEPS_PER_BEAT // 4),
        "long_fraction": np.mean(durations >= 2 * STEPS_PER_BEAT),
        "duration_deviation": np.std(np.log(durations)),
        "log_gap": np.log(np.median(gap_steps) / STEPS_PER_BEAT),
        "backbeat_fraction": np.mean(onset_steps % (2 * STEPS_PER_BEAT) == STEPS_PER_BEAT),
        "legato": np.mean(np.minimum(durations / gap_steps, 1)),
        "overlap_fraction": np.mean(durations > gap_steps + 2),
    }


def _compute_harmony_features(chroma: np.ndarray, other_chroma: np.ndarray) -> dict[str, float]:
    """Measure how far `chroma` changes between windows and agrees with `other_chroma`. Drums do neither."""
    is_active = chroma.any(1)
    fractions = chroma[is_active] / chroma[is_active].sum(1, keepdims=True)
    other_chroma = other_chroma[is_active]
    is_accompanied = other_chroma.any(1)
    agreement = (fractions * np.sqrt(other_chroma / (other_chroma.max(1, keepdims=True) + 1e-9))).sum(1)
    return {
        "chroma_change": np.abs(fractions - fractions.mean(0)).sum(1).mean(),
        "accompanied_fraction": is_accompanied.mean(),
        "harmonic_agreement": agreement.mean(),
    }
