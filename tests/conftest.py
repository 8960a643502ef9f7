import random
import sys
from pathlib import Path

import pytest

from tests.support.peers import ProcessHarness
from vgmc.engine.logs import get_log_path

if sys.platform == "win32":  # these need pseudo-terminals, process groups or resource limits
    collect_ignore = [
        "engine/test_faults.py",
        "engine/test_jack.py",
        "models/test_download_offer.py",
        "test_privacy.py",
    ]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Keeps every test away from the user's own presets, models and takes."""
    monkeypatch.setenv("VGMC_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def seeds(monkeypatch):
    """Runs that name no seed still differ from each other, but are the same on every test run."""
    monkeypatch.setattr("secrets.randbelow", random.Random(0).randrange)


@pytest.fixture
def harness():
    with ProcessHarness() as harness:
        yield harness
    if get_log_path().exists():
        print(get_log_path().read_text())  # pytest shows it if the test fails


@pytest.fixture(scope="session")
def shared_data():
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real test files are not beside the checkout, in ../shared/data")
    return directory


@pytest.fixture(scope="session")
def scenes():
    """Four distinct RGB images from the demo: a meadow, fireworks, a blaze and a graveyard in the rain."""
    from vgmc.vision.inputs.demo import Demo

    return [next(Demo().iter_frames(seconds)).get_pixels(360) for seconds in (4, 20, 36, 52)]


@pytest.fixture(scope="session")
def write_video():
    """Returns a function that writes RGB images as a video, in the container that the path's suffix names."""
    import av

    def write(path, images, rate=10):
        with av.open(f"file:{path}", "w") as container:
            stream = container.add_stream("libx264", rate, options={"crf": "12", "preset": "ultrafast", "g": "10"})
            stream.cctx.height, stream.cctx.width = images[0].shape[:2]
            for image in images:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
            container.mux(stream.encode())
        return path

    return write
