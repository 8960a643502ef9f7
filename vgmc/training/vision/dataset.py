"""A directory of rated images or clips (`ratings.csv` or LIRIS-ACCEDE), and the frames sampled from each."""

from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vgmc.csv_table import CsvTable, Row, TableFormat
from vgmc.errors import UserError
from vgmc.mood.types import AXES, READINGS_PER_SECOND
from vgmc.parsing import parse_number
from vgmc.vision.estimator import Estimator
from vgmc.vision.inputs.frame_sources import Playhead
from vgmc.vision.motion import MOTION_AROUSAL, MotionMeter, downscale
from vgmc.vision.offline_analysis import open_clip
from vgmc.vision.preprocessing import FrameCropper, resize_to_square
from vgmc.vision.source import parse_source

_LIRIS_TABLE = "ACCEDEranking.txt"
_FORMAT = TableFormat(
    description="table of ratings",
    columns=("path", *AXES),
    aliases={"file": "path", "name": "path", "valencevalue": "valence", "arousalvalue": "arousal", "group": "theme"},
    max_bytes=64 * 2**20,
)
_SCALE_QUANTILE = 0.8  # of the ratings' magnitudes: it indicates the scale despite a few typos
_OUTLIER_RATIO = 4  # to that quantile; a lost decimal point multiplies a rating by 10
_FORMAT_HINT = "Start it with the line path,valence,arousal and give a row for each image or clip."
_MIN_THEMES = 10
_SAMPLED_STEPS = (0, 3, 5, 8, 10, 13)  # six frames, as in the thesis: the readings with 4 inferences a second


@dataclass(frozen=True)
class Ratings:
    paths: list[Path]
    moods: np.ndarray
    """(files, 2), from -1 to 1."""
    themes: np.ndarray
    """(files,), numbered in order of mean valence, so that every nth theme is a stratified sample."""


def read_ratings(directory: Path) -> Ratings:
    """Read the ratings in `directory`. On a scale other than -1 to 1, each axis is rescaled to that range."""
    table = _find_table(directory)
    is_liris = table.name == _LIRIS_TABLE
    # Its clips and its annotations come in separate archives, which unpack side by side.
    clips = {path.name: path for path in directory.rglob("ACCEDE*.mp4")} if is_liris else {}

    def parse_row(row: Row) -> tuple[Row, Path, list[float]]:
        path = clips.get(row["path"], directory / row["path"].replace("\\", "/"))
        if not path.is_file():
            raise UserError(f"{path} does not exist. Put it there, or delete the row.")
        return row, path, [parse_number(row[axis]) for axis in AXES]

    csv_table = CsvTable(table, _FORMAT)
    records = list(csv_table.parse_rows(parse_row))
    paths = [path for _, path, _ in records]
    names = [row.get("theme", "").casefold() or str(path) for row, path, _ in records]
    if len(set(names)) < _MIN_THEMES:
        raise UserError(f"{table} rates {len(set(names))} files or themes. Training needs at least {_MIN_THEMES}.")
    values = np.array([mood for _, _, mood in records], np.float32)
    _validate_scale(csv_table, [row for row, _, _ in records], values)
    if np.abs(values).max() > 1:
        values = np.where(np.ptp(values, axis=0) > 0, _rescale(values), 0)
    return Ratings(paths, values, _rank_themes(names, values[:, 0]))


def select_holdout(themes: np.ndarray, fraction: float) -> np.ndarray:
    """Return a mask of about `fraction` of the files: every nth of `themes`, so that no theme is split."""
    ranks = np.unique(themes, return_inverse=True)[1]
    period = min(round(1 / fraction), int(ranks.max()) + 1)
    return ranks % period == period // 2


