"""Writes rendered audio as a WAV file with its stems, or mixes it into a video file."""

import wave
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import av
import numpy as np

from vgmc.audio.ducking import BLOCK_FRAMES, compute_block_levels, compute_ducking_gains
from vgmc.audio.soundfont import SAMPLE_RATE
from vgmc.audio.track_decoder import list_audio_streams
from vgmc.offline.muxing import AudioTrack, mux_video, open_video

_PEAK = 0.89  # -1 dB, which leaves room for the peaks that lie between samples
_MAX_GAIN = 4.0
_FADE_SECONDS = 0.3
_AUDIO_TAGS = {"language": "language", "title": "title", "name": "title"}  # MP4 calls a track's title its name


def _compute_normalization_gain(*signals: np.ndarray) -> float:
    """Return the gain, up to _MAX_GAIN, that brings the highest peak of `signals` to _PEAK."""
    return min(_MAX_GAIN, _PEAK / max(1e-6, *(max(signal.max(), -signal.min()) for signal in signals)))


def write_wavs(signals: dict[Path, np.ndarray]) -> None:
    """Write each of `signals` to its path. They share one gain, so that stems sum to their mix."""
    scale = 32767 * _compute_normalization_gain(*signals.values())
    for path, signal in signals.items():
        with wave.open(str(path), "wb") as file:
            file.setparams((2, 2, SAMPLE_RATE, 0, "NONE", ""))
            for start in range(0, len(signal), SAMPLE_RATE):
                file.writeframes(np.round(signal[start : start + SAMPLE_RATE] * scale).astype("<i2").tobytes())


def write_scored_video(
    video_path: Path, music: np.ndarray, seconds: float, original_volume: float, path: Path, ducking_db: float = 0.0
) -> None:
    """Write `video_path` to `path` with `music` mixed into each audio track, or alone if `original_volume` is 0.

    `music` is lowered by `ducking_db` wherever that track has sound."""
    music = music[: round(seconds * SAMPLE_RATE)]
    try:
        mux_video(video_path, _mix_tracks(video_path, music, original_volume, ducking_db), seconds, path, may_copy=True)
    except av.FFmpegError:  # some streams, Dolby Vision among them, are refused only once writing has begun
        mux_video(
            video_path, _mix_tracks(video_path, music, original_volume, ducking_db), seconds, path, may_copy=False
        )


def _mix_tracks(video_path: Path, music: np.ndarray, original_volume: float, ducking_db: float) -> Iterator[AudioTrack]:
    """Yield the mix for each audio track of `video_path`. They share one buffer, so use each before taking the next."""
    with open_video(video_path) as source:
        tags = [_get_audio_tags(stream) for stream in list_audio_streams(source)] if original_volume else []
    mix = np.empty_like(music)
    fade_length = min(len(mix), round(_FADE_SECONDS * SAMPLE_RATE))
    music_gain = _compute_normalization_gain(music)
    music_db = compute_block_levels(music) + 20 * np.log10(music_gain)
    block_centres = (np.arange(len(music_db)) + 0.5) * BLOCK_FRAMES
    for track_index, metadata in enumerate(tags or [{}]):
        mix.fill(0)
        if tags:
            add_original_audio(video_path, mix, 1.0, track_index)
        block_gains = compute_ducking_gains(compute_block_levels(mix), music_db, ducking_db)
        mix *= original_volume
        for start in range(0, len(mix), SAMPLE_RATE):
            frames = np.arange(start, min(len(mix), start + SAMPLE_RATE))
            gains = np.interp(frames, block_centres, block_gains) * np.minimum(1, (len(mix) - 1 - frames) / fade_length)
            mix[start : start + SAMPLE_RATE] += music[start : start + SAMPLE_RATE] * (music_gain * gains)[:, None]
        mix *= min(1 / block_gains.max(), _compute_normalization_gain(mix))  # makes up what the score lost throughout
        yield AudioTrack(mix, metadata)


def _get_audio_tags(stream: av.AudioStream) -> dict[str, str]:
    return {_AUDIO_TAGS[name.lower()]: value for name, value in stream.metadata.items() if name.lower() in _AUDIO_TAGS}


def add_original_audio(video_path: Path, mix: np.ndarray, volume: float, track_index: int = 0) -> None:
    """Add an audio track of `video_path`, if it has any, to `mix` in place. `track_index` 0 is the default track."""
    with open_video(video_path) as source, suppress(av.FFmpegError):  # truncated audio is mixed as far as it decodes
        if not (streams := list_audio_streams(source)):
            return
        resampler = av.AudioResampler("flt", "stereo", SAMPLE_RATE)
        position = 0
        for decoded in source.decode(streams[track_index]):
            for frame in resampler.resample(decoded):
                timestamp = round(((frame.time or 0) - (source.start_time or 0) / av.time_base) * SAMPLE_RATE)
                if frame.pts is not None and abs(timestamp - position) > SAMPLE_RATE / 50:
                    position = max(0, timestamp)
                segment = mix[position : position + frame.samples]
                segment += volume * frame.to_ndarray().reshape(-1, 2)[: len(segment)]
                position += frame.samples
