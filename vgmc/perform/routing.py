"""The port and channel of each track, and port name matching. It does not import the native MIDI library."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from vgmc.perform.connections import OwnPort
from vgmc.score.notes import Track

_MIDI_SERVICE_ADVICE = "If a new port does not appear, restart Windows MIDI Service in the Services app."
_CREATE_PORT_ADVICE = {
    "alsa": "For a DAW that shows no sequencer ports, `sudo modprobe snd-virmidi` makes ports named VirMIDI.",
    "coremidi": "To make one, open Audio MIDI Setup, Window, Show MIDI Studio, IAC Driver, and tick Device is online.",
    "winmm": f"To make one, add it in loopMIDI (tobias-erichsen.de). {_MIDI_SERVICE_ADVICE}",
}


@dataclass(frozen=True, kw_only=True)
class Route:
    channel: int  # 1-based
    port: str | None = None  # a substring of an existing port's name; None for a virtual port
    delay_ms: float = 0.0
    program: int | None = None  # None sends no program change
    volume: int | None = None
    notes: Mapping[int, int | None] = field(default_factory=dict)  # pitch remapping; None drops the note


@dataclass(frozen=True)
class MidiRouting:
    """A role is a track, `clock` or `control`."""

    routes: Mapping[Track, Route]
    _: KW_ONLY
    name: str = "vgmc"
    api: str | None = None
    inputs: tuple[str, ...] = ()
    is_one_port: bool = False
    sends_clock: bool = False
    clock_port: str | None = None

    @property
    def outputs(self) -> dict[str, str | None]:
        """The existing port of each output role, or None where it uses vgmc's own port."""
        ports: dict[str, str | None] = {track: route.port for track, route in self.routes.items()}
        return ports | ({"clock": self.clock_port} if self.sends_clock else {})

    @property
    def base_delay_seconds(self) -> float:
        """The delay added to every track so that the most negative `delay_ms` becomes zero."""
        return -min(0.0, *(route.delay_ms for route in self.routes.values())) / 1000

    def get_delay_seconds(self, track: Track) -> float:
        route = self.routes.get(track)
        return (route.delay_ms / 1000 if route else 0.0) + self.base_delay_seconds

    def get_own_port_name(self, role: str) -> str:
        return f"{self.name} {'Out' if self.is_one_port and role != 'control' else role.title()}"

    def get_port_name(self, role: str) -> str | None:
        """Return the name of the output port of `role`, or None if it has no output."""
        return (self.outputs[role] or self.get_own_port_name(role)) if role in self.outputs else None


@dataclass(frozen=True, kw_only=True)
class PortStatus:
    outputs: tuple[str, ...] = ()  # the names of the open ports
    inputs: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    api: str = ""
    own_ports: tuple[OwnPort, ...] = ()  # vgmc's end of each of the outputs and inputs


def format_missing_port_error(
    name: str, *, is_input: bool, routing: MidiRouting, api: str, available_names: Sequence[str]
) -> str:
    """Return the message, with a suggested fix, for a port `name` that is not among `available_names`."""
    roles = (role for role, port in routing.outputs.items() if port is None)
    own_names = list(dict.fromkeys(map(routing.get_own_port_name, roles)))
    if api == "winmm" and name in own_names and not is_input:
        return (
            "Windows cannot make MIDI ports. 1. Install loopMIDI (tobias-erichsen.de), and leave it running. "
            f"2. Type each of these under New port-name, and press +: {', '.join(own_names)}. "
            "3. Enable them as inputs in the DAW. vgmc opens them as they appear. "
            f"{_MIDI_SERVICE_ADVICE} To use a single existing port, set midi_out to its name."
        )
    return (
        f"There is no MIDI {'input' if is_input else 'output'} named {name!r}. "
        f"Available ports: {', '.join(available_names[:8]) or 'none'}. "
        f"Plug it in or start its program, and it opens automatically. {_CREATE_PORT_ADVICE.get(api, '')}"
    ).strip()


def strip_port_index(name: str, api: str) -> str:
    """Remove the index that RtMidi appends to `name` on Windows, which changes when ports are added."""
    return re.sub(r" \d+$", "", name) if api == "winmm" else name


def find_port(query: str, names: Sequence[str]) -> int | None:
    """Return the index in `names` that matches `query`, ignoring case and the number that the system appends.
    An exact match has priority over a substring, and that over a name that contains each word of `query`."""
    query = query.strip().casefold()
    folded_names = [name.casefold() for name in names]
    unnumbered_names = [re.sub(r" \d+(:\d+)?$", "", name) for name in folded_names]
    for matches in (
        [query in (name, *name.split(":", 1)) for name in unnumbered_names],
        [query == name for name in folded_names],
        [query in name for name in folded_names],
        [set(query.split()) <= set(name.split()) for name in folded_names],
    ):
        if any(matches):
            return matches.index(True)
    return None
