"""The sound that a live analysis measures: a file's track, a stream's, or an input device."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import av
import numpy as np

from vgmc.audio.arousal_model import ANALYSIS_RATE, WINDOW_SECONDS
from vgmc.audio.feedback_guard import FeedbackGuard
from vgmc.audio.sound_analysis import SoundMeter
from vgmc.audio.track_decoder import PacketDecoder, TrackReader
from vgmc.errors import UserError
from vgmc.perform.events import MidiEvent
from vgmc.vision.source import Source

if TYPE_CHECKING:
    import miniaudio

_STALE_SECONDS = 2.0
_RETRY_SECONDS = 3.0
_MAX_BUFFERED_BLOCKS = 200


class LiveSoundAnalyzer:
    """Measures the sound that the parameter `audio` selects for `source`."""

    def __init__(self, source: Source, audio: str, clock: Callable[[], float]) -> None:
        self.audio = audio
        self._clock = clock
        self._input: _SoundInput
        if audio not in ("auto", "off"):
            self._input = _DeviceInput(audio, clock)
        elif audio == "auto" and source.kind == "file":
            self._input = _FileInput(source.path)
        elif audio == "auto" and source.kind == "stream":
            self._input = _StreamInput(clock)
        else:
            self._input = _SoundInput()
        # A stream may come from a camera whose microphone is in the room with the music.
        self._guard = FeedbackGuard() if isinstance(self._input, _BufferedInput) else None
        self._meter = SoundMeter(self._guard)

    @property
    def status(self) -> str:
        """An error and its suggested fix, or empty."""
        return self._input.status

    def measure_offset(self, source_seconds: float) -> float | None:
        """Return the arousal offset at the position `source_seconds`, or None if there is no audio to measure."""
        samples = self._input.read_samples(source_seconds)
        return None if samples is None else self._meter.update(samples, self._clock())

    def add_music_events(self, events: Iterable[MidiEvent]) -> None:
        if self._guard:
            self._guard.add_events(events)

    def add_stream_packet(self, packet: av.Packet) -> None:
        """Receive an audio `packet` of the source, on its decoding thread."""
        if isinstance(self._input, _StreamInput):
            self._input.add_packet(packet)

    def close(self) -> None:
        self._input.close()


class _SoundInput:
    """An input with no audio."""

    status = ""

    def read_samples(self, source_seconds: float) -> np.ndarray | None:
        """Return the samples since the last call, or None if there is no audio."""
        return None

    def close(self) -> None:
        """Release the file or device."""


class _FileInput(_SoundInput):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._reader = TrackReader(path)
        self._has_track = self._reader.has_track
        self._seconds = 0.0

    def read_samples(self, source_seconds: float) -> np.ndarray | None:
        if not self._has_track:
            return None
        if not 0 <= source_seconds - self._seconds <= _STALE_SECONDS:  # the file has looped, or seeked
            self._reader.close()
            self._reader = TrackReader(self._path, max(0.0, source_seconds - WINDOW_SECONDS))
        self._seconds = source_seconds
        return self._reader.read_until(source_seconds)

    def close(self) -> None:
        self._reader.close()


class _BufferedInput(_SoundInput):
    """An input that another thread fills."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._blocks: deque[np.ndarray] = deque(maxlen=_MAX_BUFFERED_BLOCKS)
        self._arrival_seconds = -math.inf

    def read_samples(self, source_seconds: float) -> np.ndarray | None:
        blocks = [self._blocks.popleft() for _ in range(len(self._blocks))]
        is_stale = self._clock() - self._arrival_seconds > _STALE_SECONDS
        return None if is_stale else np.concatenate([np.zeros(0, np.float32), *blocks])

    def _add_samples(self, samples: np.ndarray) -> None:
        self._blocks.append(samples)
        self._arrival_seconds = self._clock()


class _StreamInput(_BufferedInput):
    def __init__(self, clock: Callable[[], float]) -> None:
        super().__init__(clock)
        self._decoder = PacketDecoder()

    def add_packet(self, packet: av.Packet) -> None:
        self._add_samples(self._decoder.decode_packet(packet))


class _DeviceInput(_BufferedInput):
    """The input device whose name matches `query`. While it is missing or delivers nothing, it is opened again."""

    def __init__(self, query: str, clock: Callable[[], float]) -> None:
        super().__init__(clock)
        self._query = query
        self._device: miniaudio.CaptureDevice | None = None
        self._retry_seconds = -math.inf

    def read_samples(self, source_seconds: float) -> np.ndarray | None:
        from vgmc.audio.input_device import start_capture  # miniaudio loads only if a device is named

        samples = super().read_samples(source_seconds)
        if samples is not None:
            self.status = ""
        elif self._clock() >= self._retry_seconds:
            if self._device:
                self.status = f"The audio input {self._query!r} delivers no sound. Check that it is plugged in."
            self.close()
            try:
                self._device = start_capture(self._query, ANALYSIS_RATE, self._add_samples)
            except UserError as error:
                self.status = str(error)
            self._retry_seconds = self._clock() + _RETRY_SECONDS
        return samples

    def close(self) -> None:
        if self._device:
            self._device.close()
        self._device = None
