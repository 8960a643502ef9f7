"""Connection tracking on a mock of the ALSA sequencer. tests/engine/test_jack.py runs it on a real JACK server."""

from itertools import count
from unittest.mock import create_autospec

import pytest

from vgmc.perform.connections import ConnectionState, ConnectionTracker, OwnPort
from vgmc.perform.graph import open_graph

alsa_midi = pytest.importorskip("alsa_midi")


class MockAlsaSequencer:
    """Like ALSA, it gives a reopened port a new address and drops the subscriptions of a closed one."""

    def __init__(self):
        self.ports = {}
        self.subscriptions = set()
        self._client_ids = count(128)
        self.client = create_autospec(alsa_midi.SequencerClient, instance=True)
        self.client.list_ports.side_effect = lambda **_: list(self.ports.values())
        self.client.list_port_subscribers.side_effect = self._list_subscribers
        self.client.subscribe_port.side_effect = lambda *ends: self.subscriptions.add(ends)

    def open_port(self, name, *, is_input=False, is_virtual=True):
        if name in self.ports:
            self.close_port(name)
        client_id = next(self._client_ids)
        self.ports[name] = alsa_midi.PortInfo(client_id=client_id, port_id=0, name=name)
        self.ports[name].client_name = name
        return OwnPort(name=name, is_input=is_input, is_virtual=is_virtual, opened_seconds=client_id)

    def close_port(self, name):
        address = self._get_address(name)
        self.subscriptions = {ends for ends in self.subscriptions if address not in ends}
        del self.ports[name]

    def connect(self, source, destination):
        self.subscriptions.add((self._get_address(source), self._get_address(destination)))

    def get_connections(self):
        names = {self._get_address(name): name for name in self.ports}
        return {(names[source], names[destination]) for source, destination in self.subscriptions}

    def _get_address(self, name):
        return self.ports[name].client_id, 0

    def _list_subscribers(self, address):
        peers = [ends[1 - ends.index(address)] for ends in self.subscriptions if address in ends]
        return [alsa_midi.SubscriptionQuery(root=address, addr=peer) for peer in peers]


@pytest.fixture
def sequencer(monkeypatch):
    sequencer = MockAlsaSequencer()
    monkeypatch.setattr(alsa_midi, "SequencerClient", lambda _name: sequencer.client)
    return sequencer


@pytest.fixture
def tracker(sequencer):
    """A tracker that has seen the virtual port Piano connected to Synth."""
    tracker = ConnectionTracker(lambda: open_graph("alsa", "test"), {})
    tracker.set_ports([sequencer.open_port("Piano")])
    sequencer.open_port("Synth")
    sequencer.connect("Piano", "Synth")
    assert tracker.update() == {"Piano"}
    assert tracker.update() == set()
    return tracker


def test_tracker_reopened_output_is_reconnected(sequencer, tracker):
    sequencer.close_port("Piano")
    tracker.update()
    tracker.update()
    tracker.set_ports([sequencer.open_port("Piano")])
    assert tracker.update() == {"Piano"}
    assert sequencer.get_connections() == {("Piano", "Synth")}


def test_tracker_reopened_input_is_reconnected(sequencer, tracker):
    tracker.set_ports([sequencer.open_port("Control", is_input=True)])
    sequencer.connect("Synth", "Control")
    tracker.update()
    tracker.set_ports([sequencer.open_port("Control", is_input=True)])
    tracker.update()
    assert ("Synth", "Control") in sequencer.get_connections()


def test_tracker_reopened_peer_is_reconnected(sequencer, tracker):
    sequencer.close_port("Synth")
    tracker.update()
    sequencer.open_port("Synth")
    assert tracker.update() == {"Piano"}
    assert sequencer.get_connections() == {("Piano", "Synth")}


def test_tracker_manual_disconnection_is_kept(sequencer, tracker):
    sequencer.subscriptions.clear()
    tracker.update()
    tracker.update()
    tracker.set_ports([sequencer.open_port("Piano")])
    tracker.update()
    assert sequencer.get_connections() == set()


def test_tracker_refused_connection_is_lost_until_replaced(sequencer, tracker):
    sequencer.client.subscribe_port.side_effect = alsa_midi.ALSAError("Operation not permitted", -1)
    tracker.set_ports([sequencer.open_port("Piano")])
    tracker.update()
    assert tracker.states == {"Piano": {"Synth:Synth": ConnectionState.LOST}}
    sequencer.open_port("Sampler")
    sequencer.connect("Piano", "Sampler")
    tracker.update()
    assert tracker.states == {"Piano": {"Sampler:Sampler": ConnectionState.CONNECTED}}


def test_tracker_named_peer_reopened_between_updates_is_reconnected(sequencer, tracker):
    tracker.set_ports([sequencer.open_port("to Synth", is_virtual=False)])
    sequencer.connect("to Synth", "Synth")
    assert tracker.update() == set()
    sequencer.open_port("Synth")
    tracker.update()
    assert tracker.update() == {"to Synth"}
    assert sequencer.get_connections() == {("to Synth", "Synth")}
