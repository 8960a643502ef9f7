"""A synthetic video, so that every machine has a source."""

import math
from collections.abc import Callable
from functools import cache, partial

import cv2
import numpy as np

from vgmc.vision.frame import Frame, Frames

_WIDTH = 400
_HEIGHT = 224
_FRAMES_PER_SECOND = 10
_SCENE_SECONDS = 16
Color = tuple[int, int, int]


class Demo:
    """Four scenes, one for each quadrant of the plane. The estimator analyses them like any other video."""

    duration: float | None = 4.0 * _SCENE_SECONDS

    def iter_frames(self, start_seconds: float = 0.0, is_late: Callable[[], bool] | None = None) -> Frames:
        frame_count = len(_SCENES) * _SCENE_SECONDS * _FRAMES_PER_SECOND
        for index in range(min(frame_count - 1, int(start_seconds * _FRAMES_PER_SECOND)), frame_count):
            seconds = index / _FRAMES_PER_SECOND
            yield Frame(seconds, partial(_draw_frame, seconds), 1 / _FRAMES_PER_SECOND)


def _draw_frame(seconds: float, _shorter_side: int) -> np.ndarray:
    scene, seconds = divmod(seconds, _SCENE_SECONDS)
    return np.ascontiguousarray(_SCENES[int(scene)](seconds))


def _draw_meadow(seconds: float) -> np.ndarray:
    canvas = _create_gradient((60, 140, 235), (205, 232, 250))
    _blend_color(canvas, (255, 255, 255), np.clip(_scroll_noise(1, 70, x_offset=seconds * 3) * 4 - 2.1, 0, 1))
    cv2.circle(canvas, (320, 46), 20, (255, 244, 170), -1, cv2.LINE_AA)
    for seed, (level, color) in enumerate([(112, (96, 140, 170)), (140, (84, 160, 72)), (168, (112, 186, 52))]):
        _draw_hill(canvas, seed, level, color)
    for x, y, tint in _sample_triples(2, 170):
        centre = round(x * _WIDTH + 1.5 * math.sin(seconds + 9 * x)), round(178 + 46 * y)
        cv2.circle(canvas, centre, round(2 + 3 * y), [(255, 220, 40), (255, 130, 180)][tint > 0.6], -1, cv2.LINE_AA)
        cv2.circle(canvas, centre, 1, (150, 80, 20), -1)
    return canvas


def _draw_fireworks(seconds: float) -> np.ndarray:
    canvas = _create_gradient((8, 10, 50), (60, 30, 110))
    colors = [(255, 210, 80), (255, 90, 170), (90, 220, 255), (140, 255, 130), (255, 250, 230)]
    for rocket in range(9):
        launch, age = divmod(seconds / 1.3 + rocket / 9, 1)
        (x, y, size), *sparks = _sample_triples(round(launch) * 9 + rocket, 61)
        for angle, distance, _ in sparks:
            ray = np.array([math.cos(angle * math.tau), math.sin(angle * math.tau)]) * (45 + 55 * size) * distance**0.4
            ends = np.array([x * _WIDTH, 30 + 100 * y + 18 * age**2]) + np.outer([age**1.5, age**0.4], ray)
            cv2.polylines(canvas, [ends.astype(np.int32)], False, colors[rocket % 5], 1, cv2.LINE_AA)
    canvas = cv2.addWeighted(canvas, 1, cv2.blur(canvas, (15, 15)), 0.6, 0)
    canvas[188:] = cv2.blur(canvas[152:8:-4], (9, 1)) // 2  # the lake below
    return canvas


def _draw_blaze(seconds: float) -> np.ndarray:
    canvas = _create_gradient((30, 22, 20), (120, 50, 20))
    _blend_color(canvas, (14, 12, 12), np.clip(_scroll_noise(3, 50, seconds * 30, seconds * 60) * 3 - 0.9, 0, 1))
    heat = (
        _scroll_noise(4, 26, seconds * 20, seconds * 170) * 2.4
        + np.linspace(-1.7, -0.1, _HEIGHT, dtype=np.float32)[:, None]
    )
    _blend_color(canvas, (235, 70, 10), np.clip(heat * 3, 0, 1))
    _blend_color(canvas, (255, 215, 90), np.clip(heat * 2 - 0.8, 0, 1))
    _draw_ruins(canvas, 5, (20, 12, 10))
    return np.roll(canvas, round(3 * math.sin(seconds * 23)), axis=1)


