"""Compares generated with real music: classifiers of origin and of style, and the rate of static bass lines."""

from collections.abc import Callable

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict

from vgmc.compose.transformer.encoding import STYLES
from vgmc.score.quantized import Part, QuantizedScore
from vgmc.training.music.corpus import Corpus
from vgmc.training.music.evaluation.features import compute_realism_features, compute_style_features
from vgmc.training.music.evaluation.samples import Piece, sample_excerpts, split_windows

STATIC_BASS_BARS = 16
_STATIC_BASS_FRACTION = 0.85


def measure_realism(real: list[Piece], candidates: list[Piece]) -> float:
    """Return the AUC of a classifier of 8-bar windows, cross-validated by song or piece. 0.5 is chance."""
    pieces = real + candidates
    features, piece_indices = _build_feature_table(pieces, compute_realism_features)
    is_candidate = piece_indices >= len(real)
    groups = np.array(
        [-1 - index if piece.song_index is None else piece.song_index for index, piece in enumerate(pieces)]
    )
    probabilities = cross_val_predict(
        _create_classifier(),
        features,
        is_candidate,
        groups=groups[piece_indices],
        cv=StratifiedGroupKFold(5),
        method="predict_proba",
    )
    return float(roc_auc_score(is_candidate, probabilities[:, 1]))


def compute_feature_percentiles(pieces: list[Piece]) -> dict[str, list[float]]:
    """Return the 10th, 50th and 90th percentile of each realism feature."""
    percentiles = np.nanpercentile(_build_feature_table(pieces, compute_realism_features)[0], [10, 50, 90], axis=0)
    return dict(zip(compute_realism_features(pieces[0].score), percentiles.T.round(2).tolist(), strict=True))


def measure_style_accuracy(corpus: Corpus, pieces: list[Piece]) -> dict[str, float]:
    """Return how often a classifier fitted on training songs predicts each requested style."""
    real = [piece for style in STYLES for piece in sample_excerpts(corpus, style, is_validation=False, max_count=700)]
    features, piece_indices = _build_feature_table(real, compute_style_features)
    classifier = _create_classifier().fit(features, [real[index].request.style for index in piece_indices])
    features, piece_indices = _build_feature_table(pieces, compute_style_features)
    requested = np.array([pieces[index].request.style for index in piece_indices])
    predicted = classifier.predict(features)
    return {style: float(np.mean(predicted[requested == style] == style)) for style in STYLES}


def measure_static_bass(pieces: list[Piece]) -> float:
    """Return the fraction of 16-bar windows with a bass that has over 85% of its notes on one pitch class."""
    windows = (window.notes for piece in pieces for window in split_windows(piece.score, STATIC_BASS_BARS))
    counts = (np.bincount(notes["pitch"][notes["part"] == Part.BASS] % 12, minlength=12) for notes in windows)
    results = [count.max() > _STATIC_BASS_FRACTION * count.sum() for count in counts if count.sum() >= STATIC_BASS_BARS]
    return sum(results) / max(len(results), 1)


def _create_classifier() -> RandomForestClassifier:
    return RandomForestClassifier(200, class_weight="balanced", min_samples_leaf=2, random_state=0)


def _build_feature_table(
    pieces: list[Piece], compute_features: Callable[[QuantizedScore], dict[str, float]]
) -> tuple[np.ndarray, np.ndarray]:
    """Return a row of features for each window, and the index of each row's piece."""
    windows = [(index, window) for index, piece in enumerate(pieces) for window in split_windows(piece.score)]
    windows = [(index, window) for index, window in windows if len(window.pitched_notes)]
    features = [list(compute_features(window).values()) for _, window in windows]
    return np.array(features), np.array([index for index, _ in windows])
