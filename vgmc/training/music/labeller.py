"""Fits the mood labeller on listeners' ratings."""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_val_predict

from vgmc.compose.labeller import DESCRIPTORS, WINDOW_BARS, Labeller, compute_descriptors
from vgmc.csv_table import Row, TableFormat, read_table
from vgmc.parsing import parse_number
from vgmc.score.midi_reader import read_score
from vgmc.score.quantized import QuantizedScore

type FeatureFunction = Callable[[QuantizedScore], np.ndarray]
type Correlations = dict[str, list[float]]

RATINGS_FILE = "listener_ratings.csv"
_RATINGS_FORMAT = TableFormat(description="table of ratings", columns=("path", "valence", "arousal"))
_RIDGE_ALPHA = 30.0


def fit_labeller(
    directory: Path, compute_features: FeatureFunction = compute_descriptors
) -> tuple[Labeller, Correlations]:
    """Return a labeller that is rank-scaled over the rated music, and its r on each axis, cross-validated by piece."""
    features, moods, pieces = _load_rated_windows(directory, compute_features)
    limits = np.percentile(features, [0.5, 99.5], axis=0)
    deviations = features.std(0)
    scaled = np.clip(features, *limits) / deviations
    predictions = cross_val_predict(Ridge(_RIDGE_ALPHA), scaled, moods, groups=pieces, cv=GroupKFold(10))
    weights = Ridge(_RIDGE_ALPHA).fit(scaled, moods).coef_.T / deviations[:, None]
    membership = pieces == np.unique(pieces)[:, None]
    averaging = membership / membership.sum(1, keepdims=True)
    correlations = {
        "windows": _correlate_axes(predictions, moods),
        "pieces": _correlate_axes(averaging @ predictions, averaging @ moods),
    }
    return fit_rank_scale(Labeller(limits, weights, np.zeros(0)), features), correlations


def fit_rank_scale(labeller: Labeller, descriptors: np.ndarray) -> Labeller:
    """Return `labeller` with quantiles that spread its labels of `descriptors` evenly from -1 to 1."""
    quantiles = np.nanquantile(labeller.regress(descriptors), np.linspace(0.002, 0.998, 41), axis=0)
    return replace(labeller, quantiles=quantiles)


def save_labeller(labeller: Labeller, correlations: Correlations, path: Path) -> None:
    arrays = {name: np.round(array, 6).tolist() for name, array in vars(labeller).items()}
    path.write_text(json.dumps({"descriptors": DESCRIPTORS, "cross_validated_r": correlations, **arrays}) + "\n")


def _load_rated_windows(directory: Path, compute_features: FeatureFunction) -> tuple[np.ndarray, ...]:
    """Return the features, the mean rating and the piece index of every rated window."""

    def parse_row(row: Row) -> tuple[str, list[float]]:
        return row["path"], [parse_number(row[axis]) for axis in ("valence", "arousal")]

    ratings_by_path = defaultdict(list)
    for path, rating in read_table(directory / RATINGS_FILE, _RATINGS_FORMAT, parse_row):
        ratings_by_path[path].append(rating)
    rows = []
    for piece_index, (path, ratings) in enumerate(ratings_by_path.items()):
        score = read_score(directory / path)
        ratings_per_bar = len(ratings) / len(score.metres)
        for start in range(0, len(score.metres) - WINDOW_BARS + 1, WINDOW_BARS):
            window = score.slice_bars(start, start + WINDOW_BARS)
            rated = ratings[int(start * ratings_per_bar) : int(np.ceil((start + WINDOW_BARS) * ratings_per_bar))]
            if len(window.pitched_notes):
                rows.append((compute_features(window), np.mean(rated, axis=0), piece_index))
    return tuple(np.array(column) for column in zip(*rows, strict=True))


def _correlate_axes(predictions: np.ndarray, targets: np.ndarray) -> list[float]:
    return [round(float(np.corrcoef(predictions[:, axis], targets[:, axis])[0, 1]), 3) for axis in range(2)]
