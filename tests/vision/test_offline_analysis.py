from vgmc.mood.types import Mood
from vgmc.vision.frame_analyzer import BLANK_STATUS
from vgmc.vision.offline_analysis import Analysis
from vgmc.vision.types import Reading

DIM = Mood(-0.3, -0.2)
SUNNY = Mood(0.5, -0.4)


def build_curve_moods(moods, cut_indices=()):
    readings = tuple(
        Reading(index / 10, mood=mood, cut=0.8 * (index in cut_indices), status="" if mood else BLANK_STATUS)
        for index, mood in enumerate(moods)
    )
    return [point.mood for point in Analysis(len(moods) / 10, readings, ()).build_curve().points]


def test_build_curve_fades_take_mood_of_shot():
    assert build_curve_moods([None] * 5 + [DIM] * 10 + [SUNNY] * 50 + [DIM] * 10 + [None] * 5) == [SUNNY] * 80


def test_build_curve_cut_from_black_is_not_a_fade():
    assert build_curve_moods([None] * 5 + [DIM] * 10 + [SUNNY] * 30, cut_indices=[5]) == [DIM] * 15 + [SUNNY] * 30


def test_build_curve_fade_stops_at_cut():
    assert build_curve_moods([None] * 5 + [DIM] * 10 + [SUNNY] * 30, cut_indices=[15]) == [DIM] * 15 + [SUNNY] * 30
