"""The Windows API calls that the standard library lacks. The module can be imported on any system."""

import ctypes
import threading
import time
from collections.abc import Callable
from typing import Any

_ctypes: Any = ctypes  # its Windows attributes are undeclared on other systems
_CTRL_CLOSE_EVENT = 2
_CLOSE_TIMEOUT_SECONDS = 5.0  # Windows then ends the process
_CURRENT_PROCESS = ctypes.c_void_p(-1)
_BELOW_NORMAL_PRIORITY_CLASS = 0x4000
_console_handlers: list[object] = []  # keeps the callbacks from being collected


def detach_console() -> None:
    """Detach this process from its console, so that it receives no control events."""
    _ctypes.windll.kernel32.FreeConsole()


def is_console(descriptor: int) -> bool:
    """Return whether `descriptor` is a console. `isatty` is also true for NUL, which is a character device."""
    handle = ctypes.c_void_p(_ctypes.cdll.ucrtbase._get_osfhandle(descriptor))
    return bool(_ctypes.windll.kernel32.GetConsoleMode(handle, ctypes.byref(ctypes.c_ulong())))


def handle_console_close(request_exit: Callable[[], None]) -> None:
    """Call `request_exit` when the console closes, and give the main thread time to exit.

    Windows ends the process as soon as the handler returns, which is before a Python signal handler would run."""

    def handle_event(event: int) -> bool:
        if event != _CTRL_CLOSE_EVENT:
            return False
        request_exit()
        time.sleep(_CLOSE_TIMEOUT_SECONDS)
        return True

    _console_handlers.append(_ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_ulong)(handle_event))
    _ctypes.windll.kernel32.SetConsoleCtrlHandler(_console_handlers[-1], True)


def lower_priority_class() -> None:
    _ctypes.windll.kernel32.SetPriorityClass(_CURRENT_PROCESS, _BELOW_NORMAL_PRIORITY_CLASS)


class MidiDeviceWatcher:
    """Sets `has_changed` when the number of MIDI ports changes, so that the player need not poll their names.

    It calls WinMM every `interval_seconds`, on its own thread and without the GIL."""

    def __init__(self, interval_seconds: float) -> None:
        self.has_changed = False
        arguments = (interval_seconds, self._count_ports())
        threading.Thread(target=self._poll_counts, args=arguments, name="midi devices", daemon=True).start()

    def _poll_counts(self, interval_seconds: float, previous_counts: tuple[int, int]) -> None:
        while True:
            time.sleep(interval_seconds)
            if (counts := self._count_ports()) != previous_counts:
                previous_counts = counts
                self.has_changed = True

    @staticmethod
    def _count_ports() -> tuple[int, int]:
        return _ctypes.windll.winmm.midiInGetNumDevs(), _ctypes.windll.winmm.midiOutGetNumDevs()
