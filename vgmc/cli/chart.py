"""`vgmc chart`."""

from pathlib import Path
from typing import Annotated

import typer

from vgmc.cli.common import OverwriteOption
from vgmc.errors import UserError

_DEFAULT_STARS = 2.5
_MIN_STARS = 1
_MAX_STARS = 6
_MAX_OFFSET_MS = 3_600_000


def command(
    audio: Annotated[
        Path, typer.Argument(metavar="AUDIO", description="A WAV, MP3, OGG or FLAC file, or a take's MIDI file.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="CHART.osz", description="The level; or .osu for the chart alone.")
    ],
    difficulty: Annotated[
        list[float] | None, typer.Option(metavar="STARS", description="From 1 to 6; 2.5 by default. Repeatable.")
    ] = None,
    bpm: Annotated[float | None, typer.Option(description="The tempo. By default it is detected.")] = None,
    offset: Annotated[
        float | None, typer.Option(metavar="MS", description="When a downbeat falls, or when the MIDI file starts.")
    ] = None,
    midi: Annotated[
        Path | None,
        typer.Option(metavar="TAKE.mid", description="Take the tempo from here. By default, a take of that name."),
    ] = None,
    title: Annotated[str | None, typer.Option(description="By default, from the file's tags or name.")] = None,
    artist: Annotated[str | None, typer.Option(description="By default, from the file's tags.")] = None,
    model: Annotated[str, typer.Option(metavar="NAME", description="The chart model.")] = "autoosu",
    seed: Annotated[int, typer.Option(ge=0, description="Another seed gives other patterns.")] = 0,
    overwrite: OverwriteOption = False,
) -> None:
    """Make a 4-key osu!mania level from a song or a take."""
    from vgmc.chart.beat_grid import MAX_BPM, MIN_BPM
    from vgmc.chart.beatmap_set import ChartRequest, write_beatmap_set
    from vgmc.chart.difficulty import compute_star_rating
    from vgmc.outputs import write_outputs

    target_stars = sorted({round(stars, 2) for stars in difficulty or [_DEFAULT_STARS]})
    suffix = output.suffix.lower()
    checks = [
        (suffix not in (".osz", ".osu"), f"Cannot write {output}: a chart's name ends in .osz or .osu. Change -o."),
        (suffix == ".osu" and len(target_stars) > 1, "An .osu file holds one difficulty. Write an .osz for several."),
        (
            not all(_MIN_STARS <= stars <= _MAX_STARS for stars in target_stars),
            f"--difficulty is out of range. Give from {_MIN_STARS} to {_MAX_STARS} stars.",
        ),
        (
            bpm is not None and not MIN_BPM <= bpm <= MAX_BPM,
            f"--bpm is out of range. Give from {MIN_BPM} to {MAX_BPM}.",
        ),
        (not abs(offset or 0) <= _MAX_OFFSET_MS, "--offset is out of range. Give milliseconds, up to an hour."),
        (bpm is not None and midi is not None, "--bpm and --midi each set the tempo. Give only one."),
    ]
    for is_invalid, message in checks:
        if is_invalid:
            raise UserError(message)
    offset_seconds = None if offset is None else offset / 1000
    request = ChartRequest(
        audio=audio,
        stars=target_stars,
        bpm=bpm,
        offset_seconds=offset_seconds,
        midi=midi,
        title=title,
        artist=artist,
        model=model,
        seed=seed,
    )
    with write_outputs(overwrite, typer.echo) as add_output:
        charts, tempo_source = write_beatmap_set(request, add_output(output))
    bpms = sorted(round(tempo.bpm, 2) for tempo in charts[0].tempos)
    tempo = f"{bpms[0]:g}" if bpms[0] == bpms[-1] else f"{bpms[0]:.0f} to {bpms[-1]:.0f}"
    source = f", from {tempo_source}" if tempo_source else ""
    typer.echo(f"Wrote {output}: {tempo} BPM, offset {charts[0].tempos[0].seconds * 1000:.0f} ms{source}")
    for stars, chart in zip(target_stars, charts, strict=True):
        rating = compute_star_rating(chart.hits)
        hold_count = (chart.hits["end_ms"] > chart.hits["ms"]).sum()
        remark = f", the nearest to {stars:g} that this song allows" if abs(rating - stars) > 0.5 else ""
        typer.echo(f"  {len(chart.hits)} notes, {hold_count} of them holds: {rating:.2f} stars{remark}")
