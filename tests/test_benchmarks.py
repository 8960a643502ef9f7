import subprocess
import sys
from pathlib import Path

import pytest

DIRECTORY = Path(__file__).parents[1] / "benchmarks"


@pytest.mark.skipif(sys.platform != "linux", reason="most benchmarks need Linux")
def test_every_benchmark_imports():
    names = sorted(path.stem for path in DIRECTORY.glob("*.py"))
    command = [sys.executable, "-c", f"import {', '.join(names)}"]
    result = subprocess.run(command, cwd=DIRECTORY, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
