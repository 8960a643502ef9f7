"""`vgmc run` on a 720p30 video, against a real JACK server: launch, timing, response and cost. Linux only.

Usage: live.py [VIDEO...]. The CPU and memory are also measured on each VIDEO, at its own mood.
"""

import fcntl
import os
import pty
import random
import re
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import termios
import threading
import time
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np
from pythonosc.udp_client import SimpleUDPClient

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.peers import ProcessHarness, get_worker_pids, wait_until
from vgmc.control.osc_receiver import decode
from vgmc.engine.logs import get_log_path
from vgmc.files import get_user_directory
from vgmc.models.store import find_vision_model
from vgmc.perform.routing import find_port
from vgmc.perform.rtmidi_backend import RtMidiPort
from vgmc.score.harmony import Chord
from vgmc.vision.inputs.demo import Demo

STEADY_SECONDS = 60
JACK_FRAMES = 256
BPM = 120
JUMPS = 40
OVERRIDE_COUNT = 200
PLAYER_FAULT_COUNT = 4
GRID_TOLERANCE_SECONDS = 0.01  # for humanization and the jitter of OSC
get_seconds = time.perf_counter


def write_demo_video(path):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, options={"preset": "veryfast"})
        stream.cctx.width = 1280
        stream.cctx.height = 720
        audio_stream = container.add_stream("aac", 48_000, layout="stereo")
        noise = np.random.default_rng(0).normal(0, 0.1, (2, 5 * 48_000)).astype(np.float32)
        audio_frame = av.AudioFrame.from_ndarray(noise, "fltp", "stereo")
        audio_frame.sample_rate = 48_000
        audio_frame.pts = 0
        container.mux(audio_stream.encode(audio_frame) + audio_stream.encode())
        for frame in islice(Demo().iter_frames(30), 150):
            video_frame = av.VideoFrame.from_ndarray(frame.get_pixels(360), "rgb24").reformat(1280, 720, "yuv420p")
            container.mux(stream.encode(video_frame))
        container.mux(stream.encode())
    return path


class OscRecorder:
    """Records each OSC message with its arrival time."""

    def __init__(self, port, addresses=None):
        self.messages = []
        self._addresses = addresses
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", port))
        threading.Thread(target=self._receive_messages, daemon=True).start()

    def _receive_messages(self):
        while datagram := self._socket.recv(2**16):
            seconds = get_seconds()
            self.messages += [
                (seconds, *message)
                for message in decode(datagram)
                if not self._addresses or message[0] in self._addresses
            ]

    def measure_delay(self, start_seconds, address, values=None):
        def find_arrival_seconds():
            recent = (
                message for message in self.messages[-3000:] if message[0] > start_seconds and message[1] == address
            )
            return next(
                (seconds for seconds, _, arguments in recent if values is None or np.allclose(arguments, values)), None
            )

        return wait_until(find_arrival_seconds, address) - start_seconds


@contextmanager
def run_vgmc(harness, recorder, video_path, *arguments, screen):
    """Yields the seconds from launch to the first note, and the main process's id."""
    get_log_path().unlink(missing_ok=True)
    master_descriptor, slave_descriptor = pty.openpty()
    fcntl.ioctl(slave_descriptor, termios.TIOCSWINSZ, struct.pack("4H", 48, 160, 0, 0))
    devices = ["--midi-api", "jack", "--osc-in", str(harness.osc_in), "--osc-out", str(harness.osc_out)]
    assignments = [f"--set={assignment}" for assignment in ("osc_notes=on", "repeat=on", *arguments)]
    assignments.append(f"--set=vision={find_vision_model('auto').name}")  # a named one brings no download offer
    command = [
        sys.executable,
        "-m",
        "vgmc",
        "run",
        video_path,
        "--seed=1",
        *devices,
        *assignments,
        *([] if screen else ["--headless"]),
    ]
    environment = os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
    launch_seconds = get_seconds()
    process = subprocess.Popen(
        command, stdin=slave_descriptor, stdout=slave_descriptor, stderr=slave_descriptor, env=environment
    )
    os.close(slave_descriptor)
    threading.Thread(target=discard_output, args=(master_descriptor,), daemon=True).start()
    try:
        yield recorder.measure_delay(launch_seconds, "/vgmc/note"), process.pid
    finally:
        process.terminate()
        process.wait()


def discard_output(descriptor):
    with suppress(OSError):
        while os.read(descriptor, 2**16):
            pass


