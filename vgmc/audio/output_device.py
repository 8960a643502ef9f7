"""Audio output through miniaudio."""

import time
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Self

import miniaudio
import numpy as np

from vgmc.audio.backends import iter_backends
from vgmc.audio.soundfont import SAMPLE_RATE
from vgmc.errors import UserError
from vgmc.perform.routing import find_port
from vgmc.perform.rtmidi_backend import get_alsa_advice

_BLOCK_MS = 20
_RESYNC_THRESHOLD_SECONDS = 0.1
_CALLBACK_TIMEOUT_SECONDS = 2.0


def list_output_devices() -> list[str]:
    backends = iter_backends(miniaudio.Devices.get_playbacks)
    return list(dict.fromkeys(device["name"] for _, devices in backends for device in devices))


class OutputDevice:
    """The device whose name matches `query`, or the system's default if it is None."""

    def __init__(self, query: str | None = None) -> None:
        self._last_callback_seconds = time.perf_counter()
        available_names: list[str] = []
        for backend, devices in iter_backends(miniaudio.Devices.get_playbacks):
            names = [device["name"] for device in devices]
            available_names += names
            index = find_port(query, names) if query else None
            if query and index is None:
                continue
            with suppress(miniaudio.MiniaudioError):
                self._device = miniaudio.PlaybackDevice(
                    miniaudio.SampleFormat.FLOAT32,
                    sample_rate=SAMPLE_RATE,
                    buffersize_msec=_BLOCK_MS,
                    device_id=None if index is None else devices[index]["id"],
                    backends=[backend],
                    app_name="vgmc monitor",
                )
                self.name = self._device.backend if index is None else names[index]
                return
        if query and available_names:
            raise UserError(
                f"The monitor cannot open {query!r}. Set monitor_device to one of: {', '.join(available_names)}."
            )
        raise UserError(
            f"The monitor has no sound device. {get_alsa_advice() or 'Plug one in, or set monitor to off.'}"
        )

    def play(self, mix: Callable[[float, int], np.ndarray]) -> None:
        """Start playback. The device's thread calls `mix(seconds, frame_count)` for each block."""
        blocks = self._generate_blocks(mix)
        next(blocks)
        self._last_callback_seconds = time.perf_counter()
        try:
            self._device.start(blocks)
        except miniaudio.MiniaudioError as error:
            raise UserError(f"The monitor cannot start {self.name}. Close the program that uses it.") from error

    def raise_if_lost(self) -> None:
        if time.perf_counter() - self._last_callback_seconds > _CALLBACK_TIMEOUT_SECONDS:
            raise UserError(f"The monitor has lost {self.name}. It plays again when the device is back.")

    def _generate_blocks(self, mix: Callable[[float, int], np.ndarray]) -> Generator[bytes, int]:
        frame_count = yield b""
        seconds = 0.0
        while True:
            # Callbacks are irregular and the device's clock drifts: count frames, and slew toward the system clock.
            self._last_callback_seconds = time.perf_counter()
            error = self._last_callback_seconds - seconds
            seconds += error if abs(error) > _RESYNC_THRESHOLD_SECONDS else error / 100
            block = mix(seconds, frame_count)
            seconds += frame_count / SAMPLE_RATE
            frame_count = yield block.tobytes()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._device.close()