def _draw_rain(seconds: float) -> np.ndarray:
    canvas = _create_gradient((70, 72, 74), (128, 126, 120))
    _blend_color(canvas, (44, 44, 46), _scroll_noise(6, 80, x_offset=seconds * 2) * 0.8)
    _draw_ruins(canvas, 7, (62, 58, 54))
    _draw_hill(canvas, 8, 186, (58, 50, 42))
    for x, y, tilt in _sample_triples(9, 14):
        left = round(x * _WIDTH)
        top = round(164 + 30 * y)
        cv2.line(canvas, (left, top), (left + round(8 * tilt - 4), top + 30), (26, 24, 24), 3, cv2.LINE_AA)
        cv2.line(canvas, (left - 7, top + 9), (left + 8, top + 8), (26, 24, 24), 3, cv2.LINE_AA)
    for x, y, _ in _sample_triples(10, 60):
        left = round(x * _WIDTH)
        top = round((y + seconds * 0.6) % 1 * _HEIGHT)
        cv2.line(canvas, (left, top), (left - 1, top + 6), (112, 114, 116), 1)
    return canvas


_SCENES = (_draw_meadow, _draw_fireworks, _draw_blaze, _draw_rain)


def _create_gradient(top: Color, bottom: Color) -> np.ndarray:
    return np.linspace(top, bottom, _HEIGHT).astype(np.uint8)[:, None].repeat(_WIDTH, axis=1)


def _draw_hill(canvas: np.ndarray, seed: int, level: int, color: Color) -> None:
    ridge = level + 50 * (_scroll_noise(seed + 20, 110)[0] - 0.5)
    ground = (np.array(color) * (0.7 + 0.6 * _scroll_noise(seed, 12)[..., None])).clip(0, 255).astype(np.uint8)
    cv2.copyTo(ground, (np.arange(_HEIGHT)[:, None] > ridge).astype(np.uint8), canvas)


def _draw_ruins(canvas: np.ndarray, seed: int, color: Color) -> None:
    for index, (x, height, broken) in enumerate(_sample_triples(seed, 9)):
        left = index * 46 + 14 * x - 8
        top = 185 - 100 * height
        corners = [(0, 200), (0, 0), (9, 22 * broken), (15, 4), (24, 30 * x), (32, 14), (32, 200)]
        cv2.fillPoly(canvas, [(np.array(corners) + np.array([left, top])).astype(np.int32)], color, cv2.LINE_AA)


def _blend_color(canvas: np.ndarray, color: Color, alpha: np.ndarray) -> None:
    canvas[:] = cv2.blendLinear(_create_gradient(color, color), canvas, alpha, 1 - alpha)


def _scroll_noise(seed: int, feature_size: int, x_offset: float = 0.0, y_offset: float = 0.0) -> np.ndarray:
    """Return fractal noise from 0 to 1, scrolled by `x_offset` and `y_offset` with wraparound."""
    return np.roll(_generate_noise(seed, feature_size), (-round(y_offset), round(x_offset)), axis=(0, 1))


@cache
def _generate_noise(seed: int, feature_size: int) -> np.ndarray:
    frequency = np.hypot(np.fft.fftfreq(_HEIGHT)[:, None], np.fft.rfftfreq(_WIDTH))
    spectrum = np.fft.rfft2(np.random.default_rng(seed).normal(size=(_HEIGHT, _WIDTH)))
    noise = np.fft.irfft2(spectrum / (frequency + 1 / feature_size) ** 2.6)
    return ((noise - noise.min()) / np.ptp(noise)).astype(np.float32)


def _sample_triples(seed: int, count: int) -> list[list[float]]:
    return np.random.default_rng(seed).random((count, 3)).tolist()
