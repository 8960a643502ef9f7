"""Opening hours and the idle timeout of an installation. It reads no clock."""

import math
from datetime import datetime
from enum import Enum

from vgmc.mood.types import Mood
from vgmc.settings.parameters import Settings

_MIN_MOTION = 0.05
_MIN_MOOD_STEP = 0.1


class ScheduleEvent(Enum):
    OPENED = "It is opening time, so the music plays."
    CLOSED = "It is outside the opening hours, so the music stops."
    IDLE = "Nothing has moved for the idle time, so the music stops."
    ACTIVE = "Motion was detected, so the music plays."

    @property
    def starts_playback(self) -> bool:
        return self in (ScheduleEvent.OPENED, ScheduleEvent.ACTIVE)


class PlaybackSchedule:
    """Emits an event only on a transition, so that a manual `play` or `stop` lasts until the next one."""

    def __init__(self) -> None:
        self._is_open = True
        self._is_idle = False
        self._activity_seconds = -math.inf
        self._was_playing = False
        self._mood = Mood()

    def update(
        self, settings: Settings, *, local_time: datetime, seconds: float, is_playing: bool, motion: float, mood: Mood
    ) -> ScheduleEvent | None:
        """Return the transition that is due, if any. `mood` is that of a controller, a curve or another vgmc."""
        has_mood_changed = (
            math.dist((mood.valence, mood.arousal), (self._mood.valence, self._mood.arousal)) > _MIN_MOOD_STEP
        )
        is_active = has_mood_changed or motion > _MIN_MOTION
        has_started = is_playing and not self._was_playing
        self._was_playing = is_playing
        if is_active or has_started:
            self._activity_seconds = seconds
            self._mood = mood
        was_open = self._is_open
        self._is_open = is_open(settings, local_time)
        if self._is_open != was_open:
            self._is_idle = False
            self._activity_seconds = seconds
            return ScheduleEvent.OPENED if self._is_open else ScheduleEvent.CLOSED
        is_idle = settings.idle is not None and seconds - self._activity_seconds > settings.idle
        if self._is_idle and not is_idle:
            self._is_idle = False
            return ScheduleEvent.ACTIVE if self._is_open and not has_started else None
        if is_idle and is_playing and not self._is_idle:
            self._is_idle = True
            return ScheduleEvent.IDLE
        return None


def is_open(settings: Settings, local_time: datetime) -> bool:
    return not settings.hours or any(opening.contains(local_time) for opening in settings.hours)
