"""A mood over time, with optional cues. `vgmc.mood.curve_file` reads and writes it as CSV."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Literal

from vgmc.mood.types import Mood

_get_seconds = attrgetter("seconds")


CueEvent = Literal["silence", "hit", "end"]


@dataclass(frozen=True, slots=True)
class Cue:
    """What a row of a cue sheet gives besides its mood. It is falsy if it is empty."""

    event: CueEvent | None = None
    label: str = ""
    values: tuple[tuple[str, str], ...] = ()  # each parameter's name and its text, sorted by name

    def __bool__(self) -> bool:
        return bool(self.event or self.label or self.values)


NO_CUE = Cue()


@dataclass(frozen=True, slots=True)
class Point:
    seconds: float
    mood: Mood
    change: bool = False  # whether the composer switches to this mood
    cut: float = 0.0  # the strength of a video cut here, from 0 to 1
    example_weight: float = 0.0  # the fraction of `mood` that calibration leaves unchanged; not stored in files
    cue: Cue = NO_CUE


@dataclass(frozen=True)
class Curve:
    """At least one point, in order of time. Each holds until the next; the first also holds before it."""

    points: tuple[Point, ...]
    has_moods: bool = True  # false for a cue sheet that gives none; its points are then neutral

    @property
    def seconds(self) -> float:
        return self.points[-1].seconds

    @property
    def end_seconds(self) -> float:
        """The time at which the music ends: the first `end` event, or else the last point."""
        return next((point.seconds for point in self.points if point.cue.event == "end"), self.seconds)

    @property
    def is_marked(self) -> bool:
        return any(point.change for point in self.points)

    @property
    def is_readings(self) -> bool:
        """Whether it is an estimator's output: unmarked, with rows without cues under 0.9 s apart on average."""
        gap_count = sum(not point.cue for point in self.points) - 1
        return not self.is_marked and gap_count > 1 and self.seconds - self.points[0].seconds < 0.9 * gap_count

    def at(self, seconds: float) -> Point:
        return self.points[max(0, bisect_right(self.points, seconds, key=_get_seconds) - 1)]

    def get_points_between(self, after_seconds: float, until_seconds: float) -> tuple[Point, ...]:
        """Return the points after `after_seconds`, up to and including `until_seconds`."""
        start, stop = (
            bisect_right(self.points, seconds, key=_get_seconds) for seconds in (after_seconds, until_seconds)
        )
        return self.points[start:stop]

    def find_silences(self) -> list[tuple[float, float]]:
        """Return each silence's start and end in seconds. It lasts until the next later row that is not a silence."""
        silences: list[tuple[float, float]] = []
        for point in self.points:
            if point.cue.event == "silence":
                index = bisect_right(self.points, point.seconds, key=_get_seconds)
                end_seconds = self.points[min(index, len(self.points) - 1)].seconds
                is_continued = silences and silences[-1][1] >= point.seconds
                silences.append((silences.pop()[0] if is_continued else point.seconds, end_seconds))
        return silences

    def round_values(self) -> Curve:
        """Return a copy rounded to three decimals, which keeps the CSV easy to edit."""
        return Curve(tuple(_round_point(point) for point in self.points))


def _round_point(point: Point) -> Point:
    mood = Mood(round(point.mood.valence, 3) + 0.0, round(point.mood.arousal, 3) + 0.0)  # adding 0.0 unsigns -0.0
    return replace(point, seconds=round(point.seconds, 3), mood=mood, cut=round(point.cut, 3))
