"""`vgmc run`."""

import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vgmc import windows
from vgmc.cli.common import (
    MidiApiOption,
    PresetOption,
    PrimerOption,
    SeedOption,
    SetOption,
    is_terminal,
    parse_settings,
)

if TYPE_CHECKING:
    from vgmc.engine.engine import Engine

_SOURCE_HELP = "A video, image or curve file, a stream URL, camera[:NAME], screen[:N], demo (the default), osc or none."
_SWITCH_INTERVAL_SECONDS = 0.001  # bounds how long the UI thread holds the GIL


def command(
    source: Annotated[str | None, typer.Argument(metavar="[SOURCE]", description=_SOURCE_HELP)] = None,
    headless: Annotated[bool, typer.Option("--headless", description="Play with no screen.")] = False,
    duration: Annotated[str | None, typer.Option(metavar="S", description="Finish after this many seconds.")] = None,
    record: Annotated[Path | None, typer.Option(metavar="TAKE.mid", description="Record; never overwrites.")] = None,
    paused: Annotated[bool, typer.Option("--paused", description="Start stopped, and wait for play.")] = False,
    osc_out: Annotated[
        list[str] | None, typer.Option(metavar="HOST:PORT", description="Send OSC here. Repeatable.")
    ] = None,
    osc_in: Annotated[str | None, typer.Option(metavar="[HOST:]PORT", description="Receive OSC here.")] = None,
    midi_api: MidiApiOption = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", description="Replaces vgmc in port names.")
    ] = None,
    preset: PresetOption = None,
    assignments: SetOption = None,
    primer: PrimerOption = None,
    seed: SeedOption = None,
) -> None:
    """Watch a source and play to it live, on five MIDI ports."""
    from vgmc.engine.workers.supervisor import prestart_worker

    flags = {"osc_out": osc_out, "osc_in": osc_in, "midi_api": midi_api, "name": name, "primer": primer, "seed": seed}
    with prestart_worker("composer"):  # it is the slowest worker to start
        from vgmc.cli.download_offer import offer_background_download
        from vgmc.engine.engine import Engine
        from vgmc.parsing import parse_duration
        from vgmc.settings.presets import load_preset
        from vgmc.vision.source import parse_source

        settings = parse_settings(preset, assignments, source=source, **flags)
        seconds = parse_duration(duration)
        engine = Engine(settings, preset and load_preset(preset).name, record, paused, seconds)
        with offer_background_download(settings, parse_source(settings.source), engine.notify):
            _run_engine(engine, headless)


def _run_engine(engine: Engine, headless: bool) -> None:
    from vgmc.engine.logs import logger
    from vgmc.ui.headless import StatusPrinter, run_headless

    headless = headless or not (is_terminal(sys.stdin) and is_terminal(sys.stdout))
    for signal_name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
        if number := getattr(signal, signal_name, None):
            is_ignored = signal_name == "SIGHUP"  # playback continues when the terminal closes
            signal.signal(number, signal.SIG_IGN if is_ignored else lambda *_: engine.quit())
    if sys.platform == "win32":
        windows.handle_console_close(engine.quit)
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    printer = StatusPrinter()
    engine.start()
    with ExitStack() as exit_stack:
        exit_stack.callback(lambda: printer.print_new_messages(engine.state))  # also when `close` raises
        exit_stack.callback(engine.close)
        if not headless:
            from vgmc.ui.app import run_app

            run_app(engine)
            printer.collect_new_messages(engine.state)  # discard what the screen has shown
            if headless := not is_terminal(sys.stdout):
                logger.warning("The terminal has closed, and the music plays on. To end it: kill %d", os.getpid())
        if headless:
            run_headless(engine, printer)
