"""The system's audio backends, such as PulseAudio, ALSA, JACK, Core Audio or WASAPI."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import miniaudio

DeviceList = list[dict[str, Any]]


def iter_backends(
    list_devices: Callable[[miniaudio.Devices], DeviceList],
) -> Iterator[tuple[miniaudio.Backend, DeviceList]]:
    """Yield each working backend with its devices, by priority. miniaudio's own choice can be an ALSA with no cards.

    `list_devices` is `Devices.get_playbacks` or `Devices.get_captures`.
    """
    for backend in sorted(miniaudio.get_enabled_backends(), key=lambda backend: backend.value):
        if backend.name not in ("NULL", "CUSTOM"):
            with suppress(miniaudio.MiniaudioError):
                devices = list_devices(miniaudio.Devices([backend]))
                yield backend, [device for device in devices if not device["name"].startswith("Discard all")]
