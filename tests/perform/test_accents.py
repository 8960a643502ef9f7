from vgmc.perform.accents import voice_hit
from vgmc.perform.expression import humanize_note
from vgmc.score.harmony import Chord
from vgmc.score.notes import DEFAULT_TRACKS, Track


def test_voice_hit_spells_chord_over_its_root():
    notes = voice_hit(Chord(9, "m"), 2.5)
    assert {note.track for note in notes} == set(DEFAULT_TRACKS)
    assert {note.pitch % 12 for note in notes if note.track != Track.DRUMS} == {9, 0, 4}
    assert [note.pitch % 12 for note in notes if note.track == Track.BASS] == [9]


def test_voice_hit_is_not_humanized():
    assert {humanize_note(note, seed=1, amount=1.0) for note in voice_hit(Chord(0), 2.5)} == {(0, 127)}
