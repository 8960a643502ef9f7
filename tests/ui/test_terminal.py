"""The real program in a real terminal."""

import os
import re
import signal
import subprocess
import sys

import mido
import pytest

from tests.support.peers import get_worker_pids, is_alive, require_program, wait_until
from vgmc.engine.logs import get_log_path

NATIVE_OUTPUT_SCRIPT = """
import os, sys
from vgmc.engine.logs import configure_logging
from vgmc.ui.terminal import redirect_native_stderr
configure_logging()
with redirect_native_stderr():
    os.write(2, b"native")
    print("screen", file=sys.__stderr__)
os.write(2, b"after")
"""


def test_native_stderr_goes_to_log(home):
    result = subprocess.run([sys.executable, "-c", NATIVE_OUTPUT_SCRIPT], capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == ("screen\n", "after")
    assert (home / "logs" / "workers.log").read_text() == "native"


@pytest.fixture
def tmux(tmp_path):
    """Starts the demo in a private tmux server, and yields a function that runs tmux commands."""
    require_program("tmux")

    def run_tmux(*arguments):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", "socket", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8").stdout

    options = "--osc-in off --osc-out off --set monitor=off --set vision=builtin --seed 1"
    run = f'"$0" -m vgmc run {options} --record take.mid; echo status $?; sleep 120'
    run_tmux("new", "-d", "-x", "80", "-y", "24", "sh", "-c", run, sys.executable)
    yield run_tmux
    run_tmux("kill-server")
    if get_log_path().exists() and is_alive(pid := int(get_log_path().read_text().split()[2])):
        os.kill(pid, signal.SIGKILL)


def wait_for_screen(tmux, *texts):
    def match_screen():
        screen = tmux("capture-pane", "-p")
        return all(re.search(text, screen) for text in texts) and screen

    return wait_until(match_screen, texts)


def test_demo_plays_and_restores_terminal(tmux):
    wait_for_screen(tmux, "PLAY", "source demo", "▀▀▀▀", "4/4", "q Quit")
    wait_for_screen(tmux, r"PLAY +([3-9]|\d\d+)\.\d")  # past the second bar
    tmux("send", "C-c")
    wait_for_screen(tmux, "The music is playing")
    tmux("send", "y")
    assert "Tracks" not in wait_for_screen(tmux, "status 0")


def test_playback_continues_after_terminal_closes(tmux, tmp_path):
    wait_for_screen(tmux, r"PLAY +[2-9]\.\d")
    tmux("kill-server")
    pid = int(wait_until(lambda: re.search(r"To end it: kill (\d+)", get_log_path().read_text()), "the log")[1])
    take = tmp_path / "take.mid"
    wait_until(take.with_suffix(".csv").exists, "the take's first save")
    seconds = mido.MidiFile(take).length
    wait_until(lambda: mido.MidiFile(take).length > seconds + 3, "more music")
    assert len(get_worker_pids("(?:player|composer|vision)")) == 3
    os.kill(pid, signal.SIGTERM)
    wait_until(lambda: not any(map(is_alive, [pid, *get_worker_pids()])), "every process to end")
