import json
from contextlib import nullcontext

import cv2
import numpy as np
import pytest
import torch

from vgmc.errors import UserError
from vgmc.models.store import find_model, list_models
from vgmc.training.vision import export, linear_probe
from vgmc.training.vision.augmentation import sample_views
from vgmc.training.vision.dataset import read_ratings, select_holdout
from vgmc.training.vision.train import TrainingConfig, train_estimator
from vgmc.training.vision.trainer import distill
from vgmc.vision.estimator import Estimator
from vgmc.vision.frame import Frame
from vgmc.vision.frame_analyzer import FrameAnalyzer
from vgmc.vision.preprocessing import resize_to_square
from vgmc.vision.types import VisionSettings


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


def create_null_progress(_title):
    return nullcontext(lambda *_: None)


@pytest.fixture
def ratings_directory(tmp_path, scenes):
    """Crops of a meadow and a blaze, rated from 1 to 9 opposite to the builtin model's valence."""
    directory = tmp_path / "rated"
    rows = ["path,valence,arousal"]
    rng = np.random.default_rng(0)
    directory.mkdir()
    for index, view in enumerate(sample_views(scenes[0], 10, rng) + sample_views(scenes[2], 10, rng)):
        cv2.imwrite(str(directory / f"{index}.jpg"), view[..., ::-1])
        rows.append(f"{index}.jpg,{1.5 if index < 10 else 9},{8 if index < 10 else 2}")
    (directory / "ratings.csv").write_text("\n".join(rows))
    return directory


def test_train_images_learns_ratings(ratings_directory, scenes):
    directory, scores = train_estimator(
        TrainingConfig(ratings_directory=ratings_directory, name="pyro", epochs=1, test_fraction=0.2),
        create_null_progress,
    )
    assert list_models("vision")["pyro"] == directory
    assert scores["test (4)"]["valence"]["MSE"] < 0.2 < scores["test, builtin before"]["valence"]["MSE"]
    assert json.loads((directory / "model.json").read_text())["scores"] == scores
    assert Estimator(directory).predict_mood(resize_to_square(scenes[2])).mood.valence > 0.5


def test_train_liris_accede_layout(tmp_path, scenes, write_video):
    clips = tmp_path / "LIRIS-ACCEDE-data" / "data"
    annotations = tmp_path / "LIRIS-ACCEDE-annotations" / "annotations"
    clips.mkdir(parents=True)
    annotations.mkdir(parents=True)
    rows = ["id name valenceRank arousalRank valenceValue arousalValue valenceVariance arousalVariance"]
    for index in range(10):
        write_video(clips / f"ACCEDE{index:05}.mp4", [np.roll(scenes[index % 2], 9 * n, axis=1) for n in range(15)])
        rows.append(f"{index} ACCEDE{index:05}.mp4 {9 - index} {index} {2 + index % 2} {3 - index % 2} 0.1 0.1")
    (annotations / "ACCEDEranking.txt").write_text("\n".join(rows).replace(" ", "\t"))
    assert read_ratings(tmp_path).moods[:2].tolist() == [[-1, 1], [1, -1]]
    _, scores = train_estimator(
        TrainingConfig(ratings_directory=tmp_path, name="films", epochs=1), create_null_progress
    )
    assert scores["test (1)"]["arousal"]["MAE"] < 0.5


