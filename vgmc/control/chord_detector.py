"""Names the chord held on a MIDI keyboard, for `chords: keyboard`."""

import math
from collections.abc import Collection, Sequence

from vgmc.score.harmony import Chord
from vgmc.score.notes import CHANNELS, Track

_NOTE_OFF = 0x80
_NOTE_ON = 0x90
_CONTROL_CHANGE = 0xB0
_SUSTAIN_CC = 64
_ALL_OFF_CCS = (120, 123)
_MIN_NOTE_COUNT = 3
_MAX_ARPEGGIO_PITCH_CLASSES = 4
_MAX_ROLL_GAP_SECONDS = 0.15  # between the note-ons of one rolled chord
_MAX_ARPEGGIO_GAP_SECONDS = 0.3  # the same, under the sustain pedal
_MAX_OVERLAP_SECONDS = 0.25  # legato playing releases the previous chord this long after the new one starts


def _count_pitch_classes(pitches: Collection[int]) -> int:
    return len({pitch % 12 for pitch in pitches})


class ChordDetector:
    """Names a chord on each note-on, without a settling delay, and corrects it as a roll or a legato change completes.

    Releasing a chord key by key never names another."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        """Forget every key and the pedal, whose releases may have been lost."""
        self._pressed: set[int] = set()
        self._sustained: set[int] = set()  # released, but held by the pedal
        self._named: set[int] = set()  # the pitches of the last chord
        self._overlapping: set[int] = set()  # those of `_named` that sounded when the current roll began
        self._is_pedal_down = False
        self._note_on_seconds = -math.inf

    def handle_message(self, data: Sequence[int], seconds: float) -> Chord | None:
        """Return the chord that the MIDI message `data`, received at `seconds`, completes, if any."""
        if len(data) != 3 or (data[0] & 0x0F) + 1 == CHANNELS[Track.DRUMS]:
            return None
        status = data[0] & 0xF0
        number, value = data[1:]
        if status == _NOTE_ON and value:
            self._press_key(number, seconds)
            return self._name_chord()
        previous_pitches = self._pressed | self._sustained
        if status in (_NOTE_ON, _NOTE_OFF) and number in self._pressed:
            self._pressed.remove(number)
            if self._is_pedal_down:
                self._sustained.add(number)
        elif status == _CONTROL_CHANGE and number == _SUSTAIN_CC:
            self._is_pedal_down = value >= 64
            if not self._is_pedal_down:
                self._sustained.clear()
        elif status == _CONTROL_CHANGE and number in _ALL_OFF_CCS:
            self.clear()
        released_pitches = (previous_pitches - self._pressed - self._sustained) & self._overlapping
        if self._is_pedal_down and number in self._overlapping & self._sustained and status != _CONTROL_CHANGE:
            self._sustained.remove(number)
            released_pitches = {number}
        is_legato = released_pitches and seconds - self._note_on_seconds <= _MAX_OVERLAP_SECONDS
        return self._name_chord() if is_legato else None

    def _press_key(self, pitch: int, seconds: float) -> None:
        gap_seconds = seconds - self._note_on_seconds
        self._note_on_seconds = seconds
        if gap_seconds > _MAX_ROLL_GAP_SECONDS:
            self._overlapping = self._named & (self._pressed | self._sustained)
        self._overlapping.discard(pitch)
        self._pressed.add(pitch)
        self._sustained.discard(pitch)
        is_new_chord = (
            gap_seconds > _MAX_ARPEGGIO_GAP_SECONDS
            or _count_pitch_classes(self._pressed) >= _MIN_NOTE_COUNT
            or _count_pitch_classes(self._pressed | self._sustained) > _MAX_ARPEGGIO_PITCH_CLASSES
        )
        if is_new_chord:  # the pedal is often lifted only after the next chord is struck
            self._sustained -= self._overlapping

    def _name_chord(self) -> Chord | None:
        pitches = self._pressed | self._sustained
        if len(pitches) < _MIN_NOTE_COUNT:
            return None
        chord = Chord.from_pitches(pitches)
        pitch_class_count = _count_pitch_classes(pitches)
        if pitch_class_count < _MIN_NOTE_COUNT and (pitch_class_count, chord.quality) != (2, "5"):
            return None
        self._named = pitches
        return chord
