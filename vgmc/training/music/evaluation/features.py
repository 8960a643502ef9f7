"""Features of a window of bars: harmony, rhythm, repetition and texture, on the 12-step grid."""

import numpy as np

from vgmc.compose.labeller import compute_semitone_fraction
from vgmc.score.harmony import CHORD_TONES, SCALES, compute_chord_fits
from vgmc.score.notes import STEPS_PER_BEAT
from vgmc.score.quantized import Part, QuantizedScore


def compute_pitched_features(score: QuantizedScore) -> dict[str, float]:
    """Return features that ignore drums and tempo."""
    score = score.with_notes(score.pitched_notes)
    notes = score.notes
    halves = score.compute_chroma(2)
    total = halves.sum(0) / halves.sum()
    fits = compute_chord_fits(halves)[:, :24]
    triads = fits.argmax(1)
    onsets = notes["step"] - score.barline_steps[score.note_bar_indices]
    half_of_note = 2 * score.note_bar_indices + (onsets >= score.metres[0].second_chord_step)
    on_triad = CHORD_TONES[triads[half_of_note], notes["pitch"] % 12]
    leaps = np.abs(np.diff(notes["pitch"][notes["part"] == Part.MELODY]))
    onset_count = len(np.unique(notes["step"]))
    return {
        "in scale": (total @ SCALES.T).max(),
        "semitone clashes": compute_semitone_fraction(score),
        "bass on triad": _compute_mean(on_triad[notes["part"] == Part.BASS]),
        "new triads": _compute_mean(np.diff(triads) != 0),
        "pitch overlap, 4 bars": _compute_overlap(score, 4, with_pitch=True),
        "pitch overlap, 1 bar": _compute_overlap(score, 1, with_pitch=True),
        "triad fit": fits.max(1).mean(),
        "distinct triads": len(set(triads.tolist())),
        "pitch class entropy": _compute_entropy(total),
        "onset entropy": _compute_entropy(np.bincount(onsets)),
        "on the beat": _compute_mean(onsets % STEPS_PER_BEAT == 0),
        "off the sixteenths": _compute_mean(onsets % 3 != 0),
        "onsets a beat": onset_count * STEPS_PER_BEAT / score.barline_steps[-1],
        "notes an onset": len(notes) / onset_count,
        "length": np.log(notes["steps"]).mean(),
        "length spread": np.log(notes["steps"]).std(),
        "voices": score.count_sounding_notes().sum(1).mean(),
        "pitch spread": notes["pitch"].std(),
        "parts": len(np.unique(notes["part"] + 8 * score.note_bar_indices)) / len(score.metres),
        "melody steps": _compute_mean(leaps <= 2),
        "melody leap": _compute_mean(leaps),
    }


def compute_realism_features(score: QuantizedScore) -> dict[str, float]:
    counts = np.bincount(score.note_bar_indices, minlength=len(score.metres))
    drums = score.with_notes(score.notes[score.notes["part"] == Part.DRUMS])
    return compute_pitched_features(score) | {
        "rhythm overlap, 2 bars": _compute_overlap(score, 2, with_pitch=False),
        "drum overlap, 2 bars": _compute_overlap(drums, 2, with_pitch=True),
        "unevenness": counts.std() / counts.mean(),
    }


def compute_style_features(score: QuantizedScore) -> dict[str, float]:
    fractions = np.bincount(score.pitched_notes["part"], minlength=len(Part)) / len(score.pitched_notes)
    return compute_pitched_features(score) | {part.name: fractions[part] for part in list(Part)[1:]}


def compute_independent_features(score: QuantizedScore) -> np.ndarray:
    """Return intervals over the bass, gaps and range, for a labeller that is independent of the shipped one."""
    notes = score.pitched_notes
    step_seconds = score.seconds / score.barline_steps[-1]
    spans = notes["step"] // (2 * STEPS_PER_BEAT)
    lowest = np.full(spans.max() + 1, 127)
    np.minimum.at(lowest, spans, notes["pitch"])
    intervals = np.bincount((notes["pitch"] - lowest[spans]) % 12, notes["steps"], 12) / notes["steps"].sum()
    gaps = np.diff(np.unique(notes["step"]), append=score.barline_steps[-1]) * step_seconds
    staccato = _compute_mean(notes["steps"] * step_seconds < 0.2)
    return np.array([*intervals[1:], *np.log(np.percentile(gaps, [25, 75])), staccato, np.ptp(notes["pitch"])])


def _compute_mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan


def _compute_entropy(weights: np.ndarray) -> float:
    fractions = weights[weights > 0] / weights.sum()
    return float(-(fractions * np.log2(fractions)).sum())


def _compute_overlap(score: QuantizedScore, lag: int, with_pitch: bool) -> float:
    """Return the mean Jaccard overlap of each bar's notes with those `lag` bars before."""
    notes = score.notes
    keys = ((notes["step"] - score.barline_steps[score.note_bar_indices]) * 8 + notes["part"]) * 128 + notes[
        "pitch"
    ] * with_pitch
    bars = [set(keys[score.note_bar_indices == bar].tolist()) for bar in range(len(score.metres))]
    return _compute_mean(np.array([len(a & b) / len(a | b) for a, b in zip(bars, bars[lag:], strict=False) if a | b]))