def test_temporal_filters_are_causal_after_export(home, scenes):
    directory = home / "models" / "vision" / "temporal"
    network = export.load_network(find_model("vision", "builtin"))
    for block in network.blocks[4:]:
        block.temporal.data.fill_(0.4)
    clip = np.array([resize_to_square(scene) for scene in scenes])
    export.save_network(network, clip, directory)
    estimator = Estimator(directory)
    results = [None]
    for image in clip:
        results.append(estimator.predict_mood(image, results[-1]))
    exported_moods = np.array([(result.mood.valence, result.mood.arousal) for result in results[1:]])
    with torch.no_grad():
        sequential, independent = (network.readout(network(torch.tensor(clip), frames)).numpy() for frames in (4, 1))
    assert exported_moods == pytest.approx(sequential, abs=0.06)
    assert sequential[0] == pytest.approx(independent[0], abs=1e-4)
    assert np.abs(sequential - independent).max() > 0.15
    assert export.load_network(directory).blocks[7].temporal.mean().item() == pytest.approx(0.4)

    panning = [Frame(0.0, lambda _, offset=offset: np.roll(scenes[2], offset, 1)) for offset in range(0, 120, 6)]
    live = FrameAnalyzer(VisionSettings("temporal"))
    offline = FrameAnalyzer(VisionSettings("temporal"))
    pending = [offline.submit_inference(offline.measure_frame(frame, 0.0)) for frame in panning]
    assert [get_result() for get_result in pending] == [live.analyze_frame(frame, 0.0) for frame in panning]
    live.reset()
    assert live.analyze_frame(panning[-3], 0.0).mood.valence != pending[-3]().mood.valence, (
        "the result depends on previous frames"
    )


def test_load_network_matches_onnx(scenes):
    builtin = find_model("vision", "builtin")
    network = export.load_network(builtin)
    result = Estimator(builtin).predict_mood(resize_to_square(scenes[3]))
    mood = network.readout(network(torch.tensor(resize_to_square(scenes[3])[None])))[0].tolist()
    assert mood == pytest.approx([result.mood.valence, result.mood.arousal], abs=0.06)


def test_distill_matches_teacher(scenes):
    views = np.array([view for scene in scenes for view in sample_views(scene, 4, np.random.default_rng(0))])
    teacher_features = np.eye(4).repeat(4, axis=0)
    moods = np.array([(-1, 1), (-1, -1), (1, -1), (1, 1)]) * 0.8
    network = export.load_network(find_model("vision", "builtin"))
    distill(network, views, teacher_features, (moods, np.zeros(2)), 1, lambda *_: None)
    assert network.readout(network(torch.tensor(views[::4]))).numpy(force=True) == pytest.approx(moods, abs=0.35)


def test_read_ratings_spreadsheet_format_is_equal(ratings_directory):
    clean = read_ratings(ratings_directory)
    rows = (ratings_directory / "ratings.csv").read_text().splitlines()[1:]
    messy = ["My ratings", "File;Valence;Arousal", *(row.replace(",", ";").replace(".5", ",5") for row in rows), ";;"]
    (ratings_directory / "ratings.csv").write_text("\r\n".join(messy), encoding="utf-8-sig")
    assert read_ratings(ratings_directory).paths == clean.paths
    assert (read_ratings(ratings_directory).moods == clean.moods).all()


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("lost.jpg,1,1", "line 22.*lost.jpg does not exist"),
        ("1.jpg,good,1", "line 22.*not a number"),
        ("1.jpg,1,5,2,5", "line 22"),
    ],
)
def test_train_bad_row_names_line_and_saves_nothing(ratings_directory, row, cause):
    with (ratings_directory / "ratings.csv").open("a") as table:
        table.write(f"\n{row}")
    with pytest.raises(UserError, match=cause):
        train_estimator(TrainingConfig(ratings_directory=ratings_directory, name="mine"), create_null_progress)
    assert "mine" not in list_models("vision")


def test_holdout_and_cross_validation_keep_themes_apart():
    rng = np.random.default_rng(0)
    themes = np.arange(100).repeat(3)
    held_out = select_holdout(themes, 0.25)
    assert held_out.mean() == 0.25
    assert not set(themes[held_out]) & set(themes[~held_out])
    features = rng.normal(size=(100, 150))[themes]
    moods = rng.uniform(-1, 1, (100, 2))[themes]
    assert (
        abs(linear_probe.compute_metrics(linear_probe.cross_validate(features, moods, themes), moods)["valence"]["r"])
        < 0.3
    )


def test_compute_metrics_r_is_signed():
    ratings = np.array([(-0.5, 0.0), (0.5, 0.0)])
    assert linear_probe.compute_metrics(-ratings, ratings) == {
        "valence": {"MSE": 1, "RMSE": 1, "MAE": 1, "r": -1},
        "arousal": {"MSE": 0, "RMSE": 0, "MAE": 0, "r": None},
    }
