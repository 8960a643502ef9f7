"""The main screen: its layout, and which widgets are redrawn for a new engine state."""

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.screen import Screen

from vgmc.engine.state import EngineState
from vgmc.redaction import sanitize_text
from vgmc.ui import key_bindings
from vgmc.ui.widgets import status_lines
from vgmc.ui.widgets.mood_history import MoodHistory, MoodHistoryChart
from vgmc.ui.widgets.mood_plane import MoodPlane
from vgmc.ui.widgets.status_lines import StatusLine
from vgmc.ui.widgets.tracks import TrackStrips
from vgmc.ui.widgets.video_preview import VideoPreview

_WIDE_COLUMN_COUNT = 130
_PICKER_KEYS = {"source": "v", "preset": "p", "primer": "n", "style": "y"}


class PickerButton(StatusLine):
    async def on_click(self) -> None:
        await self.run_action(f"app.pick('{self.name}')")


class MainScreen(Screen[None]):
    BINDINGS = key_bindings.BINDINGS
    AUTO_FOCUS = ""

    def __init__(self) -> None:
        super().__init__()
        self.preview = VideoPreview()
        self.plane = MoodPlane()
        self.history_chart = MoodHistoryChart()
        self.tracks = TrackStrips()
        self.track_command: str | None = None  # hold or vary, while it waits for a number key
        self._transport = StatusLine(id="transport")
        self._midi = StatusLine()
        self._osc = StatusLine()
        self._alerts = StatusLine(classes="elastic", id="alerts")
        self._picker_buttons = {name: PickerButton(name=name, classes="elastic") for name in _PICKER_KEYS}
        self._footer = StatusLine(id="footer")
        self._history = MoodHistory()
        self._previous_inputs: dict[str, object] = {}

    def compose(self) -> ComposeResult:
        self.plane.border_subtitle = status_lines.LEGEND
        yield self._transport
        yield Horizontal(*self._picker_buttons.values(), id="picker-buttons")
        yield Horizontal(self.preview, self.plane, self.history_chart, id="panels")
        yield from (self.tracks, self._midi, self._osc, self._alerts)
        yield self._footer

    def on_resize(self, event: events.Resize) -> None:
        self.set_class(event.size.height >= 36, "tall")
        self._footer.show(
            [
                part
                for key in key_bindings.select_footer_keys(event.size.width)
                for part in status_lines.format_footer_key(key)
            ]
        )

    def show_state(self, state: EngineState, seconds: float) -> None:
        is_sampled = self._history.add_sample(state.mood, seconds)
        is_wide = self.size.width >= _WIDE_COLUMN_COUNT
        if self.app.screen is not self and not self._update_if_changed("half second", int(2 * seconds)):
            return  # a frame under a dialog takes several times the CPU time
        self._transport.show(status_lines.format_transport(state))
        self._midi.show(status_lines.format_midi(state, is_wide))
        self._osc.show(status_lines.format_osc(state, is_wide))
        self._alerts.show(status_lines.format_alerts(state, self.track_command))
        primer = state.settings.format_value("primer").replace("\\", "/").rpartition("/")[2]
        values = (state.source.label, state.preset or "default", primer, state.settings.style)
        for (name, key), value in zip(_PICKER_KEYS.items(), values, strict=True):
            self._picker_buttons[name].show(status_lines.format_picker_button(key, name, value))
        if self._update_if_changed("mood", (state.mood.manual, state.mood.held, self.plane.size)) or is_sampled:
            self.plane.show(state.mood, self._history.samples)
        if is_sampled:
            self.history_chart.show(self._history.samples, state.settings)
            self.preview.show(state.source.thumbnail, "no video")
        if self._update_if_changed("caption", caption := status_lines.format_source_caption(state.source, is_wide)):
            self.preview.border_subtitle = Content(sanitize_text(caption))
        track_count = len(state.settings.active_tracks)
        self.tracks.styles.height = 3 + track_count * max(1, (self.size.height - 8) // (2 * track_count))
        track_inputs = (int(state.position.beat * 4), state.settings, state.pending_change, state.keyboard_chord)
        if self._update_if_changed("tracks", (*track_inputs, self.tracks.size)):
            self.tracks.show(state)

    def _update_if_changed(self, part: str, inputs: object) -> bool:
        """Store `inputs` under the key `part`, and return whether they differ from the stored ones."""
        previous_inputs = self._previous_inputs.get(part)
        self._previous_inputs[part] = inputs
        return inputs != previous_inputs
