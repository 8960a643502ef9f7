"""Opens and reconnects the MIDI ports of a routing, and tracks the active notes on them."""

import time
from collections.abc import Callable, Collection, MutableSequence, Sequence
from itertools import chain
from typing import NamedTuple

from vgmc.errors import UserError
from vgmc.perform.connections import OwnPort
from vgmc.perform.events import MidiEvent
from vgmc.perform.routing import MidiRouting, PortStatus, find_port, format_missing_port_error, strip_port_index
from vgmc.perform.rtmidi_backend import RtMidiPort, resolve_api
from vgmc.perform.sync.midi_clock import STOP
from vgmc.score.notes import SUSTAIN_CC, Track

_PEDAL_KEY = 128  # the sustain pedal is tracked as one more key, so whatever releases notes releases it too
_TRACK_KEY_COUNT = 129
KEY_COUNT = len(Track) * _TRACK_KEY_COUNT
_KEY_OFFSETS = {track: index * _TRACK_KEY_COUNT for index, track in enumerate(Track)}
_ACTIVE_FLAG = 0x80
_NOTE_OFF = 0x80
_NOTE_ON = 0x90
_CONTROL_CHANGE = 0xB0
_PROGRAM_CHANGE = 0xC0
_VOLUME_CC = 7
_ALL_NOTES_OFF_CC = 123


class _PortSpec(NamedTuple):
    name: str
    is_input: bool
    is_virtual: bool


def has_sounding_notes(note_states: Sequence[int]) -> bool:
    """Return whether `note_states`, the array that `Ports` maintains, holds a note that has not been released."""
    return any(state & _ACTIVE_FLAG for state in note_states)


