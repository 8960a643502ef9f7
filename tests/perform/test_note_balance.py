"""A property test of the sequencer and the ports together, on the MIDI bytes that are sent."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.perform.test_ports import MockMidiSystem
from tests.perform.test_sequencer import build_passage
from vgmc.perform.events import MidiEvent
from vgmc.perform.ports import KEY_COUNT, Ports
from vgmc.perform.sequencer import Sequencer
from vgmc.pipeline.configs import build_midi_routing, build_sequencer_config
from vgmc.score.harmony import Chord
from vgmc.score.notes import Note, Track
from vgmc.settings.parameters import DEFAULTS

CHANGES = {
    "tempo": [30, 300, "auto"],
    "tracks.piano.mute": ["on", "off"],
    "tracks.drums.solo": ["on", "off"],
    "tracks.piano.transpose": [0, 12, -48],
    "tracks.piano.low": [0, 55],
    "tracks.piano.channel": [1, 10],
    "tracks.drums.port": ["auto", "synth"],
    "midi_out": ["auto", "synth", "absent"],
    "one_port": ["on", "off"],
    "melody_track": ["auto", "separate"],
    "sustain_pedal": ["on", "off"],
    "name": ["vgmc", "other"],
    "drum_map": ["off", "36=48", "36=off, 48=36"],
}
NOTES = st.tuples(
    st.sampled_from([Track.DRUMS, Track.PIANO, Track.MELODY]),
    st.sampled_from([36, 48, 60]),
    st.sampled_from([0, 1 / 3, 0.5, 0.75]),
    st.sampled_from([0, 0.25, 1, 9]),
)
COMMANDS = st.one_of(
    st.tuples(st.just("revise"), st.integers(-1, 2), st.lists(NOTES, min_size=1, max_size=5)),
    st.sampled_from([("set", name, value) for name, values in CHANGES.items() for value in values]),
    st.tuples(st.just("align"), st.floats(-2, 2), st.floats(10, 999)),
    st.tuples(st.sampled_from(["play", "stop", "panic", "start_at", "crash"])),
    st.tuples(st.just("stall"), st.sampled_from([0.5, 1000])),
)


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(COMMANDS, st.sampled_from([0, 0.1, 0.5, 2])), min_size=6, max_size=20))
def test_random_commands_leave_no_stuck_notes(commands):
    system = MockMidiSystem("synth")
    note_states = bytearray(KEY_COUNT)
    seconds = 0.0
    config = DEFAULTS.with_values({"midi_api": "coremidi"})
    sequencer = Sequencer(build_sequencer_config(config))
    ports = Ports(build_midi_routing(config), note_states, system)
    sequencer.schedule(
        build_passage(0, 4, Note(Track.PIANO, 60, 80, 0, 9), Note(Track.DRUMS, 36, 80, 0, 9), chord=Chord(0))
    )
    for command, wait_seconds in [(("play",), 0.1), *commands, (("stop",), 0)]:
        position = sequencer.position
        match command:
            case "revise", offset, notes:
                start = max(0, int(position.beat) + offset)
                revised_notes = (Note(track, pitch, 80, start + beat, beats) for track, pitch, beat, beats in notes)
                sequencer.schedule(build_passage(start, start + 1, *revised_notes, bpm=120, chord=Chord(0)))
            case "set", name, value:
                config = config.with_values({name: value})
                sequencer.configure(build_sequencer_config(config))
                ports.configure(build_midi_routing(config))
            case "align", beats, bpm:
                sequencer.align(seconds, position.beat + beats, bpm)
            case ("start_at",):
                sequencer.start_at(position.beat + 1.5)
            case "stall", stall_seconds:
                sequencer.handle_stall(stall_seconds)
                seconds += stall_seconds
            case ("crash",):
                sequencer = Sequencer(build_sequencer_config(config), start=position)
                ports = Ports(build_midi_routing(config), note_states, system)
            case (method_name,):
                getattr(sequencer, method_name)()
        seconds += wait_seconds
        for event in sequencer.advance(seconds):
            if isinstance(event, MidiEvent):
                ports.send(event)
    last_statuses = {(port, status & 15, data[0]): status >> 4 for port, status, *data in system.sent if status < 0xA0}
    assert len(last_statuses) >= 2
    assert set(last_statuses.values()) == {0x8}
    last_pedals = {
        (port, status): data[1] for port, status, *data in system.sent if (status >> 4, data[0]) == (0xB, 64)
    }
    assert set(last_pedals.values()) <= {0}
