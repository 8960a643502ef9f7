from dataclasses import astuple
from itertools import islice

import numpy as np
import pytest

from vgmc.errors import UserError
from vgmc.mood.types import LabelledExample, Mood
from vgmc.vision.types import VisionSettings

# A clip, the time span of one scene in it, and a mood that differs from the estimator's.
LABELLED_SCENES = [
    ("tears-of-steel-battle.webm", 14, 28, Mood(-0.8, -0.6)),
    ("big-buck-bunny.webm", 23.5, 29.5, Mood(-0.6, 0.8)),
    ("luanti-dig.mp4", 40, 52, Mood(0.8, -0.7)),
    ("xonotic.mp4", 1, 13, Mood(0.7, 0.9)),
    ("webcam-room.mp4", 1, 59, Mood(-0.9, 0.4)),
]


def read_mood_at(analyzer, seconds):
    analyzer.pause()
    analyzer.seek(seconds)
    return np.array(astuple(list(islice(analyzer, 4))[-1].mood))


def test_example_affects_only_similar_scenes_until_removed(open_analyzer):
    analyzer = open_analyzer("demo")
    base_moods = {seconds: read_mood_at(analyzer, seconds) for seconds in (20, 52, 12, 4)}
    analyzer.add_example(Mood(-0.8, 0.7))
    reading = analyzer.read()
    assert (*astuple(reading.mood), reading.example_weight) == pytest.approx((-0.8, 0.7, 1))
    assert read_mood_at(analyzer, 12) == pytest.approx((-0.8, 0.7), abs=0.15)
    for seconds in (20, 52):
        assert read_mood_at(analyzer, seconds) == pytest.approx(base_moods[seconds], abs=0.1)
    analyzer.configure(VisionSettings())
    assert read_mood_at(analyzer, 4) == pytest.approx(base_moods[4], abs=0.05)


def test_newer_example_of_same_view_wins(open_analyzer):
    analyzer = open_analyzer("demo")
    analyzer.read()
    examples = analyzer.add_example(Mood(-1, -1)), analyzer.add_example(Mood(0.5, 1))
    assert all(len(example.jpeg) < 50_000 for example in examples)
    assert read_mood_at(open_analyzer("demo", examples=examples), 0) == pytest.approx((0.5, 1))
    assert read_mood_at(open_analyzer("demo", examples=examples[:1]), 0) == pytest.approx((-1, -1))


def test_blank_frame_and_damaged_example_are_refused(open_analyzer, video_path):
    analyzer = open_analyzer(video_path)
    analyzer.seek(1.5)
    analyzer.read()
    with pytest.raises(UserError, match="no frame"):
        analyzer.add_example(Mood())
    with pytest.raises(UserError, match="example 1 is damaged"):
        open_analyzer(video_path, examples=(LabelledExample(b"\xff\xd8 and no more", Mood()),))


def test_five_examples_halve_scene_error(open_analyzer, shared_data):
    def read_moods(name, start, end, examples=()):
        analyzer = open_analyzer(shared_data / "clips" / name, examples=examples)
        return np.array([read_mood_at(analyzer, seconds) for seconds in np.linspace(start, end, 4)])

    examples = []
    for name, start, end, mood in LABELLED_SCENES:
        analyzer = open_analyzer(shared_data / "clips" / name)
        read_mood_at(analyzer, (start + end) / 2)
        examples.append(analyzer.add_example(mood))
    base_error, corrected_error = (
        np.mean([np.abs(read_moods(*scene, applied) - astuple(mood)) for *scene, mood in LABELLED_SCENES])
        for applied in ((), examples)
    )
    assert corrected_error < base_error / 2
    for unlabelled in (("flower.mp4", 0, 4), ("street.mp4", 1, 29)):
        assert np.abs(read_moods(*unlabelled, examples) - read_moods(*unlabelled)).mean() < 0.05
