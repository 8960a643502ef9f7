import socket
import subprocess

import pytest

from tests.support.peers import find_free_port, require_program, wait_until
from vgmc.control.osc_receiver import OscReceiver
from vgmc.engine.engine import Engine
from vgmc.settings.parameters import DEFAULTS


class UdpConnection:
    """Connects a simulated controller to a running engine."""

    def __init__(self, engine, receiver):
        self.engine = engine
        self._receiver = receiver

    def send(self, datagram):
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.sendto(datagram, self.engine.state.osc_in)

    def exchange_until(self, controller, condition, description="the condition"):
        """Relay messages in both directions until `condition()` is true. vgmc must reject none."""

        def exchange_once():
            for message in self._receiver.receive():
                controller.receive(message.address, *message.arguments)
            controller.wait(20)
            while controller.sent:
                self.send(controller.sent.pop(0))
            assert self.engine.state.osc_error is None
            return condition()

        wait_until(exchange_once, description)
        assert not [notice for notice in self.engine.state.notices if notice.is_error]


@pytest.fixture
def connection(monkeypatch):
    """The engine's first report is discarded, since a controller may connect at any time."""
    monkeypatch.setenv("JACK_DEFAULT_SERVER", "vgmc-test-absent")
    receiver = OscReceiver(("127.0.0.1", 0))
    values = {"source": "none", "midi_api": "jack", "osc_in": find_free_port(), "osc_out": receiver.address.port}
    with Engine(DEFAULTS.with_values(values)) as engine:
        receiver.receive()
        yield UdpConnection(engine, receiver)
    receiver.close()


@pytest.fixture
def lua():
    """Yields a function that runs a line of Lua in one persistent state and returns the printed lines."""
    require_program("lua5.4")
    loop = "for line in io.lines() do assert(load(line))() print('done') io.flush() end"
    with subprocess.Popen(["lua5.4", "-e", loop], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def run(line):
            print(line, file=process.stdin, flush=True)
            printed = []
            while (reply := process.stdout.readline()) != "done\n":
                assert reply, f"Lua failed at: {line}"
                printed.append(reply.rstrip("\n"))
            return printed

        yield run
