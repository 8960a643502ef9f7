import socket
import subprocess
import sys
import wave

import av
import cv2
import numpy as np
import pytest

from vgmc.errors import UserError
from vgmc.vision.source import STREAM_SCHEMES, parse_source, validate_source


@pytest.mark.parametrize(
    ("text", "kind", "target"),
    [
        ("demo", "demo", ""),
        ("None", "none", ""),
        ("osc", "osc", ""),
        ("camera", "camera", ""),
        ("camera: Cam Link 4K: Cam Link", "camera", "Cam Link 4K: Cam Link"),
        ("screen", "screen", "1"),
        ("screen:2", "screen", "2"),
        ("RTSP://cam.local/live", "stream", "rtsp://cam.local/live"),
        ("take.CSV", "curve", "take.CSV"),
        ("photo.JPG", "image", "photo.JPG"),
        ("./demo", "file", "demo"),
        ("camera.mp4", "file", "camera.mp4"),
        ("demo: part 2.mp4", "file", "demo: part 2.mp4"),
    ],
)
def test_parse_source_kind_and_target(text, kind, target):
    source = parse_source(text)
    assert (source.kind, source.target) == (kind, target)


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://admin:hunter2@cam.local/live",
        "rtsp://admin:a@b/hunter2#@cam.local/live",
        "udp://cam.local:9000?passphrase=hunter2",
        "http://cam.local/video?password=a@hunter2",
        "rtmp://cam.local/live/hunter2",
        "http://cam.local/user=admin_password=hunter2_channel=1.sdp",
        "http://cam.local/live/me/hunter2/1.ts",
        "http://cam.local/live/me/a@hunter2/1.ts",
        "rtsps://cam.local:7441/hunter2?enableSrtp",
        "rtsp://admin:hunter2",
    ],
)
def test_source_label_hides_password(url):
    source = parse_source(url)
    assert source.target == url
    assert "hunter2" not in source.label + repr(source)


@pytest.mark.parametrize(
    ("url", "label"),
    [
        ("rtsp://me:pw@cam.local:554/live", "rtsp://***@cam.local:554/***"),
        ("udp://127.0.0.1:5000", "udp://127.0.0.1:5000"),
        ("http://[::1]:8080/", "http://[::1]:8080"),
    ],
)
def test_stream_label_is_host(url, label):
    assert parse_source(url).label == label


@pytest.mark.parametrize("scheme", [*STREAM_SCHEMES, "srt"])
def test_stream_schemes_match_ffmpeg(scheme):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(av.FFmpegError) as error:
            av.open(f"{scheme}://127.0.0.1:{closed.getsockname()[1]}/a/b", timeout=0.05)
    if error.type is av.ProtocolNotFoundError:
        assert scheme not in STREAM_SCHEMES
        with pytest.raises(UserError, match="Relay it"):
            parse_source(f"{scheme}://127.0.0.1:5000")


@pytest.mark.parametrize("text", ["", "screen:0", "screen:left", "gopher://me:hunter2@cam.local", "rtsp://"])
def test_parse_source_invalid_is_refused(text):
    with pytest.raises(UserError) as error:
        parse_source(text)
    assert "hunter2" not in str(error.value)


def test_validate_source_bad_file_names_cause(tmp_path, video_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "notes.txt").write_text("Some notes about the film.\n" * 200)
    (tmp_path / "text.png").write_text("not a picture")
    (tmp_path / "half.mp4").write_bytes(video_path.read_bytes()[:5000])
    cv2.imwrite(str(tmp_path / "vast.png"), np.zeros((5000, 9000), np.uint8))
    with wave.open(str(tmp_path / "sound.wav"), "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))
    causes = {
        "missing.mp4": "does not exist",
        "missing.csv": "does not exist",
        "empty.mp4": "is empty",
        "notes.txt": "no video",
        "text.png": "damaged",
        "half.mp4": "cut short",
        "vast.png": "8K",
        "sound.wav": "no video",
        "": "is a directory",
    }
    for name, cause in causes.items():
        with pytest.raises(UserError, match=f"{name}.*{cause}"):
            validate_source(parse_source(str(tmp_path / name)))


def test_validate_source_special_characters_are_literal(tmp_path, scenes, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("100%d.png", "pipe:0.png", "été [1].png"):
        (tmp_path / name).write_bytes(cv2.imencode(".png", scenes[0])[1])
        validate_source(parse_source(name))


def test_source_and_types_import_no_video_library():
    code = "import sys, vgmc.vision.source, vgmc.vision.types; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"av", "cv2", "onnxruntime"} & set(loaded)
