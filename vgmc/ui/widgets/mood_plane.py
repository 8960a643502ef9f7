"""The valence-arousal plane."""

from collections.abc import Sequence
from itertools import pairwise

from textual import events

from vgmc.mood.pipeline import MoodState
from vgmc.mood.types import Mood
from vgmc.ui.theme import BACKGROUND, GRID, MUSIC, MUTED, OVERRIDE, VIDEO
from vgmc.ui.widgets.canvas import Canvas, CanvasWidget, blend_colours
from vgmc.ui.widgets.messages import ParameterChangeRequested
from vgmc.ui.widgets.mood_history import SAMPLES_PER_SECOND

_TRAIL_SAMPLES = 8 * SAMPLES_PER_SECOND
_LEFT_BUTTON = 1


def _locate_cell(canvas: Canvas, mood: Mood) -> tuple[int, int]:
    return round((mood.valence + 1) / 2 * (canvas.width - 1)), round((1 - mood.arousal) / 2 * (canvas.height - 1))


def _locate_dot(canvas: Canvas, mood: Mood) -> tuple[int, int]:
    x = round((mood.valence + 1) * (canvas.width - 1) + 0.5)
    y = round((1 - mood.arousal) * 2 * (canvas.height - 1) + 1.5)
    return x, y


class MoodPlane(CanvasWidget):
    """Dragging with the left button sets the override. Any other button releases it."""

    BORDER_TITLE = "Mood"

    def show(self, state: MoodState, history: Sequence[MoodState]) -> None:
        canvas = self.create_canvas()
        self._draw_axes(canvas)
        trail = [_locate_dot(canvas, sample.video) for sample in list(history)[-_TRAIL_SAMPLES:] if sample.video]
        for index, (start, end) in enumerate(pairwise(trail)):
            canvas.draw_line(start, end, blend_colours(VIDEO, BACKGROUND, (len(trail) - index) // 4 * 0.09))
        if state.video:
            canvas.write(*_locate_cell(canvas, state.video), "●", VIDEO)
        canvas.write(*_locate_cell(canvas, state.held), "◆", MUSIC)
        valence, arousal = state.manual
        if valence is not None or arousal is not None:
            override = Mood(
                state.held.valence if valence is None else valence, state.held.arousal if arousal is None else arousal
            )
            x, y = _locate_cell(canvas, override)
            canvas.write(x - 1, y, "(", OVERRIDE)
            canvas.write(x + 1, y, ")", OVERRIDE)
            canvas.write(x, y, "◆" if (x, y) == _locate_cell(canvas, state.held) else "+", OVERRIDE)
        self.paint(canvas)

    def _draw_axes(self, canvas: Canvas) -> None:
        x, y = _locate_cell(canvas, Mood())
        canvas.write(0, y, "─" * canvas.width, GRID)
        for row in range(canvas.height):
            canvas.write(x, row, "┼" if row == y else "│", GRID)
        for row, left, right in (0, "tense", "joyful"), (canvas.height - 1, "sad", "serene"):
            canvas.write(0, row, left, MUTED)
            canvas.write(canvas.width - len(right), row, right, MUTED)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.button == _LEFT_BUTTON:
            self.capture_mouse()
            self._drag(event)
        else:
            self.post_message(ParameterChangeRequested({"valence": None, "arousal": None}))

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self.app.mouse_captured is self:
            self._drag(event)

    def on_mouse_up(self) -> None:
        self.release_mouse()

    def _drag(self, event: events.MouseEvent) -> None:
        (x, y) = event.get_content_offset_capture(self)
        (width, height) = self.size
        mood = Mood(2 * x / max(1, width - 1) - 1, 1 - 2 * y / max(1, height - 1)).clip()
        self.post_message(
            ParameterChangeRequested({"valence": round(mood.valence, 2), "arousal": round(mood.arousal, 2)})
        )
