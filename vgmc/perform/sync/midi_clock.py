"""Receives and sends MIDI clock."""

import math
from collections.abc import Sequence
from dataclasses import replace

from vgmc.perform.events import Position
from vgmc.perform.sync.clock_estimator import TICKS_PER_QUARTER, ClockEstimator
from vgmc.perform.sync.transport import SyncStatus, TransportSample

POSITION = 0xF2
CLOCK = 0xF8
START = 0xFA
CONTINUE = 0xFB
STOP = 0xFC
_TICKS_PER_SIXTEENTH = 6
_SONG_POSITION_COUNT = 2**14
_TIMEOUT_SECONDS = 0.5
_LOOP_RESTART_SECONDS = 0.02  # a DAW that loops sends stop, position and continue within this time
_START_ADVANCE_SECONDS = 0.001  # between a start and its first tick, as the MIDI specification requires


class MidiClockReceiver:
    """Follows one port at a time, because keyboards often send a clock of their own."""

    def __init__(self, sample: TransportSample | None = None) -> None:
        """`sample` is the position of a song that is already playing, if one is to be resumed."""
        self.sample = sample
        self._estimator = ClockEstimator(sample.bpm if sample else None)
        self._port_name: str | None = None
        self._is_running = sample.playing if sample else None  # None until a start or stop is received
        self._is_relocated = False
        self._next_tick = 0
        self._last_message_seconds = self._stop_seconds = -math.inf

    def get_status(self, seconds: float) -> SyncStatus:
        bpm = self._estimator.steady_bpm
        if self._is_running is False:
            return SyncStatus("stopped", bpm)
        if seconds - self._last_message_seconds > _TIMEOUT_SECONDS:
            return SyncStatus("absent", bpm)
        if self._is_running is None:
            return SyncStatus("unstarted", bpm)
        return SyncStatus("playing" if self.sample and self.sample.playing else "stopped", bpm)

    def handle_message(self, seconds: float, data: Sequence[int], port_name: str = "") -> None:
        status = data[0]
        has_timed_out = seconds - self._last_message_seconds > _TIMEOUT_SECONDS
        if status not in (POSITION, CLOCK, START, CONTINUE, STOP):
            return
        if self._port_name not in (None, port_name):
            can_switch_port = has_timed_out or not self._is_running
            if not (can_switch_port and status in (POSITION, START, CONTINUE)):
                return
            self._estimator = ClockEstimator()
        self._port_name = port_name
        self._last_message_seconds = seconds
        if status == CLOCK:
            self._handle_tick(seconds, has_timed_out)
        elif status == POSITION and len(data) == 3:
            self._next_tick = _TICKS_PER_SIXTEENTH * (data[1] | data[2] << 7)
            self._is_relocated = True
        elif status == STOP:
            self._stop_seconds = seconds if self.sample and self.sample.playing else self._stop_seconds
            self._is_running = False
            self.sample = self.sample and replace(self.sample, playing=False)
        elif status in (START, CONTINUE):
            self._is_running = self._is_relocated = True
            self._next_tick = 0 if status == START else self._next_tick
            if self.sample and (has_timed_out or not self.sample.playing):
                self.sample = replace(self.sample, playing=seconds - self._stop_seconds < _LOOP_RESTART_SECONDS)

    def force_start(self, seconds: float) -> None:
        """Treat the next tick as a downbeat, if the sender has sent neither start nor stop."""
        if self.get_status(seconds).state == "unstarted":
            self._is_running = True

    def _handle_tick(self, seconds: float, has_timed_out: bool) -> None:
        if has_timed_out and self.sample and self.sample.playing and not self._is_relocated:
            # The song kept playing while the cable was unplugged or the player was restarting.
            steady_sample = replace(self.sample, bpm=self._estimator.steady_bpm or self.sample.bpm)
            self._next_tick = round(steady_sample.get_beat_at(seconds) * TICKS_PER_QUARTER)
        self._estimator.add_tick(seconds, self._is_relocated)
        if self._is_running:
            self.sample = TransportSample(
                self._estimator.seconds, self._next_tick / TICKS_PER_QUARTER, self._estimator.bpm, playing=True
            )
            self._next_tick = self._next_tick + 1
            self._is_relocated = False


class MidiClockSender:
    """Generates clock messages from the sequencer's position. It ticks only during playback."""

    def __init__(self) -> None:
        self._next_tick: int | None = None
        self._is_position_requested = False

    def request_position(self) -> None:
        """Send stop, song position and continue before the next sixteenth, which starts a newly connected receiver.
        No tick is skipped, so receivers that are already running keep their phase."""
        self._is_position_requested = True

    def get_next_seconds(self, position: Position) -> float:
        if self._next_tick is None:
            return math.inf
        return position.seconds + (self._next_tick / TICKS_PER_QUARTER - position.beat) * 60 / position.bpm

    def advance(self, position: Position, is_enabled: bool = True) -> list[tuple[float, tuple[int, ...]]]:
        """Return the time and bytes of each message up to `position`. If not `is_enabled`, the clock stops."""
        messages: list[tuple[float, tuple[int, ...]]] = []
        is_running = is_enabled and position.running
        if self._next_tick is not None and not is_running:
            self._next_tick = None
            messages.append((position.seconds, (STOP,)))
        elif self._next_tick is None and is_running:
            self._next_tick = _TICKS_PER_SIXTEENTH * math.ceil(4 * position.beat - 1e-6)
            self._is_position_requested = False
            start_messages = _build_start_messages(self._next_tick, position)
            messages += [(self.get_next_seconds(position) - _START_ADVANCE_SECONDS, data) for data in start_messages]
        while (
            self._next_tick is not None and (tick_seconds := self.get_next_seconds(position)) <= position.seconds + 1e-9
        ):
            if self._is_position_requested and self._next_tick % _TICKS_PER_SIXTEENTH == 0:
                self._is_position_requested = False
                restart_messages = [(STOP,), *_build_start_messages(self._next_tick, position)]
                messages += [(tick_seconds - _START_ADVANCE_SECONDS, data) for data in restart_messages]
            messages.append((tick_seconds, (CLOCK,)))
            self._next_tick += 1
        return messages


def _build_start_messages(tick: int, position: Position) -> list[tuple[int, ...]]:
    """Return the messages that start a receiver at `tick`, which lies on a sixteenth."""
    sixteenth = tick // _TICKS_PER_SIXTEENTH
    bar_sixteenths = round(4 * position.bar.metre.beats) if position.bar else 16
    high, low = divmod(sixteenth % (_SONG_POSITION_COUNT // bar_sixteenths * bar_sixteenths), 128)
    return [(POSITION, low, high), (CONTINUE,)] if sixteenth else [(START,)]
