"""Input at and past each limit, given to the real command under memory and CPU time limits."""

import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

resource = pytest.importorskip("resource")

MEMORY_BYTES = 2**30
CPU_SECONDS = 20
MB = 2**20
RENDER = "render --mood=0,0 --duration 1 -o out.mid"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_with_limits(line, max_file_bytes=resource.RLIM_INFINITY):
    def set_limits():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-m", "vgmc", *line.split()]
    return subprocess.run(command, capture_output=True, text=True, preexec_fn=set_limits, env=environment)


def run_expecting_error(line, **limits):
    result = run_with_limits(line, **limits)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1), result.stderr[-1000:]
    assert len(result.stderr) < 500
    return result.stderr


def build_midi(*tracks):
    chunks = (b"MTrk" + (len(track) + 4).to_bytes(4) + track + b"\0\xff\x2f\0" for track in tracks)
    return b"MThd\0\0\0\6\0\1" + len(tracks).to_bytes(2) + b"\0\x60" + b"".join(chunks)


def build_notes(count):
    return b"\0\x90\x3c\x50\x18\x3c\0" + b"\0\x40\x50\x18\x40\0" * (count - 1)


def build_nested_aliases(levels):
    lines = [f"a{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 9)}]" for level in range(1, levels)]
    return "\n".join(["a0: &a0 [x]", *lines]).encode()


FILES = {
    "a primer of 16 MB": ("--primer", lambda: build_midi(build_notes(1)) + bytes(16 * MB), "over 16 MB"),
    "a million notes": ("--primer", lambda: build_midi(build_notes(1_000_001)), "over a million notes"),
    "a preset of 1 MB": ("--preset", lambda: b"#" * MB + b"\n", "over 1 MB"),
    "aliases of aliases": ("--preset", lambda: build_nested_aliases(12), "without aliases"),
    "aliases of a long text": (
        "--preset",
        lambda: b"drum_map: [&a " + b"1" * (MB // 4) + b",*a" * 9000 + b"]",
        "without aliases",
    ),
    "an alias of itself": ("--preset", lambda: b"mappings: &a [*a]", "not valid YAML"),
    "half a million values": ("--preset", lambda: b"osc_out: [" + b"1," * (MB // 2 - 9) + b"]", "20,000 values"),
    "deep nesting": ("--preset", lambda: b"[" * MB, "not valid YAML"),
    "millions of rows": ("--curve", lambda: b"0,0,0\n" * 10_000_000, "over 2,000,000 lines"),
    "a heading of spaces": ("--curve", lambda: (b"a" + b" " * 130_000 + b"b\n") * 50, "no columns named"),
    "a curve of 25 hours": ("--curve", lambda: b"0,0,0\n" * 1_900_000 + b"90000,0,0\n", "24 hours"),
}


@pytest.mark.parametrize("name", FILES)
def test_file_over_limit_is_rejected(name):
    option, content, cause = FILES[name]
    Path("given.file").write_bytes(content())
    message = run_expecting_error(f"{'render -o out.mid' if option == '--curve' else RENDER} {option} given.file")
    assert "given.file" in message
    assert cause in message
    assert not Path("out.mid").exists()


def test_primer_at_note_limit_renders():
    Path("long.mid").write_bytes(build_midi(build_notes(1_000_000)))
    assert run_with_limits(f"{RENDER} --primer long.mid").returncode == 0


def test_primer_with_5000_tracks_renders():
    Path("wide.mid").write_bytes(build_midi(*[build_notes(2) + b"\x83\xff\x7f\x3c\x50\x18\x3c\0"] * 5000))
    assert run_with_limits(f"{RENDER} --primer wide.mid").returncode == 0


def test_oversized_image_header_is_rejected():
    jpeg = bytearray(cv2.imencode(".jpg", np.zeros((16, 16, 3), np.uint8))[1])
    size = jpeg.index(b"\xff\xc0") + 5
    Path("small.jpg").write_bytes(jpeg)
    jpeg[size : size + 4] = (30_000).to_bytes(2) * 2
    Path("huge.jpg").write_bytes(jpeg)
    Path("taught.yaml").write_text("examples: [{picture: huge.jpg, valence: 0, arousal: 0}]")
    assert "beyond 8K" in run_expecting_error("analyze huge.jpg -o out.csv")
    assert "beyond 8K" in run_expecting_error("analyze small.jpg -o out.csv --preset taught.yaml")


def test_image_at_8k_is_analyzed():
    cv2.imwrite("8k.jpg", np.full((4320, 7680), 100, np.uint8))
    assert run_with_limits("analyze 8k.jpg -o out.csv").returncode == 0


def test_video_over_24_hours_is_rejected():
    with av.open("slow.mkv", "w") as film:
        stream = film.add_stream("mjpeg", 1, width=16, height=16, pix_fmt="yuvj420p")
        for hour in range(26):
            frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), "rgb24")
            frame.pts = 3599 * hour
            frame.time_base = Fraction(1)
            film.mux(stream.encode(frame))
    assert "24 hours" in run_expecting_error("render slow.mkv -o out.mid")


def test_full_disk_keeps_old_files():
    for name in ("out.mid", "out.wav"):
        Path(name).write_text("original")
    assert "Make room" in run_expecting_error(f"{RENDER} --audio out.wav", max_file_bytes=50_000)
    assert {path.name: path.read_text() for path in Path().glob("*out*")} == dict.fromkeys(
        ("out.mid", "out.wav"), "original"
    )
