"""The composer process: a scheduler that composes about one bar ahead of the player."""

import time
from typing import assert_never

from vgmc.compose.registry import open_composer
from vgmc.engine.workers.channel import WorkerChannel
from vgmc.engine.workers.messages import ChangeReport, ComposerInit, ComposerRequest, ComposerResponse, ComposerUpdate
from vgmc.perform.events import Position
from vgmc.pipeline.scheduler import CompositionScheduler

_AHEAD_BEATS = 4.0
_LEAD_SECONDS = 0.02  # to compose a passage and relay it to the player, which plays the old notes if it is late
_POLL_INTERVAL_SECONDS = 0.04


def main(channel: WorkerChannel[ComposerInit, ComposerRequest, ComposerResponse]) -> None:
    init = channel.receive_init()
    composer = open_composer(init.composer_name, init.seed)
    scheduler: CompositionScheduler | None = None
    position = Position()
    passage = None
    reported_change = None
    while True:
        for message in channel.receive(0.0 if passage else _POLL_INTERVAL_SECONDS):
            match message:
                case Position():
                    position = message
                case ComposerUpdate(request, quantize, is_looping):
                    scheduler = scheduler or CompositionScheduler(
                        composer, request, ahead_beats=_AHEAD_BEATS, lead_seconds=_LEAD_SECONDS
                    )
                    scheduler.set_request(request, quantize)
                    scheduler.set_looping(is_looping)
                case _:
                    assert_never(message)
        if scheduler is None:
            continue
        start_seconds = time.perf_counter()
        if passage := scheduler.compose_next(position.extrapolate(start_seconds)):
            channel.send(passage)
        scheduler.record_compose_time(time.perf_counter() - start_seconds)
        if scheduler.latest_change != reported_change:
            reported_change = scheduler.latest_change
            channel.send(ChangeReport(reported_change))
