"""Hours of `vgmc run` on a 720p30 video, with OSC traffic and a new preset each minute. Linux only.

Usage: endurance.py [MINUTES]
"""

import math
import sys
import time
from itertools import cycle

import numpy as np
from live import (
    BPM,
    OscRecorder,
    get_memory_megabytes,
    get_seconds,
    get_worker_pids,
    open_environment,
    run_vgmc,
)
from pythonosc.udp_client import SimpleUDPClient

from vgmc.engine.logs import get_log_path
from vgmc.files import get_user_directory
from vgmc.score.midi_reader import read_score
from vgmc.settings.parameters import DEFAULTS
from vgmc.settings.presets import load_preset, save_preset
from vgmc.training.music.evaluation.controllability import measure_endurance

PRESETS = ("action", "ballroom", "default", "film", "installation", "music-box", "open-world", "stealth", "thesis")
WARM_MINUTES = 10  # by then every preset has played, and the last five minutes are in memory
EIGHTH_SECONDS = 30 / BPM


def save_fixed_tempo_preset(name):
    """Save the preset `name` at `BPM`, so that all beats lie on one grid and any drift shows."""
    save_preset(f"steady-{name}", load_preset(name).apply(DEFAULTS).with_values({"tempo": BPM}))
    return f"steady-{name}"


def send_one_minute_of_osc(client, preset):
    start_seconds = get_seconds()
    client.send_message("/vgmc/do/preset", preset)
    while (seconds := get_seconds()) < start_seconds + 15:
        client.send_message("/vgmc/set/va", [math.sin(seconds / 2), math.cos(seconds / 3)])
        time.sleep(1 / 60)
    client.send_message("/vgmc/do/release", [])
    time.sleep(start_seconds + 60 - get_seconds())


def compute_phase_seconds(beats):
    """Return the circular mean of the times in `beats`, modulo an eighth note."""
    return np.angle(np.exp(2j * np.pi * beats / EIGHTH_SECONDS).mean()) / (2 * np.pi) * EIGHTH_SECONDS


def main(minutes):
    with open_environment() as (harness, video_path):
        recorder = OscRecorder(harness.osc_out, addresses=("/vgmc/note", "/vgmc/beat"))
        presets = cycle(map(save_fixed_tempo_preset, PRESETS))
        memory = []
        harness.start_jack(lossless=False)
        with run_vgmc(harness, recorder, video_path, f"tempo={BPM}", screen=False) as (_, main):
            client = SimpleUDPClient("127.0.0.1", harness.osc_in)
            for minute in range(1, minutes + 1):
                send_one_minute_of_osc(client, next(presets))
                pids = [main, *(get_worker_pids(name)[-1] for name in ("player", "patchbay", "composer", "vision"))]
                memory.append([get_memory_megabytes(pid, "Anonymous") for pid in pids])
                if minute % 5 == 0:
                    client.send_message("/vgmc/do/keep", [])
                    print(
                        f"{minute} min: MB in main, player, patchbay, composer, vision {np.round(memory[-1])}",
                        flush=True,
                    )
            time.sleep(3)
        early, late = (np.sum(part, 1).mean() for part in (memory[WARM_MINUTES : WARM_MINUTES + 9], memory[-9:]))
        print(f"Anonymous memory: {early:.0f} MB after warming up, {late:.0f} at the end: {late / early - 1:+.1%}")
        beats = np.array([seconds for seconds, address, _ in recorder.messages if address == "/vgmc/beat"])
        phases = np.unwrap(
            [compute_phase_seconds(part) for part in np.array_split(beats, minutes)], period=EIGHTH_SECONDS
        )
        print(f"Drift of the beat from the first minute to the last: {1000 * (phases[-1] - phases[0]):+.1f} ms")
        print("  from minute to minute, ms:", np.round(1000 * np.diff(phases)).astype(int))
        measured = [measure_endurance(read_score(path)) for path in sorted(get_user_directory("takes").glob("*.mid"))]
        for name in measured[0]:
            print(f"{name}, in each five minutes:", np.round([metrics[name] for metrics in measured], 2))
        print("Workers started:", len(get_worker_pids()))
        print(*(line for line in get_log_path().open() if " INFO " not in line or "Lateness" in line), sep="")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 120)
