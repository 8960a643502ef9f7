"""Real-time analysis of a source."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Self

import av

from vgmc.errors import UserError
from vgmc.models.store import find_vision_model
from vgmc.mood.types import READINGS_PER_SECOND, LabelledExample, Mood
from vgmc.perform.events import MidiEvent
from vgmc.vision.few_shot import create_example
from vgmc.vision.frame import resize
from vgmc.vision.frame_analyzer import FrameAnalyzer
from vgmc.vision.inputs.frame_sources import Clock, FileFrameSource, FrameSource, PolledFrameSource, ThreadedFrameSource
from vgmc.vision.live_sound import LiveSoundAnalyzer
from vgmc.vision.source import Source
from vgmc.vision.types import Reading, VisionSettings

_MODEL_POLL_INTERVAL_SECONDS = 2.0


class LiveAnalyzer:
    """Yields ten readings a second from a video `source`. Use it from one thread, the main one on macOS.

    An invalid file or model raises UserError at once. A live source that is absent or lost never raises: its readings
    have a status and no mood while it reconnects. Readings continue after a file's end, with `ended` set.
    """

    def __init__(
        self,
        source: Source,
        settings: VisionSettings,
        clock: Clock = time.perf_counter,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self.source = source
        self.thumbnail_size: tuple[int, int] | None = None
        """The (width, height) that each reading's thumbnail fits in, or None for no thumbnails."""
        self._analyzer = FrameAnalyzer(settings, is_still=source.kind == "image")
        self._sound = LiveSoundAnalyzer(source, settings.audio, clock)
        self._sound_offset: float | None = None
        self._frame_source = _open_frame_source(
            source, clock, lambda: self.settings.ca_file, lambda packet: self._sound.add_stream_packet(packet)
        )
        self._clock = clock
        self._sleep = sleep
        self._due_seconds = clock()
        self._is_paused = False
        self._model_poll_seconds = clock()
        self._auto_model_name = self.estimator_name

    @property
    def settings(self) -> VisionSettings:
        return self._analyzer.settings

    @property
    def estimator_name(self) -> str:
        """The name of the loaded model, with `auto` resolved."""
        return self._analyzer.estimator.name

    def read(self) -> Reading:
        """Block until the next reading is due, and return it."""
        self._sleep(max(0.0, self._due_seconds - self._clock()))
        now = self._clock()
        interval = 1 / READINGS_PER_SECOND
        self._due_seconds = interval + (
            self._due_seconds if now - self._due_seconds < interval else now
        )  # missed readings are dropped
        frame_source = self._frame_source
        if not self._is_paused:
            frame_source.advance()
            if frame_source.ended and (self.settings.loop or self.source.kind == "demo"):
                frame_source.seek(0.0)
            if not frame_source.ended:
                self._sound_offset = self._sound.measure_offset(frame_source.seconds)
        reading = self._analyzer.analyze_frame(
            frame_source.frame, frame_source.seconds, is_playing=not (self._is_paused or frame_source.ended)
        )
        reading = replace(
            reading.add_sound(self._sound_offset),
            duration=frame_source.duration,
            ended=frame_source.ended,
            status=frame_source.status or reading.status or self._sound.status,
        )
        image = self._analyzer.image
        if self.thumbnail_size is None or image is None:
            return reading
        height, width = image.shape[:2]
        scale = min(self.thumbnail_size[0] / width, self.thumbnail_size[1] / height)
        return replace(reading, thumbnail=resize(image, (max(1, round(width * scale)), max(1, round(height * scale)))))

    def pause(self, paused: bool = True) -> None:
        """Freeze or resume. A file resumes where it paused, and a live source at the present."""
        if self._is_paused and not paused:
            self._frame_source.resume()
        self._is_paused = paused

    def seek(self, seconds: float) -> None:
        """Jump to `seconds` in a file or the demo. Other sources ignore it."""
        if isinstance(self._frame_source, FileFrameSource):
            self._frame_source.seek(seconds)
            self._analyzer.reset()

    def configure(self, settings: VisionSettings) -> None:
        """Change the estimator, region, looping, examples or audio without reopening the source."""
        self._analyzer.configure(settings)
        if settings.audio != self._sound.audio:
            self._sound.close()
            self._sound = LiveSoundAnalyzer(self.source, settings.audio, self._clock)
            self._sound_offset = None

    def add_music_events(self, events: Iterable[MidiEvent]) -> None:
        """Report the MIDI `events` that vgmc has sent, so that their sound at the input does not move the arousal."""
        self._sound.add_music_events(events)

    def poll_installed_models(self) -> None:
        """With `vision: auto`, switch to a model that was installed meanwhile. A damaged one raises UserError once."""
        if self.settings.vision != "auto" or self._clock() < self._model_poll_seconds + _MODEL_POLL_INTERVAL_SECONDS:
            return
        self._model_poll_seconds = self._clock()
        if (name := find_vision_model("auto").name) != self._auto_model_name:
            self._auto_model_name = name
            self.configure(self.settings)

    def add_example(self, mood: Mood) -> LabelledExample:
        """Label the current frame with `mood`, from the next reading on. Returns the example, for storing."""
        if self._analyzer.image is None or self._analyzer.is_blank:
            raise UserError("There is no frame to teach. Wait until the scene is visible.")
        example = create_example(self._analyzer.image, mood)
        self.configure(replace(self.settings, examples=(*self.settings.examples, example)))
        return example

    def close(self) -> None:
        self._frame_source.close()
        self._sound.close()

    def __iter__(self) -> Iterator[Reading]:
        while True:
            yield self.read()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _open_frame_source(
    source: Source, clock: Clock, get_ca_file: Callable[[], str | None], on_audio_packet: Callable[[av.Packet], None]
) -> FrameSource:
    """Open `source`, importing only the library that it needs. A stream calls `get_ca_file` at each connection."""
    if source.kind == "camera":
        from vgmc.vision.inputs.camera import iter_camera_frames, refresh_cameras

        return ThreadedFrameSource(
            lambda: iter_camera_frames(source.target),
            source.label,
            clock,
            connect_on_caller=True,
            on_missing=refresh_cameras,
        )
    if source.kind == "screen":
        from vgmc.vision.inputs.screen import iter_screen_frames

        return PolledFrameSource(lambda: iter_screen_frames(int(source.target)), clock)
    if source.kind == "demo":
        from vgmc.vision.inputs.demo import Demo

        return FileFrameSource(Demo(), clock)

    from vgmc.vision.inputs.decoder import VideoFile, iter_stream_frames

    if source.kind == "stream":
        return ThreadedFrameSource(
            lambda: iter_stream_frames(source.target, source.label, get_ca_file(), on_audio_packet), source.label, clock
        )
    video = VideoFile(source.path)
    return FrameSource(video.first_frame, clock) if source.kind == "image" else FileFrameSource(video, clock)
