"""Keeps vgmc's own music, when it reaches the analysed input, from moving the arousal that drives it.

vgmc does not have the synth's audio, so it cannot cancel it. As in an echo suppressor, it estimates the music's level
from the notes sent, and passes only a sound whose level that estimate does not explain.
"""

import math
from collections import deque
from collections.abc import Iterable

import numpy as np

from vgmc.audio.arousal_model import WINDOW_SECONDS
from vgmc.mood.types import READINGS_PER_SECOND
from vgmc.perform.events import MidiEvent
from vgmc.score.notes import Track

_NOTE_DECAY_SECONDS = 3.0  # the time constant of a held note's power
_MAX_NOTE_SECONDS = 20.0  # a note-off is lost if the player restarts
_MAX_RELEASED_NOTES = 128  # they accumulate while the input is silent or paused
_PEAK_HOLD_COUNT = 4 * READINGS_PER_SECOND  # covers reverberation and latency
_MAX_LATENCY_COUNT = 2 * READINGS_PER_SECOND
_HISTORY_COUNT = 90 * READINGS_PER_SECOND  # also the time to adapt to a change of the playback volume
_RATIO_PERCENTILE = 10
_CLOSED_MARGIN_DB = 8.0  # the error of a level estimated from notes
_OPEN_MARGIN_DB = 14.0


class FeedbackGuard:
    """Compares the input's level with the music's. Their usual ratio is the gain of the path between them, if any."""

    def __init__(self) -> None:
        self._held_notes: dict[tuple[Track, int], MidiEvent] = {}
        self._released_notes: deque[MidiEvent] = deque(maxlen=_MAX_RELEASED_NOTES)
        self._music_powers: deque[float] = deque(maxlen=round(WINDOW_SECONDS * READINGS_PER_SECOND))
        self._music_peaks: deque[float] = deque(maxlen=_PEAK_HOLD_COUNT)
        self._music_levels: deque[float] = deque(maxlen=_MAX_LATENCY_COUNT)
        self._input_levels: deque[float] = deque(maxlen=_PEAK_HOLD_COUNT)
        self._ratios = np.zeros(0)  # of the input's peak level to the music's, in dB

    def add_events(self, events: Iterable[MidiEvent]) -> None:
        """Add the MIDI `events` that vgmc has sent."""
        for event in events:
            key = (event.track, event.number)
            if event.kind == "on":
                self._held_notes[key] = event
            elif event.kind == "off" and key in self._held_notes:
                self._released_notes.append(self._held_notes.pop(key))

    def filter_offset(self, offset: float, level_db: float, now_seconds: float) -> float:
        """Return the part of the arousal `offset` that the music does not explain. Call it once per reading.

        `level_db` is the input's level, and `now_seconds` is on the clock of the events.
        """
        self._music_powers.append(self._estimate_music_power(now_seconds))
        self._music_peaks.append(sum(self._music_powers))
        self._input_levels.append(level_db)
        music_peak = max(self._music_peaks)
        if not music_peak:
            return offset
        music_db = 10 * math.log10(music_peak)
        self._music_levels.append(music_db)
        # The input may not yet have received a rise of the music, or its start.
        ratio_db = max(self._input_levels) - min(self._music_levels)
        if len(self._music_peaks) == _PEAK_HOLD_COUNT and min(self._music_peaks) > 0:
            self._ratios = np.append(self._ratios, ratio_db)[-_HISTORY_COUNT:]
        if not len(self._ratios):
            return 0.0
        if offset > 0:
            excess_db = level_db - music_db - np.percentile(self._ratios, _RATIO_PERCENTILE)
        else:
            excess_db = np.percentile(self._ratios, 100 - _RATIO_PERCENTILE) - ratio_db
        return offset * float(np.interp(excess_db, (_CLOSED_MARGIN_DB, _OPEN_MARGIN_DB), (0, 1)))

    def _estimate_music_power(self, now_seconds: float) -> float:
        """Return the power of the notes since the last call. In General MIDI, amplitude is the square of velocity."""
        self._held_notes = {
            key: note for key, note in self._held_notes.items() if now_seconds - note.seconds < _MAX_NOTE_SECONDS
        }
        notes = [*self._held_notes.values(), *self._released_notes]
        self._released_notes.clear()
        return sum(
            (note.value / 127) ** 4 * math.exp(min(0.0, note.seconds - now_seconds) / _NOTE_DECAY_SECONDS)
            for note in notes
        )
