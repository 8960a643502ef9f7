"""The versions of a clip: one video stream with different audio, as MP4 files that browsers play."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import av
import numpy as np

from vgmc.audio.soundfont import SAMPLE_RATE
from vgmc.errors import UserError
from vgmc.mood.curve import Curve
from vgmc.offline.curve_builder import analyze_with_settings
from vgmc.offline.muxing import AudioTrack, mux_video
from vgmc.offline.soundtrack import add_original_audio
from vgmc.settings.parameters import Settings
from vgmc.study.directory import MAX_CLIP_SECONDS
from vgmc.vision.inputs.decoder import VideoFile
from vgmc.vision.source import Source

_MIN_CLIP_SECONDS = 2  # a prediction needs two rows
_SILENCE_RMS = 1e-3  # -60 dB
_DEFAULT_RMS = 0.07  # -23 dB
_MAX_PEAK = 0.89  # -1 dB
_FADE_SECONDS = 0.3


def validate_clip(clip: Path) -> None:
    """Raise UserError unless `clip` is a video whose header gives a usable duration. Decodes no frames."""
    if (seconds := VideoFile(clip).duration) is not None:
        _validate_duration(clip, seconds)


def analyze_clip(clip: Path, settings: Settings) -> tuple[Curve, dict[float, float], float]:
    """Return the estimator's readings, each cut's strength by its time, and the duration in seconds."""
    # The clip's audio holds its original music, which the generated versions are compared with.
    analysis = analyze_with_settings(Source("file", str(clip), str(clip)), replace(settings, audio="off"))
    seconds = round(analysis.duration or 0.0, 3)
    _validate_duration(clip, seconds)
    return analysis.build_curve(), {cut.seconds: cut.strength for cut in analysis.cuts}, seconds


def _validate_duration(clip: Path, seconds: float) -> None:
    if not _MIN_CLIP_SECONDS <= seconds <= MAX_CLIP_SECONDS:
        raise UserError(f"{clip} lasts {seconds:.1f} s. Give clips of {_MIN_CLIP_SECONDS} to {MAX_CLIP_SECONDS} s.")


def load_audio(path: Path | None, seconds: float) -> np.ndarray:
    """Return the audio of `path` as float32 [frames, 2], padded with silence to `seconds`. None gives silence."""
    samples = np.zeros((round(seconds * SAMPLE_RATE), 2), np.float32)
    if path:
        try:
            add_original_audio(path, samples, 1.0)
        except av.FFmpegError as error:
            raise UserError(f"{path} is not an audio or video file, or is truncated. Export it again.") from error
    return samples


def is_silent(samples: np.ndarray) -> bool:
    return _compute_rms(samples) < _SILENCE_RMS


def mix_soundtrack(music: np.ndarray, effects: np.ndarray, original: np.ndarray) -> np.ndarray:
    """Mix `effects` with `music` at the RMS level of `original`, since listeners prefer the louder stimulus."""
    fade_out = np.minimum(1, np.arange(len(effects))[::-1, None] / (_FADE_SECONDS * SAMPLE_RATE))
    music = music[: len(effects)] * fade_out
    target_rms = _DEFAULT_RMS if is_silent(original) else _compute_rms(original)
    mix = effects + music * (target_rms / max(_compute_rms(music), _SILENCE_RMS))
    return (mix * _MAX_PEAK / max(_MAX_PEAK, np.abs(mix).max())).astype(np.float32)


def write_stimulus(video_path: Path, samples: np.ndarray, output_path: Path) -> None:
    """Mux the video of `video_path` with `samples`. Only 8-bit H.264 plays in every browser: the rest is transcoded."""
    with av.open(f"file:{video_path}") as source:
        codec = source.streams.video[0].codec_context
        is_playable = codec is not None and codec.name == "h264" and codec.pix_fmt in ("yuv420p", "yuvj420p")
    output_path.parent.mkdir(exist_ok=True)
    for may_copy in (True, False) if is_playable else (False,):
        with suppress(av.FFmpegError):  # the muxer rejects some streams only after the copy has started
            mux_video(video_path, [AudioTrack(samples)], len(samples) / SAMPLE_RATE, output_path, may_copy)
            return
    raise UserError(f"Cannot convert {video_path} to MP4. Check the free disk space, or export it as H.264.")


def _compute_rms(samples: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(samples), dtype=float)))
