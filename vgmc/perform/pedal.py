"""The piano's sustain pedal."""

from collections.abc import Collection

from vgmc.score.harmony import Chord
from vgmc.score.notes import Note

_MIN_RELEASE_SECONDS = 0.08  # the dampers of a sampled or modelled piano need this long to stop the strings
_MAX_LEGATO_AROUSAL = 0.3
_MIN_LONG_NOTE_BEATS = 1.0


class SustainPedal:
    """Legato pedalling that sustains only the tones of the current chord. Methods return whether `is_down` changed."""

    def __init__(self) -> None:
        self.is_down = False
        self._chord: Chord | None = None
        self._release_seconds = -_MIN_RELEASE_SECONDS

    def set_chord(self, chord: Chord | None, seconds: float) -> bool:
        """Release the pedal at time `seconds` if `chord` differs from the previous one."""
        is_changed = chord != self._chord
        self._chord = chord
        return is_changed and self.release(seconds)

    def handle_note_off(self, pitch: int, seconds: float) -> bool:
        """Release the pedal at time `seconds` if it would sustain `pitch` against the chord."""
        return not self._is_chord_tone(pitch) and self.release(seconds)

    def press(self, held_notes: Collection[Note], arousal: float, seconds: float) -> bool:
        """Press the pedal if one of `held_notes` is a chord tone. At high `arousal`, short notes stay detached."""
        if self.is_down or seconds - self._release_seconds < _MIN_RELEASE_SECONDS:
            return False
        min_beats = _MIN_LONG_NOTE_BEATS if arousal > _MAX_LEGATO_AROUSAL else 0.0
        self.is_down = any(note.beats >= min_beats and self._is_chord_tone(note.pitch) for note in held_notes)
        return self.is_down

    def release(self, seconds: float) -> bool:
        if not self.is_down:
            return False
        self.is_down = False
        self._release_seconds = seconds
        return True

    def _is_chord_tone(self, pitch: int) -> bool:
        return self._chord is not None and pitch % 12 in self._chord.pitch_classes
