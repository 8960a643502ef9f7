"""The status lines: transport, pickers, connections and warnings."""

from textual.content import Content
from textual.widgets import Static

from vgmc.control.osc_receiver import get_localhost_advice
from vgmc.engine.state import EngineState, SourceState
from vgmc.ui.key_bindings import KeyBinding, format_key
from vgmc.ui.theme import BACKGROUND, ERROR, GRID, MUSIC, MUTED, OVERRIDE, SUCCESS, TEXT, VIDEO, WARNING

TextPart = str | tuple[str, str]


class StatusLine(Static):
    """Text that is laid out again only when it has changed."""

    ALLOW_SELECT = False
    _parts: tuple[TextPart, ...] | None = None

    def show(self, parts: list[TextPart]) -> None:
        if tuple(parts) != self._parts:
            self._parts = tuple(parts)
            self.display = bool(parts)
            self.update(Content.assemble(*parts), layout=self.has_class("elastic"))


def format_transport(state: EngineState) -> list[TextPart]:
    position = state.position
    bar = state.position.bar
    label, colour = ("ENDING", WARNING) if state.ending else ("▶ PLAY", SUCCESS) if state.playing else ("■ STOP", MUTED)
    if state.is_waiting:
        label = "  WAIT"
        colour = WARNING
    tempo_colour = OVERRIDE if state.settings.tempo and not state.leader else TEXT
    parts: list[TextPart] = [(" vgmc ", f"bold {VIDEO}"), (f" {label} ", f"bold {BACKGROUND} on {colour}")]
    parts += [(f" {position.bar_number:3}.{position.pulse}", "bold"), (f" {position.bpm:3.0f}", tempo_colour)]
    # The sync source replaces "BPM", so that the line fits in 80 columns.
    sync_label = (
        f" {state.settings.sync.upper()}",
        f"bold {SUCCESS if state.leader and state.leader.state == 'playing' else WARNING}",
    )
    parts.append(sync_label if state.leader else (" BPM", MUTED))
    if bar:
        parts += [f" {bar.metre} {bar.key!s:8} ", (f"{position.chord_symbol or '–':6}", "bold")]
    indicators = [
        ("● REC", state.take is not None, ERROR),
        ("LOOP", state.looping, WARNING),
        ("OVERRIDE", state.mood.manual != (None, None), OVERRIDE),
        ("SOUND", state.monitoring, SUCCESS),
    ]
    for label, is_on, colour in indicators:
        parts.append((f" {label} ", f"bold {BACKGROUND} on {colour}" if is_on else GRID))
    return parts


def format_picker_button(key: str, name: str, value: str) -> list[TextPart]:
    return [(f" {key} ", f"bold {VIDEO}"), (f"{name} ", MUTED), value]


def format_footer_key(key: KeyBinding) -> list[TextPart]:
    return [(f" {format_key(key)} ", f"bold {VIDEO}"), f"{key.footer} "]


def format_source_caption(source: SourceState, is_wide: bool) -> str:
    state = "ended" if source.ended else "frozen" if source.paused else ""
    sound = "" if source.sound is None or state else f"sound {source.sound:+z.1f}"
    if source.duration is None:
        parts = [state or source.estimator, sound]
    elif is_wide:
        parts = [state or source.estimator, sound, f"{_format_time(source.seconds)} / {_format_time(source.duration)}"]
    else:
        parts = [f"{state or sound} {_format_time(source.seconds)}".lstrip()]
    return " · ".join(filter(None, parts))


def _format_time(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(int(seconds), 60))


LEGEND = Content.assemble(("●", VIDEO), " video ", ("◆", MUSIC), " music ", ("()", OVERRIDE), " override")


def format_midi(state: EngineState, is_wide: bool) -> list[TextPart]:
    outputs = state.ports.outputs
    inputs = state.ports.inputs
    parts: list[TextPart] = [(" MIDI ", MUTED), ("● ", SUCCESS if outputs and not state.ports.errors else WARNING)]
    parts += [("out ", MUTED), (", ".join(outputs) if is_wide else f"{len(outputs)} open") if outputs else "none"]
    parts += [("  in ", MUTED), ", ".join(inputs) or "none"]
    return parts + ([("  ← ", MUTED), (state.last_midi, VIDEO)] if state.last_midi else [])


def format_osc(state: EngineState, is_wide: bool) -> list[TextPart]:
    parts: list[TextPart] = [(" OSC  ", MUTED), ("● ", SUCCESS if state.osc_in else WARNING)]
    if is_wide or not state.last_osc:
        parts += [("out ", MUTED), state.settings.format_value("osc_out"), "  "]
    advice = state.osc_in and get_localhost_advice(state.osc_in)
    parts += [("in ", MUTED), str(state.osc_in or "off")]
    if advice and (state.last_osc or not is_wide):
        parts.append((" local only" + ("" if state.last_osc else " (see ?)"), MUTED))
    if state.last_osc:
        return [*parts, ("  ← ", MUTED), (state.last_osc, ERROR if state.osc_error else VIDEO)]
    return [*parts, (f"  {advice}", MUTED)] if advice and is_wide else parts


def format_alerts(state: EngineState, track_command: str | None) -> list[TextPart]:
    lines: list[tuple[str, str]] = []
    if track_command:
        track_count = len(state.settings.active_tracks)
        lines.append((f"{track_command.title()} which track? Press 1 to {track_count}. Esc cancels.", f"bold {VIDEO}"))
    if state.learning:
        lines.append((f"Move a control or hit a pad to bind it to {state.learning}. Esc cancels.", f"bold {OVERRIDE}"))
    if state.osc_error:
        lines.append((f"OSC: {state.osc_error}", TEXT))
    for number, warning in enumerate(state.warnings, 1):
        lines.append((f"▲ {number}/{len(state.warnings)} {warning}" if state.warnings[1:] else f"▲ {warning}", WARNING))
    return [(f"\n{text}" if index else text, style) for index, (text, style) in enumerate(lines)]
