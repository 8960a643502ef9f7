"""The monitor's stereo reverb: a feedback delay network."""

from functools import reduce

import numpy as np

from vgmc.audio.soundfont import SAMPLE_RATE

_DECAY_SECONDS = 1.8  # to fall by 60 dB, at low frequencies
# Primes, so that few echoes coincide. A chunk that is shorter than all of them does not depend on its own output.
_DELAY_FRAMES = (1031, 1153, 1277, 1399, 1531, 1663, 1801, 1949, 2099, 2251, 2411, 2579, 2753, 2939, 3121, 3319)
_MAX_CHUNK_FRAMES = 1024
_BUFFER_FRAMES = 2**14
_MAX_TAIL_FRAMES = round(2 * _DECAY_SECONDS * SAMPLE_RATE)
_HADAMARD = reduce(np.kron, [np.array([[1, 1], [1, -1]])] * 4) / 4  # [16, 16], orthonormal
_LINE_GAINS = 10 ** (-3 * np.array(_DELAY_FRAMES) / (_DECAY_SECONDS * SAMPLE_RATE))
# The first 16 rows are the feedback, and the last two the left and right outputs. The 2 completes an average.
_MATRIX = (np.vstack([_HADAMARD * _LINE_GAINS, _HADAMARD[[5, 10]] / 4]) / 2).astype(np.float32)


class Reverb:
    def __init__(self) -> None:
        self._lines = np.zeros((len(_DELAY_FRAMES), _BUFFER_FRAMES), np.float32)
        self._write_index = max(_DELAY_FRAMES) + 1
        self._silent_frame_count = _MAX_TAIL_FRAMES

    def process(self, send: np.ndarray) -> np.ndarray:
        """Return the reverberation of the next mono block `send`: float32 [2, frames]."""
        output = np.zeros((2, len(send)), np.float32)
        self._silent_frame_count = 0 if send.any() else self._silent_frame_count + len(send)
        if self._silent_frame_count < _MAX_TAIL_FRAMES:  # later, the lines would decay into slow denormal numbers
            for start in range(0, len(send), _MAX_CHUNK_FRAMES):
                chunk = slice(start, start + _MAX_CHUNK_FRAMES)
                output[:, chunk] = self._process_chunk(send[chunk])
        return output

    def _process_chunk(self, send: np.ndarray) -> np.ndarray:
        if self._write_index + len(send) > _BUFFER_FRAMES:
            history_frames = max(_DELAY_FRAMES) + 1
            self._lines[:, :history_frames] = self._lines[:, self._write_index - history_frames : self._write_index]
            self._write_index = history_frames
        start = self._write_index
        end = start + len(send)
        delayed = np.array(
            [line[start - delay - 1 : end - delay] for line, delay in zip(self._lines, _DELAY_FRAMES, strict=True)]
        )
        mixed = _MATRIX @ (delayed[:, 1:] + delayed[:, :-1])  # averaging adjacent frames damps the treble
        self._lines[:, start:end] = mixed[:-2] + send
        self._write_index = end
        return mixed[-2:]
