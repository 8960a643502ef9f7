"""Runs the installed `vgmc` command in a temporary directory, on any system, with no test dependencies.

Run it with the Python of the environment to check. With `--clip`, it first downloads that model, and uses it.
With `--no-signal`, the live run ends after a duration instead of on Ctrl-C or Ctrl-Break.
"""

import os
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import av
import mido
import numpy as np
from pythonosc.osc_packet import OscPacket
from pythonosc.udp_client import SimpleUDPClient

VGMC = Path(sysconfig.get_path("scripts"), "vgmc")
TIMEOUT_SECONDS = 180


def run_vgmc(*arguments, statuses=(0,)):
    print("$ vgmc", *arguments, flush=True)
    result = subprocess.run([VGMC, *arguments], capture_output=True, text=True, errors="replace")
    print(result.stdout + result.stderr, flush=True)
    assert result.returncode in statuses, f"exit status {result.returncode}"
    assert "Traceback" not in result.stderr
    return result.stdout


def count_notes(path):
    return sum(message.type == "note_on" and message.velocity > 0 for message in mido.MidiFile(path))


def write_video(path):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 5, width=160, height=90)
        for pixels in np.random.default_rng(0).integers(0, 256, (20, 90, 160, 3), np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())


def check_offline_commands():
    assert "ballroom" in run_vgmc("presets")
    run_vgmc("daw", "daw")
    assert {".amxd", ".tosc", ".lua"} <= {path.suffix for path in Path("daw").rglob("*")}
    write_video("é 曲.mp4")
    run_vgmc("render", "é 曲.mp4", "-o", "é.mid", "--video", "é.mp4", "--audio", "é.wav")
    assert count_notes("é.mid")
    with av.open("é.mp4") as container:
        assert {stream.type for stream in container.streams} == {"video", "audio"}
    summary = run_vgmc("analyze", "é 曲.mp4", "-o", "é 曲.csv", "--plot", "é 曲.png")
    assert ("by clip" in summary) == ("--clip" in sys.argv)
    assert Path("é 曲.png").stat().st_size
    run_vgmc("devices")
    assert "found." in run_vgmc("doctor", statuses=(0, 1))  # 1 on a machine with no MIDI system or sound card


def wait_for_message(receiver, address, parameters=None):
    deadline_seconds = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline_seconds:
        for item in OscPacket(receiver.recv(65536)).messages:
            if item.message.address == address and parameters in (None, item.message.params):
                return
    raise TimeoutError(f"No {address} message within {TIMEOUT_SECONDS} s.")


def check_live_run():
    """Play the demo, override its mood over OSC, and interrupt it as a user does."""
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(TIMEOUT_SECONDS)
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind(("127.0.0.1", 0))
            input_port = probe.getsockname()[1]
        arguments = f"run --headless --record take.mid --set osc_notes=on --osc-in {input_port}"
        arguments += f" --osc-out {receiver.getsockname()[1]}"
        if "--no-signal" in sys.argv:
            arguments += " --duration 25"
        print("$ vgmc", arguments, flush=True)
        flags = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
        process = subprocess.Popen([VGMC, *arguments.split()], stdin=subprocess.DEVNULL, creationflags=flags)
        try:
            wait_for_message(receiver, "/vgmc/video/va")
            SimpleUDPClient("127.0.0.1", input_port).send_message("/vgmc/set/va", [0.5, 0.75])
            wait_for_message(receiver, "/vgmc/va", [0.5, 0.75])
            for _ in range(20):
                wait_for_message(receiver, "/vgmc/note")
            if "--no-signal" not in sys.argv:
                process.send_signal(getattr(signal, "CTRL_BREAK_EVENT", signal.SIGINT))
            assert process.wait(TIMEOUT_SECONDS) == 0
        finally:
            process.kill()
    assert count_notes("take.mid") >= 20
    log = Path("home/logs/vgmc.log").read_text(encoding="utf-8")
    assert "Traceback" not in log, log


def main():
    sys.stdout.reconfigure(errors="backslashreplace")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory, chdir(directory):
        os.environ["VGMC_HOME"] = str(Path(directory, "home"))
        if "--clip" in sys.argv:
            run_vgmc("models", "get", "clip")
        check_offline_commands()
        check_live_run()
    print("The installed vgmc passed every check.")


if __name__ == "__main__":
    main()
