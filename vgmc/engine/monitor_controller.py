"""The engine's side of the monitor."""

import threading
from collections.abc import Sequence

from vgmc.engine.workers.messages import MonitorInit, MonitorReady, MonitorRequest, PlayEvents, SetStyle, SetVolume
from vgmc.engine.workers.supervisor import WorkerSupervisor
from vgmc.perform.events import Event, MidiEvent
from vgmc.settings.parameters import Settings
from vgmc.vision.source import parse_source

_HEARTBEAT_TIMEOUT_SECONDS = 3.0


class MonitorController:
    """`monitor: auto` is resolved once, at launch, so that a later source or preset never doubles a DAW's sound."""

    def __init__(self, settings: Settings, lock: threading.RLock) -> None:
        is_routed = settings.midi_out or any(track_settings.port for track_settings in settings.tracks.values())
        self._is_auto_on = parse_source(settings.source).kind == "demo" and not is_routed
        self._settings = settings
        self._is_ready = False
        self.worker: WorkerSupervisor[MonitorInit | MonitorRequest, MonitorReady] = WorkerSupervisor(
            "monitor",
            lock,
            on_start=self._initialize_worker,
            on_message=self._handle_ready,
            heartbeat_timeout_seconds=_HEARTBEAT_TIMEOUT_SECONDS,
        )

    @property
    def is_on(self) -> bool:
        return self._is_auto_on if self._settings.monitor is None else self._settings.monitor

    def configure(self, settings: Settings) -> None:
        previous = self._settings
        self._settings = settings
        requires_restart = (previous.monitor_device, previous.soundfont) != (
            settings.monitor_device,
            settings.soundfont,
        )
        if not self.is_on:
            self.worker.stop()
            self.worker.error = None
        elif requires_restart or not self.worker.is_started:
            self.worker.start()
        elif (previous.monitor_volume, previous.style) != (settings.monitor_volume, settings.style):
            self.worker.send(SetVolume(settings.monitor_volume))
            self.worker.send(SetStyle(settings.style))

    def play(self, events: Sequence[Event]) -> None:
        if self._is_ready and (midi_events := [event for event in events if isinstance(event, MidiEvent)]):
            self.worker.send(PlayEvents(midi_events))

    def _initialize_worker(self) -> None:
        self._is_ready = False
        self.worker.send(MonitorInit(self._settings.monitor_device, self._settings.soundfont, self._settings.style))
        self.worker.send(SetVolume(self._settings.monitor_volume))

    def _handle_ready(self, _: MonitorReady) -> None:
        self._is_ready = True
        self.worker.error = None
