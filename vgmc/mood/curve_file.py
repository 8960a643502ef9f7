"""Curves as CSV: `time,valence,arousal`, and optionally `change`, `cut`, `event`, `label` and parameters."""

import csv
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Protocol, cast, get_args

from vgmc.csv_table import CsvTable, Row, TableFormat
from vgmc.errors import UserError
from vgmc.files import write_atomically
from vgmc.mood.curve import NO_CUE, Cue, CueEvent, Curve, Point
from vgmc.mood.timecode import Timebase, is_timecode
from vgmc.mood.types import AXES, Axis, Mood
from vgmc.parsing import parse_number, parse_seconds, parse_switch
from vgmc.redaction import quote_value, sanitize_text

COLUMNS = ("time", "valence", "arousal", "change", "cut")
STANDARD_COLUMNS = (*COLUMNS, "event", "label")
_FORMAT = TableFormat(
    description="curve",
    columns=COLUMNS[:3],
    aliases=dict.fromkeys(("seconds", "t", "timestamp", "timecode"), "time") | {"v": "valence", "a": "arousal"},
    allows_missing_header=True,
    max_bytes=128 * 2**20,
)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_FORMULA = re.compile(r"'*[-=+@]")  # a spreadsheet evaluates such a cell, unless an apostrophe precedes it
_TAIL_LINE_COUNT = 50
_NO_TIMEBASE = Timebase()


class ParameterColumns(Protocol):
    """Interprets the columns of a cue sheet that are not in STANDARD_COLUMNS."""

    def find_parameter(self, column: str) -> str | None:
        """Return the name of the parameter that `column` sets, or None if the column is ignored."""

    def normalize_value(self, name: str, text: str) -> str:
        """Return the canonical form of `text` for the parameter `name`. Raises UserError if it is invalid."""


def write_curve(curve: Curve, path: Path) -> None:
    """Write `curve` at full precision, so that `read_curve` returns an equal curve."""
    has_marks = any(point.change or point.cut for point in curve.points)
    cues = {point.cue for point in curve.points if point.cue}
    cue_columns = ["event", "label", *sorted({name for cue in cues for name, _ in cue.values})] if cues else []
    with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*(COLUMNS if has_marks else COLUMNS[:3]), *cue_columns])
        for point in curve.points:
            cells = {"event": point.cue.event or "", "label": point.cue.label, **dict(point.cue.values)}
            cue_cells = (_escape_cell(cells.get(column, "")) for column in cue_columns)
            writer.writerow([*format_curve_row(point, has_marks).rstrip().split(","), *cue_cells])


def format_curve_row(point: Point, has_marks: bool = True) -> str:
    """Return the CSV line for `point`, with the `change` and `cut` columns if `has_marks`."""
    row = f"{point.seconds},{point.mood.valence},{point.mood.arousal}"
    return f"{row},{1 if point.change else ''},{point.cut or ''}\n" if has_marks else f"{row}\n"


def read_curve(
    path: Path,
    validate_duration: Callable[[float], None] = lambda seconds: None,
    timebase: Timebase = _NO_TIMEBASE,
    parameter_columns: ParameterColumns | None = None,
) -> Curve:
    """Read the curve at `path`, or raise UserError. An empty mood cell keeps the previous row's value.

    `validate_duration` may raise to reject it. It is first called for the last rows, as a long file is slow to parse.
    Without a start in `timebase`, timecode counts from the hour of the earliest one.
    """
    table = _open_table(path)
    last_times = []
    with suppress(UserError):  # parsing the whole file reports the first error
        last_times = list(table.parse_rows(lambda row: parse_seconds(row["time"]), last_line_count=_TAIL_LINE_COUNT))
    validate_duration(max(last_times, default=0.0))
    if timebase.frame_rate and not timebase.start_timecode:
        times = table.parse_rows(lambda row: row["time"])
        hour = min((int(re.split("[:;]", time)[0]) for time in times if is_timecode(time)), default=0)
        timebase = replace(timebase, start_timecode=f"{hour}:00:00:00")
    rows = _parse_rows(table, timebase, parameter_columns)
    if not rows:
        raise UserError(
            f"The curve {path} has no rows."
            " Start with the line time,valence,arousal and give a row such as 0,-0.5,0.2 for each mood."
        )
    rows.sort(key=lambda row: row[0].seconds)
    validate_duration(rows[-1][0].seconds)
    return _fill_moods(table, rows)


type _ParsedRow = tuple[Point, dict[Axis, float]]  # a point without its mood, and the axes that the row gives


