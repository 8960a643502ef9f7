"""Audio decoding, and MP3 encoding for beatmap archives."""

import io
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, groupby
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from vgmc.chart.spectrogram import SAMPLE_RATE
from vgmc.errors import UserError

MIN_AUDIO_SECONDS = 3
MAX_AUDIO_SECONDS = 3600
_SILENCE_AMPLITUDE = 1e-3  # -60 dB
_PLAYABLE_SUFFIXES = {("mp3", "mp3"): ".mp3", ("ogg", "vorbis"): ".ogg"}  # by container and codec
_MP3_RATE = 44_100
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")  # PyAV decodes tags with surrogateescape


def read_audio(path: Path) -> np.ndarray:
    """Return mono float32 samples at SAMPLE_RATE. Raises UserError if they are too short, too long or silent."""
    with _open_audio(path) as container:
        samples = np.nan_to_num(convert_to_mono(_decode_frames(container, path)), copy=False, posinf=0, neginf=0)
    if len(samples) < MIN_AUDIO_SECONDS * SAMPLE_RATE:
        seconds = len(samples) / SAMPLE_RATE
        raise UserError(f"{path} has only {seconds:.1f} s of audio. Give a song of {MIN_AUDIO_SECONDS} s or more.")
    if np.ptp(samples) < 2 * _SILENCE_AMPLITUDE:
        raise UserError(f"{path} is silent, so there is nothing to chart. Give a recording of music.")
    return samples


def read_tags(path: Path) -> dict[str, str]:
    """Return tags such as `title` and `artist`, by lower-case name. A tag that is not UTF-8 is omitted."""
    with _open_audio(path) as container:
        tags = container.streams.audio[0].metadata | container.metadata
    return {name.lower(): text for name, text in tags.items() if not _UNDECODED_BYTE.search(text)}


def get_playable_suffix(path: Path) -> str | None:
    """Return `.mp3` or `.ogg` if osu! supports the container and codec of `path`, regardless of its extension."""
    with _open_audio(path) as container:
        return _PLAYABLE_SUFFIXES.get(
            (container.format.name, container.streams.audio[0].codec_context.codec.canonical_name)
        )


def encode_mp3(path: Path) -> bytes:
    """Return `path` as MP3. The header records the encoder delay, so the decoded timing equals the original's."""
    content = io.BytesIO()
    with _open_audio(path) as source, av.open(content, "w", "mp3") as target:
        options = {"compression_level": "7"}  # faster than the default
        stream = target.add_stream("libmp3lame", _MP3_RATE, options, layout="stereo", bit_rate=192_000)
        # Flushing can overflow LAME's buffer at this bit rate, so silence pushes the last frames out instead.
        silence = build_audio_frame(np.zeros((2 * _MP3_RATE, 2), np.float32), _MP3_RATE)
        for frame in _resample_frames(chain(_decode_frames(source, path), [silence]), "fltp", "stereo", _MP3_RATE):
            target.mux(stream.encode(frame))
    return content.getvalue()


def build_audio_frame(stereo: np.ndarray, rate: int) -> av.AudioFrame:
    """Wrap `stereo`, which is float32 [samples, 2]."""
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(stereo).reshape(1, -1), "flt", "stereo")
    frame.sample_rate = rate
    return frame


def convert_to_mono(frames: Iterable[av.AudioFrame]) -> np.ndarray:
    chunks = [frame.to_ndarray()[0] for frame in _resample_frames(frames, "flt", "mono", SAMPLE_RATE)]
    return np.concatenate([np.zeros(0, np.float32), *chunks])


def _resample_frames(
    frames: Iterable[av.AudioFrame], sample_format: str, layout: str, rate: int
) -> Iterator[av.AudioFrame]:
    # Concatenated files can change format, layout or sample rate mid-stream.
    for _, group in groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)):
        resampler = av.AudioResampler(sample_format, layout, rate, rate)
        for frame in chain(group, [None]):
            for resampled in resampler.resample(frame):
                resampled.pts = None
                yield resampled


@contextmanager
def _open_audio(path: Path) -> Generator[InputContainer]:
    if not path.is_file():
        cause = "it is a directory" if path.is_dir() else "there is no such file"
        raise UserError(f"Cannot read {path}: {cause}. Give a WAV, MP3, OGG or FLAC file.")
    try:
        container = av.open(f"file:{path}")
    except PermissionError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    except av.FFmpegError as error:
        raise UserError(f"{path} is not audio, or is damaged. Give a WAV, MP3, OGG or FLAC file.") from error
    with container:
        if not container.streams.audio or container.streams.audio[0].codec_context is None:
            raise UserError(f"{path} has no audio in it. Give a WAV, MP3, OGG or FLAC file.")
        yield container


def _decode_frames(container: InputContainer, path: Path) -> Iterator[av.AudioFrame]:
    seconds = 0.0
    with suppress(av.FFmpegError):  # a truncated file is decoded up to the truncation
        for packet in container.demux(audio=0):
            with suppress(av.InvalidDataError):  # skip a corrupt packet, as players do
                for frame in packet.decode():
                    assert isinstance(frame, av.AudioFrame)
                    seconds += frame.samples / frame.sample_rate
                    frame.pts = None
                    yield frame
            if seconds > MAX_AUDIO_SECONDS:
                raise UserError(f"{path} is over an hour long. Cut it into songs, and chart each.")
