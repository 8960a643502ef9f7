"""The Textual application: it displays a running engine and forwards the user's input to it."""

import asyncio
import gc
import sys
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from textual.app import App, SystemCommand
from textual.filter import LineFilter
from textual.pilot import Pilot
from textual.screen import Screen

from vgmc.control.osc_receiver import get_localhost_advice
from vgmc.engine.engine import Engine
from vgmc.engine.parameter_choices import FILE_SUFFIXES, describe_primer, list_parameter_choices
from vgmc.errors import UserError
from vgmc.redaction import strip_urls
from vgmc.score.notes import DEFAULT_TRACKS
from vgmc.settings.mappings import ACTIONS
from vgmc.settings.parameters import PARAMETERS, TEMPO_RANGE
from vgmc.settings.presets import PresetExistsError, describe_presets, list_preset_names
from vgmc.settings.value_types import BooleanType, ChoiceType
from vgmc.ui import key_bindings
from vgmc.ui.dialogs import ConfirmDialog, PickerDialog, TextDialog
from vgmc.ui.file_picker import FilePickerDialog
from vgmc.ui.main_screen import MainScreen
from vgmc.ui.parameter_editor import ParameterEditor
from vgmc.ui.terminal import ControlCharacterFilter, is_terminal_closed, redirect_native_stderr
from vgmc.ui.theme import THEME
from vgmc.ui.widgets.messages import ActionRequested, ParameterChangeRequested

FRAMES_PER_SECOND = 8
_PREVIEW_SIZE = (128, 72)
_PRIMER_PARAMETERS = ("primer", "theme")
_CONTROL_FILTER = ControlCharacterFilter()


