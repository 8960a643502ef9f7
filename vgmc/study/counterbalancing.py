"""Each participant's presentation order, from balanced Latin squares, and `orders.csv`."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice, permutations
from pathlib import Path

from vgmc.csv_table import Row, TableFormat, parse_integer_cell, read_table
from vgmc.errors import UserError
from vgmc.study.directory import AXES, CONDITIONS, format_clip_name, parse_condition_letter

_WILLIAMS_ROW = (0, 1, 3, 2)  # over its four shifts, each condition follows each other condition once
_CLIP_COLUMNS = ("clip1", "clip2", "clip3", "clip4")
_COLUMNS = ("participant", "first", *_CLIP_COLUMNS)


@dataclass(frozen=True)
class PresentationOrder:
    participant: int
    axes: tuple[str, ...]
    clips: tuple[str, ...]

    @property
    def sorting(self) -> str:
        """The questionnaire's `sorting` column, such as `cabd-va`."""
        return "".join(map(parse_condition_letter, self.clips)) + "-" + "".join(axis[0] for axis in self.axes)


def sample_orders(clip_count: int, participant_count: int, seed: int) -> list[PresentationOrder]:
    return list(islice(_generate_orders(clip_count, random.Random(seed)), participant_count))


def _generate_orders(clip_count: int, rng: random.Random) -> Iterator[PresentationOrder]:
    """Yield blocks of four orders, each a Latin square on the four least used clips. Six blocks cover all 24 orders."""
    use_counts = dict.fromkeys(range(1, clip_count + 1), 0)
    participants = count(1)
    first_letter, *other_letters = CONDITIONS
    while True:
        squares = [(first_letter, *letters) for letters in permutations(other_letters)]
        for letters in rng.sample(squares, len(squares)):
            numbers_by_use_count = sorted(use_counts, key=lambda number: (use_counts[number], rng.random()))
            clip_numbers = rng.sample((numbers_by_use_count * 4)[:4], 4)
            for number in clip_numbers:
                use_counts[number] += 1
            for shift, axes in zip(rng.sample(range(4), 4), rng.sample([AXES, AXES[::-1]] * 2, 4), strict=True):
                row = (letters[(index + shift) % 4] for index in _WILLIAMS_ROW)
                yield PresentationOrder(
                    next(participants), axes, tuple(map(format_clip_name, row, clip_numbers, strict=True))
                )


def format_orders(orders: Sequence[PresentationOrder]) -> str:
    rows = [_COLUMNS, *((str(order.participant), order.axes[0], *order.clips) for order in orders)]
    return "".join(",".join(row) + "\n" for row in rows)


def read_orders(path: Path) -> dict[int, PresentationOrder]:
    """Return the orders in `path` by participant number."""
    orders = read_table(path, TableFormat(description="table of orders", columns=_COLUMNS), _parse_order)
    if len({order.participant for order in orders}) < len(orders):
        raise UserError(f"{path} has two rows for one participant. Give each row its own number.")
    return {order.participant: order for order in orders}


def _parse_order(row: Row) -> PresentationOrder:
    first_axis = row["first"].lower()
    clips = tuple(row[column].lower() for column in _CLIP_COLUMNS)
    if first_axis not in AXES:
        raise UserError("first is not an axis. Write valence or arousal.")
    if set(map(parse_condition_letter, clips)) != set(CONDITIONS):
        raise UserError("it does not have one clip of each condition. Name them like na1, nb2, nc3 and nd4.")
    return PresentationOrder(
        parse_integer_cell(row, "participant", 0, 10**6), AXES if first_axis == AXES[0] else AXES[::-1], clips
    )
