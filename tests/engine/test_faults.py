"""Faults injected into a real `vgmc run`, with real peers."""

import os
import resource
import signal
import socket
import time
from datetime import datetime, timedelta

import mido
import pytest

from tests.support.peers import (
    BUSY,
    INTO_DUMP,
    find_free_port,
    get_active_notes,
    get_note_ons,
    get_osc_messages,
    get_worker_pids,
    is_alive,
    wait_for_more_notes,
    wait_until,
)
from vgmc.engine.logs import get_log_path
from vgmc.score.notes import DEFAULT_TRACKS


def wait_for_log(text):
    wait_until(lambda: get_log_path().exists() and text in get_log_path().read_text(), f"{text!r} in the log")


def assert_clean_exit(vgmc, dump):
    vgmc.process.terminate()
    assert vgmc.wait() == 0, vgmc.lines
    wait_until(lambda: not get_active_notes(dump), "every note-off")
    assert not any(map(is_alive, get_worker_pids()))


def signal_and_wait_for_restart(name, signal_number):
    pid = get_worker_pids(name)[-1]
    os.kill(pid, signal_number)
    wait_until(lambda: get_worker_pids(name)[-1] != pid and not is_alive(pid), f"a new {name}")


def test_playback_survives_worker_faults_and_sighup(harness):
    harness.start_jack(lossless=False, frames=4096)
    dump = harness.start_midi_dump()
    vgmc = harness.start_vgmc("none", *BUSY, *INTO_DUMP)
    for name, signal_number in [("composer", signal.SIGKILL), ("player", signal.SIGKILL), ("player", signal.SIGSTOP)]:
        wait_for_more_notes(dump)
        signal_and_wait_for_restart(name, signal_number)
    wait_for_log("The composer worker ended with status -9")
    wait_for_log("The player worker froze")
    wait_for_more_notes(dump)
    os.killpg(vgmc.process.pid, signal.SIGHUP)
    wait_for_more_notes(dump)
    assert_clean_exit(vgmc, dump)


def test_frozen_composer_and_vision_repeat_last_bar(harness):
    harness.start_jack(lossless=False, frames=4096)
    dump = harness.start_midi_dump()
    osc = harness.start_osc_dump()
    vgmc = harness.start_vgmc("demo", "--set", "monitor=on", "--set", "tempo=240", *BUSY, *INTO_DUMP)
    wait_until(
        lambda: get_osc_messages(osc, "/vgmc/video/va") and len(get_osc_messages(osc, "/vgmc/beat")) > 8,
        "vision and two bars",
    )
    harness.wait_for_ports("vgmc monitor:playback0")
    frozen_pids = {name: get_worker_pids(name)[-1] for name in ("composer", "vision", "monitor")}
    for name in ("composer", "vision"):
        os.kill(frozen_pids[name], signal.SIGSTOP)
    wait_for_log("the last bar repeats")
    wait_for_more_notes(dump)
    assert get_worker_pids("composer")[-1] == frozen_pids["composer"]
    signal_and_wait_for_restart("monitor", signal.SIGKILL)
    wait_for_log("The composer worker froze")
    wait_for_log("The vision worker froze")
    reading_count = len(get_osc_messages(osc, "/vgmc/video/va"))
    wait_until(lambda: len(get_osc_messages(osc, "/vgmc/video/va")) > reading_count, "vision to come back")
    wait_for_more_notes(dump)
    assert_clean_exit(vgmc, dump)


def test_playback_after_system_sleep_resumes_without_burst(harness):
    harness.start_jack(lossless=False, frames=4096)
    dump = harness.start_midi_dump()
    osc = harness.start_osc_dump()
    vgmc = harness.start_vgmc("none", "--set", "tempo=240", *BUSY, *INTO_DUMP)
    wait_for_more_notes(dump)
    os.killpg(vgmc.process.pid, signal.SIGSTOP)
    time.sleep(3)
    previous_beat_count = len(get_osc_messages(osc, "/vgmc/beat"))
    resumed_seconds = time.monotonic()
    os.killpg(vgmc.process.pid, signal.SIGCONT)
    wait_until(lambda: len(get_osc_messages(osc, "/vgmc/beat")) > previous_beat_count + 4, "five more beats")
    assert time.monotonic() - resumed_seconds > 0.5, "the twelve missed beats were sent in a burst"
    assert len(get_worker_pids("(?:player|composer)")) == 2
    wait_for_log("asleep or stalled")
    wait_for_more_notes(dump)
    assert_clean_exit(vgmc, dump)


