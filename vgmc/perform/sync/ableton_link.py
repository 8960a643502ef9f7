"""Ableton Link, through aalink: the optional extra `link`."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from vgmc.errors import UserError
from vgmc.installation import get_extra_advice
from vgmc.perform.sync.transport import TransportSample

# The older of two Link sessions keeps its tempo, but the choice is random if their ages are within 1 s.
_JOIN_DELAY_SECONDS = 1.3


class AbletonLink:
    """A Link peer that never sets the tempo. Once enabled, it announces itself on the local network."""

    def __init__(self, bpm: float) -> None:
        import asyncio

        try:
            from aalink import Link
        except ImportError as error:
            advice = get_extra_advice("link")
            raise UserError(f"Setting sync to link needs aalink, from the link extra. {advice}") from error

        async def create_link() -> Any:
            return Link(bpm)

        # Link must be constructed inside an event loop, and the caller may be running its own.
        with ThreadPoolExecutor(1) as executor:
            self._link = executor.submit(asyncio.run, create_link()).result()
        self._link.start_stop_sync_enabled = True
        self._join_seconds = time.perf_counter() + _JOIN_DELAY_SECONDS
        self.has_played = False

    def read_transport(self, bar_beats: float) -> TransportSample:
        """Return the session's position. Link aligns bars of `bar_beats` beats, but transmits no metre."""
        link = self._link
        if not link.enabled and time.perf_counter() > self._join_seconds:
            link.enabled = True
        if link.quantum != bar_beats:
            link.quantum = bar_beats
        sample = TransportSample(time.perf_counter(), link.beat, link.tempo, link.playing)
        self.has_played |= sample.playing
        return sample

    def play(self) -> None:
        """Start the transport, and that of any peer that has Start Stop Sync enabled."""
        self._link.playing = True

    def close(self) -> None:
        self._link.enabled = False
