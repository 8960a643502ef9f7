"""The engine's side of external sync: OSC transport, Ableton Link, and the tempo that the composer is given."""

import time
from collections.abc import Callable
from dataclasses import replace

from vgmc.compose.protocol import ComposeRequest
from vgmc.control.commands import TransportUpdate
from vgmc.perform.events import Position
from vgmc.perform.sync.ableton_link import AbletonLink
from vgmc.perform.sync.transport import SyncStatus, TransportSample
from vgmc.score.notes import Metre
from vgmc.settings.parameters import Settings

_MIN_TEMPO_CHANGE = 0.005  # relative; a smaller change does not justify recomposing
_MIN_COMPOSER_BPM = 30.0
_MAX_COMPOSER_BPM = 300.0
_STOPPED_BAR_SECONDS = 2.0
_OSC_TIMEOUT_SECONDS = 1.5


class ExternalTempo:
    """The sync source's tempo and metre, for the composer. The tempo changes at most once per bar."""

    def __init__(self) -> None:
        self._bpm: float | None = None
        self._metre: Metre | None = None
        self._last_change_bar: tuple[bool, int] | None = None

    def update(self, status: SyncStatus | None, position: Position) -> bool:
        """Follow `status`, and return whether the tempo or the metre has changed."""
        previous_values = self._bpm, self._metre
        status = status or SyncStatus()
        bar_number = position.bar_number if position.bar else position.beat // 4
        bar = position.running, int(bar_number if position.running else position.seconds // _STOPPED_BAR_SECONDS)
        bpm = status.bpm and min(_MAX_COMPOSER_BPM, max(_MIN_COMPOSER_BPM, status.bpm))
        self._metre = status.metre
        if bpm is None:
            self._bpm = None
        elif bar != self._last_change_bar and (self._bpm is None or abs(bpm / self._bpm - 1) > _MIN_TEMPO_CHANGE):
            self._bpm = bpm
            self._last_change_bar = bar
        return previous_values != (self._bpm, self._metre)

    def apply(self, request: ComposeRequest) -> ComposeRequest:
        return replace(request, bpm=self._bpm or request.bpm, metre=self._metre or request.metre)


class SyncController:
    """Passes `/vgmc/transport` and Link to `send_sample`. MIDI clock reaches the player directly."""

    def __init__(self, send_sample: Callable[[TransportSample], None]) -> None:
        self._send_sample = send_sample
        self._sync = "internal"
        self._instance_name = ""
        self._link: AbletonLink | None = None
        self._osc_sample: TransportSample | None = None

    def configure(self, settings: Settings, new_link: AbletonLink | None) -> None:
        """`new_link` is required when `settings.sync` changes to `link`."""
        self._instance_name = settings.name
        if settings.sync != self._sync:
            self.close()
            self._sync = settings.sync
            self._link = new_link
            self._osc_sample = None

    def handle_transport_update(self, update: TransportUpdate, received_seconds: float) -> None:
        self._osc_sample = TransportSample(
            seconds=received_seconds, beat=update.beat, bpm=update.bpm, playing=update.playing, metre=update.metre
        )
        if self._sync == "osc":
            self._send_sample(self._osc_sample)

    def poll_link(self, position: Position) -> None:
        if self._link:
            self._send_sample(self._link.read_transport(position.bar.metre.beats if position.bar else 4.0))

    def start_link(self) -> None:
        if self._link:
            self._link.play()

    def get_warning(self, status: SyncStatus | None) -> str | None:
        state = status and status.state
        sample = self._osc_sample
        has_timed_out = sample is None or (
            sample.playing and time.perf_counter() - sample.seconds > _OSC_TIMEOUT_SECONDS
        )
        match self._sync:
            case "midi" if state == "absent":
                port_name = f"{self._instance_name} Control"
                return f"No MIDI clock is arriving. Have the DAW send clock to {port_name}, and press its play."
            case "midi" if state == "unstarted":
                return "MIDI clock is arriving, but no start. Start the DAW again, or press play here on a downbeat."
            case "osc" if has_timed_out:
                return "No /vgmc/transport is arriving. Check the DAW's device and its port, or set sync to internal."
            case "link" if self._link and state == "stopped" and not self._link.has_played:
                return "Link is stopped. Turn on Start Stop Sync in the DAW and press its play, or press play here."
        return None

    def close(self) -> None:
        if self._link:
            self._link.close()
