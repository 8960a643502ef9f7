"""A frame from any source, converted to RGB only on demand."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from vgmc.errors import UserError

MAX_PIXELS = 8192 * 4352

# OpenCV's thread pool spins between calls, and these images are too small to gain from it.
cv2.setNumThreads(0)


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    seconds: float
    get_pixels: Callable[[int], np.ndarray]
    """Returns upright RGB bytes with square pixels, downscaled until the shorter side is at most the argument."""
    duration_seconds: float = 0.0


Frames = Generator[Frame]


class Clip(Protocol):
    """A seekable recording."""

    duration: float | None

    def iter_frames(self, start_seconds: float = 0.0, is_late: Callable[[], bool] | None = None) -> Frames:
        """Yield frames in time order, from the one displayed at `start_seconds`.

        Real-time playback passes `is_late`. Frames between readings may then be dropped, and any while it returns true.
        """


def compute_scaled_size(width: float, height: float, shorter_side: int) -> tuple[int, int]:
    scale = min(1.0, shorter_side / min(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def resize(pixels: np.ndarray, size: tuple[int, int], interpolation: int = cv2.INTER_AREA) -> np.ndarray:
    """Resize `pixels` to `size` (width, height). The default `interpolation` avoids aliasing."""
    # Exact halving has a fast path in OpenCV, several times quicker than one large step by area.
    while pixels.shape[1] >= 2 * size[0] and pixels.shape[0] >= 2 * size[1]:
        height = pixels.shape[0] // 2
        width = pixels.shape[1] // 2
        pixels = cv2.resize(pixels[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
    return pixels if pixels.shape[1::-1] == size else cv2.resize(pixels, size, interpolation=interpolation)


def create_bgr_frame(seconds: float, pixels: np.ndarray) -> Frame:
    """Wrap BGR or BGRA `pixels` from a camera or a screen."""
    height, width = pixels.shape[:2]
    return Frame(
        seconds, lambda side: cv2.cvtColor(resize(pixels, compute_scaled_size(width, height, side)), cv2.COLOR_BGR2RGB)
    )


def validate_size(label: str, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UserError(f"{label} is {width}×{height}, which is beyond 8K. Scale it down first.")
