"""The checks that need no MIDI system."""

import re
import socket
import sys

import numpy as np
import pytest

from tests.support.peers import find_free_port
from vgmc.doctor import models
from vgmc.doctor.devices import check_sound, check_video
from vgmc.doctor.midi import check_link
from vgmc.doctor.osc import check_osc
from vgmc.doctor.results import run_checks
from vgmc.score.notes import DEFAULT_TRACKS
from vgmc.settings.parameters import DEFAULTS


def get_result_text(check, level, **values):
    settings = DEFAULTS.with_values({"osc_in": "off", "osc_out": "off"} | values)
    return " ".join(result.text for result in run_checks(lambda: check(settings)) if result.level == level)


def test_check_models_times_both_and_suggests_clip():
    results = list(models.check_models(DEFAULTS))
    assert [result.level for result in results] == ["ok", "note", "ok"]
    assert re.search(r"composer transformer .* \d+% of one core", results[0].text)
    assert "vgmc models get clip" in results[1].text
    assert re.search(r"estimator builtin .* \d+% of one core", results[2].text)


def test_check_models_slow_model_is_problem(monkeypatch):
    monkeypatch.setattr(models.time, "process_time", iter([0, 60]).__next__)
    assert "too slow" in get_result_text(models.check_models, "problem", source="none")


def test_check_models_continues_after_missing_composer(home):
    (home / "models/vision/mine").mkdir(parents=True)
    (home / "models/vision/mine/model.json").write_text("{")
    problems = get_result_text(models.check_models, "problem", composer="absent", vision="mine")
    assert "'absent'" in problems
    assert "model.json is damaged" in problems


def test_check_osc_localhost_input_suggests_network_address():
    port = find_free_port()
    assert f"--osc-in 0.0.0.0:{port}" in get_result_text(check_osc, "note", osc_in=port)
    assert not get_result_text(check_osc, "problem", osc_in=port)


def test_check_osc_port_in_use_fails_only_as_input():
    with socket.socket(type=socket.SOCK_DGRAM) as peer_socket:
        peer_socket.bind(("127.0.0.1", 0))
        port = peer_socket.getsockname()[1]
        assert f"Cannot listen for OSC on 127.0.0.1:{port}" in get_result_text(check_osc, "problem", osc_in=port)
        assert "a program listens" in get_result_text(check_osc, "ok", osc_out=port)
    assert "nothing listens" in get_result_text(check_osc, "note", osc_out=port)


def test_check_osc_loop_or_disabled_input_is_problem():
    port = find_free_port()
    assert "feedback loop" in get_result_text(check_osc, "problem", osc_in=port, osc_out=f"localhost:{port}")
    assert "source is osc" in get_result_text(check_osc, "problem", source="osc")
    assert "sync is osc" in get_result_text(check_osc, "problem", sync="osc")


def test_check_link_missing_extra_is_problem(monkeypatch):
    monkeypatch.setitem(sys.modules, "aalink", None)
    assert "pip install" in get_result_text(check_link, "problem", sync="link")
    assert not get_result_text(check_link, "problem")


def test_check_video_opens_source(tmp_path, write_video, scenes):
    video_path = write_video(tmp_path / "film.mp4", scenes)
    black_path = write_video(tmp_path / "black.mp4", [np.zeros_like(scenes[0])] * 2)
    assert "film.mp4 delivers video" in get_result_text(check_video, "ok", source=str(video_path))
    assert "black.mp4 starts blank" in get_result_text(check_video, "note", source=str(black_path))
    assert "does not exist" in get_result_text(check_video, "problem", source=str(tmp_path / "absent.mp4"))


def test_check_video_missing_camera_fails_only_as_source(monkeypatch):
    monkeypatch.setattr("vgmc.vision.inputs.camera.list_cameras", list)
    monkeypatch.setattr("vgmc.doctor.devices._FRAME_TIMEOUT_SECONDS", 0.2)
    assert "camera:Elgato delivers no video" in get_result_text(check_video, "problem", source="camera:Elgato")
    assert not get_result_text(check_video, "problem", source="none")


@pytest.mark.parametrize(("monitor", "level"), [("on", "problem"), ("off", "note")])
def test_check_sound_missing_device_fails_only_with_monitor(monkeypatch, monitor, level):
    monkeypatch.setattr("vgmc.audio.output_device.iter_backends", lambda _: [])
    assert "no sound device" in get_result_text(check_sound, level, monitor=monitor)


def test_check_sound_reports_damaged_soundfont_and_silenced_tracks(monkeypatch, tmp_path):
    monkeypatch.setattr("vgmc.audio.output_device.iter_backends", lambda _: [])
    (tmp_path / "cut.sf2").write_bytes(b"RIFF\0\0\0\0sfbk")
    muted = {f"tracks.{track}.mute": True for track in DEFAULT_TRACKS}
    problems = get_result_text(check_sound, "problem", monitor="off", soundfont=str(tmp_path / "cut.sf2"), **muted)
    assert "cut.sf2: it is damaged" in problems
    assert "Silenced" in problems
