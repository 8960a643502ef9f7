"""Estimates a song's tempo, beat times and metre from its audio."""

from itertools import pairwise

import numpy as np

from vgmc.chart.beat_grid import GridSteps, Tempo, build_steps, shift_to_first_bar
from vgmc.chart.model import AudioEncoding
from vgmc.chart.spectrogram import FRAME_RATE

_MIN_SEARCH_BPM = 70
_MAX_SEARCH_BPM = 230
_PRIOR_BPM = 150  # the centre of a log-normal prior
_PRIOR_DEVIATION_OCTAVES = 0.8
_HARMONICS = np.arange(1, 5)
_CANDIDATE_COUNT = 6
_BINS_PER_BEAT = 48
_MAX_LAG_SECONDS = 0.05
_FLUX_DELAY_SECONDS = 0.008  # from an onset to its flux peak
_TEMPO_CHANGE_PENALTY = 300  # per squared log ratio of consecutive beat periods
_MIN_TRACKING_GAIN = 1.6  # the score ratio at which tracked beats replace a constant tempo


def estimate_tempos(
    encoding: AudioEncoding, bpm: float | None = None, offset_seconds: float | None = None
) -> tuple[Tempo, ...]:
    """Estimate whichever of `bpm` and `offset_seconds` is None. If both are, a drifting song gets a Tempo per beat."""
    activations = encoding.beat_probabilities[:, 0]
    seconds = len(encoding.flux) / FRAME_RATE
    may_drift = bpm is None and offset_seconds is None
    bpm = bpm or _estimate_constant_bpm(activations, encoding.flux)
    if offset_seconds is not None:
        beats_per_bar, _ = _estimate_metre(encoding, np.arange(offset_seconds % (12 * 60 / bpm), seconds, 60 / bpm))
        return (shift_to_first_bar(Tempo(offset_seconds, bpm, beats_per_bar)),)
    phase = _fold_by_beat(activations, bpm).argmax() / _BINS_PER_BEAT
    times = (phase + np.arange(max(1, seconds * bpm // 60))) * 60 / bpm
    if may_drift:
        tracked_times = _track_beats(activations, bpm)
        min_score = _MIN_TRACKING_GAIN * _interpolate(activations, times).sum()
        if len(tracked_times) > 8 and _interpolate(activations, tracked_times).sum() > min_score:
            beats_per_bar, downbeat_index = _estimate_metre(encoding, tracked_times)
            return tuple(
                Tempo(start, 60 / (end - start), beats_per_bar, (index - downbeat_index) % beats_per_bar)
                for index, (start, end) in enumerate(pairwise(tracked_times.tolist()))
            )
    beats_per_bar, downbeat_index = _estimate_metre(encoding, times)
    coarse_tempo = shift_to_first_bar(Tempo(times[0] + downbeat_index * 60 / bpm, bpm, beats_per_bar))
    lag_seconds = estimate_lag(encoding.flux, build_steps([coarse_tempo], seconds))
    return (shift_to_first_bar(Tempo(round(coarse_tempo.seconds + lag_seconds, 3), bpm, beats_per_bar)),)


def estimate_lag(flux: np.ndarray, steps: GridSteps) -> float:
    """Return the seconds by which the audio lags `steps`. Audio encoders and chart authors each add an offset."""
    times = steps.seconds[np.isin(steps.phases, (0, 3))] + _FLUX_DELAY_SECONDS
    lags = np.linspace(-_MAX_LAG_SECONDS, _MAX_LAG_SECONDS, 101)
    return float(lags[np.argmax([_interpolate(flux, times + lag).sum() - 1e-6 * abs(lag) for lag in lags])])


def _interpolate(signal: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    return np.interp(seconds * FRAME_RATE, np.arange(len(signal)), signal)


def _fold_by_beat(signal: np.ndarray, bpm: float) -> np.ndarray:
    """Return the mean of `signal` at each phase of a beat: [_BINS_PER_BEAT]."""
    beat_count = max(1, int(len(signal) / FRAME_RATE * bpm / 60))
    times = np.arange(beat_count * _BINS_PER_BEAT) / _BINS_PER_BEAT * 60 / bpm
    return _interpolate(signal, times).reshape(-1, _BINS_PER_BEAT).mean(0)


def _estimate_constant_bpm(activations: np.ndarray, flux: np.ndarray) -> float:
    """Select a peak of the comb-filtered spectrum of the beat `activations`, and refine it with the sharper `flux`."""
    fft_size = 1 << (16 * len(activations)).bit_length()
    bpms = np.fft.rfftfreq(fft_size, 1 / FRAME_RATE) * 60
    bins = np.flatnonzero((bpms >= _MIN_SEARCH_BPM) & (bpms <= _MAX_SEARCH_BPM))
    standardized = ((signal - signal.mean()) / (signal.std() + 1e-9) for signal in (activations, flux))
    combs = [np.abs(np.fft.rfft(signal, fft_size))[bins[:, None] * _HARMONICS].sum(1) for signal in standardized]
    remaining = combs[0].copy()
    scores = {}
    for _ in range(_CANDIDATE_COUNT):
        peak = int(remaining.argmax())
        bpm = float(bpms[bins[peak]])
        remaining[np.abs(bpms[bins] / bpm - 1) < 0.03] = 0
        prior = np.exp(-0.5 * (np.log2(bpm / _PRIOR_BPM) / _PRIOR_DEVIATION_OCTAVES) ** 2)
        # Half the true tempo fits equally well, so the score is biased toward faster tempos.
        scores[peak] = np.ptp(_fold_by_beat(activations, bpm)) * bpm**0.25 * prior
    is_near_best = np.abs(np.arange(len(bins)) - max(scores, key=scores.__getitem__)) <= 4
    bpm = float(bpms[bins[np.argmax((combs[0] + combs[1]) * is_near_best)]])
    # Most songs have an integer BPM: round unless the grid would drift by 20 ms over the song.
    return round(bpm) if abs(round(bpm) / bpm - 1) * len(activations) / FRAME_RATE < 0.02 else round(bpm, 3)


def _track_beats(activations: np.ndarray, bpm: float) -> np.ndarray:
    """Return the most likely beat times for a tempo that varies slowly around `bpm`: Viterbi over (frame, period)."""
    nominal_period = 60 * FRAME_RATE / bpm
    periods = np.arange(round(nominal_period / 1.35), round(nominal_period * 1.35) + 1)
    max_period = int(periods[-1])
    period_indices = np.arange(len(periods))
    transition_costs = _TEMPO_CHANGE_PENALTY * np.log(periods[:, None] / periods) ** 2
    scores = np.zeros((max_period + len(activations), len(periods)), np.float32)
    backpointers = np.zeros((len(activations), len(periods)), np.uint8)
    for frame, gain in enumerate(activations - activations.mean()):
        candidates = scores[max_period + frame - periods] - transition_costs
        backpointers[frame] = candidates.argmax(1)
        scores[max_period + frame] = gain + candidates[period_indices, backpointers[frame]]
    offset, period_index = divmod(int(scores[-max_period:].argmax()), len(periods))
    frame = len(activations) - max_period + offset
    frames = []
    while frame >= 0:
        frames.append(frame)
        frame -= int(periods[period_index])
        period_index = int(backpointers[frames[-1], period_index])
    return np.array(frames[::-1]) / FRAME_RATE


def _estimate_metre(encoding: AudioEncoding, beat_times: np.ndarray) -> tuple[int, int]:
    """Return the beats per bar (4, or 3 on strong evidence), and the index in `beat_times` of the first downbeat."""
    activations = encoding.beat_probabilities[:, 1]
    mean = _interpolate(activations, beat_times).sum() / max(1, len(beat_times))
    downbeats = _interpolate(activations - mean, beat_times)
    scores = {
        (beats_per_bar, index): downbeats[index::beats_per_bar].sum() * weight
        for beats_per_bar, weight in ((4, 1), (3, 0.6))
        for index in range(beats_per_bar)
    }
    return max(scores, key=scores.__getitem__)
