"""Converts decoded frames to RGB."""

import av
import cv2
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import VideoReformatter

from vgmc.vision.frame import compute_scaled_size, resize

_PQ_TRANSFER = 16
_FAST_FORMAT = "yuv420p"


class RgbConverter:
    """Converts one stream's frames as a player would: upright, with square pixels and standard dynamic range."""

    def __init__(self, first_frame: av.VideoFrame, stream: av.VideoStream) -> None:
        self._reformatter = VideoReformatter()
        self._pixel_aspect = min(4.0, max(0.25, float(stream.sample_aspect_ratio or 1)))
        matrix = first_frame.side_data.get("DISPLAYMATRIX")
        # The matrix sends (x, y) to (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self._is_transposed = abs(b) > abs(a)
        x_scale, y_scale = (c, b) if self._is_transposed else (a, d)
        self._steps = (-1 if y_scale < 0 else 1, -1 if x_scale < 0 else 1)

    def convert(self, frame: av.VideoFrame, shorter_side: int) -> np.ndarray:
        width, height = compute_scaled_size(frame.width * self._pixel_aspect, frame.height, shorter_side)
        if frame.format.name == _FAST_FORMAT and (width, height) != (frame.width, frame.height):
            height += height % 2  # FFmpeg's fast RGB conversion needs an even height
            frame = _resize_planes(frame, width, height)
        rgb = self._reformatter.reformat(frame, width, height, "rgb24", interpolation="AREA", threads=1).to_ndarray()
        if frame.color_trc == _PQ_TRANSFER:
            rgb = _tone_map(rgb)
        rgb = rgb.swapaxes(0, 1) if self._is_transposed else rgb
        return np.ascontiguousarray(rgb[:: self._steps[0], :: self._steps[1]])


def _resize_planes(frame: av.VideoFrame, width: int, height: int) -> av.VideoFrame:
    """Scale the planes with OpenCV, which is several times faster than scaling during FFmpeg's colour conversion."""
    resized = av.VideoFrame(width, height, frame.format.name)
    resized.colorspace = frame.colorspace
    resized.color_range = frame.color_range
    resized.color_trc = frame.color_trc
    for source, target in zip(frame.planes, resized.planes, strict=True):
        _view_plane(target)[:] = resize(_view_plane(source), (target.width, target.height), cv2.INTER_LINEAR)
    return resized


def _view_plane(plane: VideoPlane) -> np.ndarray:
    return np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width]


def _tone_map(rgb: np.ndarray) -> np.ndarray:
    """Convert HDR10 to SDR. Without this it looks washed out, and its valence is too low."""
    power = (np.arange(256, dtype=np.float32) / 255) ** (1 / 78.84375)  # SMPTE ST 2084
    nits = 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593018)
    bt2020_to_bt709 = np.array([[1.66, -0.588, -0.072], [-0.125, 1.133, -0.008], [-0.018, -0.101, 1.119]])
    light = np.maximum(cv2.transform(cv2.LUT(rgb, nits / 120), bt2020_to_bt709), 0)
    return cv2.convertScaleAbs(cv2.pow(light / (1 + light), 1 / 2.2), alpha=255)
