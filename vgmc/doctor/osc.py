"""Checks the OSC input and output addresses. No message is sent."""

import socket
from functools import partial

from vgmc.control.osc_receiver import OscReceiver, get_localhost_advice
from vgmc.control.osc_sender import OscSender
from vgmc.doctor.results import CheckResult, CheckResults, run_checks
from vgmc.errors import UserError
from vgmc.settings.parameters import Settings
from vgmc.settings.value_types import DEFAULT_OSC_IN, Address
from vgmc.vision.source import parse_source

_ALL_INTERFACES = "0.0.0.0"


def check_osc(settings: Settings) -> CheckResults:
    address = DEFAULT_OSC_IN if settings.osc_in == "auto" else settings.osc_in
    input_address = address if isinstance(address, Address) else None
    yield from run_checks(lambda: _check_input(input_address) if input_address else _check_disabled_input(settings))
    yield from run_checks(*(partial(_check_output, target, input_address) for target in settings.osc_out))
    if not settings.osc_out:
        yield CheckResult("note", "No OSC is sent: osc_out is off.")


def _check_input(input_address: Address) -> CheckResults:
    receiver = OscReceiver(input_address)
    receiver.close()
    yield CheckResult("ok", f"vgmc can listen on {input_address}.")
    network_advice = (
        f"Anyone on the network can control vgmc, on port {input_address.port}. The firewall must let UDP in there."
    )
    yield CheckResult("note", get_localhost_advice(receiver.address) or network_advice)


def _check_disabled_input(settings: Settings) -> CheckResults:
    for name, value in (("sync", settings.sync), ("source", parse_source(settings.source).kind)):
        if value == "osc":
            raise UserError(f"osc_in is off, but {name} is osc. Set osc_in to auto.")
    yield CheckResult("note", "No OSC is received: osc_in is off.")


def _check_output(target: Address, input_address: Address | None) -> CheckResults:
    OscSender([target]).close()  # raises UserError if the host cannot be resolved
    host = socket.gethostbyname(target.host)
    if not host.startswith("127."):
        yield CheckResult("ok", f"OSC goes to {target}. Only that machine can tell whether it arrives.")
    elif (
        input_address
        and input_address.port == target.port
        and input_address.host in (host, target.host, "localhost", _ALL_INTERFACES)
    ):
        yield CheckResult("problem", f"OSC feedback loop: vgmc sends to {target}, where it listens. Change one port.")
    elif _is_port_free(Address(host, target.port)):
        yield CheckResult("note", f"OSC goes to {target}, where nothing listens yet.")
    else:
        yield CheckResult("ok", f"OSC goes to {target}, where a program listens.")


def _is_port_free(address: Address) -> bool:
    try:
        OscReceiver(address).close()
    except UserError:
        return False
    return True