def _find_table(directory: Path) -> Path:
    if not directory.is_dir():
        raise UserError(
            f"{directory} is not a directory. Give the one that contains ratings.csv and the files that it rates."
        )
    csv_paths = [path for path in directory.iterdir() if path.name.lower() == "ratings.csv"]
    tables = csv_paths or sorted(directory.rglob(_LIRIS_TABLE))
    if not tables:
        raise UserError(f"{directory} has no ratings.csv, nor LIRIS-ACCEDE's {_LIRIS_TABLE}. Write one. {_FORMAT_HINT}")
    return tables[0]


def _validate_scale(table: CsvTable, rows: list[Row], values: np.ndarray) -> None:
    """Raise UserError for a rating in `values` (rows, 2) outside the others' scale: it would rescale them all."""
    magnitudes = np.abs(values)
    typical_magnitudes = np.quantile(magnitudes, _SCALE_QUANTILE, axis=0, method="lower")
    limits = _OUTLIER_RATIO * np.maximum(typical_magnitudes, 1) if typical_magnitudes.max() > 1 else 1
    for row_index, axis_index in np.argwhere(magnitudes > limits):
        row = rows[row_index]
        axis = AXES[axis_index]
        message = (
            f"the {axis} of {row['path']} is {row[axis]}, outside the scale of the other ratings."
            " Correct it, or scale every rating to lie between -1 and 1."
        )
        raise table.build_error(message, row.line_number)


def _rescale(values: np.ndarray) -> np.ndarray:
    return 2 * (values - values.min(axis=0)) / np.maximum(np.ptp(values, axis=0), 1e-9) - 1


def _rank_themes(names: list[str], valences: np.ndarray) -> np.ndarray:
    by_theme = defaultdict(list)
    for name, valence in zip(names, valences.tolist(), strict=True):
        by_theme[name].append(valence)
    ranks = {name: rank for rank, name in enumerate(sorted(by_theme, key=lambda name: (np.mean(by_theme[name]), name)))}
    return np.array([ranks[name] for name in names])


@dataclass(frozen=True)
class Sample:
    cache_path: Path
    motion_offset: np.ndarray
    """What the motion rule adds to valence and arousal. The network predicts the remainder."""

    @property
    def images(self) -> np.ndarray:
        """(1 for an image or 6 for a clip, side, side, 3)."""
        return np.load(self.cache_path)


def read_images(path: Path) -> list[np.ndarray]:
    """Return the image at `path`, or frames at the reading rate from the middle of a clip, cropped as in live use."""
    source = parse_source(str(path.absolute()))
    clip = open_clip(source)
    framer = FrameCropper()
    images = []
    step_count = 1 if source.kind == "image" else _SAMPLED_STEPS[-1] + 1
    start_seconds = max(0.0, ((clip.duration or 0) - step_count / READINGS_PER_SECOND) / 2)
    with closing(clip.iter_frames(start_seconds)) as frames:
        playhead = Playhead(frames)
        for step in range(step_count):
            playhead.move_to(start_seconds + step / READINGS_PER_SECOND)
            if frame := playhead.frame or playhead.next_frame:
                images.append(framer.crop(frame))
    return images or [framer.crop(next(clip.iter_frames()))] * step_count


def load_sample(path: Path, cache_path: Path) -> Sample:
    """Sample the file at `path`. The frames are stored in `cache_path`, as LIRIS-ACCEDE's total 9 GB."""
    images = read_images(path)
    meter = MotionMeter()
    for image in images:
        meter.update(downscale(image), 1 / READINGS_PER_SECOND)
    np.save(cache_path, [resize_to_square(images[step]) for step in _SAMPLED_STEPS if step < len(images)])
    return Sample(cache_path, np.array([0, MOTION_AROUSAL * meter.motion], np.float32))


def predict_sample(estimator: Estimator, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Return the mood and the features that the exported `estimator` gives for the last frame of `sample`."""
    first_image, *later_images = sample.images if estimator.is_temporal else sample.images[-1:]
    result = estimator.predict_mood(first_image)
    for image in later_images:
        result = estimator.predict_mood(image, result)
    return np.array([result.mood.valence, result.mood.arousal]) + sample.motion_offset, result.features
