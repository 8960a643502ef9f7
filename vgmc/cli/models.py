"""`vgmc models`."""

import shlex
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from vgmc.cli.common import OverwriteModelOption, require_extra
from vgmc.errors import UserError

command = typer.Typer(description="List the installed models, or download or import one.")


@command.callback(invoke_without_command=True)
def print_models(context: typer.Context) -> None:
    if context.invoked_subcommand:
        return
    from vgmc.models.store import ModelKind, find_vision_model, get_download_hint, list_models

    options: dict[ModelKind, str] = {
        "music": "--set composer=",
        "vision": "--set vision=",
        "chart": "vgmc chart --model ",
    }
    for kind, option in options.items():
        typer.echo(f"{kind.capitalize()} ({option}NAME)")
        for name, directory in sorted(list_models(kind).items()):
            megabytes = sum(file.stat().st_size for file in directory.iterdir() if file.is_file()) / 1e6
            title = f"{name} (auto)" if directory == find_vision_model("auto") else name
            typer.echo(f"  {title:20} {megabytes:4.0f} MB  {directory}")
    if advice := get_download_hint():
        typer.echo(f"\n{advice}")


@command.command("get")
def download_model(
    name: Annotated[str, typer.Argument(metavar="NAME", description="A vision model: clip (recommended) or siglip.")],
    file: Annotated[
        Path | None,
        typer.Option("--file", metavar="FILE", description="Its model.safetensors, on a machine with no network."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", description="Install it again if it is installed.")] = False,
) -> None:
    """Download a model and install it."""
    from vgmc.models.catalog import DOWNLOADABLE_MODELS
    from vgmc.models.installer import install_model, is_installed
    from vgmc.models.store import find_vision_model

    model = DOWNLOADABLE_MODELS.get(name.lower())
    if model is None:
        raise UserError(f"There is no model named {name!r} to download. Choose from: {', '.join(DOWNLOADABLE_MODELS)}.")
    if file is None and not overwrite and is_installed(model):
        typer.echo(f"{model.name} is installed already.")
        return
    if file is None:
        typer.echo(f"Downloading {model.revision.repository} ({model.format_size()}).")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # unwinds, which deletes the download
    directory = install_model(model, file, typer.echo)
    is_default = find_vision_model("auto") == directory
    usage = "`vision: auto` now uses it" if is_default else f"Use it with --set vision={model.name}"
    typer.echo(f"Installed {model.name} in {directory}. {usage}.")


@command.command("import")
def import_model(
    directory: Annotated[
        Path, typer.Argument(metavar="DIRECTORY", description="Holds model.pt, model_config.pt and mappings.pt.")
    ],
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", description="The new model's name. By default, the directory's."),
    ] = None,
    fp32: Annotated[bool, typer.Option("--fp32", description="Keep the exact weights, for rendering. Slower.")] = False,
    overwrite: OverwriteModelOption = False,
) -> None:
    """Convert the thesis's published music checkpoint."""
    with require_extra("train"):
        from vgmc.training.thesis.checkpoint import import_checkpoint

    directory = directory.expanduser()
    saved = import_checkpoint(
        directory, directory.resolve().name if name is None else name, not fp32, overwrite, typer.echo
    )
    typer.echo(f"Saved in {saved}. Play it with --set {shlex.quote(f'composer={saved.name}')}")
