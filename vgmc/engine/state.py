"""Immutable snapshots of the live engine."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from vgmc.mood.pipeline import MoodState
from vgmc.perform.events import Position
from vgmc.perform.routing import PortStatus
from vgmc.perform.sync.transport import SyncStatus
from vgmc.perform.timeline import ScheduledPassage
from vgmc.pipeline.scheduler import ScheduledChange
from vgmc.score.harmony import Chord
from vgmc.score.notes import Note
from vgmc.settings.parameters import DEFAULTS, Settings
from vgmc.settings.value_types import Address


@dataclass(frozen=True)
class Notice:
    """A one-time message, such as that a take was saved. `number` increases, so that each can be shown once."""

    number: int
    text: str
    is_error: bool = False


@dataclass(frozen=True, kw_only=True)
class PlaybackState:
    """Owned by `Transport`."""

    is_playing: bool = True
    is_source_paused: bool = False
    is_looping: bool = False
    end_beat: float | None = None  # where the requested cadence ends


@dataclass(frozen=True)
class SourceState:
    label: str = ""  # with credentials redacted
    seconds: float = 0.0
    duration: float | None = None  # None for a source that has no end
    paused: bool = False
    ended: bool = False
    motion: float = 0.0
    sound: float | None = None  # the arousal that sound adds before calibration; None if no audio is analysed
    estimator: str = ""  # the name that `vision` resolved to
    thumbnail: np.ndarray | None = field(default=None, repr=False, compare=False)  # RGB, after `set_thumbnail_size`


@dataclass(frozen=True, kw_only=True)
class EngineState:
    settings: Settings = DEFAULTS
    preset: str | None = None
    seed: int = 0
    mood: MoodState = field(default_factory=MoodState)
    source: SourceState = field(default_factory=SourceState)

    position: Position = field(default_factory=Position)  # beat, bpm, bar (key, metre), bar_number, pulse, chord
    notes: tuple[Note, ...] = ()  # recently played; a sounding note ends at the current beat
    passages: tuple[ScheduledPassage, ...] = field(default=(), repr=False)  # as composed, up to a bar ahead
    pending_change: ScheduledChange | None = None  # requested, but not yet heard
    keyboard_chord: Chord | None = None
    playing: bool = False
    leader: SyncStatus | None = None  # of the sync source; None with internal sync
    ending: bool = False  # a cadence has been requested
    looping: bool = False
    monitoring: bool = False
    take: Path | None = None  # the file being recorded

    ports: PortStatus = field(default_factory=PortStatus)
    osc_in: Address | None = None
    last_osc: str | None = None
    last_midi: str | None = None
    osc_error: str | None = None
    learning: str | None = None  # the target that waits for a control
    unsaved_example_count: int = 0  # examples taught since a preset was last saved

    warnings: tuple[str, ...] = ()  # the current faults, each with a suggested fix
    notices: tuple[Notice, ...] = ()

    @property
    def is_waiting(self) -> bool:
        """Whether playback waits for the sync source to start."""
        return self.playing and self.leader is not None and self.leader.state != "playing"
