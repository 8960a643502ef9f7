"""The connection graphs of JACK and the ALSA sequencer, which RtMidi does not expose."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any, Protocol

GRAPH_APIS = ("jack", "alsa")


class Graph(Protocol):
    """An address identifies a port until it closes. A name, `client:port`, is the same when it opens again."""

    def list_ports(self) -> dict[Hashable, str]:
        """Return the name of every MIDI port, by address."""

    def get_peers(self, address: Any) -> set[Hashable]:
        """Return the addresses that are connected to `address`."""

    def connect(self, source: Any, destination: Any) -> bool:
        """Request a connection between two addresses, and return whether the request was accepted."""

    def close(self) -> None: ...


class JackGraph:
    """The client is never activated, so it adds nothing to JACK's audio cycle."""

    def __init__(self, client_name: str) -> None:
        import jack

        self._error = jack.JackError
        self._client = jack.Client(client_name, no_start_server=True)

    def list_ports(self) -> dict[Hashable, str]:
        return {port.name: port.name for port in self._client.get_ports(is_midi=True)}

    def get_peers(self, address: str) -> set[Hashable]:
        with suppress(self._error):
            port = self._client.get_port_by_name(address)
            return {peer.name for peer in self._client.get_all_connections(port)}
        return set()

    def connect(self, source: str, destination: str) -> bool:
        with suppress(self._error):
            self._client.connect(source, destination)
            return True
        return False

    def close(self) -> None:
        self._client.close()


class AlsaGraph:
    """An address is a (client ID, port ID) pair."""

    def __init__(self, client_name: str) -> None:
        import alsa_midi

        self._error = alsa_midi.ALSAError
        self._any_type = alsa_midi.PortType.ANY
        self._client = alsa_midi.SequencerClient(client_name)

    def list_ports(self) -> dict[Hashable, str]:
        ports = self._client.list_ports(type=self._any_type, only_connectable=False, sort=False)
        return {(port.client_id, port.port_id): f"{port.client_name}:{port.name}" for port in ports}

    def get_peers(self, address: tuple[int, int]) -> set[Hashable]:
        return {(query.addr.client_id, query.addr.port_id) for query in self._client.list_port_subscribers(address)}

    def connect(self, source: tuple[int, int], destination: tuple[int, int]) -> bool:
        with suppress(self._error):
            self._client.subscribe_port(source, destination)
            return True
        return False

    def close(self) -> None:
        self._client.close()


def open_graph(api: str, client_name: str) -> Graph | None:
    """Return the graph of the MIDI system `api`, or None if it has none or is unavailable."""
    if api in GRAPH_APIS:
        with suppress(Exception):  # each library's own errors, and a missing shared library
            return JackGraph(client_name) if api == "jack" else AlsaGraph(client_name)
    return None
