"""The engine's side of the source: it feeds the mood pipeline from the vision worker, a curve or OSC."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import assert_never

from vgmc.engine.state import PlaybackState, SourceState
from vgmc.engine.workers.messages import (
    AddExample,
    PlayEvents,
    Seek,
    VisionConfig,
    VisionError,
    VisionReport,
    VisionRequest,
    VisionResponse,
)
from vgmc.engine.workers.supervisor import WorkerSupervisor
from vgmc.errors import UserError
from vgmc.models.store import find_vision_model
from vgmc.mood.curve import Cue, Curve
from vgmc.mood.pipeline import MoodPipeline
from vgmc.mood.playable_curve import resize_curve
from vgmc.mood.types import LabelledExample, Mood
from vgmc.perform.events import Event, MidiEvent
from vgmc.pipeline.configs import build_vision_settings
from vgmc.pipeline.cue_sheet import load_cue_sheet
from vgmc.settings.parameters import Settings
from vgmc.vision.source import Source, parse_source, validate_source

_HEARTBEAT_TIMEOUT_SECONDS = 15.0  # opening a camera or a large model is slow; the mood stays constant meanwhile
_OSC_TIMEOUT_SECONDS = 3.0


@dataclass(frozen=True)
class LoadedSource:
    source: Source
    curve: Curve | None = None
    notices: tuple[str, ...] = ()  # about the curve

    @property
    def is_recorded(self) -> bool:
        """Whether it has a start and an end, and therefore starts and stops with the music."""
        return self.source.kind in ("file", "curve")


def load_source(settings: Settings) -> LoadedSource:
    """Probe `settings.source`, and read it if it is a curve. Raises UserError if it cannot be played."""
    source = parse_source(settings.source)
    validate_source(source)
    if source.is_video:
        find_vision_model(settings.vision)
    if source.kind != "curve":
        return LoadedSource(source)
    notices: list[str] = []
    curve = load_cue_sheet(source.path, settings, notices.append)
    return LoadedSource(source, resize_curve(curve, curve.end_seconds), tuple(notices))


class SourceController:
    """`on_reading` is called after each input to `mood_pipeline`. Call every method with `lock` held."""

    def __init__(
        self,
        settings: Settings,
        lock: threading.RLock,
        mood_pipeline: MoodPipeline,
        *,
        get_playback: Callable[[], PlaybackState],
        on_reading: Callable[[], None],
        on_cue: Callable[[Cue], None],
        on_example: Callable[[LabelledExample], None],
        on_error: Callable[[str], None],
    ) -> None:
        self.worker: WorkerSupervisor[VisionRequest, VisionResponse] = WorkerSupervisor(
            "vision",
            lock,
            on_start=self._initialize_worker,
            on_message=self._handle_response,
            heartbeat_timeout_seconds=_HEARTBEAT_TIMEOUT_SECONDS,
        )
        self.is_recorded = False
        self._settings = settings
        self._mood_pipeline = mood_pipeline
        self._get_playback = get_playback
        self._on_reading = on_reading
        self._on_cue = on_cue
        self._cue = Cue()  # of the latest row
        self._initial_values: dict[str, str] = {}  # of the parameters that the curve sets
        self._on_example = on_example
        self._on_error = on_error
        self._source = parse_source("none")
        self._curve: Curve | None = None
        self._state = SourceState()  # without `paused`, which the transport owns
        self._thumbnail_size: tuple[int, int] | None = None
        self._status = ""
        self._seek_count = 0
        self._advanced_seconds = self._remote_reading_seconds = time.perf_counter()

    @property
    def state(self) -> SourceState:
        return replace(self._state, paused=self._is_paused)

    @property
    def is_video(self) -> bool:
        return self._source.is_video

    @property
    def is_finished(self) -> bool:
        return self.is_recorded and self._state.ended

    @property
    def remaining_seconds(self) -> float:
        """The time until the source ends: infinite if it is live, paused or repeating."""
        if not self.is_recorded or self._settings.repeat or self._is_paused:
            return math.inf
        return 0.0 if self._state.ended else max(0.0, (self._state.duration or math.inf) - self._state.seconds)

    @property
    def warning(self) -> str | None:
        if self._source.kind == "osc" and self._advanced_seconds - self._remote_reading_seconds > _OSC_TIMEOUT_SECONDS:
            return "No /vgmc/video/va is arriving. Point the other vgmc's --osc-out at this one's --osc-in."
        return self.worker.error or self._status

    @property
    def _is_paused(self) -> bool:
        return self._get_playback().is_source_paused

    def open(self, loaded: LoadedSource) -> None:
        self._source = loaded.source
        self._curve = loaded.curve
        self.is_recorded = loaded.is_recorded
        self._state = SourceState(label=self._source.label, duration=self._curve.seconds if self._curve else None)
        self._status = ""
        self.worker.error = None
        self._advanced_seconds = self._remote_reading_seconds = time.perf_counter()
        self._mood_pipeline.reset_source()
        if self.is_video:
            self.worker.start()
        else:
            self.worker.stop()
        self._send_cue(Cue())
        if self._curve:
            names = {name for point in self._curve.points for name, _ in point.cue.values}
            self._initial_values = {name: self._settings.format_value(name) for name in names}
            self.seek(0.0)

    def configure(self, settings: Settings) -> None:
        previous_config = self._build_config()
        self._settings = settings
        if self._build_config() != previous_config:
            self.update_worker()

    def update_worker(self) -> None:
        self.worker.send(self._build_config())

    def set_thumbnail_size(self, size: tuple[int, int] | None) -> None:
        self._thumbnail_size = size
        self.update_worker()

    def seek(self, seconds: float) -> None:
        if self._source.kind not in ("file", "demo", "curve"):
            raise UserError(f"Cannot seek in {self._source.label}: only files and the demo are seekable.")
        seconds = max(0.0, min(seconds, self._state.duration or seconds))
        self._state = replace(self._state, seconds=seconds, ended=False)
        if self._curve:
            points = self._curve.get_points_between(-1.0, seconds)
            values = self._initial_values | dict(item for point in points for item in point.cue.values)
            is_silent = points and points[-1].cue.event == "silence"
            self._send_cue(Cue("silence" if is_silent else None, values=tuple(sorted(values.items()))))
            changes = [point for point in points if point.change]
            self._mood_pipeline.set_curve_point(replace(changes[-1] if changes else self._curve.points[0], change=True))
            self._mood_pipeline.set_curve_point(self._curve.at(seconds))
        else:
            self._seek_count += 1
            self.worker.send(Seek(seconds))

    def request_example(self, mood: Mood) -> None:
        """Label the current frame with `mood`. The result goes to `on_example` or `on_error`."""
        if not self.is_video:
            raise UserError(f"There is no frame to teach while the source is {self._source.label}. Choose a video.")
        self.worker.send(AddExample(mood))

    def add_remote_reading(self, mood: Mood) -> None:
        """Add another vgmc's calibrated `mood`, if the source is `osc`."""
        if self._source.kind == "osc" and not self._is_paused:
            self._remote_reading_seconds = time.perf_counter()
            self._mood_pipeline.add_reading(mood, self._remote_reading_seconds, calibrate=False)
            self._on_reading()

    def report_music(self, events: Sequence[Event]) -> None:
        """Pass the notes in `events` to the worker, while it analyses sound, for its feedback guard."""
        notes = [event for event in events if isinstance(event, MidiEvent) and event.kind != "control"]
        if notes and self._state.sound is not None:
            self.worker.send(PlayEvents(notes))

    def advance(self, now_seconds: float) -> None:
        """Play a curve up to `now_seconds`."""
        elapsed_seconds = min(1.0, now_seconds - self._advanced_seconds)
        self._advanced_seconds = now_seconds
        if not self._curve or self._is_paused:
            return
        curve_seconds = min(self._curve.seconds, self._state.seconds + elapsed_seconds)
        points = self._curve.get_points_between(self._state.seconds, curve_seconds)
        for point in points:
            self._mood_pipeline.set_curve_point(point)
            self._send_cue(point.cue)
        self._state = replace(self._state, seconds=curve_seconds, ended=curve_seconds == self._curve.seconds)
        if self._state.ended and self._settings.repeat:
            self.seek(0.0)
        if points:
            self._on_reading()

    def _send_cue(self, cue: Cue) -> None:
        """Pass `cue` to `on_cue`. An empty one is passed only if it ends a silence."""
        if cue or self._cue.event == "silence":
            self._on_cue(cue)
        self._cue = cue

    def _build_config(self) -> VisionConfig:
        return VisionConfig(
            source=self._source,
            settings=build_vision_settings(self._settings, loop=self._settings.repeat),
            is_paused=self._is_paused,
            thumbnail_size=self._thumbnail_size,
        )

    def _initialize_worker(self) -> None:
        self._seek_count = 0
        self.update_worker()
        if self._source.kind == "file" and self._state.seconds:
            self.seek(self._state.seconds)

    def _handle_response(self, response: VisionResponse) -> None:
        match response:
            case VisionReport():
                self._handle_report(response)
            case LabelledExample():
                self._on_example(response)
            case VisionError(text):
                self._on_error(text)
            case _:
                assert_never(response)

    def _handle_report(self, report: VisionReport) -> None:
        if report.seek_count < self._seek_count:
            return  # the reading predates the last seek
        reading = report.reading
        self._status = reading.status
        self.worker.error = None
        if report.estimator_name != self._state.estimator:
            self._mood_pipeline.reset_calibration()
        self._state = replace(
            self._state,
            seconds=reading.seconds,
            duration=reading.duration,
            ended=reading.ended,
            motion=reading.motion,
            sound=reading.sound,
            estimator=report.estimator_name,
            thumbnail=reading.thumbnail,
        )
        if reading.mood is not None:
            self._mood_pipeline.add_reading(reading.mood, time.perf_counter(), example_weight=reading.example_weight)
            self._on_reading()
