"""`vgmc analyze`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vgmc.cli.common import OverwriteOption, PresetOption, SetOption, parse_settings, show_progress_bar

if TYPE_CHECKING:
    from vgmc.settings.parameters import Settings
    from vgmc.vision.source import Source
    from vgmc.vision.types import VisionSettings


def command(
    source: Annotated[
        str, typer.Argument(metavar="INPUT", description="A video, an image, a directory of them, or demo.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="CURVE.csv", description="Where to write the readings.")
    ],
    plot: Annotated[Path | None, typer.Option(metavar="FILE.png", description="Also plot them.")] = None,
    preset: PresetOption = None,
    assignments: SetOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Read the valence and arousal of a video, or of each file in a directory."""
    from vgmc.cli.download_offer import offer_download
    from vgmc.files import validate_output_path
    from vgmc.outputs import write_outputs
    from vgmc.pipeline.configs import build_vision_settings
    from vgmc.vision.source import parse_source

    settings = parse_settings(preset, assignments)
    parsed_source = parse_source(source)
    vision = build_vision_settings(settings)
    inputs = [] if parsed_source.is_live or not parsed_source.target else [parsed_source.path]
    validate_output_path(output, [".csv"], inputs)
    validate_output_path(plot, [".png"], inputs)
    # Create both outputs first, so that an unwritable directory is reported before the analysis.
    with write_outputs(overwrite, typer.echo) as add_output, offer_download(settings, parsed_source):
        csv_path = add_output(output)
        plot_path = add_output(plot) if plot else None
        if inputs and parsed_source.path.is_dir():
            summary = _analyze_directory(parsed_source.path, vision, csv_path, plot_path)
        else:
            summary = _analyze_video(parsed_source, vision, settings, csv_path, plot_path)
    typer.echo(f"Wrote {output}{f' and {plot}' if plot else ''}: {summary}.")


def _analyze_video(source: Source, vision: VisionSettings, settings: Settings, output: Path, plot: Path | None) -> str:
    from vgmc.mood.curve_file import write_curve
    from vgmc.offline.curve_builder import segment_analysis
    from vgmc.vision.frame_analyzer import FrameAnalyzer
    from vgmc.vision.offline_analysis import analyze_clip, open_clip
    from vgmc.vision.plots import build_thumbnail_strip, plot_curve

    clip = open_clip(source)
    analyzer = FrameAnalyzer(vision)
    with show_progress_bar(source.label) as progress:
        analysis = analyze_clip(clip, analyzer, source.kind == "image", progress)
    if not any(reading.mood for reading in analysis.readings):
        typer.echo(f"vgmc: {source.label} is black or blank throughout, so its curve is neutral.", err=True)
    curve = analysis.build_curve()
    write_curve(curve.round_values(), output)
    if plot:
        duration = analysis.duration or 1.0
        plot_curve(
            plot,
            raw=curve,
            played=segment_analysis(analysis, settings),
            readings=analysis.readings,
            duration=duration,
            strip=build_thumbnail_strip(clip, duration, vision.region),
        )
    return f"{len(curve.points)} readings by {analyzer.estimator.name}, with {len(analysis.cuts)} cuts"


def _analyze_directory(directory: Path, vision: VisionSettings, output: Path, plot: Path | None) -> str:
    from vgmc.vision.frame_analyzer import FrameAnalyzer
    from vgmc.vision.offline_analysis import analyze_files, list_media_files, write_mood_table
    from vgmc.vision.plots import plot_plane

    files = list_media_files(directory)
    analyzer = FrameAnalyzer(vision)
    with show_progress_bar(directory.name) as progress:
        results, errors = analyze_files(directory, files, analyzer, progress)
    for error in errors:
        typer.echo(f"vgmc: skipped: {error}", err=True)
    write_mood_table({name: mood for name, (mood, _) in results.items()}, output)
    if plot:
        plot_plane(plot, list(results.values()))
    return f"{len(results)} of {len(files)} files, read by {analyzer.estimator.name}"
