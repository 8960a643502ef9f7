"""The offer to download clip, on a pseudo-terminal and against a mock hub."""

import os
import pty
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import cv2
import pytest

from tests.support.peers import get_osc_messages, get_worker_pids, wait_until
from vgmc.cli import download_offer
from vgmc.models.store import find_vision_model
from vgmc.settings.parameters import DEFAULTS
from vgmc.vision.source import parse_source

PROMPT = "[Y/n]"
HINT = "`vgmc models get clip`"


@contextmanager
def start_in_terminal(*arguments, typed=""):
    """Yield the vgmc process. Its `output` is all that it has written to the terminal so far."""
    primary, secondary = pty.openpty()
    os.write(primary, typed.encode())
    command = [sys.executable, "-m", "vgmc", *arguments]
    process = subprocess.Popen(command, stdin=secondary, stdout=secondary, stderr=secondary)
    os.close(secondary)
    process.output = ""

    def read_output():
        with suppress(OSError), os.fdopen(primary, "rb", buffering=0) as terminal:  # Linux reports EOF as EIO
            while chunk := terminal.read(4096):
                process.output += chunk.decode(errors="replace")

    reader = threading.Thread(target=read_output)
    reader.start()
    try:
        yield process
    finally:
        process.terminate()
        process.wait()
        reader.join()


@pytest.fixture
def analyze_arguments(tmp_path, scenes):
    cv2.imwrite(str(tmp_path / "photo.png"), scenes[0])
    return ["analyze", tmp_path / "photo.png", "-o", tmp_path / "photo.csv"]


def run_in_terminal(arguments, typed):
    with start_in_terminal(*arguments, typed=typed) as process:
        assert process.wait(60) == 0
    return process.output


def test_offer_accepted_analyzes_with_clip(hub, analyze_arguments):
    output = run_in_terminal(analyze_arguments, "\n")
    assert PROMPT in output and "605 MB" in output and "by clip" in output


def test_offer_declined_is_not_repeated(hub, analyze_arguments):
    assert run_in_terminal(analyze_arguments, "what?\n No\n").count(PROMPT) == 2
    output = run_in_terminal(analyze_arguments, "y\n")
    assert "by builtin" in output and PROMPT not in output and HINT not in output
    assert hub.request_count == 0


def test_offer_without_network_continues_with_builtin(hub, analyze_arguments):
    hub.shutdown()
    hub.server_close()
    output = run_in_terminal(analyze_arguments, "y\n")
    assert "by builtin" in output and HINT in output and "Retry" not in output


def test_offer_without_terminal_prints_one_hint(home, capsys):
    for vision, source in (("auto", "demo"), ("builtin", "demo"), ("auto", "none")):
        with download_offer.offer_download(DEFAULTS.with_values({"vision": vision}), parse_source(source)):
            pass
    (line,) = capsys.readouterr().err.splitlines()
    assert HINT in line and not home.exists()


def test_offer_unanswered_is_repeated(monkeypatch, capsys):
    primary, secondary = pty.openpty()
    monkeypatch.setattr(download_offer, "_is_interactive", lambda: True)
    monkeypatch.setattr(download_offer, "_ANSWER_TIMEOUT_SECONDS", 0.0)
    with os.fdopen(primary), os.fdopen(secondary) as terminal:
        monkeypatch.setattr(sys, "stdin", terminal)
        for _ in range(2):
            with download_offer.offer_download(DEFAULTS, parse_source("demo")):
                assert PROMPT in capsys.readouterr().err


def test_live_download_survives_quit_and_takes_over(hub, harness, home, analyze_arguments):
    dump = harness.start_osc_dump()
    arguments = ["run", analyze_arguments[1], "--headless", "--osc-in", "off", "--osc-out", str(harness.osc_out)]
    arguments += ["--set", "monitor=off", "--set", "calibration=off"]

    def get_valences():
        return [float(message[0]) for message in get_osc_messages(dump, "/vgmc/video/va")]

    hub.is_released.clear()
    with start_in_terminal(*arguments, typed="y\n"):
        wait_until(lambda: get_valences() and list(home.rglob("*.incomplete")), "builtin's readings and the download")
    assert find_vision_model("auto").name == "builtin" and not list(home.rglob("*.incomplete"))

    reading_count = len(get_valences())
    with start_in_terminal(*arguments) as process:
        wait_until(lambda: len(get_valences()) > reading_count + 3, "builtin's readings")
        worker_pids = get_worker_pids()
        assert 0.5 not in get_valences()
        hub.is_released.set()
        wait_until(lambda: 0.5 in get_valences() and "clip is installed" in process.output, "clip's readings")
        assert get_worker_pids() == worker_pids
    assert PROMPT not in process.output