class Ports:
    """`note_states` has one byte per track and pitch: the channel of its last note-on, plus a flag while it is active.
    In shared memory, it lets a restarted player release the notes of a killed one.

    A port that cannot be opened raises nothing: it is reported in `status.errors`."""

    def __init__(
        self,
        routing: MidiRouting,
        note_states: MutableSequence[int],
        create_port: Callable[..., RtMidiPort] = RtMidiPort,
    ) -> None:
        self.routing = routing
        self.status = PortStatus()
        self._note_states = note_states
        self._create_port = create_port
        self._open_ports: dict[_PortSpec, RtMidiPort] = {}
        self._own_ports: dict[_PortSpec, OwnPort] = {}
        self._scanners: dict[bool, RtMidiPort] = {}  # clients that only list ports, by `is_input`
        self._outputs: dict[str, RtMidiPort | None] = {}  # by role
        self._sent_patches: dict[Track, object] = {}  # the port, channel, program and volume last sent
        for key, state in enumerate(note_states):
            note_states[key] = state & ~_ACTIVE_FLAG
        self.reconnect()

    @property
    def clock_port(self) -> RtMidiPort | None:
        return self._outputs.get("clock")

    def configure(self, routing: MidiRouting) -> None:
        """Switch to `routing`. Ports that it shares with the previous one stay open, and keep their connections."""
        previous = self.routing
        self.routing = routing
        is_new_client = (previous.name, resolve_api(previous.api)) != (routing.name, self._api)
        for track, route in previous.routes.items():
            is_remapped = track not in routing.routes or route.notes != routing.routes[track].notes
            if is_new_client or is_remapped or previous.get_port_name(track) != routing.get_port_name(track):
                self.release(track)
        if is_new_client or previous.get_port_name("clock") != routing.get_port_name("clock"):
            self.send_clock((STOP,))  # otherwise its receivers would wait for ticks indefinitely
        if is_new_client:
            self.close()
        self.reconnect()

    def reconnect(self) -> None:
        """Open the missing ports, close those whose peer has disappeared or that are unused, and update `status`."""
        client = next(chain(self._scanners.values(), self._open_ports.values()), None)
        if client and client.is_lost:
            self.close()
        outputs = {role: self._build_spec(role, name, is_input=False) for role, name in self.routing.outputs.items()}
        inputs = [self._build_spec("control", name, is_input=True) for name in (None, *self.routing.inputs)]
        specs = dict.fromkeys([*outputs.values(), *inputs])
        errors = []
        for spec in [spec for spec in self._open_ports if spec not in specs]:
            self._open_ports.pop(spec).close()
        for spec in specs:
            try:
                self._reconnect_port(spec)
            except UserError as error:
                errors.append(str(error))
                if not self._open_ports and not self._scanners:
                    break  # there is no MIDI system
        previous_outputs = self._outputs
        self._outputs = {role: self._open_ports.get(spec) for role, spec in outputs.items()}
        for track in Track:
            if self._outputs.get(track) and not previous_outputs.get(track):
                self._release_stale_notes(track)
        self.send_patches()
        self.status = PortStatus(
            outputs=tuple(spec.name for spec in self._open_ports if not spec.is_input),
            inputs=tuple(spec.name for spec in self._open_ports if spec.is_input),
            errors=tuple(dict.fromkeys(errors)),
            api=self._api,
            own_ports=tuple(self._own_ports[spec] for spec in self._open_ports),
        )

    def initialize_receivers(self, port_names: Collection[str]) -> None:
        """Send note-offs, programs and volumes on the ports in `port_names`, which have gained a connection."""
        for track in Track:
            if (port := self._outputs.get(track)) and port.name in port_names:
                self._release_stale_notes(track)
                self._sent_patches.pop(track, None)
        self.send_patches()

    def send(self, event: MidiEvent) -> None:
        track = event.track
        if (route := self.routing.routes.get(track)) is None:  # the melody track has been removed
            return
        if (event.kind, event.number) == ("control", SUSTAIN_CC):
            self._release_note(track, _PEDAL_KEY)
            if event.value:
                self._note_states[_KEY_OFFSETS[track] + _PEDAL_KEY] = route.channel | _ACTIVE_FLAG
                self._send_message(track, _CONTROL_CHANGE, route.channel, SUSTAIN_CC, event.value)
        elif event.kind == "control":
            self._send_message(track, _CONTROL_CHANGE, route.channel, event.number, event.value)
        elif (pitch := route.notes.get(event.number, event.number)) is not None:
            self._release_note(track, pitch)
            if event.kind == "on":
                self._note_states[_KEY_OFFSETS[track] + pitch] = route.channel | _ACTIVE_FLAG
                self._send_message(track, _NOTE_ON, route.channel, pitch, event.value)

    def send_clock(self, data: Sequence[int]) -> None:
        if port := self.clock_port:
            port.send(data)

    def send_patches(self, force: bool = False) -> None:
        """Send each track's program and volume, where set, if they or the port have changed, or if `force`."""
        for track, route in self.routing.routes.items():
            patch = self._outputs.get(track), route.channel, route.program, route.volume
            if force or patch != self._sent_patches.get(track):
                self._sent_patches[track] = patch
                if route.program is not None:
                    self._send_message(track, _PROGRAM_CHANGE, route.channel, route.program)
                if route.volume is not None:
                    self._send_message(track, _CONTROL_CHANGE, route.channel, _VOLUME_CC, route.volume)

    def release(self, *tracks: Track) -> None:
        """Send a note-off for each active note of `tracks`, and release the pedal. Some synths ignore CC 123."""
        for track in tracks:
            for pitch in range(_TRACK_KEY_COUNT):
                self._release_note(track, pitch)

    def repeat_releases(self) -> None:
        """Send a note-off again for each released pitch of each track."""
        for track in Track:
            self._release_stale_notes(track)

    def panic(self) -> None:
        self.release(*Track)
        for track, route in self.routing.routes.items():
            for controller in (SUSTAIN_CC, _ALL_NOTES_OFF_CC):
                self._send_message(track, _CONTROL_CHANGE, route.channel, controller, 0)

    def receive_timestamped(self) -> list[tuple[float, tuple[int, ...], str]]:
        """Return the time, the bytes and the port name of each pending input message."""
        inputs = ((spec.name, port) for spec, port in self._open_ports.items() if spec.is_input)
        return [(seconds, data, name) for name, port in inputs for seconds, data in port.receive()]

    def close(self) -> None:
        for port in (*self._open_ports.values(), *self._scanners.values()):
            port.close()
        self._open_ports = {}
        self._scanners = {}
        self._outputs = {}

    @property
    def _api(self) -> str:
        return resolve_api(self.routing.api)

    def _release_stale_notes(self, track: Track) -> None:
        """Send a note-off for each inactive pitch of `track` that has ever had a note-on. The receiver may have
        missed it while disconnected, or it may have been lost in a killed player's buffers."""
        for pitch in range(_TRACK_KEY_COUNT):
            if 0 < (channel := self._note_states[_KEY_OFFSETS[track] + pitch]) < _ACTIVE_FLAG:
                self._send_release(track, channel, pitch)

    def _release_note(self, track: Track, pitch: int) -> None:
        key = _KEY_OFFSETS[track] + pitch
        if self._note_states[key] & _ACTIVE_FLAG:
            self._send_release(track, self._note_states[key] ^ _ACTIVE_FLAG, pitch)
            self._note_states[key] ^= _ACTIVE_FLAG

    def _send_release(self, track: Track, channel: int, pitch: int) -> None:
        if pitch == _PEDAL_KEY:
            self._send_message(track, _CONTROL_CHANGE, channel, SUSTAIN_CC, 0)
        else:
            self._send_message(track, _NOTE_OFF, channel, pitch, 0)

    def _send_message(self, track: Track, status: int, channel: int, *data: int) -> None:
        if port := self._outputs.get(track):
            port.send((status | channel - 1, *data))

    def _build_spec(self, role: str, peer_name: str | None, *, is_input: bool) -> _PortSpec:
        """Describe the existing port `peer_name`, or vgmc's own port for `role` if it is None."""
        is_virtual = not peer_name and self._api != "winmm"
        return _PortSpec(peer_name or self.routing.get_own_port_name(role), is_input, is_virtual)

    def _reconnect_port(self, spec: _PortSpec) -> None:
        name, is_input, is_virtual = spec
        peer_names = [] if is_virtual else self._list_peer_names(is_input)
        index = find_port(name, peer_names)
        if not is_virtual and index is None:
            if spec in self._open_ports:
                self._open_ports.pop(spec).close()
            if is_input and name == self.routing.get_own_port_name("control") and name not in self.routing.inputs:
                return  # on Windows it is optional, and the user may not have created it
            available_names = [strip_port_index(peer_name, self._api) for peer_name in peer_names if peer_name]
            raise UserError(
                format_missing_port_error(
                    name, is_input=is_input, routing=self.routing, api=self._api, available_names=available_names
                )
            )
        if spec in self._open_ports:
            return
        label = name if is_virtual else f"{self.routing.name} {'from' if is_input else 'to'} {name.replace(':', ' ')}"
        port = self._create_port(self._api, label[:48], is_input)
        try:
            port.open(index)
        except UserError:
            port.close()
            raise
        self._open_ports[spec] = port
        self._own_ports[spec] = OwnPort(
            name=port.name, is_input=is_input, is_virtual=is_virtual, opened_seconds=time.perf_counter()
        )

    def _list_peer_names(self, is_input: bool) -> list[str]:
        """Return the system's port names. vgmc's own are blanked, because connecting to one is a feedback loop."""
        if is_input not in self._scanners:
            self._scanners[is_input] = self._create_port(self._api, f"{self.routing.name} scan", is_input)
        own_names = {port.name for port in self._open_ports.values()}
        names = self._scanners[is_input].list_peer_names()
        return ["" if name.partition(":")[0] in own_names else name for name in names]
