"""`vgmc doctor` as a whole, on a JACK server of the test's own."""

import sys

import pytest

from tests.support.peers import get_active_notes, get_midi_messages, get_note_ons, wait_until
from vgmc.engine.logs import get_log_path
from vgmc.score.notes import DEFAULT_TRACKS


def start_doctor(harness, *arguments):
    options = ("--osc-in", harness.osc_in, "--osc-out", harness.osc_out, "--midi-api", "jack", "--set", "monitor=off")
    return harness.start(sys.executable, "-m", "vgmc", "doctor", "none", *options, *arguments)


def test_doctor_plays_one_note_per_track(harness, tmp_path):
    routes = "".join(f"tracks.{track}.port: dump:input\n" for track in DEFAULT_TRACKS)
    (tmp_path / "ports.yaml").write_text(f"version: 1\n{routes}tracks.bass.channel: 7\n")
    harness.start_jack(frames=256)
    dump = harness.start_midi_dump()
    process = start_doctor(harness, "--preset", tmp_path / "ports.yaml", "--set", "tracks.bass.low=40", "--notes")
    assert process.wait() == 0, "".join(process.lines)
    assert process.lines[-1] == "No problems found.\n"
    wait_until(lambda: len(get_note_ons(dump)) == 5 and not get_active_notes(dump), "five released notes")
    assert get_note_ons(dump) == [(9, 38), (0, 60), (1, 67), (6, 48), (3, 64)]
    assert {message[1] for message in get_midi_messages(dump) if message[0] >> 4 == 0xB} == {119}


def test_doctor_reports_feedback_loop_and_second_instance(harness):
    harness.start_jack(lossless=False)  # a lost probe is sent again
    first = start_doctor(harness, "--duration", 60)
    wait_until(lambda: any("Outputs on jack" in line for line in first.lines), "its ports")
    second = start_doctor(harness)
    assert second.wait() == 1
    assert "Another vgmc has its ports open" in "".join(second.lines)
    harness.connect("vgmc Bass:vgmc Bass", "vgmc Control:vgmc Control")
    assert first.wait() == 1
    assert "MIDI feedback loop: what vgmc plays on vgmc Bass comes back in" in "".join(first.lines)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has JACK MIDI")
def test_doctor_without_midi_system_suggests_fix(harness):
    process = start_doctor(harness)
    assert process.wait() == 1
    assert process.lines[-4] == "MIDI\n"
    assert "Start the JACK server" in process.lines[-3]
    assert "jack" in get_log_path().with_name("workers.log").read_text().lower()
