"""`vgmc doctor`."""

import sys
from typing import Annotated

import typer

from vgmc.cli.common import MidiApiOption, PresetOption, SetOption, parse_settings
from vgmc.redaction import get_unfiltered_stream, sanitize_text

_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


def command(
    source: Annotated[
        str | None, typer.Argument(metavar="[SOURCE]", description="The source to check, as for run.")
    ] = None,
    notes: Annotated[bool, typer.Option("--notes", description="Play a test note on each MIDI port.")] = False,
    duration: Annotated[
        int,
        typer.Option(metavar="S", ge=1, description="Keep the MIDI ports open this long, to connect a DAW to them."),
    ] = 1,
    osc_out: Annotated[
        list[str] | None, typer.Option(metavar="HOST:PORT", description="As for run. Repeatable.")
    ] = None,
    osc_in: Annotated[str | None, typer.Option(metavar="[HOST:]PORT", description="As for run.")] = None,
    midi_api: MidiApiOption = None,
    preset: PresetOption = None,
    assignments: SetOption = None,
) -> None:
    """Check the set-up, and suggest fixes. Exits with 1 if there is a problem."""
    from vgmc.doctor import devices, midi, models, osc
    from vgmc.doctor.results import run_checks
    from vgmc.ui.terminal import redirect_native_stderr

    settings = parse_settings(preset, assignments, source=source, osc_out=osc_out, osc_in=osc_in, midi_api=midi_api)
    checks = {
        "Models": lambda: models.check_models(settings),
        "Timing": models.check_timing,
        "Video": lambda: devices.check_video(settings),
        "Sound": lambda: devices.check_sound(settings),
        "OSC": lambda: osc.check_osc(settings),
        "MIDI": lambda: run_checks(
            lambda: midi.check_midi(settings, notes, duration), lambda: midi.check_link(settings)
        ),
    }
    problems = set()
    stdout = get_unfiltered_stream(sys.stdout)
    with redirect_native_stderr():
        for heading, check in checks.items():
            typer.secho(heading, file=stdout, bold=True)
            for level, text in run_checks(check):
                typer.echo(f"  {typer.style(f'{level:8}', fg=_COLOURS[level])} {sanitize_text(text)}", file=stdout)
                problems |= {text} if level == "problem" else set()
    typer.echo(f"\n{len(problems) or 'No'} problem{'' if len(problems) == 1 else 's'} found.")
    raise typer.Exit(1 if problems else 0)
