import io

import mido
import pretty_midi
import pytest

from vgmc.score.harmony import Key
from vgmc.score.midi_writer import ScoreWriter
from vgmc.score.notes import Metre, Note, Track


def parse_output(writer, end_beat=0.0):
    return pretty_midi.PrettyMIDI(io.BytesIO(writer.to_bytes(end_beat)))


def get_note_spans(writer, end_beat=0.0):
    return [(note.start, note.end) for note in parse_output(writer, end_beat).instruments[0].notes]


def test_writer_emits_type_1_with_named_tracks():
    file = mido.MidiFile(file=io.BytesIO(ScoreWriter(seed=42).to_bytes()))
    assert file.type == 1
    assert file.tracks[0][1].text == "vgmc seed 42"
    assert [(track.name, track[1].channel + 1, track[1].program) for track in file.tracks[1:]] == [
        ("drums", 10, 0),
        ("piano", 1, 0),
        ("strings", 2, 48),
        ("bass", 3, 33),
        ("guitar", 4, 25),
    ]


def test_writer_truncated_bar_keeps_downbeats():
    writer = ScoreWriter()
    writer.set_tempo(0, 60)
    barlines = [(0, "4/4"), (4, "4/4"), (8, "3/4"), (10, "3/4"), (13, "6/8"), (16, "6/8"), (19, "4/4"), (47, "4/4")]
    for beat, metre in barlines:
        writer.add_barline(beat, Metre.parse(metre), Key(6, beat >= 10))
        writer.add_marker(beat + 1, "here")
    writer.add_notes([Note(Track.PIANO, 60, 80, 47, 1)])
    score = parse_output(writer)
    assert list(score.get_downbeats()) == pytest.approx([0, 4, 8, 10, 13, 16, *range(19, 48, 4)])
    assert [(key.time, key.key_number) for key in score.key_signature_changes] == [(0, 6), (10, 18)]


def test_to_bytes_ends_sounding_note_only_in_output():
    writer = ScoreWriter()
    writer.note_on(Track.PIANO, 0, 60, 80)
    assert get_note_spans(writer, 1) == [(0, 0.5)]
    writer.note_off(Track.PIANO, 4, 60)
    assert get_note_spans(writer) == [(0, 2)]


def test_add_notes_overlap_truncates_first_note():
    writer = ScoreWriter()
    writer.add_notes([Note(Track.PIANO, 60, 80, 1, 3), Note(Track.PIANO, 60, 80, 0, 2)])
    assert get_note_spans(writer) == [(0, 0.5), (0.5, 2)]


def test_writer_long_silence_splits_delta_time():
    writer = ScoreWriter()
    beat = 7 * 24 * 3600 * 2
    writer.add_notes([Note(Track.PIANO, 60, 80, beat, 1)])
    tracks = mido.MidiFile(file=io.BytesIO(writer.to_bytes())).tracks
    assert max(message.time for track in tracks for message in track) < 2**28
    assert {sum(message.time for message in track) for track in tracks} == {960 * (beat + 1)}
