"""Renders a loop's audio at its exact length, and stores its loop points in the WAV file."""

import os
import struct
from collections.abc import Collection
from pathlib import Path

import numpy as np

from vgmc.audio.buffers import create_buffer
from vgmc.audio.soundfont import SAMPLE_RATE, render_audio
from vgmc.score.notes import Track

_TAIL_SECONDS = 4.0
_TAIL_FADE_FRAMES = SAMPLE_RATE // 2  # a cymbal can outlast the tail, and would end with a click
_MIDDLE_C = 60


def render_loop_audio(score: bytes, tracks: Collection[Track], frame_count: int, soundfont: str | None) -> np.ndarray:
    """Return one period of `score` as it sounds when repeated: float32 [frame_count, 2].

    What sounds after the end is added to the start.
    """
    samples = render_audio(score, tracks, soundfont, tail_seconds=_TAIL_SECONDS)
    samples[-_TAIL_FADE_FRAMES:] *= np.linspace(1, 0, _TAIL_FADE_FRAMES, dtype=np.float32)[:, None]
    loop = create_buffer(frame_count)
    for start in range(0, len(samples), frame_count):
        period = samples[start : start + frame_count]
        loop[: len(period)] += period
    return loop


def append_loop_points(path: Path, frame_count: int) -> None:
    """Append a `smpl` chunk to the WAV file at `path`, with one endless forward loop over all its frames."""
    # Manufacturer, product, nanoseconds per frame, unity note, tuning, SMPTE format and offset, loops, extra bytes.
    header = struct.pack("<9I", 0, 0, 10**9 // SAMPLE_RATE, _MIDDLE_C, 0, 0, 0, 1, 0)
    # Identifier, direction, first frame, last frame (inclusive), fraction of a frame, play count.
    loop = struct.pack("<6I", 0, 0, 0, frame_count - 1, 0, 0)
    with path.open("r+b") as file:
        file.seek(0, os.SEEK_END)
        file.write(b"smpl" + struct.pack("<I", len(header + loop)) + header + loop)
        riff_size = file.tell() - 8
        file.seek(4)
        file.write(struct.pack("<I", riff_size))
