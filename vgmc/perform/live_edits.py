"""Edits that the sequencer makes as a passage starts: hits, a keyboard's chord, and the notes of a late change.

They do not wait for the composer, whose first passage after a change can take longer than a sixteenth.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from vgmc.perform.accents import voice_hit
from vgmc.perform.timeline import ScheduledPassage
from vgmc.score.harmony import Chord
from vgmc.score.notes import Note, Track

_EPSILON_BEATS = 1e-6
_MAX_LATE_SECONDS = 0.08
_MIN_REVOICED_BEATS = 0.25
_RESTRUCK_BEATS = 0.5


@dataclass(frozen=True)
class PassageEdit:
    passage: ScheduledPassage  # to play instead of the composed one; it may end sooner
    released_notes: Collection[Note]  # of those that were sounding


class LiveEditor:
    def __init__(self) -> None:
        self._chord: Chord | None = None
        self._pending_chord: tuple[Chord, float] | None = None  # with the beat at which it starts
        self._last_pitched_notes: list[Note] = []  # of the latest passage that had any
        self._late_notes: tuple[Note, ...] = ()
        self._late_start_beat = 0.0
        self._hit_beat: float | None = None
        self._has_hit_drums = True

    def force_chord(self, chord: Chord | None, beat: float) -> None:
        """From `beat` on, fit to `chord` every passage that was not composed for it. None stops that at once."""
        self._pending_chord = (chord, beat) if chord else None
        if chord is None:
            self._chord = None

    def request_hit(self, beat: float, *, has_drums: bool) -> None:
        self._hit_beat = beat
        self._has_hit_drums = has_drums

    def cancel(self) -> None:
        """Discard the notes that have not been played."""
        self._hit_beat = None
        self._late_notes = ()
        self._last_pitched_notes = []

    def keep_late_notes(self, passage: ScheduledPassage, beat: float, bpm: float) -> None:
        """Store the notes that `passage` has before `beat`, where it will be entered, if it is only slightly late."""
        if (beat - passage.start_beat) * 60 / bpm <= _MAX_LATE_SECONDS:
            self._late_notes = passage.slice(passage.start_beat, beat).notes
            self._late_start_beat = passage.start_beat

    def edit_passage(self, passage: ScheduledPassage, sounding_notes: Sequence[Note]) -> PassageEdit:
        """Return the edit of `passage`, which starts now, while `sounding_notes` sound at their composed pitches."""
        beat = passage.start_beat
        previous_chord = self._chord
        passage = self._start_pending_chord(passage)
        chord = self._chord
        is_new_chord = chord != previous_chord
        released_notes = [note for note in sounding_notes if chord and is_new_chord and _is_clashing(note, chord)]
        kept_notes = [note for note in sounding_notes if note not in released_notes]
        # A part that has just played this onset of the replaced music does not play it a second time.
        struck_parts = {_get_part(note) for note in kept_notes if note.start_beat >= self._late_start_beat}
        notes = [*(note for note in self._late_notes if _get_part(note) not in struck_parts), *passage.notes]
        self._late_notes = ()
        if chord and passage.forced_chord != chord:
            notes = [_fit_to_chord(note, chord) for note in notes]
            passage = replace(passage, bar=passage.bar and replace(passage.bar, chords=(chord, chord)))
        if chord and is_new_chord:
            notes += _revoice_notes(released_notes, chord, beat, kept_notes, notes)
            if previous_chord is None or previous_chord.root != chord.root:
                notes += self._restrike_notes(chord, beat, notes)
        self._last_pitched_notes = [note for note in notes if note.track != Track.DRUMS] or self._last_pitched_notes
        if self._hit_beat is not None and self._hit_beat < passage.end_beat - _EPSILON_BEATS:
            notes = [*self._voice_hit(passage, max(beat, self._hit_beat), sounding_notes), *notes]  # the first wins
            self._hit_beat = None
        return PassageEdit(replace(passage, notes=tuple(notes)), released_notes)

    def _start_pending_chord(self, passage: ScheduledPassage) -> ScheduledPassage:
        """Start the pending chord if it is due or `passage` is composed for it. Otherwise end `passage` by its beat."""
        if self._pending_chord is None:
            return passage
        chord, beat = self._pending_chord
        if beat <= passage.start_beat + _EPSILON_BEATS or passage.forced_chord == chord:
            self._chord = chord
            self._pending_chord = None
            return passage
        return passage.slice(passage.start_beat, beat)

    def _restrike_notes(self, chord: Chord, beat: float, new_notes: Sequence[Note]) -> list[Note]:
        """Repeat the latest onset on `chord`, if none of `new_notes` would make it heard at `beat`."""
        if any(note.track != Track.DRUMS and note.start_beat <= beat + _EPSILON_BEATS for note in new_notes):
            return []
        earlier_notes = [
            note for note in self._last_pitched_notes if note.start_beat < beat
        ] or self._last_pitched_notes
        onset_beat = max((note.start_beat for note in earlier_notes), default=None)
        return [
            replace(_fit_to_chord(note, chord), start_beat=beat, beats=_RESTRUCK_BEATS)
            for note in earlier_notes
            if note.start_beat == onset_beat
        ]

    def _voice_hit(self, passage: ScheduledPassage, beat: float, sounding_notes: Sequence[Note]) -> Sequence[Note]:
        """Voice the current chord or, for a composer without chords, that of the nearby notes."""
        chord = self._chord or (passage.bar.get_chord(beat) if passage.bar else None)
        if chord is None:
            notes = (*sounding_notes, *self._last_pitched_notes)
            pitches = [note.pitch for note in notes if note.track != Track.DRUMS]
            tonic_chord = passage.bar.key.get_triad(0) if passage.bar else Chord(0)
            chord = Chord.from_pitches(pitches) if pitches else tonic_chord
        return voice_hit(chord, beat, has_drums=self._has_hit_drums)


def _get_part(note: Note) -> tuple[Track, bool]:
    return note.track, note.is_melody


def _get_allowed_pitch_classes(note: Note, chord: Chord) -> tuple[int, ...]:
    return (chord.root,) if _get_part(note) == (Track.BASS, False) else chord.pitch_classes


def _is_clashing(note: Note, chord: Chord) -> bool:
    return note.track != Track.DRUMS and note.pitch % 12 not in _get_allowed_pitch_classes(note, chord)


def _fit_to_chord(note: Note, chord: Chord, used_pitches: Collection[int] = ()) -> Note:
    """Move a clashing `note` to the nearest tone of `chord`, preferring one that is not in `used_pitches`."""
    if not _is_clashing(note, chord):
        return note
    pitch_classes = _get_allowed_pitch_classes(note, chord)
    nearby_pitches = range(max(0, note.pitch - 11), min(128, note.pitch + 12))
    pitches = (pitch for pitch in nearby_pitches if pitch % 12 in pitch_classes)
    return replace(note, pitch=min(pitches, key=lambda pitch: (pitch in used_pitches, abs(pitch - note.pitch))))


def _revoice_notes(
    released_notes: Sequence[Note], chord: Chord, beat: float, kept_notes: Sequence[Note], new_notes: Sequence[Note]
) -> list[Note]:
    """Continue each of `released_notes` on a tone of `chord`, unless its part has a new note at `beat`.

    Otherwise a change under long notes would be heard as a rest."""
    struck_parts = {_get_part(note) for note in new_notes if note.start_beat <= beat + _EPSILON_BEATS}
    revoiced_notes: list[Note] = []
    for note in released_notes:
        remaining_beats = note.start_beat + note.beats - beat
        if remaining_beats >= _MIN_REVOICED_BEATS and _get_part(note) not in struck_parts:
            used_pitches = {other.pitch for other in (*kept_notes, *revoiced_notes) if other.track == note.track}
            revoiced_note = _fit_to_chord(note, chord, used_pitches)
            revoiced_notes.append(replace(revoiced_note, start_beat=beat, beats=remaining_beats))
    return revoiced_notes