class VgmcApp(App[None]):
    CSS_PATH = "app.tcss"
    TITLE = "vgmc"

    def __init__(self, engine: Engine, clock: Callable[[], float] = time.perf_counter) -> None:
        super().__init__()
        self.engine = engine
        self.main_screen = MainScreen()
        self._clock = clock
        self._last_notice_number = -1
        self.animation_level = "none"
        self.register_theme(THEME)
        self.theme = THEME.name

    def get_default_screen(self) -> Screen[None]:
        return self.main_screen

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), _CONTROL_FILTER]

    def on_ready(self) -> None:
        self.engine.set_thumbnail_size(_PREVIEW_SIZE)
        self.set_interval(1 / FRAMES_PER_SECOND, self.refresh_state)
        self.refresh_state()

    def refresh_state(self) -> None:
        if not self.is_running:  # the timer can fire during shutdown, after the screens have been removed
            return
        if self.engine.should_exit:
            self.exit()
            return
        state = self.engine.state
        self.main_screen.show_state(state, self._clock())
        for notice in state.notices:
            if notice.number > self._last_notice_number:
                self._last_notice_number = notice.number
                self._show_message(notice.text, notice.is_error)

    def _show_message(self, text: str, is_error: bool = False) -> None:
        self.notify(text, severity="error" if is_error else "information", timeout=8 if is_error else 4, markup=False)

    @contextmanager
    def _catch_user_errors(self) -> Generator[Engine]:
        """Yield the engine. A UserError raised in the block is displayed, and the application continues."""
        try:
            yield self.engine
        except UserError as error:
            self._show_message(str(error), is_error=True)
        self.refresh_state()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for key in key_bindings.COMMANDS:
            name = key.action.removeprefix("run('").removesuffix("')")
            title = f"{name.capitalize()}: {key.help}" if name != key.action else key.help
            yield SystemCommand(title, f"Key: {key_bindings.format_key(key)}", partial(self.run_action, key.action))
        for name, parameter in PARAMETERS.items():
            yield SystemCommand(f"Set {name}", parameter.help, partial(self.action_pick, name), discover=False)

    def on_parameter_change_requested(self, message: ParameterChangeRequested) -> None:
        with self._catch_user_errors() as engine:
            engine.update(message.values)

    def on_action_requested(self, message: ActionRequested) -> None:
        self.action_run(message.action, message.argument)

    def action_run(self, action: str, argument: str | None = None) -> None:
        with self._catch_user_errors() as engine:
            engine.do(action, argument)

    def action_toggle_playback(self) -> None:
        state = self.engine.state
        self.action_run("stop" if state.playing and not state.is_waiting else "play")

    def action_cancel(self) -> None:
        self.main_screen.track_command = None
        self.engine.learn(None)

    def action_choose_track(self, command: str) -> None:
        """Make the next number key apply `command`, hold or vary, to its track. Repeating the command cancels it."""
        self.main_screen.track_command = None if command == self.main_screen.track_command else command
        self.refresh_state()

    def action_press_track_key(self, key_index: int) -> None:
        """Handle the number key at `key_index` in the keyboard's row: the chosen command, or else mute or solo."""
        command = self.main_screen.track_command
        self.main_screen.track_command = None
        tracks = self.engine.state.settings.active_tracks
        if command is None:
            group_index, track_index = divmod(key_index, len(DEFAULT_TRACKS))
            self.action_toggle_parameter(f"tracks.{tracks[track_index]}.{('mute', 'solo')[group_index]}")
        elif key_index < len(tracks) and command == "vary":
            self.action_run("vary", tracks[key_index])
        elif key_index < len(tracks):
            self.action_toggle_parameter(f"tracks.{tracks[key_index]}.{command}")

    def action_nudge_tempo(self, step_bpm: float) -> None:
        with self._catch_user_errors() as engine:
            state = engine.state
            if (sync := state.settings.sync) != "internal":
                raise UserError(f"The tempo follows the clock source while sync is {sync}.")
            engine.set("tempo", TEMPO_RANGE.clip(round((state.settings.tempo or state.position.bpm) + step_bpm)))

    def action_release_tempo(self) -> None:
        with self._catch_user_errors() as engine:
            engine.set("tempo", None)

    def action_nudge(self, axis: str, step: float) -> None:
        with self._catch_user_errors() as engine:
            state = engine.state
            manual = state.settings.get(axis)
            start = getattr(state.mood.expression, axis) if manual is None else manual
            engine.set(axis, min(1.0, max(-1.0, round(start + step, 2))))

    def action_toggle_parameter(self, name: str) -> None:
        with self._catch_user_errors() as engine:
            engine.set(name, not engine.state.settings.get(name))

    def action_toggle_monitor(self) -> None:
        with self._catch_user_errors() as engine:
            engine.set("monitor", not engine.state.monitoring)

    def action_seek(self, seconds: float) -> None:
        with self._catch_user_errors() as engine:
            engine.seek(max(0.0, engine.state.source.seconds + seconds))

    async def action_pick(self, name: str) -> None:
        state = self.engine.state
        if name == "preset":
            hint = "A name, a file or a directory"
            current = state.preset or "default"
            self.push_screen(PickerDialog("Preset", hint, describe_presets(), self.engine.load_preset, current))
            return
        parameter = PARAMETERS[name]
        current = state.settings.format_value(name)
        value_type = parameter.value_type
        fixed_choices = value_type.choices if isinstance(value_type, ChoiceType | BooleanType) else ()
        discovered_choices = await asyncio.to_thread(list_parameter_choices, name, state.settings)
        choices = dict.fromkeys([*parameter.keywords, *fixed_choices], "") | discovered_choices
        if current == strip_urls(current):
            choices.setdefault(current, "" if name in _PRIMER_PARAMETERS else "current")
        arguments = (name, parameter.describe(), choices, partial(self.engine.set, name), current)
        if name in _PRIMER_PARAMETERS:
            choices |= dict.fromkeys(parameter.keywords, f"no {name}")
        if name in FILE_SUFFIXES:
            describe_choice = describe_primer if name in _PRIMER_PARAMETERS else None
            self.push_screen(
                FilePickerDialog(*arguments, suffixes=FILE_SUFFIXES[name], describe_choice=describe_choice)
            )
        else:
            self.push_screen(PickerDialog(*arguments))

    def action_edit_parameters(self) -> None:
        self.push_screen(ParameterEditor(self.engine, lambda name: self.call_next(self.action_pick, name)))

    def action_learn(self) -> None:
        targets = {"va": "Both axes, from an OSC pad"}
        targets |= {name: parameter.help for name, parameter in PARAMETERS.items() if not parameter.is_device_setting}
        targets |= ACTIONS | {f"preset {name}": "Switch to this preset" for name in list_preset_names()}
        settings = self.engine.state.settings
        targets |= {f"vary {track}": "Vary this track alone" for track in settings.active_tracks}
        for mapping in settings.mappings:
            targets[mapping.target] = f"bound to {mapping.control}"
        self.push_screen(PickerDialog("Bind a control to", "A parameter or an action", targets, self.engine.learn))

    def action_save(self) -> None:
        self.push_screen(PickerDialog("Save as a preset", "A name", {}, self._save_preset))

    def _save_preset(self, name: str, overwrite: bool = False) -> None:
        try:
            self._show_message(f"Saved in {self.engine.save_preset(name, overwrite).parent}")
        except PresetExistsError:
            question = ConfirmDialog("Save", f"There is already a preset named {name}. Replace it?")
            self.call_next(self.push_screen, question, partial(self._overwrite_preset, name))

    def _overwrite_preset(self, name: str, is_confirmed: bool | None) -> None:
        with self._catch_user_errors():
            if is_confirmed:
                self._save_preset(name, overwrite=True)

    def action_show_help(self) -> None:
        state = self.engine.state
        advice = state.osc_in and get_localhost_advice(state.osc_in)
        self.push_screen(TextDialog("Help", key_bindings.format_help([*state.warnings, *([advice] if advice else [])])))

    async def action_quit(self) -> None:
        state = self.engine.state
        text = "The music is playing. Stop it and quit?" if state.playing else ""
        if count := state.unsaved_example_count:
            text = f"Unsaved taught examples: {count}. Save them as a new preset and quit?"
        if not text or (isinstance(self.screen, ConfirmDialog) and self.screen.name == "Quit"):
            self.exit()
        else:
            question = ConfirmDialog("Quit", text)
            self.push_screen(question, lambda is_confirmed: self.exit() if is_confirmed else None)

    def action_help_quit(self) -> None:
        """Handle ctrl+c like `q`: ask for confirmation, and quit if it is pressed again."""
        self.call_next(self.action_quit)


async def _watch_terminal(pilot: Pilot[object]) -> None:
    _tune_garbage_collector()
    while pilot.app.is_running and not is_terminal_closed():
        await asyncio.sleep(0.25)
    if pilot.app.is_running:
        pilot.app.exit()


def _tune_garbage_collector() -> None:
    """Shorten collection pauses, which stop the engine's threads too.

    Existing objects are frozen, the young generation is collected often, and the oldest only every few minutes.
    """
    gc.collect()
    gc.freeze()
    gc.set_threshold(700, 3, 300)


def run_app(engine: Engine) -> None:
    """Display the started `engine` until the user quits, the engine finishes or the terminal closes."""
    app = VgmcApp(engine)
    thresholds = gc.get_threshold()
    with redirect_native_stderr():
        app.run(auto_pilot=_watch_terminal)
    gc.unfreeze()
    gc.set_threshold(*thresholds)
    if app.return_code and not is_terminal_closed():
        sys.exit(app.return_code)
