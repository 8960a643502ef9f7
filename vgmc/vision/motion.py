"""Rule-based motion measurement and cut detection."""

import math

import cv2
import numpy as np

from vgmc.vision.frame import resize

MOTION_AROUSAL = 0.5  # the arousal added at full motion
_SMALL_SIZE = (64, 36)
_NOISE_LEVEL = 4  # of 255: a webcam's noise at this size
_SMOOTHING_SECONDS = 0.4
MIN_CUT_STRENGTH = 0.4
_MIN_SHOT_SECONDS = 0.25


def downscale(image: np.ndarray) -> np.ndarray:
    return resize(image, _SMALL_SIZE)


def compute_frame_distance(previous: np.ndarray, current: np.ndarray) -> float:
    """Return the distance, 0 to 1, of two `downscale`d images.

    It combines shape and colour: a pan keeps the colours and a flash keeps the shapes, but a cut changes both.
    """
    shape_distance = float(np.abs(_standardize(previous) - _standardize(current)).mean())
    color_distance = cv2.compareHist(
        _compute_histogram(previous), _compute_histogram(current), cv2.HISTCMP_BHATTACHARYYA
    )
    return math.sqrt(min(1.0, shape_distance) * color_distance)


def compute_pixel_difference(previous: np.ndarray, current: np.ndarray) -> float:
    """Return the mean pixel difference (0 to 255) of two `downscale`d images, less the noise level."""
    return float(np.maximum(cv2.absdiff(previous, current).max(axis=2).astype(np.float32) - _NOISE_LEVEL, 0).mean())


class MotionMeter:
    """Measures motion and detects cuts in one source's `downscale`d images."""

    def __init__(self) -> None:
        self.motion = 0.0
        self.has_moved = False
        self.last_image: np.ndarray | None = None
        self._typical_distance = self._last_cut = 0.0
        self._shot_seconds = math.inf

    def update(self, image: np.ndarray, elapsed_seconds: float) -> float:
        """Add the next image, and return the strength of the cut that it makes, or 0."""
        previous_image = self.last_image
        self.last_image = image
        self._shot_seconds += elapsed_seconds
        if previous_image is None:
            return 0.0
        difference = compute_pixel_difference(previous_image, image)
        self.has_moved = difference > 0
        distance = compute_frame_distance(previous_image, image) if self.has_moved else 0.0
        threshold = max(MIN_CUT_STRENGTH, 0.1 + 1.6 * self._typical_distance)
        if self._shot_seconds < _MIN_SHOT_SECONDS:  # a strobe is motion, not a series of cuts
            threshold = max(threshold, 1.2 * self._last_cut)
        weight = 1 - math.exp(-elapsed_seconds / _SMOOTHING_SECONDS)
        if distance > threshold:
            self._shot_seconds = 0.0
            self._last_cut = distance
            return distance
        self._typical_distance = max(distance, self._typical_distance * (1 - weight))
        # The square root lets a few sprites on a still background count, as well as a camera pan.
        self.motion += weight * (min(1.0, math.sqrt(difference / 30)) - self.motion)
        return 0.0


def _standardize(image: np.ndarray) -> np.ndarray:
    centred = image.astype(np.float32) - np.array(cv2.mean(image)[:3], np.float32)
    return centred / (centred.std() + 5)


def _compute_histogram(image: np.ndarray) -> np.ndarray:
    return cv2.calcHist([image], [0, 1, 2], None, [8, 8, 8], [0, 256] * 3)
