from dataclasses import astuple, replace
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from vgmc.mood.types import Mood
from vgmc.vision.estimator import InferenceResult
from vgmc.vision.frame import Frame
from vgmc.vision.frame_analyzer import BLANK_STATUS, FrameAnalyzer
from vgmc.vision.offline_analysis import analyze_source
from vgmc.vision.preprocessing import FrameCropper
from vgmc.vision.source import parse_source
from vgmc.vision.types import VisionSettings


def create_frame(image):
    return Frame(0.0, lambda _: image)


def analyze_images(images, **settings):
    analyzer = FrameAnalyzer(VisionSettings(**settings))
    return [analyzer.analyze_frame(create_frame(image), step / 10) for step, image in enumerate(images)]


def add_bars(image, rows, columns):
    return np.pad(image, ((rows, rows), (columns, columns), (0, 0)), constant_values=3)


def test_demo_scenes_rank_as_drawn(scenes):
    meadow, fireworks, blaze, rain = (analyze_images([scene])[0].mood for scene in scenes)
    assert min(meadow.valence, fireworks.valence) > max(blaze.valence, rain.valence) + 0.15
    assert min(fireworks.arousal, blaze.arousal) > max(meadow.arousal, rain.arousal)


@pytest.mark.parametrize(("rows", "columns"), [(40, 0), (0, 90), (30, 60), (0, 430), (240, 0)])
def test_black_bars_do_not_change_mood(scenes, rows, columns):
    for scene in (scenes[0], scenes[3]):
        assert analyze_images([add_bars(scene, rows, columns)])[0].mood == analyze_images([scene])[0].mood


