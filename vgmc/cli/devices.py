"""`vgmc devices`."""

from collections.abc import Callable

import typer

from vgmc.cli.common import MidiApiOption, parse_settings
from vgmc.errors import UserError


def command(
    midi_api: MidiApiOption = None,
) -> None:
    """List cameras, screens, audio inputs and MIDI ports, without opening any."""
    from vgmc.audio.input_device import list_input_devices
    from vgmc.perform.rtmidi_backend import list_ports
    from vgmc.vision.inputs.camera import list_cameras
    from vgmc.vision.inputs.screen import list_screens

    api = parse_settings(midi_api=midi_api).midi_api
    _print_section(
        "Cameras", lambda: [f'camera:{camera.index}  or  "camera:{camera.name}"' for camera in list_cameras()]
    )
    _print_section(
        "Screens",
        lambda: [f"screen:{number}  {width}x{height}" for number, (width, height) in enumerate(list_screens(), 1)],
    )
    _print_section("Audio inputs (--set audio=NAME)", list_input_devices)
    _print_section(
        "MIDI ports (--set midi_in=NAME, --set tracks.piano.port=NAME)", lambda: _format_ports(*list_ports(api))
    )


def _format_ports(inputs: list[str], outputs: list[str]) -> list[str]:
    return [f"in   {name}" for name in inputs] + [f"out  {name}" for name in outputs]


def _print_section(heading: str, list_lines: Callable[[], list[str]]) -> None:
    from vgmc.engine.logs import log_native_stderr

    try:
        with log_native_stderr():  # ALSA and JACK print their own errors
            lines = list_lines() or ["None found."]
    except UserError as error:
        lines = [str(error)]
    typer.echo("\n  ".join([heading, *lines]))
