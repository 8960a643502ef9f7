import time

import pytest

from tests.support.peers import require_program
from vgmc.vision.live_analysis import LiveAnalyzer
from vgmc.vision.source import parse_source
from vgmc.vision.types import VisionSettings


class FakeClock:
    def __init__(self):
        self.seconds = 0.0

    def now(self):
        return self.seconds

    def sleep(self, seconds):
        self.seconds += seconds


@pytest.fixture
def fake_clock():
    return FakeClock()


@pytest.fixture
def open_analyzer(fake_clock):
    """Returns a function that opens a source on a clock that only `sleep` advances."""
    analyzers = []

    def open_source(source, **settings):
        analyzers.append(
            LiveAnalyzer(parse_source(str(source)), VisionSettings(**settings), fake_clock.now, fake_clock.sleep)
        )
        return analyzers[-1]

    yield open_source
    for analyzer in analyzers:
        analyzer.close()


@pytest.fixture(scope="session")
def video_path(tmp_path_factory, scenes, write_video):
    """A second of meadow, a second of black and a second of blaze."""
    images = [scenes[0]] * 10 + [scenes[0] * 0] * 10 + [scenes[2]] * 10
    return write_video(tmp_path_factory.mktemp("film") / "film.mp4", images)


@pytest.fixture
def wait_until():
    def wait(analyzer, condition):
        deadline = time.monotonic() + 40
        for reading in analyzer:
            if condition(reading):
                return reading
            assert time.monotonic() < deadline, reading
        return None

    return wait


@pytest.fixture
def ffmpeg():
    return [require_program("ffmpeg"), "-v", "error", "-nostdin", "-y"]