def _open_table(path: Path) -> CsvTable:
    try:
        return CsvTable(path, _FORMAT)
    except UserError:
        for column in ("event", "label"):  # a cue sheet needs no mood columns
            with suppress(UserError):
                return CsvTable(path, replace(_FORMAT, columns=("time", column), allows_missing_header=False))
        raise


def _find_parameter_names(table: CsvTable, parameter_columns: ParameterColumns | None) -> dict[str, str]:
    """Return each parameter's column, by the parameter's name. Raises UserError if two columns mean the same."""
    columns: dict[str, str] = {}
    for column in filter(None, table.column_names):
        name = column if column in STANDARD_COLUMNS else None
        if name is None and parameter_columns:
            name = parameter_columns.find_parameter(column)
        if name in columns:
            raise table.build_error(f"two columns give the {name}. Rename or delete one.")
        if name:
            columns[name] = column
    return {name: columns[name] for name in sorted(columns) if name not in STANDARD_COLUMNS}


def _parse_rows(table: CsvTable, timebase: Timebase, parameter_columns: ParameterColumns | None) -> list[_ParsedRow]:
    """Raises UserError for a time such as 1,200 whose separator is not the decimal mark of the moods."""
    columns = _find_parameter_names(table, parameter_columns)
    decimal_marks: set[str] = set()
    ambiguous_rows: dict[str, Row] = {}  # by separator
    neutral = Mood()

    def parse_row(row: Row) -> _ParsedRow:
        time = row["time"]
        if not time:
            raise UserError("the time is missing. Fill it in, or delete the row.")
        if match := _THOUSANDS.fullmatch(time):
            ambiguous_rows[match[1]] = row
        decimal_marks.update(mark for mark in ".," for axis in AXES if mark in row.get(axis, ""))
        axes = {axis: _parse_in_range(row[axis], axis, -1) for axis in AXES if row.get(axis)}
        change = row.get("change")
        cut = row.get("cut") or "0"
        values = tuple(
            (name, parameter_columns.normalize_value(name, _unescape_cell(row[column])))
            for name, column in columns.items()
            if row[column] and parameter_columns
        )
        label = sanitize_text(" ".join(_unescape_cell(row.get("label", "")).split()))
        point = Point(
            seconds=timebase.convert_to_seconds(time) if is_timecode(time) else parse_seconds(time),
            mood=neutral,
            change=bool(change and parse_switch(change)),
            cut=(1.0 if parse_switch(cut) else 0.0) if cut.isalpha() else _parse_in_range(cut, "cut", 0),
            cue=Cue(_parse_event(row.get("event", "")), label, values) or NO_CUE,
        )
        return point, axes

    rows = list(table.parse_rows(parse_row))
    for separator, row in ambiguous_rows.items():
        if separator not in (decimal_marks or {"."}):
            message = f"the time {row['time']} can be read in two ways. Write thousands with no separator."
            raise table.build_error(message, row.line_number)
    return rows


def _fill_moods(table: CsvTable, rows: list[_ParsedRow]) -> Curve:
    """Return the curve of the sorted `rows`. Each axis holds its previous value, or at the start takes its first."""
    current = {axis: value for _, axes in reversed(rows) for axis, value in axes.items()}
    if not current and any(point.cue for point, _ in rows):
        return Curve(tuple(point for point, _ in rows), has_moods=False)
    for axis in AXES:
        if axis not in current:
            raise table.build_error(f"the {axis} is missing from every row. Give it in a column named {axis}.")
    points = []
    for point, axes in rows:
        current |= axes
        mood = Mood(current["valence"], current["arousal"])
        points.append(Point(point.seconds, mood, point.change, point.cut, cue=point.cue))
    return Curve(tuple(points))


def _parse_event(text: str) -> CueEvent | None:
    if text and text.lower() not in get_args(CueEvent):
        raise UserError(f"{quote_value(text)} is not an event. Write silence, hit or end, or put it under label.")
    return cast(CueEvent, text.lower()) if text else None


def _escape_cell(text: str) -> str:
    is_number = re.fullmatch(r"-[\d.]+", text)
    return f"'{text}" if _FORMULA.match(text) and not is_number else text


def _unescape_cell(text: str) -> str:
    return text.removeprefix("'") if _FORMULA.match(text) else text


def _parse_in_range(text: str, name: str, min_value: int) -> float:
    number = parse_number(text)
    if not min_value <= number <= 1:
        raise UserError(f"the {name} is {text[:30]}. Scale it to lie between {min_value} and 1.")
    return number
