"""Sync and routing, between real peers."""

import math
import os
import re
import subprocess
import sys
from importlib.util import find_spec

import mido
import pytest

from tests.support.peers import (
    BUSY,
    Program,
    get_active_notes,
    get_midi_messages,
    get_note_ons,
    get_osc_messages,
    wait_until,
)
from vgmc.score.notes import CHANNELS, DEFAULT_TRACKS


def get_raw_messages(dump):
    """Return every message in `dump`, of any length."""
    matches = (re.match(r"\s*\d+:((?: [0-9a-f]{2}\b)+)", line) for line in list(dump.lines))
    return [tuple(bytes.fromhex(match[1])) for match in matches if match]


def test_midi_sync_follows_jack_transport(harness, tmp_path):
    harness.start_jack(frames=512)
    dump = harness.start_midi_dump()
    osc = harness.start_osc_dump()
    take = tmp_path / "take.mid"
    harness.start("jack_midi_clock", "--bpm", 200, "--force-bpm", "dump:input")
    devices = ("--set", "sync=midi", "--set", "midi_in=mclk_out", "--set", "midi_out=dump:input", "--set", "tempo=60")
    vgmc = harness.start_vgmc("none", "--record", take, *BUSY, *devices)
    wait_until(lambda: any("No MIDI clock is arriving" in line for line in vgmc.lines), "the warning")
    wait_until(lambda: any("mclk_out" in line for line in vgmc.lines), "the port")
    assert not get_midi_messages(dump)

    def send_transport_command(command):
        subprocess.run("jack_transport", input=command, env=os.environ | harness.environment, capture_output=True)

    send_transport_command(b"play\n")
    wait_until(lambda: (4, 1) in get_osc_messages(osc, "/vgmc/beat"), "three bars")
    send_transport_command(b"stop\n")
    wait_until(lambda: [line for line in osc.lines if "/vgmc/status" in line][-1].split()[3] == "0", "the stop")
    wait_until(lambda: not get_active_notes(dump), "silence")
    note_count = len(get_note_ons(dump))
    vgmc.process.terminate()
    assert vgmc.wait() == 0
    assert len(get_note_ons(dump)) == note_count > 20
    # A loaded machine slows JACK's own time, so the music is measured against the clock's count, and not in seconds.
    messages = get_raw_messages(dump)
    tick_count = messages[messages.index((0xFA,)) : messages.index((0xFC,), messages.index((0xFA,)))].count((0xF8,))
    recorded = mido.MidiFile(take)
    beats = max(sum(message.time for message in track) for track in recorded.tracks) / recorded.ticks_per_beat
    assert abs(math.remainder(beats - tick_count / 24, 4)) < 0.5
    assert get_osc_messages(osc, "/vgmc/tempo")[-1][0] > 100


def test_reopened_port_gets_programs_drum_map_and_clock(harness):
    harness.start_jack(lossless=False, frames=4096)
    assignments = ("midi_out=synth", "send_programs=on", "send_clock=on", "drum_map=36=100, 42=off", "tempo=200")
    assignments += ("swells=off",)  # so that CC 11 has one value on every track
    vgmc = harness.start_vgmc("none", *BUSY, *(f"--set={assignment}" for assignment in assignments))
    for warning_count in (1, 2):
        wait_until(lambda: sum("no MIDI output named 'synth'" in line for line in vgmc.lines) == warning_count)  # noqa: B023
        with harness.start_midi_dump("synth") as dump:
            wait_until(
                lambda: (9, 100) in get_note_ons(dump) and (0xF8,) in get_raw_messages(dump), "a kick, and the clock"
            )
            wait_until(
                lambda: (
                    {(0xB0 + CHANNELS[track] - 1, 11, 125) for track in DEFAULT_TRACKS} <= set(get_midi_messages(dump))
                )
            )
        messages = get_raw_messages(dump)
        assert not {(9, 36), (9, 42)} & set(get_note_ons(dump))
        assert (0xC1, 48) in messages
        assert {(0xFA,), (0xFB,)} & set(messages[: messages.index((0xF8,))])


_LINK_PEER = """
import asyncio, aalink
from tests.support.peers import wait_until
from vgmc.settings.parameters import DEFAULTS
from vgmc.engine.engine import Engine

async def main():
    peer = aalink.Link(171)
    peer.quantum = 4
    peer.start_stop_sync_enabled = True
    peer.enabled = True
    devices = {"source": "none", "midi_api": "jack", "osc_in": "off", "osc_out": "off", "sync": "link"}
    with Engine(DEFAULTS.with_values(devices)) as engine:
        wait_until(lambda: peer.num_peers and round(engine.state.position.bpm) == 171)
        assert engine.state.is_waiting
        peer.playing = True
        wait_until(lambda: engine.state.position.bar_number >= 3)
        wait_until(lambda: abs(engine.state.position.beat % 4 - peer.phase) < 0.003 * 171 / 60)
        peer.playing = False
        wait_until(lambda: not engine.state.position.running)
        engine.do("play")
        wait_until(lambda: engine.state.position.running and peer.playing)
    assert round(peer.tempo) == 171

asyncio.run(main())
"""


@pytest.mark.skipif(not find_spec("aalink"), reason="the link extra is not installed")
def test_link_sync_follows_peer(harness, pytestconfig):
    """Link multicasts, so both peers run in a new network namespace with only a loopback interface."""
    namespace_command = ("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
    with Program(*namespace_command, "true") as probe:
        if probe.wait():
            pytest.skip("no network namespace can be made here")
    path = os.pathsep.join([str(pytestconfig.rootpath), os.environ.get("PYTHONPATH", "")])
    with Program(
        *namespace_command, sys.executable, "-c", _LINK_PEER, environment=harness.environment | {"PYTHONPATH": path}
    ) as run:
        assert run.wait() == 0, "".join(run.lines)
