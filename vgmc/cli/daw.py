"""`vgmc daw`."""

from pathlib import Path
from typing import Annotated

import typer

from vgmc.cli.common import OverwriteOption
from vgmc.errors import UserError
from vgmc.files import get_bundled_directory
from vgmc.outputs import write_outputs

_HOSTS = ("reaper", "max_for_live", "touchosc")


def command(
    directory: Annotated[Path, typer.Argument(metavar="DIRECTORY", description="It is made if it does not exist.")],
    overwrite: OverwriteOption = False,
) -> None:
    """Write out the REAPER, Max for Live and TouchOSC files, with their guides."""
    for host in _HOSTS:
        host_directory = directory.expanduser() / host
        sources = [path for path in sorted(get_bundled_directory(host).glob("[!.]*.*")) if path.suffix != ".py"]
        try:
            host_directory.mkdir(parents=True, exist_ok=True)
            with write_outputs(overwrite, typer.echo) as add_output:
                for source in sources:
                    add_output(host_directory / source.name).write_bytes(source.read_bytes())
        except OSError as error:
            raise UserError(
                f"Cannot write in {host_directory}: {error.strerror}. Choose a writable directory."
            ) from error
        typer.echo(f"Wrote {host_directory}: {', '.join(source.name for source in sources)}")
    typer.echo("Start with the README.md in each directory.")
