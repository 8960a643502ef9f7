"""The engine's side of the patchbay: it holds the player's connections, so that either process can be replaced."""

import threading
import time
from collections.abc import Callable
from ctypes import c_bool
from multiprocessing.sharedctypes import RawValue

from vgmc.engine.workers.messages import PatchbayInit, PatchbayReport, PatchbayRequest, PlayerEnded, TrackPorts
from vgmc.engine.workers.patchbay import REMOVAL_TIMEOUT_SECONDS
from vgmc.engine.workers.supervisor import WorkerSupervisor
from vgmc.perform.connections import ConnectionState, OwnPort
from vgmc.perform.graph import GRAPH_APIS

_HEARTBEAT_TIMEOUT_SECONDS = REMOVAL_TIMEOUT_SECONDS + 2
_UNTRACKED_WARNING_SECONDS = 60.0  # without a graph, nothing shows that the user has reconnected the ports


class ConnectionController:
    """Every method is called with the lock held. `on_connected` receives the ports that have gained a connection."""

    def __init__(self, lock: threading.RLock, on_connected: Callable[[frozenset[str]], None]) -> None:
        # A new player opens no port while this is set: JACK removes a killed process's clients at 0.5 s each, and a
        # client that opens meanwhile delays that further, and is renamed if its predecessor still exists.
        self.has_stale_ports = RawValue(c_bool)
        self.is_restored = threading.Event()  # the current player's ports have every connection that can be made
        self.is_restored.set()
        self.worker: WorkerSupervisor[PatchbayInit | PatchbayRequest, PatchbayReport] = WorkerSupervisor(
            "patchbay",
            lock,
            on_start=self._initialize_worker,
            on_message=self._handle_report,
            heartbeat_timeout_seconds=_HEARTBEAT_TIMEOUT_SECONDS,
            shared=(self.has_stale_ports,),
        )
        self._on_connected = on_connected
        self._api = ""
        self._instance_name = ""
        self._ports: tuple[OwnPort, ...] = ()
        self._report = PatchbayReport()
        self._untracked_warning_until_seconds = 0.0

    @property
    def warnings(self) -> list[str | None]:
        if not self.is_restored.is_set():
            return [self.worker.error]
        warnings = [self.worker.error]
        lost = [
            f"{port.name} to {peer}"
            for port in self._ports
            for peer, state in self._report.states.get(port.name, {}).items()
            if state is ConnectionState.LOST
        ]
        if lost:
            warnings.append(f"MIDI connections were lost: {', '.join(lost)}. Start that program, or reconnect them.")
        untracked = [
            port.name for port in self._ports if port.is_virtual and port.name not in self._report.tracked_names
        ]
        if untracked and time.perf_counter() < self._untracked_warning_until_seconds:
            warnings.append(f"The player was restarted. If they are silent, reconnect {', '.join(untracked)}.")
        return warnings

    def set_ports(self, api: str, instance_name: str, ports: tuple[OwnPort, ...]) -> None:
        """Call it with each status from the player. `ports` are those that it has open on the MIDI system `api`."""
        if api != self._api:
            self.worker.stop()
            self._report = PatchbayReport()
        self._api = api
        self._instance_name = instance_name
        self._ports = ports
        if self.worker.is_started:
            self.worker.send(TrackPorts(ports))
        elif ports and api in GRAPH_APIS:
            self.worker.start()
        if not (ports and self.worker.is_started):
            self.is_restored.set()

    def handle_player_restart(self) -> None:
        self.is_restored.clear()
        self._untracked_warning_until_seconds = time.perf_counter() + _UNTRACKED_WARNING_SECONDS
        self._ports = ()
        self.has_stale_ports.value = self.worker.is_started
        self.worker.send(PlayerEnded())

    def _initialize_worker(self) -> None:
        self.has_stale_ports.value = False  # a new patchbay does not know the old player's ports
        self.worker.send(PatchbayInit(self._api, f"{self._instance_name} patchbay", self._report.states))
        self.worker.send(TrackPorts(self._ports))

    def _handle_report(self, report: PatchbayReport) -> None:
        self.worker.error = None
        self._report = report
        if report.connected_names:
            self._on_connected(report.connected_names)
        if report.ports and report.ports == self._ports:
            self.is_restored.set()
