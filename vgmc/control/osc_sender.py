"""The outgoing OSC addresses. The caller decides when each is sent."""

import socket
from collections.abc import Iterable
from contextlib import suppress

from pythonosc.parsing import osc_types

from vgmc.errors import UserError
from vgmc.mood.types import Mood
from vgmc.redaction import strip_urls
from vgmc.settings.parameters import PARAMETERS, Settings
from vgmc.settings.value_types import Address, NumberType


class OscSender:
    """Sends to every target without blocking, and ignores unreachable ones."""

    def __init__(self, targets: Iterable[Address]) -> None:
        self._targets = [_resolve_host(target) for target in targets]
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        self._socket.setblocking(False)

    def send(self, address: str, *arguments: float | str) -> None:
        type_tags = ","
        payload = b""
        for argument in arguments:
            type_tag, data = _encode_argument(argument)
            type_tags += type_tag
            payload += data
        datagram = osc_types.write_string(address) + osc_types.write_string(type_tags) + payload
        for target in self._targets:
            with suppress(OSError):
                self._socket.sendto(datagram, target)

    def send_mood(self, mood: Mood) -> None:
        """Send the smoothed `mood`, including the override."""
        valence = float(mood.valence)
        arousal = float(mood.arousal)
        self.send("/vgmc/va", valence, arousal)
        self.send("/vgmc/valence", valence)
        self.send("/vgmc/arousal", arousal)
        self.send("/vgmc/norm/valence", (valence + 1) / 2)
        self.send("/vgmc/norm/arousal", (arousal + 1) / 2)

    def send_video(self, mood: Mood, motion: float, sound: float) -> None:
        self.send("/vgmc/video/va", float(mood.valence), float(mood.arousal))
        self.send("/vgmc/motion", float(motion))
        self.send("/vgmc/sound", float(sound))

    def send_change(self, mood: Mood) -> None:
        self.send("/vgmc/change", float(mood.valence), float(mood.arousal))

    def send_beat(self, bar: int, beat: int) -> None:
        """`bar` and `beat` count from 1."""
        self.send("/vgmc/beat", int(bar), int(beat))

    def send_tempo(self, bpm: float) -> None:
        self.send("/vgmc/tempo", float(bpm))

    def send_chord(self, symbol: str) -> None:
        self.send("/vgmc/chord", symbol)

    def send_note(self, track: str, pitch: int, velocity: int) -> None:
        self.send("/vgmc/note", str(track), int(pitch), int(velocity))

    def send_state(self, settings: Settings, previous_settings: Settings | None = None) -> None:
        """Send each parameter that differs from `previous_settings`, or all of them if that is None."""
        for name in PARAMETERS if previous_settings is None else settings.get_differences(previous_settings):
            self.send(f"/vgmc/state/{name.replace('.', '/')}", _build_state_argument(settings, name))

    def send_presets(self, names: Iterable[str]) -> None:
        self.send("/vgmc/presets", *names)

    def send_status(self, playing: bool, warning: str | None = None) -> None:
        """Send 1 or 0 for `playing`, then `warning` or `ok`."""
        self.send("/vgmc/status", int(playing), warning or "ok")

    def close(self) -> None:
        self._socket.close()


def _encode_argument(argument: float | str) -> tuple[str, bytes]:
    """Return the type tag and the bytes of `argument`. python-osc's builder would also parse each message it builds."""
    if isinstance(argument, str):
        # A file's name can hold bytes that are not UTF-8.
        return "s", osc_types.write_string(argument.encode(errors="replace").decode())
    if isinstance(argument, int):
        return (
            ("i", osc_types.write_int(argument))
            if argument.bit_length() < 32
            else ("h", osc_types.write_int64(argument))
        )
    return "f", osc_types.write_float(argument)


def _resolve_host(target: Address) -> Address:
    """Resolve the host name once, since `sendto` would do so for every message."""
    try:
        return Address(socket.gethostbyname(target.host), target.port)
    except OSError, UnicodeError:
        raise UserError(
            f"Cannot send OSC to {target}: there is no such host. Check it, or give its IP address."
        ) from None


def _build_state_argument(settings: Settings, name: str) -> float | str:
    value = settings.get(name)
    value_type = PARAMETERS[name].value_type
    if isinstance(value, bool):
        return int(value)
    if isinstance(value_type, NumberType) and value is not None:
        return int(value) if value_type.is_integer else float(value)
    return strip_urls(settings.format_value(name))
