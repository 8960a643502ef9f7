"""The patchbay process: it restores the connections of the player's ports on JACK and ALSA.

It is separate from the player because its calls can block, and because it must outlive a killed player."""

import copy
from ctypes import c_bool
from typing import assert_never

from vgmc.engine.workers.channel import WorkerChannel
from vgmc.engine.workers.messages import PatchbayInit, PatchbayReport, PatchbayRequest, PlayerEnded, TrackPorts
from vgmc.perform.connections import ConnectionTracker, OwnPort
from vgmc.perform.graph import open_graph

REMOVAL_TIMEOUT_SECONDS = 6.0
_POLL_INTERVAL_SECONDS = 0.2


def main(channel: WorkerChannel[PatchbayInit, PatchbayRequest, PatchbayReport], has_stale_ports: c_bool) -> None:
    init = channel.receive_init()
    tracker = ConnectionTracker(lambda: open_graph(init.api, init.client_name), init.states)
    previous_report = None
    ports: tuple[OwnPort, ...] = ()
    try:
        while True:
            for message in channel.receive(_POLL_INTERVAL_SECONDS):
                match message:
                    case PlayerEnded():
                        tracker.wait_for_removal(REMOVAL_TIMEOUT_SECONDS)
                        has_stale_ports.value = False
                        ports = ()
                    case TrackPorts():
                        ports = message.ports
                        tracker.set_ports(ports)
                    case _:
                        assert_never(message)
            connected_names = tracker.update()
            report = PatchbayReport(
                ports=ports,
                states=copy.deepcopy(tracker.states),
                tracked_names=frozenset(tracker.tracked_names),
                connected_names=frozenset(connected_names),
            )
            if report != previous_report:
                channel.send(report)
            previous_report = report
    finally:
        tracker.close()
