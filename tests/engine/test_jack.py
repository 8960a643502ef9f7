"""`vgmc run` as a whole, between real peers."""

import os
import re
import signal
import wave

import mido
import numpy as np
import pytest

from tests.support.peers import (
    BUSY,
    INTO_DUMP,
    get_active_notes,
    get_midi_messages,
    get_note_ons,
    get_osc_messages,
    get_worker_pids,
    is_alive,
    wait_for_more_notes,
    wait_until,
)
from vgmc.mood.curve_file import read_curve
from vgmc.score.notes import CHANNELS, DEFAULT_TRACKS

PORTS = {track: f"vgmc {track.title()}:vgmc {track.title()}" for track in DEFAULT_TRACKS}


def test_video_run_plays_five_ports_under_osc_control(harness, tmp_path, write_video, scenes):
    video_path = write_video(tmp_path / "video.mp4", [scene for scene in scenes for _ in range(15)])
    harness.start_jack()
    dump = harness.start_midi_dump()
    osc = harness.start_osc_dump()
    vgmc = harness.start_vgmc(video_path, "--paused", "--record", tmp_path / "take.mid", "--set", "tempo=200")
    harness.wait_for_vgmc(vgmc)
    harness.wait_for_ports(*PORTS.values(), "vgmc Control:vgmc Control")
    for port in PORTS.values():
        harness.connect(port, "dump:input")
    wait_until(lambda: get_osc_messages(osc, "/vgmc/video/va"), "the first reading")
    assert not get_midi_messages(dump)
    harness.send_osc("/vgmc/do/play")
    wait_until(
        lambda: np.ptp([(0, 0), *get_osc_messages(osc, "/vgmc/va")][-60:], axis=0).max() > 0.1, "the mood to move"
    )
    harness.send_osc("/vgmc/set/va", "ff", 0.5, 1)

    assert vgmc.wait() == 0, vgmc.lines
    assert get_osc_messages(osc, "/vgmc/va")[-1] == (0.5, 1)
    assert (0.5, 1) in get_osc_messages(osc, "/vgmc/change")
    assert np.ptp(get_osc_messages(osc, "/vgmc/video/va"), axis=0).min() > 0.1
    assert get_osc_messages(osc, "/vgmc/beat")[:5] == [(1, 1), (1, 2), (1, 3), (1, 4), (2, 1)]
    wait_until(lambda: not get_active_notes(dump), "every note-off")
    assert {status & 0x0F for status, *_ in get_midi_messages(dump)} == {
        CHANNELS[track] - 1 for track in DEFAULT_TRACKS
    }
    recorded = [
        (message.channel, message.note) for message in mido.MidiFile(tmp_path / "take.mid") if message.type == "note_on"
    ]
    assert sorted(recorded) == sorted(get_note_ons(dump))
    assert len(recorded) > 20


def list_message_types(path):
    return [message.type for message in mido.MidiFile(path)]


@pytest.mark.parametrize(
    ("signal_name", "send_signal"),
    [("SIGINT", os.killpg), ("SIGTERM", os.kill), ("SIGTERM", os.killpg), ("SIGKILL", os.kill)],
)
def test_signal_releases_notes_and_saves_take(harness, tmp_path, signal_name, send_signal):
    harness.start_jack()
    dump = harness.start_midi_dump()
    take = tmp_path / "take.mid"
    vgmc = harness.start_vgmc("none", "--record", take, *BUSY, *INTO_DUMP)
    wait_until(lambda: take.with_suffix(".csv").exists() and "note_on" in list_message_types(take), "saved notes")
    wait_until(lambda: get_active_notes(dump), "music")
    send_signal(vgmc.process.pid, getattr(signal, signal_name))
    assert vgmc.wait() == (-9 if signal_name == "SIGKILL" else 0), vgmc.lines
    wait_until(lambda: not any(map(is_alive, get_worker_pids())), "the workers to end")
    wait_until(lambda: not get_active_notes(dump), "every note-off")
    message_types = list_message_types(take)
    assert message_types.count("note_on") == message_types.count("note_off") > 0
    assert read_curve(take.with_suffix(".csv")).points[0].mood.arousal == 0.9


def wait_for_tracked_connections(dump):
    """The patchbay has seen a new connection once the program change on it has been sent again."""
    programs = re.compile(r"\s*\d+: (c[0-9a-f]) ")
    wait_until(lambda: len({match[1] for line in list(dump.lines) if (match := programs.match(line))}) == 5, "programs")


