"""Each offline command from launch to exit, at the usual size and at ten times it. Linux only.

Usage: commands.py [TEXT...], which runs only the cases whose title contains one of them.
"""

import random
import shutil
import subprocess
import sys
import tempfile
import wave
from contextlib import chdir
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from vision import SCENES, write_videos

import vgmc
from vgmc.study.counterbalancing import sample_orders
from vgmc.study.data_files import Press, format_trace
from vgmc.study.directory import AXES, Study, TraceName, create_file

SCALES = (1, 10)
CUE_ROWS = (
    (0, "0,0.8,,Opening,A minor,Am F C G,quest"),
    (11.3, ",,hit,Door,,,"),
    (24.1, ",,silence,,,,"),
    (24.9, ",,hit,Chase,D dorian,auto,"),
    (41.7, ",,,Return,A minor,i VI III VII,"),
)
RENDER = ["render", "-o", "score.mid", "--seed", 1]
LOOPS = ["loops", "loops", "--seed", 1, "--set", "tempo=96"]
# A child's peak memory starts at its parent's, so a small process launches each command.
TIMER = """
import resource, subprocess, sys, time
start_seconds = time.perf_counter()
subprocess.run(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start_seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""
get_videos = cache(write_videos)


def build_render_arguments(scale, *options):
    return [*RENDER, "--mood=0,0.8", "--duration", 60 * scale, *options]


def build_api_arguments(scale):
    return ["-c", f"import vgmc; vgmc.render(output='score.mid', mood=(0, 0.8), duration={60 * scale}, seed=1)"]


def write_cue_sheet(scale):
    rows = [f"{60 * minute + seconds},{cells}" for minute in range(scale) for seconds, cells in CUE_ROWS]
    header = "time,valence,arousal,event,label,key,chords,theme"
    Path("cues.csv").write_text("\n".join([header, *rows, f"{60 * scale},,,end,,,,"]))
    return "cues.csv"


def build_redo_arguments(scale):
    vgmc.render(output="score.mid", mood=(0, 0.8), duration=60 * scale, seed=1)
    return [*build_render_arguments(scale), "--redo", f"{60 * scale - 20}-{60 * scale - 10}"]


def write_primer(scale):
    return vgmc.render(output="primer.mid", mood=(0, 0.8), duration=180 * scale, composer="metacompose").files[0]


def get_film(scale):
    return get_videos(Path.cwd().parent)[24 * scale]


def write_images(scale):
    Path("images").mkdir()
    for index in range(20 * scale):
        cv2.imwrite(f"images/{index}.jpg", np.roll(cv2.resize(SCENES[index % len(SCENES)], (1920, 1080)), index, 1))
    return "images"


def write_song(scale):
    """Write three minutes of audio for each unit of `scale`. No MIDI file beside it gives its tempo."""
    vgmc.render(output="source.mid", audio="source.wav", mood=(0, 0.8), duration=32, tempo=120, seed=1)
    with wave.open("source.wav") as source, wave.open("song.wav", "wb") as song:
        song.setparams(source.getparams())
        song.writeframes(source.readframes(30 * source.getframerate()) * 6 * scale)
    return "song.wav"


def copy_clips(scale):
    Path("study").mkdir()
    for index in range(scale):
        shutil.copy(get_film(1), f"study/clip{index}.ts")
    return "study"


def write_random_study(scale):
    """Write random presses on 40 videos of 30 s."""
    study = Study(Path("study"))
    rng = random.Random(0)
    for order in sample_orders(10, 34 * scale, 0):
        for clip in order.clips:
            if not study.get_prediction_path(clip).exists():
                rows = (f"{second},{rng.uniform(-1, 1)},{rng.uniform(-1, 1)}\n" for second in range(30))
                create_file(study.get_prediction_path(clip), ",valence,arousal\n" + "".join(rows))
            for axis in AXES:
                trace = tuple(Press(tick / 5, rng.choice((-1, 1))) for tick in sorted(rng.sample(range(150), 5)))
                create_file(study.get_trace_path(TraceName(clip, axis, order.participant)), format_trace(trace, 30))
    return "study"


# Each value is a command's arguments, or a function of the scale that writes its inputs and returns them.
CASES = {
    "baseline: --help": ["--help"],
    "presets": ["presets"],
    "models": ["models"],
    "devices": ["devices"],
    "daw": ["daw", "daw"],
    "baseline: render 1 s": [*RENDER, "--mood=0,0.8", "--duration", 1],
    "render 60 s at (0, 0.8)": build_render_arguments,
    "render, by the API": build_api_arguments,
    "render, with metacompose": lambda scale: build_render_arguments(scale, "--set", "composer=metacompose"),
    "render, with a 3 min primer": lambda scale: build_render_arguments(1, "--primer", write_primer(scale)),
    "render --audio": lambda scale: build_render_arguments(scale, "--audio", "a.wav"),
    "render --audio --stems": lambda scale: build_render_arguments(scale, "--audio", "a.wav", "--stems"),
    "render --reaper": lambda scale: build_render_arguments(scale, "--reaper", "a.rpp"),
    "render --redo, 10 s near the end": build_redo_arguments,
    "render a cue sheet": lambda scale: [*RENDER, write_cue_sheet(scale)],
    "film of 24 s: analyze": lambda scale: ["analyze", get_film(scale), "-o", "readings.csv"],
    "film: render": lambda scale: [*RENDER, get_film(scale)],
    "film: render --mood": lambda scale: [*RENDER, get_film(scale), "--mood=0,0"],
    "film: render --video": lambda scale: [*RENDER, get_film(scale), "--video", "a.mp4"],
    "analyze 20 images": lambda scale: ["analyze", write_images(scale), "-o", "readings.csv"],
    "loops, 3 levels of 4 bars": lambda scale: [*LOOPS, "--bars", 4 * scale],
    "loops --stems": lambda scale: [*LOOPS, "--bars", 4 * scale, "--stems"],
    "chart of 3 min, .osu": lambda scale: ["chart", write_song(scale), "-o", "song.osu"],
    "chart, .osz": lambda scale: ["chart", write_song(scale), "-o", "song.osz"],
    "study prepare, 1 clip": lambda scale: ["study", "prepare", copy_clips(scale), "--seed", 1],
    "study report, 272 traces": lambda scale: ["study", "report", write_random_study(scale)],
    "study report --no-plots": lambda scale: ["study", "report", write_random_study(scale), "--no-plots"],
}


def measure_command(arguments):
    """Return the wall time, the CPU time and the peak memory, as text."""
    command = [sys.executable, *([] if arguments[0] == "-c" else ["-m", "vgmc"]), *map(str, arguments)]
    result = subprocess.run([sys.executable, "-c", TIMER, *command], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    wall_seconds, cpu_seconds, kilobytes = map(float, result.stdout.split())
    return f"{wall_seconds:8.2f} s{cpu_seconds:7.1f} s CPU{kilobytes / 1024:6.0f} MB"


def main(filters):
    print(f"{'':34}{'The usual size':>32}{'Ten times it':>32}")
    with tempfile.TemporaryDirectory() as root:
        for title, case in CASES.items():
            if any(text in title for text in filters):
                results = []
                for scale in SCALES if callable(case) else SCALES[:1]:
                    with tempfile.TemporaryDirectory(dir=root) as directory, chdir(directory):
                        results.append(measure_command(case(scale) if callable(case) else case))
                print(f"{title:34}", *results, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or [""])
