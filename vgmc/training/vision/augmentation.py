"""Random crops, flips and colour jitter."""

import cv2
import numpy as np

from vgmc.vision.frame import resize
from vgmc.vision.preprocessing import SQUARE_SIDE, resize_to_square


def sample_views(image: np.ndarray, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Return `count` views of `image`: the estimator's own, then random crops, some with colour jitter."""
    return [resize_to_square(image), *(_jitter_color(_crop_randomly(image, rng), rng) for _ in range(count - 1))]


def _crop_randomly(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    size = np.array(image.shape[:2])
    fractions = np.minimum(1, rng.uniform(0.45, 1.0) * np.exp(rng.uniform(-0.15, 0.15, 2)))
    height, width = np.maximum(1, size * fractions).astype(int)
    top, left = rng.integers(size - (height, width) + 1)
    crop = resize(image[top : top + height, left : left + width], (SQUARE_SIDE, SQUARE_SIDE))
    return cv2.flip(crop, 1) if rng.random() < 0.5 else crop


def _jitter_color(view: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.65:
        return view
    saturation = rng.choice([0.0, 0.5, 1.0, 1.3])
    mixing = saturation * np.eye(3) + (1 - saturation) * np.array([0.3, 0.59, 0.11])
    return cv2.transform(view, mixing * rng.uniform(0.5, 1.2) * rng.uniform(0.88, 1.12, (3, 1)))


def crop_and_flip(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Randomly crop a batch to 192×192, which also trains a quarter faster, and randomly mirror it."""
    top, left = rng.integers(33, size=2)
    return pixels[:, top : top + 192, left : left + 192][:, :, :: rng.choice([1, -1])]
