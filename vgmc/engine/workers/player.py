"""The player process: it sends each MIDI message at its due time, and owns every note-off."""

import gc
import heapq
import math
import os
import signal
import sys
import time
from collections.abc import MutableSequence
from contextlib import suppress
from ctypes import c_bool
from itertools import count
from typing import assert_never

from vgmc.engine.workers.channel import WorkerChannel
from vgmc.engine.workers.messages import (
    ForceChord,
    Hit,
    Panic,
    Play,
    PlayerInit,
    PlayerReport,
    PlayerRequest,
    PlayerResponse,
    PortsConnected,
    Stop,
)
from vgmc.engine.workers.patchbay import REMOVAL_TIMEOUT_SECONDS
from vgmc.mood.types import Mood
from vgmc.perform.events import Event, MidiEvent, Position
from vgmc.perform.ports import Ports
from vgmc.perform.routing import MidiRouting, PortStatus
from vgmc.perform.rtmidi_backend import preload_library
from vgmc.perform.sequencer import Sequencer, SequencerConfig
from vgmc.perform.sync.follower import SyncConfig, SyncFollower
from vgmc.perform.sync.midi_clock import STOP, MidiClockSender
from vgmc.perform.sync.transport import SyncStatus, TransportSample
from vgmc.perform.timeline import ScheduledPassage
from vgmc.score.notes import Track
from vgmc.windows import MidiDeviceWatcher

# The sequencer runs this far ahead of the ports, to cover the overshoot of a wait on a pipe. A sleep covers the rest.
_LEAD_SECONDS = 0.02 if sys.platform == "win32" else 0.003
_POLL_SECONDS = 0.01  # for the MIDI inputs
_START_POLL_SECONDS = 0.003  # while a start is awaited, which makes the downbeat this late
_MAX_IDLE_SECONDS = 0.05  # between iterations on the internal clock; an external one is followed at every poll
_STALL_SECONDS = 0.1
_PORT_SCAN_SECONDS = 0.2  # between checks for ports that have appeared or vanished
_RECONNECT_SECONDS = 1.0  # while a port is missing
_MIN_SYSTEM_STATUS = 0xF0  # messages from here up, such as the clock, belong to no channel
_MIN_GAP_SECONDS = 0.02  # ports are reconnected only if no event is due this soon
_DRAIN_SECONDS = 0.06  # JACK takes messages once a period


type PlayerChannel = WorkerChannel[PlayerInit, PlayerRequest, PlayerResponse]


