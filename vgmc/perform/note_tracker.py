"""Pairs note-ons with note-offs, for the sequencer's output and for keyboard input."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from vgmc.perform.events import Position
from vgmc.score.notes import CHANNELS, Note, Track

_MAX_NOTE_COUNT = 1500
_PAUSE_SECONDS = 4.0  # this long with all keys released starts a new capture
_EXPIRY_SECONDS = 30.0
_MIN_PITCHED_NOTE_COUNT = 3
_ANTICIPATION_BEATS = 0.15  # a note this far ahead of a bar line belongs to the following bar


class NoteTracker:
    def __init__(self) -> None:
        self._finished: deque[Note] = deque(maxlen=_MAX_NOTE_COUNT)
        self._held: dict[tuple[Track, int], Note] = {}

    @property
    def held_notes(self) -> list[tuple[Track, int]]:
        """The track and pitch of each note that has had no note-off."""
        return list(self._held)

    def note_on(self, track: Track, pitch: int, velocity: int, beat: float) -> None:
        self.note_off(track, pitch, beat)
        self._held[track, pitch] = Note(track, pitch, velocity, beat, 0.0)

    def note_off(self, track: Track, pitch: int, beat: float) -> None:
        if note := self._held.pop((track, pitch), None):
            self._finished.append(_end_note(note, beat))

    def get_notes(self, beat: float) -> tuple[Note, ...]:
        """Return the most recent notes. Those still held end at `beat`."""
        return (*self._finished, *(_end_note(note, beat) for note in self._held.values()))


def _end_note(note: Note, beat: float) -> Note:
    return replace(note, beats=max(0.0, beat - note.start_beat))


class KeyboardCapture:
    """The notes last played on a MIDI input. During playback they keep their position in the bar; otherwise the first
    note is the downbeat."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._tracker = NoteTracker()
        self._last_message_seconds = -math.inf
        self._start_position = Position()

    def handle_message(self, data: Sequence[int], position: Position) -> None:
        """Record the MIDI message `data`, received at `position`, if it is a note-on or note-off."""
        if len(data) != 3 or data[0] & 0xE0 != 0x80:
            return
        status, pitch, velocity = data
        track = Track.DRUMS if (status & 0x0F) + 1 == CHANNELS[Track.DRUMS] else Track.PIANO
        if status & 0xF0 == 0x80 or velocity == 0:
            if (track, pitch) not in self._tracker.held_notes:
                return
            self._tracker.note_off(track, pitch, self._get_beat(position))
        else:
            timeout_seconds = _EXPIRY_SECONDS if self._tracker.held_notes else _PAUSE_SECONDS
            if position.seconds - self._last_message_seconds > timeout_seconds:
                self._tracker = NoteTracker()
                self._start_position = position
            self._tracker.note_on(track, pitch, velocity, self._get_beat(position))
        self._last_message_seconds = position.seconds

    def get_notes(self, position: Position) -> list[Note]:
        """Return the captured notes with beat 0 on a bar line, or none if they are too few or have expired."""
        notes = self._tracker.get_notes(self._get_beat(position))
        pitched_count = sum(note.track != Track.DRUMS for note in notes)
        if pitched_count < _MIN_PITCHED_NOTE_COUNT or position.seconds - self._last_message_seconds > _EXPIRY_SECONDS:
            return []
        origin_beat = min(note.start_beat for note in notes)
        if self._start_position.running and (bar := self._start_position.bar):
            bar_count = (origin_beat + _ANTICIPATION_BEATS - bar.start_beat) // bar.metre.beats
            origin_beat = bar.start_beat + bar_count * bar.metre.beats
        return [replace(note, start_beat=max(0.0, note.start_beat - origin_beat)) for note in notes]

    def _get_beat(self, position: Position) -> float:
        if self._start_position.running and position.running:
            return position.beat
        return replace(self._start_position, running=True).extrapolate(position.seconds).beat
