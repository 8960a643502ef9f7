"""The monitor process: it plays the player's MIDI events on an audio output device."""

from contextlib import closing
from typing import assert_never

from vgmc.audio.mixer import Mixer
from vgmc.audio.output_device import OutputDevice
from vgmc.audio.sample_bank import BankLoader
from vgmc.engine.workers.channel import WorkerChannel
from vgmc.engine.workers.messages import MonitorInit, MonitorReady, MonitorRequest, PlayEvents, SetStyle, SetVolume


def main(channel: WorkerChannel[MonitorInit, MonitorRequest, MonitorReady]) -> None:
    init = channel.receive_init()
    with OutputDevice(init.device) as device, closing(BankLoader(init.soundfont, init.style)) as loader:
        mixer = Mixer(loader.poll_bank())
        device.play(mixer.mix)
        channel.send(MonitorReady())
        while True:
            for message in channel.receive(timeout_seconds=0.25):
                match message:
                    case PlayEvents(events):
                        mixer.add(events)
                    case SetVolume(volume):
                        mixer.volume = volume
                    case SetStyle(style):
                        loader.style = style
                    case _:
                        assert_never(message)
            mixer.bank = loader.poll_bank()
            device.raise_if_lost()
