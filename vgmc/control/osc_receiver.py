"""Receives and decodes OSC, using only the value parsers of python-osc.

Its dispatcher waits for future bundles, lets `/*` fire every handler and answers senders; its message reader takes
a missing float for 0.0; and its bundle reader never returns from an element of negative size.
"""

import math
import socket
import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal, NamedTuple

from pythonosc.parsing import osc_types

from vgmc.errors import UserError
from vgmc.redaction import redact_secrets
from vgmc.settings.value_types import DEFAULT_OSC_IN, Address

_BUNDLE_HEADER = b"#bundle\0"
_MAX_MESSAGES_PER_RECEIVE = 5000  # bounds the time that a flood takes from the caller
_MAX_DECODED_COUNT = 200
_BUFFER_BYTES = 2**20  # a full buffer drops the newest message, and Windows starts with 64 kB
_CONSTANTS = {"T": 1, "F": 0}
_READERS: dict[str, Callable[[bytes, int], tuple[Any, int]]] = {
    "i": osc_types.get_int,
    "h": osc_types.get_int64,
    "f": osc_types.get_float,
    "d": osc_types.get_double,
    "s": osc_types.get_string,
    "S": osc_types.get_string,
}


class OscMessage(NamedTuple):
    address: str
    arguments: tuple[float | str, ...] = ()

    def __str__(self) -> str:
        argument_text = " ".join(value if isinstance(value, str) else f"{value:.3g}" for value in self.arguments[:8])
        return "".join(filter(str.isprintable, redact_secrets(f"{self.address} {argument_text}"[:400])[:120])).strip()


def decode(*datagrams: bytes) -> list[OscMessage]:
    """Return the valid messages in `datagrams`. Bundles' time tags are ignored, since the sender's clock may differ."""
    elements = [element for datagram in datagrams for element in _split_bundle(datagram)]
    return [message for element in _limit_elements(elements) if (message := _parse_message(element))]


def _split_bundle(datagram: bytes, depth: int = 0) -> Iterator[bytes]:
    if not datagram.startswith(_BUNDLE_HEADER):
        yield datagram
        return
    index = len(_BUNDLE_HEADER) + 8
    while index < len(datagram) and depth < 8:
        end = index + 4 + int.from_bytes(datagram[index : index + 4])
        yield from _split_bundle(datagram[index + 4 : end], depth + 1)
        index = end


def _limit_elements(elements: list[bytes]) -> list[bytes]:
    """Above `_MAX_DECODED_COUNT`, keep the newest two elements per address: a button's press and release.

    Decoding a whole flood would make a busy machine fall behind until the socket dropped the newest messages.
    """
    if len(elements) <= _MAX_DECODED_COUNT:
        return elements
    kept_elements = []
    counts = Counter[bytes]()
    for element in reversed(elements):
        address = element.partition(b"\0")[0]
        if counts[address] < 2:
            counts[address] += 1
            kept_elements.append(element)
    return kept_elements[:_MAX_DECODED_COUNT][::-1]


def _parse_message(data: bytes) -> OscMessage | None:
    arguments: list[float | str] = []
    try:
        address, index = osc_types.get_string(data, 0)
        tags, index = osc_types.get_string(data, index) if index < len(data) else (",", index)
        for tag in tags[1:]:
            if tag in _CONSTANTS:
                arguments.append(_CONSTANTS[tag])
            elif tag not in "NI[]":
                value, index = _READERS[tag](data, index)
                arguments.append(value)
    except osc_types.ParseError, UnicodeDecodeError, KeyError:
        return None
    is_finite = all(isinstance(value, str) or math.isfinite(value) for value in arguments)
    is_valid = is_finite and index <= len(data) and address.startswith("/") and tags.startswith(",")
    return OscMessage(address, tuple(arguments)) if is_valid else None


class OscReceiver:
    """A non-blocking socket for `select` or `multiprocessing.connection.wait`. It never sends."""

    def __init__(self, address: Address, replaces: OscReceiver | None = None) -> None:
        """Bind to `address`, or raise UserError. `replaces` stays open, even if it has the same port number."""
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        overlapping = [self.socket, replaces.socket] if replaces and replaces.address.port == address.port else []
        try:
            with _allow_address_reuse(overlapping):
                self.socket.bind(address)
        except (OSError, TypeError) as error:  # a host name that cannot be encoded is a TypeError
            self.socket.close()
            raise UserError(
                f"Cannot listen for OSC on {address}: {getattr(error, 'strerror', error)}. "
                "Close the program that has that port, or give another with --osc-in."
            ) from None
        with suppress(OSError):
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
        self.socket.setblocking(False)
        self.address: Address = Address(*self.socket.getsockname())

    def fileno(self) -> int:
        return self.socket.fileno()

    def receive(self) -> list[OscMessage]:
        """Return the pending messages, without blocking."""
        datagrams = []
        message_budget = _MAX_MESSAGES_PER_RECEIVE
        with suppress(OSError):
            while message_budget > 0:
                datagrams.append(self.socket.recv(2**16))
                message_budget -= 1 + len(datagrams[-1]) // 32  # a bundle may hold thousands of messages
        return decode(*datagrams)

    def close(self) -> None:
        self.socket.close()


@contextmanager
def _allow_address_reuse(sockets: list[socket.socket]) -> Generator[None]:
    """Let `sockets` bind to overlapping addresses, such as 127.0.0.1 and 0.0.0.0 with one port, within the block.

    Windows allows that by default, and there SO_REUSEADDR would take the port from another program."""
    sockets = [] if sys.platform == "win32" else sockets
    for udp_socket in sockets:
        udp_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        yield
    finally:
        for udp_socket in sockets:
            udp_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)


def open_receiver(
    setting: Address | Literal["auto", "off"], current: OscReceiver | None = None
) -> tuple[OscReceiver | None, str | None]:
    """Return the receiver for `setting` and a warning. `current`, the receiver in use, is never closed here.

    An unavailable address raises UserError, unless it is the default and there is no `current` receiver to keep."""
    if setting == "off":
        return None, None
    address = setting if isinstance(setting, Address) else DEFAULT_OSC_IN
    if current and current.address == address:
        return current, None
    try:
        return OscReceiver(address, replaces=current), None
    except UserError as error:
        if current or setting != "auto":
            raise
        return None, str(error)


def get_localhost_advice(address: Address) -> str | None:
    """Return how to accept OSC from other devices, or None if `address` already does."""
    if not address.host.startswith("127."):
        return None
    return f"OSC is received from this machine only. For a tablet, start with --osc-in 0.0.0.0:{address.port}."
