"""`vgmc study report`, on studies whose results are known."""

import csv
import math
import tarfile

import numpy as np
import pytest

from vgmc.errors import UserError
from vgmc.study.metrics import compute_dtw

# Zumerle's tables 5.4 to 5.7. For each column: DTW, RMSE and PCC, each followed by its standard error.
PUBLISHED_TABLES = {
    "Valence, by condition": [
        (15.164, 1.221, 1.006, 0.070, 0.300, 0.032),
        (16.741, 2.074, 1.113, 0.129, 0.323, 0.034),
        (22.006, 1.674, 1.370, 0.096, 0.379, 0.042),
        (23.529, 2.313, 1.460, 0.130, 0.324, 0.042),
    ],
    "Arousal, by condition": [
        (14.985, 1.288, 1.061, 0.085, 0.275, 0.034),
        (16.737, 1.337, 1.127, 0.081, 0.329, 0.046),
        (18.129, 1.917, 1.248, 0.130, 0.317, 0.036),
        (15.662, 1.509, 1.084, 0.088, 0.369, 0.036),
    ],
    "Both axes, by condition": [
        (15.074, 0.881, 1.033, 0.055, 0.287, 0.023),
        (16.739, 1.225, 1.120, 0.075, 0.326, 0.028),
        (20.067, 1.285, 1.309, 0.081, 0.348, 0.028),
        (19.476, 1.439, 1.266, 0.080, 0.347, 0.027),
    ],
    "All conditions, by axis": [
        (19.298, 0.964, 1.234, 0.056, 0.332, 0.019),
        (16.378, 0.765, 1.130, 0.049, 0.322, 0.019),
    ],
}
TESTS_TITLE_SUFFIX = ": p of each group's normality, and of a difference between them"


def test_report_thesis_data_matches_published_tables(run_study, parse_table, shared_data, tmp_path):
    with tarfile.open(shared_data / "thesis-study.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    text = run_study("report", tmp_path / "thesis-study", "--no-plots")
    for title, columns in PUBLISHED_TABLES.items():
        printed = [cells for _, cells in parse_table(text, title)[1:7]]
        assert printed == [[f"{value:.3f}" for value in row] for row in zip(*columns, strict=True)]
    assert dict(parse_table(text, "All conditions, by axis"))["PCC, signed"] == ["0.022", "0.016"]
    # Its tables 5.9, 5.12 and 5.13.
    arousal = dict(parse_table(text, "Arousal, by condition" + TESTS_TITLE_SUFFIX))["DTW"]
    assert [float(arousal[column]) for column in (0, 1, 4)] == pytest.approx([0.06, 0.27, 0.50], abs=0.0051)
    tukey = dict(parse_table(text, "Valence, by condition: Tukey's test of DTW"))
    assert tukey["None - Conditioned"] == ["8.365", "1.490", "15.239", "0.010"]


@pytest.fixture
def study_directory(tmp_path):
    """Arousal steps up at 2 s. Conditioned viewers press up at about that time, and those with no music press down."""
    for name in ("annotations", "predictions"):
        (tmp_path / name).mkdir()
    for clip, step in (("na1", 1), ("nd1", -1)):
        rows = "".join(f"{second},0,{0.5 * (second >= 2)}\n" for second in range(5))
        (tmp_path / "predictions" / f"{clip}.csv").write_text(",valence,arousal\n" + rows)
        for viewer in range(5):
            rows = f"current_value,time\n{step},{2 + viewer / 10}\n"
            (tmp_path / "annotations" / f"{clip}_arousal_annotator{viewer}.csv").write_text(rows)
    return tmp_path


def test_report_signed_pcc_separates_opposite_traces(run_study, parse_table, study_directory):
    (study_directory / "questionnaire_results.csv").write_text("sorting,q1,q2,q3,q4\n" + "dcba-va,4,4,1,2\n" * 20)
    text = run_study("report", study_directory)
    with (study_directory / "report/measures.csv").open() as file:
        signed = [float(row["pcc_signed"]) for row in csv.DictReader(file)]
    # Of 41 samples, the prediction is low for 20, and a trace for 20 and its viewer's delay.
    expected = [math.sqrt(20 * (21 - delay) / (21 * (20 + delay))) for delay in range(5)]
    assert signed == pytest.approx(expected + [-value for value in expected], abs=1e-6)
    means = dict(parse_table(text, "Arousal, by condition"))
    tests = dict(parse_table(text, "Arousal, by condition" + TESTS_TITLE_SUFFIX))
    mean = f"{np.mean(expected):.3f}"
    assert (means["PCC, absolute"], means["PCC, signed"]) == ([mean, mean], [mean, f"-{mean}"])
    assert tests["PCC, absolute"] == ["-", "-", "1.000", "1.000"]
    assert tests["PCC, signed"] == ["-", "-", "<0.001", "0.009"]  # five ranks wholly above five others
    assert "Tukey's test of PCC, signed" in text and "Tukey's test of PCC, absolute" not in text
    votes = dict(parse_table(text, "Questionnaire: votes, and the chi-squared p against an even split"))
    assert votes["Gameplay match"] == ["20", "0", "0", "0", "<0.001"]
    assert text.startswith((study_directory / "report/report.txt").read_text())
    assert sorted(path.stem for path in study_directory.glob("report/*.png")) == [
        "measures",
        "questionnaire",
        "traces-1",
    ]


def test_report_names_excluded_files(run_study, parse_table, study_directory):
    first, second, *rest = sorted((study_directory / "annotations").iterdir())
    for path in rest:
        path.unlink()
    second.write_text("current_value,time\n0,0\n0,5\n")
    first.with_stem(first.stem + " - Copy").write_text(first.read_text())
    text = run_study("report", study_directory, "--no-plots")
    assert f"no key press: {second.name}" in text and f"{first.stem} - Copy.csv" in text
    assert parse_table(text, "Arousal, by condition")[:3:2] == [("Traces", ["1"]), ("SEM", ["-"])]
    first.unlink()
    with pytest.raises(UserError, match="no trace with a key press"):
        run_study("report", study_directory)


def test_report_missing_prediction_raises(run_study, study_directory):
    (study_directory / "predictions/nd1.csv").unlink()
    with pytest.raises(UserError, match=r"prediction .*nd1\.csv"):
        run_study("report", study_directory)


def test_compute_dtw_matches_definition():
    rng = np.random.default_rng(0)
    for _ in range(30):
        first, second = (rng.normal(size=rng.integers(1, 12)) for _ in range(2))
        costs = np.full((len(first) + 1, len(second) + 1), np.inf)
        costs[0, 0] = 0
        for row, column in np.ndindex(len(first), len(second)):
            previous_cost = min(costs[row, column], costs[row + 1, column], costs[row, column + 1])
            costs[row + 1, column + 1] = previous_cost + (first[row] - second[column]) ** 2
        assert compute_dtw(first, second) == pytest.approx(math.sqrt(costs[-1, -1]))
