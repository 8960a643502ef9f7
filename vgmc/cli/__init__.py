"""The command line. A command's module imports what it needs only when it runs, so that help is instant."""

import io
import sys
from contextlib import ExitStack
from importlib import import_module
from typing import Annotated, Any

import typer

from vgmc.errors import UserError
from vgmc.installation import require_cpp_runtime
from vgmc.redaction import filter_standard_streams, redact_secrets

# Each names a module here, whose `command` is a function or a group of subcommands.
COMMANDS = [
    "run",
    "analyze",
    "devices",
    "doctor",
    "presets",
    "models",
    "daw",
    "render",
    "loops",
    "chart",
    "study",
    "train",
]


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"vgmc {version('vgmc')}")
        raise typer.Exit


def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, description="Show the version and exit.")
    ] = False,
) -> None:
    """Typer reads the options that precede a command from this signature, and calls it before the command."""
    require_cpp_runtime()


def build_app() -> typer.Typer:
    app = typer.Typer(
        description="Watch any video, read its mood, and compose to it live.",
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_declare_global_options)
    for name in COMMANDS:
        command = import_module(f"vgmc.cli.{name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a Windows pipe cannot encode every name
    with ExitStack() as exit_stack:
        if sys.platform == "darwin":
            # OpenCV and PyAV each bundle libavdevice, and macOS warns of its duplicate classes. vgmc uses neither copy.
            from vgmc.engine.logs import log_native_stderr

            exit_stack.enter_context(log_native_stderr())
        exit_stack.enter_context(filter_standard_streams())
        _run_command()


def _run_command() -> None:
    try:
        sys.exit(build_app()(sys.argv[1:] or ["run"], prog_name="vgmc", standalone_mode=False) or 0)
    except typer.TyperException as error:
        usage_error: Any = error
        usage_error.message = redact_secrets(usage_error.message)  # it quotes arguments, and one may be a stream's URL
        usage_error.show()
    except UserError as error:
        print(f"vgmc: {error}", file=sys.stderr)
    sys.exit(2)
