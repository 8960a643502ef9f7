"""Streams from a real ffmpeg, a real X server, and cameras through a mock of OpenCV's driver."""

import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from tests.support.peers import require_program
from vgmc.errors import UserError
from vgmc.vision.frame import Frame
from vgmc.vision.frame_analyzer import BLANK_STATUS
from vgmc.vision.inputs import camera
from vgmc.vision.inputs.camera import Camera, find_camera, iter_camera_frames
from vgmc.vision.inputs.frame_sources import ThreadedFrameSource
from vgmc.vision.inputs.screen import iter_screen_frames, list_screens
from vgmc.vision.live_analysis import LiveAnalyzer
from vgmc.vision.source import parse_source
from vgmc.vision.types import VisionSettings


@contextmanager
def run_process(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def open_live(text):
    return LiveAnalyzer(parse_source(text), VisionSettings())


def test_stream_reconnects_and_hides_password(ffmpeg, video_path, wait_until, capfd):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    serve = [*ffmpeg, "-re", "-stream_loop", "-1", "-i", video_path, "-c", "copy", "-f", "mpegts", "-listen", "1"]
    with open_live(f"http://me:hunter2@127.0.0.1:{port}/live") as analyzer:
        statuses = [wait_until(analyzer, lambda reading: "refused" in reading.status).status]
        for _ in range(2):
            with run_process([*serve, f"http://127.0.0.1:{port}/live"]):
                wait_until(analyzer, lambda reading: reading.mood)
            statuses.append(wait_until(analyzer, lambda reading: str(port) in reading.status).status)
    assert "hunter2" not in "".join(statuses) + capfd.readouterr().err


def test_stream_wrong_password_is_reported_hidden(wait_until, capfd):
    class UnauthorizedHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(401)

    with HTTPServer(("127.0.0.1", 0), UnauthorizedHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        with open_live(f"http://me:hunter2@127.0.0.1:{server.server_port}/live") as analyzer:
            status = wait_until(analyzer, lambda reading: "name and password" in reading.status).status
        server.shutdown()
    assert "hunter2" not in status + capfd.readouterr().err


def test_stream_of_recording_is_paced(tmp_path, scenes, write_video, wait_until):
    write_video(tmp_path / "film.mkv", [scenes[0]] * 10 + [scenes[0] * 0] * 100)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        with open_live(f"http://127.0.0.1:{server.server_port}/film.mkv") as analyzer:
            assert wait_until(analyzer, lambda reading: reading.status == BLANK_STATUS).seconds >= 1
        server.shutdown()


def test_threaded_source_keeps_newest_frame_and_reports_stall(fake_clock):
    drained = threading.Event()
    finish = threading.Event()

    def generate_burst():
        yield from (Frame(number, None) for number in range(1000))
        drained.set()
        finish.wait()

    frame_source = ThreadedFrameSource(generate_burst, "the burst", fake_clock.now)
    assert drained.wait(30)
    frame_source.advance()
    assert frame_source.frame.seconds == 999
    fake_clock.sleep(3)
    frame_source.advance()
    assert (frame_source.frame, frame_source.status) == (None, "the burst has stalled. Waiting for it.")
    finish.set()
    frame_source.close()


@pytest.fixture
def x_server(tmp_path, monkeypatch):
    """An Xvfb whose framebuffer is a file, so that a test can draw on it."""
    require_program("Xvfb")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "400x224x24", "-fbdir", tmp_path, "-nocursor", "-noreset"]
    with run_process(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        monkeypatch.setenv("DISPLAY", f":{int(server.stdout.readline())}")
        monkeypatch.delenv("XDG_SESSION_TYPE", raising=False)
        yield server


def test_screen_without_macos_permission_is_refused(monkeypatch):
    core_graphics = SimpleNamespace(CGRequestScreenCaptureAccess=lambda: False)
    monkeypatch.setattr("vgmc.vision.inputs.screen.sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr("ctypes.CDLL", lambda path: core_graphics)
    with pytest.raises(UserError, match="Screen Recording"):
        next(iter_screen_frames(1))


def test_screen_is_captured_until_server_exits(x_server, tmp_path, scenes, wait_until):
    assert list_screens() == [(400, 224)]
    with open_live("screen:2") as analyzer:
        assert "no screen:2" in analyzer.read().status
    with open_live("screen") as analyzer:
        analyzer.thumbnail_size = (400, 224)
        assert analyzer.read().status == BLANK_STATUS
        np.memmap(tmp_path / "Xvfb_screen0", mode="r+")[-400 * 224 * 4 :].reshape(224, 400, 4)[..., 2::-1] = scenes[0]
        assert (wait_until(analyzer, lambda reading: reading.mood).thumbnail == scenes[0]).all()
        x_server.terminate()
        x_server.wait()
        assert "screen" in wait_until(analyzer, lambda reading: not reading.mood).status


def test_screen_on_wayland_suggests_obs(monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setenv("XDG_SESSION_TYPE", "wayland")
    with pytest.raises(UserError, match=r"Wayland.*OBS"):
        list_screens()


@pytest.fixture
def cameras(monkeypatch, scenes):
    """The connected cameras. One named Busy opens, but returns no frame."""
    connected = [Camera(0, "HD Pro Webcam C920", os.devnull), Camera(4, "Cam Link 4K", os.devnull)]

    class Capture:
        def __init__(self, index, _backend):
            self.camera = next(candidate for candidate in connected if candidate.index == index)

        def read(self):
            time.sleep(0.03)
            has_frame = self.camera in connected and self.camera.name != "Busy"
            return has_frame, scenes[0][..., ::-1].copy() if has_frame else None

        def set(self, *_):
            pass

        release = set

    monkeypatch.setattr(camera, "list_cameras", lambda: list(connected))
    monkeypatch.setattr(camera.cv2, "VideoCapture", Capture)
    return connected


@pytest.mark.parametrize(("query", "index"), [("", 0), ("4", 4), ("cam link", 4), ("920", 0)])
def test_find_camera_by_index_or_partial_name(cameras, query, index):
    assert find_camera(query).index == index


def test_camera_unavailable_names_cause(cameras, monkeypatch):
    cameras.append(Camera(6, "Busy", os.devnull))
    with pytest.raises(UserError, match=r"No camera matches '2'.*Cam Link 4K"):
        next(iter_camera_frames("2"))
    with pytest.raises(UserError, match="Busy is busy"):
        next(iter_camera_frames("6"))
    monkeypatch.setattr(camera, "_PERMISSION_HINT", None)
    monkeypatch.setattr(camera.os, "access", lambda *_: False)
    with pytest.raises(UserError, match=r"may not use.*video"):
        next(iter_camera_frames("4"))


def test_camera_reconnects_under_new_index(cameras, wait_until):
    with open_live("camera:link") as analyzer:
        first_reading = wait_until(analyzer, lambda reading: reading.mood)
        cameras.pop()
        wait_until(analyzer, lambda reading: "camera:link" in reading.status)
        cameras.append(Camera(2, "Cam Link 4K", os.devnull))
        assert wait_until(analyzer, lambda reading: reading.mood).mood == first_reading.mood


def test_list_cameras_on_macos_indexes_video_and_muxed_by_id(monkeypatch):
    def create_device(name, unique_id):
        return SimpleNamespace(localizedName=lambda: name, uniqueID=lambda: unique_id)

    framework = Mock(AVMediaTypeVideo="video", AVMediaTypeMuxed="muxed")
    framework.AVCaptureDevice.devicesWithMediaType_ = {
        "video": [create_device("FaceTime", "c"), create_device("OBS", "a")],
        "muxed": [create_device("DV", "b")],
    }.get
    monkeypatch.setitem(sys.modules, "AVFoundation", framework)
    monkeypatch.setattr(camera, "sys", SimpleNamespace(platform="darwin"))
    assert camera.list_cameras() == [Camera(0, "OBS", "a"), Camera(1, "DV", "b"), Camera(2, "FaceTime", "c")]


def test_camera_missing_on_macos_is_polled_on_main_thread(monkeypatch):
    threads = []
    monkeypatch.setattr(camera, "list_cameras", lambda: threads.append(threading.current_thread()) or [])
    monkeypatch.setattr(camera, "sys", SimpleNamespace(platform="darwin"))
    with open_live("camera") as analyzer:
        threads.clear()
        assert "No camera" in analyzer.read().status
    assert threading.main_thread() in threads
