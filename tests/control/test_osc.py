import select
import shutil
import socket
import struct
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pythonosc.osc_message_builder import build_msg

from vgmc.control import osc_receiver
from vgmc.control.commands import RunAction, SetParameter
from vgmc.control.osc_receiver import OscMessage, OscReceiver, decode, get_localhost_advice, open_receiver
from vgmc.control.osc_sender import OscSender
from vgmc.control.router import Router
from vgmc.errors import UserError
from vgmc.files import get_bundled_directory
from vgmc.mood.types import Mood
from vgmc.score.primer import resolve_primer_path
from vgmc.settings.parameters import DEFAULTS, PARAMETERS
from vgmc.settings.value_types import Address

VA = build_msg("/vgmc/set/va", [0.5, -0.25]).dgram
SET_VA = [SetParameter("valence", 0.5), SetParameter("arousal", -0.25)]


def build_bundle(*elements, time_tag=1):
    return (
        b"#bundle\0"
        + struct.pack(">Q", time_tag)
        + b"".join(struct.pack(">i", len(element)) + element for element in elements)
    )


def route_datagram(datagram):
    return Router().route_osc(decode(datagram), DEFAULTS)


def receive_messages(receiver, count):
    messages = []
    while len(messages) < count:
        assert select.select([receiver], [], [], 10)[0]
        messages += receiver.receive()
    return messages


@pytest.fixture
def create_receiver():
    receivers = []
    yield lambda: receivers.append(OscReceiver(Address("127.0.0.1", 0))) or receivers[-1]
    for receiver in receivers:
        receiver.close()


def test_future_bundle_applies_immediately():
    assert route_datagram(build_bundle(build_bundle(VA), time_tag=2**64 - 1)) == SET_VA


@pytest.mark.parametrize("arguments", [[float("nan"), 0.0], [0.0, float("inf")], ["a", "b"], [0.5], [], [b"x", b"y"]])
def test_invalid_arguments_set_nothing(arguments):
    assert route_datagram(build_msg("/vgmc/set/va", arguments).dgram) == []


@pytest.mark.parametrize("missing_byte_count", range(1, 9))
def test_truncated_float_sets_nothing(missing_byte_count):
    assert route_datagram(VA[:-missing_byte_count]) == []


def test_invalid_utf8_drops_only_its_message():
    assert route_datagram(build_bundle(b"/\xff\xfe\0,\0\0\0", VA)) == SET_VA


@pytest.mark.parametrize("address", ["/*", "/vgmc/*", "/vgmc/do/*", "/vgmc/set/*", "/vgmc/do/{stop,panic}"])
def test_wildcard_matches_nothing(address):
    assert route_datagram(build_msg(address, 1.0).dgram) == []


def test_malformed_bundle_terminates():
    assert route_datagram(build_bundle(VA) + struct.pack(">i", -4)) == SET_VA
    nested = VA
    for _ in range(2000):
        nested = build_bundle(nested)
    assert route_datagram(nested) == []


def test_receiver_sends_no_reply(create_receiver):
    receiver = create_receiver()
    sender = create_receiver()
    sender.socket.sendto(VA, receiver.address)
    assert Router().route_osc(receive_messages(receiver, 1), DEFAULTS) == SET_VA
    assert sender.receive() == []


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.integers(0, 48), st.binary(max_size=6))
def test_corrupted_datagram_gives_only_valid_commands(index, damage):
    datagram = build_bundle(VA)
    for command in route_datagram(datagram[:index] + damage + datagram[index + len(damage) :]):
        assert -1 <= DEFAULTS.with_values({command.name: command.value}).get(command.name) <= 1


@pytest.mark.skipif(not shutil.which("oscsend"), reason="liblo-tools is not installed")
def test_liblo_messages_decode(create_receiver):
    receiver = create_receiver()
    for message in "/vgmc/set/va df 0.5 -0.25", "/vgmc/set/tracks/bass/mute T", "/vgmc/set/tempo h 90":
        subprocess.run(["oscsend", "127.0.0.1", str(receiver.address.port), *message.split()], check=True)
    received = Router().route_osc(receive_messages(receiver, 3), DEFAULTS)
    assert received == [*SET_VA, SetParameter("tracks.bass.mute", True), SetParameter("tempo", 90)]


