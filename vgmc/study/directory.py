"""The layout of a study directory. File names follow the thesis's data set, so that one report reads both."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from vgmc.errors import UserError

AXES = ("valence", "arousal")
CONDITIONS = {"a": "Conditioned", "b": "Unconditioned", "c": "Original", "d": "None"}
OTHER_CONDITION = "Other"  # for a clip whose name has no condition letter
MAX_CLIP_SECONDS = 600  # DTW is quadratic in the clip's duration

_TRACE_FILE_NAME = re.compile(r"(.+)_(valence|arousal)_annotator(\d{1,9})\.csv", re.IGNORECASE)
_IGNORED_PREFIXES = (".", "~$", "Thumbs.db", "desktop.ini")  # created by file managers and spreadsheets


def format_clip_name(condition_letter: str, number: int) -> str:
    return f"n{condition_letter}{number}"


def parse_condition_letter(clip: str) -> str:
    """Return the key in CONDITIONS of a clip named like `na1`, or an empty string."""
    match = re.fullmatch(r"[a-z]([a-d])\d+", clip.lower())
    return match[1] if match else ""


@dataclass(frozen=True)
class TraceName:
    clip: str
    axis: str
    participant: int

    @staticmethod
    def parse(file_name: str) -> TraceName | None:
        match = _TRACE_FILE_NAME.fullmatch(file_name)
        return TraceName(match[1], match[2].lower(), int(match[3])) if match else None

    @property
    def condition(self) -> str:
        return CONDITIONS.get(parse_condition_letter(self.clip), OTHER_CONDITION)

    def __str__(self) -> str:
        return f"{self.clip}_{self.axis}_annotator{self.participant}.csv"


@dataclass(frozen=True)
class Study:
    directory: Path

    @staticmethod
    def find(directory: Path) -> Study:
        """Return the study in `directory` or in its `study` subdirectory, or raise UserError."""
        for study in (Study(directory), Study(directory / "study")):
            if study.orders_path.is_file() or study.annotations_directory.is_dir():
                return study
        cause = "has neither orders.csv nor an annotations directory" if directory.is_dir() else "is not a directory"
        raise UserError(f"{directory} {cause}. Give a directory created by `vgmc study prepare`.")

    @property
    def orders_path(self) -> Path:
        return self.directory / "orders.csv"

    @property
    def annotations_directory(self) -> Path:
        return self.directory / "annotations"

    @property
    def drafts_directory(self) -> Path:
        """Holds incomplete and duplicate traces, which the report excludes."""
        return self.directory / "set-aside"

    def get_video_path(self, clip: str) -> Path:
        return self.directory / "clips" / f"{clip}.mp4"

    def get_prediction_path(self, clip: str) -> Path:
        return self.directory / "predictions" / f"{clip}.csv"

    def get_trace_path(self, name: TraceName) -> Path:
        return self.annotations_directory / str(name)

    def get_answers_path(self, participant: int) -> Path:
        return self.directory / "answers" / f"participant{participant}.csv"

    def list_questionnaires(self) -> list[Path]:
        """Return the thesis's combined table, if present, and vgmc's file for each participant."""
        combined_path = self.directory / "questionnaire_results.csv"
        paths = list_files(self.directory / "answers")
        return [combined_path, *paths] if combined_path.is_file() else paths


def list_files(directory: Path) -> list[Path]:
    """Return the files of `directory` in natural sort order, without hidden, lock and thumbnail files."""
    paths = [path for path in directory.glob("*") if path.is_file() and not path.name.startswith(_IGNORED_PREFIXES)]
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(12), path.name))


def create_file(path: Path, text: str) -> None:
    """Write `text` to `path` and fsync it. Raises FileExistsError if `path` exists."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        try:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        except OSError:  # a truncated file would be read as complete
            path.unlink()
            raise
