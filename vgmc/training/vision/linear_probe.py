"""Ridge regression heads, cross-validation by theme, and regression metrics."""

from collections.abc import Callable

import numpy as np

from vgmc.mood.types import AXES

Linear = tuple[np.ndarray, np.ndarray]
"""The weight, (features, outputs), and the bias."""

_FOLD_COUNT = 5
_PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)


def fit_ridge(features: np.ndarray, targets: np.ndarray, penalty: float) -> Linear:
    """Fit a ridge regression. `penalty` is relative to a row's mean squared norm, so it suits any feature scale."""
    centre = features.mean(axis=0)
    centred = (features - centre).astype(np.float64)
    gram = centred.T @ centred
    damping = penalty * np.trace(gram) / len(features) + 1e-9
    weight = np.linalg.solve(gram + damping * np.eye(len(gram)), centred.T @ (targets - targets.mean(axis=0)))
    return weight.astype(np.float32), (targets.mean(axis=0) - centre @ weight).astype(np.float32)


def apply_linear(linear: Linear, features: np.ndarray) -> np.ndarray:
    return features @ linear[0] + linear[1]


def fit_tuned_ridge(features: np.ndarray, targets: np.ndarray, themes: np.ndarray) -> Linear:
    """Fit with the penalty that has the lowest error when cross-validated by `themes`."""

    def compute_error(penalty: float) -> float:
        folds = (
            apply_linear(fit_ridge(features[~is_held_out], targets[~is_held_out], penalty), features[is_held_out])
            - targets[is_held_out]
            for is_held_out in _split_folds(themes)
        )
        return sum(np.square(errors).sum() for errors in folds)

    return fit_ridge(features, targets, min(_PENALTIES, key=compute_error))


def cross_validate(
    features: np.ndarray,
    targets: np.ndarray,
    themes: np.ndarray,
    fit: Callable[[np.ndarray, np.ndarray, np.ndarray], Linear] = fit_tuned_ridge,
) -> np.ndarray:
    """Return each row's prediction from a head that `fit` made without the row's theme."""
    predictions = np.zeros_like(targets)
    for is_held_out in _split_folds(themes):
        predictions[is_held_out] = apply_linear(
            fit(features[~is_held_out], targets[~is_held_out], themes[~is_held_out]), features[is_held_out]
        )
    return predictions


def compute_metrics(predictions: np.ndarray, ratings: np.ndarray) -> dict[str, dict[str, float | None]]:
    """Return MSE, RMSE, MAE and signed Pearson r for each axis. r is None if either side is constant."""
    scores: dict[str, dict[str, float | None]] = {}
    for axis, predicted, rated in zip(AXES, predictions.clip(-1, 1).T, ratings.T, strict=True):
        mse = np.square(predicted - rated).mean()
        r = np.corrcoef(predicted, rated)[0, 1] if np.ptp(predicted) and np.ptp(rated) else None
        metrics = {"MSE": mse, "RMSE": np.sqrt(mse), "MAE": np.abs(predicted - rated).mean(), "r": r}
        scores[axis] = {name: None if value is None else round(float(value), 3) for name, value in metrics.items()}
    return scores


def _split_folds(themes: np.ndarray) -> list[np.ndarray]:
    ranks = np.unique(themes, return_inverse=True)[1]
    return [ranks % _FOLD_COUNT == fold for fold in range(min(_FOLD_COUNT, int(ranks.max()) + 1))]
