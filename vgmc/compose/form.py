"""Form that all composers with bars share: phrases, sections, and the cadence that ends a piece."""

import math
from enum import IntEnum

SECTION_BARS = 8
_SECTION_NAMES = "ABCA"
ROUND_BARS = SECTION_BARS * len(_SECTION_NAMES)
THEME_BARS = 2 * ROUND_BARS  # a new A theme is composed after this many bars
_MIN_LAST_CHORD_BEATS = 2.0


class FormPosition(IntEnum):
    """Where a bar lies in its piece. The values are inputs of the transformer."""

    WITHIN = 0
    LAST = 1
    SECOND_LAST = 2
    THIRD_LAST = 3
    FIRST = 4

    @property
    def is_cadence(self) -> bool:
        return self not in (FormPosition.FIRST, FormPosition.WITHIN)


def get_section_name(index_in_piece: int) -> str:
    return _SECTION_NAMES[index_in_piece % ROUND_BARS // SECTION_BARS]


def find_form_position(
    start_beat: float, bar_beats: float, end_beat: float | None, previous: FormPosition | None
) -> FormPosition:
    """Return the position of the bar at `start_beat`, in a piece that ends at `end_beat`.

    The last chord falls on the last bar line that leaves it time to ring, and always follows its dominant.
    """
    is_first = previous in (None, FormPosition.LAST)
    remaining_bars = math.inf if end_beat is None else (end_beat - _MIN_LAST_CHORD_BEATS - start_beat) / bar_beats
    if remaining_bars < 1 and (is_first or previous == FormPosition.SECOND_LAST):
        return FormPosition.LAST
    if remaining_bars < 3:
        return FormPosition.SECOND_LAST if remaining_bars < 2 else FormPosition.THIRD_LAST
    return FormPosition.FIRST if is_first else FormPosition.WITHIN
