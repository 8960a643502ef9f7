"""Fits the model of `vgmc.audio.arousal_model` on rated recordings."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from vgmc.audio.arousal_model import ANALYSIS_RATE, FEATURE_NAMES, WINDOW_SECONDS, FeatureExtractor
from vgmc.audio.track_decoder import iter_track_blocks
from vgmc.csv_table import CsvTable, Row, TableFormat
from vgmc.errors import UserError
from vgmc.parsing import parse_number
from vgmc.training.vision.linear_probe import cross_validate, fit_tuned_ridge

_FORMAT = TableFormat(description="table of ratings", columns=("path", "arousal", "theme"), max_bytes=64 * 2**20)
_MIN_THEME_COUNT = 3  # for nested cross-validation
_RANGE_PERCENTILES = (1, 99)


def fit_sound_model(directory: Path) -> dict[str, Any]:
    """Return the manifest of a model fitted on the recordings that `ratings.csv` in `directory` rates."""

    def parse_row(row: Row) -> tuple[np.ndarray, float, str]:
        arousal = parse_number(row["arousal"])
        if abs(arousal) > 1:
            raise UserError(f"the arousal is {arousal:g}. Scale it to lie between -1 and 1.")
        return _compute_window_features(directory / row["path"]), arousal, row["theme"].casefold()

    records = list(CsvTable(directory / "ratings.csv", _FORMAT).parse_rows(parse_row))
    themes = np.array([theme for _, _, theme in records])
    if len(set(themes)) < _MIN_THEME_COUNT:
        raise UserError(f"{directory} rates {len(set(themes))} themes. The fit needs at least {_MIN_THEME_COUNT}.")
    ratings = np.array([[arousal] for _, arousal, _ in records])
    features = np.array([windows.mean(axis=0) for windows, _, _ in records])  # [recordings, features]
    scales = features.std(axis=0) + 1e-9
    weights, bias = fit_tuned_ridge(features / scales, ratings, themes)
    min_values, max_values = np.percentile(np.vstack([windows for windows, _, _ in records]), _RANGE_PERCENTILES, 0)
    columns = zip(FEATURE_NAMES, weights[:, 0] / scales, min_values, max_values, strict=True)

    def compute_correlation(selection: slice) -> float:
        predictions = cross_validate((features / scales)[:, selection], ratings, themes)
        return round(float(np.corrcoef(predictions[:, 0], ratings[:, 0])[0, 1]), 3)

    return {
        "recordings": len(records),
        "cross_validated_r": {
            "all_features": compute_correlation(slice(None)),
            "level_only": compute_correlation(slice(1)),
            "without_level": compute_correlation(slice(1, None)),
        },
        "bias": round(float(bias[0]), 5),
        "features": {
            name: {"weight": round(float(weight), 5), "min": round(float(low), 2), "max": round(float(high), 2)}
            for name, weight, low, high in columns
        },
    }


def save_sound_model(manifest: dict[str, Any], path: Path) -> None:
    path.write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def _compute_window_features(path: Path) -> np.ndarray:
    """Return the features of each whole, audible window of the recording at `path`, as [windows, features]."""
    samples = np.concatenate([np.zeros(0), *(block for _, block in iter_track_blocks(path))])
    window_length = round(WINDOW_SECONDS * ANALYSIS_RATE)
    extractor = FeatureExtractor()
    windows = []
    for stop in range(window_length, len(samples) + 1, window_length):
        extractor.add_samples(samples[stop - window_length : stop])
        if (features := extractor.compute_features()) is not None:
            windows.append(features)
    if not windows:
        raise UserError(
            f"{path} is missing, silent, or shorter than {WINDOW_SECONDS:g} s. Replace it, or delete the row."
        )
    return np.array(windows)
