"""The pedal, swells, velocity shaping, markers and programs, from the sequencer to the ports and the file."""

import io
from dataclasses import replace
from itertools import pairwise

import mido
import pytest

from tests.perform.test_ports import MockMidiSystem
from tests.perform.test_sequencer import build_passage, build_piano_note, build_sequencer
from vgmc.mood.types import Mood
from vgmc.perform.events import MidiEvent
from vgmc.perform.ports import KEY_COUNT, Ports, has_sounding_notes
from vgmc.perform.recorder import Recorder
from vgmc.pipeline.configs import build_midi_routing, build_sequencer_config
from vgmc.score.harmony import Chord
from vgmc.score.notes import STYLE_PROGRAMS, SUSTAIN_CC, Metre, Note, Track
from vgmc.settings.parameters import DEFAULTS

C_MAJOR = Chord(0)
G_MAJOR = Chord(7)


def build_config(values=None):
    return build_sequencer_config(DEFAULTS.with_values({"humanize": 0, **(values or {})}))


def build_bar(start, *notes, chords=(C_MAJOR, C_MAJOR), **bar_fields):
    passage = build_passage(start, start + 4, *notes)
    return replace(passage, bar=replace(passage.bar, chords=chords, **bar_fields))


def get_controls(events, track, number):
    return [
        (event.beat, event.value)
        for event in events
        if isinstance(event, MidiEvent) and (event.track, event.kind, event.number) == (track, "control", number)
    ]


def get_pedal(events):
    return get_controls(events, Track.PIANO, SUSTAIN_CC)


def get_velocities(events):
    return [event.value for event in events if isinstance(event, MidiEvent) and event.kind == "on"]


def record_file(events):
    recorder = Recorder()
    recorder.add(events)
    return mido.MidiFile(file=io.BytesIO(recorder.writer.to_bytes(recorder.beat)))


def test_pedal_is_released_at_chord_change_and_pressed_later():
    bar = build_bar(0, build_piano_note(60, 0), build_piano_note(67, 2), chords=(C_MAJOR, G_MAJOR))
    events = build_sequencer(bar, config=build_config()).advance(3.9)
    assert get_pedal(events) == [(0.0625, 127), (2, 0), (2.1875, 127)]


def test_pedal_is_released_before_note_off_of_non_chord_tone():
    bar = build_bar(0, build_piano_note(60, 0, 0.5), build_piano_note(62, 1, 0.5))
    events = build_sequencer(bar, config=build_config()).advance(3.9)
    assert [(event.kind, event.number) for event in events if event.beat == 1.5] == [("control", 64), ("off", 62)]
    assert get_pedal(events)[1:] == [(1.5, 0)]


def test_pedal_high_arousal_leaves_short_notes_detached():
    sequencer = build_sequencer(build_bar(0, build_piano_note(60, 0, 0.25)), config=build_config())
    sequencer.set_mood(Mood(0, 0.8))
    assert get_pedal(sequencer.advance(3.9)) == []


@pytest.mark.parametrize(
    "command", ["stop", "panic", {"tracks.piano.mute": True}, {"tracks.bass.solo": True}, {"sustain_pedal": False}]
)
def test_pedal_is_released_by_command(command):
    sequencer = build_sequencer(build_bar(0, build_piano_note(60, 0, 4)), config=build_config())
    events = sequencer.advance(1)
    if isinstance(command, str):
        getattr(sequencer, command)()
    else:
        sequencer.configure(build_config(command))
    assert [value for _, value in get_pedal(sequencer.advance(1))] == [0]
    assert [value for _, value in get_pedal(events + sequencer.advance(3.9))] == [127]


def test_pedal_is_released_at_end_of_piece():
    bar = replace(build_bar(0, build_piano_note(60, 0)), final=True)
    assert get_pedal(build_sequencer(bar, config=build_config()).advance(9))[-1] == (4, 0)


def test_pedal_of_killed_player_is_released_by_its_replacement():
    system = MockMidiSystem()
    note_states = bytearray(KEY_COUNT)
    routing = build_midi_routing(DEFAULTS.with_values({"midi_api": "coremidi"}))
    Ports(routing, note_states, system).send(MidiEvent(0, 0, Track.PIANO, "control", SUSTAIN_CC, 127))
    assert has_sounding_notes(note_states)
    Ports(routing, note_states, system)
    assert [message[1:] for message in system.sent] == [(0xB0, 64, 127), (0xB0, 64, 0)]


