"""Decodes a file's or a stream's audio to the mono signal that `FeatureExtractor` takes."""

from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from vgmc.audio.arousal_model import ANALYSIS_RATE

_TIMESTAMP_TOLERANCE_SECONDS = 0.1
_MAX_GAP_SECONDS = 30.0  # a larger jump is a discontinuity of the timestamps, as between joined recordings


def list_audio_streams(source: InputContainer) -> list[av.AudioStream]:
    """Return the decodable audio streams, starting with the one that a player selects."""
    streams = [stream for stream in source.streams.audio if stream.codec_context is not None]
    return sorted(streams, key=lambda stream: not stream.disposition & Disposition.default)


class PacketDecoder:
    """Decodes audio packets to mono at `ANALYSIS_RATE`, also when their format changes."""

    def __init__(self) -> None:
        self._input_format: tuple[str, str, int] | None = None
        self._resampler = av.AudioResampler()

    def decode_packet(self, packet: av.Packet) -> np.ndarray:
        """Return the samples of `packet`. A corrupt one has none."""
        blocks = [np.zeros(0, np.float32)]
        with suppress(av.FFmpegError):
            for frame in packet.decode():
                input_format = (frame.format.name, frame.layout.name, frame.sample_rate)
                if input_format != self._input_format:
                    self._input_format = input_format
                    self._resampler = av.AudioResampler("flt", "mono", ANALYSIS_RATE)
                blocks += (resampled.to_ndarray()[0] for resampled in self._resampler.resample(frame))
        return np.concatenate(blocks)


def iter_track_blocks(path: Path, start_seconds: float = 0.0) -> Generator[tuple[float, np.ndarray]]:
    """Yield (seconds, samples) of the default audio track of `path`, from at or before `start_seconds`.

    It yields nothing if there is no such track, and stops where the file is damaged or removed.
    """
    with suppress(av.FFmpegError, OSError), av.open(f"file:{path}") as container:
        if not (streams := list_audio_streams(container)):
            return
        for stream in container.streams:
            if stream.index != streams[0].index:
                stream.discard = av.stream.Discard.all
        origin_seconds = (container.start_time or 0) / av.time_base
        if start_seconds > 0:
            with suppress(av.FFmpegError):
                container.seek(round((origin_seconds + start_seconds) * av.time_base))
        decoder = PacketDecoder()
        next_seconds = None
        for packet in container.demux(streams[0]):
            samples = decoder.decode_packet(packet)
            seconds = next_seconds or 0.0
            if packet.pts is not None:
                timestamp_seconds = float(packet.pts * packet.time_base) - origin_seconds
                gap_seconds = timestamp_seconds - seconds
                if next_seconds is None or _TIMESTAMP_TOLERANCE_SECONDS < gap_seconds < _MAX_GAP_SECONDS:
                    seconds = timestamp_seconds
            next_seconds = seconds + len(samples) / ANALYSIS_RATE
            yield seconds, samples


class TrackReader:
    """Reads the audio track of `path` forward from `start_seconds`. Where it has no audio, it reads as silence."""

    def __init__(self, path: Path, start_seconds: float = 0.0) -> None:
        self._blocks = iter_track_blocks(path, start_seconds)
        self._block = next(self._blocks, None)
        self._position = round(start_seconds * ANALYSIS_RATE)
        self.has_track = self._block is not None

    def read_until(self, seconds: float) -> np.ndarray:
        """Return the samples from the previous call's `seconds` to this one's."""
        start = self._position
        self._position = stop = max(start, round(seconds * ANALYSIS_RATE))
        output = np.zeros(stop - start, np.float32)
        while self._block:
            block_seconds, samples = self._block
            offset = round(block_seconds * ANALYSIS_RATE) - start
            overlap = samples[max(0, -offset) : max(0, len(output) - offset)]
            output[max(0, offset) : max(0, offset) + len(overlap)] = overlap
            if offset + len(samples) > len(output):
                break
            self._block = next(self._blocks, None)
        return output

    def close(self) -> None:
        self._blocks.close()
