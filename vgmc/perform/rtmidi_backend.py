"""RtMidi, through supriya-midi, which no other module imports."""

import ctypes
import math
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any

from vgmc.errors import UserError
from vgmc.perform.routing import strip_port_index

_API_NUMBERS = {"coremidi": 1, "alsa": 2, "jack": 3, "winmm": 4}  # RtMidi's enumeration
_API_ADVICE = {
    "alsa": "Load its sequencer with `sudo modprobe snd-seq`, or use --midi-api jack.",
    "jack": "Start the JACK server, or leave out --midi-api.",
}


def get_alsa_advice() -> str | None:
    """Return installation advice if this is Linux and libasound, which MIDI and audio output need, is missing."""
    try:
        if sys.platform == "linux":
            ctypes.CDLL("libasound.so.2")
    except OSError:
        return "Install ALSA's library: the package libasound2, libasound2t64 or alsa-lib."
    return None


def resolve_api(api: str | None) -> str:
    """Return `api`, or the platform's default if it is None."""
    return api or {"darwin": "coremidi", "win32": "winmm"}.get(sys.platform, "alsa")


class RtMidiPort:
    """One client of the MIDI system, which can list its possible peers and open one port. Failures raise UserError."""

    def __init__(self, api: str, name: str, is_input: bool = False) -> None:
        self.name = name
        previous_threads = _list_threads()
        try:
            self._client = _create_client(api, name, is_input)
            self._client.get_ports()  # supriya-midi detects a missing JACK server only here
        except UserError:
            raise
        except Exception as error:  # RtMidi's errors, and a missing shared library
            advice = get_alsa_advice() if isinstance(error, ImportError) else None
            advice = advice or _API_ADVICE.get(api, "Restart the machine, or install vgmc again.")
            raise UserError(f"There is no {api} MIDI system, so no MIDI ports. {advice}") from error
        self._jack_threads = _list_threads() - previous_threads if api == "jack" else set()
        self._poll_seconds = -math.inf
        self._timestamp_seconds = -math.inf
        if is_input:
            self._client.ignore_types(True, False, False)  # system exclusive only, so that clock messages pass

    @property
    def is_lost(self) -> bool:
        """Whether the JACK server has exited. RtMidi does not report that, but libjack's threads end."""
        return not all(thread.exists() for thread in self._jack_threads)

    def list_peer_names(self) -> list[str]:
        try:
            return self._client.get_ports()
        except Exception as error:  # the library counts the ports and then requests each name
            raise UserError("A MIDI port closed while the ports were being listed. Try again.") from error

    def open(self, index: int | None = None) -> None:
        """Connect to the port at `index` of `list_peer_names`, or create a virtual port if it is None."""
        try:
            if index is None:
                self._client.open_virtual_port(self.name)
            else:
                self._client.open_port(index, self.name)
        except Exception as error:
            raise UserError(f"Cannot open the MIDI port for {self.name}: close the program that uses it.") from error

    def send(self, message: Sequence[int]) -> None:
        with suppress(Exception):  # the peer has just closed
            self._client.send_message(message)

    def receive(self) -> list[tuple[float, tuple[int, ...]]]:
        """Return the pending messages, each with its `time.perf_counter` timestamp.

        It polls, because a callback would block JACK's audio thread on the GIL. RtMidi gives exact intervals between
        messages, and the poll times bound their absolute times."""
        previous_poll_seconds = self._poll_seconds
        self._poll_seconds = time.perf_counter()
        messages = []
        while received := self._client.get_message():
            self._timestamp_seconds += received[1]
            messages.append((self._timestamp_seconds, tuple(received[0])))
        if not messages:
            return []
        if math.isinf(self._timestamp_seconds):
            messages = [(self._poll_seconds, data) for _, data in messages]
        offset_seconds = min(time.perf_counter() - messages[-1][0], max(0.0, previous_poll_seconds - messages[0][0]))
        self._timestamp_seconds = messages[-1][0] + offset_seconds
        return [(seconds + offset_seconds, data) for seconds, data in messages]

    def close(self) -> None:
        with suppress(Exception):  # its device has been unplugged
            self._client.close_port()
        self._client.delete()


def list_ports(api: str | None = None) -> tuple[list[str], list[str]]:
    """Return the names of the ports that vgmc can receive from, and of those that it can send to. None is opened."""
    names = []
    for is_input in (True, False):
        with closing(RtMidiPort(resolve_api(api), "vgmc scan", is_input)) as scanner:
            names.append([strip_port_index(name, resolve_api(api)) for name in scanner.list_peer_names()])
    return names[0], names[1]


def preload_library() -> None:
    """Load RtMidi ahead of the first port. `RtMidiPort` reports any failure."""
    with suppress(ImportError):
        _import_library()


def _list_threads() -> set[Path]:
    return set(Path("/proc/self/task").glob("*"))


@cache
def _import_library() -> Any:
    if sys.platform == "linux":
        # The wheel bundles a libjack that supports only one kind of server. The system's is used if loaded first.
        with suppress(OSError):
            ctypes.CDLL("libjack.so.0", ctypes.RTLD_GLOBAL)
    import supriya_midi

    return supriya_midi


def _create_client(api: str, name: str, is_input: bool) -> Any:
    supriya_midi = _import_library()
    compiled_apis = supriya_midi.get_compiled_apis()
    # Given an API that it was not compiled with, RtMidi would silently fall back to another.
    rtmidi_api = next((compiled for compiled in compiled_apis if compiled == _API_NUMBERS.get(api)), None)
    if rtmidi_api is None:
        choices = " or ".join(choice for choice, number in _API_NUMBERS.items() if number in compiled_apis)
        raise UserError(f"There is no {api} MIDI system on this computer. Use --midi-api {choices}.")
    return (supriya_midi.MidiIn if is_input else supriya_midi.MidiOut)(rtmidi_api, name)
