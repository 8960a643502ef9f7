"""The one owner of the playback state: play, stop, pause, loop and the ending."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from vgmc.engine.music_controller import MusicController
from vgmc.engine.schedule import PlaybackSchedule, ScheduleEvent, is_open
from vgmc.engine.source_controller import LoadedSource, SourceController
from vgmc.engine.state import PlaybackState
from vgmc.engine.workers.messages import Play, Stop
from vgmc.mood.pipeline import MoodState
from vgmc.mood.types import Mood
from vgmc.perform.events import Event, FinishedEvent
from vgmc.settings.parameters import Settings

_CADENCE_BARS = 3  # the composer is told of an ending this far ahead
_MAX_DRIFT_BEATS = 0.75
_MIN_CADENCED_SECONDS = 15.0  # a shorter duration would consist only of the cadence


class Transport:
    """`music` and `source` read `state`, and only this class replaces it. Call every method with the engine's lock."""

    def __init__(
        self, settings: Settings, music: MusicController, source: SourceController, duration_seconds: float | None
    ) -> None:
        self.state = PlaybackState()
        self._settings = settings
        self._music = music
        self._source = source
        self._duration_seconds = duration_seconds or math.inf
        self._exit_seconds = time.perf_counter() + self._duration_seconds
        self._planned_end_beat: float | None = None
        self._schedule = PlaybackSchedule()

    @property
    def remaining_seconds(self) -> float:
        """The time until the end of `duration_seconds`."""
        return self._exit_seconds - time.perf_counter()

    @property
    def is_waiting_for_sync(self) -> bool:
        status = self._music.sync_status
        return self._settings.sync != "internal" and not (status and status.state == "playing")

    def start(self, *, is_paused: bool) -> None:
        """Set the initial state, before the workers start."""
        self.state = PlaybackState(is_playing=not is_paused and is_open(self._settings, datetime.now()))

    def configure(self, settings: Settings, new_source: LoadedSource | None) -> None:
        is_new_sync = settings.sync != self._settings.sync
        self._settings = settings
        if new_source:
            if self._source.is_finished:  # the music stopped because the source ended, not at the user's request
                self._start_music()
            is_stopped = self.is_waiting_for_sync or not self.state.is_playing
            self.state = replace(self.state, is_source_paused=is_stopped and new_source.is_recorded)
            self._source.open(new_source)
        elif is_new_sync and self._source.is_recorded and self.state.is_playing:
            self.pause_source(self.is_waiting_for_sync)

    def play(self) -> None:
        if self._source.is_finished:
            self._source.seek(0.0)
        self.pause_source(self.is_waiting_for_sync and self._source.is_recorded)
        self._start_music()

    def stop(self) -> None:
        self._stop_music()
        self.pause_source(self._source.is_recorded)

    def end(self) -> None:
        """Play a cadence as soon as possible, and then stop."""
        self._set_end_beat(self._music.position.beat if self.state.is_playing else None)

    def pause_source(self, is_paused: bool) -> None:
        self.state = replace(self.state, is_source_paused=is_paused)
        self._source.update_worker()

    def set_looping(self, is_looping: bool) -> None:
        self.state = replace(self.state, is_looping=is_looping and self.state.end_beat is None)
        self._music.update_composer()

    def follow_external(self, is_playing: bool) -> None:
        """Start or pause a recorded source with the external transport."""
        if is_playing:
            self.play()
        elif self._source.is_recorded:
            self.pause_source(True)

    def handle_events(self, events: Sequence[Event]) -> None:
        if self.state.end_beat is not None and any(isinstance(event, FinishedEvent) for event in events):
            self._stop_music()

    def plan_ending(self) -> None:
        """Request, move or cancel the cadence for the end of the source or of the duration."""
        position = self._music.position
        bar_beats = position.bar.metre.beats if position.bar else 4.0
        remaining_beats = self._source.remaining_seconds * position.bpm / 60
        if self._duration_seconds >= _MIN_CADENCED_SECONDS:
            # The duration is a hard limit, and a cadence may last until the next bar line.
            remaining_beats = min(remaining_beats, self.remaining_seconds * position.bpm / 60 - bar_beats)
        end_beat = position.beat + max(0.0, remaining_beats)
        if self.state.end_beat is None:
            is_due = remaining_beats <= _CADENCE_BARS * bar_beats
        elif self.state.end_beat != self._planned_end_beat:  # set by `end`, which takes precedence
            return
        elif remaining_beats > 2 * _CADENCE_BARS * bar_beats:  # after a seek, a pause or a new source
            self._set_end_beat(None)
            return
        else:  # the tempo may have changed
            is_due = min(remaining_beats, abs(end_beat - self.state.end_beat)) > _MAX_DRIFT_BEATS
        if is_due and position.running and self.state.is_playing:
            self._planned_end_beat = end_beat
            self._set_end_beat(end_beat)

    def poll_schedule(self, now_seconds: float, mood: MoodState) -> ScheduleEvent | None:
        """Play or end as `hours` and `idle` require, and return the event that caused it."""
        external_mood = mood.expression
        if self._source.is_video:  # the reading of a still scene drifts with the light
            external_mood = Mood(*(value or 0.0 for value in mood.manual))
        event = self._schedule.update(
            self._settings,
            local_time=datetime.now(),
            seconds=now_seconds,
            is_playing=self.state.is_playing,
            motion=0.0 if self.state.is_source_paused else self._source.state.motion,
            mood=external_mood,
        )
        if event and event.starts_playback:
            self.play()
        elif event:
            self.end()
        return event

    def _start_music(self) -> None:
        self.state = replace(self.state, is_playing=True)
        self._set_end_beat(None)
        self._music.player.send(Play())

    def _stop_music(self) -> None:
        self.state = replace(self.state, is_playing=False)
        self._music.player.send(Stop())
        self._set_end_beat(None)

    def _set_end_beat(self, beat: float | None) -> None:
        self.state = replace(self.state, end_beat=beat, is_looping=self.state.is_looping and beat is None)
        self._music.update_composer()
