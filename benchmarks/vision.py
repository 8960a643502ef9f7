"""The CPU cost and latency of each named (or installed) estimator: `python benchmarks/vision.py [NAME...]`."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import islice, product
from pathlib import Path

import av
import cv2
import numpy as np
from pythonosc.osc_packet import OscPacket

from vgmc.models.store import find_vision_model, list_downloaded_models
from vgmc.vision.estimator import Estimator
from vgmc.vision.inputs.demo import Demo
from vgmc.vision.live_analysis import LiveAnalyzer
from vgmc.vision.preprocessing import resize_to_square
from vgmc.vision.source import parse_source
from vgmc.vision.types import VisionSettings

VGMC = [sys.executable, "-m", "vgmc"]
SCENES = [next(Demo().iter_frames(seconds)).get_pixels(360) for seconds in (4, 20, 36, 52)]


def measure_cpu_ms(work: Callable[[], object], repeat_count: int) -> float:
    work()
    start = time.process_time()
    for _ in range(repeat_count):
        work()
    return (time.process_time() - start) / repeat_count * 1000


def write_videos(directory: Path) -> dict[int, Path]:
    """Write 24 s and 240 s of 720p30 H.264 at 4 Mb/s, with constant motion and a cut every 3 s."""
    short = directory / "short.ts"
    long = directory / "long.ts"
    large = [cv2.resize(scene, (1280, 720)) for scene in SCENES]
    with av.open(short, "w") as container:
        stream = container.add_stream("libx264", 30, width=1280, height=720, options={"preset": "veryfast", "b": "4M"})
        for index in range(360):
            image = np.roll(large[index // 90], 7 * index, axis=1)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
    short.write_bytes(short.read_bytes() * 2)
    long.write_bytes(short.read_bytes() * 10)
    return {24: short, 240: long}


def benchmark_inference(models: dict[str, Path]) -> None:
    image = resize_to_square(SCENES[0])
    for name, directory in models.items():
        estimator = Estimator(directory)
        print(
            f"{name}: {measure_cpu_ms(lambda predict=estimator.predict_mood: predict(image), 30):.1f} ms of CPU a frame"
        )
    try:
        import torch

        from vgmc.training.vision.export import load_network
    except ModuleNotFoundError:
        return
    torch.set_num_threads(1)
    network = load_network(find_vision_model("builtin"))
    with torch.no_grad():
        cpu_ms = measure_cpu_ms(lambda: network(torch.tensor(image[None])), 30)
    print(f"  baseline, builtin in eager torch: {cpu_ms:.1f} ms")


def benchmark_offline_analysis(name: str, video_path: Path, seconds: int) -> None:
    start = time.perf_counter()
    cpu_seconds = sum(os.times()[2:4])
    command = [*VGMC, "analyze", video_path, "-o", video_path.with_suffix(".csv"), "--set", f"vision={name}"]
    subprocess.run(command, check=True, capture_output=True)
    speed = seconds / (time.perf_counter() - start)
    cpu_seconds = sum(os.times()[2:4]) - cpu_seconds
    print(f"{name}: analyze {seconds} s of 720p30, with start-up: {speed:.1f}× real time, {cpu_seconds:.1f} s of CPU")


def benchmark_decoding(video_path: Path, seconds: int) -> None:
    start = time.perf_counter()
    cpu_seconds = time.process_time()
    with av.open(video_path) as container:
        container.streams.video[0].codec_context.thread_type = "AUTO"
        sum(1 for _ in container.decode(video=0))
    speed = seconds / (time.perf_counter() - start)
    core_fraction = (time.process_time() - cpu_seconds) / seconds
    print(f"  baseline, decoding every frame: {speed:.1f}×, or {core_fraction:.0%} of a core in real time")


def benchmark_live_analysis(name: str, video_path: Path) -> None:
    with LiveAnalyzer(parse_source(str(video_path)), VisionSettings(name)) as analyzer:
        core_fraction = measure_cpu_ms(lambda: list(islice(analyzer, 30)), 3) / 3000
    print(f"{name}: analysing 720p30 live takes {core_fraction:.0%} of a core, decoding included")


def benchmark_cut_latency(name: str, directory: Path) -> None:
    """Time from a change of an X server's pixels to the OSC message that `vgmc run screen` sends for it."""
    xvfb = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x720x24", "-fbdir", str(directory), "-nocursor", "-noreset"]
    images = [cv2.cvtColor(cv2.resize(SCENES[scene], (1280, 720)), cv2.COLOR_RGB2BGRA) for scene in (0, 2)]
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(30)
        processes = [subprocess.Popen(xvfb, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)]
        try:
            environment = os.environ | {"DISPLAY": f":{int(processes[0].stdout.readline())}", "XDG_SESSION_TYPE": "x11"}
            screen = np.memmap(directory / "Xvfb_screen0", mode="r+")[-images[0].size :].reshape(images[0].shape)
            time.sleep(1)  # Xvfb names its display before it has cleared the screen
            screen[:] = images[0]
            run = [*VGMC, "run", "screen", "--headless", "--osc-out", f"127.0.0.1:{listener.getsockname()[1]}"]
            run += [f"--set={setting}" for setting in (f"vision={name}", "calibration=off", "osc_in=off")]
            processes.append(
                subprocess.Popen(run, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            )
            delays = []
            valence = receive_valence(listener)
            for index, pause in enumerate(np.random.default_rng(0).uniform(2, 2.3, 12), 1):
                drain_messages(listener, pause)
                screen[:] = images[index % 2]
                start = time.perf_counter()
                previous_valence = valence
                while abs((valence := receive_valence(listener)) - previous_valence) < 0.1:
                    pass
                delays.append((time.perf_counter() - start) * 1000)
        finally:
            for process in reversed(processes):
                process.terminate()
                process.wait()
    print(f"{name}: a cut reaches /vgmc/video/va in {np.median(delays):.0f} ms, and {max(delays):.0f} ms at worst")


def receive_valence(listener: socket.socket) -> float:
    while True:
        for timed in OscPacket(listener.recv(65536)).messages:
            if timed.message.address == "/vgmc/video/va":
                return timed.message.params[0]


def drain_messages(listener: socket.socket, seconds: float) -> None:
    """Discard messages for `seconds`. It ends in a sleep, so that the next cut is not aligned with a reading."""
    end = time.perf_counter() + seconds
    while time.perf_counter() < end - 0.15:
        listener.recv(65536)
    time.sleep(max(0.0, end - time.perf_counter()))


def main() -> None:
    installed = {"builtin": find_vision_model("builtin")} | list_downloaded_models()
    models = {name: installed[name] for name in sys.argv[1:]} or installed
    benchmark_inference(models)
    with tempfile.TemporaryDirectory() as temporary_directory:
        video_paths = write_videos(Path(temporary_directory))
        for name, (seconds, video_path) in product(models, video_paths.items()):
            benchmark_offline_analysis(name, video_path, seconds)
        benchmark_decoding(video_paths[24], 24)
        for name in models:
            benchmark_live_analysis(name, video_paths[24])
            if shutil.which("Xvfb"):
                benchmark_cut_latency(name, Path(temporary_directory))


if __name__ == "__main__":
    main()
