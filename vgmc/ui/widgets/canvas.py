"""A canvas of coloured cells and braille dots, and a widget that repaints only the changed lines."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import compress, count, pairwise
from operator import ne

from rich.color import Color as RichColor
from rich.console import COLOR_SYSTEMS
from rich.segment import Segment
from rich.style import Style
from textual.color import Color
from textual.filter import ANSIToTruecolor, LineFilter
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from vgmc.ui.terminal import ControlCharacterFilter
from vgmc.ui.theme import BACKGROUND, GRID, MUTED, TEXT

_DOTS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))  # [row][column] within a braille cell
_BRAILLE = 0x2800


_parse_colour = cache(RichColor.parse)  # bounded by the video preview's colour levels


@lru_cache(maxsize=2048)
def _get_style(foreground: str, background: str, colour_system: str | None) -> Style:
    """Pre-render the style, which keeps it out of Textual's cache of 16,384 that slows garbage collection."""
    style = Style.from_color(_parse_colour(foreground), _parse_colour(background))
    style.render(" ", color_system=COLOR_SYSTEMS.get(colour_system or ""))
    return style


@lru_cache(maxsize=1024)
def blend_colours(start: str, end: str, fraction: float) -> str:
    return Color.parse(start).blend(Color.parse(end), fraction).hex


class Canvas:
    """A grid of cells, each 2 dots wide and 4 high. Drawing outside it is clipped."""

    def __init__(self, width: int, height: int) -> None:
        self.width = width
        self.height = height
        self.characters = [[" "] * width for _ in range(height)]
        self.foregrounds = [[TEXT] * width for _ in range(height)]
        self.backgrounds = [[BACKGROUND] * width for _ in range(height)]

    def set_row_colour(self, top: int, row_count: int, foreground: str, start_x: int = 0) -> None:
        """Set the foreground of rows from `start_x` on, so that blank cells merge into their neighbours' segment."""
        for foregrounds in self.foregrounds[top : top + row_count]:
            foregrounds[start_x:] = [foreground] * (self.width - start_x)

    def write(self, x: int, y: int, text: str, foreground: str, background: str | None = None) -> None:
        for column, character in enumerate(text, x):
            if 0 <= column < self.width and 0 <= y < self.height:
                self.characters[y][column] = character
                self.foregrounds[y][column] = foreground
                if background:
                    self.backgrounds[y][column] = background

    def draw_dot(self, x: int, y: int, foreground: str) -> None:
        column = x >> 1
        row = y >> 2
        if 0 <= column < self.width and 0 <= row < self.height:
            is_guide = self.foregrounds[row][column] in (GRID, MUTED)
            dots = 0 if is_guide else ord(self.characters[row][column]) - _BRAILLE
            self.characters[row][column] = chr(_BRAILLE + (_DOTS[y & 3][x & 1] | (dots if 0 <= dots < 256 else 0)))
            self.foregrounds[row][column] = foreground

    def draw_horizontal_line(self, start_x: int, end_x: int, y: int) -> None:
        """Draw dots from `start_x` up to `end_x` in the row's colour. The coordinates are not clipped."""
        characters = self.characters[y >> 2]
        (left, right) = _DOTS[y & 3]
        for column in range(start_x >> 1, (end_x + 1) >> 1):
            dots = (left if 2 * column >= start_x else 0) | (right if 2 * column + 1 < end_x else 0)
            characters[column] = chr(_BRAILLE | dots | (0 if characters[column] == " " else ord(characters[column])))

    def draw_line(self, start: tuple[int, int], end: tuple[int, int], foreground: str) -> None:
        delta_x = end[0] - start[0]
        delta_y = end[1] - start[1]
        step_count = max(abs(delta_x), abs(delta_y), 1)
        for step in range(step_count + 1):
            self.draw_dot(
                start[0] + round(delta_x * step / step_count), start[1] + round(delta_y * step / step_count), foreground
            )

    def build_segments(self, y: int, colour_system: str | None) -> list[Segment]:
        characters = "".join(self.characters[y])
        colours = list(zip(self.foregrounds[y], self.backgrounds[y], strict=True))
        edges = [0, *compress(count(1), map(ne, colours, colours[1:], strict=False)), self.width]
        return [
            Segment(characters[start:end], _get_style(*colours[start], colour_system))
            for start, end in pairwise(edges)
            if start < end
        ]


class _UncachedStrip(Strip):
    """Avoids a reference cycle: a Strip divided into one part caches itself until a full garbage collection."""

    __slots__ = ()

    def divide(self, cuts: Iterable[int]) -> Sequence[Strip]:
        inner_cuts = [cut for cut in cuts if cut <= self.cell_length]
        return [self] if inner_cuts == [self.cell_length] else super().divide(inner_cuts)


class CanvasWidget(Widget):
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self._lines: list[list[Segment]] = []
        self._width = 0

    def get_line_filters(self) -> Sequence[LineFilter]:
        """Skip two filters, since a canvas has only RGB colours and no user text.

        One filter costs an eighth of the UI's CPU time.
        """
        skipped_types = (ANSIToTruecolor, ControlCharacterFilter)
        return [line_filter for line_filter in super().get_line_filters() if not isinstance(line_filter, skipped_types)]

    def create_canvas(self) -> Canvas:
        return Canvas(*self.size)

    def paint(self, canvas: Canvas) -> None:
        colour_system = self.app.console.color_system
        lines = [canvas.build_segments(y, colour_system) for y in range(canvas.height)]
        # A region that includes the border saves Textual from cropping each line.
        changed_regions = [
            Region(-1, y, canvas.width + 2, 1) for y, line in enumerate(lines) if [line] != self._lines[y : y + 1]
        ]
        self._lines = lines
        self._width = canvas.width
        if changed_regions:
            self.refresh(*changed_regions)

    def render_lines(self, crop: Region) -> list[Strip]:
        return [_UncachedStrip(strip, strip.cell_length) for strip in super().render_lines(crop)]

    def render_line(self, y: int) -> Strip:
        return Strip(self._lines[y], self._width) if y < len(self._lines) else Strip.blank(self._width)