def get_cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def get_memory_megabytes(pid, kind="Pss"):
    return int(re.search(rf"{kind}:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]) / 1024


def measure_steady_state(harness, recorder, video_path, *assignments, screen):
    with run_vgmc(harness, recorder, video_path, *assignments, screen=screen) as (first_note, main):
        time.sleep(3)
        pids = {"main": main} | {
            name: get_worker_pids(name)[-1] for name in ("player", "patchbay", "composer", "vision")
        }
        initial_cpu_seconds = {name: get_cpu_seconds(pid) for name, pid in pids.items()}
        time.sleep(STEADY_SECONDS)
        cpu_fractions = {
            name: (get_cpu_seconds(pid) - initial_cpu_seconds[name]) / STEADY_SECONDS for name, pid in pids.items()
        }
        memory = sum(map(get_memory_megabytes, pids.values()))
        is_real_time = os.sched_getscheduler(pids["player"])
    print("With the screen at 160×48:" if screen else "Headless:", Path(video_path).name, *assignments)
    print(f"  first note {first_note:.2f} s after launch")
    print(f"  {re.search('Lateness.*', get_log_path().read_text())[0]} Real-time priority: {bool(is_real_time)}.")
    breakdown = ", ".join(f"{name} {fraction:.1%}" for name, fraction in cpu_fractions.items())
    print(f"  {sum(cpu_fractions.values()):.1%} of a core ({breakdown}); {memory:.0f} MB")


def measure_response(harness, recorder, video_path):
    """Change the override at random times, with the screen running."""
    echo = []
    expression = []
    composed = []
    sixteenth_delays = []
    rng = random.Random(0)
    with run_vgmc(harness, recorder, video_path, "quantize=now", f"tempo={BPM}", screen=True):
        port = RtMidiPort("jack", "benchmark", is_input=True)
        port.open(find_port("vgmc Piano", port.list_peer_names()))
        client = SimpleUDPClient("127.0.0.1", harness.osc_in)
        time.sleep(3)
        for jump in range(OVERRIDE_COUNT):
            mood = [0.0, (0.8, -0.4)[jump % 2]]
            time.sleep(rng.uniform(0.3, 0.6))
            port.receive()
            sent = get_seconds()
            client.send_message("/vgmc/set/va", mood)
            expected = (0xB0, 11, round(109 + 18 * mood[1]))
            while not any(data == expected for _, data in port.receive()) and get_seconds() < sent + 1:
                time.sleep(0.0005)
            expression += [get_seconds() - sent] if get_seconds() < sent + 1 else []
            echo.append(recorder.measure_delay(sent, "/vgmc/va", mood))
            composed.append(recorder.measure_delay(sent, "/vgmc/change", mood))
            sixteenth_delays.append(find_sixteenth_delay(recorder, sent))
        port.close()
    print("After an override over OSC, with the screen")
    print_percentiles("echo on /vgmc/va", echo)
    print_percentiles(
        f"CC 11 received through JACK ({JACK_FRAMES} frames; {OVERRIDE_COUNT - len(expression)} never came)", expression
    )
    print_percentiles(f"music composed for it begins (quantize now; a sixteenth is {15000 / BPM:.0f} ms)", composed)
    print_deadline_count(composed, sixteenth_delays)


def measure_keyboard_response(harness, recorder, video_path):
    """Play chords into `vgmc Control` at random times. Consecutive chords have no tone in common."""
    rng = random.Random(0)
    chords = [
        ("C", (64, 67, 72)),
        ("Bbm", (58, 61, 65)),
        ("G", (62, 67, 71)),
        ("Fm", (60, 65, 68)),
        ("D", (57, 62, 66)),
    ]
    print("After a chord on a MIDI keyboard, with quantize now and the screen")
    with run_vgmc(harness, recorder, video_path, "chords=keyboard", "quantize=now", f"tempo={BPM}", screen=True):
        port = RtMidiPort("jack", "benchmark", is_input=False)
        port.open(find_port("vgmc Control", port.list_peer_names()))
        for arousal in (0.8, -0.6):
            SimpleUDPClient("127.0.0.1", harness.osc_in).send_message("/vgmc/set/va", [0.0, arousal])
            time.sleep(3)
            chord_delays = []
            note_delays = []
            sixteenth_delays = []
            for symbol, pitches in islice(cycle(chords), JUMPS):
                sent = get_seconds()
                for pitch in pitches:
                    port.send((0x90, pitch, 90))
                time.sleep(rng.uniform(0.6, 0.9))
                for pitch in pitches:
                    port.send((0x80, pitch, 0))
                messages = [(seconds - sent, *rest) for seconds, *rest in recorder.messages[-3000:] if seconds > sent]
                pitch_classes = {pitch % 12 for pitch in pitches}
                chord_delay = next(
                    (
                        delay
                        for delay, address, values in messages
                        if address == "/vgmc/chord" and Chord.parse(values[0]) == Chord.parse(symbol)
                    ),
                    1,
                )
                notes = [(delay, *values) for delay, address, values in messages if address == "/vgmc/note"]
                chord_tone_delays = (
                    delay
                    for delay, track, pitch, _ in notes
                    if delay >= chord_delay and track != "drums" and pitch % 12 in pitch_classes
                )
                chord_delays.append(chord_delay)
                note_delays.append(next(chord_tone_delays, 1))
                sixteenth_delays.append(find_sixteenth_delay(recorder, sent))
            for name, delays in ("/vgmc/chord", chord_delays), ("first chord tone", note_delays):
                print_percentiles(f"arousal {arousal}: {name}", delays)
                print_deadline_count(delays, sixteenth_delays)
        port.close()


def find_sixteenth_delay(recorder, seconds):
    """Return the time from `seconds` to the next sixteenth, on the grid of the last few `/vgmc/beat` messages."""
    beat_times = [time for time, address, _ in recorder.messages[-3000:] if address == "/vgmc/beat"][-5:]
    phase_seconds = np.median([time + (len(beat_times) - index) * 60 / BPM for index, time in enumerate(beat_times)])
    return (phase_seconds - seconds) % (15 / BPM)


def print_deadline_count(delays, sixteenth_delays):
    met_count = np.sum(np.array(delays) <= np.maximum(0.1, np.array(sixteenth_delays) + GRID_TOLERANCE_SECONDS))
    print(f"    within 100 ms or by the next sixteenth: {met_count} of {len(delays)}")


def measure_osc_flood(harness, recorder, video_path):
    """Send an override during a stream of fader messages."""
    print("Echo on /vgmc/va amid other OSC, headless")
    with run_vgmc(harness, recorder, video_path, screen=False):
        client = SimpleUDPClient("127.0.0.1", harness.osc_in)
        for rate in (200, 2000):
            echo = []
            for jump in range(JUMPS):
                for count in range(rate // 10):
                    client.send_message("/vgmc/set/tracks/piano/gain", 1 - count / rate)
                    time.sleep(1 / rate)
                sent = get_seconds()
                mood = [0.0, (0.8, -0.4)[jump % 2]]
                client.send_message("/vgmc/set/va", mood)
                echo.append(recorder.measure_delay(sent, "/vgmc/va", mood))
            print_percentiles(f"{rate} messages a second", echo)


def measure_under_cpu_load(harness, recorder, video_path):
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy_process:
        try:
            with run_vgmc(harness, recorder, video_path, "arousal=0.8", "follow=continuous", screen=False):
                time.sleep(STEADY_SECONDS)
        finally:
            busy_process.kill()
    print("With another program saturating a core")
    print(f"  {re.search('Lateness.*', get_log_path().read_text())[0]}")
    print(f"  Times that the composer was late: {get_log_path().read_text().count('The composer is late')}")


def measure_recovery(harness, recorder, video_path):
    print("Longest gap between notes in the 6 s after a fault")
    with run_vgmc(harness, recorder, video_path, "arousal=0.9", f"tempo={BPM}", screen=False):
        time.sleep(3)
        names = ("vision", "composer", *["player"] * PLAYER_FAULT_COUNT)
        faults = [(name, number) for number in ("SIGKILL", "SIGSTOP") for name in names]
        for name, number in [(None, None), *faults]:
            fault_seconds = get_seconds()
            if name:
                os.kill(get_worker_pids(name)[-1], getattr(signal, number))
            time.sleep(6)
            notes = [
                seconds
                for seconds, address, _ in recorder.messages
                if seconds > fault_seconds and address == "/vgmc/note"
            ]
            title = f"{number} to the {name}" if name else "baseline"
            print(f"  {title}: {np.diff([fault_seconds, *notes, get_seconds()]).max():.2f} s")


def measure_single_process_baseline():
    """Measure a thread that sleeps until each note, beside a busy Python thread."""
    lateness = []
    done = threading.Event()

    def work():
        while not done.is_set():
            sum(range(1000))

    threading.Thread(target=work).start()
    start = get_seconds()
    for note in range(1, 200):
        time.sleep(max(0, start + note / 50 - get_seconds()))
        lateness.append(get_seconds() - start - note / 50)
    done.set()
    print("Baseline: a sending thread in the same process as the work")
    print_percentiles("lateness", lateness)


def print_percentiles(name, seconds):
    median, p99, maximum = 1000 * np.percentile(seconds, [50, 99, 100])
    print(f"  {name}: median {median:.1f}, p99 {p99:.1f}, maximum {maximum:.1f} ms")


@contextmanager
def open_environment():
    """Yield a harness and a video's path, with a temporary user directory that has the user's models."""
    with tempfile.TemporaryDirectory() as directory, ProcessHarness() as harness:
        Path(directory, "models").symlink_to(get_user_directory("models"))  # so that `vision: auto` finds `clip`
        os.environ.update(harness.environment, VGMC_HOME=directory)
        print(f"Estimator: {find_vision_model('auto').name}")
        yield harness, write_demo_video(Path(directory, "film.mp4"))


def main():
    print(f"Load average at the start: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    with open_environment() as (harness, video_path):
        recorder = OscRecorder(harness.osc_out)
        harness.start_jack(lossless=False, frames=JACK_FRAMES)
        for path in sys.argv[1:]:
            measure_steady_state(harness, recorder, path, screen=False)
        for screen in (False, True):
            measure_steady_state(harness, recorder, video_path, "arousal=0.8", screen=screen)
        for case in (
            measure_response,
            measure_keyboard_response,
            measure_osc_flood,
            measure_under_cpu_load,
            measure_recovery,
        ):
            case(harness, recorder, video_path)
    measure_single_process_baseline()


if __name__ == "__main__":
    main()
