"""The key table, from which the bindings, the footer, the help page and the command palette are built."""

from typing import NamedTuple

from textual.binding import Binding, BindingType
from textual.content import Content

from vgmc.settings.mappings import ACTIONS
from vgmc.ui.theme import VIDEO, WARNING


class KeyBinding(NamedTuple):
    key: str
    action: str
    help: str
    footer: str = ""


def _bind_action(key: str, action: str, footer: str = "") -> KeyBinding:
    return KeyBinding(key, f"run('{action}')", ACTIONS[action], footer)


COMMANDS = [
    KeyBinding("space", "toggle_playback", "Play, or stop at once", "Play"),
    _bind_action("e", "end", "End"),
    _bind_action("x", "panic", "Panic"),
    _bind_action("a", "release", "Release"),
    _bind_action("r", "record", "Rec"),
    _bind_action("k", "keep", "Keep"),
    _bind_action("l", "loop", "Loop"),
    _bind_action("g", "vary"),
    KeyBinding("j", "choose_track('vary')", "Vary one track: then press its number"),
    KeyBinding("h", "choose_track('hold')", "Hold one track's phrase, or let it go on: then its number", "Hold"),
    _bind_action("d", "hit", "Hit"),
    _bind_action("z", "tap", "Tap"),
    KeyBinding("minus", "nudge_tempo(-2)", "Slow down by 2 BPM"),
    KeyBinding("plus,equals_sign", "nudge_tempo(2)", "Speed up by 2 BPM"),
    KeyBinding("backspace", "release_tempo", "Let the tempo follow the mood again"),
    KeyBinding("c", "pick('chords')", "Type a chord progression, or follow a MIDI keyboard"),
    _bind_action("i", "prime", "Prime"),
    _bind_action("t", "teach", "Teach"),
    _bind_action("u", "unteach"),
    KeyBinding("m", "toggle_monitor", "Turn the speakers on or off", "Sound"),
    _bind_action("f", "pause", "Freeze"),
    KeyBinding("comma", "seek(-10)", "Go back ten seconds in the video"),
    KeyBinding("full_stop", "seek(10)", "Go forward ten seconds in the video"),
    KeyBinding("v", "pick('source')", "Choose the source: a video, camera, screen or curve"),
    KeyBinding("p", "pick('preset')", "Switch to a preset"),
    KeyBinding("n", "pick('primer')", "Choose the primer"),
    KeyBinding("y", "pick('style')", "Choose the style"),
    KeyBinding("s", "edit_parameters", "Edit the parameters", "Settings"),
    KeyBinding("b", "learn", "Bind a knob, pad or OSC control (MIDI learn)", "Bind"),
    KeyBinding("w", "save", "Save the settings as a preset", "Save"),
    KeyBinding("question_mark", "show_help", "Show the keys", "Help"),
    KeyBinding("q", "quit", "Quit", "Quit"),
]
_NUDGES = {"left": ("valence", -1), "right": ("valence", 1), "down": ("arousal", -1), "up": ("arousal", 1)}
_UNLISTED_BINDINGS = [
    KeyBinding("escape", "cancel", ""),
    *(KeyBinding(key, f"nudge('{axis}', {sign * 0.1})", "") for key, (axis, sign) in _NUDGES.items()),
    *(KeyBinding(f"shift+{key}", f"nudge('{axis}', {sign * 0.5})", "") for key, (axis, sign) in _NUDGES.items()),
    *(KeyBinding(key, f"press_track_key({index})", "") for index, key in enumerate("1234567890")),
]
_KEY_LABELS = {
    "comma": ",",
    "full_stop": ".",
    "question_mark": "?",
    "minus": "-",
    "plus,equals_sign": "+",
    "backspace": "bksp",
}
_ALWAYS_IN_FOOTER = ("space", "x", "a", "m", "s", "question_mark", "q")

BINDINGS: list[BindingType] = [Binding(key.key, f"app.{key.action}") for key in COMMANDS + _UNLISTED_BINDINGS]


def format_key(key: KeyBinding) -> str:
    return _KEY_LABELS.get(key.key, key.key)


def select_footer_keys(column_count: int) -> list[KeyBinding]:
    """Return the footer's keys, dropping optional ones until they fit in `column_count` columns."""
    visible = [key for key in COMMANDS if key.footer]
    optional = [key for key in visible if key.key not in _ALWAYS_IN_FOOTER]
    while optional and sum(len(f" {format_key(key)} {key.footer} ") for key in visible) > column_count:
        visible.remove(optional.pop())
    return visible


def format_help(warnings: list[str]) -> Content:
    rows = [
        ("← → ↑ ↓", "Override the mood (shift: large steps); or drag it"),
        ("1 … 5", "Mute a track; or click M. Click or scroll to set its level"),
        ("6 … 0", "Solo a track; or click S"),
        *((format_key(key), key.help) for key in COMMANDS),
        ("ctrl+p", "Find any command or parameter by name"),
    ]
    lines = [Content.assemble((f"{key:>7}  ", f"bold {VIDEO}"), text) for key, text in rows]
    return Content("\n").join([*(Content.styled(f"{warning}\n", WARNING) for warning in warnings), *lines])
