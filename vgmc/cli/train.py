"""`vgmc train`: train each kind of model, and export, evaluate and label music."""

from pathlib import Path
from typing import Annotated

import typer

from vgmc.cli.common import OverwriteModelOption, OverwriteOption, require_extra, show_progress_bar
from vgmc.errors import UserError
from vgmc.outputs import write_outputs

command = typer.Typer(description="Train or fine-tune a model on your own material.", no_args_is_help=True)


CorpusOption = Annotated[
    list[Path], typer.Option("--from", metavar="DIRECTORY", description="A directory of MIDI files. May be repeated.")
]


@command.command("music")
def train_music(
    directories: CorpusOption,
    name: Annotated[str | None, typer.Option(description="The new model's name. By default, the directory's.")] = None,
    base: Annotated[
        str, typer.Option(description="The model to start from, or `none` for a new network.")
    ] = "transformer",
    minutes: Annotated[float, typer.Option(ge=0.001, le=1e5, description="The maximum training time.")] = 8,
    overwrite: OverwriteModelOption = False,
) -> None:
    """Fine-tune or train the Music Transformer. After an interruption, the same command resumes."""
    with require_extra("train"):
        from vgmc.training.music.train import train_model
    train_model(
        directories,
        name=name or directories[0].resolve().name,
        base=None if base.lower() == "none" else base,
        minutes=minutes,
        overwrite=overwrite,
        log=typer.echo,
    )


@command.command("vision")
def train_vision(
    directory: Annotated[Path, typer.Argument(description="Images or clips with a ratings.csv, or LIRIS-ACCEDE.")],
    name: Annotated[str, typer.Option(description="The new model's name.")] = "mine",
    start: Annotated[
        str,
        typer.Option("--from", metavar="NAME", description="builtin, clip, siglip, a model of your own, or imagenet."),
    ] = "builtin",
    distil: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="DIRECTORY", description="Distil siglip or clip, also on these unrated images. Repeatable."
        ),
    ] = None,
    epochs: Annotated[int, typer.Option(ge=0, description="Training epochs. 0 fits only the linear head.")] = 5,
    test_fraction: Annotated[
        float, typer.Option("--test-share", ge=0.02, le=0.5, description="The fraction held out for testing.")
    ] = 0.1,
    overwrite: OverwriteModelOption = False,
) -> None:
    """Train a vision model on rated images or clips, and evaluate it on a held-out set."""
    with require_extra("train"):
        from vgmc.training.vision.train import TrainingConfig, train_estimator

    config = TrainingConfig(
        ratings_directory=directory,
        name=name,
        base_model=start,
        unrated_directories=distil or (),
        epochs=epochs,
        test_fraction=test_fraction,
        overwrite=overwrite,
    )
    saved, scores = train_estimator(config, show_progress_bar, typer.echo)
    width = max(map(len, scores))
    typer.echo(f"{'':{width}}  axis        MSE   RMSE    MAE      r")
    for part, axes in scores.items():
        for axis, figures in axes.items():
            cells = "".join(f"{'-':>7}" if value is None else f"{value:7.3f}" for value in figures.values())
            typer.echo(f"{part:{width}}  {axis:8}{cells}")
    typer.echo(f"Saved in {saved}. Use it with --set vision={name}")


@command.command("chart")
def train_chart(
    directory: Annotated[Path, typer.Argument(description="osu!'s Songs directory, or a directory of MIDI files.")],
    name: Annotated[str, typer.Option(description="The new model's name.")] = "mine",
    base: Annotated[str, typer.Option(description="The model to start from, or `none` for a new network.")] = "autoosu",
    steps: Annotated[
        int, typer.Option(ge=1, description="The number of training steps. Each takes about 0.2 s.")
    ] = 1000,
    songs: Annotated[int, typer.Option(ge=1, description="The maximum number of songs to train on.")] = 384,
    soundfont: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE.sf2", description="Also render MIDI files with this SoundFont. Repeatable."),
    ] = None,
    control: Annotated[
        bool, typer.Option("--control", description="The paper's ablation: the action decoder gets no audio.")
    ] = False,
    overwrite: OverwriteModelOption = False,
) -> None:
    """Train the chart model on your own charts. After an interruption, the same command resumes."""
    with require_extra("train"):
        from vgmc.training.chart.train import TrainingConfig, train

    start = None if base.lower() == "none" else base
    train(
        TrainingConfig(
            directory=directory,
            name=name,
            base=start,
            steps=steps,
            max_songs=songs,
            soundfonts=tuple(soundfont or ()),
            is_control=control,
            overwrite=overwrite,
        ),
        show_progress_bar,
        typer.echo,
    )


@command.command("export")
def export_music(
    name: Annotated[str, typer.Argument(description="One of your own music models.")],
    overwrite: OverwriteOption = False,
) -> None:
    """Export a music model again from its weights, in the present format."""
    with require_extra("train"):
        from vgmc.training.music.train import upgrade_model
    upgrade_model(name, overwrite, typer.echo)


@command.command("report")
def report_music(
    directories: CorpusOption,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIRECTORY", description="For figures and piano rolls.")
    ],
    name: Annotated[str, typer.Option(description="The music model to measure.")] = "transformer",
    long_minutes: Annotated[float, typer.Option(ge=1, le=1440, description="The length of each mood's long run.")] = 60,
    overwrite: OverwriteOption = False,
) -> None:
    """Measure a music model: loss, control, realism, originality, styles, primers and endurance."""
    with require_extra("train"):
        from vgmc.training.music.evaluation.report import write_report
    if output.is_file():
        raise UserError(f"{output} is a file. Give -o a directory for the figures and the piano rolls.")
    write_report(
        directories, name=name, output_directory=output, long_minutes=long_minutes, overwrite=overwrite, log=typer.echo
    )


@command.command("labeller")
def train_labeller(
    directory: Annotated[
        Path, typer.Option("--from", metavar="DIRECTORY", description="A directory of rated MIDI files.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.json", description="The labeller's file.")],
    overwrite: OverwriteOption = False,
) -> None:
    """Fit the mood labeller on a corpus's listener_ratings.csv, and rank-scale it over the training songs."""
    with require_extra("train"):
        from vgmc.training.music.corpus import load_corpus
        from vgmc.training.music.labeller import RATINGS_FILE, fit_labeller, fit_rank_scale, save_labeller
    if not (directory / RATINGS_FILE).is_file():
        raise UserError(f"{directory} has no {RATINGS_FILE}. Give a corpus with one: docs/training.md has its format.")
    labeller, correlations = fit_labeller(directory)
    corpus, _ = load_corpus([directory], typer.echo)
    labeller = fit_rank_scale(labeller, corpus.descriptors[~corpus.is_validation[corpus.song_indices]][::4])
    with write_outputs(overwrite, typer.echo) as add_output:
        save_labeller(labeller, correlations, add_output(output))
    typer.echo(f"Cross-validated r with listeners, valence and arousal: {correlations}")


@command.command("sound")
def train_sound(
    directory: Annotated[
        Path, typer.Argument(description="Recordings, with a ratings.csv of path, arousal and theme.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.json", description="The model's file.")],
    overwrite: OverwriteOption = False,
) -> None:
    """Fit the model of a sound's arousal, and cross-validate it by theme."""
    from vgmc.training.sound import fit_sound_model, save_sound_model

    manifest = fit_sound_model(directory)
    with write_outputs(overwrite, typer.echo) as add_output:
        save_sound_model(manifest, add_output(output))
    for name, correlation in manifest["cross_validated_r"].items():
        typer.echo(f"Cross-validated r with listeners, {name.replace('_', ' ')}: {correlation}")
