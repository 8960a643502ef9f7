"""Measures how the music follows its mood and its primer, and whether it stalls in a long run."""

import numpy as np

from vgmc.compose.labeller import WINDOW_BARS, Labeller, compute_descriptors, load_shipped_labeller
from vgmc.compose.protocol import ComposeRequest
from vgmc.mood.types import Mood
from vgmc.score.harmony import SCALES
from vgmc.score.notes import MAX_BAR_STEPS, STEPS_PER_BEAT
from vgmc.score.quantized import QuantizedScore
from vgmc.training.music.evaluation.features import compute_independent_features
from vgmc.training.music.evaluation.samples import Piece, generate_score, split_windows

DISTRACTOR_COUNT = 10
_CORNERS = 0.8 * np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)])


def measure_control(pieces: list[Piece], independent_labeller: Labeller | None = None) -> dict[str, float]:
    """Return Pearson's r of requested with labelled moods. Leak is the largest r across axes, or with note rate."""
    labeller = independent_labeller or load_shipped_labeller()
    compute_features = compute_independent_features if independent_labeller else compute_descriptors
    rows = []
    for piece in pieces:
        windows = [window for window in split_windows(piece.score, WINDOW_BARS) if len(window.pitched_notes)]
        label = labeller.predict_labels(np.array([compute_features(window) for window in windows])).mean(0)
        note_rate = len(piece.score.pitched_notes) / piece.score.seconds
        rows.append([piece.request.mood.valence, piece.request.mood.arousal, *label, note_rate])
    r = np.corrcoef(np.transpose(rows))
    return {"valence": r[0, 2], "arousal": r[1, 3], "leak": np.abs([r[0, 3], r[1, 2], r[0, 4]]).max()}


def label_bar_after_jump(composer_name: str, seed: int, old_mood: Mood, new_mood: Mood) -> np.ndarray:
    """Return the labelled mood of the second bar after a jump, whose bar number depends on `seed`."""
    jump_bar = 5 + seed % 7
    seconds = 3.0 * (jump_bar + 2)  # enough at 80 BPM
    score = generate_score(
        composer_name, seed, seconds, lambda bar: ComposeRequest(old_mood if bar < jump_bar else new_mood)
    )
    return load_shipped_labeller().predict_labels(
        compute_descriptors(score.slice_bars(jump_bar + 1, jump_bar + 2))[None]
    )[0]


def measure_jumps(composer_name: str, seeds: range) -> float:
    """Return the fraction of jumps between opposite corners whose second bar is on the new side of both axes."""
    results = []
    for seed in seeds:
        corner = _CORNERS[seed % len(_CORNERS)]
        results.append((label_bar_after_jump(composer_name, seed, Mood(*corner), Mood(*-corner)) * corner < 0).all())
    return float(np.mean(results))


def measure_primer_match(pieces: list[Piece]) -> float:
    """Return the fraction of pieces nearer their own primer than DISTRACTOR_COUNT others, by pitch and rhythm."""
    primers = np.array([_compute_profile(piece.request.primer.score) for piece in pieces if piece.request.primer])
    nearest_indices = [
        np.abs(np.roll(primers, -index, 0)[: DISTRACTOR_COUNT + 1] - _compute_profile(piece.score)).sum(1).argmin()
        for index, piece in enumerate(pieces)
    ]
    return float(np.mean(np.equal(nearest_indices, 0)))


def measure_endurance(score: QuantizedScore) -> dict[str, float]:
    """Return the longest silence of `score`, its most repetitive 32 bars and its least tonal 8."""
    notes = score.notes
    rests = notes["step"][1:] - np.maximum.accumulate(notes["step"] + notes["steps"])[:-1]
    bars = [tuple(bar.pitched_notes[["step", "part", "pitch"]].tolist()) for bar in split_windows(score, 1)]
    chromas = np.array([window.compute_chroma().sum(0) for window in split_windows(score)])
    return {
        "longest silence, s": max(0, rests.max()) / STEPS_PER_BEAT * 60 / score.bpms.min(),
        "fewest distinct bars in 32": min(
            len(set(bars[start : start + 32])) for start in range(max(1, len(bars) - 31))
        ),
        "lowest fraction in scale": ((chromas @ SCALES.T).max(1) / chromas.sum(1).clip(1e-6)).min(),
    }


def _compute_profile(score: QuantizedScore) -> np.ndarray:
    onsets = score.notes["step"] - score.barline_steps[score.note_bar_indices]
    classes = np.bincount(score.pitched_notes["pitch"] % 12, minlength=12)
    return np.concatenate([classes / classes.sum(), np.bincount(onsets, minlength=MAX_BAR_STEPS) / len(onsets)])
