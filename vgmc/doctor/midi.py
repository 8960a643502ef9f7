"""Checks that the MIDI ports open and form no feedback loop, and plays test notes."""

import time
from contextlib import closing
from itertools import count

from vgmc.doctor.results import CheckResult, CheckResults
from vgmc.perform.events import MidiEvent
from vgmc.perform.ports import KEY_COUNT, Ports
from vgmc.perform.routing import MidiRouting
from vgmc.perform.rtmidi_backend import list_ports, resolve_api
from vgmc.perform.sync.ableton_link import AbletonLink
from vgmc.pipeline.configs import build_midi_routing, build_sequencer_config
from vgmc.score.notes import Track
from vgmc.settings.parameters import Settings

# The probe is an undefined controller, which instruments ignore and DAWs pass on. Its value identifies the track,
# because a DAW may change the channel.
_CONTROL_CHANGE = 0xB0
_PROBE_CC = 119
_PROBE_VALUES = {track: 101 + index for index, track in enumerate(Track)}
_TEST_PITCHES = dict(zip(Track, (38, 60, 67, 36, 64, 72), strict=True))
_PROBE_SECONDS = 0.1
_NOTE_SECONDS = 0.4
_POLL_INTERVAL_SECONDS = 0.01


def check_midi(settings: Settings, play_notes: bool = False, duration_seconds: float = 1.0) -> CheckResults:
    """Probe the tracks in complete rounds for `duration_seconds`, or until a feedback loop is detected."""
    routing = build_midi_routing(settings)
    if _is_name_in_use(routing):
        yield CheckResult(
            "problem", f"Another {routing.name} has its ports open. Quit it, or give this one another name."
        )
        return
    with closing(Ports(routing, bytearray(KEY_COUNT))) as ports:
        yield from (CheckResult("problem", error) for error in ports.status.errors)
        if ports.status.inputs:
            yield CheckResult("ok", f"Inputs on {resolve_api(routing.api)}: {', '.join(ports.status.inputs)}.")
        control_name = routing.get_own_port_name("control")
        if ports.status.api == "winmm" and control_name not in ports.status.inputs:
            yield CheckResult("note", f"For MIDI clock and controllers, add a port named {control_name} in loopMIDI.")
        if not ports.status.outputs:
            return
        yield CheckResult("ok", f"Outputs on {resolve_api(routing.api)}: {', '.join(ports.status.outputs)}.")
        yield from _check_shared_channels(routing)
        looped_tracks: set[Track] = set()
        deadline_seconds = time.perf_counter() + duration_seconds
        for round_index in count():
            for track in routing.routes:
                if play_notes and _send_test_note(ports, settings, track) and round_index == 0:
                    route = routing.routes[track]
                    yield CheckResult(
                        "ok", f"A test note for {track} on {_get_port_name(routing, track)}, channel {route.channel}."
                    )
                looped_tracks |= _probe_track(ports, track, _NOTE_SECONDS if play_notes else _PROBE_SECONDS)
            if looped_tracks or time.perf_counter() >= deadline_seconds:
                break
        if looped_tracks:
            names = ", ".join(
                dict.fromkeys(_get_port_name(routing, track) for track in Track if track in looped_tracks)
            )
            advice = f"Turn off MIDI thru from there to {' and '.join(ports.status.inputs)}."
            yield CheckResult("problem", f"MIDI feedback loop: what vgmc plays on {names} comes back in. {advice}")
        else:
            yield CheckResult("ok", "No feedback loop: nothing that went out came back in.")


def check_link(settings: Settings) -> CheckResults:
    if settings.sync == "link":
        AbletonLink(120.0).close()  # it joins the network only once it is read
        yield CheckResult("ok", "Ableton Link is installed.")


def _is_name_in_use(routing: MidiRouting) -> bool:
    """Return whether another instance has the same name. On Windows the ports are loopMIDI's, and always exist."""
    clients = [name.partition(":")[0] for name in list_ports(routing.api)[1]]
    return resolve_api(routing.api) != "winmm" and routing.get_own_port_name("control") in clients


def _get_port_name(routing: MidiRouting, track: Track) -> str:
    return routing.get_port_name(track) or ""


def _check_shared_channels(routing: MidiRouting) -> CheckResults:
    first_tracks: dict[tuple[str, int], Track] = {}
    for track, route in routing.routes.items():
        other = first_tracks.setdefault((_get_port_name(routing, track).casefold(), route.channel), track)
        if other != track:
            yield CheckResult("note", f"{other} and {track} play one instrument: same port, channel {route.channel}.")


def _send_test_note(ports: Ports, settings: Settings, track: Track) -> bool:
    """Send a note-on for `track`, and return whether its routing and range allowed one."""
    pitch = build_sequencer_config(settings).tracks[track].map_pitch(_TEST_PITCHES[track], is_drum=track is Track.DRUMS)
    is_open = _get_port_name(ports.routing, track) in ports.status.outputs
    if not is_open or pitch is None or ports.routing.routes[track].notes.get(pitch, pitch) is None:
        return False
    ports.send(MidiEvent(0.0, 0.0, track, "on", pitch, 96))
    return True


def _probe_track(ports: Ports, track: Track, seconds: float) -> set[Track]:
    """Send the probe of `track`, and return the tracks whose probes arrive within `seconds`.
    The test note is then released, even on Ctrl-C."""
    messages: set[tuple[int, ...]] = set()
    try:
        ports.send(MidiEvent(0.0, 0.0, track, "control", _PROBE_CC, _PROBE_VALUES[track]))
        for _ in range(round(seconds / _POLL_INTERVAL_SECONDS)):
            time.sleep(_POLL_INTERVAL_SECONDS)
            messages |= {(data[0] & 0xF0, *data[1:]) for _, data, _ in ports.receive_timestamped()}
    finally:
        ports.release(track)
        time.sleep(_PROBE_SECONDS / 2)  # JACK sends at its next period, and never if the port has closed by then
    return {sender for sender, value in _PROBE_VALUES.items() if (_CONTROL_CHANGE, _PROBE_CC, value) in messages}
