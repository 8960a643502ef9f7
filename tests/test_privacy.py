"""What the real program sends to the network, the home directory and the terminal."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.support.peers import find_free_port, require_program

VGMC = [sys.executable, "-m", "vgmc"]
ESCAPE = "\x1b]2;TITLE\x07"


def trace_sockets(directory, arguments):
    """Run vgmc under strace with an empty home. Returns the types of its IP sockets, and the addresses used."""
    require_program("strace")
    user_home = directory / "user"
    user_home.mkdir()
    # onnxruntime also turns its telemetry off when it sees a CI variable, so start from an empty environment.
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "VGMC_HOME") if name in os.environ}
    strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=socket,bind,connect,sendto", "-o", "trace.txt"]
    subprocess.run(
        [*strace, *VGMC, *arguments.split()], cwd=directory, env=environment | {"HOME": user_home}, check=True
    )
    assert not list(user_home.rglob("*")), "a library wrote to the home directory, as for a device ID"
    trace = (directory / "trace.txt").read_text()
    socket_types = set(re.findall(r"socket\(AF_INET6?, (\w+)", trace))
    return socket_types, set(re.findall(r'_port=htons\((\d+)\)[^"]*"([^"]+)"', trace))


def test_render_opens_no_ip_socket(tmp_path, scenes, write_video):
    write_video(tmp_path / "a.mp4", scenes[:1] * 20)
    assert trace_sockets(tmp_path, "render a.mp4 -o score.mid") == (set(), set())


def test_run_opens_only_osc_sockets(tmp_path):
    in_port = str(find_free_port())
    out_port = str(find_free_port())
    arguments = f"run demo --headless --duration 1 --set monitor=off --osc-in {in_port} --osc-out {out_port}"
    assert trace_sockets(tmp_path, arguments) == ({"SOCK_DGRAM"}, {(in_port, "127.0.0.1"), (out_port, "127.0.0.1")})


def run_in_terminal(directory, *arguments):
    """Return all that vgmc writes to a pseudo-terminal."""
    primary, secondary = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([*VGMC, *arguments], cwd=directory, env=environment, stdout=secondary, stderr=secondary):
        os.close(secondary)
        output = b""
        with suppress(OSError), os.fdopen(primary, "rb", buffering=0) as terminal:  # Linux reports EOF as EIO
            while chunk := terminal.read(4096):
                output += chunk
    return output.decode()


@pytest.mark.parametrize(
    "arguments",
    [["presets"], ["presets", f"{ESCAPE}.yaml"], ["analyze", "clips", "-o", f"{ESCAPE}.csv"]],
    ids=["description", "error", "progress"],
)
def test_terminal_escape_sequences_show_as_text(tmp_path, home, scenes, write_video, arguments):
    (home / "presets").mkdir(parents=True)
    (home / "presets/a.yaml").write_text(r'description: "\e]2;TITLE\a"')
    (tmp_path / "clips").mkdir()
    (tmp_path / "clips" / f"{ESCAPE}.png").write_text("not an image")
    write_video(tmp_path / "clips/a.mp4", scenes[:1])
    output = run_in_terminal(tmp_path, *arguments)
    assert "?]2;TITLE?" in output
    assert "\x1b]2" not in output
    assert not re.search(r"\?\[\??\d", output), "vgmc's own cursor movements were filtered"
