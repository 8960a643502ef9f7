"""A video thumbnail, with two pixels per cell."""

from functools import cache

import numpy as np

from vgmc.ui.theme import MUTED
from vgmc.ui.widgets.canvas import CanvasWidget

_LEVEL_COUNT = 24  # per channel; quantising lets neighbouring cells and frames reuse styles


@cache
def _format_colour(packed: int) -> str:
    red, green, blue = (packed // _LEVEL_COUNT**power % _LEVEL_COUNT * 255 // (_LEVEL_COUNT - 1) for power in (2, 1, 0))
    return f"#{red:02x}{green:02x}{blue:02x}"


def _downsample(pixels: np.ndarray, size: int, axis: int) -> np.ndarray:
    starts = np.arange(size) * pixels.shape[axis] // size
    counts = np.maximum(1, np.diff(starts, append=pixels.shape[axis]))
    return np.add.reduceat(pixels, starts, axis, dtype=np.int32) // np.expand_dims(counts, (1 - axis, 2))


class VideoPreview(CanvasWidget):
    BORDER_TITLE = "Video"

    def show(self, frame: np.ndarray | None, placeholder: str) -> None:
        """`frame` is RGB bytes, [height, width, 3]."""
        canvas = self.create_canvas()
        if frame is None or not self.size:
            canvas.write(max(0, (canvas.width - len(placeholder)) // 2), canvas.height // 2, placeholder, MUTED)
        else:
            scale = min(canvas.width / frame.shape[1], 2 * canvas.height / frame.shape[0])
            width = max(1, round(frame.shape[1] * scale))
            row_count = max(1, round(frame.shape[0] * scale / 2))
            levels = _downsample(_downsample(frame, 2 * row_count, 0), width, 1) * _LEVEL_COUNT // 256
            pixels = (levels @ (_LEVEL_COUNT**2, _LEVEL_COUNT, 1)).tolist()
            left = (canvas.width - width) // 2
            top = (canvas.height - row_count) // 2
            for row in range(row_count):
                canvas.characters[top + row][left : left + width] = "▀" * width
                canvas.foregrounds[top + row][left : left + width] = map(_format_colour, pixels[2 * row])
                canvas.backgrounds[top + row][left : left + width] = map(_format_colour, pixels[2 * row + 1])
        self.paint(canvas)