def test_port_in_use_warns_if_default_else_raises(create_receiver, monkeypatch):
    taken = create_receiver().address
    monkeypatch.setattr(osc_receiver, "DEFAULT_OSC_IN", taken)
    receiver, warning = open_receiver("auto")
    assert receiver is None
    assert str(taken) in warning
    with pytest.raises(UserError, match="--osc-in"):
        open_receiver(taken)
    assert open_receiver("off") == (None, None)


@pytest.mark.parametrize("conflict", ["named", "default", "same_port"])
def test_refused_address_keeps_current_receiver(create_receiver, monkeypatch, conflict):
    current = create_receiver()
    taken = create_receiver().address
    monkeypatch.setattr(osc_receiver, "DEFAULT_OSC_IN", taken)
    setting = {"named": taken, "default": "auto", "same_port": Address("x" * 64, current.address.port)}[conflict]
    with pytest.raises(UserError, match="Cannot listen"):
        open_receiver(setting, current)
    current.socket.sendto(VA, current.address)
    assert receive_messages(current, 1) == decode(VA)


def test_localhost_advice_names_option():
    assert "--osc-in 0.0.0.0:9100" in get_localhost_advice(Address.parse("9100"))
    assert get_localhost_advice(Address("0.0.0.0", 9100)) is None


def test_send_mood_skips_unreachable_target(create_receiver):
    unreachable, *receivers = create_receiver(), create_receiver(), create_receiver()
    unreachable.close()
    sender = OscSender(receiver.address for receiver in (unreachable, *receivers))
    sender.send_mood(Mood(1, -0.5))
    sender.close()
    for receiver in receivers:
        assert select.select([receiver], [], [], 10)[0]
        assert receiver.socket.recv(99, socket.MSG_PEEK) == build_msg("/vgmc/va", [1.0, -0.5]).dgram
        assert receive_messages(receiver, 5)[1:] == [
            OscMessage("/vgmc/valence", (1,)),
            OscMessage("/vgmc/arousal", (-0.5,)),
            OscMessage("/vgmc/norm/valence", (1,)),
            OscMessage("/vgmc/norm/arousal", (0.25,)),
        ]


def test_send_state_sends_changes_and_redacts_url(create_receiver):
    receiver = create_receiver()
    sender = OscSender([receiver.address])
    changed = DEFAULTS.with_values({"tracks.bass.mute": True, "source": "rtsp://me:s3cr@t@door/1"})
    sender.send_state(changed, DEFAULTS)
    assert dict(receive_messages(receiver, 2)) == {
        "/vgmc/state/tracks/bass/mute": (1,),
        "/vgmc/state/source": ("rtsp://***",),
    }
    sender.send_state(DEFAULTS)
    sender.close()
    state = dict(receive_messages(receiver, len(PARAMETERS)))
    assert (state["/vgmc/state/tempo"], state["/vgmc/state/percentile"]) == (("auto",), (80,))


def test_flood_keeps_newest_values_and_button_press(create_receiver):
    receiver = create_receiver()
    router = Router()
    messages = []
    button = [build_msg("/vgmc/do/panic", [value]).dgram for value in (1, 0)]
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.sendto(build_bundle(*button), receiver.address)
        for first in range(0, 3000, 250):
            values = (build_msg("/vgmc/set/seed", [seed]).dgram for seed in range(first, first + 250))
            sender.sendto(build_bundle(*values), receiver.address)
    while OscMessage("/vgmc/set/seed", (2999,)) not in messages:
        messages += receive_messages(receiver, 1)
    assert len(messages) < 30
    assert router.route_osc(messages, DEFAULTS) == [RunAction("panic"), SetParameter("seed", 2999)]


def test_primer_name_ignores_local_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "waltz").write_text("private")
    (command,) = route_datagram(build_msg("/vgmc/set/primer", ["waltz"]).dgram)
    assert resolve_primer_path(command.value) == get_bundled_directory("primers") / "waltz.mid"
