"""Real peers for vgmc: a private JACK server, its MIDI dump, and liblo's OSC tools."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from getpass import getuser
from itertools import cycle, islice
from pathlib import Path

import pytest
from filelock import FileLock, Timeout

from vgmc.engine.logs import get_log_path
from vgmc.score.notes import DEFAULT_TRACKS

TIMEOUT_SECONDS = 40
BUSY = ("--set", "arousal=0.9")
INTO_DUMP = [argument for track in DEFAULT_TRACKS for argument in ("--set", f"tracks.{track}.port=dump:input")]
_PORTS_PER_PROCESS = 20
_FIRST_PORT = 12_000 + os.getpid() % 1000 * _PORTS_PER_PROCESS  # the ephemeral range starts at 32768
_PORTS = cycle(range(_FIRST_PORT, _FIRST_PORT + _PORTS_PER_PROCESS))


def wait_until(condition, description="the condition"):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {description}"
        time.sleep(0.02)
    return result


def require_program(name):
    """Return `name`, or skip the test if that program is not installed."""
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    return name


def find_free_port():
    """Return an unused UDP port from this process's range, which the system never assigns to another socket."""
    for port in islice(_PORTS, _PORTS_PER_PROCESS):
        with socket.socket(type=socket.SOCK_DGRAM) as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise RuntimeError(f"All {_PORTS_PER_PROCESS} UDP ports from {_FIRST_PORT} are in use.")


def get_worker_pids(name=r"\w+"):
    """Return the logged PID of each started worker that matches the pattern `name`."""
    return [int(pid) for pid in re.findall(rf"The {name} worker starts as process (\d+)", get_log_path().read_text())]


class Program:
    """A subprocess whose output is collected in `lines`."""

    def __init__(self, *command, environment=None):
        require_program(command[0])
        self.lines = []
        self.process = subprocess.Popen(
            [str(argument) for argument in command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ | (environment or {}),
            start_new_session=True,
            restore_signals=False,  # SIGPIPE would kill jackd when a client is killed
        )
        self._reader = threading.Thread(target=lambda: [self.lines.append(line) for line in self.process.stdout])
        self._reader.start()

    def wait(self):
        status = self.process.wait(TIMEOUT_SECONDS)
        self._reader.join(TIMEOUT_SECONDS)
        return status

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGINT)  # JACK's tools close their clients on this one
        try:
            self.wait()
        finally:
            self.process.kill()


class ProcessHarness(ExitStack):
    """Starts programs, and ends them on exit."""

    def __init__(self):
        super().__init__()
        self.osc_in = find_free_port()
        self.osc_out = find_free_port()
        self.environment = {
            "JACK_DEFAULT_SERVER": self._reserve_server_name(),
            "JACK_NO_AUDIO_RESERVATION": "1",
            "JACK_NO_START_SERVER": "1",
        }

    def _reserve_server_name(self):
        """Lock an unused name. Names are reused: JACK has eight slots, and a killed server keeps its slot."""
        for name in (f"vgmc-test-{number}" for number in range(8)):
            with suppress(Timeout):
                self.enter_context(FileLock(Path(tempfile.gettempdir(), f"{name}-{getuser()}.lock"), blocking=False))
                return name
        raise RuntimeError("All eight JACK server slots are in use by other test runs.")

    def start(self, *command):
        return self.enter_context(Program(*command, environment=self.environment))

    def run_command(self, *command):
        with Program(*command, environment=self.environment) as program:
            program.wait()
        return "".join(program.lines)

    def start_jack(self, lossless=True, frames=1024):
        """With `lossless`, CPU load delays events but drops none; clients that start or exit can then stall it."""
        name = self.environment["JACK_DEFAULT_SERVER"]
        mode = ("-S", "-t", "200") if lossless else ()
        server = self.start("jackd", "-n", name, "-r", *mode, "-d", "dummy", "-r", "48000", "-p", frames)
        self.wait_for_ports("system:playback_1")
        return server

    def wait_for_ports(self, *names):
        wait_until(lambda: set(names) <= set(self.run_command("jack_lsp").splitlines()), f"the ports {names}")

    def wait_for_vgmc(self, vgmc):
        """Wait until `vgmc` reports its ports. Polling JACK would open a client, which can stall a lossless server."""
        wait_until(lambda: any(line.startswith("MIDI in:") for line in vgmc.lines), "vgmc's ports")

    def start_midi_dump(self, name="dump"):
        dump = self.start("stdbuf", "-oL", "jack_midi_dump", "-a", name)
        self.wait_for_ports(f"{name}:input")
        return dump

    def connect(self, source, target):
        wait_until(lambda: not self.run_command("jack_connect", source, target), f"{source} to connect")

    def start_osc_dump(self):
        return self.start("oscdump", "-L", self.osc_out)

    def send_osc(self, *message):
        self.run_command("oscsend", "127.0.0.1", self.osc_in, *message)

    def start_vgmc(self, *arguments, has_own_osc=False):
        osc = () if has_own_osc else ("--osc-in", self.osc_in, "--osc-out", self.osc_out)
        command = (sys.executable, "-m", "vgmc", "run", "--headless", "--midi-api", "jack", "--seed", 1)
        return self.start(*command, *osc, *arguments)


def get_midi_messages(dump):
    matches = (re.match(r"\s*\d+:((?: [0-9a-f]{2}\b){3})", line) for line in list(dump.lines))
    return [tuple(bytes.fromhex(match[1])) for match in matches if match]


def get_note_ons(dump):
    return [(status & 0x0F, pitch) for status, pitch, _ in get_midi_messages(dump) if status >> 4 == 9]


def get_active_notes(dump):
    last_types = {
        (status & 0x0F, pitch): status >> 4 for status, pitch, _ in get_midi_messages(dump) if status >> 4 in (8, 9)
    }
    return {key for key, message_type in last_types.items() if message_type == 9}


def get_osc_messages(dump, address):
    rows = (line.split() for line in list(dump.lines))
    return [tuple(float(argument) for argument in row[3:]) for row in rows if row[1:2] == [address]]


def is_alive(pid):
    state = subprocess.run(
        [require_program("ps"), "-o", "stat=", "-p", str(pid)], capture_output=True, text=True
    ).stdout
    return bool(state.strip()) and not state.startswith("Z")


def wait_for_more_notes(dump, count=8):
    previous_count = len(get_note_ons(dump))
    wait_until(lambda: len(get_note_ons(dump)) >= previous_count + count, "more notes")
