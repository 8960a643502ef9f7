"""Traces, predictions and answers, as spreadsheets export them."""

import pytest

from vgmc.errors import UserError
from vgmc.study.counterbalancing import read_orders
from vgmc.study.data_files import Press, read_prediction, read_trace, read_votes

TRACE = ",current_value,total_value,time\n0,1,1,2.5\n1,-1,7,10.125\n"
ORDERS = "participant,first,clip1,clip2,clip3,clip4\n1,valence,na1,nb2,nc3,nd4\n"


def read_clip_trace(path):
    return read_trace(path, 30)


@pytest.fixture
def write_csv(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "file.csv").write_bytes(text.encode(encoding))
        return tmp_path / "file.csv"

    return write


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TRACE, "utf-8"),
        (TRACE.replace("\n", "\r\n"), "utf-8-sig"),
        (TRACE.replace(",", ";").replace(".", ","), "cp1252"),
        (TRACE.replace(",", "\t"), "utf-16"),
        (f"Séance 3\n\n{TRACE},,,\n", "cp1252"),
        ('Time,Current Value,note\n"10,125",-1.0,"late, I think"\n0:02.5,+1\n', "utf-8"),
    ],
)
def test_read_trace_any_dialect_gives_same_presses(write_csv, text, encoding):
    assert read_clip_trace(write_csv(text, encoding)) == (Press(2.5, 1), Press(10.125, -1))


def test_read_votes_maps_positions_to_conditions(write_csv):
    votes = read_votes(write_csv("Sorting;Q1;Q2;Q3;Q4;\nCABD-va;1;2;;4;\n"))
    assert votes == [{"Gameplay match": "Original", "Emotion match": "Conditioned", "Preference": "None"}]


@pytest.mark.parametrize("header", [",valence,arousal", "time,valence,arousal"])
def test_prediction_sampling_holds_last_row(write_csv, header):
    prediction = read_prediction(write_csv(f"{header}\n0,0.1,-1.05\n1,0.2,0.5\n"))
    assert prediction.sample_axis("arousal", [0, 0.9, 1]).tolist() == [-1.05, -1.05, 0.5]
    assert prediction.clip_seconds == 2


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (read_clip_trace, "", "no columns named current_value and time"),
        (read_clip_trace, TRACE.replace("10.125", "10125"), "line 3: the time 10125 is after the clip's end"),
        (read_clip_trace, TRACE.replace("2.5", "2,5"), "line 2: it has more values than there are columns"),
        (read_clip_trace, TRACE.replace("-1", "-2"), "line 3: current_value is -2"),
        (read_clip_trace, TRACE + "2,1,1,2.5\n", "line 4: there is already a press at 2.5"),
        (read_votes, "sorting,q1,q2,q3,q4\nabca-va,1,1,1,1\n", "line 2: sorting is 'abca-va'"),
        (read_votes, "sorting,q1,q2,q3,q4\nabcd-va,1,0,1,1\n", "line 2: q2 is 0"),
        (read_prediction, ",valence,arousal\n0,22426903,0\n", "line 2: the mood is far outside"),
        (read_prediction, "valence,arousal\n0,0\n", "line 2: the time is missing"),
        (read_prediction, ",valence,arousal\n0,0,0\n", "under two rows"),
        (read_orders, ORDERS.replace("nb2", "../nb2"), "line 2: it does not have one clip of each"),
        (read_orders, ORDERS + ORDERS.splitlines()[1], "two rows for one participant"),
    ],
)
def test_read_invalid_file_names_cause(write_csv, read, text, cause):
    with pytest.raises(UserError, match=rf"file\.csv.*{cause}"):
        read(write_csv(text))
