import shutil
import sys
from itertools import islice

import cv2
import numpy as np
import pytest

from vgmc.errors import UserError
from vgmc.vision.offline_analysis import analyze_source
from vgmc.vision.source import parse_source
from vgmc.vision.types import VisionSettings


def read_readings(analyzer, count):
    return list(islice(analyzer, count))


def test_file_in_real_time_matches_offline(open_analyzer, video_path, fake_clock):
    readings = read_readings(open_analyzer(video_path), 33)
    assert fake_clock.seconds == pytest.approx(3.2)
    assert [reading.mood for reading in readings[:30]] == [
        reading.mood for reading in analyze_source(parse_source(str(video_path)), VisionSettings()).readings
    ]
    assert not any(reading.ended for reading in readings[:30])
    assert (readings[-1].ended, readings[-1].seconds, readings[-1].duration) == pytest.approx((True, 3, 3))


def test_pause_and_seek_move_position(open_analyzer, video_path):
    analyzer = open_analyzer(video_path)
    read_readings(analyzer, 5)
    analyzer.pause()
    meadow = read_readings(analyzer, 30)[-1]
    assert meadow.seconds == pytest.approx(0.4)
    assert analyzer.read() == meadow
    analyzer.seek(2.5)
    blaze = analyzer.read()
    assert blaze.seconds == 2.5
    assert blaze.mood.valence < meadow.mood.valence
    analyzer.pause(False)
    assert analyzer.read().seconds == pytest.approx(2.6)
    assert read_readings(analyzer, 10)[-1].ended
    analyzer.seek(-4)
    assert not analyzer.read().ended


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot delete an open file")
def test_loop_survives_missing_file(open_analyzer, video_path, tmp_path):
    copy = shutil.copy(video_path, tmp_path)
    analyzer = open_analyzer(copy, loop=True)
    readings = read_readings(analyzer, 35)
    assert readings[-1].seconds < 0.5
    (tmp_path / video_path.name).unlink()
    readings += read_readings(analyzer, 30)
    assert video_path.name in readings[-1].status
    shutil.copy(video_path, tmp_path)
    readings += read_readings(analyzer, 50)
    assert any(reading.mood for reading in readings[-20:])
    assert not any(reading.ended for reading in readings)


def test_late_file_skips_frames(open_analyzer, tmp_path, scenes, write_video, fake_clock):
    analyzer = open_analyzer(write_video(tmp_path / "long.mp4", [scenes[0]] * 95 + [scenes[2]] * 25))
    meadow = analyzer.read()
    fake_clock.sleep(10.5)
    assert analyzer.read().mood.valence < meadow.mood.valence
    assert analyzer.read().seconds == pytest.approx(10.6)


def test_image_has_constant_reading_and_thumbnail(open_analyzer, tmp_path, scenes):
    cv2.imwrite(str(tmp_path / "meadow.png"), scenes[0][..., ::-1])
    analyzer = open_analyzer(tmp_path / "meadow.png")
    assert analyzer.read().thumbnail is None
    analyzer.thumbnail_size = (50, 50)
    readings = read_readings(analyzer, 20)
    assert len({(reading.mood, reading.motion, reading.ended) for reading in readings}) == 1
    assert readings[-1].thumbnail.shape == (28, 50, 3)
    assert np.allclose(readings[-1].thumbnail.mean(axis=(0, 1)), scenes[0].mean(axis=(0, 1)), atol=2)


def test_demo_always_loops(open_analyzer):
    analyzer = open_analyzer("demo")
    analyzer.seek(63.7)
    readings = read_readings(analyzer, 6)
    assert readings[-1].seconds < 1
    assert all(reading.mood and not reading.ended for reading in readings)


def test_configure_unknown_model_keeps_previous(open_analyzer, video_path):
    analyzer = open_analyzer(video_path)
    with pytest.raises(UserError, match="builtin"):
        analyzer.configure(VisionSettings("biultin"))
    assert analyzer.estimator_name == "builtin"
    assert analyzer.read().mood