def test_take_on_full_disk_warns_then_saves_completely(harness, tmp_path):
    harness.start_jack()
    dump = harness.start_midi_dump()
    take = tmp_path / "take.mid"
    vgmc = harness.start_vgmc("none", "--record", take, *BUSY, *INTO_DUMP)
    wait_until(lambda: take.with_suffix(".csv").exists() and mido.MidiFile(take).length, "the first notes to be saved")
    previous_limits = resource.prlimit(vgmc.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    wait_until(lambda: any(str(take) in line and "Cannot" in line for line in vgmc.lines), "the warning")
    assert mido.MidiFile(take).length > 0
    wait_for_more_notes(dump)
    resource.prlimit(vgmc.process.pid, resource.RLIMIT_FSIZE, previous_limits)
    assert_clean_exit(vgmc, dump)
    wait_until(
        lambda: len(get_note_ons(dump)) == sum(message.type == "note_on" for message in mido.MidiFile(take)),
        "every note",
    )
    assert sorted(path.name for path in tmp_path.glob("*take*")) == ["take.csv", "take.mid"]


def test_quit_with_every_disk_full_exits_with_an_error(harness, tmp_path):
    take = tmp_path / "take.mid"
    vgmc = harness.start_vgmc("none", "--record", take, *BUSY)
    wait_until(take.with_suffix(".csv").exists, "the first save")
    resource.prlimit(vgmc.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    wait_until(lambda: any(str(take) in line and "Cannot" in line for line in vgmc.lines), "the warning")
    vgmc.process.terminate()
    assert vgmc.wait() == 2, vgmc.lines
    assert f"The take {take} is incomplete" in vgmc.lines[-1]
    assert list(tmp_path.rglob("*.mid")) == [take]


def test_missing_source_port_and_device_open_when_available(harness, tmp_path, write_video, scenes):
    video_path = write_video(tmp_path / "video.mp4", [scene for scene in scenes for _ in range(10)])
    with socket.create_server(("127.0.0.1", 0)) as probe:
        url = f"http://127.0.0.1:{probe.getsockname()[1]}"
    osc = harness.start_osc_dump()
    vgmc = harness.start_vgmc(
        url, "--set", "monitor=on", "--set", "monitor_device=Default Playback Device", *BUSY, *INTO_DUMP
    )
    wait_until(lambda: len(get_osc_messages(osc, "/vgmc/beat")) > 1, "music with nothing plugged in")
    harness.start_jack(lossless=False, frames=4096)
    dump = harness.start_midi_dump()
    loop = ("-re", "-stream_loop", -1, "-i", video_path, "-c", "copy", "-f", "mpegts", "-listen", 1, url)
    server = harness.start("ffmpeg", "-v", "error", *loop)
    wait_for_more_notes(dump)
    harness.wait_for_ports("vgmc monitor:playback0")
    wait_until(lambda: get_osc_messages(osc, "/vgmc/video/va"), "a reading")
    previous_mention_count = get_log_path().read_text().count(url)
    server.process.kill()
    wait_until(lambda: get_log_path().read_text().count(url) > previous_mention_count, "the loss in the log")
    wait_for_more_notes(dump)
    assert_clean_exit(vgmc, dump)


def test_missing_camera_does_not_stop_playback(harness):
    osc = harness.start_osc_dump()
    harness.start_vgmc("camera:Not Plugged In")
    wait_for_log("WARNING No camera")
    wait_until(lambda: len(get_osc_messages(osc, "/vgmc/beat")) > 1, "music")


def test_osc_source_follows_another_instance(harness):
    harness.start_jack(lossless=False, frames=4096)
    osc = harness.start_osc_dump()
    dump = harness.start_midi_dump()
    harness.wait_for_vgmc(harness.start_vgmc("osc", "--name", "music"))
    arguments = ("--name", "camera", "--osc-in", find_free_port(), "--osc-out", harness.osc_in, "--set", "monitor=off")
    harness.wait_for_vgmc(harness.start_vgmc("demo", "--set", "arousal=-1", *arguments, has_own_osc=True))
    harness.wait_for_ports("music Piano:music Piano", "camera Piano:camera Piano")
    for track in DEFAULT_TRACKS:
        harness.connect(f"music {track.title()}:music {track.title()}", "dump:input")
    wait_until(
        lambda: any(mood != (0, 0) for mood in get_osc_messages(osc, "/vgmc/change")),
        "a change from the other instance's video",
    )
    assert min(arousal for _, arousal in get_osc_messages(osc, "/vgmc/va")) > -1, (
        "the source instance must not send its override"
    )
    wait_for_more_notes(dump)


@pytest.mark.parametrize("rule", ["idle", "hours"])
def test_schedule_stops_then_resumes_playback(harness, rule):
    later = datetime.now() + timedelta(hours=3)
    value = 1 if rule == "idle" else f"{later:%H}:00-{later:%H}:30"
    harness.start_jack()
    dump = harness.start_midi_dump()
    osc = harness.start_osc_dump()
    vgmc = harness.start_vgmc("none", "--set", f"{rule}={value}", "--set", "tempo=240", *INTO_DUMP)
    wait_for_log("so the music stops")
    wait_until(lambda: any("/vgmc/status" in line for line in osc.lines), "its status")
    wait_until(lambda: [line for line in osc.lines if "/vgmc/status" in line][-1].split()[3] == "0", "the cadence")
    wait_until(lambda: not get_active_notes(dump), "silence")
    if rule == "idle":
        harness.send_osc("/vgmc/set/va", "ff", 0.5, 1)
    else:
        assert not get_note_ons(dump)
        harness.send_osc("/vgmc/do/play")
    wait_for_more_notes(dump)
    assert_clean_exit(vgmc, dump)
