"""Writes sequencer events to a MIDI file, and buffers the most recent ones."""

import copy
import pickle
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from vgmc.perform.events import Event, MidiEvent, PulseEvent
from vgmc.score.midi_writer import ScoreWriter

_HISTORY_SECONDS = 300.0


class Recorder:
    """The file starts at the bar line of the first pulse, so that its bars match the music's. Time during which
    playback was stopped is omitted."""

    def __init__(self, seed: int | None = None) -> None:
        self.writer = ScoreWriter(seed)
        self.beat = 0.0  # of the last event, relative to the start of the file
        self.seconds = 0.0  # the same position, by the file's tempo map
        self._origin_beat: float | None = None
        self._bpm = 120.0
        self._markers: tuple[str | None, ...] = (None, None, None)  # the section, mood and chord in force
        self._provisional_beat: float | None = None  # the start of a tempo that the next pulse will correct

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            if self._origin_beat is None:
                if not isinstance(event, PulseEvent):
                    continue
                self._origin_beat = event.bar.start_beat if event.bar else event.beat
                if event.is_bpm_provisional:
                    self._provisional_beat = 0.0
                else:
                    self._bpm = event.bpm
                    self.writer.set_tempo(0, event.bpm)
            beat = max(self.beat, event.beat - self._origin_beat)
            self.seconds += (beat - self.beat) * 60 / self._bpm
            self.beat = beat
            if isinstance(event, PulseEvent):
                self._add_pulse(event, self._origin_beat)
            elif isinstance(event, MidiEvent):
                self._add_midi_event(event)

    def save(self, path: Path) -> None:
        """Write everything recorded so far to `path`. Recording can continue afterwards."""
        self.writer.save(path, self.beat)

    def _add_pulse(self, pulse: PulseEvent, origin_beat: float) -> None:
        if not pulse.is_bpm_provisional:
            tempo_beat = self.beat if self._provisional_beat is None else self._provisional_beat
            self.writer.set_tempo(tempo_beat, pulse.bpm)
            self.seconds += (self.beat - tempo_beat) * (60 / pulse.bpm - 60 / self._bpm)
            self._provisional_beat = None
            self._bpm = pulse.bpm
        elif self._provisional_beat is None:
            self._provisional_beat = self.beat
        if pulse.bar:
            self.writer.add_barline(max(0.0, pulse.bar.start_beat - origin_beat), pulse.bar.metre, pulse.bar.key)
        self.writer.set_style(self.beat, pulse.style)
        mood_marker = f"valence {pulse.composed_mood.valence:+z.2f} arousal {pulse.composed_mood.arousal:+z.2f}"
        markers = (pulse.section_marker, mood_marker, pulse.chord_marker)
        for marker, previous_marker in zip(markers, self._markers, strict=True):
            if marker and marker != previous_marker:
                self.writer.add_marker(self.beat, marker)
        self._markers = markers

    def _add_midi_event(self, event: MidiEvent) -> None:
        if event.kind == "on":
            self.writer.note_on(event.track, self.beat, event.number, event.value)
        elif event.kind == "off":
            self.writer.note_off(event.track, self.beat, event.number)
        else:
            self.writer.add_control_change(event.track, self.beat, event.number, event.value)


class EventHistory:
    """The events of the last five minutes of playback, in complete bars. Stopped time does not count."""

    def __init__(self) -> None:
        # Each bar's duration in seconds and its events, pickled: live objects would lengthen every GC pause.
        self._past_bars: deque[tuple[float, bytes]] = deque()
        self._current_bar: list[Event] = []
        self._current_bar_seconds = 0.0
        self._pulse: PulseEvent | None = None

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, PulseEvent):
                self._add_pulse(event)
            if self._pulse:
                self._current_bar.append(event)

    def copy(self) -> EventHistory:
        """Return a snapshot that another thread can read. It unpickles nothing."""
        history = copy.copy(self)
        history._past_bars = self._past_bars.copy()
        history._current_bar = self._current_bar.copy()
        return history

    def get_events(self) -> list[Event]:
        return [event for _, bar in self._past_bars for event in pickle.loads(bar)] + self._current_bar

    def get_current_bar(self) -> list[Event]:
        return list(self._current_bar)

    def _add_pulse(self, pulse: PulseEvent) -> None:
        previous = self._pulse
        self._pulse = pulse
        if previous is None:
            return
        self._current_bar_seconds += (pulse.beat - previous.beat) * 60 / previous.bpm
        if not (previous.bar and pulse.bar and previous.bar.start_beat == pulse.bar.start_beat):
            self._past_bars.append((self._current_bar_seconds, pickle.dumps(self._current_bar)))
            self._current_bar = []
            self._current_bar_seconds = 0.0
            while sum(seconds for seconds, _ in self._past_bars) - self._past_bars[0][0] >= _HISTORY_SECONDS:
                self._past_bars.popleft()