def test_crop_survives_subtitles_and_dark_scenes(scenes):
    subtitled = cv2.putText(add_bars(scenes[0], 40, 0), "Who goes there?", (120, 290), 0, 0.6, (255, 255, 255))
    cropper = FrameCropper()
    assert cropper.crop(create_frame(subtitled)).shape == scenes[0].shape
    assert cropper.crop(create_frame(subtitled // 16)).shape == scenes[0].shape
    assert cropper.crop(create_frame(cv2.resize(scenes[0], (400, 304)))).shape == subtitled.shape


def test_crop_moon_in_black_sky_is_unchanged():
    night = cv2.circle(np.zeros((224, 400, 3), np.uint8), (200, 112), 70, (230, 230, 210), -1)
    assert FrameCropper().crop(create_frame(night)).shape == night.shape


def test_portrait_is_center_cropped(scenes):
    middle = np.ascontiguousarray(scenes[0][:, 116:284])
    assert (
        analyze_images([np.pad(middle, ((37, 37), (0, 0), (0, 0)), "edge")])[0].mood == analyze_images([middle])[0].mood
    )


def test_region_excludes_overlay(scenes):
    with_overlay = np.hstack([scenes[2], scenes[0]])
    assert analyze_images([with_overlay], region=(0.5, 0, 0.5, 1))[0].mood == analyze_images([scenes[0]])[0].mood


def create_blank_images():
    rng = np.random.default_rng(0)
    blue = np.full((360, 640, 3), (0, 0, 200), np.uint8)
    bars = np.array([(1, 1, 1), (1, 1, 0), (0, 1, 1), (0, 1, 0), (1, 0, 1), (1, 0, 0), (0, 0, 1), (0, 0, 0)], np.uint8)
    return {
        "black": blue * 0,
        "lens cap": rng.integers(0, 24, blue.shape, np.uint8),
        "blue": blue,
        "caption": cv2.putText(blue.copy(), "NO SIGNAL", (240, 190), 0, 1, (255, 255, 255), 2),
        "colour bars": (bars * 220).repeat(80, axis=0)[None].repeat(360, axis=0),
    }


@pytest.mark.parametrize("name", create_blank_images())
def test_blank_frame_has_no_mood(scenes, name):
    readings = analyze_images([scenes[0]] * 3 + [create_blank_images()[name]] * 15 + [scenes[0]])
    assert {(reading.mood, reading.status) for reading in readings[3:-1]} == {(None, BLANK_STATUS)}
    assert astuple(readings[-1].mood) == pytest.approx(astuple(readings[0].mood), abs=0.05)


def test_sparse_moving_game_is_not_blank():
    court = cv2.rectangle(np.zeros((360, 640, 3), np.uint8), (20, 150), (30, 210), (255, 255, 255), -1)
    pong = [cv2.circle(court.copy(), (60 + 25 * step, 100), 6, (255, 255, 255), -1) for step in range(20)]
    assert all(reading.mood and reading.motion > 0 for reading in analyze_images(pong)[3:])


def test_motion_raises_arousal_but_noise_does_not(scenes):
    rng = np.random.default_rng(0)
    noisy = analyze_images(
        [(scenes[0] + rng.normal(0, 4, scenes[0].shape)).clip(0, 255).astype(np.uint8) for _ in range(15)]
    )
    panning = analyze_images([np.roll(scenes[0], 30 * step, axis=1) for step in range(15)])
    assert noisy[-1].motion < 0.02
    assert panning[-1].mood.arousal > noisy[-1].mood.arousal + 0.15
    assert not any(reading.cut for reading in noisy + panning)


def test_cut_triggers_inference_without_motion(scenes):
    *_, after = analyze_images([scenes[0], scenes[2]])
    assert after.cut > 0.6
    assert after.mood == analyze_images([scenes[2]])[0].mood


@pytest.fixture
def analyzer():
    """An analyzer whose estimator runs at most once a second, and counts its calls."""
    analyzer = FrameAnalyzer(VisionSettings())
    analyzer.estimator.interval_seconds = 1.0
    analyzer.estimator.predict_mood = Mock(wraps=analyzer.estimator.predict_mood)
    return analyzer


def test_strobe_inference_rate_is_limited(scenes, analyzer):
    for step in range(100):
        analyzer.analyze_frame(create_frame(scenes[step // 3 % 4]), step / 10)
    assert 10 <= analyzer.estimator.predict_mood.call_count <= 19


@pytest.mark.parametrize(("change", "expected_count"), [("none", 1), ("pan", 5), ("dissolve", 10)])
def test_inference_rate_follows_change_of_view(scenes, analyzer, change, expected_count):
    for step in range(100):
        second, weight = divmod(step / 10, 1)
        first, last = (scenes[2 * (int(second) + offset) % 4] for offset in (0, 1))
        images = {
            "none": scenes[0],
            "pan": np.roll(scenes[0], step, axis=1),
            "dissolve": cv2.addWeighted(first, 1 - weight, last, weight, 0),
        }
        assert not analyzer.analyze_frame(create_frame(images[change]), step / 10).cut
    assert analyzer.estimator.predict_mood.call_count == expected_count


def test_analyze_source_is_deterministic_with_exact_cuts(tmp_path, scenes, write_video):
    path = write_video(tmp_path / "cut.mp4", [scenes[0]] * 28 + [scenes[2]] * 22, rate=25)
    calls = []
    analysis = analyze_source(parse_source(str(path)), VisionSettings(), lambda *arguments: calls.append(arguments))
    assert analysis == analyze_source(parse_source(str(path)), VisionSettings())
    assert [cut.seconds for cut in analysis.cuts] == pytest.approx([1.12])
    assert analysis.duration == pytest.approx(2)
    assert calls[-1] == pytest.approx((1.9, 2))
    without_network = analyze_source(parse_source(str(path)), VisionSettings("not installed"), moods=False)
    assert without_network == replace(analysis, readings=())


def test_mood_is_averaged_within_shot_and_restarts_at_cut(scenes):
    analyzer = FrameAnalyzer(VisionSettings())
    valences = iter([0.0, 0.5, -1.0])
    analyzer.estimator.predict_mood = lambda *_: InferenceResult(Mood(next(valences), 0.0), np.ones(1), [])
    images = [scenes[0]] * 3 + [np.roll(scenes[0], 9, axis=1)] * 7 + [scenes[2]]
    actual = [analyzer.analyze_frame(create_frame(image), 0.0).mood.valence for image in images]
    assert actual == pytest.approx([0, 0, 0, 0, 0, 0.1, 0.2, 0.3, 0.4, 0.5, -1])


def test_build_curve_holds_mood_through_black(video_path):
    curve = analyze_source(parse_source(str(video_path)), VisionSettings()).build_curve()
    assert len(curve.points) == 30
    assert curve.at(1.5).mood == curve.at(0.9).mood != curve.at(2.5).mood
