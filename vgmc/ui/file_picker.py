"""A picker for a path parameter, which also browses directories."""

import asyncio
import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from textual.widgets import Input, OptionList
from textual.worker import WorkType

from vgmc.errors import UserError
from vgmc.files import expand_home
from vgmc.ui.dialogs import PickerDialog, unquote_path

_MAX_ENTRY_COUNT = 5000
_DESCRIBED_ROW_COUNT = 14  # on either side of the cursor
_SEPARATORS = re.escape("/" + os.sep)


def list_directory(directory: str, suffixes: Collection[str]) -> list[str]:
    """Return the subdirectories of `directory`, each ending in a slash, and then its files with one of `suffixes`.

    Hidden entries are omitted. The result is empty if the directory cannot be read."""
    entries = []
    with suppress(OSError, ValueError, RuntimeError), os.scandir(expand_home(directory or ".")) as scanner:
        for entry in islice(scanner, _MAX_ENTRY_COUNT):
            if entry.name.startswith("."):
                continue
            if entry.is_dir():
                entries.append(f"{entry.name}/")
            elif Path(entry.name).suffix.lower() in suffixes:
                entries.append(entry.name)
    return sorted(entries, key=lambda name: (not name.endswith("/"), name.casefold()))


def _is_directory(text: str) -> bool:
    with suppress(RuntimeError):  # the home directory is unknown
        return bool(text) and expand_home(text).is_dir()
    return False


def _split_directory(text: str) -> tuple[str, str]:
    """Split `text` after its last separator."""
    name = re.split(f"[{_SEPARATORS}]", text)[-1]
    return text.removesuffix(name), name


class FilePickerDialog(PickerDialog):
    """Lists `choices` and the working directory, or the directory that has been typed. Choosing a directory opens it.

    `describe_choice` may be slow and may raise UserError. It runs in a thread, for the rows near the cursor."""

    def __init__(
        self,
        title: str,
        hint: str,
        choices: Mapping[str, str],
        accept: Callable[[str], object],
        current: str = "",
        *,
        suffixes: Collection[str],
        describe_choice: Callable[[str], str] | None = None,
    ) -> None:
        super().__init__(title, hint, choices, accept, current)
        self._suffixes = suffixes
        self._describe_choice = describe_choice
        self._descriptions = dict(choices) | {"../": "parent directory", "~/": "home directory"}
        self._directory = ""
        self._entries = list_directory("", suffixes)

    def _find_matches(self, query: str) -> list[str]:
        directory, name = _split_directory(unquote_path(query))
        if directory != self._directory:
            self._directory = directory
            self._entries = list_directory(directory, self._suffixes)
        if directory:
            entries = ["../", *self._entries] if _is_directory(directory) else []
        else:
            entries = list(dict.fromkeys([*self._choices, "../", "~/", *self._entries]))
        return [directory + entry for entry in entries if name.lower() in entry.lower()]

    def _format_choice(self, choice: str) -> tuple[str, str]:
        return choice.removeprefix(self._directory), self._descriptions.get(choice, "")

    def _is_listing(self, query: str) -> bool:
        return not _split_directory(query)[1]

    def _list_completions(self, query: str) -> list[str]:
        return [choice for choice in self._matches if choice.lower().startswith(query.lower())][:1]

    def _submit(self, *candidates: str) -> None:
        directory = next(filter(_is_directory, candidates), None)
        if directory is None or candidates[0] in self._choices:
            super()._submit(*candidates)
            return
        directory = os.path.normpath(expand_home(directory) if ".." in directory else directory)
        input_field = self.query_one(Input)
        input_field.value = "" if directory == "." else directory.rstrip("/" + os.sep) + "/"
        input_field.action_end()

    def _filter_choices(self, query: str) -> None:
        super()._filter_choices(query)
        self._start_describing()

    def on_option_list_option_highlighted(self) -> None:
        self._start_describing()

    def _start_describing(self) -> None:
        if self._describe_choice:
            describe_rows: WorkType[None] = self._describe_nearby_rows
            self.run_worker(describe_rows, exclusive=True)

    async def _describe_nearby_rows(self) -> None:
        options = self.query_one(OptionList)
        matches = self._matches
        cursor = options.highlighted or 0
        rows = range(max(0, cursor - _DESCRIBED_ROW_COUNT), min(len(matches), cursor + _DESCRIBED_ROW_COUNT + 1))
        for row in sorted(rows, key=lambda row: abs(row - cursor)):
            choice = matches[row]
            if self._describe_choice is None or choice.endswith("/") or self._descriptions.get(choice):
                continue
            try:
                self._descriptions[choice] = await asyncio.to_thread(self._describe_choice, choice)
            except UserError:
                self._descriptions[choice] = "unusable: enter shows why"
            if matches is self._matches:
                options.replace_option_prompt_at_index(row, self._format_row(choice))
