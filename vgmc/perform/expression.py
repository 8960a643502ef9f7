"""Velocity, controller values and humanization, applied at playback to notes that are already composed."""

import math
from hashlib import blake2b

from vgmc.mood.types import Mood
from vgmc.score.notes import PHRASE_BARS, STEPS_PER_BEAT, Bar, Note, Track

_MAX_DELAY_BEATS = 0.04  # at humanize 1; under half a step, so that a note still quantizes to its own step
_MAX_VELOCITY_OFFSET = 14
_PHRASE_VELOCITY_DEPTH = 0.2
_DYNAMICS_SWELL = 16  # in controller steps, either side of the level for the mood
_EXPRESSION_SWELL = 14
_MIN_SWELL_BEATS = 1.0
_FULL_SWELL_BEATS = 3.0  # a shorter note swells less
_SWELL_HANDOVER = 0.85  # from this fraction of a note on, a new note takes over the contour
_MAX_SWELL_PER_BEAT = 1.5


def compute_velocity(composed_velocity: float, mood: Mood, gain: float) -> int:
    return min(127, max(1, round(composed_velocity * (1 + 0.27 * mood.arousal) * gain)))


def compute_velocity_shape(note: Note, bar: Bar | None) -> float:
    """Return the relative change of velocity for the position of `note` in `bar` and in its phrase."""
    if bar is None or note.is_accent:  # a hit keeps its force wherever it falls
        return 0.0
    step = round((note.start_beat - bar.start_beat) * STEPS_PER_BEAT) % bar.metre.steps
    pulse_steps = round(bar.metre.pulse_beats * STEPS_PER_BEAT)
    # Each period in steps, from the bar down to the eighth note, with the accent of a note on its grid.
    half_bar_steps = math.lcm(bar.metre.steps // 2, pulse_steps)  # in 3/4, the middle of the bar is an offbeat
    accents = ((bar.metre.steps, 0.1), (half_bar_steps, 0.05), (pulse_steps, 0.0), (STEPS_PER_BEAT // 2, -0.05))
    accent = next((accent for period, accent in accents if step % period == 0), -0.1)
    shape = accent + _PHRASE_VELOCITY_DEPTH * (_compute_phrase_arch(note.start_beat, bar) - 0.5)
    return shape / 2 if note.track in (Track.DRUMS, Track.BASS) else shape


class Swell:
    """The dynamic contour of one track: an arch over each phrase, plus an arch over each long note.

    A controller acts on a whole channel, so of overlapping notes the first one shapes the contour until it ends."""

    def __init__(self) -> None:
        self.level = -1.0  # from -1 to 1
        self._note: Note | None = None
        self._beat = 0.0

    def add_note(self, note: Note) -> None:
        is_free = self._note is None or self._note.start_beat + _SWELL_HANDOVER * self._note.beats <= note.start_beat
        if is_free and note.beats >= _MIN_SWELL_BEATS:
            self._note = note

    def advance(self, beat: float, bar: Bar | None) -> None:
        """Move `level` toward the contour at `beat`. Its slope is limited, so that a recomposition causes no step."""
        target = _compute_phrase_arch(beat, bar) - 1 if bar else -0.5
        if note := self._note:
            target += min(1.0, note.beats / _FULL_SWELL_BEATS) * _compute_arch((beat - note.start_beat) / note.beats)
        max_change = _MAX_SWELL_PER_BEAT * abs(beat - self._beat)
        self.level += min(max_change, max(-max_change, target - self.level))
        self._beat = beat


def _compute_phrase_arch(beat: float, bar: Bar) -> float:
    return _compute_arch(1 - (bar.phrase_end_beat - beat) / (PHRASE_BARS * bar.metre.beats))


def _compute_arch(progress: float) -> float:
    """Return 0 at a `progress` of 0 and of 1, and a peak of 1 at 0.6."""
    return math.sin(math.pi * min(1.0, max(0.0, progress)) ** 1.35)


def compute_controls(
    mood: Mood,
    track: Track,
    swell: Swell | None,
    *,
    dynamics_cc: int | None,
    expression_cc: int | None,
    brightness_cc: int | None,
) -> dict[int, int]:
    """Return the values of `track` by controller number, for `mood` and the level of `swell`.

    A number of None is omitted."""
    levels = [(expression_cc, _apply_swell(109 + 18 * mood.arousal, swell, _EXPRESSION_SWELL))]
    if track != Track.DRUMS:
        levels.append((brightness_cc, 64 + 24 * mood.valence + 16 * mood.arousal))
    if track == Track.STRINGS:  # orchestral libraries read CC 1 as dynamics; on a piano it is vibrato
        levels.append((dynamics_cc, _apply_swell(68 + 48 * mood.arousal, swell, _DYNAMICS_SWELL)))
    return {number: round(level) for number, level in levels if number is not None}


def _apply_swell(level: float, swell: Swell | None, depth: float) -> float:
    """Return `level` varied by up to `depth`. Near 127 the contour is lowered, because clipping would flatten it."""
    return min(level, 127 - depth) + depth * swell.level if swell else level


def is_suppressed(track: Track, mood: Mood, composed_mood: Mood) -> bool:
    """Return whether `track` is silenced ahead of recomposition: drums are, if arousal falls far below the music's."""
    return track == Track.DRUMS and mood.arousal < min(-0.3, composed_mood.arousal - 0.8)


def humanize_note(note: Note, seed: int, amount: float) -> tuple[float, float]:
    """Return the delay in beats and the velocity of `note`. They are a hash of it, so independent of other notes."""
    if note.is_accent:
        return 0.0, note.velocity
    key = f"{seed} {note.track} {note.pitch} {note.start_beat:.3f}"
    delay_byte, velocity_byte = blake2b(key.encode(), digest_size=2).digest()
    delay_scale = 0.5 if note.track in (Track.DRUMS, Track.BASS) else 1.0
    delay_beats = amount * delay_scale * _MAX_DELAY_BEATS * delay_byte / 255
    return delay_beats, note.velocity + amount * _MAX_VELOCITY_OFFSET * (velocity_byte / 127.5 - 1)
