from unittest.mock import Mock

import pytest

from vgmc.errors import UserError
from vgmc.perform.events import MidiEvent
from vgmc.perform.ports import KEY_COUNT, Ports
from vgmc.perform.routing import MidiRouting, Route, find_port
from vgmc.perform.rtmidi_backend import RtMidiPort
from vgmc.pipeline.configs import build_midi_routing, build_sync_config
from vgmc.score.notes import CHANNELS, DEFAULT_TRACKS, Track
from vgmc.settings.parameters import DEFAULTS


class MockMidiSystem:
    """A port factory that mocks the MIDI systems that tests cannot run. tests/engine/test_jack.py uses real JACK."""

    def __init__(self, *names):
        self.names = list(names)
        self.sent = []
        self.opened = []

    def __call__(self, api, name, is_input):
        system = self

        class FakePort:
            is_lost = False

            def list_peer_names(self):
                return system.names

            def open(self, index):
                self.target = name if index is None else system.names[index]
                system.opened.append(self.target)

            def send(self, data):
                system.sent.append((self.target, *data))

            def close(self):
                pass

        port = FakePort()
        port.name = name
        return port


def build_routing(api="coremidi", **routes):
    return MidiRouting(
        routes={track: routes.get(track, Route(channel=CHANNELS[track])) for track in DEFAULT_TRACKS}, api=api
    )


def build_routing_from_settings(**values):
    return build_midi_routing(DEFAULTS.with_values({"midi_api": "coremidi"} | values))


def build_event(kind, track=Track.PIANO, pitch=60):
    return MidiEvent(0, 0, track, kind, pitch, 90)


@pytest.mark.parametrize(
    ("query", "index"),
    [("vgmc piano", 1), ("Keys", 3), ("keystation", 2), ("VGMC Piano 2", 0), ("nothing", None)],
)
def test_find_port_matches_name(query, index):
    assert find_port(query, ["vgmc Piano 2 3", "vgmc Piano 4", "Keystation:MIDI 1 20:0", "Box:Keys 24:0"]) == index


def test_configure_new_channel_releases_on_old_channel():
    system = MockMidiSystem()
    ports = Ports(build_routing(), bytearray(KEY_COUNT), system)
    ports.send(build_event("on"))
    ports.configure(build_routing(piano=Route(channel=7)))
    ports.send(build_event("off"))
    assert system.sent == [("vgmc Piano", 0x90, 60, 90), ("vgmc Piano", 0x80, 60, 0)]
    assert system.opened == [f"vgmc {role}" for role in ("Drums", "Piano", "Strings", "Bass", "Guitar", "Control")]


def test_configure_new_port_releases_on_old_port():
    system = MockMidiSystem("Synth")
    ports = Ports(build_routing(), bytearray(KEY_COUNT), system)
    ports.send(build_event("on"))
    ports.configure(build_routing(piano=Route(channel=1, port="synth")))
    ports.send(build_event("off"))
    assert system.sent[1:] == [("vgmc Piano", 0x80, 60, 0)]


def test_ports_restart_releases_active_notes():
    system = MockMidiSystem()
    note_states = bytearray(KEY_COUNT)
    Ports(build_routing(), note_states, MockMidiSystem()).send(build_event("on", Track.DRUMS))
    Ports(build_routing(), note_states, system)
    assert system.sent == [("vgmc Drums", 0x89, 60, 0)]


def test_ports_winmm_missing_ports_open_when_added():
    system = MockMidiSystem()
    ports = Ports(build_routing("winmm"), bytearray(KEY_COUNT), system)
    (outputs,) = ports.status.errors
    assert "loopMIDI" in outputs
    assert "vgmc Drums, vgmc Piano, vgmc Strings, vgmc Bass, vgmc Guitar." in outputs
    assert "restart Windows MIDI Service" in outputs
    system.names = [f"vgmc {role.title()} {number}" for number, role in enumerate([*DEFAULT_TRACKS, "control"])]
    ports.reconnect()
    assert (len(ports.status.outputs), ports.status.inputs, ports.status.errors) == (5, ("vgmc Control",), ())


def test_ports_winmm_missing_control_port_is_no_error():
    system = MockMidiSystem(*(f"vgmc {track.title()} {index}" for index, track in enumerate(DEFAULT_TRACKS)))
    assert Ports(build_routing("winmm"), bytearray(KEY_COUNT), system).status.errors == ()


def test_ports_winmm_error_lists_names_without_index():
    routing = build_routing_from_settings(midi_api="winmm", midi_out="absent")
    (error,) = Ports(routing, bytearray(KEY_COUNT), MockMidiSystem("Synth 0", "Bus 2 1")).status.errors
    assert "Available ports: Synth, Bus 2." in error


def test_find_port_matches_words():
    assert find_port("IAC Bus 1", ["IAC Driver Bus 10", "IAC Driver Bus 2", "IAC Driver Bus 1"]) == 2


def test_reconnect_reopens_shared_port():
    system = MockMidiSystem("Synth 1")
    ports = Ports(
        build_routing(**{track: Route(channel=CHANNELS[track], port="Synth") for track in DEFAULT_TRACKS}),
        bytearray(KEY_COUNT),
        system,
    )
    system.names = []
    ports.reconnect()
    assert "'Synth'" in ports.status.errors[0]
    system.names = ["Other 1", "Synth 2"]
    ports.reconnect()
    ports.send(build_event("on", Track.BASS))
    assert system.opened == ["Synth 1", "vgmc Control", "Synth 2"]
    assert system.sent == [("Synth 2", 0x92, 60, 90)]


