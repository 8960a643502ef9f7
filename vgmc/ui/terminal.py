"""Protects the screen from native libraries' output, control characters and a closed terminal."""

import io
import os
import sys
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

from rich.cells import cell_len
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

from vgmc.engine.logs import open_worker_log
from vgmc.redaction import CONTROL_CHARACTERS

_STDOUT = 1
_STDERR = 2


class _TerminalWriter(io.FileIO):
    def write(self, data: Any) -> int:
        """Ignore OSError: it would end Textual's writer thread, and the application would block on that thread."""
        try:
            return super().write(data)
        except OSError:
            return len(data)


class ControlCharacterFilter(LineFilter):
    """Removes control characters from a widget's lines, which Textual would pass to the terminal. Widths are kept."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [
            Segment(CONTROL_CHARACTERS.sub(lambda match: "?" * cell_len(match[0]), text), style, control)
            for text, style, control in segments
        ]


def is_terminal_closed() -> bool:
    return not os.isatty(_STDOUT)


@contextmanager
def redirect_native_stderr() -> Generator[None]:
    """Send file descriptor 2, which ALSA and FFmpeg write to, to the log, and `sys.stderr` to the terminal.

    Textual draws on `sys.stderr`.
    """
    streams: Any = sys
    previous_streams = sys.stderr, sys.__stderr__
    with (
        open_worker_log() as log,
        os.fdopen(os.dup(_STDERR), "wb") as original,
        io.TextIOWrapper(io.BufferedWriter(_TerminalWriter(os.dup(_STDOUT), "w")), "utf-8", "replace") as terminal,
    ):
        streams.stderr = streams.__stderr__ = terminal
        os.dup2(log.fileno(), _STDERR)
        try:
            yield
        finally:
            os.dup2(original.fileno(), _STDERR)
            streams.stderr, streams.__stderr__ = previous_streams
