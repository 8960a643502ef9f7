"""The input and output types of vision. Importing this loads no video library."""

from dataclasses import KW_ONLY, dataclass, field, replace

import numpy as np

from vgmc.mood.types import LabelledExample, Mood


@dataclass(frozen=True, slots=True)
class Reading:
    seconds: float
    """The position in a file, or the time since a live source was opened."""
    _: KW_ONLY
    duration: float | None = None
    mood: Mood | None = None
    """After labelled examples, before calibration. None while the frame is blank or lost: hold the last mood."""
    motion: float = 0.0
    """From 0 for a still image to 1."""
    sound: float | None = None
    """The part of the arousal of `mood` that comes from sound, from -0.5 to 0.5. None if no audio is analysed."""
    cut: float = 0.0
    """0, or the strength (to 1) of a cut since the last reading."""
    example_weight: float = 0.0
    """The fraction of `mood` that comes from labelled examples, for `Calibrator.update`."""
    status: str = ""
    """An error and its suggested fix, or empty."""
    ended: bool = False
    thumbnail: np.ndarray | None = field(default=None, repr=False, compare=False)
    """RGB bytes, (height, width, 3), if `LiveAnalyzer.thumbnail_size` is set."""

    def add_sound(self, offset: float | None) -> Reading:
        """Return a copy with the sound's arousal `offset` added, except to the fraction from labelled examples."""
        if offset is None:
            return self
        if self.mood is None:
            return replace(self, sound=0.0)
        sound = offset * (1 - self.example_weight)
        return replace(self, mood=Mood(self.mood.valence, self.mood.arousal + sound).clip(), sound=sound)


Region = tuple[float, float, float, float]
"""Left, top, width and height, each as a fraction of the frame."""


@dataclass(frozen=True, slots=True)
class VisionSettings:
    vision: str = "auto"
    region: Region | None = None
    loop: bool = False
    examples: tuple[LabelledExample, ...] = ()
    ca_file: str | None = None
    audio: str = "auto"
