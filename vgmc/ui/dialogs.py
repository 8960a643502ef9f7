"""Modal dialogs. They display plain text, never markup."""

import re
from collections.abc import Callable, Mapping
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, Label, OptionList
from textual.widgets.option_list import Option

from vgmc.errors import UserError
from vgmc.ui.theme import MUTED, VIDEO

_MAX_ROW_COUNT = 500
_MAX_NAME_WIDTH = 40


def unquote_path(text: str) -> str:
    """Remove the quotes or escapes that a terminal adds to a dropped file."""
    text = text.strip().strip("'\"")
    return re.sub(r"\\(\W)", r"\1", text) if text.startswith("/") else text


class Dialog[Result](ModalScreen[Result]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss"), Binding("ctrl+c", "app.quit", priority=True)]

    def create_box(self, title: str, key_hint: str) -> Vertical:
        box = Vertical(classes="dialog")
        box.border_title = Content(title)
        box.border_subtitle = Content(key_hint)
        return box


class PickerDialog(Dialog[None]):
    """A filterable list of `choices` (name to description) that also takes free text.

    It stays open and shows the error if `accept` raises UserError.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move_cursor(-1)"),
        Binding("down", "move_cursor(1)"),
        Binding("tab", "complete"),
    ]

    def __init__(
        self, title: str, hint: str, choices: Mapping[str, str], accept: Callable[[str], object], current: str = ""
    ) -> None:
        super().__init__()
        self._title = title
        self._hint = hint
        self._choices = choices
        self._accept = accept
        self._current = current
        self._matches: list[str] = []
        self._name_width = 0

    def compose(self) -> ComposeResult:
        with self.create_box(
            self._title, "enter chooses · tab edits · esc closes" if self._choices else "enter · esc closes"
        ):
            yield Input(placeholder=self._hint, compact=True)
            yield Label(classes="error", markup=False)
            yield OptionList(compact=True)

    def on_mount(self) -> None:
        self.query_one(OptionList).can_focus = False
        self._filter_choices("")

    def _find_matches(self, query: str) -> list[str]:
        return [name for name in self._choices if query.lower() in name.lower()]

    def _format_choice(self, choice: str) -> tuple[str, str]:
        """Return the name and the description to display for `choice`."""
        return choice, self._choices[choice]

    def _is_listing(self, query: str) -> bool:
        """Whether `query` only lists choices, so that the cursor starts on one. Otherwise enter submits `query`."""
        return not query

    def _list_completions(self, query: str) -> list[str]:
        completions = [name for name in self._matches if name.lower().startswith(query.lower())]
        return completions[:1] if query[:1].isalpha() else []

    def _format_row(self, choice: str) -> Content:
        name, description = self._format_choice(choice)
        colour = VIDEO if choice == self._current else ""
        return Content.assemble((f"{name:{self._name_width}}", colour), (f"  {description}", MUTED))

    def _filter_choices(self, query: str) -> None:
        self._matches = names = self._find_matches(query)[:_MAX_ROW_COUNT]
        self._name_width = min(_MAX_NAME_WIDTH, max((len(self._format_choice(name)[0]) for name in names), default=0))
        options = self.query_one(OptionList)
        options.set_options(Option(self._format_row(name)) for name in names)
        options.display = bool(names)
        if names and self._is_listing(query):
            options.highlighted = names.index(self._current) if self._current in names else 0

    def on_input_changed(self, event: Input.Changed) -> None:
        self._filter_choices(event.value.strip())

    def action_move_cursor(self, row_count: int) -> None:
        options = self.query_one(OptionList)
        (options.action_cursor_down if row_count > 0 else options.action_cursor_up)()

    def action_complete(self) -> None:
        if self._matches:
            input_field = self.query_one(Input)
            input_field.value = self._matches[self.query_one(OptionList).highlighted or 0]
            input_field.action_end()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if (row := self.query_one(OptionList).highlighted) is not None:
            self._submit(self._matches[row])
        else:
            query = unquote_path(event.value)
            self._submit(query, *self._list_completions(query))  # literal text first, so 8 is not completed to 80

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._submit(self._matches[event.option_index])

    def _submit(self, *candidates: str) -> None:
        error_label = self.query_one(Label)
        for text in candidates:
            try:
                self._accept(text)
            except UserError as error:
                error_label.update(str(error))
            else:
                self.dismiss()
                return
        error_label.display = True


class ConfirmDialog(Dialog[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "dismiss(True)"), Binding("n", "dismiss(False)")]

    def __init__(self, title: str, question: str) -> None:
        super().__init__(name=title)
        self._title = title
        self._question = question

    def compose(self) -> ComposeResult:
        with self.create_box(self._title, "y for yes · n for no"):
            yield Label(self._question, markup=False)


class TextDialog(Dialog[None]):
    def __init__(self, title: str, content: Content) -> None:
        super().__init__()
        self._title = title
        self._content = content

    def compose(self) -> ComposeResult:
        with self.create_box(self._title, "↑ ↓ scroll · esc closes"), VerticalScroll():
            yield Label(self._content)
