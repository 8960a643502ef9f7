import csv
import sys
from pathlib import Path

import cv2
import pytest

from vgmc.cli import main
from vgmc.mood.curve_file import read_curve


@pytest.fixture
def vgmc(monkeypatch, capsys, tmp_path):
    """Runs a command in the test's directory, and gives its exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["vgmc", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, "".join(capsys.readouterr())

    return run


def test_analyze_video_writes_curve_and_plot(vgmc, tmp_path, scenes, write_video):
    write_video(tmp_path / "[red]film.mp4", [scenes[0]] * 20 + [scenes[2]] * 20)
    assert vgmc("analyze", "[red]film.mp4", "-o", "curve.csv", "--plot", "curve.png")[0] == 0
    assert (tmp_path / "curve.csv").read_text().startswith("time,valence,arousal\n0.0,")
    curve = read_curve(tmp_path / "curve.csv")
    assert (len(curve.points), curve.is_readings) == (40, True)
    assert curve.at(1).mood.valence > curve.at(3).mood.valence
    strip = cv2.imread("curve.png", cv2.IMREAD_COLOR_RGB)[530:600]
    assert strip[:, 100:700, 1].mean() > 2 * strip[:, 900:1400, 1].mean()  # green meadow, then red blaze


def test_analyze_directory_writes_rows_and_reports_skipped(vgmc, tmp_path, scenes, write_video):
    (tmp_path / "shots" / "more").mkdir(parents=True)
    cv2.imwrite("shots/=meadow.JPG", scenes[0][..., ::-1])
    write_video(tmp_path / "shots" / "more" / "blaze, late.mp4", [scenes[2]] * 5)
    for junk in ("broken.png", "._meadow.jpg", "notes.txt"):
        (tmp_path / "shots" / junk).write_text("junk")
    status, printed = vgmc("analyze", "shots", "-o", "moods.csv", "--plot", "plane.png")
    assert (status, printed.count("skipped"), "broken.png" in printed) == (0, 1, True)
    meadow, blaze = csv.DictReader((tmp_path / "moods.csv").read_text().splitlines())
    assert (meadow["path"], blaze["path"]) == ("./=meadow.JPG", "more/blaze, late.mp4")
    assert float(meadow["valence"]) > float(blaze["valence"])
    assert cv2.imread("plane.png").std() > 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.mp4"], "missing.mp4 does not exist"),
        (["camera"], "not a recording"),
        (["empty"], "no images or videos"),
        (["photo.png", "--plot", "photo.png"], "is an input"),
        (["photo.png", "--plot", "nowhere/plot.png"], f"Cannot write {Path('nowhere/plot.png')}"),
        (["photo.png", "--set", "vision=siglip"], "vgmc models get siglip"),
    ],
)
def test_analyze_bad_input_keeps_output(vgmc, tmp_path, scenes, arguments, cause):
    (tmp_path / "empty").mkdir()
    (tmp_path / "curve.csv").write_text("original")
    cv2.imwrite("photo.png", scenes[0])
    status, printed = vgmc("analyze", *arguments, "-o", "curve.csv")
    assert (status, printed.count("\n")) == (2, 1)
    assert cause in printed
    assert (tmp_path / "curve.csv").read_text() == "original"
    assert len(list(tmp_path.iterdir())) == 3


def test_models_lists_installed_and_suggests_clip(vgmc):
    status, printed = vgmc("models")
    assert status == 0
    assert "builtin (auto)" in printed and "vgmc models get clip" in printed
    assert vgmc("models", "get", "unknown")[0] == 2


def test_devices_lists_without_opening(vgmc, monkeypatch):
    from vgmc.vision.inputs import camera

    monkeypatch.setattr(camera, "list_cameras", lambda: [camera.Camera(2, "Cam Link", "")])
    monkeypatch.delattr(cv2, "VideoCapture")
    status, printed = vgmc("devices")
    assert status == 0
    assert "camera:Cam Link" in printed and "Screens" in printed and "MIDI ports" in printed


def test_analyze_existing_outputs_are_backed_up_unless_overwrite(vgmc, tmp_path, scenes):
    cv2.imwrite("meadow.png", scenes[0])
    for options in ([], ["--overwrite"]):
        for name in ("curve.csv", "curve.png"):
            (tmp_path / name).write_text("edited")
        assert vgmc("analyze", "meadow.png", "-o", "curve.csv", "--plot", "curve.png", *options)[0] == 0
        assert read_curve(tmp_path / "curve.csv").points
        backups = {path.name: path.read_text() for path in tmp_path.glob("curve.?.*")}
        assert backups == {"curve.1.csv": "edited", "curve.1.png": "edited"}
