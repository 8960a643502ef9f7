"""The text front end: prints the engine's messages, and returns when its source ends."""

import sys
import time
from contextlib import suppress

from vgmc.control.osc_receiver import get_localhost_advice
from vgmc.engine.engine import Engine
from vgmc.engine.state import EngineState
from vgmc.redaction import sanitize_text


class StatusPrinter:
    """Prints each notice once, and each warning when it becomes active."""

    def __init__(self) -> None:
        self._last_notice_number = 0
        self._active_lines: set[str] = set()

    def collect_new_messages(self, state: EngineState) -> list[tuple[str, bool]]:
        """Return `(text, is_error)` for each message in `state` that is new since the previous call."""
        lines = [(notice.text, notice.is_error) for notice in state.notices if notice.number > self._last_notice_number]
        ports = {"out": state.ports.outputs, "in": state.ports.inputs}
        port_lines = [f"MIDI {direction}: {', '.join(names)}." for direction, names in ports.items() if names]
        warnings = [*state.warnings, *([f"OSC: {state.osc_error}"] if state.osc_error else [])]
        lines += [(line, line in warnings) for line in (*port_lines, *warnings) if line not in self._active_lines]
        self._last_notice_number = state.notices[-1].number if state.notices else 0
        self._active_lines = {*port_lines, *warnings}
        return lines

    def print_new_messages(self, state: EngineState) -> None:
        for line in self.collect_new_messages(state):
            print_message(*line)


def print_message(text: str, is_error: bool = False) -> None:
    single_line = sanitize_text(text.replace("\n", " "))
    with suppress(OSError):  # playback continues after the terminal closes
        print(
            f"vgmc: {single_line}" if is_error else single_line, file=sys.stderr if is_error else sys.stdout, flush=True
        )


def run_headless(engine: Engine, printer: StatusPrinter) -> None:
    state = engine.state
    print_message(f"Playing {state.source.label} with seed {state.seed}. Ctrl-C stops.")
    if not state.playing:
        print_message("Paused: send /vgmc/do/play to begin.")
    print_message(f"OSC out: {', '.join(map(str, state.settings.osc_out)) or 'off'}. OSC in: {state.osc_in or 'off'}.")
    if state.osc_in and (advice := get_localhost_advice(state.osc_in)):
        print_message(advice)
    while not engine.should_exit and not (state.source.ended and not state.playing and not state.source.paused):
        time.sleep(0.1)
        printer.print_new_messages(state := engine.state)