class Player:
    def __init__(self, channel: PlayerChannel, init: PlayerInit, note_states: MutableSequence[int]) -> None:
        self._channel = channel
        self._device_watcher = MidiDeviceWatcher(_PORT_SCAN_SECONDS) if sys.platform == "win32" else None
        self._ports = Ports(init.routing, note_states)
        self._iteration_seconds = self._reconnect_seconds = time.perf_counter()
        self._sequencer = Sequencer(
            init.sequencer_config, init.seed, init.mood, init.position.extrapolate(self._iteration_seconds)
        )
        self._follower = SyncFollower(self._sequencer, init.sync_config, init.position)
        self._clock = MidiClockSender()
        self._clock_port = self._ports.clock_port
        # (due time, sequence number, event or clock message)
        self._output_heap: list[tuple[float, int, MidiEvent | tuple[int, ...]]] = []
        self._sequence_numbers = count()
        self._last_due_seconds = dict.fromkeys(Track, 0.0)
        self._port_status: PortStatus | None = None
        self._reported_state: tuple[bool, SyncStatus | None] | None = None
        self.pending_signal: str | None = None

    def run(self) -> None:
        try:
            self._play_until_stopped()
        except KeyboardInterrupt:
            # A frozen player is interrupted as it resumes, perhaps while it is already releasing its notes, and JACK
            # can drop what it sends in its first cycles.
            self._ports.release(*Track)
            time.sleep(2 * _DRAIN_SECONDS)
            self._ports.repeat_releases()
            time.sleep(_DRAIN_SECONDS)
            raise
        finally:
            self._ports.close()

    def _play_until_stopped(self) -> None:
        try:
            while self.pending_signal in (None, "SIGTSTP"):
                self._run_iteration()
                if self.pending_signal == "SIGTSTP":
                    self._suspend()
        finally:
            self._sequencer.stop()
            self._ports.release(*Track)
            self._ports.send_clock((STOP,))
            self._channel.send(
                PlayerReport(
                    position=self._sequencer.position,
                    sync_status=self._follower.status,
                    events=self._sequencer.advance(0.0),
                )
            )
            time.sleep(_DRAIN_SECONDS)

    def _suspend(self) -> None:
        self.pending_signal = None
        self._handle_request(Panic())
        time.sleep(_DRAIN_SECONDS)
        if sys.platform != "win32":
            os.kill(os.getpid(), signal.SIGSTOP)

    def _run_iteration(self) -> None:
        previous_position = self._sequencer.position
        requests, midi_input = self._wait_for_input(previous_position)
        now_seconds = time.perf_counter()
        if now_seconds - self._iteration_seconds > _STALL_SECONDS:
            self._sequencer.handle_stall(now_seconds - self._iteration_seconds)
        self._iteration_seconds = now_seconds
        horizon_seconds = now_seconds + _LEAD_SECONDS
        events = self._advance_sequencer(horizon_seconds)
        for request in requests:
            self._handle_request(request)
            # The MIDI clock must stop, even if a Play follows at once.
            if isinstance(request, Stop) or request is requests[-1]:
                events += self._advance_sequencer(horizon_seconds)
        position = self._sequencer.position
        sync_status = self._follower.status
        if position.running and not previous_position.running:
            self._ports.send_patches(force=True)  # for an instrument that was connected while stopped
        self._enqueue_events(events)
        lateness_seconds = self._send_until(horizon_seconds)
        if events or lateness_seconds or midi_input or (position.running, sync_status) != self._reported_state:
            self._reported_state = position.running, sync_status
            self._channel.send(
                PlayerReport(
                    position=position,
                    sync_status=sync_status,
                    events=events,
                    lateness_seconds=lateness_seconds,
                    midi_input=midi_input,
                )
            )
        self._reconnect_ports(now_seconds)

    def _wait_for_input(self, position: Position) -> tuple[list[PlayerRequest], list[tuple[int, ...]]]:
        """Return the requests and the MIDI channel messages, once there are any or the next event is nearly due."""
        due_seconds = min(
            self._sequencer.next_seconds,
            self._clock.get_next_seconds(position),
            *(entry[0] for entry in self._output_heap[:1]),
        )
        poll_seconds = _START_POLL_SECONDS if self._follower.is_waiting_for_clock else _POLL_SECONDS
        idle_seconds = poll_seconds if self._follower.status else _MAX_IDLE_SECONDS
        deadline_seconds = min(due_seconds - _LEAD_SECONDS, time.perf_counter() + idle_seconds)
        while True:
            requests = self._channel.receive(min(poll_seconds, deadline_seconds - time.perf_counter()))
            midi_input = self._read_midi_input()
            if requests or midi_input or time.perf_counter() >= deadline_seconds:
                return requests, midi_input

    def _read_midi_input(self) -> list[tuple[int, ...]]:
        """Pass system messages to the sync follower, and return the channel messages."""
        midi_input = []
        for seconds, data, port in self._ports.receive_timestamped():
            if data[0] >= _MIN_SYSTEM_STATUS:
                self._follower.clock.handle_message(seconds, data, port)
            else:
                midi_input.append(data)
        return midi_input

    def _advance_sequencer(self, horizon_seconds: float) -> list[Event]:
        self._follower.update(horizon_seconds)
        events = self._sequencer.advance(horizon_seconds)
        if self._ports.clock_port is not self._clock_port:  # it must be sent the song position
            self._clock = MidiClockSender()
            self._clock_port = self._ports.clock_port
        is_clock_enabled = self._clock_port is not None and self._follower.status is None
        for seconds, data in self._clock.advance(self._sequencer.position, is_clock_enabled):
            heapq.heappush(
                self._output_heap,
                (seconds + self._ports.routing.base_delay_seconds, next(self._sequence_numbers), data),
            )
        return events

    def _handle_request(self, request: PlayerRequest) -> None:
        match request:
            case ScheduledPassage():
                self._sequencer.schedule(request)
            case Mood():
                self._sequencer.set_mood(request)
            case SequencerConfig():
                self._sequencer.configure(request)
            case MidiRouting():
                self._ports.configure(request)
            case SyncConfig():
                self._follower.configure(request)
            case TransportSample():
                self._follower.transport.add_sample(request)
            case PortsConnected(port_names):
                self._ports.initialize_receivers(port_names)
                if self._clock_port and self._clock_port.name in port_names:
                    self._clock.request_position()
            case Play():
                self._follower.play()
            case Stop():
                self._follower.stop()
            case ForceChord(chord, beat):
                self._sequencer.force_chord(chord, beat)
            case Hit(has_drums):
                self._sequencer.play_hit(has_drums=has_drums)
            case Panic():
                self._sequencer.panic()
                self._output_heap = sorted(entry for entry in self._output_heap if not isinstance(entry[2], MidiEvent))
                self._ports.panic()
            case _:
                assert_never(request)

    def _enqueue_events(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, MidiEvent):
                # Keep each track in order: a shortened delay must not move a note-off before its note-on.
                due_seconds = max(
                    self._last_due_seconds[event.track],
                    event.seconds + self._ports.routing.get_delay_seconds(event.track),
                )
                self._last_due_seconds[event.track] = due_seconds
                heapq.heappush(self._output_heap, (due_seconds, next(self._sequence_numbers), event))

    def _send_until(self, horizon_seconds: float) -> list[float]:
        lateness_seconds = []
        while self._output_heap and self._output_heap[0][0] <= horizon_seconds:
            due_seconds, _, message = heapq.heappop(self._output_heap)
            if (wait_seconds := due_seconds - time.perf_counter()) > 0:
                time.sleep(wait_seconds)
            if not isinstance(message, MidiEvent):
                self._ports.send_clock(message)
                continue
            if message.kind != "control":
                lateness_seconds.append(time.perf_counter() - due_seconds)
            self._ports.send(message)
        return lateness_seconds

    def _reconnect_ports(self, now_seconds: float) -> None:
        interval_seconds = _PORT_SCAN_SECONDS
        if self._ports.status.errors:
            interval_seconds = _RECONNECT_SECONDS
        elif self._device_watcher and not self._device_watcher.has_changed:
            interval_seconds = math.inf
        if (
            now_seconds - self._reconnect_seconds > interval_seconds
            and self._sequencer.next_seconds - now_seconds > _MIN_GAP_SECONDS
        ):
            self._reconnect_seconds = now_seconds
            if self._device_watcher:
                self._device_watcher.has_changed = False
            self._ports.reconnect()
        if self._ports.status != self._port_status:
            self._port_status = self._ports.status
            self._channel.send(self._port_status)


def main(channel: PlayerChannel, note_states: MutableSequence[int], has_stale_ports: c_bool) -> None:
    preload_library()
    if sys.platform == "linux":
        # Before the ports open, which shortens a restart on a busy machine. Their threads do not inherit it.
        with suppress(OSError):  # allowed to members of the audio group, as for any DAW
            os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(5))
    init = channel.receive_init()
    deadline_seconds = time.perf_counter() + REMOVAL_TIMEOUT_SECONDS
    while has_stale_ports.value and time.perf_counter() < deadline_seconds:
        time.sleep(_START_POLL_SECONDS)
    player = Player(channel, init, note_states)
    # A service manager and Ctrl-Z each signal every process at once.
    for name in ("SIGTERM", "SIGTSTP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _: setattr(player, "pending_signal", signal.Signals(number).name))
    gc.freeze()
    player.run()
