"""The checkpoint's tokens: note-on, note-off and time shift. They encode no bars, tempo or velocity."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from vgmc.score.notes import DEFAULT_TRACKS, STEPS_PER_BEAT, Track
from vgmc.score.primer import Primer
from vgmc.score.quantized import Part

PITCHES = range(21, 109)
SHIFTS_MS = range(8, 1001, 8)
# Simultaneous events are encoded in this track order.
VELOCITIES = {Track.DRUMS: 120, Track.BASS: 127, Track.GUITAR: 95, Track.PIANO: 110, Track.STRINGS: 85}


@dataclass(frozen=True, slots=True)
class Token:
    kind: Literal["on", "off", "shift", "special"]
    track: Track | None = None
    value: int = 0  # a pitch, or milliseconds

    @property
    def ms(self) -> int:
        return self.value if self.kind == "shift" else 0


@dataclass(frozen=True, slots=True)
class TimedNote:
    track: Track
    pitch: int
    start_ms: int
    end_ms: int | None  # None until its note-off is generated


START = Token("special", value=1)
VOCABULARY = {
    "<PAD>": Token("special"),
    "<START>": START,
    **{f"ON_{track.name} {pitch}": Token("on", track, pitch) for track in DEFAULT_TRACKS for pitch in PITCHES},
    **{f"OFF_{track.name} {pitch}": Token("off", track, pitch) for track in DEFAULT_TRACKS for pitch in PITCHES},
    **{f"TIMESHIFT {ms}": Token("shift", value=ms) for ms in SHIFTS_MS},
}
"""Every token, by the checkpoint's name for it. Each checkpoint defines its own indices."""


def encode_primer(primer: Primer) -> list[Token]:
    """Return START and the notes of `primer` at its own tempo, up to its final bar line."""

    def convert_step(step: int) -> int:
        return round(step / STEPS_PER_BEAT * 60_000 / primer.bpm / SHIFTS_MS.step) * SHIFTS_MS.step

    notes = [
        TimedNote(
            _get_track(Part(part), program),
            pitch,
            convert_step(step),
            max(convert_step(step + steps), convert_step(step) + SHIFTS_MS.step),
        )
        for step, part, pitch, steps, _, program in primer.score.notes.tolist()
        if pitch in PITCHES
    ]
    return [START, *encode_notes(notes, convert_step(int(primer.score.barline_steps[-1])))]


def encode_notes(notes: Iterable[TimedNote], end_ms: int) -> Iterator[Token]:
    """Yield tokens up to `end_ms`. Note-offs at `end_ms` are left to the network, since note-ons precede them."""
    tracks = list(VELOCITIES)
    events = set()
    for note in notes:
        events.add((note.start_ms, False, tracks.index(note.track), note.pitch))
        if note.end_ms is not None:
            events.add((note.end_ms, True, tracks.index(note.track), note.pitch))
    now_ms = 0
    for event_ms, is_off, track, pitch in sorted(event for event in events if event[0] < end_ms):
        yield from _encode_time_shift(event_ms - now_ms)
        yield Token("off" if is_off else "on", tracks[track], pitch)
        now_ms = event_ms
    yield from _encode_time_shift(end_ms - now_ms)


def decode_notes(tokens: Iterable[Token], now_ms: int = 0) -> list[TimedNote]:
    """Return the notes of `tokens`, timed from `now_ms` and sorted by start. A retrigger ends the previous note."""
    onsets_ms: dict[tuple[Track, int], int] = {}
    retriggers_ms: dict[tuple[Track, int], int] = {}
    notes = []
    for token in tokens:
        now_ms += token.ms
        if token.track is None:
            continue
        key = token.track, token.value
        if token.kind == "on":
            if onsets_ms.get(key, now_ms) < now_ms:
                notes.append(TimedNote(*key, onsets_ms[key], now_ms))
                retriggers_ms[key] = now_ms
            onsets_ms[key] = now_ms
        elif key in onsets_ms and retriggers_ms.get(key) != now_ms:  # after a retrigger, it is the old note's note-off
            notes.append(TimedNote(*key, onsets_ms.pop(key), now_ms))
    notes += [TimedNote(*key, start_ms, None) for key, start_ms in onsets_ms.items()]
    return sorted(notes, key=lambda note: note.start_ms)


def _encode_time_shift(ms: int) -> list[Token]:
    max_shift_count, remainder_ms = divmod(ms, SHIFTS_MS[-1])
    return [
        Token("shift", value=shift_ms) for shift_ms in [SHIFTS_MS[-1]] * max_shift_count + [remainder_ms] if shift_ms
    ]


def _get_track(part: Part, program: int) -> Track:
    """The checkpoint has no melody part, so the melody is assigned by the instrument family of `program`."""
    if part != Part.MELODY:
        return Track[part.name]
    return Track.PIANO if program < 24 else Track.GUITAR if program < 32 else Track.STRINGS