def test_routing_negative_delay_delays_other_tracks():
    routing = build_routing(strings=Route(channel=2, delay_ms=-40), bass=Route(channel=3, delay_ms=10))
    assert [routing.get_delay_seconds(track) for track in DEFAULT_TRACKS] == [0.04, 0.04, 0, 0.05, 0.04]


def test_sync_negative_delay_advances_only_that_track():
    settings = DEFAULTS.with_values({"tracks.strings.delay_ms": -40, "latency_ms": 10})
    offsets_seconds = [
        build_midi_routing(settings).get_delay_seconds(track) - build_sync_config(settings).advance_seconds
        for track in DEFAULT_TRACKS
    ]
    assert offsets_seconds == pytest.approx([-0.01, -0.01, -0.05, -0.01, -0.01])


@pytest.mark.parametrize(
    ("values", "port"), [({"one_port": "on"}, "vgmc Out"), ({"midi_out": "synth", "midi_api": "winmm"}, "Synth 1")]
)
def test_ports_single_port_carries_tracks_and_clock(values, port):
    system = MockMidiSystem("Synth 1")
    ports = Ports(build_routing_from_settings(send_clock="on", **values), bytearray(KEY_COUNT), system)
    for track in DEFAULT_TRACKS:
        ports.send(build_event("on", track))
    ports.send_clock((0xF8,))
    assert [sent[:2] for sent in system.sent] == [(port, status) for status in (0x99, 0x90, 0x91, 0x92, 0x93, 0xF8)]
    assert len(ports.status.outputs) == 1


def test_configure_one_port_stops_old_ports():
    system = MockMidiSystem()
    ports = Ports(build_routing_from_settings(send_clock="on"), bytearray(KEY_COUNT), system)
    ports.send(build_event("on"))
    ports.configure(build_routing_from_settings(send_clock="on", one_port="on"))
    assert system.sent[1:] == [("vgmc Piano", 0x80, 60, 0), ("vgmc Clock", 0xFC)]


def test_ports_drum_map_remaps_without_stuck_notes():
    system = MockMidiSystem()
    ports = Ports(build_routing_from_settings(drum_map="36=60, 42=off"), bytearray(KEY_COUNT), system)
    for track, pitch in [(Track.DRUMS, 36), (Track.DRUMS, 42), (Track.DRUMS, 38), (Track.BASS, 36)]:
        ports.send(build_event("on", track, pitch))
    ports.configure(build_routing_from_settings())
    messages = [sent[1:3] for sent in system.sent]
    assert messages == [(0x99, 60), (0x99, 38), (0x92, 36), (0x89, 38), (0x89, 60)]


def test_ports_patches_are_sent_once_per_connection():
    system = MockMidiSystem("Synth")
    ports = Ports(build_routing_from_settings(midi_out="Synth"), bytearray(KEY_COUNT), system)
    ports.send_patches(force=True)
    assert not system.sent
    values = {"send_programs": "on", "tracks.piano.program": 4, "tracks.bass.volume": 90}
    ports.configure(build_routing_from_settings(midi_out="Synth", **values))
    ports.reconnect()
    patches = [(0xC9, 0), (0xC0, 4), (0xC1, 48), (0xC2, 33), (0xB2, 7, 90), (0xC3, 25)]
    assert [sent[1:] for sent in system.sent] == patches
    for system.names in ([], ["Synth"]):
        ports.reconnect()
    assert [sent[1:] for sent in system.sent] == 2 * patches


@pytest.mark.parametrize(
    ("api", "advice"), [("alsa", "snd-virmidi"), ("coremidi", "IAC Driver"), ("winmm", "loopMIDI")]
)
def test_ports_missing_port_error_suggests_fix(api, advice):
    error = Ports(
        build_routing_from_settings(midi_api=api, midi_out="Bus"), bytearray(KEY_COUNT), MockMidiSystem("Synth")
    ).status.errors[0]
    assert all(fragment in error for fragment in ("'Bus'", "Available ports: Synth.", advice))


def test_rtmidi_port_unknown_api_raises():
    with pytest.raises(UserError, match="no web MIDI system"):
        RtMidiPort("web", "vgmc")


def test_ports_unplugged_device_does_not_raise(monkeypatch):
    client = Mock(**{"get_ports.return_value": ["synth"]})
    monkeypatch.setattr("vgmc.perform.rtmidi_backend._create_client", lambda *_: client)
    ports = Ports(build_routing_from_settings(midi_out="synth"), bytearray(KEY_COUNT))
    client.get_ports.side_effect = client.close_port.side_effect = RuntimeError("the port number is invalid")
    ports.reconnect()
    assert (ports.status.outputs, len(ports.status.errors)) == (("synth",), 1)
    ports.close()
    assert client.delete.call_count == client.close_port.call_count == 3


def test_initialize_receivers_releases_only_inactive_notes():
    system = MockMidiSystem()
    ports = Ports(build_routing(), bytearray(KEY_COUNT), system)
    for kind, pitch in [("on", 60), ("off", 60), ("on", 64)]:
        ports.send(build_event(kind, pitch=pitch))
    system.sent.clear()
    ports.initialize_receivers({"vgmc Piano"})
    assert system.sent == [("vgmc Piano", 0x80, 60, 0)]
