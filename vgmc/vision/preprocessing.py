"""Region crop, letterbox crop, resizing for the network, and blank-frame detection."""

import cv2
import numpy as np

from vgmc.vision.frame import Frame, resize
from vgmc.vision.types import Region

SQUARE_SIDE = 224
_WORKING_SIDE = 360
BLACK_LEVEL = 20  # of 255: video black, with room for compression noise
_MIN_ASPECT_RATIO = 3 / 4
_MAX_ASPECT_RATIO = 2.0
_ACTIVE_SECONDS = 1.0


class FrameCropper:
    """Crops to `region`, then removes black bars. Their size is kept through scenes too dark to show them."""

    def __init__(self, region: Region | None = None) -> None:
        self._region = region or (0.0, 0.0, 1.0, 1.0)
        self._shape: tuple[int, ...] = ()
        self._row_margin = self._column_margin = 0

    def crop(self, frame: Frame) -> np.ndarray:
        left, top, width, height = self._region
        pixels = frame.get_pixels(round(_WORKING_SIDE / max(0.1, min(width, height))))
        pixels = pixels[_slice_fraction(top, height, pixels.shape[0]), _slice_fraction(left, width, pixels.shape[1])]
        if pixels.shape != self._shape:
            self._shape = pixels.shape
            self._row_margin = 0
            self._column_margin = 0
        _, is_lit = cv2.threshold(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), BLACK_LEVEL, 1, cv2.THRESH_BINARY)
        row_means = _compute_means(is_lit[:, _build_inner_slice(self._column_margin)], axis=1)
        self._row_margin = _measure_bar(row_means, self._row_margin)
        column_means = _compute_means(is_lit[_build_inner_slice(self._row_margin)], axis=0)
        self._column_margin = _measure_bar(column_means, self._column_margin)
        return pixels[_build_inner_slice(self._row_margin), _build_inner_slice(self._column_margin)]


def resize_to_square(image: np.ndarray) -> np.ndarray:
    """Return the network's input. An `image` with an extreme aspect ratio is centre-cropped first."""
    height, width = image.shape[:2]
    row_margin = max(0, int(height - width / _MIN_ASPECT_RATIO) // 2)
    column_margin = max(0, int(width - height * _MAX_ASPECT_RATIO) // 2)
    return resize(image[_build_inner_slice(row_margin), _build_inner_slice(column_margin)], (SQUARE_SIDE, SQUARE_SIDE))


def _slice_fraction(start: float, fraction: float, length: int) -> slice:
    """Return a non-empty slice of `length` pixels, from the fractions `start` and `fraction`."""
    first = min(length - 1, max(0, round(start * length)))
    return slice(first, max(first + 1, round((start + fraction) * length)))


def _build_inner_slice(margin: int) -> slice:
    return slice(margin, -margin or None)


def _compute_means(mask: np.ndarray, axis: int) -> np.ndarray:
    """Return `mask.mean(axis)`. Summing in integers is several times faster."""
    return mask.sum(axis, np.uint16) / mask.shape[axis]


def _measure_bar(row_means: np.ndarray, previous_depth: int) -> int:
    """Return the number of black rows at both ends, from each row's lit fraction. One bar may contain subtitles."""

    def is_dark(depth: int) -> bool:
        darker, lighter = sorted((row_means[:depth].mean(), row_means[-depth:].mean()))
        return darker < 0.02 and lighter < 0.12

    previous_depth = previous_depth if previous_depth and is_dark(previous_depth) else 0
    for depth in sorted({int(np.argmax(means > 0.01)) for means in (row_means, row_means[::-1])}, reverse=True):
        # A bar ends in a straight edge, which a moon in a night sky does not.
        if max(previous_depth + 1, 2) < depth < 0.4 * len(row_means) and is_dark(depth):
            edges = row_means[depth + 1], row_means[-depth - 2]
            if max(edges) > 0.5 and min(edges) > 0.1:
                return depth
    return previous_depth


class BlankFrameDetector:
    """Black and flat frames are blank. So are colour bars and a caption on a plain background, unless they move."""

    def __init__(self, is_still: bool) -> None:
        """With `is_still`, the source is an image file, and only a flat one is blank."""
        self._is_still = is_still
        self._was_sparse = False
        self._active_seconds = 0.0

    def is_blank(self, small_image: np.ndarray, has_moved: bool, elapsed_seconds: float) -> bool:
        background = np.median(small_image[::3, ::3].reshape(-1, 3), axis=0)
        difference = np.abs(small_image - background).max(axis=2)
        is_flat = bool(small_image.max() <= BLACK_LEVEL or difference.max() <= 8)
        is_sparse = not is_flat and bool((difference <= 3).mean() > 0.94 or _is_color_bars(small_image))
        # Only a change between two sparse frames counts as movement, as in a game like Pong.
        is_active = is_sparse and self._was_sparse and has_moved
        self._active_seconds = _ACTIVE_SECONDS if is_active else self._active_seconds - elapsed_seconds
        self._was_sparse = is_sparse
        return is_flat or (is_sparse and not self._is_still and self._active_seconds <= 0)


def _is_color_bars(small_image: np.ndarray) -> bool:
    top = small_image[: len(small_image) * 3 // 5]
    return bool(np.ptp(top, axis=0).max() <= 4 and np.ptp(top, axis=2).mean() > 100)
