import json
import shutil
import subprocess
import urllib.error
import urllib.request

import pytest
from typer.testing import CliRunner

from tests.support.peers import require_program
from vgmc.cli.study import command


def invoke_study(*arguments):
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(scope="session")
def run_study():
    return invoke_study


@pytest.fixture(scope="session")
def parse_table():
    """Returns the report's table with a given title as (label, cells) rows, without the header."""

    def parse(text, title):
        (block,) = (block for block in text.split("\n\n") if block.startswith(title + "\n"))
        rows = ([cell.strip() for cell in line.split("   ") if cell.strip()] for line in block.splitlines()[3:])
        return [(label, cells) for label, *cells in rows]

    return parse


@pytest.fixture(scope="session")
def fetch():
    """Gets a URL, or posts JSON to it. Returns the status, the headers and the body."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def send_request(url, message=None, **headers):
        body = None if message is None else json.dumps(message).encode()
        try:
            response = opener.open(urllib.request.Request(url, body, headers), timeout=60)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, response.headers, response.read()

    return send_request


@pytest.fixture(scope="session")
def clips_directory(tmp_path_factory):
    """Two clips of 3 s with a 3 kHz tone for a soundtrack, and a 7 kHz tone for each one's effects."""
    directory = tmp_path_factory.mktemp("clips")
    (directory / "effects").mkdir()
    for stem, suffix, pattern, codec in (
        ("1 bars", ".mp4", "testsrc2", "libx264"),
        ("2 zoom", ".avi", "mandelbrot", "mpeg4"),
    ):
        sources = (f"{pattern}=s=96x64:r=10,format=yuv420p", "sine=3000", "sine=7000")
        inputs = [argument for source in sources for argument in ("-f", "lavfi", "-i", source)]
        clip = ["-map", "0", "-map", "1", "-t", "3", "-c:v", codec, directory / f"{stem}{suffix}"]
        effects = ["-map", "2", "-t", "3", directory / "effects" / f"{stem}.wav"]
        subprocess.run([require_program("ffmpeg"), "-v", "error", *inputs, *clip, *effects], check=True)
    return directory


@pytest.fixture(scope="session")
def study_template(clips_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("prepared") / "study"
    options = ["--seed", 5, "--participants", 3, "--set", "vision=builtin", "--set", "tempo=150"]
    invoke_study("prepare", clips_directory, "-o", directory, *options)
    return directory


@pytest.fixture
def study_directory(study_template, tmp_path):
    return shutil.copytree(study_template, tmp_path / "study")
