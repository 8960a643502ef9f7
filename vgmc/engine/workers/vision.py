"""The vision process: it analyses one source, and sends ten readings per second."""

from typing import assert_never

from vgmc.engine.workers.channel import WorkerChannel, lower_priority
from vgmc.engine.workers.messages import (
    AddExample,
    PlayEvents,
    Seek,
    VisionConfig,
    VisionError,
    VisionReport,
    VisionRequest,
    VisionResponse,
)
from vgmc.errors import UserError


def main(channel: WorkerChannel[VisionConfig, VisionRequest, VisionResponse]) -> None:
    lower_priority(10)
    from vgmc.vision.live_analysis import LiveAnalyzer

    config = channel.receive_init()
    messages: list[VisionRequest] = [config]
    seek_count = 0
    with LiveAnalyzer(config.source, config.settings) as analyzer:
        while True:
            for message in messages + channel.receive(timeout_seconds=0.0):
                try:
                    match message:
                        case VisionConfig():
                            analyzer.thumbnail_size = message.thumbnail_size
                            analyzer.pause(message.is_paused)
                            if message.settings != analyzer.settings:
                                analyzer.configure(message.settings)
                        case Seek(seconds):
                            seek_count += 1
                            analyzer.seek(seconds)
                        case AddExample(mood):
                            channel.send(analyzer.add_example(mood))
                        case PlayEvents(events):
                            analyzer.add_music_events(events)
                        case _:
                            assert_never(message)
                except UserError as error:
                    channel.send(VisionError(str(error)))
            messages = []
            try:
                analyzer.poll_installed_models()
            except UserError as error:
                channel.send(VisionError(str(error)))
            channel.send(VisionReport(analyzer.read(), analyzer.estimator_name, seek_count))
