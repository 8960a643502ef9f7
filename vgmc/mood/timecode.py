"""SMPTE timecode, with and without drop-frame counting."""

import re
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction

from vgmc.errors import UserError
from vgmc.parsing import parse_number
from vgmc.redaction import quote_value

_TIMECODE = re.compile(r"(\d{1,2})[:;](\d\d)[:;](\d\d)([:;])(\d{1,3})")
_NTSC_FACTOR = Fraction(1000, 1001)
_DROP_FRAME_RATES = (30 * _NTSC_FACTOR, 60 * _NTSC_FACTOR)


@dataclass(frozen=True)
class Timebase:
    frame_rate: Fraction | None = None
    start_timecode: str | None = None  # of the first frame

    def convert_to_seconds(self, timecode: str) -> float:
        """Return the time of `timecode` from `start_timecode`. A drop-frame start makes every timecode drop-frame."""
        if self.frame_rate is None:
            raise UserError(f"the timecode {timecode} needs a frame rate. Render with the video, or add --fps.")
        start = self.start_timecode or "00:00:00:00"
        is_drop_frame = ";" in timecode + start
        if is_drop_frame and self.frame_rate not in _DROP_FRAME_RATES:
            raise UserError(
                f"drop-frame timecode (with ;) needs 29.97 or 59.94 frames per second, not {float(self.frame_rate):g}."
                " Write it with colons, or correct --fps."
            )
        frame_count = _count_frames(timecode, round(self.frame_rate), is_drop_frame)
        frame_count -= _count_frames(start, round(self.frame_rate), is_drop_frame)
        if frame_count < 0:
            raise UserError(f"the timecode {timecode} is before the video's start, {start}.")
        return round(float(frame_count / self.frame_rate), 6)


def is_timecode(text: str) -> bool:
    return _TIMECODE.fullmatch(text) is not None


def parse_frame_rate(value: str | float) -> Fraction:
    """Parse `25`, `29.97` or `30000/1001`."""
    with suppress(UserError, ZeroDivisionError):
        numerator, _, denominator = str(value).partition("/")
        if 1 <= (rate := parse_number(numerator) / parse_number(denominator or "1")) <= 1000:
            return snap_frame_rate(rate)
    raise UserError(f"--fps {quote_value(value)} is not a frame rate from 1 to 1000. Write it like 25 or 29.97.")


def snap_frame_rate(rate: float) -> Fraction:
    """Return the exact NTSC rate that `rate` approximates, such as 24000/1001 for 23.98, or else `rate`."""
    ntsc_rate = round(rate) * _NTSC_FACTOR
    return ntsc_rate if abs(rate - ntsc_rate) < rate / 4000 else Fraction(rate)


def _count_frames(timecode: str, nominal_rate: int, is_drop_frame: bool) -> int:
    match = _TIMECODE.fullmatch(timecode)
    assert match
    hours, minutes, seconds, frames = map(int, match.group(1, 2, 3, 5))
    dropped_count = nominal_rate // 15 if is_drop_frame else 0  # in each minute, except every tenth
    is_dropped = minutes % 10 and not seconds and frames < dropped_count
    if max(minutes, seconds) > 59 or frames >= nominal_rate or is_dropped:
        counting = " in drop-frame counting" if is_drop_frame else ""
        raise UserError(f"the timecode {timecode} does not exist at {nominal_rate} frames per second{counting}.")
    minutes += 60 * hours
    return (60 * minutes + seconds) * nominal_rate + frames - dropped_count * (minutes - minutes // 10)
