"""The network's audio input: mel spectrograms with windows of 23, 46 and 93 ms, at a 10 ms hop."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

SAMPLE_RATE = 22_000  # makes the hop an integer number of samples
FRAME_RATE = 100
WINDOW_SIZES = (512, 1024, 2048)
BAND_COUNT = 64
_HOP_SIZE = SAMPLE_RATE // FRAME_RATE
_MIN_HZ = 30
_MAX_HZ = 10_000
_BLOCK_FRAMES = 256
_LOG_GAIN = 1000  # puts the knee of log1p 60 dB below the song's RMS
_LEVELS_PER_NEPER = 32
_SILENCE_LEVEL = 75


def compute_spectrograms(samples: np.ndarray) -> np.ndarray:
    """Return uint8 [frames, windows, bands], normalised by the RMS of `samples`. Frame i is centred on i × 10 ms."""
    rms = max(1e-6, float(np.linalg.norm(samples)) / len(samples) ** 0.5)
    padded = np.pad(samples.astype(np.float32, copy=False), max(WINDOW_SIZES) // 2)
    spectrograms = np.empty((len(samples) // _HOP_SIZE + 1, len(WINDOW_SIZES), BAND_COUNT), np.uint8)
    for index, size in enumerate(WINDOW_SIZES):
        frames = sliding_window_view(padded[(max(WINDOW_SIZES) - size) // 2 :], size)[::_HOP_SIZE][: len(spectrograms)]
        window = (np.hanning(size) * 4 / size / rms).astype(np.float32)
        filterbank = _build_mel_filterbank(size)
        for start in range(0, len(spectrograms), _BLOCK_FRAMES):
            block = slice(start, start + _BLOCK_FRAMES)
            magnitudes = np.abs(np.fft.rfft(frames[block] * window)) @ filterbank
            spectrograms[block, index] = np.minimum(255, np.log1p(_LOG_GAIN * magnitudes) * _LEVELS_PER_NEPER + 0.5)
    return spectrograms


def compute_flux(spectrograms: np.ndarray) -> np.ndarray:
    """Return each frame's spectral flux: the mean rise of the shortest window's bands over two frames."""
    levels = np.pad(spectrograms[:, 0].astype(np.float32), ((2, 0), (0, 0)), "edge")
    return np.maximum(levels[2:] - levels[:-2], 0).mean(1)


def is_audible(spectrograms: np.ndarray) -> np.ndarray:
    """Return, for each frame, whether any band is above the silence threshold."""
    return spectrograms[:, -1].max(1) > _SILENCE_LEVEL


def get_frame_indices(seconds: np.ndarray, frame_count: int) -> np.ndarray:
    return np.clip(np.round(seconds * FRAME_RATE), 0, frame_count - 1).astype(np.int64)


def _build_mel_filterbank(window_size: int) -> np.ndarray:
    """Return triangular filters [bins, bands], each summing to 1 and at least one bin wide."""
    hertz = np.fft.rfftfreq(window_size, 1 / SAMPLE_RATE)
    edges = np.geomspace(700 + _MIN_HZ, 700 + _MAX_HZ, BAND_COUNT + 2) - 700
    widths = np.maximum((edges[2:] - edges[:-2]) / 2, hertz[1])
    triangles = np.maximum(0, 1 - np.abs(hertz[:, None] - edges[1:-1]) / widths)
    return (triangles / triangles.sum(0)).astype(np.float32)
