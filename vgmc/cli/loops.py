"""`vgmc loops`."""

from pathlib import Path
from typing import Annotated

import typer

from vgmc.cli.common import (
    OverwriteOption,
    PresetOption,
    PrimerOption,
    SeedOption,
    SetOption,
    parse_settings,
    show_progress_bar,
)


def command(
    directory: Annotated[Path, typer.Argument(metavar="DIRECTORY", description="Where to write the loops.")],
    valence: Annotated[
        float | None, typer.Option(metavar="V", description="From -1 (sad) to 1 (happy). The default is 0.")
    ] = None,
    bars: Annotated[
        int | None,
        typer.Option(metavar="N", description="The length. The default is 8, or enough for the chords and theme."),
    ] = None,
    levels: Annotated[int, typer.Option(metavar="N", description="The number of intensities.")] = 3,
    stems: Annotated[bool, typer.Option("--stems", description="Also write each track's own WAV.")] = False,
    preset: PresetOption = None,
    assignments: SetOption = None,
    primer: PrimerOption = None,
    seed: SeedOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write seamless loops for a game, from calm to intense."""
    from vgmc.files import parse_path
    from vgmc.offline.loop_job import write_loops

    result = write_loops(
        parse_path(directory),
        parse_settings(preset, assignments, valence=valence, primer=primer, seed=seed),
        bar_count=bars,
        level_count=levels,
        stems=stems,
        overwrite=overwrite,
        show_progress=show_progress_bar,
        log=typer.echo,
    )
    summary = "{bars} × {metre} at {tempo:g} BPM in {key}, {seconds:.2f} s".format_map(result.manifest)
    typer.echo(f"Wrote {len(result.files)} files in {directory}: {summary}")
