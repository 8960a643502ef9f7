import numpy as np
import pytest
import rosu_pp_py

from vgmc.chart.beat_grid import Tempo
from vgmc.chart.difficulty import compute_star_rating
from vgmc.chart.encoding import HIT_DTYPE, KEY_COUNT
from vgmc.chart.osu import Chart, UnsupportedModeError, format_osu, read_osu
from vgmc.errors import UserError

HITS = [(500, 0, 500), (500, 3, 1500), (750, 1, 750)]
TEXT = format_osu(Chart(np.array(HITS, HIT_DTYPE), (Tempo(0.5, 120, 3),), "a: b.mp3", title="Été"))


def compute_rosu_rating(text):
    return rosu_pp_py.Difficulty().calculate(rosu_pp_py.Beatmap(content=text)).stars


@pytest.mark.parametrize("seed", range(8))
def test_star_rating_matches_rosu(seed):
    rng = np.random.default_rng(seed)
    hits = []
    for key in range(KEY_COUNT):
        times = np.cumsum(rng.integers(1, 3 + 2 * seed, 200)).reshape(-1, 2) * 80
        hits += [(ms, key, end_ms if rng.random() < seed / 10 else ms) for ms, end_ms in times]
    hits = np.sort(np.array(hits, HIT_DTYPE))
    assert compute_star_rating(hits) == pytest.approx(
        compute_rosu_rating(format_osu(Chart(hits, (Tempo(0, 187.5),), "a.mp3"))), abs=0.05
    )


def test_read_osu_community_charts_match_rosu(shared_data):
    paths = sorted(shared_data.glob("charts/*/*.osu"))
    assert paths
    for path in paths:
        hits = read_osu(path).hits
        beatmap = rosu_pp_py.Beatmap(path=str(path))
        assert (len(hits), np.sum(hits["end_ms"] > hits["ms"])) == (beatmap.n_objects, beatmap.n_holds)
        assert compute_star_rating(hits) == pytest.approx(rosu_pp_py.Difficulty().calculate(beatmap).stars, abs=0.05)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\r\n", " \n\n// a comment\n").encode(),
        TEXT.replace("[TimingPoints]", "[TimingPoints]\n900,-50,4,1,0,30,0,0\n901,0.001\n902,NaN").encode(),
    ],
    ids=["plain", "bom", "utf-16", "edited", "scroll tricks"],
)
def test_read_osu_any_encoding_round_trips(content, tmp_path):
    (tmp_path / "a.osu").write_bytes(content)
    chart = read_osu(tmp_path / "a.osu")
    assert chart.hits.tolist() == HITS
    assert (chart.tempos, chart.audio_name, chart.title) == ((Tempo(0.5, 120, 3),), "a: b.mp3", "Été")


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("", UserError, "not an osu! chart"),
        (TEXT[:-20], UserError, "truncated"),
        (TEXT.replace(",750,", ",1e99,"), UserError, "out of range"),
        (TEXT[: TEXT.index("[HitObjects]")], UserError, "no notes"),
        (TEXT.replace("CircleSize:4", "CircleSize:7"), UnsupportedModeError, "4-key"),
        (TEXT.replace("Mode: 3", "Mode: 0"), UnsupportedModeError, "4-key"),
    ],
    ids=range(6),
)
def test_read_osu_invalid_chart_names_cause(text, error, message, tmp_path):
    (tmp_path / "a.osu").write_bytes(text.encode())
    with pytest.raises(error, match=message):
        read_osu(tmp_path / "a.osu")
