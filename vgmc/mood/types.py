"""Mood types shared by every package."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

Axis = Literal["valence", "arousal"]
AXES: tuple[Axis, Axis] = ("valence", "arousal")
Range = tuple[float, float]
Calibration = Literal["auto", "off"] | tuple[Range, Range]

READINGS_PER_SECOND = 10


@dataclass(frozen=True, slots=True)
class Mood:
    """Both axes run from -1 to 1: sad to happy, and calm to excited."""

    valence: float = 0.0
    arousal: float = 0.0

    def compute_distance(self, other: Mood) -> float:
        """Return the larger of the two per-axis differences from `other`."""
        return max(abs(self.valence - other.valence), abs(self.arousal - other.arousal))

    def clip(self) -> Mood:
        return Mood(min(1.0, max(-1.0, self.valence)), min(1.0, max(-1.0, self.arousal)))


@dataclass(frozen=True, slots=True)
class LabelledExample:
    """An image and the mood that the user assigned to it. It is stored as a JPEG so that it works with any model."""

    jpeg: bytes = field(repr=False)
    mood: Mood


class MoodSettings(Protocol):
    """The parameters that `MoodPipeline` reads. `Settings` declares their defaults, ranges and help."""

    @property
    def calibration(self) -> Calibration: ...
    @property
    def smoothing(self) -> float: ...
    @property
    def follow(self) -> str: ...
    @property
    def percentile(self) -> float: ...
    @property
    def min_duration(self) -> float: ...
    @property
    def min_change(self) -> float: ...
    @property
    def max_drift(self) -> float | None: ...
    @property
    def override_mix(self) -> float: ...
    @property
    def override_timeout(self) -> float: ...
    @property
    def override_release(self) -> float: ...
