import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from vgmc.errors import UserError
from vgmc.mood.curve import Curve, Point
from vgmc.mood.curve_file import read_curve, write_curve
from vgmc.mood.types import Mood

property_settings = settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
TWO_MOODS = Curve((Point(0, Mood(-0.5, 0.25)), Point(75.5, Mood(1, -1))))


@pytest.fixture
def read_content(tmp_path):
    def read_content(content):
        (tmp_path / "curve.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_curve(tmp_path / "curve.csv")

    return read_content


@pytest.mark.parametrize(
    "content",
    [
        "time,valence,arousal\n0,-0.5,0.25\n75.5,1,-1\n",
        "\ufeffTime (s);Valence;Arousal\r\n0;-0,5;0,25\r\n;;\r\n75,5;1;-1",
        "time\tvalence\tarousal\n0\t-0.5\t0.25\n75.5\t1\t-1\n".encode("utf-16"),
        'Scene 4,,\n\narousal, time, valence, notes\n-1, 1:15.5, +1, "loud, at last"\n.25, 0:00, −0.5\n',
        "time,valence,arousal,note\n0,-0.5,0.25,café\n# later\n0:01:15.5,1,-1,\n".encode("cp1252"),
        'time,valence,arousal\n"0","-0,5","0,25"\n"75,5","1","-1"\n',
        "0,-0.5,0.25\n75.5,1,-1\n",
        "time,valence,arousal\n0,\uff0d0\uff0e5,0.25\n\uff11\uff1a15\uff0e5,1,-1\n",
        "0    -0.5  0.25\n75.5  1   -1\n",
    ],
)
def test_read_curve_format_variants_are_equal(read_content, content):
    assert read_content(content) == TWO_MOODS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "has no rows"),
        ("time,valence,arousal\n", "has no rows"),
        (b"MThd\0\0\0\6", "not text"),
        ("path,valence,arousal\na.png,0,0\n", "no columns named time"),
        ("when,energy,joy\n0,0,0\n", "heading does not name"),
        ("time,valence,arousal\n0,0,0\n1,5,0\n", "line 3: the valence is 5"),
        ("time,valence,arousal\n0,nan,0\n", "line 2: 'nan' is not a number"),
        ("time,valence,arousal\n-1,0,0\n", "not a time"),
        ('time,valence,arousal\n0,0.5,0\n"1,200",0,0\n', "line 3: the time 1,200 can be read in two ways"),
        ("time;valence;arousal\n0;0,5;0\n1.200;0;0\n", "line 3: the time 1.200 can be read in two ways"),
        ("time,valence,arousal\n0,0,0\n#VALUE!,0,0\n", "line 3: '#VALUE!' is not a time"),
        ("time,valence,arousal\n0,0\n", "arousal is missing"),
        ("time,valence,arousal\n0,0,1,0,1\n", "more values than there are columns"),
    ],
)
def test_read_curve_invalid_names_file_and_cause(read_content, content, cause):
    with pytest.raises(UserError, match=rf"curve\.csv.*{cause}"):
        read_content(content)


def test_read_curve_missing_names_file(tmp_path):
    with pytest.raises(UserError, match=r"gone\.csv: No such file"):
        read_curve(tmp_path / "gone.csv")


axis = st.floats(-1, 1)
points = st.builds(Point, st.floats(0, 86400), st.builds(Mood, axis, axis), st.booleans(), st.floats(0, 1))


@property_settings
@given(st.lists(points, min_size=1, max_size=8))
def test_write_curve_round_trips(tmp_path, points):
    curve = Curve(tuple(sorted(points, key=lambda point: point.seconds)))
    write_curve(curve, tmp_path / "curve.csv")
    assert read_curve(tmp_path / "curve.csv") == curve


@property_settings
@given(st.text('01.,;:-e"\n\t x', max_size=40))
def test_read_curve_any_text_is_valid_or_user_error(read_content, text):
    try:
        curve = read_content("time,valence,arousal,change,cut\n" + text)
    except UserError as error:
        assert "curve.csv" in str(error)
    else:
        assert all(point.mood == point.mood.clip() for point in curve.points)


def test_curve_point_holds_until_next():
    assert [TWO_MOODS.at(seconds).seconds for seconds in (-1, 75, 75.5, 99)] == [0, 0, 75.5, 75.5]
    assert TWO_MOODS.get_points_between(0, 75.5) == TWO_MOODS.points[1:]
