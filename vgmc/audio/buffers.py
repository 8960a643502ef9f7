"""Stereo buffers in temporary files, for stems: all are needed at once, to find the gain that they share."""

from collections.abc import Collection
from tempfile import TemporaryFile, gettempdir

import numpy as np

from vgmc.errors import UserError


def create_buffer(frame_count: int) -> np.ndarray:
    """Return float32 [frame_count, 2] zeros that are mapped to a temporary file."""
    return copy_to_buffer(np.zeros((frame_count, 2), np.float32))


def copy_to_buffer(signal: np.ndarray) -> np.ndarray:
    """Return a float32 copy of `signal` that is mapped to a temporary file. Raises UserError if its disk is full."""
    try:
        with TemporaryFile() as file:
            # Filling a sparse file through its mapping would end the process with SIGBUS instead.
            file.write(np.ascontiguousarray(signal, np.float32).data)
            file.flush()
            return np.memmap(file, np.float32, "r+", shape=signal.shape)
    except OSError as error:
        raise UserError(
            f"Cannot write temporary audio to {gettempdir()}: {error.strerror}. Free some space, or set TMPDIR."
        ) from error


def sum_signals(signals: Collection[np.ndarray]) -> np.ndarray:
    """Return the sum of `signals`, which have one length, in a new buffer."""
    total = create_buffer(max(map(len, signals)))
    for signal in signals:
        total += signal
    return total
