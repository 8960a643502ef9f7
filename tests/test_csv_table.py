import pytest

from vgmc.csv_table import TableFormat, read_table
from vgmc.errors import UserError
from vgmc.training.vision.dataset import read_ratings

FORMAT = TableFormat(description="curve", columns=("time", "valence", "arousal"), aliases={"t": "time"})


@pytest.fixture
def read_times(tmp_path):
    def read(text):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return read_table(tmp_path / "table.csv", FORMAT, lambda row: row["time"])

    return read


@pytest.mark.parametrize(
    "text",
    [
        "scene,time,valence,arousal\n#1,0,0,0\n2,5,0,0\n#3,9,0,0\n",
        'scene,time,valence,arousal\n"#intro",0,0,0\n# cut,2,0,0\n#later\n,5,0,0\n,9,0,0\n',
        "#,time,valence,arousal\n1,0,0,0\n2,5,0,0\n3,9,0,0\n",
        'time,valence,arousal\n0,0,0\n#2,0,0\n# he says, "run\n########\n5,0,0\n9,0,0\n',
        'note,time,valence,arousal\n"calm,\nthen loud, fast, and high",0,0,0\n12" drum,5,0,0\n,9,0,0\n',
        "time,valence,arousal,note\n0,0,0,a\u2028b\ntime,valence,arousal,note\n5,0,0\n9,0,0\n",
        "t,time,valence,arousal\n1,0,0,0\n2,5,0,0\n3,9,0,0\n",
    ],
)
def test_table_unambiguous_file_yields_every_row(read_times, text):
    assert read_times(text) == ["0", "5", "9"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('time,valence,arousal,note\n0,0,0,"Run! he shouts\n5,0,0,calm\n', "line 2: a quote"),
        ('time,valence,arousal,note\n0,0,0,calm\n5,0,0,"\n9,0,0,"\n', "line 3: a quote"),
        ('note,time,valence,arousal\n",0,0,0\n",5,0,0\n', "line 2: a quote"),
        ("scene,time,valence,arousal\n#intro,0,0,0\n", "line 2: '#intro' may start a row or a comment"),
        ("0,0,0,calm\ntime,valence,arousal,note\n5,0,0\n", "line 1: this row is above the heading"),
        ("time,valence,arousal,Valence\n0,0,0,1\n", "line 1: two columns are named valence"),
    ],
)
def test_table_ambiguous_file_names_the_line(read_times, text, expected):
    with pytest.raises(UserError, match=rf"table\.csv: {expected}"):
        read_times(text)


def write_ratings(directory, valences):
    rows = [f"{index}.jpg,{valence},{valences[0]}\n" for index, valence in enumerate(valences)]
    (directory / "ratings.csv").write_text("path,valence,arousal\n" + "".join(rows))
    for index in range(len(valences)):
        (directory / f"{index}.jpg").touch()


@pytest.mark.parametrize(("scale", "typo"), [([-0.5, 0.1, 0.4], 6), ([-0.5, 0.1, 0.4], 1.5), ([2, 5, 8], 66)])
def test_ratings_typo_names_the_row(tmp_path, scale, typo):
    write_ratings(tmp_path, [*scale * 4, typo])
    with pytest.raises(UserError, match=rf"line 14: the valence of 12\.jpg is {typo}"):
        read_ratings(tmp_path)


@pytest.mark.parametrize("scale", [[1, 5, 9], [-3, 0, 3], [0, 50, 100]])
def test_ratings_other_scale_is_normalized(tmp_path, scale):
    write_ratings(tmp_path, scale * 4)
    assert read_ratings(tmp_path).moods[:3, 0].tolist() == [-1, 0, 1]
