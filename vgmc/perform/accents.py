"""Voices the accented chord of a hit, for any composer."""

from collections.abc import Iterable

from vgmc.score.harmony import Chord
from vgmc.score.notes import Bar, Note, Track

HIT_BEATS = 1.0
_VELOCITY = 127
_DRUM_BEATS = 0.25
_DRUM_PITCHES = (36, 49)  # kick and crash
_MIN_BASS_PITCHES = {Track.BASS: 31, Track.PIANO: 36, Track.STRINGS: 43}
_MIN_CHORD_PITCHES = {Track.PIANO: 60, Track.STRINGS: 64, Track.GUITAR: 52}  # of a close voicing


def find_hit_chord(bar: Bar | None, beat: float, nearby_notes: Iterable[Note]) -> Chord:
    """Return the chord of `bar` at `beat` or, for a composer without chords, that of `nearby_notes`."""
    if bar and (chord := bar.get_chord(beat)):
        return chord
    if pitches := [note.pitch for note in nearby_notes if note.track != Track.DRUMS]:
        return Chord.from_pitches(pitches)
    return bar.key.get_triad(0) if bar else Chord(0)


def voice_hit(chord: Chord, start_beat: float, *, has_drums: bool = True) -> tuple[Note, ...]:
    """Return `chord` as an accent at `start_beat` on every accompanying track. The sequencer drops muted tracks."""
    pitch_classes = chord.pitch_classes
    bass = chord.root if chord.bass is None else chord.bass
    pitches = [(track, low + (bass - low) % 12) for track, low in _MIN_BASS_PITCHES.items()]
    pitches += [(track, low + (tone - low) % 12) for track, low in _MIN_CHORD_PITCHES.items() for tone in pitch_classes]
    pitches += [(Track.DRUMS, pitch) for pitch in _DRUM_PITCHES if has_drums]
    return tuple(
        Note(track, pitch, _VELOCITY, start_beat, _DRUM_BEATS if track == Track.DRUMS else HIT_BEATS, is_accent=True)
        for track, pitch in pitches
    )