def test_take_saved_with_pedal_down_ends_with_release():
    events = build_sequencer(build_bar(0, build_piano_note(60, 0, 4)), config=build_config()).advance(1)
    assert [message.value for message in record_file(events) if message.is_cc(SUSTAIN_CC)] == [127, 0]


@pytest.mark.parametrize("arousal", [-1, 0, 1])
@pytest.mark.parametrize("number", [1, 11])
def test_swell_rises_and_falls_through_long_note(number, arousal):
    sequencer = build_sequencer(build_bar(0, Note(Track.STRINGS, 60, 80, 0, 4)), config=build_config())
    sequencer.set_mood(Mood(0, arousal))
    values = [value for _, value in get_controls(sequencer.advance(3.99), Track.STRINGS, number)]
    assert 0 < values[0] < values[-1] < max(values) - 5
    assert max(values) <= 127
    assert max(abs(second - first) for first, second in pairwise(values)) <= 4


def test_swells_off_holds_one_value():
    sequencer = build_sequencer(build_bar(0, Note(Track.STRINGS, 60, 80, 0, 4)), config=build_config({"swells": "off"}))
    assert get_controls(sequencer.advance(3.99), Track.STRINGS, 1) == [(0, 68)]


def test_velocity_follows_metre_and_phrase():
    bars = [
        build_bar(start, *(build_piano_note(60, start + half / 2, 0.25) for half in range(8))) for start in (0, 4, 8)
    ]
    velocities = get_velocities(build_sequencer(*bars, config=build_config()).advance(11.9))
    last_bar = velocities[16:]
    assert last_bar[0] > last_bar[4] > last_bar[2] > last_bar[1]
    assert velocities[16] > velocities[0] + 10
    flat = build_sequencer(*bars, config=build_config({"velocity_shaping": "off"})).advance(11.9)
    assert set(get_velocities(flat)) == {80}


def test_velocity_in_triple_metre_has_no_accent_at_middle_of_bar():
    notes = (build_piano_note(60, beat, 0.25) for beat in (1, 1.5))
    bar = build_bar(0, *notes, metre=Metre(3, 4))
    on_beat, off_beat = get_velocities(build_sequencer(bar, config=build_config()).advance(2))
    assert on_beat > off_beat


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, ["section A", "chord C", "section B", "chord G"]),
        ({"chord_markers": "off"}, ["section A", "section B"]),
        ({"section_markers": "off"}, ["chord C", "chord G"]),
    ],
)
def test_markers_are_written_at_changes(values, expected):
    bars = [build_bar(0, section="A"), build_bar(4, section="A"), build_bar(8, chords=(G_MAJOR, G_MAJOR), section="B")]
    file = record_file(build_sequencer(*bars, config=build_config(values)).advance(11))
    markers = [message.text for message in file.tracks[0] if message.type == "marker"]
    assert [text for text in markers if not text.startswith("valence")] == expected


def test_file_programs_follow_style():
    sequencer = build_sequencer(build_bar(0), build_bar(4), config=build_config({"style": "cinematic"}))
    events = sequencer.advance(1)
    sequencer.configure(build_config({"style": "game", "melody_track": "separate"}))
    tracks = record_file(events + sequencer.advance(5)).tracks[1:]
    assert [track.name for track in tracks] == list(Track)
    for track in tracks:
        programs = [message.program for message in track if message.type == "program_change"]
        assert programs == [STYLE_PROGRAMS[style][track.name] for style in ("cinematic", "game")]


def test_melody_port_exists_only_while_separate():
    system = MockMidiSystem()
    settings = DEFAULTS.with_values({"midi_api": "coremidi"})
    ports = Ports(build_midi_routing(settings.with_values({"melody_track": "separate"})), bytearray(KEY_COUNT), system)
    ports.send(MidiEvent(0, 0, Track.MELODY, "on", 72, 90))
    ports.configure(build_midi_routing(settings))
    assert system.sent == [("vgmc Melody", 0x94, 72, 90), ("vgmc Melody", 0x84, 72, 0)]
    assert len(ports.status.outputs) == 5


def test_solo_on_absent_melody_track_silences_nothing():
    assert build_config({"tracks.melody.solo": True}).is_audible(Track.PIANO)