def get_status(osc_dump):
    return next((line for line in reversed(list(osc_dump.lines)) if "/vgmc/status" in line), "")


def test_connections_after_jack_restart_are_reported_then_restored(harness):
    server = harness.start_jack(lossless=False, frames=4096)  # an xrun drops messages, and a long period has fewer
    dump = harness.start_midi_dump()
    osc = harness.start_osc_dump()
    harness.wait_for_vgmc(harness.start_vgmc("none", *BUSY, "--set", "send_programs=on", "--paused"))
    for port in PORTS.values():
        harness.connect(port, "dump:input")
    wait_for_tracked_connections(dump)
    harness.send_osc("/vgmc/do/play")
    wait_until(lambda: get_active_notes(dump), "a note")
    server.process.terminate()
    server.wait()
    harness.start_jack(lossless=False, frames=4096)
    wait_until(lambda: "vgmc Piano to dump:input" in get_status(osc), "the lost connection in the status")
    new_dump = harness.start_midi_dump()
    wait_for_tracked_connections(new_dump)
    wait_for_more_notes(new_dump)
    stuck_notes = {(0x80 | channel, pitch, 0) for channel, pitch in get_active_notes(dump)}
    wait_until(lambda: stuck_notes <= set(get_midi_messages(new_dump)), "a note-off for each interrupted note")
    wait_until(lambda: '"ok"' in get_status(osc), "the warning to clear")


@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGSTOP"])
def test_player_fault_on_virtual_port_leaves_no_stuck_notes(harness, signal_name):
    """One port, since JACK takes 0.5 s to remove each of a killed player's. The second fault precedes the exit."""
    harness.start_jack(lossless=False, frames=2048)
    dump = harness.start_midi_dump()
    vgmc = harness.start_vgmc(
        "none", *BUSY, "--set", "tempo=240", "--set", "one_port=on", "--set", "send_programs=on", "--paused"
    )
    harness.wait_for_vgmc(vgmc)
    harness.connect("vgmc Out:vgmc Out", "dump:input")
    wait_for_tracked_connections(dump)
    harness.send_osc("/vgmc/do/play")
    wait_until(lambda: get_active_notes(dump), "a note")
    os.kill(get_worker_pids("player")[-1], getattr(signal, signal_name))
    wait_until(lambda: len(get_worker_pids("player")) == 2, "a new player")
    wait_for_more_notes(dump, count=30)
    wait_until(lambda: get_active_notes(dump), "a note")
    os.kill(get_worker_pids("player")[-1], getattr(signal, signal_name))
    vgmc.process.terminate()
    assert vgmc.wait() == 0, vgmc.lines
    wait_until(lambda: not get_active_notes(dump), "every note-off")
    assert not any(map(is_alive, get_worker_pids()))


def test_midi_input_drives_mappings_and_primer(harness, home):
    harness.start_jack(lossless=False)
    osc = harness.start_osc_dump()
    harness.start_vgmc("none", "--set", "midi_in=pads", "--set", "mappings=note 60 -> arousal 0.75")
    wait_until(lambda: get_osc_messages(osc, "/vgmc/va"))
    harness.start("jack_midiseq", "Pads", 24000, 0, 60, 2400, 6000, 64, 2400, 12000, 67, 2400, 18000, 72, 2400)
    wait_until(lambda: get_osc_messages(osc, "/vgmc/va")[-1] == (0, 0.75), "the pad")

    def capture_primer():
        harness.send_osc("/vgmc/do/prime")
        return [path for path in home.glob("primers/played-*.mid") if path.stat().st_size]

    assert {message.note for message in mido.MidiFile(wait_until(capture_primer)[0]) if message.type == "note_on"} == {
        64,
        67,
        72,
    }


def test_monitor_plays_on_named_device(harness, tmp_path):
    harness.start_jack(lossless=False)
    harness.start_vgmc("none", *BUSY, "--set", "monitor=on", "--set", "monitor_device=Default Playback Device")
    harness.wait_for_ports("vgmc monitor:playback0")

    def record_peak():
        harness.run_command("jack_rec", "-f", tmp_path / "recording.wav", "-d", 1, "vgmc monitor:playback0")
        try:
            with wave.open(str(tmp_path / "recording.wav")) as recording:
                return np.abs(np.frombuffer(recording.readframes(48000), "<i2")).max(initial=0) / 2**15
        except FileNotFoundError, EOFError, wave.Error:
            return 0  # the monitor is still recording its instruments, or JACK rejected the recorder

    wait_until(lambda: record_peak() > 0.05, "sound")
