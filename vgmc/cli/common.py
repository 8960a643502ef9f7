"""What commands share: option types, settings parsing, the progress bar and the check for extras."""

import sys
from collections.abc import Generator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from vgmc import windows
from vgmc.errors import UserError
from vgmc.installation import get_extra_advice
from vgmc.progress import ProgressCallback
from vgmc.redaction import filter_standard_streams, get_unfiltered_stream, redact_secrets, sanitize_text

if TYPE_CHECKING:
    from vgmc.settings.parameters import Settings

PresetOption = Annotated[
    str | None, typer.Option("--preset", metavar="NAME|FILE", description="Start from a preset: see `vgmc presets`.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=VALUE", description="Set a parameter: see `vgmc presets --parameters`. Repeatable."
    ),
]
PrimerOption = Annotated[
    str | None,
    typer.Option("--primer", metavar="NAME|FILE", description="The music to continue from: a name or a MIDI file."),
]
SeedOption = Annotated[
    int | None, typer.Option("--seed", metavar="N", description="The random seed, for repeatable results.")
]
MidiApiOption = Annotated[
    str | None, typer.Option("--midi-api", metavar="alsa|jack|coremidi|winmm", description="The MIDI system.")
]
_OVERWRITE_HELP = "Replace an existing output. Without this, one that differs first moves to NAME.1.EXT."
OverwriteOption = Annotated[bool, typer.Option("--overwrite", description=_OVERWRITE_HELP)]
OverwriteModelOption = Annotated[
    bool,
    typer.Option(
        "--overwrite", "--replace", description="Replace a model of that name. Without this, it becomes NAME.1."
    ),
]


def parse_settings(preset: str | None = None, assignments: list[str] | None = None, **flags: object) -> Settings:
    """Build settings. The order of precedence is `flags`, `assignments` (`--set`), `preset`, then the defaults.

    `flags` are keyed by parameter name. One that is None or an empty list is ignored.
    """
    from vgmc.settings.presets import build_settings

    return build_settings(preset, parse_assignments(assignments, **flags))


def parse_assignments(assignments: list[str] | None, **flags: object) -> dict[str, object]:
    from vgmc.settings.parameters import get_parameter

    values: dict[str, object] = {}
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not equals:
            raise UserError(f"--set {redact_secrets(assignment)} has no value. Write it like --set style=ambient.")
        values[get_parameter(redact_secrets(name)).name] = value
    return values | {name: value for name, value in flags.items() if value is not None and value != []}


@contextmanager
def show_progress_bar(title: str) -> Generator[ProgressCallback]:
    """Yield a progress callback. The bar is drawn on stderr, if that is a terminal."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(file=get_unfiltered_stream(sys.stderr))
    bar = Progress(console=console, transient=True, refresh_per_second=4, disable=not console.is_terminal)
    with bar, filter_standard_streams():  # the bar replaces the standard streams with its own
        task = bar.add_task(escape(sanitize_text(title)), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def require_extra(extra: str) -> Generator[None]:
    """Convert a failed import in the block to a UserError that says how to install `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = get_extra_advice(extra)
        raise UserError(f"This command needs {error.name}, from the {extra} extra. {advice}") from error


def is_terminal(stream: TextIO | None) -> bool:
    """Return whether the standard stream `stream` is a terminal. Under `pythonw`, each of them is None."""
    return stream is not None and stream.isatty() and (sys.platform != "win32" or windows.is_console(stream.fileno()))
