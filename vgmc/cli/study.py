"""`vgmc study`: prepare a listening study, take part in it, and report on it."""

import threading
import warnings
from contextlib import suppress
from enum import StrEnum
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
    require_extra,
    show_progress_bar,
)
from vgmc.errors import UserError

command = typer.Typer(description="Run a listening study, as the thesis did.", no_args_is_help=True)


class Axis(StrEnum):
    VALENCE = "valence"
    AROUSAL = "arousal"


def _build_output_option(help: str) -> typer.models.OptionInfo:
    return typer.Option("--output", "-o", metavar="DIRECTORY", description=help)


@command.command()
def prepare(
    directory: Annotated[
        Path, typer.Argument(metavar="DIRECTORY", description="The clips, each with its own soundtrack.")
    ],
    output: Annotated[Path | None, _build_output_option("Where the study goes, instead of DIRECTORY/study.")] = None,
    unconditioned: Annotated[
        str | None, typer.Option(metavar="NAME", description="Another composer for the music that ignores the video.")
    ] = None,
    participants: Annotated[
        int, typer.Option(ge=1, le=10_000, metavar="N", description="The number of clip orders to generate.")
    ] = 96,
    preset: PresetOption = None,
    assignments: SetOption = None,
    primer: PrimerOption = None,
    seed: SeedOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Make four versions of each clip, and generate the order that each participant sees."""
    from vgmc.outputs import write_output_directory
    from vgmc.pipeline.configs import resolve_seed
    from vgmc.study.prepare import StudyConfig, find_source_clips, prepare_study, validate_output_directory

    settings = parse_settings(preset, assignments, primer=primer, seed=seed)
    source_clips = find_source_clips(directory)
    output = output or directory / "study"
    seed = resolve_seed(settings.seed)
    typer.echo(f"Seed {seed}")
    config = StudyConfig(
        settings=settings,
        unconditioned_composer=unconditioned or settings.composer,
        seed=seed,
        participant_count=participants,
    )
    validate_output_directory(output)
    with (
        write_output_directory(output, overwrite, typer.echo) as study_directory,
        show_progress_bar("Preparing") as progress,
    ):
        silent_clips = prepare_study(source_clips, study_directory, config, progress)
    for clip in silent_clips:
        typer.echo(f"{clip.name} has no sound, so its original version has no music either.")
    if len(source_clips) < 4:
        typer.echo("With fewer than four clips, each participant sees one of them more than once.")
    typer.echo(f"Wrote {output}: {4 * len(source_clips)} films, and orders for {participants} participants")


@command.command()
def annotate(
    path: Annotated[Path, typer.Argument(metavar="CLIP|DIRECTORY", description="One clip, or a prepared study.")],
    participant: Annotated[
        int | None,
        typer.Option(
            ge=0, le=10**6, metavar="N", description="The participant's number, to resume; by default the next."
        ),
    ] = None,
    axis: Annotated[
        Axis | None, typer.Option(case_sensitive=False, description="With one clip, trace only this.")
    ] = None,
    output: Annotated[
        Path | None, _build_output_option("With one clip, where its traces go, instead of CLIP-study.")
    ] = None,
    port: Annotated[
        int, typer.Option(ge=0, le=65535, metavar="N", description="The page's port; 0 is any free one.")
    ] = 0,
    browser: Annotated[bool, typer.Option(description="Open the page in the default browser.")] = True,
) -> None:
    """Play clips in a browser, while the up and down keys draw a trace of what the viewer feels."""
    import webbrowser

    from vgmc.study.directory import AXES, Study
    from vgmc.study.participant_session import create_planned_session, create_single_clip_session
    from vgmc.study.server import AnnotationServer

    if not path.exists():
        raise UserError(f"There is no {path}. Give a clip, or a study's directory.")
    if path.is_dir():
        if axis or output:
            raise UserError("--axis and --output go with one clip. A prepared study has its own orders and directory.")
        session = create_planned_session(Study.find(path), participant)
    else:
        from vgmc.study.single_clip import create_single_clip_study

        session = create_single_clip_session(
            create_single_clip_study(path, output), path.stem, (axis.value,) if axis else AXES, participant
        )
    number = session.order.participant
    with AnnotationServer(session, port) as server, suppress(KeyboardInterrupt):
        typer.echo(f"Participant {number}: open {server.url}")
        if browser:  # some browsers keep the caller waiting until they close
            threading.Thread(target=webbrowser.open, args=(server.url,), daemon=True).start()
        server.serve_forever(poll_interval=0.1)
    if session.is_done():
        typer.echo(f"Participant {number} has finished. Everything is saved in {session.study.directory}")
    else:
        typer.echo(
            f"\nStopped. What was traced is saved in {session.study.directory}. Resume with --participant {number}"
        )


@command.command()
def report(
    directory: Annotated[Path, typer.Argument(metavar="DIRECTORY", description="A study, vgmc's or the thesis's own.")],
    output: Annotated[
        Path | None, _build_output_option("Where the files go, instead of the study's report directory.")
    ] = None,
    plots: Annotated[bool, typer.Option(description="Draw the plots.")] = True,
    overwrite: OverwriteOption = False,
) -> None:
    """Compare the traces with the predictions, test the differences, and count the answers."""
    from vgmc.outputs import write_outputs
    from vgmc.study.directory import Study
    from vgmc.study.metrics import load_results

    study = Study.find(directory)
    results = load_results(study)
    output = output or study.directory / "report"
    with require_extra("study"):
        from vgmc.study.report import format_metrics_csv, format_report
        from vgmc.study.statistics import compare_groups

        if plots:
            from vgmc.study.plots import build_figures

    comparisons = compare_groups(results.trace_metrics)
    text = format_report(results, comparisons)
    typer.echo(text)
    with suppress(OSError):  # writing the first file reports the cause
        output.mkdir(parents=True, exist_ok=True)
    with write_outputs(overwrite, typer.echo) as add_output, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a clip's name may have letters that the font lacks
        for name, content in {"report.txt": text, "measures.csv": format_metrics_csv(results.trace_metrics)}.items():
            add_output(output / name).write_text(content, encoding="utf-8", errors="replace")
        for stem, figure in build_figures(results, comparisons) if plots else ():
            figure.savefig(add_output(output / f"{stem}.png"))
    typer.echo(f"Wrote {output}")
