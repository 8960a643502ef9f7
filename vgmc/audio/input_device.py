"""Audio input through miniaudio."""

from array import array
from collections.abc import Callable, Generator
from contextlib import suppress

import miniaudio
import numpy as np

from vgmc.audio.backends import iter_backends
from vgmc.errors import UserError
from vgmc.perform.routing import find_port

_BLOCK_MS = 50
_CHANNEL_COUNT = 2  # miniaudio's JACK backend refuses 1 on a stereo interface


def list_input_devices() -> list[str]:
    backends = iter_backends(miniaudio.Devices.get_captures)
    return list(dict.fromkeys(device["name"] for _, devices in backends for device in devices))


def start_capture(query: str, sample_rate: int, on_samples: Callable[[np.ndarray], None]) -> miniaudio.CaptureDevice:
    """Start the input device whose name matches `query`, or raise UserError. There is no default device.

    `on_samples` receives mono float32 blocks, on the device's thread.
    """

    def receive_blocks() -> Generator[None, array[float]]:
        while True:
            on_samples(np.frombuffer((yield), np.float32).reshape(-1, _CHANNEL_COUNT).mean(axis=1))

    available_names: list[str] = []
    for backend, devices in iter_backends(miniaudio.Devices.get_captures):
        names = [device["name"] for device in devices]
        available_names += names
        if (index := find_port(query, names)) is None:
            continue
        with suppress(miniaudio.MiniaudioError):
            device = miniaudio.CaptureDevice(
                miniaudio.SampleFormat.FLOAT32,
                nchannels=_CHANNEL_COUNT,
                sample_rate=sample_rate,
                buffersize_msec=_BLOCK_MS,
                device_id=devices[index]["id"],
                backends=[backend],
                app_name="vgmc audio",
            )
            receiver = receive_blocks()
            next(receiver)
            device.start(receiver)
            return device
    advice = f"Set audio to off, or to one of: {', '.join(available_names)}." if available_names else "None was found."
    raise UserError(f"Cannot open the audio input {query!r}. {advice}")
