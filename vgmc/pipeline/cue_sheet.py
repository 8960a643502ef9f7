"""Cue sheets: curves whose further columns set musical parameters."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from vgmc.compose.registry import find_composer
from vgmc.errors import UserError
from vgmc.files import expand_home, parse_path
from vgmc.mood.curve import Curve
from vgmc.mood.curve_file import STANDARD_COLUMNS, read_curve, write_curve
from vgmc.mood.playable_curve import load_playable_curve
from vgmc.mood.timecode import Timebase
from vgmc.redaction import quote_value
from vgmc.score.primer import resolve_primer_path
from vgmc.settings.parameters import PARAMETERS, Scope, Settings, get_parameter
from vgmc.settings.value_types import PathType, is_plain_name, suggest_name

# These produce a curve from a video, and have no effect on one that is already marked.
ANALYSIS_PARAMETERS = frozenset(
    {"vision", "calibration", "smoothing", "follow", "percentile", "min_duration", "min_change", "max_drift"}
)
_COLUMN_PARAMETERS = tuple(
    name
    for name, parameter in PARAMETERS.items()
    if (parameter.scope is Scope.MUSIC and name not in ANALYSIS_PARAMETERS and not name.startswith("override_"))
    or name.endswith((".low", ".high", ".transpose", "melody_track"))
)
_FILE_PARAMETERS = frozenset(name for name in _COLUMN_PARAMETERS if isinstance(PARAMETERS[name].value_type, PathType))
_MIN_SILENCE_SECONDS = 0.15  # a video's rows are 0.1 s apart


class _ParameterColumns:
    """Validates the parameters of the sheet at `path`, and calls `notify` for each column that it ignores."""

    def __init__(self, path: Path, notify: Callable[[str], None] = lambda message: None) -> None:
        self._path = path
        self._notify = notify

    def find_parameter(self, column: str) -> str | None:
        hint = suggest_name(column, (*STANDARD_COLUMNS, *_COLUMN_PARAMETERS), "No known column has a similar name.")
        with suppress(UserError):
            if (name := get_parameter(column).name) in _COLUMN_PARAMETERS:
                return name
            hint = "That parameter cannot change during a score: give it with --set."
        self._notify(f"The column {quote_value(column)} of {self._path.name} is ignored. {hint}")
        return None

    def normalize_value(self, name: str, text: str) -> str:
        parameter = PARAMETERS[name]
        value = parameter.parse(text)
        if name == "composer":
            find_composer(value)
        if name in _FILE_PARAMETERS and value:
            if is_plain_name(value) and not Path(value).suffix:
                resolve_primer_path(value)
                return str(value)
            return str(parse_path(self._path.parent / expand_home(value.replace("\\", "/"))).resolve())
        return parameter.format(value)


def load_cue_sheet(
    path: Path, settings: Settings, notify: Callable[[str], None], timebase: Timebase | None = None
) -> Curve:
    """Return the playable curve at `path`, with absolute file paths. `notify` receives each likely mistake."""
    curve = load_playable_curve(path, settings, timebase, _ParameterColumns(path, notify))
    for start_seconds, end_seconds in curve.find_silences():
        if 0 < end_seconds - start_seconds < _MIN_SILENCE_SECONDS:
            notify(
                f"The silence at {start_seconds:g} s lasts only until the next row, at {end_seconds:g} s."
                " Write silence in each row that it should cover, or delete those rows."
            )
    return curve


def save_cue_sheet(curve: Curve, path: Path, directory: Path) -> None:
    """Write `curve` to `path`, with its files relative to `directory`, where the sheet will be read from."""

    def format_value(name: str, text: str) -> str:
        if name in _FILE_PARAMETERS and Path(text).is_absolute():
            with suppress(ValueError):  # on Windows, another drive has no relative path
                relative_path = Path(os.path.relpath(text, directory.resolve()))
                return relative_path.as_posix() if relative_path.suffix else f"./{relative_path.as_posix()}"
        return text

    points = []
    for point in curve.points:
        values = tuple((name, format_value(name, text)) for name, text in point.cue.values)
        points.append(replace(point, cue=replace(point.cue, values=values)) if values else point)
    write_curve(Curve(tuple(points)), path)


def has_cue_sheet(path: Path, curve: Curve) -> bool:
    """Return whether the file at `path` reads as `curve`."""
    try:
        return read_curve(path, parameter_columns=_ParameterColumns(path)) == curve
    except UserError:
        return False


def list_cue_files(curve: Curve) -> set[Path]:
    """Return the primers and themes that the rows of `curve` name."""
    values = (item for point in curve.points for item in point.cue.values)
    return {
        resolve_primer_path(text) for name, text in values if name in _FILE_PARAMETERS and PARAMETERS[name].parse(text)
    }
