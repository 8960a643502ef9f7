"""The commands that OSC and MIDI input send to the engine."""

from dataclasses import dataclass

from vgmc.mood.types import Mood
from vgmc.score.notes import Metre


@dataclass(frozen=True, slots=True)
class SetParameter:
    """Set the parameter with the dotted `name` to a `value` that `Settings.with_values` accepts."""

    name: str
    value: object


@dataclass(frozen=True, slots=True)
class RunAction:
    """One of `ACTIONS`. `argument` is the name of a preset, or of the track to vary."""

    action: str
    argument: str | None = None


@dataclass(frozen=True, slots=True)
class RemoteMood:
    """Another vgmc's calibrated `/vgmc/video/va`. It is used only while the source is `osc`."""

    mood: Mood


@dataclass(frozen=True, slots=True)
class TransportUpdate:
    """A DAW's song position. It is used only while `sync` is `osc`."""

    playing: bool
    beat: float
    bpm: float
    metre: Metre | None  # None if absent or unsupported


Command = SetParameter | RunAction | RemoteMood | TransportUpdate
