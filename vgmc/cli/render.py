"""`vgmc render`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from vgmc.cli.common import (
    OverwriteOption,
    PresetOption,
    PrimerOption,
    SeedOption,
    SetOption,
    parse_assignments,
    show_progress_bar,
)


def command(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="SCORE.mid", description="Where to write the score.")
    ],
    source_text: Annotated[
        str | None, typer.Argument(metavar="[INPUT]", description="A video, image or curve CSV.")
    ] = None,
    mood: Annotated[str | None, typer.Option(metavar="V,A", description="One mood throughout.")] = None,
    duration: Annotated[str | None, typer.Option(metavar="S", description="The length: seconds, or like 2:30.")] = None,
    curve_path: Annotated[
        Path | None, typer.Option("--curve", metavar="FILE", description="Play this curve or cue sheet with the video.")
    ] = None,
    fps: Annotated[
        str | None,
        typer.Option(metavar="RATE", description="The frame rate of a curve's timecode, if not the video's."),
    ] = None,
    audio: Annotated[Path | None, typer.Option(metavar="FILE.wav", description="Also write the audio.")] = None,
    stems: Annotated[
        bool, typer.Option("--stems", description="With --audio, also write each track's own WAV.")
    ] = False,
    video: Annotated[
        Path | None, typer.Option(metavar="FILE.mp4", description="Also write the video with its score.")
    ] = None,
    original_volume: Annotated[
        float, typer.Option(ge=0, le=1, metavar="0..1", description="Volume of the video's own audio; 0 mutes it.")
    ] = 0.4,
    reaper: Annotated[
        Path | None, typer.Option(metavar="FILE.rpp", description="Also write a REAPER project, with a guide mix.")
    ] = None,
    redo: Annotated[
        str | None, typer.Option(metavar="FROM-TO", description="Recompose this span of SCORE.mid.")
    ] = None,
    tracks: Annotated[
        str | None, typer.Option(metavar="NAMES", description="With --redo, only these: bass,drums.")
    ] = None,
    preset: PresetOption = None,
    assignments: SetOption = None,
    primer: PrimerOption = None,
    seed: SeedOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Score a video, a curve or one mood, faster than real time."""
    from vgmc.cli.download_offer import offer_download
    from vgmc.offline.job import RenderJob, run_job
    from vgmc.settings.presets import build_settings

    job = RenderJob(
        output=output,
        source=source_text,
        mood=mood or None,
        curve=curve_path,
        duration=duration,
        fps=fps,
        audio=audio,
        stems=stems,
        video=video,
        original_volume=original_volume,
        reaper=reaper,
        redo=redo,
        tracks=tracks,
        overwrite=overwrite,
        preset=preset,
        values=parse_assignments(assignments, primer=primer, seed=seed),
    )
    analyzed_source = None if job.mood or job.curve or job.redo else job.source
    with offer_download(build_settings(preset, job.values), analyzed_source) if analyzed_source else nullcontext():
        rendered = run_job(job, show_progress_bar, typer.echo)
    files = ", ".join(map(str, rendered.files))
    changes = sum(point.change for point in rendered.curve.points)
    typer.echo(f"Wrote {files}: {rendered.curve.seconds:.1f} s, in {changes} mood{'' if changes == 1 else 's'}")
