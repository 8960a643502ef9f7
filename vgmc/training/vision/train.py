"""`vgmc train vision`: trains and evaluates a named model from a directory of ratings."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vgmc.errors import UserError
from vgmc.models.installer import WEIGHTS
from vgmc.models.store import MANIFEST, find_vision_model, get_new_model_directory, list_downloaded_models
from vgmc.outputs import Notify, write_output_directory
from vgmc.progress import ProgressFactory
from vgmc.training.vision import export, linear_probe
from vgmc.training.vision.augmentation import sample_views
from vgmc.training.vision.dataset import (
    Ratings,
    Sample,
    load_sample,
    predict_sample,
    read_images,
    read_ratings,
    select_holdout,
)
from vgmc.training.vision.resnet import ResNet, load_pretrained
from vgmc.training.vision.trainer import distill, fine_tune
from vgmc.vision.estimator import GRAPH, Estimator
from vgmc.vision.offline_analysis import list_media_files
from vgmc.vision.preprocessing import SQUARE_SIDE

Scores = dict[str, Any]

_RATED_VIEWS = 8
_UNRATED_VIEWS = 3
_CALIBRATION_IMAGE_COUNT = 96


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    ratings_directory: Path
    name: str
    base_model: str = "builtin"
    """A model's name, or `imagenet`."""
    unrated_directories: Sequence[Path] = ()
    epochs: int = 5
    test_fraction: float = 0.1
    overwrite: bool = False


def train_estimator(
    config: TrainingConfig, progress_bar: ProgressFactory, notify: Notify = print
) -> tuple[Path, Scores]:
    """Return the new model's directory, which is written atomically, and its metrics for each split."""
    directory = get_new_model_directory("vision", config.name)
    base_directory = None if config.base_model == "imagenet" else find_vision_model(config.base_model)
    is_transformer = base_directory is not None and (base_directory / WEIGHTS).exists()
    if config.unrated_directories and (is_transformer or not list_downloaded_models()):
        raise UserError("--distil needs a teacher and a ResNet. Run `vgmc models get clip`, and start from builtin.")
    ratings = read_ratings(config.ratings_directory)
    unrated = [file for root in config.unrated_directories for file in list_media_files(root)]
    with (
        write_output_directory(directory, config.overwrite, notify) as staging_directory,
        tempfile.TemporaryDirectory(dir=staging_directory.parent) as temporary_path,
    ):
        job = _TrainingJob(config, ratings, Path(temporary_path), progress_bar)
        if base_directory and is_transformer:
            scores = job.refit_readout(base_directory)
        else:
            scores = job.train_resnet(base_directory, unrated)
        manifest_path = job.model_directory / MANIFEST
        manifest = json.loads(manifest_path.read_bytes()) | {"started_from": config.base_model, "scores": scores}
        manifest_path.write_text(json.dumps(manifest, indent=2) + "\n")
        for path in job.model_directory.iterdir():
            path.move_into(staging_directory)
    return directory, scores


class _TrainingJob:
    def __init__(
        self, config: TrainingConfig, ratings: Ratings, temporary_path: Path, progress_bar: ProgressFactory
    ) -> None:
        self.config = config
        self.ratings = ratings
        self.temporary_path = temporary_path
        self.progress_bar = progress_bar
        self.model_directory = temporary_path / "model"
        files = self._iter_with_progress("Reading", list(enumerate(ratings.paths)))
        self.samples = [load_sample(path, temporary_path / f"{index}.npy") for index, path in files]
        self.targets = ratings.moods - np.array([sample.motion_offset for sample in self.samples])

    def refit_readout(self, base_directory: Path) -> Scores:
        """Fit a new read-out on every rating, and return its cross-validated metrics."""
        features = self._extract_features(Estimator(base_directory), self.samples)
        themes = self.ratings.themes
        weight, bias = linear_probe.fit_tuned_ridge(features, self.targets, themes)
        shutil.copytree(base_directory, self.model_directory)
        export.replace_initializers(self.model_directory / GRAPH, {"readout.weight": weight.T, "readout.bias": bias})
        predictions = linear_probe.cross_validate(features, self.targets, themes) + self.ratings.moods - self.targets
        return {f"cross-validated ({len(themes)})": linear_probe.compute_metrics(predictions, self.ratings.moods)}

    def train_resnet(self, base_directory: Path | None, unrated: list[Path]) -> Scores:
        network = export.load_network(base_directory) if base_directory else load_pretrained()
        held_out = select_holdout(self.ratings.themes, self.config.test_fraction)
        rows = np.flatnonzero(~held_out)
        test_rows = np.flatnonzero(held_out)
        samples = [self.samples[row] for row in rows]
        splits = {"test": test_rows}
        if unrated:
            self._distill(network, rows, unrated)
        else:
            with self.progress_bar("Training") as progress:
                moods = self.ratings.moods[rows]
                themes = self.ratings.themes[rows]
                is_validation = fine_tune(network, samples, moods, themes, self.config.epochs, progress)
                splits = {"validation": rows[is_validation]} | splits
        calibration_samples = samples[:: max(1, len(samples) // _CALIBRATION_IMAGE_COUNT)]
        export.save_network(
            network, np.array([sample.images[-1] for sample in calibration_samples]), self.model_directory
        )
        scores = {
            f"{split} ({len(split_rows)})": self._evaluate(self.model_directory, split_rows)
            for split, split_rows in splits.items()
        }
        if base_directory:
            scores[f"test, {base_directory.name} before"] = self._evaluate(base_directory, test_rows)
        return scores

    def _distill(self, network: ResNet, rows: np.ndarray, unrated: list[Path]) -> None:
        """Distil siglip, or else clip, into `network`. Its read-out is refitted on `rows`, without the test themes."""
        teachers = list_downloaded_models()
        teacher = Estimator(teachers.get("siglip") or teachers["clip"])
        rng = np.random.default_rng(0)
        files = [(self.ratings.paths[row], _RATED_VIEWS) for row in rows] + [(file, _UNRATED_VIEWS) for file in unrated]
        shape = (sum(count for _, count in files), SQUARE_SIDE, SQUARE_SIDE, 3)
        views = np.memmap(self.temporary_path / "views", np.uint8, "w+", shape=shape)
        teacher_features: list[np.ndarray] = []
        for path, count in self._iter_with_progress(f"Running {teacher.name}", files):
            for view in sample_views(read_images(path)[-1], count, rng):
                views[len(teacher_features)] = view
                teacher_features.append(teacher.predict_mood(view).features)
        uncropped_features = np.array(teacher_features[: len(rows) * _RATED_VIEWS : _RATED_VIEWS])
        readout = linear_probe.fit_tuned_ridge(uncropped_features, self.targets[rows], self.ratings.themes[rows])
        with self.progress_bar("Distilling") as progress:
            distill(network, views, np.array(teacher_features), readout, self.config.epochs, progress)

    def _extract_features(self, estimator: Estimator, samples: Sequence[Sample]) -> np.ndarray:
        tracked = self._iter_with_progress("Extracting features", samples)
        return np.array([predict_sample(estimator, sample)[1] for sample in tracked])

    def _evaluate(self, model_directory: Path, rows: np.ndarray) -> Scores:
        estimator = Estimator(model_directory)
        predictions = np.array([predict_sample(estimator, self.samples[row])[0] for row in rows])
        return linear_probe.compute_metrics(predictions, self.ratings.moods[rows])

    def _iter_with_progress[Item](self, title: str, items: Sequence[Item]) -> Iterator[Item]:
        with self.progress_bar(title) as progress:
            for index, item in enumerate(items):
                progress(index, len(items))
                yield item
