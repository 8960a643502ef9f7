"""The CPU usage of the screen, compared with the same engine without it.

    python benchmarks/screen.py [VIDEO]

Each case plays in a pseudo-terminal of its own (so not on Windows). The figure is the CPU time of the main process,
which holds the screen and the engine's threads; the workers and the terminal program are not counted.
"""

import os
import subprocess
import sys
import tempfile
import termios
import threading
import time
from contextlib import suppress
from pathlib import Path

WARM_UP_SECONDS = 15
MEASURED_SECONDS = 15
CASES = {"no screen": None, "80 × 24": (24, 80), "160 × 48": (48, 160), "300 × 64": (64, 300)}


def run_engine(source: str, has_screen: bool, result_path: Path) -> None:
    from vgmc.engine.engine import Engine
    from vgmc.settings.parameters import DEFAULTS
    from vgmc.ui.app import run_app

    def measure_cpu_time() -> None:
        time.sleep(WARM_UP_SECONDS)
        cpu_seconds = time.process_time()
        time.sleep(MEASURED_SECONDS)
        result_path.write_text(str((time.process_time() - cpu_seconds) / MEASURED_SECONDS))
        engine.quit()

    values = {"source": source, "repeat": True, "monitor": False, "osc_in": "off", "osc_out": "off", "seed": 1}
    with Engine(DEFAULTS.with_values(values)) as engine:
        timer = threading.Thread(target=measure_cpu_time)
        timer.start()
        if has_screen:
            run_app(engine)
        timer.join()


def measure_cpu_fraction(source: str, size: tuple[int, int] | None) -> float:
    master_fd, slave_fd = os.openpty()
    termios.tcsetwinsize(slave_fd, size or (24, 80))
    with tempfile.TemporaryDirectory() as directory:
        result_path = Path(directory) / "result"
        environment = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")}
        environment |= {"VGMC_HOME": directory, "TERM": "xterm-256color", "COLORTERM": "truecolor"}
        command = [sys.executable, __file__, source, "screen" if size else "none", result_path]
        with subprocess.Popen(command, stdin=slave_fd, stdout=slave_fd, stderr=slave_fd, env=environment) as child:
            os.close(slave_fd)
            with suppress(OSError):  # Linux raises EIO when the child closes the terminal
                while os.read(master_fd, 2**16):
                    pass
        os.close(master_fd)
        if child.returncode:
            sys.exit(f"The case failed. Try `vgmc run {source}` to see why.")
        return float(result_path.read_text())


def main(source: str = "demo") -> None:
    baseline = None
    for name, size in CASES.items():
        cpu_fraction = measure_cpu_fraction(source, size)
        baseline = cpu_fraction if baseline is None else baseline
        print(
            f"{name:10} {cpu_fraction:6.1%} of a core"
            + (f", {cpu_fraction - baseline:.1%} for the screen" if size else "")
        )


if __name__ == "__main__":
    if len(sys.argv) == 4:
        run_engine(sys.argv[1], sys.argv[2] == "screen", Path(sys.argv[3]))
    else:
        main(*sys.argv[1:])
