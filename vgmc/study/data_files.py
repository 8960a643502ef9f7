"""The thesis's three CSV formats: RankTrace traces, the estimator's predictions, and questionnaire answers."""

import re
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from pathlib import Path

import numpy as np

from vgmc.csv_table import Row, TableFormat, parse_integer_cell, read_table
from vgmc.errors import UserError
from vgmc.mood.curve import Curve
from vgmc.parsing import parse_number, parse_seconds
from vgmc.study.directory import AXES, CONDITIONS, MAX_CLIP_SECONDS

MIN_PRESS_INTERVAL_SECONDS = 0.2  # RankTrace's rate limit
QUESTIONS = {
    "Gameplay match": "In which clip did the music best fit what was happening?",
    "Emotion match": "In which clip did the music best fit the emotion of the scene?",
    "Immersion": "Which clip drew you in the most?",
    "Preference": "Which clip had the music that you liked best?",
}
_ANSWER_COLUMNS = ("sorting", "q1", "q2", "q3", "q4")
_MAX_OVERRUN_SECONDS = 2.0  # playback may continue past the last predicted second
_MAX_MOOD_MAGNITUDE = 10  # the thesis's model exceeds 1; a value above 10 has lost its decimal point


@dataclass(frozen=True, order=True)
class Press:
    seconds: float
    step: int  # 1 for up, -1 for down, or 0 in a row that only marks a time


@dataclass(frozen=True, eq=False)
class Prediction:
    seconds: np.ndarray  # [rows], increasing
    moods: np.ndarray  # [rows, axes]

    @property
    def clip_seconds(self) -> float:
        """The clip's duration, taking the last row to last as long as the previous one."""
        return float(2 * self.seconds[-1] - self.seconds[-2])

    def sample_axis(self, axis: str, seconds: np.ndarray) -> np.ndarray:
        """Return the value of `axis` at each of `seconds`, by zero-order hold."""
        return self.moods[np.searchsorted(self.seconds[1:], seconds, side="right"), AXES.index(axis)]


type Trace = tuple[Press, ...]
type Votes = dict[str, str]  # one participant's chosen condition, by key of QUESTIONS


def sample_trace(trace: Trace, seconds: np.ndarray) -> np.ndarray:
    """Return the cumulative sum of the presses of `trace` at each of `seconds`."""
    sums = np.cumsum([0, *(press.step for press in trace)], dtype=float)
    return sums[np.searchsorted([press.seconds for press in trace], seconds, side="right")]


def format_trace(trace: Trace, clip_seconds: float) -> str:
    """Return `trace` as CSV. As in the thesis, an empty trace has a row of 0 at 0 s and at `clip_seconds`."""
    trace = trace or (Press(0.0, 0), Press(clip_seconds, 0))
    totals = accumulate(press.step for press in trace)
    rows = (f"{index},{press.step},{next(totals)},{press.seconds:.4f}\n" for index, press in enumerate(trace))
    return ",current_value,total_value,time\n" + "".join(rows)


def read_trace(path: Path, clip_seconds: float) -> Trace:
    """Return the presses in time order. Ignores `total_value`, which is not a cumulative sum in the thesis's files."""
    press_times: set[float] = set()

    def parse_press(row: Row) -> Press:
        press = Press(parse_seconds(row["time"]), parse_integer_cell(row, "current_value", -1, 1))
        if press.seconds > clip_seconds + _MAX_OVERRUN_SECONDS:
            raise UserError(
                f"the time {row['time']} is after the clip's end, at {clip_seconds:g} s."
                " Write seconds, and check that no spreadsheet removed the decimal point."
            )
        if press.step:
            if press.seconds in press_times:
                raise UserError(f"there is already a press at {row['time']}. Delete the copy, or restore the decimals.")
            press_times.add(press.seconds)
        return press

    table_format = TableFormat(description="trace", columns=("current_value", "time"))
    return tuple(sorted(read_table(path, table_format, parse_press)))


def format_prediction(readings: Curve) -> str:
    """Return the mean of `readings` in each second as CSV. As in the thesis, the time column has no name."""
    rows = [",valence,arousal\n"]
    for second, points in groupby(readings.points, key=lambda point: int(point.seconds)):
        valence, arousal = np.mean([(point.mood.valence, point.mood.arousal) for point in points], axis=0)
        rows.append(f"{second},{valence:.5f},{arousal:.5f}\n")
    return "".join(rows)


def read_prediction(path: Path) -> Prediction:
    """Read the output of `format_prediction` or of `vgmc analyze`."""
    rows = np.array(sorted(read_table(path, TableFormat(description="prediction", columns=AXES), _parse_prediction)))
    if len(rows) < 2 or not np.diff(rows[:, 0]).all():
        raise UserError(f"The prediction {path} has under two rows, or two at one time. Give a row for each second.")
    return Prediction(rows[:, 0], rows[:, 1:])


def _parse_prediction(row: Row) -> tuple[float, ...]:
    time_text = next((row[name] for name in ("time", "", "unnamed:_0") if row.get(name)), None)
    if time_text is None:
        raise UserError("the time is missing. Put the seconds in a column named time.")
    seconds = parse_seconds(time_text)
    mood = [parse_number(row[axis]) for axis in AXES]
    if seconds > MAX_CLIP_SECONDS:
        raise UserError(f"the time is {time_text}. Write seconds, for a clip of up to {MAX_CLIP_SECONDS}.")
    if max(map(abs, mood)) > _MAX_MOOD_MAGNITUDE:
        raise UserError("the mood is far outside -1 to 1. Check that no spreadsheet removed the decimal point.")
    return seconds, *mood


def format_answers(sorting: str, positions: Sequence[int]) -> str:
    """Return one participant's answers as CSV. `positions` are the chosen clips in presentation order, from 1."""
    return f"{','.join(_ANSWER_COLUMNS)}\n{sorting},{','.join(map(str, positions))}\n"


def read_votes(path: Path) -> list[Votes]:
    """Return the votes in each row of `path`. An empty cell is an unanswered question."""
    return read_table(path, TableFormat(description="questionnaire", columns=_ANSWER_COLUMNS), _parse_votes)


def _parse_votes(row: Row) -> Votes:
    match = re.fullmatch(r"([a-d]{4})(\s*[-–]\s*(va|av))?", row["sorting"].lower())
    if not match or len(set(match[1])) < len(CONDITIONS):
        raise UserError(f"sorting is {reprlib.repr(row['sorting'])}. Give the order of a, b, c and d, like cabd-va.")
    return {
        title: CONDITIONS[match[1][parse_integer_cell(row, column, 1, len(CONDITIONS)) - 1]]
        for title, column in zip(QUESTIONS, _ANSWER_COLUMNS[1:], strict=True)
        if row[column]
    }
