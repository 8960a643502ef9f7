import pytest

from vgmc.errors import UserError
from vgmc.mood.timecode import Timebase, parse_frame_rate


@pytest.mark.parametrize(
    ("rate", "start", "timecode", "expected"),
    [
        ("24", "01:00:00:00", "01:00:12:06", 12.25),
        ("25", "09:59:58:00", "10:00:00:05", 2.2),
        ("23.98", None, "00:10:00:00", 600.6),
        ("30000/1001", None, "00:01:00;02", 1800 * 1001 / 30000),
        ("29,97", None, "01:00:00;00", 107892 * 1001 / 30000),
        ("29.97", "01:00:00;00", "01:10:00:00", 17982 * 1001 / 30000),
        ("59.94", None, "00:01:00;04", 3600 * 1001 / 60000),
    ],
)
def test_timecode_converts_to_seconds(rate, start, timecode, expected):
    assert Timebase(parse_frame_rate(rate), start).convert_to_seconds(timecode) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("rate", "timecode", "cause"),
    [
        ("24", "01:00:01:24", "does not exist"),
        ("29.97", "01:01:00;01", "does not exist"),
        ("25", "01:00:01;00", "needs 29.97 or 59.94"),
        ("25", "00:59:59:00", "before the video's start"),
        ("0", "01:00:00:00", "not a frame rate"),
        ("24/0", "01:00:00:00", "not a frame rate"),
    ],
)
def test_timecode_invalid_names_cause(rate, timecode, cause):
    with pytest.raises(UserError, match=cause):
        Timebase(parse_frame_rate(rate), "01:00:00:00").convert_to_seconds(timecode)
