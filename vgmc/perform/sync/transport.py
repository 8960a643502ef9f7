"""The state of an external transport, and smoothing for sources that report positions: `/vgmc/transport` and Link."""

from collections import deque
from dataclasses import dataclass, replace
from typing import Literal

from vgmc.score.notes import Metre

_MAX_AVERAGED_COUNT = 10
_MAX_CORRECTION_SECONDS = 0.005  # clamps each error, because a sample can be delayed in transit
_OUTLIER_SECONDS = 0.03  # a sample with a larger error is accepted only if the next one agrees
_JUMP_SECONDS = 0.25
_MAX_INTERVAL_SECONDS = 0.5  # samples further apart are not smoothed
_METRE_CHANGE_WINDOW_SECONDS = 0.15  # a new metre received this soon after a bar line started there


@dataclass(frozen=True, slots=True)
class TransportSample:
    """The external transport's song position at time `seconds`."""

    seconds: float
    beat: float
    bpm: float
    playing: bool
    metre: Metre | None = None
    barline_beat: float = 0.0  # any one bar line in this metre

    def get_beat_at(self, seconds: float) -> float:
        return self.beat + (seconds - self.seconds) * self.bpm / 60 if self.playing else self.beat


@dataclass(frozen=True, slots=True)
class SyncStatus:
    """The slowly changing state of the sync source, for the composer and the screen."""

    # "unstarted": clock ticks arrive, but no start or stop message has.
    state: Literal["absent", "unstarted", "stopped", "playing"] = "absent"
    bpm: float | None = None  # with hysteresis, which hides jitter
    metre: Metre | None = None


class TransportSmoother:
    """Removes jitter from reported positions. Between samples, the position is extrapolated at the last tempo."""

    def __init__(self) -> None:
        self.sample: TransportSample | None = None
        self._averaged_count = 0
        self._outlier_seconds: float | None = None  # the previous sample's error, if it was an outlier
        self._metre_changes: deque[tuple[float, Metre | None]] = deque(maxlen=256)

    def get_status(self, seconds: float) -> SyncStatus:
        if (sample := self.sample) is None:
            return SyncStatus()
        return SyncStatus("playing" if sample.playing else "stopped", round(sample.bpm, 2), sample.metre)

    def add_sample(self, sample: TransportSample) -> None:
        previous = self.sample
        beat = None
        if (
            previous
            and previous.playing
            and sample.playing
            and sample.seconds - previous.seconds < _MAX_INTERVAL_SECONDS
        ):
            beat = self._smooth_beat(previous, sample)
        if previous is None or beat is None:
            beat = sample.beat
            self._averaged_count = 1
            self._outlier_seconds = None
        elif sample.metre != previous.metre:
            self._record_metre_change(previous, sample)
        barlines = [start for start, metre in self._metre_changes if metre == sample.metre and start <= beat + 0.25]
        self.sample = replace(sample, beat=beat, barline_beat=max(barlines, default=0.0))

    def _smooth_beat(self, previous: TransportSample, sample: TransportSample) -> float | None:
        """Return the filtered beat of `sample`, or None if the transport has jumped."""
        expected_beat = replace(previous, bpm=(previous.bpm + sample.bpm) / 2).get_beat_at(sample.seconds)
        error = (sample.beat - expected_beat) * 60 / sample.bpm
        previous_error = self._outlier_seconds
        self._outlier_seconds = None
        if abs(error) > _OUTLIER_SECONDS:
            self._outlier_seconds = error
            is_confirmed = previous_error is not None and abs(error - previous_error) < _OUTLIER_SECONDS / 2
            return None if is_confirmed or abs(error) > _JUMP_SECONDS else expected_beat
        is_tempo_step = abs(sample.bpm / previous.bpm - 1) > 0.02  # at an unknown time between the two samples
        self._averaged_count = 1 if is_tempo_step else min(self._averaged_count + 1, _MAX_AVERAGED_COUNT)
        if self._averaged_count == _MAX_AVERAGED_COUNT:
            error = min(_MAX_CORRECTION_SECONDS, max(-_MAX_CORRECTION_SECONDS, error))
        return expected_beat + error / self._averaged_count * sample.bpm / 60

    def _record_metre_change(self, previous: TransportSample, sample: TransportSample) -> None:
        """Record the bar line at which the metre changed. A change in mid-bar is an edit to the entire song's metre."""
        beats_into_bar = (sample.beat + 0.05 - previous.barline_beat) % (previous.metre or Metre()).beats - 0.05
        if beats_into_bar * 60 / sample.bpm < _METRE_CHANGE_WINDOW_SECONDS:
            self._metre_changes.append((round(sample.beat - beats_into_bar, 6), sample.metre))
        else:
            self._metre_changes.clear()
