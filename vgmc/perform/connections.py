"""Records what vgmc's MIDI ports are connected to, and restores those connections when either end reopens."""

import time
from collections.abc import Callable, Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto

from vgmc.perform.graph import Graph

_CONNECT_TIMEOUT_SECONDS = 0.5  # JACK applies a connection at its next cycle
_POLL_INTERVAL_SECONDS = 0.005


class ConnectionState(Enum):
    CONNECTED = auto()
    DISCONNECTED = auto()  # at one update only; JACK also disconnects a port just before it removes it
    PEER_CLOSED = auto()
    LOST = auto()  # vgmc's own port closed while it was connected


ConnectionStates = dict[str, dict[str, ConnectionState]]  # by the own port's name, then by the peer's full name


@dataclass(frozen=True, kw_only=True)
class OwnPort:
    name: str  # without its client's name
    is_input: bool
    is_virtual: bool
    opened_seconds: float  # distinguishes a reopened port from its predecessor


class ConnectionTracker:
    """A connection is forgotten when the user removes it, or connects the port elsewhere while the peer is missing."""

    def __init__(self, open_graph: Callable[[], Graph | None], states: ConnectionStates) -> None:
        self.states = states
        self._open_graph = open_graph
        self._graph: Graph | None = None
        self._ports: set[OwnPort] = set()
        self._addresses: dict[OwnPort, Hashable] = {}

    @property
    def tracked_names(self) -> set[str]:
        return {port.name for port in self._addresses}

    def set_ports(self, ports: Collection[OwnPort]) -> None:
        """Track `ports`, all of which are open. The connections of those that have reopened count as lost."""
        if self._ports and self._ports.isdisjoint(ports):  # the JACK server may have been restarted
            self.close()
        if ports and not self._graph:
            self._graph = self._open_graph()
        for port in set(ports) - self._ports:
            states = self.states.setdefault(port.name, {})
            for peer, state in states.items():
                if state is not ConnectionState.PEER_CLOSED:
                    states[peer] = ConnectionState.LOST
        self._ports = set(ports)
        self._addresses = {port: address for port, address in self._addresses.items() if port in ports}

    def update(self) -> set[str]:
        """Restore the connections that can be made now. Return the names of the ports that have gained one."""
        if self._graph is None:
            return set()
        names = self._list_ports()
        for port in self._ports - self._addresses.keys():
            matches = [address for address, name in names.items() if name.endswith(f":{port.name}")]
            if len(matches) == 1:  # otherwise another instance has the same name
                self._addresses[port] = matches[0]
        open_ports = {port: address for port, address in self._addresses.items() if address in names}
        self._restore_connections(self._graph, open_ports, {name: address for address, name in names.items()})
        connected_names = set()
        for port, address in open_ports.items():
            peers = {names[peer] for peer in self._graph.get_peers(address) if peer in names}
            states = self.states[port.name]
            is_connected_by_open = not port.is_virtual and not states
            if not is_connected_by_open and any(states.get(peer) is not ConnectionState.CONNECTED for peer in peers):
                connected_names.add(port.name)
            self.states[port.name] = _compute_states(states, peers, names.values(), port.is_virtual)
        return connected_names

    def wait_for_removal(self, timeout_seconds: float) -> None:
        """Block until the tracked ports, whose process has ended, no longer exist."""
        if not _wait_until(lambda: self._list_ports().keys().isdisjoint(self._addresses.values()), timeout_seconds):
            self.close()  # the JACK server has gone too, and the graph is no longer updated
        self._ports = set()
        self._addresses = {}

    def close(self) -> None:
        if self._graph:
            self._graph.close()
        self._graph = None

    def _list_ports(self) -> dict[Hashable, str]:
        with suppress(UnicodeDecodeError):  # another program's port name need not be UTF-8
            return self._graph.list_ports() if self._graph else {}
        return {}

    def _restore_connections(
        self, graph: Graph, ports: Mapping[OwnPort, Hashable], addresses_by_name: Mapping[str, Hashable]
    ) -> None:
        requests = []
        for port, address in ports.items():
            states = self.states[port.name]
            # A port that a setting names stays connected, even if its peer closed and reopened between two updates.
            needs_peer = not port.is_virtual and ConnectionState.CONNECTED not in states.values()
            for peer, state in states.items():
                is_missing = needs_peer or state in (ConnectionState.LOST, ConnectionState.PEER_CLOSED)
                if is_missing and (peer_address := addresses_by_name.get(peer)) is not None:
                    ends = (peer_address, address) if port.is_input else (address, peer_address)
                    if graph.connect(*ends):
                        requests.append((address, peer_address))
        _wait_until(lambda: all(peer in graph.get_peers(own) for own, peer in requests), _CONNECT_TIMEOUT_SECONDS)


def _compute_states(
    previous: dict[str, ConnectionState], peers: set[str], existing_ports: Collection[str], is_virtual: bool
) -> dict[str, ConnectionState]:
    """Return one port's states by peer name, given the `peers` that it is connected to now."""
    states = dict.fromkeys(sorted(peers), ConnectionState.CONNECTED)
    if peers - previous.keys():
        return states
    for peer in sorted(previous.keys() - peers):
        if previous[peer] in (ConnectionState.LOST, ConnectionState.PEER_CLOSED):
            states[peer] = previous[peer]
        elif peer not in existing_ports:
            states[peer] = ConnectionState.PEER_CLOSED
        elif previous[peer] is ConnectionState.CONNECTED or not (is_virtual or peers):
            states[peer] = ConnectionState.DISCONNECTED
    return states


def _wait_until(condition: Callable[[], bool], timeout_seconds: float) -> bool:
    """Return whether `condition` became true within `timeout_seconds`."""
    deadline_seconds = time.perf_counter() + timeout_seconds
    while not condition():
        if time.perf_counter() > deadline_seconds:
            return False
        time.sleep(_POLL_INTERVAL_SECONDS)
    return True
