"""A searchable list of all parameters under headings, at the side of the main screen."""

import math
from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Input, Label, OptionList
from textual.widgets.option_list import Option

from vgmc.engine.engine import Engine
from vgmc.errors import UserError
from vgmc.redaction import strip_urls
from vgmc.settings.parameters import PARAMETERS, Parameter
from vgmc.settings.value_types import BooleanType, ChoiceType, NumberType
from vgmc.ui.dialogs import Dialog
from vgmc.ui.parameter_groups import build_parameter_groups
from vgmc.ui.theme import ERROR, MUTED, TEXT, VALENCE, VIDEO


def step_value(parameter: Parameter, value: object, step_count: int, start: float) -> object:
    """Return `value` moved by `step_count` steps. A number that is None (`auto` or `unset`) becomes `start`."""
    value_type = parameter.value_type
    if isinstance(value_type, BooleanType):
        return not value
    if isinstance(value_type, ChoiceType):
        index = value_type.choices.index(value) + step_count if isinstance(value, str) else 0
        return value_type.choices[index % len(value_type.choices)]
    if not isinstance(value_type, NumberType):
        raise UserError("Press enter to type a value for this parameter.")
    span = value_type.maximum - value_type.minimum
    step_size = 1 if value_type.is_integer or span > 50 else 0.25 if span > 5 else 0.05
    return value_type.clip(value + step_count * step_size if isinstance(value, int | float) else start)


class ParameterEditor(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move_cursor(-1)"),
        Binding("down", "move_cursor(1)"),
        Binding("pageup", "move_cursor(-10)"),
        Binding("pagedown", "move_cursor(10)"),
        Binding("left", "step(-1)", priority=True),
        Binding("right", "step(1)", priority=True),
        Binding("delete", "reset", priority=True),
    ]

    def __init__(self, engine: Engine, open_picker: Callable[[str], None]) -> None:
        super().__init__()
        self._engine = engine
        self._open_picker = open_picker
        self._settings = engine.state.settings
        self._labels: dict[str, str] = {}  # of the listed parameters, by name
        self._options = OptionList(compact=True)
        self._help = Label(id="help")
        self._options.can_focus = False

    def compose(self) -> ComposeResult:
        with self.create_box("Settings", "← → step · enter type · del reset · esc"):
            yield Input(placeholder="Type to find a parameter", compact=True)
            yield self._options
            yield self._help

    def on_mount(self) -> None:
        self._rebuild_options()
        self.set_interval(0.25, self._refresh_values)

    def _format_row(self, name: str) -> Content:
        parameter = PARAMETERS[name]
        value = self._settings.get(name)
        text = strip_urls(parameter.format(value))
        if isinstance(parameter.value_type, NumberType) and value is not None:
            text = f"{text} {parameter.value_type.unit}"
        style = MUTED if value == parameter.default else f"bold {VIDEO}"
        return Content.assemble((f" {self._labels[name]:25}", TEXT), (text, style))

    def _rebuild_options(self) -> None:
        """List the parameters that match the query under their headings, with the cursor on the best match."""
        words = self.query_one(Input).value.lower().split()
        self._labels = {}
        options = []
        for heading, labels in build_parameter_groups(self._settings).items():
            matches = {
                name: label
                for name, label in labels.items()
                if all(word in f"{name} {label} {heading} {PARAMETERS[name].help}".lower() for word in words)
            }
            self._labels |= matches
            options += [Option(Content.styled(heading, f"bold {VALENCE}"), disabled=True)] if matches else []
            options += [Option(self._format_row(name), name) for name in matches]
        self._options.set_options(options)

        def rank_match(name: str) -> tuple[bool, ...]:
            texts = (name, self._labels[name].lower())
            return " ".join(words) in texts, *(all(word in text for word in words) for text in texts)

        if self._labels:
            self._select(max(self._labels, key=rank_match))

    def _select(self, name: str) -> None:
        self._options.highlighted = self._options.get_option_index(name)
        if self._options.highlighted == 1:
            self._options.scroll_home(animate=False)  # so that the first heading is visible

    def _refresh_values(self) -> None:
        """Update the rows whose values have changed, including changes by OSC or MIDI."""
        previous_settings = self._settings
        self._settings = self._engine.state.settings
        if previous_settings.active_tracks != self._settings.active_tracks:
            parameter = self._selected_parameter
            self._rebuild_options()
            if parameter and parameter.name in self._labels:
                self._select(parameter.name)
        elif previous_settings != self._settings:
            for name in self._settings.get_differences(previous_settings).keys() & self._labels:
                self._options.replace_option_prompt(name, self._format_row(name))

    @property
    def _selected_parameter(self) -> Parameter | None:
        option = self._options.highlighted_option
        return PARAMETERS[option.id] if option and option.id else None

    def on_input_changed(self) -> None:
        self._rebuild_options()

    def on_option_list_option_highlighted(self) -> None:
        if parameter := self._selected_parameter:
            self._help.update(
                Content.assemble(f"{parameter.help}.\n", (f"{parameter.name}: {parameter.describe()}", MUTED))
            )

    def on_input_submitted(self) -> None:
        if parameter := self._selected_parameter:
            self._open_picker(parameter.name)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if event.option.id:
            self._open_picker(event.option.id)

    def action_move_cursor(self, row_count: int) -> None:
        if parameter := self._selected_parameter:
            names = list(self._labels)
            self._select(names[min(len(names) - 1, max(0, names.index(parameter.name) + row_count))])

    def action_step(self, step_count: int) -> None:
        state = self._engine.state
        start = {"tempo": math.floor(state.position.bpm), "seed": state.seed}
        self._set_selected(
            lambda parameter: step_value(
                parameter, state.settings.get(parameter.name), step_count, start.get(parameter.name, 0)
            )
        )

    def action_reset(self) -> None:
        self._set_selected(lambda parameter: parameter.default)

    def _set_selected(self, compute_value: Callable[[Parameter], object]) -> None:
        try:
            if parameter := self._selected_parameter:
                self._engine.set(parameter.name, compute_value(parameter))
        except UserError as error:
            self._help.update(Content.styled(str(error), ERROR))
        self._refresh_values()
