"""How closely vgmc follows a jittery clock: simulated, and then `vgmc run` over real JACK and UDP. Linux only."""

import os
import random
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from pythonosc.udp_client import SimpleUDPClient

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.live import get_cpu_seconds, print_percentiles
from tests.support.daw import DawSimulator
from tests.support.peers import ProcessHarness, get_worker_pids
from vgmc.perform.routing import find_port
from vgmc.perform.rtmidi_backend import RtMidiPort
from vgmc.perform.sync.midi_clock import CLOCK, START, STOP

JITTER_SECONDS = 0.002
JACK_FRAMES = 64
SEEDS = range(100, 120)
# Each is a list of segments: beats, start tempo, end tempo.
SONGS = {
    "120 BPM": [(36, 120, 120)],
    "60 BPM": [(36, 60, 60)],
    "120 to 140 over 4 bars": [(8, 120, 120), (16, 120, 140), (8, 140, 140)],
    "140 to 70 over 4 bars": [(8, 140, 140), (16, 140, 70), (8, 70, 70)],
}


def compute_tick_times(song):
    bpms = np.concatenate(
        [np.linspace(start_bpm, end_bpm, 24 * beats, endpoint=False) for beats, start_bpm, end_bpm in song]
    )
    return np.cumsum(2.5 / bpms) - 2.5 / bpms, bpms


def run_simulated():
    print(f"Simulated, ±{1000 * JITTER_SECONDS:g} ms of jitter: each note's distance from the true grid, after 4 beats")
    for name, song in SONGS.items():
        for source in ("midi", "osc"):
            errors = []
            for seed in SEEDS:
                daw = DawSimulator(source, JITTER_SECONDS, seed).start()
                for segment in song:
                    daw.run_beats(*segment)
                errors += [abs(lateness) for _, beat, lateness in daw.get_note_timings() if beat >= 4]
            print_percentiles(f"{name}, {source}", errors)
        true_times = compute_tick_times(song)[0]
        arrival_times = true_times + np.random.default_rng(0).uniform(-JITTER_SECONDS, JITTER_SECONDS, len(true_times))
        predicted_times = arrival_times[24:-1] + (arrival_times[24:-1] - arrival_times[:-25]) / 24
        print_percentiles(
            f"{name}, baseline (the last tick, plus the last beat's mean period)",
            abs(predicted_times - true_times[25:]),
        )


def open_port(name, target, is_input):
    port = RtMidiPort("jack", name, is_input)
    port.open(find_port(target, port.list_peer_names()))
    return port


def run_on_jack(harness, source, name):
    """The baseline is the sender's own clock, with its jitter, received through the same JACK server."""
    assignments = (f"sync={source}", "one_port=on", "humanize=0", "arousal=0.8")
    with harness.start_vgmc("none", "--seed=1", *(f"--set={assignment}" for assignment in assignments)) as vgmc:
        harness.wait_for_vgmc(vgmc)
        note_port = open_port("receiver", "vgmc Out", True)
        sender = open_port("sender", "vgmc Control", False)
        echo = open_port("echo", "sender", True)
        client = SimpleUDPClient("127.0.0.1", harness.osc_in)
        time.sleep(2)
        times, bpms = compute_tick_times(SONGS[name])
        rng = random.Random(0)
        times = times + time.perf_counter() + 0.1
        start_cpu_seconds = get_cpu_seconds(get_worker_pids("player")[-1])
        note_times = []
        tick_arrivals = []
        sender.send((START,))
        for index, due_seconds in enumerate(times):
            time.sleep(max(0.0, due_seconds + rng.uniform(-JITTER_SECONDS, JITTER_SECONDS) - time.perf_counter()))
            sender.send((CLOCK,))
            if source == "osc" and index % 3 == 0:
                client.send_message("/vgmc/transport", [1, index / 24, float(bpms[index]), 4, 4])
            # A port's first timestamp has the precision of its poll. Polls at random phases then keep them accurate.
            for pause_seconds in [rng.uniform(0, 0.012)] if note_times else [0.0005] * 20:
                time.sleep(pause_seconds)
                note_times += [seconds for seconds, data in note_port.receive() if data[0] >> 4 == 9]
                tick_arrivals += [seconds for seconds, data in echo.receive() if data == (CLOCK,)]
        sender.send((STOP,))
        cpu_load = (get_cpu_seconds(get_worker_pids("player")[-1]) - start_cpu_seconds) / (times[-1] - times[0])
        for port in (note_port, sender, echo):
            port.close()
    print(f"{name}, {source}, through JACK at {JACK_FRAMES} frames; the player takes {cpu_load:.1%} of a core")
    print(f"  first note {1000 * (note_times[0] - times[0]):.1f} ms after the start")
    print(f"  {len(tick_arrivals)} of {len(times)} ticks arrived")
    for label, timestamps, grid in [
        ("notes", note_times, times[::2]),
        ("baseline, the ticks themselves", tick_arrivals, times),
    ]:
        timestamps = np.array([seconds for seconds in timestamps if times[96] < seconds < grid[-1]])
        lateness = timestamps - grid[abs(timestamps[:, None] - grid).argmin(axis=1)]
        print_percentiles(
            f"{label}: {1000 * np.median(lateness):+.1f} ms from the grid, and the spread around that",
            abs(lateness - np.median(lateness)),
        )


def main():
    print(f"Load average at the start: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as directory, ProcessHarness() as harness:
        os.environ.update(harness.environment, VGMC_HOME=directory)
        harness.start_jack(frames=JACK_FRAMES)
        for source in ("midi", "osc"):
            for name in ("120 BPM", "120 to 140 over 4 bars"):
                run_on_jack(harness, source, name)
    run_simulated()


if __name__ == "__main__":
    main()
